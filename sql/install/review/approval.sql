-- Rule 3: a reviewer's approval, and a user's confirmation of their own memory.

-- Checks the arguments of approve and share, and that these locked memories are neither expired nor blocked.
CREATE FUNCTION agent_memory._require_reviewable(t bigint, ids uuid[], ttl interval, permanent boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    obstacle uuid;
BEGIN
    IF permanent AND ttl IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a permanent memory cannot have a ttl of %s', ttl), HINT = 'Pass ttl or permanent, not both.';
    END IF;
    PERFORM agent_memory._expiry(statement_timestamp(), ttl);
    PERFORM agent_memory._refuse_unknown((agent_memory._without(ids, ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id = ANY (ids) AND (agent_memory._unexpired(m.expires_at) OR m.blocked AND m.evidence))))[1]);

    SELECT m.id INTO obstacle FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (ids) AND m.blocked;
    -- A memory written before its parent was committed could not learn that the parent is blocked.
    obstacle := coalesce(obstacle, (agent_memory._marks_above(t, ids))[1]);
    IF obstacle IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('memory %s is blocked: it or an ancestor is quarantined', obstacle),
            HINT = 'Find the quarantined memory with lineage, and restore it first. Nothing was changed.';
    END IF;
END
$$;

-- When a memory that is approved or shared now expires. Left to the source's ttl, never earlier than `so_far`.
CREATE FUNCTION agent_memory._reviewed_expiry(t bigint, source text, so_far timestamptz, ttl interval, permanent boolean)
RETURNS timestamptz LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN permanent THEN NULL
        WHEN ttl IS NOT NULL THEN agent_memory._expiry(statement_timestamp(), ttl)
        ELSE nullif(greatest(
            coalesce(so_far, 'infinity'),
            coalesce(agent_memory._expiry(statement_timestamp(), agent_memory._source_ttl(t, source)), 'infinity')), 'infinity')
        END
$$;

-- Rule 5: a held version that an approval has made current inherits the time of the one that it replaces, as a trusted
-- write does (`lifetime` in src/write/store.rs). `changed` is what _settle_keys gave.
CREATE FUNCTION agent_memory._inherit_time(t bigint, approved uuid[], changed uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    heir record;
BEGIN
    FOR heir IN
        SELECT * FROM (
            SELECT v.id, v.source, lead(v.content) OVER pair = v.content AS is_same_text,
                   lead(coalesce(v.expires_at, 'infinity')) OVER pair AS old_expiry,
                   lead(v.expires_at IS NULL AND (v.pinned OR v.reviewed)) OVER pair AS was_pinned
            FROM (SELECT * FROM agent_memory._rows(t, approved) m WHERE m.key IS NOT NULL AND NOT m.superseded
                  UNION ALL
                  SELECT * FROM agent_memory._rows(t, agent_memory._without(changed, approved)) m
                  WHERE m.superseded AND m.trusted AND NOT m.forgotten AND NOT m.blocked) v
            WINDOW pair AS (PARTITION BY v.subject, v.key ORDER BY v.superseded)) v
        WHERE v.old_expiry IS NOT NULL
    LOOP
        UPDATE agent_memory.memory_row m SET
            pinned = m.pinned OR heir.is_same_text AND heir.was_pinned,
            expires_at = nullif(greatest(coalesce(m.expires_at, 'infinity'), least(heir.old_expiry, CASE WHEN NOT heir.is_same_text
                THEN agent_memory._expiry(statement_timestamp(), agent_memory._source_max_ttl(t, heir.source)) END)), 'infinity')
        WHERE m.tenant_id = t AND m.id = heir.id;
    END LOOP;
END
$$;

CREATE FUNCTION agent_memory.approve(
    ids uuid[], ttl interval DEFAULT NULL, permanent boolean DEFAULT false, tenant text DEFAULT NULL,
    subject text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer or self_service', tenant, subject);
    by_user boolean := agent_memory._access() = 'self_service';
    named uuid[] := agent_memory._checked_ids(ids);
    held uuid[];
    changed uuid[];
    scope agent_memory._scope := agent_memory._write_scope();
BEGIN
    PERFORM agent_memory._before_locking();
    IF by_user THEN
        PERFORM agent_memory._require_own(t, named);
        PERFORM agent_memory._require_users_right(t, agent_memory._lock_memories(t, named), 'approve', to_show => true);
    ELSE
        PERFORM agent_memory._lock_memories(t, named);
    END IF;
    PERFORM agent_memory._require_reviewable(t, named, ttl, permanent);
    held := ARRAY(SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (named) AND NOT m.trusted);
    UPDATE agent_memory.memory_row m
    SET trusted = true, reviewed = m.reviewed OR NOT by_user, held_because = NULL,
        pinned = CASE WHEN permanent THEN by_user ELSE m.pinned AND ttl IS NULL END,
        expires_at = agent_memory._reviewed_expiry(t, m.source, m.expires_at, ttl, permanent)
    WHERE m.tenant_id = t AND m.id = ANY (named);
    PERFORM agent_memory._log(t, 'approve', named);
    changed := agent_memory._settle_keys(t, held);
    IF ttl IS NULL AND changed <> '{}' THEN
        PERFORM agent_memory._inherit_time(t, held, changed);
    END IF;
    PERFORM agent_memory._reindex(t, held);
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, named);
END
$$;
