# Rule 6: a repeat never returns a memory that has just been forgotten or reaped.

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
        PERFORM agent_memory.remember('same', 'user_message', ttl => '1 day');
    END $$;
}
teardown { DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$; DROP ROLE racer; }

session a
setup { SET ROLE racer; SET search_path = agent_memory; }
step a_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'a'); END $$; }
step a_forget { SELECT forget(id) FROM list(); }
step a_commit { COMMIT; }

session b
setup { SET ROLE racer; SET search_path = agent_memory; }
step b_begin { BEGIN; DO $$ BEGIN PERFORM set_context('acme', 'alice', 'b'); END $$; }
step b_write { SELECT session FROM remember('same', 'user_message'); }
step b_commit { COMMIT; }

session check
step stored { SELECT content, session, trusted, superseded, forgotten FROM agent_memory.memory_row ORDER BY id; }
step expire { UPDATE agent_memory.memory_row SET expires_at = now(); }
step reap_begin { BEGIN; SELECT agent_memory.reap(); }
step reap_commit { COMMIT; }

permutation a_begin b_begin a_forget b_write a_commit b_commit stored
permutation a_begin b_begin b_write a_forget b_commit a_commit stored
permutation expire reap_begin b_begin b_write reap_commit b_commit stored
