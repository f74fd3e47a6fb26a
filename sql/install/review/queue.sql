-- What waits for a reviewer.

-- What waits for review, in two parts that match those indexes. Without its own order, a part is sorted for each page.
CREATE VIEW agent_memory._review_backlog AS
(SELECT m.tenant_id, m.id, m.source, m.expires_at, true AS flagged FROM agent_memory.memory_row m
 WHERE m.flags IS NOT NULL AND NOT (m.trusted AND (m.reviewed OR m.kind IS NOT DISTINCT FROM 'turn')) AND NOT m.hidden
 ORDER BY m.id)
UNION ALL
(SELECT m.tenant_id, m.id, m.source, m.expires_at, false FROM agent_memory.memory_row m
 WHERE m.flags IS NULL AND NOT m.trusted AND NOT m.hidden
 ORDER BY m.id);

CREATE FUNCTION agent_memory.my_tenants()
RETURNS TABLE (tenant text, access text, waiting bigint, first_expiry timestamptz, dimensions integer, model text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    caller regrole := quote_ident(agent_memory._caller())::regrole;
    t bigint;
    kinds text[];
    scope agent_memory._scope;
BEGIN
    FOR t, tenant, dimensions, model, kinds IN
        SELECT x.id, x.name, x.dimensions, x.model, agent_memory._access_of(caller, x.id) FROM agent_memory.tenant x ORDER BY x.name
    LOOP
        FOR access IN SELECT DISTINCT unnest(kinds) ORDER BY 1 LOOP
            waiting := NULL;
            first_expiry := NULL;
            -- A reviewer that is an agent too can set no context, and learns nothing here either.
            IF access = 'reviewer' AND NOT kinds && '{agent,sandbox,self_service}' THEN
                scope := agent_memory._maintenance_scope(t);
                SELECT count(*), min(w.expires_at) INTO waiting, first_expiry
                FROM agent_memory._review_backlog w WHERE w.tenant_id = t AND agent_memory._unexpired(w.expires_at);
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
            SELECT w.id FROM agent_memory._review_backlog w
            WHERE w.tenant_id = t AND w.flagged = flagged AND agent_memory._unexpired(w.expires_at)
              AND (after IS NULL OR w.id > after) AND (source IS NULL OR w.source = source)
            ORDER BY w.id LIMIT k - cardinality(page));
        after := NULL;
    END LOOP;
    IF page = '{}' AND source IS NOT NULL THEN
        PERFORM agent_memory._source_ttl(t, source);
    END IF;
    RETURN QUERY
        SELECT m.* FROM unnest(page) p (id), LATERAL (SELECT * FROM agent_memory.memories m WHERE m.id = p.id OFFSET 0) m;
END
$$;
