# Rule 6: two connections that write the same text at once make one memory.

setup
{
    CREATE ROLE racer;
    DO $$ BEGIN
        PERFORM agent_memory.create_tenant('acme', 2);
        PERFORM agent_memory.grant_access('racer', 'agent', 'acme');
    END $$;
}
teardown { DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$; DROP ROLE racer; }

session a
setup { SET ROLE racer; SET search_path = agent_memory; }
step a_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'a'); END $$; }
step a_write { SELECT session FROM remember('same', 'user_message'); }
step a_rollback { ROLLBACK; }
step a_commit { COMMIT; }

session b
setup { SET ROLE racer; SET search_path = agent_memory; }
step b_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_write { SELECT session FROM remember('same', 'user_message'); }
step b_other { SELECT session FROM remember('other', 'user_message'); }
step b_commit { COMMIT; }

session check
step stored { SELECT content, session, trusted, superseded, forgotten FROM agent_memory.memory_row ORDER BY id; }

# The second waits, and gets the first one's memory.
permutation a_begin b_begin a_write b_write a_commit b_commit stored
permutation a_begin b_begin a_write b_write a_rollback b_commit stored
# A snapshot that cannot see the first memory must start again.
permutation a_begin b_snapshot a_write b_write a_commit b_commit stored
permutation a_begin b_snapshot a_write a_commit b_write b_commit stored
# Different texts do not wait for each other.
permutation a_begin b_begin a_write b_other b_commit a_commit stored
