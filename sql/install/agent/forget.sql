-- Rule 6: hiding a memory at its subject's wish.

-- A marked session may still forget what the user asked for in their own words, a moment ago.
CREATE FUNCTION agent_memory._require_wish_to_forget(t bigint, asked_in uuid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fresh_for constant interval := '1 hour';
BEGIN
    IF asked_in IS NOT NULL THEN
        -- It may be forgotten already, if it asked for several things.
        PERFORM FROM agent_memory._rows(t, ARRAY[asked_in]) m
        WHERE m.kind = 'turn' AND m.trusted AND NOT m.blocked AND agent_memory._unexpired(m.expires_at)
          AND m.subject = agent_memory.current_subject() AND m.session = agent_memory.current_session()
          AND m.created_at > statement_timestamp() - fresh_for;
        IF NOT FOUND THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('cannot forget: %s is not a trusted turn of this session from the last hour', asked_in),
                HINT = 'Pass the id that remember_messages gave for the message in which the user asked.';
        END IF;
    ELSIF agent_memory._access() = 'agent' AND agent_memory._observed() THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot forget: %s has read untrusted input',
                             coalesce('session "' || agent_memory.current_session() || '"', 'a session of this subject')),
            HINT = 'Forget from a session that has not called observe, or pass the user''s request as asked_in.';
    END IF;
END
$$;

CREATE FUNCTION agent_memory.forget(
    id uuid DEFAULT NULL, key text DEFAULT NULL,
    tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL, asked_in uuid DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('agent or self_service', tenant, subject, session);
    own text := agent_memory.current_subject();
    scope agent_memory._scope := agent_memory._write_scope();
    request uuid[] := array_remove(ARRAY[asked_in], NULL);
    targets uuid[];
    locked uuid[];
    along record;
BEGIN
    IF (id IS NULL) = (agent_memory._checked('key', key) IS NULL) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'forget needs either an id or a key', HINT = 'Pass id => ... or key => ..., not both.';
    END IF;
    IF own IS NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'forget needs a subject', HINT = 'Pass subject => ... to this call or to set_context.';
    END IF;
    PERFORM agent_memory._require_wish_to_forget(t, asked_in);
    PERFORM agent_memory._before_locking();

    locked := agent_memory._lock_family(t, array_remove(ARRAY[id, asked_in], NULL), key => key);
    -- A key that had no version to lock may have been given one since.
    targets := CASE WHEN id IS NOT NULL THEN ARRAY[id]
                    ELSE ARRAY(SELECT unnest(agent_memory._current_versions(t, key)) INTERSECT SELECT unnest(locked)) END;

    -- The scope makes another subject's memory one that does not exist.
    IF EXISTS (
        SELECT FROM agent_memory._rows(t, targets) m
        WHERE agent_memory._unexpired(m.expires_at)
          AND (m.subject = own AND m.source = 'operator' OR m.subject IS NULL AND m.trusted AND NOT m.blocked))
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot forget %s: it is an operator or shared memory',
                             coalesce('memory ' || id, format('key "%s"', key))),
            HINT = 'A reviewer can quarantine or erase it.';
    END IF;

    targets := ARRAY(
        SELECT m.id FROM agent_memory._rows(t, targets) m WHERE m.subject = own AND agent_memory._unexpired(m.expires_at));
    along := agent_memory._hidden_with(t, targets);
    RETURN agent_memory._hide(
        t, targets || along.others || request,
        CASE WHEN id IS NULL THEN agent_memory._earlier_versions(t, targets) ELSE along.history END,
        CASE WHEN asked_in IS NOT NULL THEN jsonb_build_object('asked_in', asked_in) END);
END
$$;
