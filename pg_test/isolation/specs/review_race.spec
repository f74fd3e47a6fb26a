# Two reviewers, or a reviewer and an admin, act on the same memories at once.

setup
{
    CREATE ROLE review_race_agent;
    CREATE ROLE review_race_reviewer;
    CREATE TABLE known (content text, id uuid);
    GRANT ALL ON known TO PUBLIC;
    CREATE FUNCTION id(text) RETURNS uuid[] LANGUAGE sql RETURN ARRAY(SELECT id FROM known WHERE content = $1);
    CREATE FUNCTION write(content text, parent text DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
        INSERT INTO known SELECT content, id FROM agent_memory.remember(
            content, 'user_message', derived_from => id(parent), tenant => 'acme', subject => 'ann') $$;
    DO $$ BEGIN
        PERFORM agent_memory.create_tenant('acme');
        PERFORM agent_memory.grant_access('review_race_agent', 'agent', 'acme');
        PERFORM agent_memory.grant_access('review_race_reviewer', 'reviewer', 'acme');
    END $$;
}
setup { DO $$ BEGIN SET LOCAL ROLE review_race_agent; PERFORM write('top'), write('middle', 'top'); END $$; }

teardown
{
    DO $$ BEGIN PERFORM agent_memory.drop_tenant('acme'); END $$;
    DROP FUNCTION write, id;
    DROP TABLE known;
    DROP ROLE review_race_agent, review_race_reviewer;
}

session one
setup { SET ROLE review_race_reviewer; }
step begin1 { BEGIN; }
step share1 { SELECT content FROM agent_memory.share(id('middle'), tenant => 'acme'); }
step quarantine1 { SELECT content FROM agent_memory.quarantine(id('middle'), tenant => 'acme'); }
step commit1 { COMMIT; }
teardown { RESET ROLE; }

session two
setup { SET ROLE review_race_reviewer; }
step snapshot2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step share2 { SELECT content FROM agent_memory.share(id('middle'), tenant => 'acme'); }
step quarantine2 { SELECT content FROM agent_memory.quarantine(id('top'), tenant => 'acme'); }
step restore2 { SELECT content FROM agent_memory.restore(id('top'), tenant => 'acme'); }
step erase2 { SELECT memories, shared_copies FROM agent_memory.erase_subject('ann', 'acme'); }
step commit2 { COMMIT; }
teardown { RESET ROLE; }

session admin
step drop { SELECT agent_memory.drop_tenant('acme'); SELECT agent_memory.create_tenant('acme'); }
step show { SELECT content, subject, trusted, blocked FROM agent_memory.memory_row ORDER BY id; }

# One copy, however the two calls overlap.
permutation begin1 share1 share2 commit1 show
permutation snapshot2 share1 share2 commit2 show

# A copy that is being made escapes neither a quarantine, an erasure nor drop_tenant.
permutation begin1 share1 quarantine2 commit1 show
permutation begin1 share1 erase2 commit1 show
permutation begin1 share1 drop commit1 show

# A restore does not free what another reviewer is quarantining.
permutation quarantine2 begin1 quarantine1 restore2 commit1 show
permutation quarantine2 snapshot2 quarantine1 restore2 commit2 show
