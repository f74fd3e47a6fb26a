-- Reading an export back.
--
-- import_tenant and import_memories run as the caller, and hand batches to functions that run as the owner. Read
-- by the owner, a view of the caller's could run any code with the owner's rights. Each of these helpers checks for
-- itself that the caller is an admin.

-- A relation's rows as text, in batches of bounded size. `value` is an expression over its row, r.
CREATE FUNCTION agent_memory._batches(relation regclass, value text)
RETURNS SETOF text[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    item text;
    batch text[] := '{}';
    bytes bigint := 0;
BEGIN
    IF relation IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'there is nothing to import from', HINT = 'Pass the name of a table or a view.';
    END IF;
    FOR item IN EXECUTE format('SELECT %s FROM %s r', value, relation) LOOP
        batch := batch || item;
        bytes := bytes + coalesce(octet_length(item), 0);
        IF bytes > 1000000 OR cardinality(batch) = 2000 THEN
            RETURN NEXT batch;
            batch := '{}';
            bytes := 0;
        END IF;
    END LOOP;
    IF batch <> '{}' THEN
        RETURN NEXT batch;
    END IF;
END
$$;

CREATE FUNCTION agent_memory._begin_import(tenant text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._administer(tenant, exclusive => true);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    part record;
    used boolean;
BEGIN
    PERFORM agent_memory._require_read_committed('import_tenant');
    -- Someone may have looked into the new tenant, and that is no reason to refuse it.
    FOR part IN SELECT * FROM agent_memory._tenant_tables() x WHERE x.travels AND x.name <> 'recall_event' LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE tenant_id = $1)', part.relation) INTO used USING t;
        IF used THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('tenant "%s" is not empty', tenant),
                HINT = 'Import into a tenant fresh from create_tenant. import_memories adds to one that is in use.';
        END IF;
    END LOOP;
    DELETE FROM agent_memory.running_import i WHERE i.tenant_id = t;
    INSERT INTO agent_memory.running_import VALUES (t, pg_current_xact_id());
END
$$;

CREATE FUNCTION agent_memory._running_import(t bigint)
RETURNS agent_memory.running_import LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    running agent_memory.running_import;
BEGIN
    SELECT * INTO running FROM agent_memory.running_import i WHERE i.tenant_id = t AND i.transaction = pg_current_xact_id();
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'no import is under way', HINT = 'Call import_tenant.';
    END IF;
    RETURN running;
END
$$;

CREATE FUNCTION agent_memory._insert_lines(t bigint, lines text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    columns text;
BEGIN
    FOR part IN
        SELECT g.*, x.relation
        FROM (SELECT j ->> 'table' AS name, array_agg(j -> 'row' || jsonb_build_object('tenant_id', t)) AS rows,
                     max((j ->> 'line')::bigint) AS last_line
              FROM (SELECT line::jsonb FROM unnest(lines) line OFFSET 0) parsed (j) GROUP BY 1) g
        LEFT JOIN agent_memory._tenant_tables() x ON x.name = g.name AND x.travels
    LOOP
        IF part.name = 'tenant' THEN
            UPDATE agent_memory.running_import i SET header = part.rows[1] WHERE i.tenant_id = t;
        ELSIF part.name = 'end' THEN
            UPDATE agent_memory.running_import i SET last_line = part.last_line WHERE i.tenant_id = t;
        ELSIF part.relation IS NULL THEN
            RAISE data_exception USING MESSAGE = format('an export has no table %s', coalesce(to_json(part.name), 'null'));
        ELSE
            -- The columns that an older version did not have take their defaults.
            SELECT string_agg(quote_ident(a.attname), ', ') INTO columns FROM pg_attribute a
            WHERE a.attrelid = part.relation AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
              AND EXISTS (SELECT FROM unnest(part.rows) j WHERE j ? a.attname);
            EXECUTE format('INSERT INTO %1$s (%2$s) SELECT %2$s FROM unnest($1) j, jsonb_populate_record(NULL::%1$s, j)',
                           part.relation, columns)
                USING part.rows;
        END IF;
        IF part.name = 'memory_row' THEN
            PERFORM agent_memory._checked('content', j ->> 'content'), agent_memory._checked('subject', j ->> 'subject'),
                    agent_memory._checked_metadata(j -> 'metadata')
            FROM unnest(part.rows) j;
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION agent_memory._import_lines(tenant text, lines text[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    line text;
    faults text[] := '{}';
BEGIN
    PERFORM agent_memory._running_import(t);
    -- An editor may have added a byte order mark, or empty lines.
    lines := ARRAY(SELECT ltrim(l, U&'\FEFF') FROM unnest(lines) l WHERE btrim(l, E' \t\r') <> '');
    UPDATE agent_memory.running_import i SET lines = i.lines + cardinality(_import_lines.lines) WHERE i.tenant_id = t;
    PERFORM agent_memory._insert_lines(t, lines);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded THEN
    -- The batch again, a line at a time, to say which.
    FOREACH line IN ARRAY lines LOOP
        BEGIN
            PERFORM agent_memory._insert_lines(t, ARRAY[line]);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded THEN
            faults := faults || format(
                'line %s: %s', coalesce(substring(line FROM '"line": ?(\d+)'), to_json(left(line, 40))::text), SQLERRM);
            EXIT WHEN cardinality(faults) = 20;
        END;
    END LOOP;
    IF faults = '{}' THEN
        RAISE;
    END IF;
    RAISE data_exception USING
        MESSAGE = 'cannot import ' || faults[1], DETAIL = array_to_string(faults, E'\n'),
        HINT = 'Nothing was imported. Load the file with the COPY options that it was written with.';
END
$$;

CREATE FUNCTION agent_memory._finish_import(tenant text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    running agent_memory.running_import := agent_memory._running_import(t);
    settings agent_memory.tenant := jsonb_populate_record(NULL::agent_memory.tenant, running.header);
    dimensions integer := (SELECT x.dimensions FROM agent_memory.tenant x WHERE x.id = t);
    fault text := CASE
        WHEN running.header IS NULL THEN 'its first line is missing'
        WHEN (running.header -> 'format' IN ('1', '2')) IS NOT TRUE
            THEN format('its format is %s, not 1 or 2', running.header -> 'format')
        WHEN running.header ->> 'backslashes' <> repeat(chr(92), 2) THEN 'its backslashes were changed on the way'
        WHEN running.last_line IS NULL THEN 'its last line is missing'
        WHEN running.last_line <> running.lines THEN format('it has %s lines of %s', running.lines, running.last_line) END;
    memories bigint;
BEGIN
    IF fault IS NOT NULL THEN
        RAISE data_exception USING
            MESSAGE = 'cannot import this export: ' || fault,
            HINT = 'Nothing was imported. Load the whole file, with the COPY options that it was written with.';
    END IF;
    IF dimensions <> settings.dimensions THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('tenant "%s" has %s dimensions, and the export %s', tenant, dimensions, settings.dimensions),
            HINT = 'Create the tenant without dimensions: it takes those of the export.';
    END IF;
    PERFORM agent_memory._require_model(t, settings.model);
    -- Counted, because PERFORM holds every row of its result in memory.
    PERFORM count(agent_memory._unit_vector(e.vector, settings.dimensions))
    FROM agent_memory.memory_embedding e WHERE e.tenant_id = t;

    PERFORM agent_memory._check_tenant_settings(settings.dimensions, settings.language);
    UPDATE agent_memory.tenant x SET
        dimensions = coalesce(settings.dimensions, x.dimensions), language = settings.language,
        model = coalesce(settings.model, x.model), salt = coalesce(settings.salt, x.salt),
        max_turn_chars = coalesce(settings.max_turn_chars, x.max_turn_chars),
        tool_names = settings.tool_names, max_trusted = settings.max_trusted, max_held = settings.max_held,
        write_retention = settings.write_retention, recall_retention = settings.recall_retention
    WHERE x.id = t;
    PERFORM agent_memory.set_source(s.name, s.ttl, s.max_ttl, s.trusted, tenant)
    FROM jsonb_populate_recordset(NULL::agent_memory.source, running.header -> 'sources') s;
    -- An export in format 1 does not say, and all of its sources do.
    UPDATE agent_memory.source own SET predates_facts = true
    FROM jsonb_populate_recordset(NULL::agent_memory.source, running.header -> 'sources') s
    WHERE own.tenant_id = t AND own.name = s.name AND s.predates_facts IS NOT FALSE;

    DELETE FROM agent_memory.running_import i WHERE i.tenant_id = t;
    SELECT count(*) INTO memories FROM agent_memory.memory_row m WHERE m.tenant_id = t;
    PERFORM agent_memory._log_event(t, 'import_tenant', detail => jsonb_build_object('memories', memories));
    PERFORM agent_memory._index_rebuild(t);
    RETURN memories;
END
$$;

CREATE FUNCTION agent_memory.import_tenant(lines regclass, tenant text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns name[] := ARRAY(
        SELECT a.attname FROM pg_attribute a WHERE a.attrelid = lines AND a.attnum > 0 AND NOT a.attisdropped);
    batch text[];
BEGIN
    PERFORM agent_memory._begin_import(tenant);
    IF cardinality(columns) <> 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('expected a table with one column, but %s has %s', coalesce(lines::text, 'NULL'), cardinality(columns)),
            HINT = 'Load the export into a table made by CREATE TEMP TABLE lines (line text).';
    END IF;
    FOR batch IN SELECT agent_memory._batches(lines, format('r.%I::text', columns[1])) LOOP
        PERFORM agent_memory._import_lines(tenant, batch);
    END LOOP;
    RETURN agent_memory._finish_import(tenant);
END
$$;
