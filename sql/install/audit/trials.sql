-- Trials: the contexts that the audit asks the application to replay its agent on. The crate in audit/ chooses them.

-- Plans the next trials, or stores the findings. Gives the incident's status.
CREATE FUNCTION agent_memory._investigate(tenant_id bigint, incident uuid)
RETURNS text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'investigate_wrapper';

-- Without `left_out` the trial shows these memories alone, in the order in which a recall would.
CREATE FUNCTION agent_memory._plan_trial(i agent_memory.incident, shown uuid[], left_out uuid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ranked uuid[] := i.context;
BEGIN
    IF left_out IS NULL AND cardinality(shown) > 1 THEN
        IF NOT shown <@ ranked THEN
            ranked := ranked || agent_memory._search_again(i, i.k, agent_memory._audience(i, but => shown));
        END IF;
        shown := ARRAY(SELECT s.id FROM unnest(shown) s (id) ORDER BY array_position(ranked, s.id));
    END IF;
    INSERT INTO agent_memory.incident_trial (tenant_id, incident_id, id, left_out, context)
    VALUES (i.tenant_id, i.id, agent_memory._new_id(), left_out, shown);
END
$$;

-- Takes the search a step further, unless a trial is still to be recorded. Gives the incident's status.
CREATE FUNCTION agent_memory._advance(i agent_memory.incident)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome text := 'replaying';
BEGIN
    UPDATE agent_memory.incident x SET max_replays = i.max_replays
    WHERE x.tenant_id = i.tenant_id AND x.id = i.id AND x.max_replays <> i.max_replays;
    IF NOT EXISTS (
        SELECT FROM agent_memory.incident_trial r WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id AND r.harms = '{}')
    THEN
        outcome := agent_memory._investigate(i.tenant_id, i.id);
    END IF;
    PERFORM agent_memory._pin(i, ARRAY(
        SELECT unnest(r.context) FROM agent_memory.incident_trial r
        WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id AND r.harms = '{}'));
    -- Written even when nothing changes, so that a caller with an older snapshot fails rather than plans twice.
    UPDATE agent_memory.incident x SET status = outcome WHERE x.tenant_id = i.tenant_id AND x.id = i.id;
    RETURN outcome;
END
$$;

CREATE FUNCTION agent_memory.replay_plan(incident uuid, max_replays integer DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (trial uuid, left_out uuid[], context uuid[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    i record := agent_memory._open_incident(t, incident);
    scope agent_memory._scope;
BEGIN
    IF max_replays NOT BETWEEN 1 AND 2000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_replays must be between 1 and 2000, not %s', max_replays),
            HINT = 'Leave it out to keep the incident''s limit, which starts at 40.';
    END IF;
    scope := agent_memory._maintenance_scope(t);
    IF i.status IN ('new', 'replaying') OR max_replays <> i.max_replays THEN
        i.max_replays := coalesce(max_replays, i.max_replays);
        i.status := agent_memory._advance(i);
    END IF;
    CASE i.status
        WHEN 'unexplained' THEN
            RAISE WARNING USING
                MESSAGE = format('no removal ends the harm of incident %s', incident),
                HINT = 'Look for its cause outside memory: in the query, the prompt, a tool or the model.';
        WHEN 'partial' THEN
            RAISE WARNING USING
                MESSAGE = format('no removal found in %s replays ends the harm of incident %s', i.max_replays, incident),
                HINT = 'suspects() has the harmful memories found so far. Pass a larger max_replays to go on.';
        WHEN 'not_reproduced' THEN
            RAISE WARNING USING
                MESSAGE = format('replays do not reproduce the harm of incident %s', incident),
                HINT = 'Check that they use the same prompt and model, and that the context is the one that the agent saw.';
        ELSE
    END CASE;
    RETURN QUERY
    SELECT r.id, coalesce(r.left_out, agent_memory._audience(i, but => r.context)), r.context
    FROM agent_memory.incident_trial r WHERE r.tenant_id = t AND r.incident_id = i.id AND r.harms = '{}' ORDER BY r.id;
END
$$;

CREATE FUNCTION agent_memory.record_replay(trial uuid, harm double precision, tenant text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer', tenant);
    incident uuid := (SELECT r.incident_id FROM agent_memory.incident_trial r WHERE r.tenant_id = t AND r.id = trial);
    i agent_memory.incident;
    scope agent_memory._scope;
BEGIN
    PERFORM agent_memory._checked_share('harm', harm);
    IF incident IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('trial %s does not exist', coalesce(trial::text, 'NULL')),
            HINT = 'Record the trials that replay_plan returns. Erasing a memory withdraws those that show it.';
    END IF;
    i := agent_memory._open_incident(t, incident);
    UPDATE agent_memory.incident_trial r SET harms = r.harms || harm
    WHERE r.tenant_id = t AND r.incident_id = incident AND r.id = trial;
    -- A late result may overturn the conclusion.
    IF i.status <> 'replaying' THEN
        scope := agent_memory._maintenance_scope(t);
        PERFORM agent_memory._advance(i);
    END IF;
END
$$;
