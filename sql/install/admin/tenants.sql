-- The admin's tenants and sources.

CREATE FUNCTION agent_memory._check_tenant_settings(dimensions integer, language text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    languages text[] := ARRAY['auto', 'simple'] || ARRAY(
        SELECT left(d.dictname, -5) FROM pg_ts_dict d
        WHERE d.dictnamespace = 'pg_catalog'::regnamespace AND d.dictname LIKE '%\_stem' ORDER BY 1);
BEGIN
    IF dimensions NOT BETWEEN 1 AND 4096 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('dimensions must be between 1 and 4096, not %s', dimensions),
            HINT = 'Pass the length of your model''s embeddings, or leave it out for keyword recall alone.';
    END IF;
    IF agent_memory._checked('language', language) <> ALL (languages) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown language "%s"', language),
            HINT = format('Choose one of: %s. Chinese, Japanese and Korean work with any.', array_to_string(languages, ', '));
    END IF;
END
$$;

CREATE FUNCTION agent_memory.create_tenant(
    name text, dimensions integer DEFAULT NULL, language text DEFAULT NULL, model text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM agent_memory._require_admin();
    PERFORM agent_memory._check_tenant_settings(dimensions, language);
    UPDATE agent_memory.reaper_run SET stamp = agent_memory._index_stamp()
    WHERE stamp IS NULL AND NOT EXISTS (SELECT FROM agent_memory.tenant);
    INSERT INTO agent_memory.tenant (id, name, dimensions, language, model)
    VALUES (('x' || right(replace(gen_random_uuid()::text, '-', ''), 15))::bit(60)::bigint + 1,
            agent_memory._checked('tenant', name, true), dimensions, nullif(language, 'auto'), agent_memory._checked('model', model))
    ON CONFLICT ON CONSTRAINT tenant_name_key DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('tenant "%s" already exists', name), HINT = 'Change it with alter_tenant.';
    END IF;
END
$$;

CREATE FUNCTION agent_memory.alter_tenant(
    name text, dimensions integer DEFAULT NULL, language text DEFAULT NULL, tool_names text[] DEFAULT NULL,
    max_trusted bigint DEFAULT NULL, max_held bigint DEFAULT NULL,
    write_retention interval DEFAULT NULL, recall_retention interval DEFAULT NULL, drop_embeddings boolean DEFAULT false,
    model text DEFAULT NULL, max_turn_chars integer DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    -- These settings decide how a write is stored, so no write may be under way when they change.
    reshapes boolean := num_nonnulls(dimensions, language, tool_names, model) > 0 OR drop_embeddings IS TRUE;
    t bigint := CASE WHEN reshapes THEN agent_memory._administer(name, exclusive => true)
                     ELSE agent_memory._lock_tenant_row(name) END;
    old agent_memory.tenant;
    new agent_memory.tenant;
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    IF reshapes THEN
        PERFORM agent_memory._require_read_committed('alter_tenant');
    END IF;
    PERFORM agent_memory._check_tenant_settings(dimensions, language);
    PERFORM agent_memory._checked('tool name', tool, true) FROM unnest(tool_names) tool;
    IF cardinality(tool_names) > 1000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('expected at most 1000 tool names, not %s', cardinality(tool_names)),
            HINT = 'Name the tools that can do harm.';
    END IF;
    IF least(max_trusted, max_held) < 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a quota cannot be %s', least(max_trusted, max_held)), HINT = 'Pass 0 or more.';
    END IF;
    IF max_turn_chars < 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_turn_chars cannot be %s', max_turn_chars), HINT = 'Pass 1 or more.';
    END IF;
    PERFORM agent_memory._expiry(now(), write_retention), agent_memory._expiry(now(), recall_retention);

    SELECT * INTO old FROM agent_memory.tenant x WHERE x.id = t FOR NO KEY UPDATE;
    UPDATE agent_memory.tenant x SET
        dimensions = coalesce(dimensions, old.dimensions),
        language = nullif(coalesce(language, old.language), 'auto'),
        tool_names = CASE WHEN tool_names IS NULL THEN old.tool_names ELSE ARRAY(SELECT unnest(tool_names)) END,
        model = coalesce(agent_memory._checked('model', model), old.model),
        max_turn_chars = coalesce(max_turn_chars, old.max_turn_chars),
        max_trusted = coalesce(max_trusted, old.max_trusted),
        max_held = coalesce(max_held, old.max_held),
        write_retention = coalesce(write_retention, old.write_retention),
        recall_retention = coalesce(recall_retention, old.recall_retention)
    WHERE x.id = t RETURNING * INTO new;

    IF drop_embeddings THEN
        DELETE FROM agent_memory.memory_embedding e WHERE e.tenant_id = t;
    ELSIF (new.dimensions <> old.dimensions OR new.model <> old.model)
          AND EXISTS (SELECT FROM agent_memory.memory_embedding e WHERE e.tenant_id = t) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = CASE WHEN new.dimensions <> old.dimensions
                THEN format('tenant "%s" has embeddings of %s dimensions, not %s', name, old.dimensions, dimensions)
                ELSE format('tenant "%s" has embeddings of model "%s", not "%s"', name, old.model, model) END,
            HINT = 'Pass drop_embeddings => true, then refill them with missing_embeddings and set_embedding.';
    END IF;
    IF new.tool_names <> old.tool_names THEN
        UPDATE agent_memory.memory_row m SET flags = agent_memory._flags(m.content, new.tool_names)
        WHERE m.tenant_id = t AND m.flags IS DISTINCT FROM agent_memory._flags(m.content, new.tool_names);
    END IF;
    IF drop_embeddings OR (new.dimensions, new.language) IS DISTINCT FROM (old.dimensions, old.language) THEN
        PERFORM agent_memory._index_rebuild(t);
    END IF;
END
$$;

-- For what is set beside a tenant. Locking its row keeps drop_tenant out and, unlike the lock of _administer, takes no
-- shared memory, so one transaction can set up any number of tenants.
CREATE FUNCTION agent_memory._lock_tenant_row(name text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM agent_memory._require_admin();
    RETURN coalesce(
        (SELECT x.id FROM agent_memory.tenant x WHERE x.name = _lock_tenant_row.name FOR KEY SHARE),
        -- Raises if there is none.
        agent_memory._administer(name));
END
$$;

CREATE FUNCTION agent_memory.set_source(
    name text, ttl interval DEFAULT NULL, max_ttl interval DEFAULT NULL, trusted boolean DEFAULT NULL,
    tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := CASE WHEN tenant IS NULL THEN 0 ELSE agent_memory._lock_tenant_row(tenant) END;
BEGIN
    PERFORM agent_memory._require_admin(), agent_memory._checked('source', name, true);
    PERFORM agent_memory._expiry(now(), ttl), agent_memory._expiry(now(), max_ttl);
    IF ttl > max_ttl THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('ttl %s is longer than max_ttl %s', ttl, max_ttl), HINT = 'Raise max_ttl, or leave it out.';
    END IF;
    IF max_ttl IS NULL AND ttl > agent_memory._source_max_ttl(t, name) THEN
        max_ttl := ttl;
    END IF;
    INSERT INTO agent_memory.source AS s (tenant_id, name, ttl, max_ttl, trusted, predates_facts)
    VALUES (t, name, ttl, max_ttl, trusted, false)
    ON CONFLICT ON CONSTRAINT source_pkey DO UPDATE SET
        ttl = coalesce(excluded.ttl, s.ttl),
        max_ttl = coalesce(excluded.max_ttl, s.max_ttl),
        trusted = coalesce(excluded.trusted, s.trusted);
END
$$;

-- Every table that has rows for each tenant. `travels` marks those that an export carries as they are.
CREATE FUNCTION agent_memory._tenant_tables()
RETURNS TABLE (relation regclass, name text, travels boolean) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.oid::regclass, c.relname::text,
           c.relname NOT LIKE 'index\_%'
               AND c.relname NOT IN ('access_grant', 'source', 'quarantine_lock', 'running_import', 'tenant_count')
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'tenant_id'
    WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'r'
      AND c.relowner = 'agent_memory_owner'::regrole
    ORDER BY c.relname
$$;

CREATE FUNCTION agent_memory.drop_tenant(name text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._administer(name, exclusive => true);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    relation regclass;
    memories bigint;
BEGIN
    PERFORM agent_memory._require_read_committed('drop_tenant');
    -- These three wait for a worker that is loading, reaping or merging, so that the rest sees what it wrote.
    DELETE FROM agent_memory.tenant x WHERE x.id = t;
    DELETE FROM agent_memory.memory_row m WHERE m.tenant_id = t;
    GET DIAGNOSTICS memories = ROW_COUNT;
    PERFORM agent_memory._index_drop(t, NULL);
    FOR relation IN SELECT x.relation FROM agent_memory._tenant_tables() x LOOP
        EXECUTE format('DELETE FROM %s WHERE tenant_id = $1', relation) USING t;
    END LOOP;
    RETURN memories;
END
$$;
