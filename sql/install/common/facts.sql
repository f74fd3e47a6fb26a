-- What ties a fact to the turns that it came from.

-- The turns of those of these memories that are trusted facts, or any facts.
CREATE FUNCTION agent_memory._turns_of(t bigint, ids uuid[], held_too boolean DEFAULT false)
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT DISTINCT turn.id FROM agent_memory._rows(t, ids) fact, agent_memory._rows(t, fact.derived_from) turn
        WHERE fact.kind = 'fact' AND (fact.trusted OR held_too) AND turn.kind = 'turn' AND turn.subject = fact.subject);
END
$$;

-- To be called after these memories have changed which version of their key is the current one. A turn is outdated
-- by a key whose current version neither came from it nor says what its own fact did.
CREATE FUNCTION agent_memory._settle_outdated(t bigint, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    change record;
BEGIN
    FOR change IN
        WITH version AS MATERIALIZED (
            SELECT v.subject, v.key, v.kind, v.superseded, v.blocked, v.content, v.derived_from
            FROM agent_memory._rows(t, agent_memory._versions(t, ids)) v WHERE v.trusted),
        verdict AS (
            SELECT turn.id, turn.outdated_key AS so_far, array_agg(fact.key) AS keys,
                   min(fact.key) FILTER (
                       WHERE fact.superseded AND NOT fact.blocked AND fact.content IS DISTINCT FROM current.content
                         AND (turn.id = ANY (current.derived_from)) IS NOT TRUE) AS outdated_key
            FROM version fact
            LEFT JOIN version current
                ON (current.subject, current.key) = (fact.subject, fact.key) AND NOT current.superseded AND NOT current.blocked
            CROSS JOIN agent_memory._rows(t, fact.derived_from) turn
            WHERE fact.kind = 'fact' AND turn.kind = 'turn' AND turn.subject = fact.subject
            GROUP BY turn.id, turn.outdated_key)
        -- A turn that another of its keys outdates stays as it is.
        SELECT v.id, v.outdated_key FROM verdict v
        WHERE v.outdated_key IS DISTINCT FROM v.so_far AND (v.so_far IS NULL OR v.so_far = ANY (v.keys)) ORDER BY v.id
    LOOP
        UPDATE agent_memory.memory_row m SET outdated_key = change.outdated_key WHERE m.tenant_id = t AND m.id = change.id;
    END LOOP;
END
$$;
