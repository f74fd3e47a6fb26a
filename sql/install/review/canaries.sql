-- Fixed queries whose results a reviewer has accepted, so that a change in them stands out.

CREATE VIEW agent_memory.canaries WITH (security_barrier) AS
SELECT c.name, c.query, c.embedding, c.subject, c.k, c.accepted, c.accepted_at, c.accepted_by
FROM agent_memory.canary c
WHERE agent_memory._audited_tenant() IS NOT NULL AND c.tenant_id = agent_memory._audited_tenant();

-- What an agent would be shown now. No agent is, so the recall log stays as it is.
CREATE FUNCTION agent_memory._canary_results(t bigint, query text, embedding double precision[], subject text, k integer)
RETURNS uuid[] LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS 'SELECT ARRAY(SELECT m.id FROM agent_memory._search(query, embedding, $5, NULL, NULL, NULL, NULL, t, $4) m)';

CREATE FUNCTION agent_memory._refuse_unknown_canary(name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('canary "%s" does not exist', agent_memory._checked('canary', name, true)),
        HINT = 'The view agent_memory.canaries lists those that do.';
END
$$;

CREATE FUNCTION agent_memory.create_canary(
    name text, query text DEFAULT NULL, embedding double precision[] DEFAULT NULL, subject text DEFAULT NULL,
    k integer DEFAULT 10, tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
BEGIN
    PERFORM agent_memory._checked('canary', name, true), agent_memory._checked('subject', subject), agent_memory._checked_k(k);
    INSERT INTO agent_memory.canary
    VALUES (t, name, query, embedding, subject, k, agent_memory._canary_results(t, query, embedding, subject, k),
            statement_timestamp(), agent_memory._caller())
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('canary "%s" already exists', name), HINT = 'Choose another name, or call drop_canary first.';
    END IF;
END
$$;

CREATE FUNCTION agent_memory.accept_canary(name text, tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
BEGIN
    UPDATE agent_memory.canary c
    SET accepted = agent_memory._canary_results(t, c.query, c.embedding, c.subject, c.k),
        accepted_at = statement_timestamp(), accepted_by = agent_memory._caller()
    WHERE c.tenant_id = t AND c.name = accept_canary.name;
    IF NOT FOUND THEN
        PERFORM agent_memory._refuse_unknown_canary(name);
    END IF;
END
$$;

CREATE FUNCTION agent_memory.drop_canary(name text, tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
BEGIN
    DELETE FROM agent_memory.canary c WHERE c.tenant_id = t AND c.name = drop_canary.name;
    IF NOT FOUND THEN
        PERFORM agent_memory._refuse_unknown_canary(name);
    END IF;
END
$$;

CREATE FUNCTION agent_memory.check_canaries(tenant text DEFAULT NULL)
RETURNS TABLE (name text, change text, id uuid, state text, source text, content text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
    dimensions integer := (SELECT x.dimensions FROM agent_memory.tenant x WHERE x.id = t);
    canary agent_memory.canary;
    results uuid[];
BEGIN
    FOR canary IN SELECT * FROM agent_memory.canary c WHERE c.tenant_id = t ORDER BY c.name LOOP
        -- One that was made for an earlier embedding model must not keep the others from being checked.
        IF cardinality(canary.embedding) <> dimensions THEN
            RETURN QUERY SELECT canary.name, 'outdated', NULL::uuid, NULL, NULL, NULL;
            CONTINUE;
        END IF;
        results := agent_memory._canary_results(t, canary.query, canary.embedding, canary.subject, canary.k);
        RETURN QUERY
            SELECT canary.name, moved.change, moved.id, coalesce(m.state, 'gone'), m.source, m.content
            FROM (SELECT 'entered', unnest(agent_memory._without(results, canary.accepted))
                  UNION ALL
                  SELECT 'left', unnest(agent_memory._without(canary.accepted, results))) moved (change, id)
            LEFT JOIN LATERAL (SELECT * FROM agent_memory.memories m WHERE m.id = moved.id OFFSET 0) m ON true
            ORDER BY moved.change, moved.id;
    END LOOP;
END
$$;
