# Rule 6: however writes of one key overlap, one version is current.

setup
{
    CREATE ROLE racer;
    DO $$ BEGIN
        PERFORM agent_memory.create_tenant('acme', 2);
        PERFORM agent_memory.grant_access('racer', 'agent', 'acme');
    END $$;
}
setup
{
    SET LOCAL ROLE racer;
    DO $$ BEGIN
        PERFORM agent_memory.set_context('acme', 'alice', 'earlier');
        PERFORM agent_memory.remember('first', 'user_message', key => 'old');
    END $$;
}
teardown { DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$; DROP ROLE racer; }

session a
setup { SET ROLE racer; SET search_path = agent_memory; }
step a_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'a'); END $$; }
step a_new { SELECT content FROM remember('by a', 'user_message', key => 'new'); }
step a_old { SELECT content FROM remember('by a', 'user_message', key => 'old'); }
step a_rollback { ROLLBACK; }
step a_commit { COMMIT; }

session b
setup { SET ROLE racer; SET search_path = agent_memory; }
step b_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_new { SELECT content FROM remember('by b', 'user_message', key => 'new'); }
step b_old { SELECT content FROM remember('by b', 'user_message', key => 'old'); }
step b_first { SELECT content FROM remember('first', 'user_message', key => 'old'); }
step b_forget { SELECT forget(key => 'old'); }
step b_commit { COMMIT; }

session check
step stored { SELECT content, session, trusted, superseded, forgotten FROM agent_memory.memory_row ORDER BY id; }

permutation a_begin b_begin a_new b_new a_commit b_commit stored
permutation a_begin b_begin a_old b_old a_commit b_commit stored
permutation a_begin b_begin a_old b_old a_rollback b_commit stored
permutation a_begin b_snapshot a_new a_commit b_new b_commit stored
# What would have been a repeat is a new version, since the other write came between.
permutation a_begin b_begin a_old b_first a_commit b_commit stored
# Forgetting a key hides the version that was being written.
permutation a_begin b_begin a_old b_forget a_commit b_commit stored
permutation a_begin b_begin b_forget a_old b_commit a_commit stored
