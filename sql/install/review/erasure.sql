-- Rule 10: deleting for good.

-- The memories that grew from these and can still be read. A user is told only of their own.
CREATE FUNCTION agent_memory._remaining_descendants(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    descendants uuid[] := agent_memory._without(agent_memory._kin(t, ids, upward => false), ids);
BEGIN
    RETURN ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id = ANY (descendants)
          AND (m.evidence OR agent_memory._unexpired(m.expires_at))
          AND (agent_memory._access() = 'reviewer' OR m.subject = agent_memory.current_subject() AND NOT m.blocked)
        ORDER BY m.id);
END
$$;

-- Their family is locked. Gives the number that existed.
CREATE FUNCTION agent_memory._erase_memories(t bigint, named uuid[])
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    along record := agent_memory._hidden_with(t, named);
    gone uuid[];
    subjects text[] := ARRAY(SELECT DISTINCT m.subject FROM agent_memory._rows(t, named) m);
    subject text;
    -- How many memories to index afresh in this call. Past that the worker takes over, within seconds.
    budget bigint := 50000;
    erased bigint;
BEGIN
    PERFORM agent_memory._hide(t, along.others, along.history, is_erasure => true);
    -- The terms of a memory that has expired may still be in its audience's index.
    FOR subject, gone IN
        SELECT e.subject, array_agg(e.memory_id) FROM agent_memory.write_event e
        WHERE e.tenant_id = t AND e.memory_id = ANY (named) AND e.action = 'expire' GROUP BY e.subject
    LOOP
        PERFORM agent_memory._index_stale(t, subject, side, gone, true) FROM unnest(ARRAY[true, false]) side;
        subjects := subjects || subject;
    END LOOP;
    PERFORM agent_memory._erase_from_incidents(t, NULL, named);
    erased := agent_memory._delete_memories(t, named, 'erase');
    FOREACH subject IN ARRAY subjects LOOP
        budget := agent_memory._index_purge(t, subject, budget);
    END LOOP;
    RETURN erased;
END
$$;

CREATE FUNCTION agent_memory.erase(ids uuid[], tenant text DEFAULT NULL, subject text DEFAULT NULL)
RETURNS agent_memory.erasure LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer or self_service', tenant, subject);
    named uuid[] := agent_memory._checked_ids(ids);
    by_user boolean := agent_memory._access() = 'self_service';
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    erased bigint;
BEGIN
    PERFORM agent_memory._before_locking();
    IF by_user THEN
        named := agent_memory._own(t, named);
    END IF;
    PERFORM agent_memory._lock_open_incidents(t);
    PERFORM agent_memory._lock_family(t, named, urgent => true);
    IF by_user THEN
        PERFORM agent_memory._require_users_right(t, named, 'erase', to_show => false);
    END IF;
    erased := agent_memory._erase_memories(t, named);
    RETURN (erased, 0::bigint, agent_memory._remaining_descendants(t, named), 0::bigint);
END
$$;

