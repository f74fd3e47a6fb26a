-- Rule 6: hiding a memory at its subject's wish.

CREATE FUNCTION agent_memory.forget(
    id uuid DEFAULT NULL, key text DEFAULT NULL,
    tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('agent', tenant, subject, session);
    own text := agent_memory.current_subject();
    scope agent_memory._scope := agent_memory._writer_scope(t, own);
    targets uuid[];
    protected uuid;
BEGIN
    IF (id IS NULL) = (agent_memory._checked('key', key) IS NULL) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'forget needs either an id or a key', HINT = 'Pass id => ... or key => ..., not both.';
    END IF;
    IF own IS NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'forget needs a subject', HINT = 'Pass subject => ... to this call or to set_context.';
    END IF;
    IF agent_memory._observed() THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot forget: %s has read untrusted input',
                             coalesce('session "' || agent_memory.current_session() || '"', 'a session of this subject')),
            HINT = 'Forget from a session that has not called observe.';
    END IF;

    IF id IS NOT NULL THEN
        targets := ARRAY[id];
    ELSE
        -- A write that commits while the first statement waits is seen by the second, and locked in order by the third.
        PERFORM FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.subject = own AND m.key = forget.key AND m.superseded = false
        ORDER BY m.id FOR NO KEY UPDATE;
        targets := ARRAY(
            SELECT m.id FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.subject = own AND m.key = forget.key AND m.superseded = false AND NOT m.blocked);
        PERFORM FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (targets) ORDER BY m.id FOR NO KEY UPDATE;
    END IF;

    -- Another subject's memory is treated as one that does not exist.
    SELECT m.id INTO protected FROM agent_memory.memory_row m
    WHERE m.tenant_id = t AND m.id = ANY (targets) AND agent_memory._unexpired(m.expires_at)
      AND (m.subject = own AND m.source = 'operator' OR m.subject IS NULL AND m.trusted AND NOT m.blocked);
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot forget memory %s: it is an operator or shared memory', protected),
            HINT = 'A reviewer can quarantine or erase it.';
    END IF;

    WITH hidden AS (
        UPDATE agent_memory.memory_row m SET forgotten = true
        WHERE m.tenant_id = t AND m.id = ANY (targets) AND m.subject IS NOT NULL AND NOT m.forgotten
          AND agent_memory._unexpired(m.expires_at)
        RETURNING m.id)
    SELECT coalesce(array_agg(hidden.id), '{}') INTO targets FROM hidden;
    PERFORM agent_memory._log(t, 'forget', targets, session => agent_memory.current_session());
    PERFORM agent_memory._reindex(t, targets);
    RETURN cardinality(targets);
END
$$;
