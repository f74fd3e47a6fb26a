-- A tenant as JSON lines: {"line": 1, "table": ..., "row": {...}}. The first line holds the settings, and the
-- last is there to show that none is missing.

-- Queries that give the tenant ($1) as JSON, a row of a table at a time.
CREATE FUNCTION agent_memory._export_queries()
RETURNS TABLE (name text, query text) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT x.name, format(
        'SELECT row_to_json(r) FROM (SELECT %s FROM %s x WHERE x.tenant_id = $1) r',
        -- A vector is read back several times faster from one string than from a JSON array.
        string_agg(format(CASE WHEN a.atttypid IN ('real[]'::regtype, 'float8[]'::regtype) THEN 'x.%1$I::text AS %1$I'
                               ELSE 'x.%I' END, a.attname), ', ' ORDER BY a.attnum),
        CASE x.name
            WHEN 'recall_event' THEN
                '(SELECT * FROM agent_memory.recall_event UNION ALL SELECT * FROM agent_memory._unloaded_recalls($1))'
            ELSE x.relation::text END)
    FROM agent_memory._tenant_tables() x
    JOIN pg_attribute a ON a.attrelid = x.relation AND a.attnum > 0 AND NOT a.attisdropped
         AND a.attgenerated = '' AND a.attname <> 'tenant_id'
    WHERE x.travels GROUP BY x.name, x.relation ORDER BY x.name
$$;

-- The tenant's sources include those set for all tenants, which another database may lack.
CREATE FUNCTION agent_memory._export_header(t bigint)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_jsonb(x) - '{id,name,created_at}'::text[] || jsonb_build_object(
        'format', 2,
        -- Arrives as one backslash, or four, if the file passes through COPY's text format one way only.
        'backslashes', repeat(chr(92), 2),
        'sources', ARRAY(
            SELECT jsonb_build_object(
                'name', s.name, 'ttl', coalesce(own.ttl, common.ttl), 'max_ttl', coalesce(own.max_ttl, common.max_ttl),
                'trusted', coalesce(own.trusted, common.trusted),
                'predates_facts', own.predates_facts IS TRUE OR common.predates_facts IS TRUE)
            FROM (SELECT DISTINCT s.name FROM agent_memory.source s WHERE s.tenant_id IN (0, t)) s
            LEFT JOIN agent_memory.source own ON own.tenant_id = t AND own.name = s.name
            LEFT JOIN agent_memory.source common ON common.tenant_id = 0 AND common.name = s.name
            ORDER BY s.name))
    FROM agent_memory.tenant x WHERE x.id = t
$$;

-- Being STABLE, it reads every table in one snapshot.
CREATE FUNCTION agent_memory._export_lines(t bigint)
RETURNS SETOF text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1 SET intervalstyle = iso_8601 SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    template constant text := '{"line":%s,"table":"%s","row":%s}';
    part record;
    lines bigint := 1;
    added bigint;
BEGIN
    RETURN QUERY SELECT format(template, lines, 'tenant', agent_memory._export_header(t));
    FOR part IN SELECT * FROM agent_memory._export_queries() LOOP
        RETURN QUERY EXECUTE format('SELECT format($2, $3 + row_number() OVER (), $4, q.row) FROM (%s) q (row)', part.query)
            USING t, template, lines, part.name;
        GET DIAGNOSTICS added = ROW_COUNT;
        lines := lines + added;
    END LOOP;
    RETURN QUERY SELECT format(template, lines + 1, 'end', '{}');
END
$$;

CREATE FUNCTION agent_memory.export_tenant(tenant text)
RETURNS TABLE (line text) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    -- What has expired should not leave the database. A standby cannot delete it, and exports it as expired.
    IF NOT current_setting('transaction_read_only')::boolean THEN
        WHILE agent_memory._reap_batch(t) > 0 LOOP END LOOP;
    END IF;
    RETURN QUERY SELECT * FROM agent_memory._export_lines(t);
END
$$;
