-- Checks of arguments, and other small things that many calls need.

-- Gives the ids sorted, each once.
CREATE FUNCTION agent_memory._checked_ids(ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sorted uuid[] := ARRAY(SELECT DISTINCT unnest(ids) ORDER BY 1);
BEGIN
    IF ids IS NULL OR array_position(sorted, NULL) IS NOT NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'ids must not be NULL, nor hold a NULL',
            HINT = 'Pass an array of memory ids. ARRAY(SELECT ...) makes one that may be empty.';
    END IF;
    RETURN sorted;
END
$$;

-- The ids that are not among the others, in linear time, which the array operators are not.
CREATE FUNCTION agent_memory._without(ids uuid[], others uuid[])
RETURNS uuid[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(others));
END
$$;

CREATE FUNCTION agent_memory._refuse_unknown(id uuid)
RETURNS void LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('memory %s does not exist in this tenant', id),
        HINT = 'It may have expired or been erased: look for it in write_log. Nothing was changed.';
END
$$;

-- Raises unless each id is a memory of this tenant or has left a trace in it.
CREATE FUNCTION agent_memory._require_on_record(t bigint, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM agent_memory._refuse_unknown(named.id) FROM unnest(ids) named (id)
    WHERE NOT EXISTS (
        SELECT FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = named.id
        UNION ALL SELECT FROM agent_memory.write_event e WHERE e.tenant_id = t AND e.memory_id = named.id
        UNION ALL SELECT FROM agent_memory.quarantine_mark q WHERE q.tenant_id = t AND q.id = named.id
        UNION ALL SELECT FROM agent_memory.lineage_edge e WHERE e.tenant_id = t AND e.parent = named.id);
END
$$;

CREATE FUNCTION agent_memory._keeps_snapshot()
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('transaction_isolation') IN ('repeatable read', 'serializable');
END
$$;

-- For calls that must see every row committed while they waited.
CREATE FUNCTION agent_memory._require_read_committed(call text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF agent_memory._keeps_snapshot() THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('%s cannot run at isolation level %s', call, current_setting('transaction_isolation')),
            HINT = 'Run it after BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
END
$$;

-- The rows with these ids, found by their key however small the planner takes the tenant to be. It has no search path
-- of its own, so that it can be inlined. A function that reads only through it needs no custom plans, which are slow.
CREATE FUNCTION agent_memory._rows(t bigint, ids uuid[])
RETURNS SETOF agent_memory.memory_row LANGUAGE sql STABLE AS $$
    SELECT m.* FROM pg_catalog.unnest($2) named (id), LATERAL (
        SELECT * FROM agent_memory.memory_row m
        WHERE m.tenant_id OPERATOR(pg_catalog.=) $1 AND m.id OPERATOR(pg_catalog.=) named.id OFFSET 0) m
$$;
