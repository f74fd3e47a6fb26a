-- Who writes far more than usual: at least 50 times in the last 24 hours, and over five times the usual rate.
--
-- Usual is the median of the days on which it wrote, in the two weeks before. A newcomer gets the median of its
-- kind's usual rates or, where all are new, of their last 24 hours.

-- A call counts once, however many messages it stored. An imported row that came with a time of its own counts then, so
-- that a writer keeps its usual rate. No entry's id is earlier than its `at`.
CREATE VIEW agent_memory._counted_writes AS
SELECT e.tenant_id, e.id, CASE e.action WHEN 'import' THEN agent_memory._id_time(e.memory_id) ELSE e.at END AS at,
       CASE e.action
           WHEN 'import' THEN (SELECT m.written_by FROM agent_memory.memory_row m WHERE m.tenant_id = e.tenant_id AND m.id = e.memory_id)
           ELSE e.actor END AS actor,
       e.subject, e.source
FROM agent_memory.write_event e
WHERE CASE e.action WHEN 'import' THEN agent_memory._id_time(e.memory_id) < e.at - interval '5 minutes'
                    ELSE e.action IN ('remember', 'repeat') AND e.detail -> 'continues_call' IS NULL END;

-- Those of the scope's tenant.
CREATE VIEW agent_memory._alerts AS
WITH written AS (
    SELECT w.actor, w.subject, w.source, w.at, trunc(date_part('epoch', statement_timestamp() - w.at) / 86400) AS days_ago
    FROM agent_memory._counted_writes w
    WHERE w.tenant_id = agent_memory._scope_tenant()
      AND w.id >= agent_memory._first_id(statement_timestamp() - interval '360 hours')
      AND w.at >= (SELECT statement_timestamp() - interval '360 hours')
    -- Otherwise the planner expects as many days as times, and sorts every write.
    OFFSET 0),
counted AS (
    SELECT e.actor, e.subject, e.source, count(*) AS writes, min(e.at) AS first_write,
           count(*) FILTER (WHERE e.at >= (SELECT date_trunc('day', statement_timestamp(), 'UTC'))) AS today, e.days_ago
    FROM written e GROUP BY e.actor, e.subject, e.source, days_ago),
daily AS (
    SELECT who.kind, who.name, c.days_ago, sum(c.writes) AS writes, sum(c.today) AS today, min(c.first_write) AS first_write
    FROM counted c, LATERAL (
        VALUES ('tenant', (SELECT x.name COLLATE "default" FROM agent_memory.tenant x WHERE x.id = agent_memory._scope_tenant())),
               ('writer', c.actor), ('subject', c.subject), ('source', c.source)
    ) who (kind, name)
    WHERE who.name IS NOT NULL GROUP BY who.kind, who.name, c.days_ago),
rate AS (
    SELECT d.kind, d.name, coalesce(sum(d.writes) FILTER (WHERE d.days_ago = 0), 0)::bigint AS writes,
           sum(d.today)::bigint AS today,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY d.writes) FILTER (WHERE d.days_ago > 0) AS own,
           -- With less than a quarter of a day to go by, a steady writer would seem to have grown fivefold.
           min(d.first_write) > statement_timestamp() - interval '30 hours' AS newcomer
    FROM daily d GROUP BY d.kind, d.name),
peers AS (
    SELECT r.kind, coalesce(percentile_disc(0.5) WITHIN GROUP (ORDER BY r.own) FILTER (WHERE NOT r.newcomer),
                            percentile_disc(0.5) WITHIN GROUP (ORDER BY r.writes)) AS usual
    FROM rate r GROUP BY r.kind)
SELECT r.kind, r.name, r.writes, compared.usual, r.newcomer, r.today
FROM rate r JOIN peers p USING (kind),
     LATERAL (SELECT CASE WHEN r.newcomer THEN greatest(r.own, p.usual) ELSE r.own END) compared (usual)
WHERE r.writes >= 50 AND r.writes > 5 * compared.usual;

CREATE VIEW agent_memory.alerts WITH (security_barrier) AS
SELECT * FROM agent_memory._alerts WHERE agent_memory._audited_tenant() IS NOT NULL;

-- The writes that alerts count, by day in UTC, up to today.
CREATE FUNCTION agent_memory.writes_per_day(days integer DEFAULT 30, tenant text DEFAULT NULL)
RETURNS TABLE (day date, writes bigint) LANGUAGE plpgsql STABLE ROWS 30 SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
    first_day date;
BEGIN
    IF days IS NULL OR days NOT BETWEEN 1 AND 3660 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('days must be between 1 and 3660, not %s', coalesce(days::text, 'NULL')),
            HINT = 'For a longer time, query write_log.';
    END IF;
    first_day := statement_timestamp()::date - (days - 1);
    RETURN QUERY
        SELECT first_day + n, coalesce(counted.writes, 0)
        FROM generate_series(0, days - 1) n LEFT JOIN (
            SELECT date_bin('1 day', w.at, 'epoch'), count(*) FROM agent_memory._counted_writes w
            WHERE w.tenant_id = t AND w.id >= agent_memory._first_id(first_day) GROUP BY 1
        ) counted (midnight, writes) ON counted.midnight = first_day + n
        ORDER BY n;
END
$$;
