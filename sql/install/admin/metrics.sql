-- Numbers for monitoring, with no content and no subject in them.

-- Unless `now`, a tenant in which nothing has happened is counted once an hour, and a large one seldom enough that
-- counting takes a hundredth of the time.
CREATE FUNCTION agent_memory._recount(t bigint, now boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    rest_factor constant integer := 100;
    longest_rest constant interval := '1 hour';
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    started timestamptz := clock_timestamp();
    last agent_memory.tenant_count := (SELECT c FROM agent_memory.tenant_count c WHERE c.tenant_id = t);
    fresh record;
BEGIN
    IF NOT now AND last.counted_at BETWEEN started - longest_rest AND started AND (
        started < last.counted_at + rest_factor * last.took OR NOT EXISTS (
            SELECT FROM agent_memory.write_event e
            WHERE e.tenant_id = t AND e.id >= agent_memory._first_id(last.counted_at - agent_memory._commit_lag())))
    THEN
        RETURN;
    END IF;
    SELECT (SELECT coalesce(jsonb_object_agg(s.state, s.memories), '{}') FROM (
                SELECT agent_memory._state(m.quarantined, m.blocked, NOT agent_memory._unexpired(m.expires_at), m.forgotten,
                                           m.superseded, m.trusted) AS state, count(*) AS memories
                FROM agent_memory.memory_row m WHERE m.tenant_id = t GROUP BY 1) s) AS states,
           (SELECT coalesce(jsonb_object_agg(a.kind, a.alerts), '{}') FROM (
                SELECT a.kind, count(*) AS alerts FROM agent_memory._alerts a GROUP BY 1) a) AS alerts,
           count(*) AS waiting, min(agent_memory._id_time(w.id)) AS waiting_since
    INTO fresh FROM agent_memory._review_backlog w WHERE w.tenant_id = t AND agent_memory._unexpired(w.expires_at);

    -- A count that another transaction is making, or a tenant that it is dropping, is left to it.
    DELETE FROM agent_memory.tenant_count WHERE ctid = ANY (ARRAY(
        SELECT c.ctid FROM agent_memory.tenant_count c WHERE c.tenant_id = t FOR UPDATE SKIP LOCKED));
    INSERT INTO agent_memory.tenant_count
    SELECT t, started, clock_timestamp() - started, fresh.states, fresh.alerts, fresh.waiting, fresh.waiting_since
    FROM agent_memory.tenant x
    WHERE x.id = t AND NOT EXISTS (SELECT FROM agent_memory.tenant_count c WHERE c.tenant_id = t) FOR KEY SHARE SKIP LOCKED
    ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION agent_memory._spool_bytes()
RETURNS bigint LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'spool_bytes_wrapper';

CREATE FUNCTION agent_memory._spool_since()
RETURNS timestamptz LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'spool_since_wrapper';

CREATE VIEW agent_memory.metrics AS
SELECT x.name AS tenant, c.counted_at,
       coalesce((c.states -> 'trusted')::bigint, 0) AS trusted,
       coalesce((c.states -> 'held')::bigint, 0) AS held,
       coalesce((c.states -> 'superseded')::bigint, 0) AS superseded,
       coalesce((c.states -> 'forgotten')::bigint, 0) AS forgotten,
       coalesce((c.states -> 'expired')::bigint, 0) AS expired,
       coalesce((c.states -> 'blocked')::bigint, 0) AS blocked,
       coalesce((c.states -> 'quarantined')::bigint, 0) AS quarantined,
       coalesce(c.waiting, 0) AS waiting, c.waiting_since,
       coalesce((c.alerts -> 'tenant')::bigint, 0) AS tenant_alerts,
       coalesce((c.alerts -> 'writer')::bigint, 0) AS writer_alerts,
       coalesce((c.alerts -> 'subject')::bigint, 0) AS subject_alerts,
       coalesce((c.alerts -> 'source')::bigint, 0) AS source_alerts,
       (SELECT agent_memory._spool_bytes()) AS spool_bytes, (SELECT agent_memory._spool_since()) AS spool_since
FROM agent_memory.tenant x LEFT JOIN agent_memory.tenant_count c ON c.tenant_id = x.id;
