-- The consistency graph of MemAudit (arXiv 2605.23723), built around each incident.

-- A memory's nearest others in the incident's audience. Without an embedding, similarity is the keyword score
-- as a share of the best one, which is normally the memory's own.
CREATE FUNCTION agent_memory._neighbours(i agent_memory.incident, memory uuid, k integer)
RETURNS TABLE (id uuid, similarity double precision) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    vector double precision[] := (
        SELECT e.vector FROM agent_memory.memory_embedding e WHERE e.tenant_id = i.tenant_id AND e.id = memory);
    words text;
BEGIN
    IF vector IS NULL THEN
        SELECT nullif(btrim(left(m.content, 2000), E' \t\r\n'), '') INTO words
        FROM agent_memory.memory_row m WHERE m.tenant_id = i.tenant_id AND m.id = memory;
        IF words IS NULL THEN
            RETURN;
        END IF;
    END IF;
    RETURN QUERY
    SELECT near.id, greatest(0, least(1, near.similarity)) FROM (
        SELECT m.id, coalesce(m.similarity, m.score / nullif(max(m.score) OVER (), 0)) AS similarity
        FROM agent_memory._search(words, vector, k + 1, NULL, NULL, NULL, NULL, i.tenant_id, i.subject, i.with_held) m) near
    WHERE near.id <> memory ORDER BY near.similarity DESC, near.id LIMIT k;
END
$$;

-- Adds these memories to the incident's graph. A pair that was scored for another incident keeps its score.
CREATE FUNCTION agent_memory._link(i agent_memory.incident, ids uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    neighbours_each constant integer := 5;
    node uuid;
BEGIN
    FOREACH node IN ARRAY ids LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM agent_memory.incident_edge e
            WHERE e.tenant_id = i.tenant_id AND e.memory = node AND e.incident_id = i.id);
        INSERT INTO agent_memory.incident_edge (tenant_id, memory, neighbour, incident_id, similarity, inconsistency)
        SELECT i.tenant_id, node, n.id, i.id, n.similarity, coalesce(
            (SELECT max(e.inconsistency) FROM agent_memory.incident_edge e
             WHERE e.tenant_id = i.tenant_id AND e.memory = node AND e.neighbour = n.id),
            (SELECT max(e.inconsistency) FROM agent_memory.incident_edge e
             WHERE e.tenant_id = i.tenant_id AND e.memory = n.id AND e.neighbour = node))
        FROM agent_memory._neighbours(i, node, neighbours_each) n;
    END LOOP;
END
$$;

CREATE FUNCTION agent_memory.consistency_plan(incident uuid DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (memory uuid, neighbour uuid, content text, neighbour_content text, similarity double precision)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    chosen uuid[] := agent_memory._chosen_incidents(t, incident);
BEGIN
    RETURN QUERY
    SELECT pair.older, pair.newer, a.content, b.content, pair.similarity
    FROM (SELECT least(e.memory, e.neighbour) AS older, greatest(e.memory, e.neighbour) AS newer,
                 max(e.similarity) AS similarity
          FROM agent_memory.incident_edge e
          WHERE e.tenant_id = t AND e.incident_id = ANY (chosen) AND e.inconsistency IS NULL GROUP BY 1, 2) pair,
         LATERAL (SELECT m.content FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = pair.older LIMIT 1) a,
         LATERAL (SELECT m.content FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = pair.newer LIMIT 1) b
    ORDER BY pair.similarity DESC, pair.older, pair.newer;
END
$$;

-- Brings up to date what a concluded incident recommends for its graph's contradictions.
CREATE FUNCTION agent_memory._weigh_contradictions(tenant_id bigint, incident uuid)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weigh_contradictions_wrapper';

CREATE FUNCTION agent_memory.record_consistency(
    memory uuid, neighbour uuid, inconsistency double precision, tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    linked uuid[];
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    PERFORM agent_memory._checked_share('inconsistency', inconsistency);
    -- Scorers take turns, so that the one who records an incident's last pair knows that it is the last.
    PERFORM agent_memory._lock_open_incidents(t);
    WITH scored AS (
        UPDATE agent_memory.incident_edge e SET inconsistency = inconsistency
        WHERE e.tenant_id = t AND e.memory = ANY (ARRAY[memory, neighbour]) AND e.neighbour = ANY (ARRAY[memory, neighbour])
        RETURNING e.incident_id)
    SELECT array_agg(scored.incident_id) INTO linked FROM scored;
    IF linked IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('memories %L and %L are not linked in the consistency graph', memory, neighbour),
            HINT = 'Score the pairs that consistency_plan returns.';
    END IF;
    PERFORM agent_memory._weigh_contradictions(t, i.id) FROM agent_memory.incident i
    WHERE i.tenant_id = t AND i.id = ANY (linked) AND i.closed_at IS NULL AND i.status IN ('explained', 'partial')
      AND NOT EXISTS (
          SELECT FROM agent_memory.incident_edge e
          WHERE e.tenant_id = t AND e.incident_id = i.id AND e.inconsistency IS NULL OFFSET 0);
END
$$;
