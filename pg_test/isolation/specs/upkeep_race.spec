# Rule 8: recall is complete while the index is being merged or rebuilt.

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
        PERFORM agent_memory.remember('note ' || i, 'user_message', embedding => ARRAY[1, i]) FROM generate_series(1, 50) i;
    END $$;
}
teardown { DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$; DROP ROLE racer; }

session a
setup { SET ROLE racer; SET search_path = agent_memory; }
step a_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'a'); END $$; }
step a_write { SELECT content FROM remember('note new', 'user_message', embedding => ARRAY[1, 0]); }
step a_forget { SELECT sum(forget(id)) FROM list(k => 20); }
step a_commit { COMMIT; }

session b
setup { SET ROLE racer; SET search_path = agent_memory; }
step b_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_recall { SELECT (SELECT count(*) FROM recall('note', k => 99)) AS by_word, (SELECT count(*) FROM recall(NULL, ARRAY[1, 0], 99)) AS by_vector; }
step b_commit { COMMIT; }

session upkeep
step rebuild { BEGIN; DO $$ BEGIN PERFORM agent_memory.rebuild_index('acme'); END $$; }
step rebuilt { COMMIT; }
step reap { SELECT agent_memory.reap(); }
step verify { SELECT * FROM agent_memory.verify_index('acme'); }

# An old snapshot keeps its memories.
permutation b_snapshot b_recall a_begin a_forget a_commit reap rebuild rebuilt b_recall b_commit verify
# A reader neither waits for a rebuild nor sees half of it.
permutation b_begin rebuild b_recall rebuilt b_recall b_commit verify
# A write that a rebuild could not see is not lost.
permutation a_begin a_write rebuild a_commit rebuilt b_begin b_recall b_commit verify
