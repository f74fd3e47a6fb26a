-- What a user may do to their own memories. A user cannot overrule a reviewer.

-- Those of these memories that are the context's subject's. Any other counts as one that does not exist.
CREATE FUNCTION agent_memory._own(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(SELECT m.id FROM agent_memory._rows(t, ids) m WHERE m.subject = agent_memory.current_subject());
END
$$;

CREATE FUNCTION agent_memory._require_own(t bigint, ids uuid[])
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$ SELECT agent_memory._refuse_unknown((agent_memory._without(ids, agent_memory._own(t, ids)))[1]) $$;

-- Why only a reviewer may erase this memory or, with `to_show`, have agents shown it. NULL if its user may.
CREATE FUNCTION agent_memory._left_to_reviewer(m agent_memory.memory_row, to_show boolean)
RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN m.source = 'operator' THEN 'an operator wrote it'
        WHEN m.evidence OR m.blocked AND to_show THEN 'it is evidence'
        WHEN to_show THEN CASE agent_memory._overruled_because(m.tenant_id, m.subject, m.content, m.key, m.source)
            WHEN 'quarantined_text' THEN 'it repeats a quarantined memory'
            WHEN 'operator_key' THEN 'an operator uses its key' END
        END
$$;

CREATE FUNCTION agent_memory._require_users_right(t bigint, ids uuid[], verb text, to_show boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    obstacle record;
BEGIN
    SELECT m.id, reason INTO obstacle
    FROM agent_memory._rows(t, ids) m, agent_memory._left_to_reviewer(m, to_show) reason WHERE reason IS NOT NULL LIMIT 1;
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('only a reviewer can %s memory %s: %s', verb, obstacle.id, obstacle.reason),
            HINT = 'Pass the request on to a reviewer. Nothing was changed.';
    END IF;
END
$$;
