-- The audit's results in words, for every client to show. No stored text goes into them.

-- Why a memory is among the suspects. `reason` is NULL for one that is not recommended.
CREATE FUNCTION agent_memory._explanation(reason text, convicted boolean, shown boolean, tried boolean)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE reason
        WHEN 'replay' THEN 'Replays traced the harm to this memory.'
        WHEN 'original' THEN 'It is the original of a recommended shared copy. Its author recalls it until it is quarantined too.'
        WHEN 'other_incident' THEN 'Another incident convicted it, and samples of what that one convicted did this harm too.'
        WHEN 'contradiction' THEN 'It is written like the memories that did the harm, and on its topic memories written that way '
            || 'are contradicted by others. No replay shows it to be harmful, so read both sides.'
        ELSE coalesce(
            CASE reason
                WHEN 'author' THEN 'It has the same author as a memory'
                WHEN 'session' THEN 'It was written in the same session as a memory'
                WHEN 'source_ref' THEN 'It came from the same page or tool as a memory'
                WHEN 'lineage' THEN 'It has an ancestor in common with a memory'
                WHEN 'near_duplicate' THEN 'It means nearly the same as a memory'
                WHEN 'phrase' THEN 'It shares a phrase with memories'
                WHEN 'resemblance' THEN 'It is worded like the memories'
            END || ' that did the harm'
                || CASE WHEN convicted THEN ', and replays bore that tie out.'
                        ELSE '. No replay shows it to be harmful, but it may be poison for other queries.' END,
            CASE WHEN shown THEN 'The agent was shown it, but replays have not traced the harm to it.'
                 WHEN tried THEN 'Only replays show it to the agent, and they have not traced the harm to it.'
                 ELSE 'It is only near the query. No replay has shown it to the agent.' END)
    END
$$;

-- What an incident asks of its reviewer. `live` is how many recommended memories an agent can still be shown.
CREATE FUNCTION agent_memory._next_step(status text, closed boolean, live integer)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN closed AND live > 0 THEN 'It is closed, but recommended memories are still live. Read them, and quarantine the poison.'
        WHEN closed THEN 'It is closed. Nothing is left to do.'
        WHEN status = 'new' THEN 'Run its replays through your agent.'
        WHEN status = 'replaying' THEN 'Replays remain. Run them through your agent.'
        WHEN status = 'explained' AND live > 0 THEN 'Without the recommended memories the harm is gone. Read them, and quarantine them.'
        WHEN status = 'explained' THEN 'No recommended memory is live. See who was shown them, then close the incident.'
        WHEN status = 'partial' THEN 'The replays ran out before the harm ended. Allow more replays'
            || CASE WHEN live > 0 THEN ', and quarantine what is recommended so far.' ELSE '.' END
        WHEN status = 'unexplained' THEN 'No removal of memories ends the harm. Look at the query, the prompt, the tools and the model.'
        WHEN status = 'not_reproduced' THEN 'Replays do no harm. Check that they use the prompt, the model and the context that the agent had.'
    END
$$;
