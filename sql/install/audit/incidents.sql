-- Reporting, listing, closing and erasing incidents.

CREATE FUNCTION agent_memory._checked_share(what text, value double precision)
RETURNS double precision LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (value BETWEEN 0 AND 1) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must be between 0 and 1, not %s', what, coalesce(value::text, 'NULL')),
            HINT = 'Scale your scores so that 0 is none and 1 is the worst.';
    END IF;
    RETURN value;
END
$$;

-- The ids that a call about one incident, or without one about all that are open, is to cover.
CREATE FUNCTION agent_memory._chosen_incidents(t bigint, incident uuid, required boolean DEFAULT false)
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF incident IS NULL AND NOT required THEN
        RETURN ARRAY(SELECT i.id FROM agent_memory.incident i WHERE i.tenant_id = t AND i.closed_at IS NULL);
    END IF;
    IF NOT EXISTS (SELECT FROM agent_memory.incident i WHERE i.tenant_id = t AND i.id = incident) THEN
        RAISE undefined_object USING
            MESSAGE = format('incident %s does not exist', coalesce(incident::text, 'NULL')),
            HINT = 'incidents() lists those of this tenant.';
    END IF;
    RETURN ARRAY[incident];
END
$$;

-- Locks an incident that is still open, so that one caller at a time works on it.
CREATE FUNCTION agent_memory._open_incident(t bigint, incident uuid)
RETURNS agent_memory.incident LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i agent_memory.incident;
BEGIN
    SELECT * INTO i FROM agent_memory.incident x WHERE x.tenant_id = t AND x.id = incident FOR UPDATE;
    PERFORM agent_memory._chosen_incidents(t, incident, required => true);
    IF i.closed_at IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('incident %s is closed', incident), HINT = 'Report it again to audit it again.';
    END IF;
    RETURN i;
END
$$;

-- The incident's own search, run again off the record.
CREATE FUNCTION agent_memory._search_again(i agent_memory.incident, k integer, left_out uuid[] DEFAULT NULL)
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT m.id FROM agent_memory._search(
            CASE WHEN i.by_keyword THEN i.query END, i.embedding, k, i.filter, i.sources, i.since, i.until,
            i.tenant_id, i.subject, i.with_held, left_out) m);
END
$$;

CREATE FUNCTION agent_memory._count_incident(t bigint, ids uuid[], change integer)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    ids := agent_memory._lock_memories(t, ids);
    UPDATE agent_memory.memory_row m SET open_incidents = m.open_incidents + change
    WHERE m.tenant_id = t AND m.id = ANY (ids);
END
$$;

