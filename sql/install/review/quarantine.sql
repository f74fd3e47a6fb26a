-- Rule 7: setting and clearing quarantine marks. restore also undoes forget.
--
-- Functions that take many ids ask for custom plans, since only those look ids up by hash.

CREATE FUNCTION agent_memory.quarantine(ids uuid[], reason text DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
    detail jsonb := nullif(jsonb_strip_nulls(jsonb_build_object('reason', agent_memory._checked('reason', reason))), '{}');
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    marked uuid[];
    family uuid[];
BEGIN
    PERFORM agent_memory._require_on_record(t, named);
    family := agent_memory._lock_family(t, named, marks => true, urgent => true);
    WITH mark AS (
        INSERT INTO agent_memory.quarantine_mark SELECT t, unnest(named) ON CONFLICT DO NOTHING RETURNING id)
    SELECT coalesce(array_agg(mark.id), '{}') INTO marked FROM mark;
    PERFORM agent_memory._log_named(t, 'quarantine', marked, detail);
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, (agent_memory._settle_blocks(t, family, marked)).newly_blocked);
END
$$;

CREATE FUNCTION agent_memory.restore(ids uuid[], tenant text DEFAULT NULL, subject text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer or self_service', tenant, subject);
    by_user boolean := agent_memory._access() = 'self_service';
    named uuid[] := agent_memory._checked_ids(ids);
    scope agent_memory._scope := agent_memory._write_scope();
    unmarked uuid[] := '{}';
    shown uuid[];
    freed uuid[] := '{}';
BEGIN
    PERFORM agent_memory._before_locking();
    IF by_user THEN
        PERFORM agent_memory._require_own(t, named);
        PERFORM agent_memory._lock_family(t, named, descendants => false, whole_acts => true);
        PERFORM agent_memory._require_users_right(t, named || ARRAY(
            SELECT m.id FROM agent_memory._rows(t, agent_memory._forgotten_together(t, named)) m
            WHERE m.forgotten AND NOT m.blocked), 'restore', to_show => true);
    ELSE
        PERFORM agent_memory._require_on_record(t, named);
        PERFORM agent_memory._lock_family(t, named, marks => true, whole_acts => true);
        WITH mark AS (DELETE FROM agent_memory.quarantine_mark q WHERE q.tenant_id = t AND q.id = ANY (named) RETURNING q.id)
        SELECT coalesce(array_agg(mark.id), '{}') INTO unmarked FROM mark;
    END IF;

    shown := agent_memory._unhide(t, named);
    named := agent_memory._checked_ids(unmarked || shown);
    PERFORM agent_memory._log_named(t, 'restore', named);
    IF unmarked <> '{}' THEN
        freed := (agent_memory._settle_blocks(t, agent_memory._kin(t, unmarked, upward => false), named)).freed;
    END IF;
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, agent_memory._checked_ids(
        freed || ARRAY(SELECT m.id FROM agent_memory._rows(t, shown) m WHERE NOT m.blocked)));
END
$$;
