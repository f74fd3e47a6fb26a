-- Rule 5: deleting what has expired. The worker commits after each batch.

-- Deletes those of these memories that it can without waiting, and gives the others. Deleting a version changes
-- the earlier ones, so a key waits for as long as a transaction holds any of its versions.
CREATE FUNCTION agent_memory._expire(t bigint, ids uuid[], OUT deleted bigint, OUT skipped uuid[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    busy uuid[] := agent_memory._try_lock(t, agent_memory._versions(t, ids));
    free uuid[] := agent_memory._without(ids, agent_memory._versions(t, busy));
BEGIN
    deleted := CASE WHEN free = '{}' THEN 0 ELSE agent_memory._delete_memories(t, free, 'expire') END;
    skipped := agent_memory._without(ids, free);
END
$$;

CREATE FUNCTION agent_memory._reap_batch(t bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    forgotten_stay constant interval := '30 days';
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    skipped uuid[] := '{}';
    ids uuid[];
    outcome record;
BEGIN
    -- The days of what was forgotten before its time was kept count from now.
    UPDATE agent_memory.memory_row SET forgotten_at = statement_timestamp() WHERE ctid = ANY (ARRAY(
        SELECT m.ctid FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.forgotten AND NOT m.evidence AND m.forgotten_at IS NULL
        FOR UPDATE SKIP LOCKED));
    LOOP
        ids := ARRAY(
            SELECT m.id FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.expires_at <= statement_timestamp() AND NOT m.evidence AND m.id <> ALL (skipped)
            ORDER BY m.expires_at LIMIT 1000 FOR UPDATE SKIP LOCKED
        ) || ARRAY(
            SELECT m.id FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.forgotten AND m.forgotten_at <= statement_timestamp() - forgotten_stay AND NOT m.evidence
              AND m.id <> ALL (skipped)
            ORDER BY m.forgotten_at LIMIT 1000 FOR UPDATE SKIP LOCKED);
        IF ids = '{}' THEN
            RETURN agent_memory._trim_batch(t);
        END IF;
        outcome := agent_memory._expire(t, ids);
        IF outcome.deleted > 0 THEN
            RETURN outcome.deleted;
        END IF;
        skipped := skipped || outcome.skipped;
    END LOOP;
END
$$;

-- A log entry has the time of its statement. Whoever reads what is new in the log looks back this much further, for
-- transactions that committed later.
CREATE FUNCTION agent_memory._commit_lag()
RETURNS interval LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$ SELECT interval '10 minutes' $$;

-- Quotas count only live memories, so this bounds the hidden ones, oldest first. Evidence stays. It looks at the
-- subjects whose memories were hidden since a little before the last run.
CREATE FUNCTION agent_memory._trim_batch(t bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    most_versions constant integer := 1000;
    most_born_blocked constant integer := 1000;
    -- A subject keeps as many hidden memories as its quota allows live ones, and at least so many.
    fewest_kept constant integer := 100;
    since timestamptz := least((SELECT max(r.last_run) FROM agent_memory.reaper_run r), statement_timestamp())
        - agent_memory._commit_lag();
    settings agent_memory.tenant := (SELECT x FROM agent_memory.tenant x WHERE x.id = t);
    surplus uuid[];
BEGIN
    surplus := ARRAY(
        SELECT old.id FROM (
            SELECT DISTINCT e.subject FROM agent_memory.write_event e
            WHERE e.tenant_id = t AND e.id >= agent_memory._first_id(since)
              AND (e.action IN ('supersede', 'forget') OR e.action = 'remember' AND (NOT e.trusted OR e.source = 'extracted'))
        ) active, LATERAL (
            SELECT m.id, m.key, m.trusted, m.born_blocked,
                   row_number() OVER (PARTITION BY m.trusted ORDER BY m.id DESC) AS of_side,
                   row_number() OVER (PARTITION BY m.trusted, m.key ORDER BY m.id DESC) AS of_key,
                   row_number() OVER (PARTITION BY m.born_blocked ORDER BY m.id DESC) AS of_birth
            FROM (SELECT * FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.subject = active.subject AND m.hidden
                  UNION ALL
                  SELECT * FROM agent_memory.memory_row m
                  WHERE active.subject IS NULL AND m.tenant_id = t AND m.subject IS NULL AND m.hidden) m
            WHERE NOT m.evidence) old
        WHERE old.of_side > greatest(fewest_kept, CASE WHEN old.trusted THEN settings.max_trusted ELSE settings.max_held END)
           OR old.key IS NOT NULL AND old.of_key > most_versions OR old.born_blocked AND old.of_birth > most_born_blocked
        LIMIT 10000);
    surplus := agent_memory._without(surplus, agent_memory._try_lock(t, surplus));
    -- Again, now that they are locked.
    RETURN (agent_memory._expire(t, ARRAY(SELECT m.id FROM agent_memory._rows(t, surplus) m WHERE m.hidden AND NOT m.evidence))).deleted;
END
$$;

-- One batch of what else has run out. Gives the number of rows deleted.
CREATE FUNCTION agent_memory._tidy_batch(t bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    marks bigint;
    messages bigint;
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    DELETE FROM agent_memory.observation WHERE ctid = ANY (ARRAY(
        SELECT o.ctid FROM agent_memory.observation o
        WHERE o.tenant_id = t AND o.expires_at <= statement_timestamp() LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS marks = ROW_COUNT;
    DELETE FROM agent_memory.known_message WHERE ctid = ANY (ARRAY(
        SELECT k.ctid FROM agent_memory.known_message k
        WHERE k.tenant_id = t AND k.expires_at <= statement_timestamp() ORDER BY k.expires_at LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS messages = ROW_COUNT;
    RETURN marks + messages + agent_memory._retain_logs(t);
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
        PERFORM agent_memory._recount(t, now => true);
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
