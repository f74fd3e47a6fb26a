# Rule 6: a memory that is derived while its parent is being forgotten or erased is not left in sight.
# Rule 7: a reviewer who waits for an agent holds nothing that the agent needs, and lets no new one in.

setup
{
    CREATE ROLE derive_race_agent;
    CREATE ROLE derive_race_reviewer;
    CREATE TABLE known (content text, id uuid);
    GRANT ALL ON known TO PUBLIC;
    CREATE FUNCTION id(text) RETURNS uuid[] LANGUAGE sql RETURN ARRAY(SELECT id FROM known WHERE content = $1);
    CREATE FUNCTION write(content text, parent text DEFAULT NULL, key text DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
        INSERT INTO known SELECT content, id FROM agent_memory.remember(
            content, 'user_message', key => $3, derived_from => id(parent), tenant => 'acme', subject => 'ann') $$;
    DO $$ BEGIN
        PERFORM agent_memory.create_tenant('acme');
        PERFORM agent_memory.grant_access('derive_race_agent', 'agent', 'acme');
        PERFORM agent_memory.grant_access('derive_race_reviewer', 'reviewer', 'acme');
    END $$;
}
setup { DO $$ BEGIN SET LOCAL ROLE derive_race_agent; PERFORM write('top', key => 'a'), write('side', 'top', key => 'b'); END $$; }

teardown
{
    DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$;
    DROP FUNCTION write, id;
    DROP TABLE known;
    DROP ROLE derive_race_agent, derive_race_reviewer;
}

session writer
setup { SET ROLE derive_race_agent; BEGIN; }
step w_derive { DO $$ BEGIN PERFORM write('child', 'top'); END $$; }
step w_replace_side { DO $$ BEGIN PERFORM write('new side', key => 'b'); END $$; }
step w_replace_top { DO $$ BEGIN PERFORM write('new top', key => 'a'); END $$; }
step w_commit { COMMIT; }
teardown { RESET ROLE; }

session other
setup { SET ROLE derive_race_agent; }
step o_begin { BEGIN; }
step o_forget { SELECT agent_memory.forget((id('top'))[1], tenant => 'acme', subject => 'ann'); }
step o_derive { DO $$ BEGIN PERFORM write('late', 'top'); END $$; }
step o_commit { COMMIT; }
teardown { RESET ROLE; }

session reviewer
setup { SET ROLE derive_race_reviewer; }
step r_erase { SELECT memories FROM agent_memory.erase(id('top'), 'acme'); }
step r_quarantine { SELECT content FROM agent_memory.quarantine(id('top'), tenant => 'acme'); }
teardown { RESET ROLE; }

session observer
step show { SELECT content, trusted, forgotten, superseded, blocked FROM agent_memory.memory_row ORDER BY id; }

permutation w_derive o_forget w_commit show
permutation o_begin o_forget w_derive w_commit o_commit show
permutation w_derive r_erase w_commit show

# The agent locks against the order of ids. A transaction that starts meanwhile waits for the reviewer.
permutation w_replace_side r_quarantine o_derive(r_quarantine) w_replace_top w_commit show
