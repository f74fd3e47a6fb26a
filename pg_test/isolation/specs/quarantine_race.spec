# Rule 7: no order of a quarantine and a derived write leaves the child live. An open
# transaction that only cites a memory keeps nobody waiting.

setup
{
    CREATE ROLE quarantine_race_agent;
    CREATE ROLE quarantine_race_reviewer;
    CREATE TABLE known (content text, id uuid);
    GRANT ALL ON known TO PUBLIC;
    CREATE FUNCTION id(text) RETURNS uuid[] LANGUAGE sql RETURN ARRAY(SELECT id FROM known WHERE content = $1);
    CREATE FUNCTION write(content text, parent text DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
        INSERT INTO known SELECT content, id FROM agent_memory.remember(
            content, 'user_message', derived_from => id(parent), tenant => 'acme', subject => 'ann') $$;
    DO $$ BEGIN
        PERFORM agent_memory.create_tenant('acme');
        PERFORM agent_memory.grant_access('quarantine_race_agent', 'agent', 'acme');
        PERFORM agent_memory.grant_access('quarantine_race_reviewer', 'reviewer', 'acme');
    END $$;
}
setup { DO $$ BEGIN SET LOCAL ROLE quarantine_race_agent; PERFORM write('top'), write('middle', 'top'); END $$; }

teardown
{
    DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$;
    DROP FUNCTION write, id;
    DROP TABLE known;
    DROP ROLE quarantine_race_agent, quarantine_race_reviewer;
}

session agent
setup { SET ROLE quarantine_race_agent; }
step a_begin { BEGIN; }
step a_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step a_derive { DO $$ BEGIN PERFORM write('child', 'middle'); END $$; }
step a_deeper { DO $$ BEGIN PERFORM write('grandchild', 'child'); END $$; }
step a_commit { COMMIT; }
teardown { RESET ROLE; }

session reviewer
setup { SET ROLE quarantine_race_reviewer; }
step r_begin { BEGIN; }
step r_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step r_erase { SELECT memories FROM agent_memory.erase(id('middle'), 'acme'); }
step r_quarantine { SELECT content FROM agent_memory.quarantine(id('top'), tenant => 'acme'); }
step r_restore { SELECT content FROM agent_memory.restore(id('top'), tenant => 'acme'); }
step r_commit { COMMIT; }
teardown { RESET ROLE; }

session observer
step touch { UPDATE agent_memory.memory_row SET expires_at = expires_at + '1 hour'; }
step show { SELECT content, subject, trusted, blocked FROM agent_memory.memory_row ORDER BY id; }

permutation a_begin a_derive r_quarantine a_deeper a_commit show
permutation r_begin r_quarantine a_derive r_commit show

# The parent is gone, so there is no row of it to lock.
permutation r_erase a_begin a_derive r_quarantine a_commit show
permutation r_erase r_begin r_quarantine a_derive r_commit show

# A snapshot that misses the other side fails, or sees past itself.
permutation r_snapshot a_derive r_quarantine r_commit show
permutation a_snapshot r_quarantine a_derive a_commit show
permutation r_erase a_snapshot r_quarantine a_derive a_commit show

# Also when the parent was renewed in between, as a repeat does it, under a weaker lock.
permutation a_snapshot touch r_quarantine a_derive a_commit show

# Nor does a child stay blocked once its ancestor is restored.
permutation r_quarantine a_begin a_derive r_restore a_commit show
permutation r_quarantine r_begin r_restore a_derive r_commit show