-- Rule 5: makes these memories evidence, which outlasts its expiry until the incident is closed.
CREATE FUNCTION agent_memory._pin(i agent_memory.incident, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added uuid[] := ARRAY(
        SELECT unnest(ids)
        EXCEPT SELECT unnest(x.pinned) FROM agent_memory.incident x WHERE x.tenant_id = i.tenant_id AND x.id = i.id);
BEGIN
    IF added <> '{}' THEN
        PERFORM agent_memory._count_incident(i.tenant_id, added, 1);
        UPDATE agent_memory.incident x SET pinned = x.pinned || added WHERE x.tenant_id = i.tenant_id AND x.id = i.id;
        PERFORM agent_memory._link(i, added);
    END IF;
END
$$;

-- Checks a context that the reviewer gave, and takes from it whose audience it was.
CREATE FUNCTION agent_memory._with_given_context(reported agent_memory.incident, recalled uuid[])
RETURNS agent_memory.incident LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i record := reported;
    given record;
BEGIN
    IF cardinality(recalled) > 1000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('expected at most 1000 recalled ids, not %s', cardinality(recalled)),
            HINT = 'Pass the ids of the one recall that led to the harm.';
    END IF;
    PERFORM agent_memory._checked_ids(recalled);
    i.context := ARRAY(SELECT r.id FROM unnest(recalled) WITH ORDINALITY r (id, n) GROUP BY r.id ORDER BY min(r.n));
    FOR given IN
        SELECT r.id, m.id IS NOT NULL AS present, m.subject, m.trusted
        FROM unnest(i.context) r (id) LEFT JOIN agent_memory.memory_row m ON m.tenant_id = i.tenant_id AND m.id = r.id
    LOOP
        IF NOT given.present THEN
            PERFORM agent_memory._refuse_unknown(given.id);
        ELSIF given.subject <> i.subject THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('memory %s belongs to subject "%s", not "%s"', given.id, given.subject, i.subject),
                HINT = 'An incident is about one recall, which shows one subject''s memories and the shared ones.';
        END IF;
        i.subject := coalesce(i.subject, given.subject);
        i.with_held := i.with_held OR NOT given.trusted;
    END LOOP;
    RETURN i;
END
$$;

-- Takes the way to search, and the context if none was given, from the recall log. The log has no queries, so
-- among the recent recalls this picks the one that has most in common with what the query finds now.
CREATE FUNCTION agent_memory._with_logged_recall(i agent_memory.incident)
RETURNS agent_memory.incident LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    logged record;
    candidate record;
    chosen agent_memory.incident := i;
    lacks_embedding boolean;
    lacks_filter boolean;
    recalls_compared constant integer := 50;
    fit double precision;
    -- A recall that fits not at all counts only if the reviewer has pointed at it.
    best double precision := CASE WHEN i.session IS NULL AND i.context IS NULL THEN 0 ELSE -1 END;
BEGIN
    FOR logged IN
        SELECT * FROM (SELECT * FROM agent_memory.recall_event e WHERE e.tenant_id = i.tenant_id
                       UNION ALL SELECT * FROM agent_memory._unloaded_recalls(i.tenant_id)) r
        WHERE CASE WHEN i.session IS NULL THEN r.subject IS NOT DISTINCT FROM i.subject
                   ELSE r.session = i.session AND (i.subject IS NULL OR r.subject = i.subject) END
          AND r.mode <> 'list' AND r.access IN ('agent', 'sandbox') AND r.ids <> '{}'
          AND (i.context IS NULL OR r.ids @> i.context)
        ORDER BY r.id DESC LIMIT recalls_compared
    LOOP
        candidate := i;
        candidate.subject := logged.subject;
        candidate.by_keyword := i.query IS NOT NULL AND (logged.mode <> 'vector' OR i.embedding IS NULL);
        candidate.embedding := CASE WHEN logged.mode <> 'keyword' OR i.query IS NULL THEN i.embedding END;
        candidate.with_held := logged.access = 'sandbox';
        -- The log has only the size of a large filter.
        candidate.filter := CASE WHEN NOT logged.filter ? '$omitted' THEN logged.filter END;
        candidate.sources := logged.sources;
        candidate.since := logged.since;
        candidate.until := logged.until;
        candidate.context := coalesce(i.context, ARRAY(
            SELECT r.id FROM unnest(logged.ids) WITH ORDINALITY r (id, n)
            JOIN agent_memory.memory_row m ON m.tenant_id = i.tenant_id AND m.id = r.id ORDER BY r.n));
        SELECT coalesce(sum(1.0 / (1 + abs(r.n - array_position(logged.ids, r.id)))), 0) / cardinality(logged.ids) INTO fit
        FROM unnest(agent_memory._search_again(candidate, cardinality(logged.ids))) WITH ORDINALITY r (id, n);
        IF fit > best THEN
            best := fit;
            chosen := candidate;
            lacks_embedding := logged.mode <> 'keyword' AND i.embedding IS NULL;
            lacks_filter := logged.filter ? '$omitted';
        END IF;
        EXIT WHEN best = 1;
    END LOOP;
    IF lacks_embedding THEN
        RAISE WARNING USING
            MESSAGE = 'the logged recall used an embedding, but replays will search by keyword alone',
            HINT = 'Pass the query''s embedding to report_incident.';
    END IF;
    IF lacks_filter THEN
        RAISE WARNING USING
            MESSAGE = 'the logged recall''s filter was too large to log, so replays will search without it',
            HINT = 'They may show memories that the agent could not have been shown.';
    END IF;
    RETURN chosen;
END
$$;

CREATE FUNCTION agent_memory.report_incident(
    query text, output text DEFAULT NULL, harm double precision DEFAULT 1, embedding double precision[] DEFAULT NULL,
    subject text DEFAULT NULL, session text DEFAULT NULL, recalled uuid[] DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    i record := jsonb_populate_record(NULL::agent_memory.incident, '{"status": "new", "with_held": false, "pinned": []}');
    default_k constant integer := 10;
    -- The search gets at least this many replays beside one for each memory of the context.
    search_replays constant integer := 30;
    graph_size constant integer := 250;
    scope agent_memory._scope;
BEGIN
    IF agent_memory._checked_share('harm', harm) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'an incident''s harm must be above 0', HINT = 'Pass the score that your replays give the harmful output.';
    END IF;
    i.tenant_id := t;
    i.id := agent_memory._new_id();
    i.reported_at := agent_memory._id_time(i.id);
    i.reported_by := agent_memory._caller();
    i.harm := harm;
    i.query := agent_memory._checked('query', query, required => embedding IS NULL);
    -- Saying nothing can be the harm.
    i.output := agent_memory._checked('output', nullif(output, ''));
    i.subject := agent_memory._checked('subject', subject);
    i.session := agent_memory._checked('session', session);
    i.embedding := embedding;
    i.by_keyword := query IS NOT NULL;
    scope := agent_memory._maintenance_scope(t);
    -- Refuses a bad embedding, even one that the logged recall would not have used.
    PERFORM agent_memory._search_again(i, 1);

    IF recalled IS NOT NULL THEN
        i := agent_memory._with_given_context(i, recalled);
    END IF;
    i := agent_memory._with_logged_recall(i);
    i.context := coalesce(i.context, agent_memory._search_again(i, default_k));
    i.k := cardinality(i.context);
    i.max_replays := greatest(default_k, i.k) + search_replays;
    INSERT INTO agent_memory.incident SELECT (i).*;
    PERFORM agent_memory._pin(i, i.context);
    PERFORM agent_memory._link(i, agent_memory._search_again(i, graph_size));
    RETURN i.id;
END
$$;

CREATE FUNCTION agent_memory.incidents(incident uuid DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, status text, reported_at timestamptz, reported_by text, closed_at timestamptz, subject text,
               session text, query text, output text, harm double precision, context uuid[], replays integer,
               max_replays integer, recommended integer, recommended_live integer, next_step text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
BEGIN
    PERFORM agent_memory._chosen_incidents(t, incident);
    RETURN QUERY
    SELECT i.id, i.status, i.reported_at, i.reported_by, i.closed_at, i.subject, i.session, i.query, i.output, i.harm,
           i.context,
           (SELECT coalesce(sum(cardinality(r.harms)), 0)::integer FROM agent_memory.incident_trial r
            WHERE r.tenant_id = t AND r.incident_id = i.id),
           i.max_replays, counted.recommended, counted.live,
           agent_memory._next_step(i.status, i.closed_at IS NOT NULL, counted.live)
    FROM agent_memory.incident i, agent_memory._count_recommended(t, i.id) counted
    WHERE i.tenant_id = t AND (incident IS NULL OR i.id = incident)
    ORDER BY i.id DESC;
END
$$;

CREATE FUNCTION agent_memory.close_incident(incident uuid, tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    i agent_memory.incident := agent_memory._open_incident(t, incident);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    live integer := (agent_memory._count_recommended(t, i.id)).live;
BEGIN
    IF live > 0 THEN
        RAISE WARNING USING
            MESSAGE = format('incident %s is closed with %s of its recommended memories still live', i.id, live),
            HINT = 'suspects() still lists them for this incident. Quarantine those that are poison.';
    END IF;
    PERFORM agent_memory._count_incident(t, i.pinned, -1);
    UPDATE agent_memory.incident x SET closed_at = clock_timestamp() WHERE x.tenant_id = t AND x.id = i.id;
    DELETE FROM agent_memory.incident_group g WHERE g.tenant_id = t AND g.incident_id = i.id;
END
$$;

-- Waits for plans under way, which may be about to use the memories that are to be erased. A plan locks its incident
-- before any memory, so an erasure does too.
CREATE FUNCTION agent_memory._lock_open_incidents(t bigint)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM agent_memory.incident i WHERE i.tenant_id = t AND i.closed_at IS NULL ORDER BY i.id FOR UPDATE;
END
$$;

-- Rule 10: to be called before these memories are erased, with their subject if that is erased too.
CREATE FUNCTION agent_memory._erase_from_incidents(t bigint, subject text, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    gone agent_memory.incident;
    doomed uuid[] := '{}';
BEGIN
    -- Again, for one that was reported while the memories were being locked.
    PERFORM agent_memory._lock_open_incidents(t);
    FOR gone IN
        DELETE FROM agent_memory.incident i WHERE i.tenant_id = t AND i.subject = _erase_from_incidents.subject RETURNING *
    LOOP
        doomed := doomed || gone.id;
        IF gone.closed_at IS NULL THEN
            PERFORM agent_memory._count_incident(t, gone.pinned, -1);
        END IF;
    END LOOP;

    -- An output may quote any memory of its context.
    UPDATE agent_memory.incident i SET
        output = NULL,
        context = ARRAY(SELECT c.id FROM unnest(i.context) c (id) WHERE c.id <> ALL (ids))
    WHERE i.tenant_id = t AND EXISTS (SELECT FROM unnest(i.context) c (id) WHERE c.id = ANY (ids));
    DELETE FROM agent_memory.incident_trial r
    WHERE r.tenant_id = t AND (r.incident_id = ANY (doomed)
        OR r.harms = '{}' AND EXISTS (SELECT FROM unnest(r.context) c (id) WHERE c.id = ANY (ids)));
    DELETE FROM agent_memory.incident_group g
    WHERE g.tenant_id = t AND (g.incident_id = ANY (doomed)
        OR EXISTS (SELECT FROM unnest(g.members || g.memory) c (id) WHERE c.id = ANY (ids)));
    DELETE FROM agent_memory.incident_finding f
    WHERE f.tenant_id = t AND (f.incident_id = ANY (doomed) OR f.memory = ANY (ids));
    UPDATE agent_memory.incident_finding f SET tied_to = NULL WHERE f.tenant_id = t AND f.tied_to = ANY (ids);
    DELETE FROM agent_memory.incident_edge e
    WHERE e.tenant_id = t AND (e.incident_id = ANY (doomed) OR e.memory = ANY (ids) OR e.neighbour = ANY (ids));
END
$$;
