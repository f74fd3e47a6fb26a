-- The queue, and the two ways in which a reviewer gives trust (rules 3 and 4).

-- A trusted memory without a flag, which most are, is in neither index.
CREATE INDEX memory_row_flagged ON agent_memory.memory_row (tenant_id, id, source)
    WHERE flags IS NOT NULL AND NOT (trusted AND reviewed) AND NOT (forgotten OR superseded OR blocked);
CREATE INDEX memory_row_held ON agent_memory.memory_row (tenant_id, id, source)
    WHERE flags IS NULL AND NOT trusted AND NOT (forgotten OR superseded OR blocked);

-- What waits for review, in two parts that match those indexes. Without its own order, a part is sorted for each page.
CREATE VIEW agent_memory._waiting AS
(SELECT m.tenant_id, m.id, m.source, m.expires_at, true AS flagged FROM agent_memory.memory_row m
 WHERE m.flags IS NOT NULL AND NOT (m.trusted AND m.reviewed) AND NOT (m.forgotten OR m.superseded OR m.blocked)
 ORDER BY m.id)
UNION ALL
(SELECT m.tenant_id, m.id, m.source, m.expires_at, false FROM agent_memory.memory_row m
 WHERE m.flags IS NULL AND NOT m.trusted AND NOT (m.forgotten OR m.superseded OR m.blocked)
 ORDER BY m.id);

CREATE FUNCTION agent_memory.my_tenants()
RETURNS TABLE (tenant text, access text, waiting bigint, first_expiry timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    caller regrole := quote_ident(agent_memory._caller())::regrole;
    t bigint;
    kinds text[];
BEGIN
    FOR t, tenant, kinds IN
        SELECT x.id, x.name, agent_memory._access_of(caller, x.id) FROM agent_memory.tenant x ORDER BY x.name
    LOOP
        FOR access IN SELECT DISTINCT unnest(kinds) ORDER BY 1 LOOP
            waiting := NULL;
            first_expiry := NULL;
            -- A reviewer that is an agent too can set no context, and learns nothing here either.
            IF access = 'reviewer' AND NOT kinds && '{agent,sandbox}' THEN
                PERFORM agent_memory._maintain(t);
                SELECT count(*), min(w.expires_at) INTO waiting, first_expiry
                FROM agent_memory._waiting w WHERE w.tenant_id = t AND agent_memory._unexpired(w.expires_at);
            END IF;
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION agent_memory.review_queue(
    k integer DEFAULT 50, after uuid DEFAULT NULL, source text DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.memories LANGUAGE plpgsql ROWS 50 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
    page uuid[] := '{}';
    flagged boolean;
BEGIN
    PERFORM agent_memory._checked_k(k), agent_memory._checked('source', source);
    FOREACH flagged IN ARRAY ARRAY[true, false] LOOP
        -- If `after` is gone it is taken for a flagged one, so that a page may repeat a memory but never skips one.
        CONTINUE WHEN flagged AND EXISTS (
            SELECT FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = after AND m.flags IS NULL);
        page := page || ARRAY(
            SELECT w.id FROM agent_memory._waiting w
            WHERE w.tenant_id = t AND w.flagged = flagged AND agent_memory._unexpired(w.expires_at)
              AND (after IS NULL OR w.id > after) AND (source IS NULL OR w.source = source)
            ORDER BY w.id LIMIT k - cardinality(page));
        after := NULL;
    END LOOP;
    IF page = '{}' AND source IS NOT NULL THEN
        PERFORM agent_memory._source(t, source);
    END IF;
    RETURN QUERY
        SELECT m.* FROM unnest(page) p (id), LATERAL (SELECT * FROM agent_memory.memories m WHERE m.id = p.id OFFSET 0) m;
END
$$;

-- Checks the arguments of approve and share, and locks the memories, which must be neither expired nor blocked.
CREATE FUNCTION agent_memory._lock_for_review(t bigint, ids uuid[], ttl interval, permanent boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    obstacle uuid;
BEGIN
    IF permanent AND ttl IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a permanent memory cannot have a ttl of %s', ttl), HINT = 'Pass ttl or permanent, not both.';
    END IF;
    PERFORM agent_memory._expiry(statement_timestamp(), ttl), agent_memory._lock_memories(t, ids);
    PERFORM agent_memory._refuse_unknown((agent_memory._without(ids, ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id = ANY (ids) AND (agent_memory._unexpired(m.expires_at) OR m.blocked))))[1]);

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
            coalesce(agent_memory._expiry(statement_timestamp(), (agent_memory._source(t, source)).ttl), 'infinity')), 'infinity')
        END
$$;

CREATE FUNCTION agent_memory.approve(
    ids uuid[], ttl interval DEFAULT NULL, permanent boolean DEFAULT false, tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
    held uuid[];
BEGIN
    PERFORM agent_memory._maintain(t);
    PERFORM agent_memory._lock_for_review(t, named, ttl, permanent);
    held := ARRAY(SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (named) AND NOT m.trusted);
    UPDATE agent_memory.memory_row m
    SET trusted = true, reviewed = true, held_because = NULL,
        expires_at = agent_memory._reviewed_expiry(t, m.source, m.expires_at, ttl, permanent)
    WHERE m.tenant_id = t AND m.id = ANY (named);
    PERFORM agent_memory._log(t, 'approve', named);
    PERFORM agent_memory._settle_keys(t, held);
    PERFORM agent_memory._reindex(t, held);
    RETURN QUERY SELECT * FROM agent_memory._as_memories(t, named);
END
$$;

-- Whose words a shared copy holds. Outlives the original and the log, so that erase_subject always finds the copy.
CREATE TABLE agent_memory.shared_copy (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    original uuid NOT NULL,
    subject text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, subject, original, id)
);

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
BEGIN
    PERFORM agent_memory._maintain(t);
    PERFORM agent_memory._lock_for_review(t, named, ttl, permanent);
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
