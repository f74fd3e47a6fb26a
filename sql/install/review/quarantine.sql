-- Rule 7: setting and clearing quarantine marks.
--
-- Functions that take many ids ask for custom plans, since only those look ids up by hash.

-- Locks these memories and all that grew from them, and gives the ids, with those of memories that are gone.
-- A writer locks its parents, so once a round finds nothing new, no further child can appear.
CREATE FUNCTION agent_memory._lock_descendants(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    family uuid[] := '{}';
    unlocked uuid[] := agent_memory._kin(t, ids, upward => false);
BEGIN
    WHILE unlocked <> '{}' LOOP
        PERFORM agent_memory._lock_memories(t, unlocked);
        family := family || unlocked;
        unlocked := agent_memory._without(agent_memory._kin(t, unlocked, upward => false), family);
    END LOOP;
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND agent_memory._without(agent_memory._latest_children(t, family), family) <> '{}' THEN
        RAISE serialization_failure USING
            MESSAGE = 'a descendant of these memories was written after this transaction began',
            HINT = 'Retry the transaction.';
    END IF;
    RETURN family;
END
$$;

CREATE FUNCTION agent_memory.quarantine(ids uuid[], reason text DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
    detail jsonb := nullif(jsonb_strip_nulls(jsonb_build_object('reason', agent_memory._checked('reason', reason))), '{}');
    marked uuid[];
    family uuid[];
    expired uuid[];
    newly_blocked uuid[];
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    PERFORM agent_memory._require_on_record(t, named);
    PERFORM agent_memory._lock_marks(t, to_change => true);
    WITH mark AS (
        INSERT INTO agent_memory.quarantine_mark SELECT t, unnest(named) ON CONFLICT DO NOTHING RETURNING id)
    SELECT coalesce(array_agg(mark.id), '{}') INTO marked FROM mark;
    family := agent_memory._lock_descendants(t, named);

    -- Blocking what has expired would make it readable again, as evidence, but only if the reaper is late.
    SELECT array_agg(m.id) FILTER (WHERE NOT m.readable), coalesce(array_agg(m.id ORDER BY m.id) FILTER (WHERE m.readable), '{}')
    INTO expired, newly_blocked
    FROM (SELECT m.id, (m.evidence OR agent_memory._unexpired(m.expires_at)) AS readable
          FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (family) AND NOT m.blocked) m;
    IF expired IS NOT NULL THEN
        PERFORM agent_memory._delete_memories(t, expired, 'expire');
    END IF;

    UPDATE agent_memory.memory_row m SET blocked = true, quarantined = true WHERE m.tenant_id = t AND m.id = ANY (marked);
    family := agent_memory._without(newly_blocked, marked);
    UPDATE agent_memory.memory_row m SET blocked = true WHERE m.tenant_id = t AND m.id = ANY (family);
    PERFORM agent_memory._log_named(t, 'quarantine', marked, detail);
    PERFORM agent_memory._log(t, 'block', family);
    PERFORM agent_memory._settle_keys(t, newly_blocked);
    PERFORM agent_memory._reindex(t, newly_blocked);
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, newly_blocked);
END
$$;

CREATE FUNCTION agent_memory.restore(ids uuid[], tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
    unmarked uuid[];
    family uuid[];
    remembered uuid[];
    freed uuid[];
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    PERFORM agent_memory._require_on_record(t, named);
    PERFORM agent_memory._lock_marks(t, to_change => true);
    WITH mark AS (DELETE FROM agent_memory.quarantine_mark q WHERE q.tenant_id = t AND q.id = ANY (named) RETURNING q.id)
    SELECT coalesce(array_agg(mark.id), '{}') INTO unmarked FROM mark;
    family := agent_memory._lock_descendants(t, unmarked);
    family := agent_memory._without(family, agent_memory._kin(t, agent_memory._marks_above(t, family), upward => false));

    WITH shown AS (
        UPDATE agent_memory.memory_row m SET forgotten = false
        WHERE m.tenant_id = t AND m.id = ANY (named) AND m.forgotten
          AND (m.evidence OR agent_memory._unexpired(m.expires_at))
        RETURNING m.id)
    SELECT coalesce(array_agg(shown.id), '{}') INTO remembered FROM shown;
    WITH unblocked AS (
        UPDATE agent_memory.memory_row m SET blocked = false, quarantined = false
        WHERE m.tenant_id = t AND m.id = ANY (family) AND m.blocked RETURNING m.id)
    SELECT coalesce(array_agg(unblocked.id), '{}') INTO freed FROM unblocked;
    -- These lose their own mark, and stay blocked by an ancestor's.
    UPDATE agent_memory.memory_row m SET quarantined = false WHERE m.tenant_id = t AND m.id = ANY (unmarked) AND m.quarantined;

    named := agent_memory._checked_ids(unmarked || remembered);
    PERFORM agent_memory._log_named(t, 'restore', named);
    PERFORM agent_memory._log(t, 'unblock', agent_memory._without(freed, named));
    PERFORM agent_memory._settle_keys(t, freed);
    freed := agent_memory._checked_ids(freed || ARRAY(
        SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (remembered) AND NOT m.blocked));
    PERFORM agent_memory._reindex(t, freed);
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, freed);
END
$$;
