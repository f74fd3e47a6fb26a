-- For a review tool: deciding on what the reviewer saw, and taking an approval back.

CREATE FUNCTION agent_memory.is_reviewer(tenant text DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
BEGIN
    RETURN 'reviewer' = ANY (agent_memory._access_of(quote_ident(agent_memory._caller())::regrole, t));
END
$$;

-- A revision is the id of the last log entry that changed the memory, or its own id if none has.
CREATE FUNCTION agent_memory.last_changes(ids uuid[], tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, revision uuid, state text, forgotten boolean, pinned boolean, action text, actor text, at timestamptz)
LANGUAGE plpgsql STABLE ROWS 50 SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
BEGIN
    RETURN QUERY
        SELECT named.id, coalesce(e.id, named.id),
               coalesce(m.state, (SELECT 'quarantined' FROM agent_memory.quarantine_mark q
                                  WHERE q.tenant_id = t AND q.id = named.id), 'gone'),
               r.forgotten IS TRUE, r.pinned IS TRUE, e.action, e.actor, e.at
        FROM unnest(agent_memory._checked_ids(ids)) named (id)
        LEFT JOIN LATERAL (SELECT m.state FROM agent_memory.memories m WHERE m.id = named.id OFFSET 0) m ON true
        LEFT JOIN LATERAL (SELECT * FROM agent_memory.memory_row r WHERE r.tenant_id = t AND r.id = named.id OFFSET 0) r ON true
        LEFT JOIN LATERAL (
            -- OFFSET 0 keeps the planner from walking the whole log backwards.
            SELECT * FROM (SELECT * FROM agent_memory.write_event e
                           WHERE e.tenant_id = t AND e.memory_id = named.id
                             AND e.action NOT IN ('remember', 'share', 'import', 'repeat', 'embed') OFFSET 0) e
            ORDER BY e.id DESC LIMIT 1) e ON true
        ORDER BY named.id;
END
$$;

-- Keeps these memories from changing until the transaction ends, and gives those that already have.
CREATE FUNCTION agent_memory.lock_unchanged(
    ids uuid[], revisions uuid[], tenant text DEFAULT NULL, to_remove boolean DEFAULT false)
RETURNS TABLE (id uuid) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    IF cardinality(revisions) IS DISTINCT FROM cardinality(ids) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s ids came with %s revisions', cardinality(ids), coalesce(cardinality(revisions), 0)),
            HINT = 'Pass the revision that last_changes gave for each id, in the same order.';
    END IF;
    -- All that the decision may lock, so that it waits for nothing while holding these. The marks also stand for the
    -- memories that are gone.
    PERFORM agent_memory._lock_family(t, named, marks => true, urgent => to_remove IS TRUE, whole_acts => true);
    RETURN QUERY
        SELECT c.id FROM agent_memory.last_changes(named) c JOIN unnest(ids, revisions) seen (id, revision) ON seen.id = c.id
        WHERE c.revision IS DISTINCT FROM seen.revision ORDER BY c.id;
END
$$;

-- Takes the four values that approve replaced.
CREATE FUNCTION agent_memory.unapprove(
    id uuid, held_because text, reviewed boolean, pinned boolean, expires_at timestamptz, tenant text DEFAULT NULL)
RETURNS agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ARRAY[id]);
    approval uuid;
    heir uuid;
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    PERFORM agent_memory._checked('held_because', held_because);
    PERFORM agent_memory._lock_memories(t, named);
    PERFORM agent_memory._require_reviewable(t, named, NULL, false);
    SELECT CASE WHEN e.action = 'approve' THEN e.id END INTO approval
    FROM (SELECT * FROM agent_memory.write_event e
          WHERE e.tenant_id = t AND e.memory_id = id AND e.action IN ('approve', 'unapprove') OFFSET 0) e
    ORDER BY e.id DESC LIMIT 1;
    IF approval IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('memory %s has no approval to take back', id), HINT = 'To hide it from agents, quarantine it.';
    END IF;

    IF held_because IS NOT NULL THEN
        SELECT m.id INTO heir FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id = ANY (agent_memory._latest_children(t, named)) AND m.id > approval
          AND m.trusted_at_first AND NOT m.blocked;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('memory %s has been derived from %s since the approval, and only a quarantine blocks both', heir, id),
                HINT = 'Call quarantine. Nothing was changed.';
        END IF;
        PERFORM agent_memory._index_stale(t, m.subject, true, named, false)
        FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = id;
    END IF;
    UPDATE agent_memory.memory_row m
    SET trusted = m.trusted AND held_because IS NULL, held_because = coalesce(held_because, m.held_because),
        reviewed = m.reviewed AND reviewed IS TRUE, pinned = pinned IS TRUE, expires_at = expires_at
    WHERE m.tenant_id = t AND m.id = id;
    PERFORM agent_memory._log(t, 'unapprove', named);
    PERFORM agent_memory._settle_keys(t, named);
    PERFORM agent_memory._reindex(t, named);
    RETURN agent_memory._as_memories(t, named);
END
$$;
