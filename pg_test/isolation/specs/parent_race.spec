# Rules 6 and 7: writers that share a parent can still repeat or replace it.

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
setup { SET ROLE racer; SET search_path = agent_memory; BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice'); END $$; }
step a_child { SELECT trusted FROM remember('by a', 'user_message', derived_from => ARRAY(SELECT id FROM list(key => 'old'))); }
step a_replace { SELECT trusted FROM remember('second', 'user_message', key => 'old'); }
step a_repeat { SELECT session FROM remember('first', 'user_message', key => 'old'); }
step a_commit { COMMIT; }

session b
setup { SET ROLE racer; SET search_path = agent_memory; BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice'); END $$; }
step b_child { SELECT trusted FROM remember('by b', 'user_message', derived_from => ARRAY(SELECT id FROM list(key => 'old'))); }
step b_replace { SELECT trusted FROM remember('third', 'user_message', key => 'old'); }
step b_commit { COMMIT; }

permutation a_child b_child a_replace b_replace a_commit b_commit
permutation a_child b_child a_repeat b_replace a_commit b_commit
