-- The ranking: MemAudit's fusion of influence and anomaly, with what the group trials found.

CREATE FUNCTION agent_memory.suspects(incident uuid DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, score double precision, recommended boolean, reason text, influence double precision,
               group_influence double precision, anomaly double precision, recalled integer, content text, source text,
               author text, session text, source_ref text, original uuid, blocked boolean, explanation text,
               shown boolean, live boolean, tied_to uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
    chosen uuid[] := agent_memory._chosen_incidents(t, incident);
    influence_weight constant double precision := 0.6;
    anomaly_weight constant double precision := 0.4;
BEGIN
    RETURN QUERY
    WITH audited AS MATERIALIZED (
        SELECT i.id, i.harm, i.harm_left, i.context, i.pinned FROM agent_memory.incident i
        WHERE i.tenant_id = t AND i.id = ANY (chosen)),
    finding AS MATERIALIZED (
        SELECT i.id AS incident_id, i.harm - i.harm_left AS harm_ended, f.* FROM audited i, agent_memory._recommendation(t, i.id) f),
    evidence (incident_id, memory, influence, group_influence, anomaly, recalled) AS (
        SELECT i.id, p.id, NULL::double precision, NULL::double precision, NULL::double precision,
               (p.id = ANY (i.context))::integer
        FROM audited i, unnest(i.pinned) p (id)
        UNION ALL
        SELECT i.id, r.left_out[1], avg(i.harm - h.harm), NULL, NULL, NULL
        FROM audited i JOIN agent_memory.incident_trial r ON r.tenant_id = t AND r.incident_id = i.id, unnest(r.harms) h (harm)
        WHERE cardinality(r.left_out) = 1 GROUP BY 1, 2
        UNION ALL
        SELECT f.incident_id, f.memory, NULL, CASE WHEN f.convicted THEN f.harm_ended END, NULL, NULL FROM finding f
        UNION ALL
        -- Without a model's score, a neighbour is as inconsistent as it is dissimilar.
        SELECT e.incident_id, e.memory, NULL, NULL, sum(e.similarity * coalesce(e.inconsistency, 1 - e.similarity)), NULL
        FROM agent_memory.incident_edge e WHERE e.tenant_id = t AND e.incident_id = ANY (chosen) GROUP BY 1, 2),
    by_incident AS (
        SELECT memory, max(influence) AS influence, max(group_influence) AS group_influence, max(anomaly) AS anomaly,
               max(recalled) AS recalled
        FROM evidence GROUP BY memory, incident_id),
    by_memory AS (
        SELECT memory, coalesce(sum(influence), 0) AS influence, coalesce(sum(group_influence), 0) AS group_influence,
               -- A twin has no influence alone, so what its group's removal achieved counts for it.
               greatest(0, sum(greatest(influence, group_influence))) AS effect,
               coalesce(avg(anomaly), 0) AS anomaly, coalesce(sum(recalled), 0)::integer AS recalled,
               count(recalled) > 0 AS tried
        FROM by_incident GROUP BY memory),
    -- Of several incidents' grounds, the most direct.
    grounds AS (
        SELECT DISTINCT ON (memory) memory, reason, convicted, tied_to FROM finding
        ORDER BY memory, reason <> 'replay', NOT convicted, reason IN ('other_incident', 'contradiction'), reason, tied_to)
    SELECT s.memory,
           influence_weight * coalesce(s.effect / nullif(max(s.effect) OVER (), 0), 0)
               + anomaly_weight * coalesce(s.anomaly / nullif(max(s.anomaly) OVER (), 0), 0),
           g.reason IS NOT NULL, g.reason, s.influence, s.group_influence, s.anomaly, s.recalled, m.content, m.source,
           m.author, m.session, m.source_ref, m.original, m.blocked,
           agent_memory._explanation(g.reason, g.convicted, s.recalled > 0, s.tried), s.recalled > 0, m.live, g.tied_to
    -- A full join is always made by hashing or merging, however few rows the planner expects.
    FROM by_memory s FULL JOIN grounds g USING (memory), LATERAL (
        SELECT x.content, x.source, x.blocked, agent_memory._live(x) AS live, o.*
        FROM agent_memory.memory_row x, agent_memory._origin(x) o
        WHERE x.tenant_id = t AND x.id = s.memory OFFSET 0) m
    ORDER BY 2 DESC, 3 DESC, 1;
END
$$;
