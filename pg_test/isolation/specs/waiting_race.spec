# A call waits only while it holds no locks, and a commit waits only for the parents that it cites. Neither deadlocks.

setup
{
    CREATE ROLE waiting_agent;
    CREATE ROLE waiting_reviewer;
    CREATE TABLE known (content text, id uuid);
    GRANT ALL ON known TO PUBLIC;
    CREATE FUNCTION ids(VARIADIC text[]) RETURNS uuid[] LANGUAGE sql RETURN ARRAY(SELECT id FROM known WHERE content = ANY ($1));
    CREATE PROCEDURE write(content text, key text, parents uuid[] DEFAULT NULL, source text DEFAULT 'user_message') LANGUAGE sql AS $$
        INSERT INTO known SELECT content, id FROM agent_memory.remember(
            content, source, key => $2, derived_from => parents, tenant => 'acme', subject => 'ann', session => 'chat') $$;
    CREATE PROCEDURE say(content text) LANGUAGE sql AS $$
        INSERT INTO known SELECT content, id FROM agent_memory.remember_messages(
            jsonb_build_array(jsonb_build_object('role', 'user', 'content', content)),
            tenant => 'acme', subject => 'ann', session => 'chat') $$;
    DO $$ BEGIN
        PERFORM agent_memory.create_tenant('acme');
        PERFORM agent_memory.grant_access('waiting_agent', 'agent', 'acme');
        PERFORM agent_memory.grant_access('waiting_reviewer', 'reviewer', 'acme');
    END $$;
}
setup
{
    SET LOCAL ROLE waiting_agent;
    CALL write('Oslo', 'city');
    CALL write('Nurse', 'job');
    CALL say('turn');
    CALL write('aside', NULL, ids('Oslo'));
    CALL say('later turn');
}

teardown
{
    DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$;
    DROP ROUTINE write, say, ids;
    DROP TABLE known;
    DROP ROLE waiting_agent, waiting_reviewer;
}

# Holds the others up, so that they go on from a known point.
session holder
setup { SET ROLE waiting_agent; BEGIN; }
step h_hold_aside { SELECT agent_memory.forget((ids('aside'))[1], tenant => 'acme', subject => 'ann'); }
step h_hold_later_turn { SELECT agent_memory.forget((ids('later turn'))[1], tenant => 'acme', subject => 'ann'); }
step h_hold_draft { RESET ROLE; SELECT content FROM agent_memory.memory_row WHERE content = 'Bergen' FOR UPDATE; }
step h_hold_turn { RESET ROLE; SELECT content FROM agent_memory.memory_row WHERE content = 'turn' FOR UPDATE; }
step h_release { ROLLBACK; }

session a
setup { SET ROLE waiting_agent; }
step a_forget_city { SELECT agent_memory.forget(key => 'city', tenant => 'acme', subject => 'ann'); }
step a_fact { BEGIN; CALL write('Lima', 'city', ids('turn', 'later turn'), 'extracted'); }
step a_cite_job { BEGIN; CALL write('Lima', 'city', ids('Nurse', 'turn', 'later turn')); }
step a_draft { CALL write('Bergen', 'city', NULL, 'web_page'); }
step a_held_fact { CALL write('a@b.example', 'address', ids('turn'), 'extracted'); CALL write('Moved', 'address'); }
step a_commit { COMMIT; }

session b
setup { SET ROLE waiting_agent; }
step b_move { CALL write('Lima', 'city'); CALL write('Guide', 'job', ids('Lima')); }
step b_replace_job { BEGIN; CALL write('Cook', 'job'); }
step b_replace_city { CALL write('Rome', 'city'); }
step b_fact { BEGIN; CALL write('Cook', 'job', ids('turn', 'later turn'), 'extracted'); }
step b_cite_city { BEGIN; CALL write('Cook', 'job', ids('Oslo', 'turn', 'later turn')); }
step b_commit { COMMIT; }

session reviewer
setup { SET ROLE waiting_reviewer; }
step r_quarantine { SELECT content FROM agent_memory.quarantine(ids('turn'), tenant => 'acme'); }
step r_restore { SELECT content FROM agent_memory.restore(ids('turn'), tenant => 'acme'); }
step r_approve { SELECT content FROM agent_memory.approve(ids('a@b.example'), tenant => 'acme'); }

session observer
step unlocked { SELECT content FROM agent_memory.memory_row WHERE key IS NOT NULL ORDER BY id FOR UPDATE SKIP LOCKED; }
step show { SELECT content, trusted, forgotten, superseded, blocked FROM agent_memory.memory_row WHERE key IS NOT NULL ORDER BY id; }

# While forget waits, the key gets a new version, and that a child which another agent holds.
permutation h_hold_aside a_forget_city(b_commit) b_move b_replace_job h_release b_replace_city b_commit show

# Two commits find at once that a parent has been quarantined or restored. Each holds what the other's child leads to.
permutation a_fact b_fact r_quarantine h_hold_later_turn a_commit b_commit(a_commit) h_release show
permutation a_cite_job b_cite_city r_quarantine h_hold_later_turn a_commit b_commit(a_commit) h_release show
permutation r_quarantine a_cite_job b_cite_city r_restore h_hold_later_turn a_commit b_commit(a_commit) h_release show

# A writer that waits for one version of its key holds none of the others.
permutation a_draft h_hold_draft b_replace_city unlocked h_release show

# Nor does an approval hold a fact while it waits for the turn that it will outdate.
permutation a_held_fact h_hold_turn r_approve unlocked h_release show
