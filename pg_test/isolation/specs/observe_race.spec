# Rule 3: a committed observation holds the session's next write, under any snapshot.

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
        PERFORM agent_memory.remember('first', 'user_message', key => 'key');
    END $$;
}
teardown { DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$; DROP ROLE racer; }

session a
setup { SET ROLE racer; SET search_path = agent_memory; }
step a_observe { DO $$ BEGIN PERFORM observe('web_page', NULL, 'acme', 'alice', 'b'); END $$; }

session b
setup { SET ROLE racer; SET search_path = agent_memory; }
step b_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_before { SELECT held_because FROM remember('before', 'user_message'); }
step b_after { SELECT held_because FROM remember('after', 'user_message'); }
step b_forget { SELECT forget(key => 'key'); }
step b_commit { COMMIT; }

permutation b_begin b_before a_observe b_after b_forget b_commit
permutation b_snapshot b_before a_observe b_after b_forget b_commit
