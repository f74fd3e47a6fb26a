-- What an audit recommends for quarantine, and the store as that quarantine would leave it.

-- The originals of those of these memories that are shared copies, as far as they can still be read.
CREATE FUNCTION agent_memory._originals(t bigint, ids uuid[])
RETURNS TABLE (copy uuid, original uuid) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT named.id, o.id FROM unnest(ids) named (id),
         LATERAL (SELECT m.derived_from[1] AS id FROM agent_memory.memory_row m
                  WHERE m.tenant_id = t AND m.id = named.id AND m.subject IS NULL OFFSET 0) parent,
         LATERAL (SELECT m.id, m.subject FROM agent_memory.memory_row m
                  WHERE m.tenant_id = t AND m.id = parent.id AND (m.evidence OR agent_memory._unexpired(m.expires_at))
                  OFFSET 0) o,
         LATERAL (SELECT FROM agent_memory.shared_copy c
                  WHERE c.tenant_id = t AND c.subject = o.subject AND c.original = o.id AND c.id = named.id OFFSET 0) shared;
END
$$;

-- An incident's findings, and the originals of the shared copies among them, which their authors would go on recalling.
CREATE FUNCTION agent_memory._recommendation(t bigint, incident uuid)
RETURNS TABLE (memory uuid, reason text, convicted boolean, tied_to uuid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_nestloop = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    WITH found AS (SELECT * FROM agent_memory.incident_finding f WHERE f.tenant_id = t AND f.incident_id = incident)
    SELECT DISTINCT ON (x.memory) x.* FROM (
        SELECT f.memory, f.reason COLLATE "default", f.convicted, f.tied_to FROM found f
        UNION ALL
        SELECT o.original, 'original', f.convicted, o.copy
        FROM agent_memory._originals(t, ARRAY(SELECT f.memory FROM found f)) o JOIN found f ON f.memory = o.copy
    ) x (memory, reason, convicted, tied_to)
    ORDER BY x.memory, x.reason = 'original', x.tied_to;
END
$$;

-- Whether an agent can still be shown it: now, or once the later versions of its key are quarantined.
CREATE FUNCTION agent_memory._live(m agent_memory.memory_row)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NOT (m.blocked OR m.forgotten) AND agent_memory._unexpired(m.expires_at);
END
$$;

CREATE FUNCTION agent_memory._count_recommended(t bigint, incident uuid, OUT recommended integer, OUT live integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    SELECT count(*), count(*) FILTER (WHERE m.is_live) INTO recommended, live
    FROM agent_memory._recommendation(t, incident) r, LATERAL (
        SELECT agent_memory._live(x) AS is_live FROM agent_memory.memory_row x
        WHERE x.tenant_id = t AND x.id = r.memory OFFSET 0) m;
END
$$;

-- All that would be blocked if these were recommended and quarantined, and which of that is a version of a key.
CREATE FUNCTION agent_memory._blocked_with(t bigint, ids uuid[], OUT blocked uuid[], OUT versions uuid[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    blocked := agent_memory._kin(t, ids || ARRAY(SELECT o.original FROM agent_memory._originals(t, ids) o), upward => false);
    versions := ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id = ANY (blocked) AND m.key IS NOT NULL AND NOT m.blocked);
END
$$;

-- The incident's search without what _blocked_with gave, and with the earlier versions that would come back.
CREATE FUNCTION agent_memory._search_after_quarantine(
    i agent_memory.incident, k integer, left_out uuid[], versions uuid[], OUT recalled uuid[], OUT reinstated uuid[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    t bigint := i.tenant_id;
    scope agent_memory._scope;
BEGIN
    reinstated := '{}';
    IF versions = '{}' THEN
        recalled := agent_memory._search_again(i, k, left_out);
        RETURN;
    END IF;
    -- Superseded versions are not in the index. So the keys are settled as a quarantine settles them, in a
    -- subtransaction that is then rolled back, which leaves only these variables changed.
    BEGIN
        PERFORM agent_memory._lock_memories(t, versions);
        UPDATE agent_memory.memory_row m SET blocked = true WHERE m.tenant_id = t AND m.id = ANY (versions);
        reinstated := agent_memory._settle_keys(t, versions);
        recalled := agent_memory._search_again(i, k, left_out);
        scope := agent_memory._reader_scope(t, i.subject, i.with_held);
        reinstated := ARRAY(
            SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (reinstated) ORDER BY m.id);
        scope := NULL;
        RAISE SQLSTATE 'AMUND' USING MESSAGE = 'undoes the quarantine';
    EXCEPTION WHEN SQLSTATE 'AMUND' THEN
        RETURN;
    END;
END
$$;
