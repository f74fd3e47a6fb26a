-- Rule 7: a memory is blocked while it or any ancestor is quarantined. A memory's own row says so, and
-- _settle_blocks keeps that true.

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
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_sort = off
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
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
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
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

-- Those of a write's parents that it cannot find and that may have existed. Another subject's memory counts as one
-- that never did, and gets no edge, unless the writer is a reviewer (any_subject).
CREATE FUNCTION agent_memory._gone_parents(t bigint, subject text, any_subject boolean, missing uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    RETURN ARRAY(
        SELECT p.id FROM unnest(missing) p (id)
        WHERE any_subject OR NOT EXISTS (
            SELECT FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = p.id AND m.subject <> subject
            UNION ALL
            SELECT FROM agent_memory.write_event e WHERE e.tenant_id = t AND e.memory_id = p.id AND e.subject <> subject));
END
$$;

-- Brings these memories into line with the marks. They are locked, and their descendants are among them. Gives those
-- that became blocked or free. `named` have had an entry in the log already.
CREATE FUNCTION agent_memory._settle_blocks(t bigint, family uuid[], named uuid[], OUT newly_blocked uuid[], OUT freed uuid[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    marks uuid[] := agent_memory._marks_above(t, family);
    covered uuid[] := agent_memory._kin(t, marks, upward => false);
    changed uuid[];
BEGIN
    -- Blocking what has expired would make it readable again, as evidence, but only if the reaper is late.
    changed := ARRAY(
        SELECT m.id FROM agent_memory._rows(t, family) m
        WHERE NOT (m.evidence OR agent_memory._unexpired(m.expires_at)));
    IF changed <> '{}' THEN
        PERFORM agent_memory._delete_memories(t, changed, 'expire');
    END IF;

    SELECT coalesce(array_agg(m.id ORDER BY m.id) FILTER (WHERE NOT m.blocked), '{}'),
           coalesce(array_agg(m.id ORDER BY m.id) FILTER (WHERE m.id <> ALL (covered)), '{}'), coalesce(array_agg(m.id), '{}')
    INTO newly_blocked, freed, changed FROM agent_memory._rows(t, family) m
    WHERE (m.blocked, m.quarantined) <> (m.id = ANY (covered), m.id = ANY (marks));
    UPDATE agent_memory.memory_row m
    SET blocked = m.id = ANY (covered), quarantined = m.id = ANY (marks), born_blocked = m.born_blocked AND m.id = ANY (covered)
    WHERE m.tenant_id = t AND m.id = ANY (changed);

    PERFORM agent_memory._log(t, 'block', agent_memory._without(newly_blocked, named));
    PERFORM agent_memory._log(t, 'unblock', agent_memory._without(freed, named));
    PERFORM agent_memory._settle_keys(t, newly_blocked || freed);
    PERFORM agent_memory._reindex(t, newly_blocked || freed);
END
$$;

-- For a commit: its new memories whose parents have meanwhile been quarantined or restored, or forgotten or erased.
-- `written` are all of its new memories that have parents.
--
-- It holds locks, so waiting for more could deadlock. Nor does it need to: nobody else can see its new memories, and
-- it locked the versions that they can supersede when it wrote them.
CREATE FUNCTION agent_memory._follow_parents(t bigint, written uuid[], to_reblock uuid[], to_hide uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- There are other descendants only if an application has cited an id before it was committed.
    PERFORM agent_memory._lock_family(
        t, agent_memory._without(agent_memory._kin(t, to_reblock || to_hide, upward => false), written));
    PERFORM agent_memory._settle_blocks(t, agent_memory._kin(t, to_reblock, upward => false), named => '{}');
    PERFORM agent_memory._hide(t, agent_memory._derived(t, to_hide) || to_hide);
END
$$;
