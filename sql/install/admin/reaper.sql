-- Rule 5: deleting what has expired. The worker commits after each batch.

CREATE FUNCTION agent_memory._reap_batch(t bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids uuid[];
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    ids := ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.expires_at <= statement_timestamp() AND NOT m.evidence
        ORDER BY m.expires_at LIMIT 1000 FOR UPDATE SKIP LOCKED);
    RETURN CASE WHEN ids = '{}' THEN 0 ELSE agent_memory._delete_memories(t, ids, 'expire') END;
END
$$;

-- One batch of what else has run out. Gives the number of rows deleted.
CREATE FUNCTION agent_memory._tidy_batch(t bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    DELETE FROM agent_memory.observation WHERE ctid = ANY (ARRAY(
        SELECT o.ctid FROM agent_memory.observation o
        WHERE o.tenant_id = t AND o.expires_at <= statement_timestamp() LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted + agent_memory._retain_logs(t);
END
$$;

CREATE FUNCTION agent_memory._record_run(started timestamptz, next timestamptz, deleted bigint)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE agent_memory.reaper_run r SET
        last_run = started, next_run = coalesce(next, r.next_run), rows_deleted = deleted,
        total_rows_deleted = r.total_rows_deleted + deleted,
        last_error = CASE WHEN r.last_error_at BETWEEN started AND clock_timestamp() THEN r.last_error END
    WHERE r.singleton IN (SELECT singleton FROM agent_memory.reaper_run FOR UPDATE SKIP LOCKED);
END
$$;

CREATE FUNCTION agent_memory._record_error(message text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE agent_memory.reaper_run SET last_error = message, last_error_at = clock_timestamp();
END
$$;

CREATE FUNCTION agent_memory.reap()
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started timestamptz := clock_timestamp();
    t bigint;
    batch bigint;
    deleted bigint := 0;
    tended integer := 0;
BEGIN
    PERFORM agent_memory._require_admin();
    PERFORM agent_memory._tidy_grants();
    PERFORM agent_memory._load_recalls(NULL);
    FOR t IN SELECT id FROM agent_memory.tenant LOOP
        LOOP
            batch := agent_memory._reap_batch(t);
            deleted := deleted + batch;
            EXIT WHEN batch + agent_memory._tidy_batch(t) = 0;
        END LOOP;
        -- The server's lock table is small, so the chores of further tenants are left to the worker.
        IF tended < 1000 THEN
            tended := tended + agent_memory._index_upkeep(t)::integer;
        END IF;
    END LOOP;
    PERFORM agent_memory._record_run(started, NULL, deleted);
    RETURN deleted;
END
$$;

-- It has a row even if the table was emptied, so that an alert on last_run still fires.
CREATE VIEW agent_memory.reaper_status AS
SELECT last_run, next_run, rows_deleted, total_rows_deleted, last_error, last_error_at
FROM (SELECT) one LEFT JOIN agent_memory.reaper_run ON true;
