-- Rule 7: a memory is blocked while it or any ancestor is quarantined. This file keeps that true for new
-- memories, and review/quarantine.sql when the marks change.

CREATE FUNCTION agent_memory._lock_marks(t bigint, to_change boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO agent_memory.quarantine_lock VALUES (t) ON CONFLICT DO NOTHING;
    IF to_change THEN
        UPDATE agent_memory.quarantine_lock l SET tenant_id = t WHERE l.tenant_id = t;
    ELSE
        PERFORM FROM agent_memory.quarantine_lock l WHERE l.tenant_id = t FOR SHARE;
    END IF;
END
$$;

-- From a memory to its parents, or to its children. To the planner a new tenant looks tiny and both indexes equally
-- good. With sorting off, this order and a search for `id BETWEEN x AND x` leave it only the right one.
CREATE VIEW agent_memory._kinship (tenant_id, upward, id, next) AS
(SELECT e.tenant_id, true, e.child, e.parent FROM agent_memory.lineage_edge e ORDER BY e.tenant_id, e.child, e.parent)
UNION ALL
(SELECT e.tenant_id, false, e.parent, e.child FROM agent_memory.lineage_edge e ORDER BY e.tenant_id, e.parent, e.child);

-- These ids with all their ancestors, or all their descendants, whether or not the memories still exist.
CREATE FUNCTION agent_memory._kin(t bigint, ids uuid[], upward boolean)
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (id) AS (
            SELECT unnest(ids)
            UNION
            SELECT step.next FROM reached, LATERAL (
                SELECT k.next FROM agent_memory._kinship k
                WHERE k.tenant_id = t AND k.upward = _kin.upward AND k.id BETWEEN reached.id AND reached.id OFFSET 0) step)
        SELECT reached.id FROM reached);
END
$$;

-- The quarantine marks on these ids and on their ancestors.
CREATE FUNCTION agent_memory._marks_above(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM agent_memory.quarantine_mark q WHERE q.tenant_id = t) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT above.id
        FROM unnest(agent_memory._kin(t, ids, upward => true)) above (id),
             LATERAL (SELECT FROM agent_memory.quarantine_mark q WHERE q.tenant_id = t AND q.id = above.id LIMIT 1) mark);
END
$$;

-- What remember needs to know of derived_from. Another subject's memory counts as one that never existed, and
-- gets no edge, unless the writer is a reviewer (any_subject).
CREATE FUNCTION agent_memory._check_parents(t bigint, subject text, any_subject boolean, parents uuid[],
                                            OUT trusted boolean, OUT blocked boolean, OUT linked uuid[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    gone uuid[];
    -- Telling another subject's memory from one that is gone takes a look at the whole tenant.
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    -- quarantine locks the marks before the memories, and the same order here avoids a deadlock.
    IF EXISTS (
        SELECT FROM unnest(parents) p (id) WHERE NOT EXISTS (
            SELECT FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.id = p.id AND (any_subject OR m.subject IS NULL OR m.subject = subject) OFFSET 0))
    THEN
        PERFORM agent_memory._lock_marks(t, to_change => false);
    END IF;

    -- The weakest lock that _lock_memories conflicts with. A stronger one would deadlock two writers that each
    -- supersede the parent that they derive from.
    SELECT coalesce(bool_and(m.usable IS TRUE), true), coalesce(bool_or(m.blocked), false),
           coalesce(array_agg(p.id) FILTER (WHERE m.usable IS NOT NULL), '{}'), array_agg(p.id) FILTER (WHERE m.usable IS NULL)
    INTO trusted, blocked, linked, gone
    FROM unnest(parents) p (id) LEFT JOIN LATERAL (
        SELECT m.blocked,
               m.trusted AND NOT m.hidden AND agent_memory._unexpired(m.expires_at) AS usable
        FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id = p.id AND (any_subject OR m.subject IS NULL OR m.subject = subject)
        FOR KEY SHARE) m ON true;
    IF gone IS NULL THEN
        RETURN;
    END IF;

    -- Again, for a parent that was deleted since the first look.
    PERFORM agent_memory._lock_marks(t, to_change => false);
    gone := ARRAY(
        SELECT p.id FROM unnest(gone) p (id)
        WHERE any_subject OR NOT EXISTS (
            SELECT FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = p.id AND m.subject <> subject
            UNION ALL
            SELECT FROM agent_memory.write_event e WHERE e.tenant_id = t AND e.memory_id = p.id AND e.subject <> subject));
    linked := linked || gone;
    blocked := blocked OR agent_memory._marks_above(t, gone) <> '{}';
END
$$;