-- The shared copies of a subject's memories: those that share made, and those that a reviewer wrote out.
CREATE FUNCTION agent_memory._copies_of(t bigint, subject text, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off AS $$
BEGIN
    RETURN ARRAY(
        SELECT c.id FROM agent_memory.shared_copy c WHERE c.tenant_id = t AND c.subject = _copies_of.subject
        UNION
        SELECT child.id
        FROM unnest(ids) parent (id), LATERAL (
            SELECT k.next FROM agent_memory._kinship k
            WHERE k.tenant_id = t AND NOT k.upward AND k.id BETWEEN parent.id AND parent.id OFFSET 0) child (id), LATERAL (
            SELECT FROM agent_memory.memory_row copy
            WHERE copy.tenant_id = t AND copy.id = child.id AND copy.subject IS NULL
              AND copy.content = (SELECT m.content FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = parent.id)
            OFFSET 0) copy);
END
$$;

-- Leaves in the logs that something happened, and when.
CREATE FUNCTION agent_memory._erase_from_logs(t bigint, subject text, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    -- The name as a word of its own, with all that a regular expression would act on escaped.
    mention text := format('(^|[^[:alnum:]_])%s($|[^[:alnum:]_])',
                           regexp_replace(subject COLLATE "C", '([[:punct:]])', '\\\1', 'g'));
    reasons text[];
BEGIN
    -- The rows stay, so that the worker finds them loaded and does not bring the name back from the spool.
    INSERT INTO agent_memory.recall_event
    SELECT * FROM agent_memory._spooled_recalls(t) s WHERE s.subject = subject ORDER BY s.id ON CONFLICT DO NOTHING;
    UPDATE agent_memory.recall_event e SET subject = NULL, session = NULL, filter = NULL
    WHERE e.tenant_id = t AND e.id = ANY (ARRAY(SELECT own.id FROM agent_memory._recalls_of(t, subject) own));

    -- A reviewer's reason may quote the subject, and one call gives the same reason for many memories.
    reasons := ARRAY(
        SELECT DISTINCT e.detail ->> 'reason' FROM agent_memory.write_event e
        WHERE e.tenant_id = t AND e.action = 'quarantine' AND e.detail IS NOT NULL AND e.detail ? 'reason'
          AND (e.subject = subject OR e.memory_id = ANY (ids) OR e.detail ->> 'reason' COLLATE "C" ~ mention));
    UPDATE agent_memory.write_event e SET subject = NULL, session = NULL, detail = '{"erased": true}'
    WHERE e.tenant_id = t AND e.id = ANY (ARRAY(SELECT own.id FROM agent_memory._writes_of(t, subject) own));
    UPDATE agent_memory.write_event e SET detail = '{"erased": true}', session = CASE WHEN e.subject IS NOT NULL THEN e.session END
    WHERE e.tenant_id = t AND e.action = 'quarantine' AND e.detail IS NOT NULL AND e.detail ->> 'reason' = ANY (reasons);
END
$$;

-- Whether a subject has an open incident, or these memories of its include one that its user may not erase.
CREATE FUNCTION agent_memory._needs_reviewer(t bigint, subject text, ids uuid[])
RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM agent_memory._rows(t, ids) m WHERE agent_memory._left_to_reviewer(m, to_show => false) IS NOT NULL)
        OR EXISTS (SELECT FROM agent_memory.incident i WHERE i.tenant_id = t AND i.subject = $2 AND i.closed_at IS NULL)
$$;

-- As much of erase_subject as a user may then do: their other memories go, and the logs and incidents stay.
CREATE FUNCTION agent_memory._erase_for_user(t bigint, own uuid[], copies uuid[])
RETURNS agent_memory.erasure LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kept uuid[] := ARRAY(
        SELECT m.id FROM agent_memory._rows(t, own || copies) m WHERE agent_memory._left_to_reviewer(m, to_show => false) IS NOT NULL);
    memories bigint := agent_memory._erase_memories(t, agent_memory._without(own, kept));
    shared_copies bigint := agent_memory._erase_memories(t, agent_memory._without(copies, kept));
BEGIN
    RAISE WARNING USING
        MESSAGE = format('only a reviewer can erase the rest: %s operator memories or evidence, the logs and any incidents',
                         cardinality(kept)),
        HINT = 'Pass the request on to a reviewer, who calls erase_subject.';
    RETURN (memories, shared_copies, '{}'::uuid[], cardinality(kept) + (
        SELECT count(*) FROM agent_memory.incident i
        WHERE i.tenant_id = t AND i.subject = agent_memory.current_subject() AND i.closed_at IS NULL));
END
$$;

CREATE FUNCTION agent_memory.erase_subject(subject text, tenant text DEFAULT NULL)
RETURNS agent_memory.erasure LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    t bigint := agent_memory._enter('reviewer or self_service', tenant, agent_memory._checked('subject', subject, true));
    memories bigint := 0;
    shared_copies bigint := 0;
    own uuid[];
    copies uuid[];
    -- With those that expired or were erased earlier, as far as the log remembers them.
    all_ids uuid[];
    scope agent_memory._scope;
BEGIN
    PERFORM agent_memory._before_locking(), agent_memory._require_read_committed('erase_subject');
    scope := agent_memory._maintenance_scope(t);
    PERFORM agent_memory._lock_open_incidents(t);
    all_ids := ARRAY(SELECT DISTINCT e.memory_id FROM agent_memory._writes_of(t, subject) e WHERE e.memory_id IS NOT NULL);

    -- A write that commits during a round may lose its index or its log entry, so another round erases it too.
    LOOP
        own := ARRAY(SELECT m.id FROM agent_memory._memories_of(t, subject) m);
        PERFORM agent_memory._lock_memories(t, own || agent_memory._copies_of(t, subject, own), urgent => true);
        -- Again, for a copy that was made while this waited.
        copies := agent_memory._copies_of(t, subject, own);
        PERFORM agent_memory._lock_memories(t, copies, urgent => true);
        IF agent_memory._access() = 'self_service' AND agent_memory._needs_reviewer(t, subject, own || copies) THEN
            RETURN agent_memory._erase_for_user(t, own, copies);
        END IF;
        all_ids := agent_memory._checked_ids(all_ids || own || copies);
        PERFORM agent_memory._erase_from_incidents(t, subject, all_ids);

        memories := memories + agent_memory._delete_memories(t, own, 'erase');
        IF copies <> '{}' THEN
            shared_copies := shared_copies + agent_memory._delete_memories(t, copies, 'erase');
            PERFORM agent_memory._index_purge(t, NULL);
        END IF;
        PERFORM agent_memory._index_drop(t, subject);
        DELETE FROM agent_memory.shared_copy c WHERE c.tenant_id = t AND c.subject = subject;
        DELETE FROM agent_memory.observation o WHERE o.tenant_id = t AND o.subject = subject;
        DELETE FROM agent_memory.known_message k WHERE k.ctid = ANY (ARRAY(
            SELECT k.ctid FROM agent_memory.known_message k
            WHERE k.tenant_id = t AND k.subject BETWEEN subject AND subject ORDER BY k.subject, k.hash));
        DELETE FROM agent_memory.canary c WHERE c.tenant_id = t AND c.subject = subject;
        PERFORM agent_memory._erase_from_logs(t, subject, all_ids);
        EXIT WHEN NOT EXISTS (SELECT FROM agent_memory._memories_of(t, subject));
    END LOOP;

    PERFORM agent_memory._log_event(
        t, 'erase_subject', detail => jsonb_build_object('memories', memories, 'shared_copies', shared_copies));
    RETURN (memories, shared_copies, agent_memory._remaining_descendants(t, all_ids), 0::bigint);
END
$$;
