-- Rule 6: what goes out of sight when memories are forgotten or erased, and how restore brings it back.

-- What each of these memories' own subject derived from it. The log knows the subject of one that is gone.
CREATE FUNCTION agent_memory._derived(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN agent_memory._without(ARRAY(
        SELECT m.id
        FROM (SELECT owner.subject, array_agg(named.id) AS ids
              FROM unnest(ids) named (id), LATERAL (
                  SELECT m.subject FROM agent_memory._rows(t, ARRAY[named.id]) m
                  UNION ALL
                  SELECT e.subject FROM agent_memory.write_event e WHERE e.tenant_id = t AND e.memory_id = named.id
                  LIMIT 1) owner
              GROUP BY owner.subject) own,
             agent_memory._rows(t, agent_memory._kin(t, own.ids, upward => false)) m
        WHERE m.subject = own.subject), ids);
END
$$;

-- The earlier versions of the keys of those of these memories that are trusted.
CREATE FUNCTION agent_memory._earlier_versions(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF coalesce(ids, '{}') = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT v.id FROM (
            SELECT v.id, v.superseded, bool_or(named.id IS NOT NULL AND v.trusted) OVER (
                PARTITION BY v.subject, v.key ORDER BY agent_memory._version_order(v.id, v.placed_before) DESC) AS is_earlier
            FROM agent_memory._rows(t, agent_memory._versions(t, ids)) v LEFT JOIN unnest(ids) named (id) USING (id)) v
        WHERE v.is_earlier AND v.superseded);
END
$$;

-- What has to be hidden along with these memories: what was derived from them and, for a trusted one, the turns behind
-- it and behind its key's earlier versions. `history` are a fact's earlier versions. All have been locked with the family.
CREATE FUNCTION agent_memory._hidden_with(t bigint, ids uuid[], OUT others uuid[], OUT history uuid[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    facts uuid[] := ARRAY(SELECT m.id FROM agent_memory._rows(t, ids) m WHERE m.kind = 'fact' AND m.trusted);
BEGIN
    history := agent_memory._earlier_versions(t, facts);
    others := agent_memory._without(
        agent_memory._derived(t, ids) || agent_memory._turns_of(t, facts || agent_memory._earlier_versions(t, ids)), ids);
END
$$;

-- The id of what one call hid for one subject. An erase may reach several subjects, and restoring for one of them must
-- leave the others alone.
CREATE FUNCTION agent_memory._act(call_id uuid, subject text)
RETURNS uuid LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN encode(substring(sha256(convert_to(call_id || subject, 'UTF8')) FOR 16), 'hex')::uuid;
END
$$;

-- Forgets these memories as one act for each subject, but none of an operator's, and takes `history` out of what list shows of a key.
-- Gives the number that it hid. A forget that hides nothing new is no act; an erasure always is one.
CREATE FUNCTION agent_memory._hide(
    t bigint, ids uuid[], history uuid[] DEFAULT '{}', detail jsonb DEFAULT NULL, is_erasure boolean DEFAULT false)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    call_id uuid := agent_memory._new_id();
    newly_hidden uuid[];
BEGIN
    IF ids = '{}' AND history = '{}' THEN
        RETURN 0;
    END IF;
    SELECT array_agg(DISTINCT m.id), coalesce(array_agg(DISTINCT m.id) FILTER (WHERE NOT m.forgotten), '{}')
    INTO ids, newly_hidden FROM agent_memory._rows(t, ids) m
    WHERE m.subject IS NOT NULL AND m.source <> 'operator' AND agent_memory._unexpired(m.expires_at);
    history := ARRAY(SELECT m.id FROM agent_memory._rows(t, history) m WHERE m.forgotten_by IS NULL AND NOT m.forgotten);
    IF newly_hidden = '{}' AND history = '{}' AND NOT is_erasure THEN
        RETURN 0;
    END IF;
    -- One that is forgotten already joins this act too, so that undoing only the other does not bring it back.
    UPDATE agent_memory.memory_row m SET
        forgotten = true, forgotten_at = coalesce(m.forgotten_at, statement_timestamp()),
        forgotten_by = CASE WHEN m.forgotten THEN coalesce(m.forgotten_by, ARRAY[m.id]) END
            || agent_memory._act(call_id, m.subject)
    WHERE m.tenant_id = t AND m.id = ANY (ids);
    IF history <> '{}' THEN
        UPDATE agent_memory.memory_row m SET forgotten_by = ARRAY[agent_memory._act(call_id, m.subject)]
        WHERE m.tenant_id = t AND m.id = ANY (history) AND NOT m.forgotten;
    END IF;
    PERFORM agent_memory._log(t, 'forget', newly_hidden, detail, agent_memory._acting_session());
    PERFORM agent_memory._reindex(t, newly_hidden);
    RETURN cardinality(newly_hidden);
END
$$;

-- For the log. A reviewer's session is not that of the subject whose memory it changes.
CREATE FUNCTION agent_memory._acting_session()
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$ SELECT agent_memory.current_session() WHERE agent_memory._access() <> 'reviewer' $$;

-- The acts that hid these memories. One that was forgotten before acts were kept stands for its own.
CREATE FUNCTION agent_memory._acts_behind(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT unnest(coalesce(m.forgotten_by, ARRAY[m.id])) FROM agent_memory._rows(t, ids) m
        WHERE m.forgotten AND (m.evidence OR agent_memory._unexpired(m.expires_at)));
END
$$;

-- All that was hidden in one act with any of these memories.
CREATE FUNCTION agent_memory._forgotten_together(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    acts uuid[] := agent_memory._acts_behind(t, ids);
BEGIN
    IF acts = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT m.id FROM (SELECT DISTINCT m.subject FROM agent_memory._rows(t, ids) m WHERE m.forgotten) own, LATERAL (
            SELECT m.id, m.forgotten_by FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.subject = own.subject AND m.hidden
            UNION ALL
            -- An earlier version keeps its act while a quarantine of the later one has made it current again.
            SELECT m.id, m.forgotten_by FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.subject = own.subject AND m.key IS NOT NULL AND NOT m.hidden AND m.forgotten_by IS NOT NULL
            OFFSET 0) m
        WHERE EXISTS (SELECT FROM unnest(coalesce(m.forgotten_by, ARRAY[m.id])) act (id) WHERE act.id = ANY (acts)));
END
$$;

-- Undoes the acts that hid these memories, whose _forgotten_together are locked. Gives those that are forgotten no more.
CREATE FUNCTION agent_memory._unhide(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    acts uuid[] := agent_memory._acts_behind(t, ids);
    together uuid[] := agent_memory._forgotten_together(t, ids);
    shown uuid[];
BEGIN
    IF acts = '{}' THEN
        RETURN '{}';
    END IF;
    UPDATE agent_memory.memory_row m
    SET forgotten_by = nullif(ARRAY(SELECT act.id FROM unnest(m.forgotten_by) act (id) WHERE act.id <> ALL (acts)), '{}')
    WHERE m.tenant_id = t AND m.id = ANY (together);
    WITH unhidden AS (
        UPDATE agent_memory.memory_row m SET forgotten = false, forgotten_at = NULL
        WHERE m.tenant_id = t AND m.id = ANY (together) AND m.forgotten AND m.forgotten_by IS NULL
        RETURNING m.id, m.evidence OR agent_memory._unexpired(m.expires_at) AS readable)
    SELECT coalesce(array_agg(unhidden.id) FILTER (WHERE unhidden.readable), '{}') INTO shown FROM unhidden;
    PERFORM agent_memory._reindex(t, ARRAY(SELECT m.id FROM agent_memory._rows(t, together) m WHERE NOT m.hidden));
    RETURN shown;
END
$$;
