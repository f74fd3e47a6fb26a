-- Rule 9: who was shown what, and how long both logs are kept.

-- Log entries before this id are past their retention.
CREATE FUNCTION agent_memory._retained_from(retention interval)
RETURNS uuid LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN retention >= agent_memory._for_ever() THEN '00000000-0000-0000-0000-000000000000'
                ELSE agent_memory._first_id(greatest(statement_timestamp() - retention, 'epoch')) END
$$;

-- For the worker. The lock on the tenant keeps drop_tenant from missing what is being loaded.
CREATE FUNCTION agent_memory._load_recalls(file text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    batch record;
    oldest uuid;
    scope agent_memory._scope;
BEGIN
    FOR batch IN
        SELECT numbered.tenant_id, array_agg(numbered.entry) AS entries
        FROM (SELECT s.tenant_id, ROW(s.*)::agent_memory.recall_event AS entry,
                     -- Batches of at most 1,000 entries and about 16 MB of filters.
                     sum(16384 + coalesce(pg_column_size(s.filter), 0))
                         OVER (PARTITION BY s.tenant_id ORDER BY s.id ROWS UNBOUNDED PRECEDING) / 16384000 AS part
              FROM agent_memory._spooled_recalls(NULL, file) s) numbered
        GROUP BY numbered.tenant_id, numbered.part ORDER BY numbered.tenant_id, numbered.part
    LOOP
        SELECT agent_memory._retained_from(x.recall_retention) INTO oldest
        FROM agent_memory.tenant x WHERE x.id = batch.tenant_id FOR KEY SHARE;
        CONTINUE WHEN NOT FOUND;
        scope := agent_memory._maintenance_scope(batch.tenant_id);
        INSERT INTO agent_memory.recall_event SELECT * FROM unnest(batch.entries) e WHERE e.id >= oldest
        ON CONFLICT DO NOTHING;
    END LOOP;
END
$$;

-- The records that this snapshot finds in the spool alone.
CREATE FUNCTION agent_memory._unloaded_recalls(t bigint)
RETURNS SETOF agent_memory.recall_event LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    oldest uuid := (SELECT agent_memory._retained_from(x.recall_retention) FROM agent_memory.tenant x WHERE x.id = t);
BEGIN
    RETURN QUERY
        SELECT * FROM agent_memory._spooled_recalls(t) s
        WHERE s.id >= oldest
          AND NOT EXISTS (SELECT FROM agent_memory.recall_event e WHERE e.tenant_id = t AND e.id = s.id OFFSET 0);
END
$$;

CREATE FUNCTION agent_memory._audited_spool()
RETURNS SETOF agent_memory.recall_event LANGUAGE sql STABLE ROWS 100 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'SELECT * FROM agent_memory._unloaded_recalls(agent_memory._audited_tenant())';

CREATE VIEW agent_memory.recall_log WITH (security_barrier) AS
SELECT e.id, e.at, e.actor, e.access, e.subject, e.session, e.mode, e.k, e.filter, e.sources, e.since, e.until, e.ids
FROM (SELECT * FROM agent_memory.recall_event loaded WHERE loaded.tenant_id = agent_memory._audited_tenant()
      UNION ALL
      SELECT * FROM agent_memory._audited_spool()) e
WHERE agent_memory._audited_tenant() IS NOT NULL;

-- One batch of each log. Gives the number of entries deleted.
CREATE FUNCTION agent_memory._retain_logs(t bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    oldest_write uuid;
    oldest_recall uuid;
    writes bigint;
    recalls bigint;
BEGIN
    SELECT agent_memory._retained_from(x.write_retention), agent_memory._retained_from(x.recall_retention)
    INTO oldest_write, oldest_recall FROM agent_memory.tenant x WHERE x.id = t;

    DELETE FROM agent_memory.write_event WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM agent_memory.write_event e WHERE e.tenant_id = t AND e.id < oldest_write
        ORDER BY e.id LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS writes = ROW_COUNT;
    DELETE FROM agent_memory.recall_event WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM agent_memory.recall_event e WHERE e.tenant_id = t AND e.id < oldest_recall
        ORDER BY e.id LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS recalls = ROW_COUNT;
    RETURN writes + recalls;
END
$$;
