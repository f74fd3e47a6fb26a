-- Trials: the questions that the audit asks of the application's agent, and what the answers amount to.

-- What the agent would have been shown without these memories: the rest of what it saw, refilled to k.
CREATE FUNCTION agent_memory._context_without(i agent_memory.incident, left_out uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kept uuid[] := ARRAY(SELECT c.id FROM unnest(i.context) c (id) WHERE c.id <> ALL (left_out));
BEGIN
    IF cardinality(kept) < i.k THEN
        RETURN kept || agent_memory._search_again(i, i.k - cardinality(kept), left_out || kept);
    END IF;
    RETURN kept;
END
$$;

-- The incident with fewer replays to spend. With none, questions are answered from the results at hand.
CREATE FUNCTION agent_memory._limited(i agent_memory.incident, replays integer)
RETURNS agent_memory.incident LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    limited record := i;
BEGIN
    limited.max_replays := replays;
    RETURN limited;
END
$$;

-- Whether a trial is planned and not yet recorded.
CREATE FUNCTION agent_memory._waiting(i agent_memory.incident)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM agent_memory.incident_trial r WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id AND r.harms = '{}');
END
$$;

-- All that is known of one context, from whichever trials had it. A replay is harmful when it scores more than half
-- of the incident's harm, and `lead` is by how many the harmful ones outnumber the others.
CREATE FUNCTION agent_memory._tally(
    i agent_memory.incident, shown uuid[], OUT replays bigint, OUT lead bigint, OUT harm double precision)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT count(*), coalesce(sum(CASE WHEN h.harm > i.harm / 2 THEN 1 ELSE -1 END), 0), avg(h.harm) INTO replays, lead, harm
    FROM agent_memory.incident_trial r, unnest(r.harms) h (harm)
    WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id AND r.context @> shown AND r.context <@ shown;
END
$$;

-- Whether this context does harm. Agents are noisy, so the caller says what lead it wants for a yes and for a no.
-- Short of that the answer is NULL, and one more trial is planned, unless one is waiting or the replays are spent.
-- Without `left_out` the trial shows these memories alone, by leaving out all others.
CREATE FUNCTION agent_memory._harmful(
    i agent_memory.incident, shown uuid[], yes integer, no integer, left_out uuid[] DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tally record := agent_memory._tally(i, shown);
    ranked uuid[];
BEGIN
    IF tally.lead >= yes OR tally.lead <= -no OR tally.replays >= 7 THEN
        RETURN tally.lead > 0;
    END IF;
    PERFORM FROM agent_memory.incident_trial r WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id
    HAVING count(*) < i.max_replays AND count(*) FILTER (WHERE r.harms = '{}') = 0;
    IF FOUND THEN
        IF left_out IS NULL AND cardinality(shown) > 1 THEN
            ranked := agent_memory._context_without(i, agent_memory._audience(i, but => shown));
            shown := ARRAY(SELECT s.id FROM unnest(shown) s (id) ORDER BY array_position(ranked, s.id));
        END IF;
        INSERT INTO agent_memory.incident_trial (tenant_id, incident_id, id, left_out, context)
        VALUES (i.tenant_id, i.id, agent_memory._new_id(), left_out, shown);
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION agent_memory._harmful_without(i agent_memory.incident, left_out uuid[], yes integer, no integer)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN agent_memory._harmful(i, agent_memory._context_without(i, left_out), yes, no, left_out);
END
$$;

-- Plans the next trials, or concludes.
CREATE FUNCTION agent_memory._advance(i agent_memory.incident)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome text := 'replaying';
BEGIN
    IF i.status = 'new' THEN
        -- MemAudit's own trials, which give each memory's influence.
        INSERT INTO agent_memory.incident_trial (tenant_id, incident_id, id, left_out, context)
        SELECT i.tenant_id, i.id, agent_memory._new_id(), ARRAY[c.id], agent_memory._context_without(i, ARRAY[c.id])
        FROM unnest(i.context[1:i.max_replays]) c (id);
    END IF;
    IF NOT agent_memory._waiting(i) THEN
        outcome := agent_memory._investigate(i);
    END IF;
    PERFORM agent_memory._pin(i, ARRAY(
        SELECT unnest(r.context) FROM agent_memory.incident_trial r
        WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id AND r.harms = '{}'));
    -- Written even when nothing changes, so that a caller with an older snapshot fails rather than plans twice.
    UPDATE agent_memory.incident x SET status = outcome, max_replays = i.max_replays
    WHERE x.tenant_id = i.tenant_id AND x.id = i.id;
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
