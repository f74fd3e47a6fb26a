-- The memories and the write log as reviewers and auditors see them, and what the functions after this file share.
--
-- Each view calls _audited_tenant twice. The call that names no column runs before the first row is read, so it
-- raises without a context even when the table is empty.

CREATE VIEW agent_memory.memories WITH (security_barrier) AS
SELECT m.id, m.content COLLATE "default" AS content, m.source, m.source_ref, m.subject, m.session, m.written_by, m.key,
       m.metadata, m.created_at, m.expires_at, m.trusted, m.reviewed, m.held_because,
       CASE WHEN m.quarantined THEN 'quarantined'
            WHEN m.blocked THEN 'blocked'
            WHEN NOT agent_memory._unexpired(m.expires_at) THEN 'expired'
            WHEN m.forgotten THEN 'forgotten'
            WHEN m.superseded THEN 'superseded'
            WHEN m.trusted THEN 'trusted'
            ELSE 'held' END AS state,
       coalesce(m.flags, '{}') AS flags, coalesce(m.derived_from, '{}') AS derived_from, m.trusted_at_first
FROM agent_memory.memory_row m
WHERE agent_memory._audited_tenant() IS NOT NULL AND m.tenant_id = agent_memory._audited_tenant();

CREATE INDEX write_event_memory ON agent_memory.write_event (tenant_id, memory_id) WHERE memory_id IS NOT NULL;

CREATE VIEW agent_memory.write_log WITH (security_barrier) AS
SELECT e.id, e.at, e.action, e.memory_id, e.actor, e.subject, e.session, e.source, e.trusted, e.detail
FROM agent_memory.write_event e
WHERE agent_memory._audited_tenant() IS NOT NULL AND e.tenant_id = agent_memory._audited_tenant();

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
RETURNS uuid[] LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(others))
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
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM agent_memory._refuse_unknown(named.id) FROM unnest(ids) named (id)
    WHERE NOT EXISTS (
        SELECT FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = named.id
        UNION ALL SELECT FROM agent_memory.write_event e WHERE e.tenant_id = t AND e.memory_id = named.id
        UNION ALL SELECT FROM agent_memory.quarantine_mark q WHERE q.tenant_id = t AND q.id = named.id
        UNION ALL SELECT FROM agent_memory.lineage_edge e WHERE e.tenant_id = t AND e.parent = named.id);
END
$$;

-- Locks those of these memories that exist, and gives their ids. In the order of ids, as every writer locks.
CREATE FUNCTION agent_memory._lock_memories(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (ids) ORDER BY m.id FOR UPDATE);
END
$$;

CREATE FUNCTION agent_memory._as_memories(t bigint, ids uuid[])
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT m.id, m.content, m.source, m.source_ref, m.subject, m.session, m.written_by, m.key, m.metadata,
               m.created_at, m.expires_at, m.trusted, m.reviewed, m.held_because, NULL::float8, NULL::float8
        FROM unnest(ids) named (id),
             LATERAL (SELECT * FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = named.id OFFSET 0) m;
END
$$;
