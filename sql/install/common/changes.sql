-- What every change of a memory's state goes through. Callers have opened a scope, and locked the memories.

-- Rule 9: one entry for each of these memories, which must still exist.
CREATE FUNCTION agent_memory._log(t bigint, action text, ids uuid[], detail jsonb DEFAULT NULL, session text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    caller text := agent_memory._caller();
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN;
    END IF;
    WITH entry AS MATERIALIZED (
        SELECT agent_memory._new_id() AS id, m.id AS memory_id, m.trusted, m.subject, m.source
        FROM agent_memory._rows(t, ARRAY(SELECT DISTINCT unnest(ids) ORDER BY 1)) m)
    INSERT INTO agent_memory.write_event (tenant_id, id, at, memory_id, trusted, action, actor, subject, session, source, detail)
    SELECT t, e.id, agent_memory._id_time(e.id), e.memory_id, e.trusted, _log.action, caller, e.subject, _log.session,
           e.source, _log.detail
    FROM entry e;
END
$$;

-- To be called after these memories were hidden, shown again, approved or given another embedding.
CREATE FUNCTION agent_memory._reindex(t bigint, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN;
    END IF;
    PERFORM agent_memory._index_stale(t, m.subject, side.trusted, array_agg(m.id), false)
    FROM agent_memory._rows(t, ids) m, LATERAL (SELECT m.trusted UNION SELECT m.trusted_at_first) side (trusted)
    GROUP BY m.subject, side.trusted;
    PERFORM agent_memory._index_add(t, ids);
END
$$;

-- All versions of the keys that these memories have. Its order leaves the planner only the index on keys.
CREATE FUNCTION agent_memory._versions(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT v.id
        FROM (SELECT DISTINCT m.subject, m.key FROM agent_memory._rows(t, ids) m WHERE m.key IS NOT NULL) named,
             LATERAL (
                 (SELECT m.id FROM agent_memory.memory_row m
                  WHERE m.tenant_id = t AND m.subject = named.subject AND m.key = named.key ORDER BY m.superseded)
                 UNION ALL
                 (SELECT m.id FROM agent_memory.memory_row m
                  WHERE m.tenant_id = t AND named.subject IS NULL AND m.subject IS NULL AND m.key = named.key
                  ORDER BY m.subject, m.key, m.superseded)
                 OFFSET 0) v);
END
$$;

-- The versions of one of the context's subject's keys that are neither superseded nor blocked.
CREATE FUNCTION agent_memory._current_versions(t bigint, key text)
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    own text := agent_memory.current_subject();
BEGIN
    RETURN ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.subject = own AND m.key = _current_versions.key AND m.superseded = false AND NOT m.blocked
        ORDER BY m.trusted, m.id);
END
$$;

-- Versions are in the order of writing, except for a fact that was written after a later one.
CREATE FUNCTION agent_memory._version_order(id uuid, placed_before uuid)
RETURNS uuid[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY[coalesce(placed_before, id), CASE WHEN placed_before IS NOT NULL THEN id END];
END
$$;

-- Rule 6: works out which versions are superseded. A blocked version supersedes nothing.
-- To be called after these memories were blocked, freed, approved or imported. Gives the versions that changed.
CREATE FUNCTION agent_memory._settle_keys(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    versions uuid[] := agent_memory._versions(t, ids);
    changed uuid[];
BEGIN
    IF versions = '{}' THEN
        RETURN '{}';
    END IF;
    changed := ARRAY(
        SELECT v.id FROM (
            SELECT m.id, m.superseded,
                   greatest(m.outlived, max(agent_memory._version_rank(m.trusted)) FILTER (WHERE NOT m.blocked) OVER later)
                       >= agent_memory._rank_to_supersede(m.trusted, m.source) AS should_be
            FROM agent_memory._rows(t, versions) m
            WINDOW later AS (PARTITION BY m.subject, m.key ORDER BY agent_memory._version_order(m.id, m.placed_before) DESC
                             ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) v
        WHERE v.superseded <> v.should_be);
    IF changed <> '{}' THEN
        UPDATE agent_memory.memory_row m SET superseded = NOT m.superseded WHERE m.tenant_id = t AND m.id = ANY (changed);
        PERFORM agent_memory._log(t, CASE WHEN m.superseded THEN 'supersede' ELSE 'reinstate' END, array_agg(m.id))
        FROM agent_memory._rows(t, changed) m GROUP BY m.superseded;
        PERFORM agent_memory._reindex(t, changed);
    END IF;
    PERFORM agent_memory._settle_outdated(t, ids);
    RETURN changed;
END
$$;

-- The only place where memories are deleted, but for drop_tenant. `action` is 'expire' or 'erase'.
CREATE FUNCTION agent_memory._delete_memories(t bigint, ids uuid[], action text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
-- Only a plan made for these ids looks them up by hash.
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    versions uuid[] := agent_memory._versions(t, ids);
    level record;
    deleted bigint;
BEGIN
    -- Deleting a version brings back nothing: the earlier ones remember that it was there.
    FOR level IN
        SELECT v.outlived, array_agg(v.id) AS ids FROM (
            SELECT m.id, m.outlived AS so_far, m.id = ANY (ids) AS doomed,
                   max(agent_memory._version_rank(m.trusted)) FILTER (WHERE m.id = ANY (ids) AND NOT m.blocked)
                       OVER (PARTITION BY m.subject, m.key ORDER BY agent_memory._version_order(m.id, m.placed_before) DESC)
                       AS outlived
            FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (versions)) v
        WHERE NOT v.doomed AND v.outlived > v.so_far GROUP BY v.outlived
    LOOP
        UPDATE agent_memory.memory_row m SET outlived = greatest(m.outlived, level.outlived)
        WHERE m.tenant_id = t AND m.id = ANY (level.ids);
    END LOOP;

    PERFORM agent_memory._log(t, action, ids);
    WITH gone AS (
        DELETE FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (ids)
        RETURNING m.id, m.subject, m.trusted, m.trusted_at_first),
    audience AS MATERIALIZED (
        SELECT agent_memory._index_stale(t, gone.subject, side.trusted, array_agg(gone.id), action = 'erase'),
               count(*) FILTER (WHERE side.trusted = gone.trusted) AS memories
        FROM gone, LATERAL (SELECT gone.trusted UNION SELECT gone.trusted_at_first) side (trusted)
        GROUP BY gone.subject, side.trusted)
    SELECT coalesce(sum(memories), 0) INTO deleted FROM audience;
    DELETE FROM agent_memory.memory_embedding e WHERE e.tenant_id = t AND e.id = ANY (ids);
    RETURN deleted;
END
$$;

-- An entry about the tenant, or about a memory that is gone. For those that exist there is _log.
CREATE FUNCTION agent_memory._log_event(t bigint, action text, memory_id uuid DEFAULT NULL, detail jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry uuid := agent_memory._new_id();
BEGIN
    INSERT INTO agent_memory.write_event (tenant_id, id, at, memory_id, action, actor, detail)
    VALUES (t, entry, agent_memory._id_time(entry), memory_id, action, agent_memory._caller(), detail);
END
$$;

-- Logs an action on ids of which some may be gone.
CREATE FUNCTION agent_memory._log_named(t bigint, action text, ids uuid[], detail jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN;
    END IF;
    PERFORM agent_memory._log(t, action, ids, detail);
    PERFORM agent_memory._log_event(t, action, gone.id, detail)
    FROM (SELECT unnest(ids) EXCEPT SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (ids)) gone (id);
END
$$;
