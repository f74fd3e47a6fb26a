-- Bringing in the rows of another store.

-- pgvector's values reach JSON as strings that hold an array.
CREATE FUNCTION agent_memory._imported_vector(embedding jsonb, dimensions integer)
RETURNS real[] LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT agent_memory._unit_vector(translate(embedding #>> '{}', '[]', '{}')::double precision[], dimensions)
$$;

-- The memory that a row stands for. Raises if there is none.
CREATE FUNCTION agent_memory._imported_memory(
    t bigint, tool_names text[], item jsonb, trusted boolean, subject text, shared boolean, source text, ttl interval)
RETURNS agent_memory.memory_row LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known constant text[] := '{id,content,source,source_ref,subject,session,written_by,key,metadata,embedding,'
                             'created_at,occurred_at,expires_at,trusted,reviewed}';
    m record := jsonb_populate_record(NULL::agent_memory.memory_row, '{}');
    source_ttl interval;
BEGIN
    IF jsonb_typeof(item) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the row is not a JSON object', HINT = 'Give each memory as an object.';
    END IF;
    -- Ignoring a user_id or a tenant_id would show one person's memories to another.
    IF item - known <> '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown column "%s"', left((SELECT min(k) FROM jsonb_object_keys(item - known) k), 64)),
            HINT = format('Import from a view that has only these: %s.', array_to_string(known, ', '));
    END IF;

    m.content := agent_memory._checked('content', item ->> 'content', true);
    m.source := agent_memory._checked('source', coalesce(item ->> 'source', source), true);
    source_ttl := agent_memory._source_ttl(t, m.source);
    m.source_ref := agent_memory._checked('source_ref', item ->> 'source_ref');
    m.subject := agent_memory._checked('subject', coalesce(item ->> 'subject', subject));
    IF m.subject IS NULL AND shared IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the row has no subject',
            HINT = 'Pass subject => ... for such rows, or shared => true to show them to the whole tenant.';
    END IF;
    m.session := agent_memory._checked('session', item ->> 'session');
    m.written_by := agent_memory._checked('written_by', coalesce(item ->> 'written_by', agent_memory._caller()));
    m.key := agent_memory._checked('key', item ->> 'key');
    m.metadata := agent_memory._checked_metadata(coalesce(nullif(item -> 'metadata', 'null'), '{}'));
    m.flags := agent_memory._flags(m.content, tool_names);

    m.created_at := agent_memory._checked_time('created_at', item ->> 'created_at');
    -- A version from the future would supersede every write of its key until then.
    IF m.created_at NOT BETWEEN 'epoch' AND clock_timestamp() THEN
        RAISE datetime_field_overflow USING
            MESSAGE = format('created_at %s is not between 1970 and now', m.created_at), HINT = 'Check its time zone.';
    END IF;
    m.id := agent_memory._new_id(m.created_at);
    m.created_at := agent_memory._id_time(m.id);
    m.said_at := agent_memory._checked_time('occurred_at', item ->> 'occurred_at');

    m.held_because := CASE WHEN trusted AND coalesce((item ->> 'trusted')::boolean, true)
                           THEN agent_memory._overruled_because(t, m.subject, m.content, m.key, m.source) ELSE 'imported' END;
    m.trusted := m.held_because IS NULL;
    -- A trusted row that never expired keeps it that way, unless the import names a ttl.
    m.expires_at := nullif(coalesce(
        agent_memory._checked_time('expires_at', item ->> 'expires_at'),
        agent_memory._expiry(statement_timestamp(), coalesce(ttl, CASE WHEN NOT m.trusted THEN source_ttl END))), 'infinity');
    m.reviewed := coalesce((item ->> 'reviewed')::boolean, false) AND m.trusted;
    RETURN m;
END
$$;

CREATE FUNCTION agent_memory._import_batch(
    items text[], rows_before bigint, trusted boolean, subject text, shared boolean, source text, dry_run boolean, tenant text,
    ttl interval, model text)
RETURNS SETOF agent_memory.import_outcome LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    settings agent_memory.tenant := (SELECT x FROM agent_memory.tenant x WHERE x.id = t);
    line text;
    item jsonb;
    result record;
    m agent_memory.memory_row;
    vector real[];
    fingerprint bytea;
    hint text;
    ids uuid[] := '{}';
BEGIN
    IF agent_memory._checked('subject', subject) IS NOT NULL AND shared THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('rows without a subject cannot both be shared and belong to "%s"', subject),
            HINT = 'Pass subject or shared, not both.';
    END IF;
    PERFORM agent_memory._source_ttl(t, source) WHERE source IS NOT NULL;
    PERFORM agent_memory._expiry(statement_timestamp(), ttl), agent_memory._require_model(t, model);

    FOREACH line IN ARRAY items LOOP
        rows_before := rows_before + 1;
        CONTINUE WHEN coalesce(btrim(line, E' \t\r'), '') = '';
        result := ROW(rows_before, NULL, 'rejected', NULL, NULL, NULL, NULL)::agent_memory.import_outcome;
        BEGIN
            item := ltrim(line, U&'\FEFF');
            result.source_id := item ->> 'id';
            m := agent_memory._imported_memory(t, settings.tool_names, item, trusted, subject, shared, source, ttl);
            vector := CASE WHEN item -> 'embedding' <> 'null'
                           THEN agent_memory._imported_vector(item -> 'embedding', settings.dimensions) END;
        EXCEPTION WHEN data_exception OR program_limit_exceeded OR statement_too_complex OR undefined_object
                       OR object_not_in_prerequisite_state OR datatype_mismatch THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            result.cause := concat_ws('. ', left(SQLERRM, 300), nullif(hint, ''));
            RETURN NEXT result;
            CONTINUE;
        END;
        result.expires_at := m.expires_at;
        IF NOT agent_memory._unexpired(m.expires_at) THEN
            result.outcome := 'expired';
            result.cause := format('it expired at %s', m.expires_at);
            RETURN NEXT result;
            CONTINUE;
        END IF;

        fingerprint := sha256(convert_to(jsonb_build_array(
            result.source_id, m.subject, m.session, m.key, m.content, m.metadata,
            extract(epoch FROM agent_memory._checked_time('created_at', item ->> 'created_at')))::text, 'UTF8'));
        INSERT INTO agent_memory.imported_row VALUES (t, fingerprint, m.id) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            result.outcome := 'duplicate';
            result.cause := 'the same row was imported before';
            SELECT i.id INTO result.id FROM agent_memory.imported_row i WHERE i.tenant_id = t AND i.digest = fingerprint;
            result.expires_at := (SELECT earlier.expires_at FROM agent_memory._rows(t, ARRAY[result.id]) earlier);
        ELSE
            result.outcome := 'imported';
            result.held_because := m.held_because;
            IF NOT dry_run THEN
                INSERT INTO agent_memory.memory_row (
                    tenant_id, id, created_at, expires_at, trusted, trusted_at_first, reviewed, subject, session, source,
                    written_by, key, source_ref, held_because, flags, metadata, content, said_at)
                VALUES (t, m.id, m.created_at, m.expires_at, m.trusted, m.trusted, m.reviewed, m.subject, m.session, m.source,
                        m.written_by, m.key, m.source_ref, m.held_because, m.flags, m.metadata, m.content, m.said_at);
                INSERT INTO agent_memory.memory_embedding SELECT t, m.id, vector WHERE vector IS NOT NULL;
                result.id := m.id;
                ids := ids || m.id;
            END IF;
        END IF;
        RETURN NEXT result;
    END LOOP;
    PERFORM agent_memory._admit_imported(t, ids);
END
$$;

CREATE FUNCTION agent_memory._admit_imported(t bigint, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    PERFORM agent_memory._log(t, 'import', ids);
    PERFORM agent_memory._settle_keys(t, agent_memory._lock_memories(t, ARRAY(
        SELECT m.id FROM agent_memory._rows(t, ids) m WHERE m.key IS NOT NULL)));
    PERFORM agent_memory._index_add(t, ids);
END
$$;

CREATE FUNCTION agent_memory.import_memories(
    relation regclass, trusted boolean DEFAULT false, subject text DEFAULT NULL, shared boolean DEFAULT false,
    source text DEFAULT NULL, dry_run boolean DEFAULT false, tenant text DEFAULT NULL, ttl interval DEFAULT NULL,
    model text DEFAULT NULL)
RETURNS SETOF agent_memory.import_outcome LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns name[] := ARRAY(
        SELECT a.attname FROM pg_attribute a WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped);
    -- A lone column that is not the content holds each row as JSON.
    value text := CASE WHEN cardinality(columns) = 1 AND columns[1] <> 'content' THEN format('r.%I::text', columns[1])
                       ELSE 'row_to_json(r.*)::text' END;
    batch text[];
    done bigint := 0;
BEGIN
    dry_run := dry_run IS TRUE;
    -- Checks the caller and the arguments, before the relation is read and even if it is empty.
    PERFORM agent_memory._import_batch('{}', 0, trusted, subject, shared, source, dry_run, tenant, ttl, model);
    FOR batch IN SELECT agent_memory._batches(relation, value) LOOP
        RETURN QUERY
            SELECT * FROM agent_memory._import_batch(batch, done, trusted, subject, shared, source, dry_run, tenant, ttl, model);
        done := done + cardinality(batch);
    END LOOP;
    -- A dry run records digests too, to find the duplicates within it. This takes them back and keeps the result.
    IF dry_run THEN
        RAISE SQLSTATE 'AMDRY';
    END IF;
EXCEPTION WHEN SQLSTATE 'AMDRY' THEN
    RETURN;
END
$$;
