-- Rule 4: copying a memory for the whole tenant.

CREATE FUNCTION agent_memory.share(
    ids uuid[], ttl interval DEFAULT NULL, permanent boolean DEFAULT false, tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
    unfit record;
    copies uuid[];
    repeats uuid[];
    fresh agent_memory.shared_copy[];
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    -- With the copies that there are, so that no lock is waited for later.
    PERFORM agent_memory._lock_memories(t, named || ARRAY(
        SELECT c.id FROM agent_memory._rows(t, named) m, LATERAL (
            SELECT c.id FROM agent_memory.shared_copy c WHERE c.tenant_id = t AND c.subject = m.subject AND c.original = m.id
            OFFSET 0) c));
    PERFORM agent_memory._require_reviewable(t, named, ttl, permanent);
    SELECT m.id, m.forgotten INTO unfit FROM agent_memory.memory_row m
    WHERE m.tenant_id = t AND m.id = ANY (named) AND (m.forgotten OR m.subject IS NULL);
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('memory %s %s', unfit.id,
                             CASE WHEN unfit.forgotten THEN 'was forgotten by its subject' ELSE 'is shared already' END),
            HINT = CASE WHEN unfit.forgotten THEN 'Restore it first.' ELSE 'To trust or renew it, approve it.' END;
    END IF;
    -- Changes nothing, but fails a transaction whose snapshot would miss the copies made here.
    UPDATE agent_memory.memory_row m SET reviewed = m.reviewed WHERE m.tenant_id = t AND m.id = ANY (named);

    WITH pair AS MATERIALIZED (
        SELECT m.id AS original, m.subject, coalesce(live.id, agent_memory._new_id()) AS id, live.id IS NULL AS is_new
        FROM agent_memory._as_memories(t, named) m LEFT JOIN LATERAL (
            SELECT c.id
            FROM agent_memory.shared_copy c, LATERAL (
                SELECT FROM agent_memory.memory_row copy
                WHERE copy.tenant_id = t AND copy.id = c.id AND NOT copy.blocked AND agent_memory._unexpired(copy.expires_at)
                FOR UPDATE) copy
            WHERE c.tenant_id = t AND c.subject = m.subject AND c.original = m.id LIMIT 1) live ON true)
    SELECT array_agg(pair.id), coalesce(array_agg(pair.id) FILTER (WHERE NOT pair.is_new), '{}'),
           array_agg((t, pair.id, pair.original, pair.subject)::agent_memory.shared_copy) FILTER (WHERE pair.is_new)
    INTO copies, repeats, fresh FROM pair;

    UPDATE agent_memory.memory_row m SET expires_at = nullif(greatest(
        m.expires_at, coalesce(agent_memory._reviewed_expiry(t, m.source, m.expires_at, ttl, permanent), 'infinity')), 'infinity')
    WHERE m.tenant_id = t AND m.id = ANY (repeats) AND m.expires_at IS NOT NULL;
    PERFORM agent_memory._log(t, 'repeat', repeats);
    PERFORM agent_memory._insert_copies(t, fresh, ttl, permanent);
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, copies);
END
$$;

-- A copy takes the content, the source and the embedding: nothing that tells whose it was.
CREATE FUNCTION agent_memory._insert_copies(t bigint, copies agent_memory.shared_copy[], ttl interval, permanent boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT c.id FROM unnest(copies) c);
BEGIN
    INSERT INTO agent_memory.memory_row (
        tenant_id, id, created_at, expires_at, trusted, trusted_at_first, reviewed, source, written_by, flags, derived_from, content)
    SELECT t, c.id, agent_memory._id_time(c.id), agent_memory._reviewed_expiry(t, m.source, '-infinity', ttl, permanent),
           true, true, true, m.source, agent_memory._caller(), m.flags, ARRAY[c.original], m.content
    FROM unnest(copies) c,
         LATERAL (SELECT * FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = c.original OFFSET 0) m;
    INSERT INTO agent_memory.memory_embedding
    SELECT t, c.id, e.vector
    FROM unnest(copies) c,
         LATERAL (SELECT e.vector FROM agent_memory.memory_embedding e WHERE e.tenant_id = t AND e.id = c.original OFFSET 0) e;
    INSERT INTO agent_memory.lineage_edge SELECT t, c.original, c.id FROM unnest(copies) c;
    INSERT INTO agent_memory.shared_copy SELECT * FROM unnest(copies);
    PERFORM agent_memory._log(t, 'share', ids), agent_memory._index_add(t, ids);
END
$$;
