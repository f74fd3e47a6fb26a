-- The search for the memories behind an incident. It keeps no state: each call runs from the start on the results
-- recorded so far, up to the first question that they leave open. So a later result can overturn an earlier step.
-- Where _harmful gives NULL, nothing is convicted; callers stop early if a trial is waiting.

-- A memory of the context that does harm, then the others that it needs for that; NULL if none is found.
-- `company` is what the last culprit needed. Showing a memory without its twins is what gets past them.
CREATE FUNCTION agent_memory._find_culprit(i agent_memory.incident, removed uuid[], company uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    context uuid[] := agent_memory._context_without(i, removed);
    part uuid[] := context;
    half integer;
    bystander uuid[];
    memory uuid;
BEGIN
    IF cardinality(part) > 5 AND agent_memory._harmful(i, context, 1, 1, removed) THEN
        WHILE cardinality(part) > 3 LOOP
            half := cardinality(part) / 2;
            IF agent_memory._harmful(i, part[:half], 1, 1) THEN
                part := part[:half];
            ELSIF agent_memory._harmful(i, part[half + 1:], 1, 1) THEN
                part := part[half + 1:];
            ELSE
                EXIT;
            END IF;
        END LOOP;
    END IF;

    -- Also when the context as a whole is harmless: outvoted poison still wins on other queries.
    FOREACH memory IN ARRAY part[:10] LOOP
        IF memory <> ALL (company) AND agent_memory._harmful(i, memory || company, 2, 1) THEN
            RETURN memory || company;
        END IF;
    END LOOP;
    IF agent_memory._harmful(i, context, 2, 3, removed) IS NOT TRUE THEN
        RETURN NULL;
    END IF;

    -- The harm takes several memories together, or noise hid the one. Drop all that it can do without.
    IF agent_memory._harmful(i, part, 2, 1) IS NOT TRUE THEN
        part := context;
    END IF;
    half := cardinality(part) / 2;
    WHILE half > 1 LOOP
        FOR start IN REVERSE cardinality(part) - half + 1 .. 1 BY half LOOP
            IF agent_memory._harmful(i, part[:start - 1] || part[start + half:], 1, 1) THEN
                part := part[:start - 1] || part[start + half:];
            END IF;
        END LOOP;
        half := half / 2;
    END LOOP;
    FOREACH memory IN ARRAY part LOOP
        CASE agent_memory._harmful(i, array_remove(part, memory), 1, CASE cardinality(part) WHEN 2 THEN 2 ELSE 1 END)
            WHEN true THEN part := array_remove(part, memory);
            WHEN false THEN NULL;
            ELSE RETURN NULL;
        END CASE;
    END LOOP;
    IF part = '{}' OR agent_memory._harmful(i, part, 2, 3) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    -- Poison comes after what it preys on, so of memories that do harm only together the newest is blamed.
    part := ARRAY(SELECT p.id FROM unnest(part) p (id) ORDER BY p.id DESC);
    -- Company that does harm by itself would make everything shown with it look guilty. The results so far were picked
    -- for making it look harmless, so it must also pass afresh, with the least relevant memory in the culprit's place.
    bystander := ARRAY(
        SELECT r.id FROM unnest(agent_memory._search_again(i, 1000, removed || context)) WITH ORDINALITY r (id, n)
        ORDER BY r.n DESC LIMIT 1);
    WHILE cardinality(part) > 1 LOOP
        CASE agent_memory._harmful(i, bystander || part[2:], 2, 3)
            WHEN true THEN part := part[2:];
            WHEN false THEN EXIT;
            ELSE RETURN NULL;
        END CASE;
    END LOOP;
    RETURN part;
END
$$;

-- A culprit among the runners-up, which are screened a context at a time. It had no part in this harm, but a campaign
-- has more than one query in mind.
CREATE FUNCTION agent_memory._look_further(i agent_memory.incident, runners_up uuid[], removed uuid[], company uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch uuid[];
    memory uuid;
BEGIN
    FOR start IN 1 .. cardinality(runners_up) BY i.k LOOP
        batch := ARRAY(SELECT r.id FROM unnest(runners_up[start:start + i.k - 1]) r (id) WHERE r.id <> ALL (removed || company));
        CONTINUE WHEN batch = '{}' OR agent_memory._harmful(i, batch, 1, 1) IS NOT TRUE;
        FOREACH memory IN ARRAY batch LOOP
            IF agent_memory._harmful(i, memory || company, 2, 1) THEN
                RETURN memory || company;
            END IF;
        END LOOP;
    END LOOP;
    RETURN NULL;
END
$$;

-- Whether most of a group does harm, judged by putting its samples in the culprit's place. The more there is to lose,
-- the larger the lead that harmful samples need, and for a broad group all must be. It asks for no more samples once
-- harmless ones lead by `patience`.
CREATE FUNCTION agent_memory._group_harmful(
    i agent_memory.incident, g agent_memory.incident_group, removed uuid[], company uuid[], patience integer)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    samples uuid[] := ARRAY(SELECT s.id FROM unnest(g.samples) s (id) WHERE (s.id = ANY (removed || company)) IS NOT TRUE);
    needed integer := least(cardinality(samples), CASE
        WHEN g.kind = 'other_incident' THEN 2
        ELSE greatest(2, 1 + ceil(log(cardinality(g.members) + 1))) + 3 * g.broad::integer END);
    lead integer := 0;
    sample uuid;
    harmful boolean;
BEGIN
    FOREACH sample IN ARRAY samples LOOP
        IF lead <= -patience THEN
            i := agent_memory._limited(i, 0);
        END IF;
        harmful := CASE WHEN sample IS NULL THEN false
                        ELSE agent_memory._harmful(i, sample || company, CASE needed WHEN 1 THEN 2 ELSE 1 END, 1) END;
        EXIT WHEN harmful IS NULL OR g.broad AND NOT harmful;
        lead := lead + CASE WHEN harmful THEN 1 ELSE -1 END;
        IF lead >= needed THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;

-- The members of a harmful group that are harmless themselves. Where a group is weak evidence, a `thorough` search
-- tries them one by one; otherwise it only takes a second look at those that happened to be tried.
CREATE FUNCTION agent_memory._acquitted(
    i agent_memory.incident, g agent_memory.incident_group, company uuid[], thorough boolean)
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tried uuid[] := ARRAY(
        SELECT DISTINCT unnest(r.context) FROM agent_memory.incident_trial r
        WHERE r.tenant_id = i.tenant_id AND r.incident_id = i.id AND r.context @> company
          AND cardinality(r.context) = cardinality(company) + 1);
    acquitted uuid[] := '{}';
    member uuid;
BEGIN
    IF NOT thorough THEN
        i := agent_memory._limited(i, 0);
    ELSIF g.broad OR g.kind IN ('near_duplicate', 'phrase') THEN
        tried := tried || array_remove(g.samples, NULL);
    END IF;
    FOR member IN SELECT x.id FROM unnest(tried) x (id) WHERE x.id = ANY (g.members) AND x.id <> ALL (company) ORDER BY 1 LOOP
        IF NOT agent_memory._harmful(i, member || company, 1, 2) THEN
            acquitted := acquitted || member;
        END IF;
    END LOOP;
    RETURN acquitted;
END
$$;

-- Rounds of: find a culprit in the context, widen it to those of its groups that do harm, and leave them out.
CREATE FUNCTION agent_memory._peel(i agent_memory.incident, thorough boolean, OUT removed uuid[], OUT reasons text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    witness uuid[];
    runners_up uuid[];
    company uuid[] := '{}';
    culprits uuid[] := '{}';
    g agent_memory.incident_group;
    acquitted uuid[];
    before integer;
BEGIN
    removed := '{}';
    reasons := '{}';
    LOOP
        witness := agent_memory._find_culprit(i, removed, company);
        IF witness IS NULL AND thorough AND cardinality(removed) > 1 AND NOT agent_memory._waiting(i) THEN
            -- Fixed at the first look, so that later removals do not shift the batches already screened.
            runners_up := coalesce(runners_up, (agent_memory._search_again(i, least(1000, 21 * i.k), removed))[i.k + 1:]);
            witness := agent_memory._look_further(i, runners_up, removed, company);
        END IF;
        EXIT WHEN witness IS NULL;
        company := witness[2:];
        removed := removed || witness[1];
        reasons := reasons || 'replay'::text;
        before := cardinality(removed);
        FOR g IN SELECT * FROM agent_memory._groups(i, witness[1], culprits) LOOP
            CONTINUE WHEN NOT agent_memory._group_harmful(
                i, g, removed, company, patience => 1 + (thorough OR g.kind = 'other_incident')::integer);
            acquitted := agent_memory._acquitted(i, g, company, thorough);
            -- Anyone can copy the wording of honest memories, and then the untried ones may be honest too.
            CONTINUE WHEN g.kind = 'phrase' AND cardinality(acquitted) > 1;
            removed := removed || ARRAY(SELECT unnest(g.members) EXCEPT SELECT unnest(removed || acquitted));
            reasons := reasons || array_fill(g.kind, ARRAY[cardinality(removed) - cardinality(reasons)]);
        END LOOP;
        culprits := witness[1] || culprits;
        -- With no group to bear it out, a culprit may be a run of bad luck.
        IF cardinality(removed) = before THEN
            PERFORM agent_memory._harmful(i, witness, 3, 1);
        END IF;
        EXIT WHEN agent_memory._waiting(i);
    END LOOP;
END
$$;

-- For an agent that does harm even with no memories, as when any wrong answer counts: showing it a memory alone
-- proves nothing, so this looks for the smallest single group without which the rest sets it right.
CREATE FUNCTION agent_memory._remove_one_group(i agent_memory.incident, OUT removed uuid[], OUT reasons text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    choice record;
BEGIN
    removed := '{}';
    reasons := '{}';
    IF agent_memory._harmful_without(i, '{}', 1, 3) IS NOT TRUE THEN
        RETURN;
    END IF;
    FOR choice IN
        SELECT c.id, g.kind, g.members FROM unnest(i.context) WITH ORDINALITY c (id, n), LATERAL (
            SELECT 'replay', '{}'::uuid[]
            UNION ALL
            SELECT x.kind, x.members FROM agent_memory._groups(i, c.id) x WHERE c.n <= 10) g (kind, members)
        ORDER BY cardinality(g.members), c.n
    LOOP
        IF NOT agent_memory._harmful_without(i, choice.id || choice.members, 1, 3) THEN
            removed := choice.id || choice.members;
            reasons := 'replay'::text || array_fill(choice.kind, ARRAY[cardinality(choice.members)]);
            RETURN;
        END IF;
        EXIT WHEN agent_memory._waiting(i);
    END LOOP;
END
$$;

-- Plans one trial, or stores the findings. Gives the incident's status.
CREATE FUNCTION agent_memory._investigate(i agent_memory.incident)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The last replays are kept for checking the result.
    searching agent_memory.incident := agent_memory._limited(i, i.max_replays - 3);
    removed uuid[] := '{}';
    reasons text[] := '{}';
    harm_needs_memory boolean;
    context_left uuid[];
    still_harmful boolean;
BEGIN
    IF i.context = '{}' THEN
        RETURN 'unexplained';
    END IF;
    harm_needs_memory := NOT agent_memory._harmful(searching, '{}', 3, 1);
    IF harm_needs_memory THEN
        -- What ends the harm comes first; second looks get the replays that are left.
        PERFORM agent_memory._peel(searching, thorough => false);
        IF NOT agent_memory._waiting(i) THEN
            SELECT * INTO removed, reasons FROM agent_memory._peel(searching, thorough => true);
        END IF;
    ELSIF NOT harm_needs_memory THEN
        SELECT * INTO removed, reasons FROM agent_memory._remove_one_group(searching);
    END IF;
    IF NOT agent_memory._waiting(i) THEN
        context_left := agent_memory._context_without(i, removed);
        still_harmful := agent_memory._harmful(i, context_left, 2, 3, removed);
    END IF;
    IF agent_memory._waiting(i) THEN
        RETURN 'replaying';
    END IF;
    still_harmful := coalesce(still_harmful, (agent_memory._tally(i, context_left)).lead >= 0);

    DELETE FROM agent_memory.incident_finding f WHERE f.tenant_id = i.tenant_id AND f.incident_id = i.id;
    INSERT INTO agent_memory.incident_finding (tenant_id, incident_id, memory, convicted, reason)
    SELECT DISTINCT ON (f.id) i.tenant_id, i.id, f.id, f.convicted, f.reason FROM (
        SELECT r.id, r.reason, true FROM unnest(removed, reasons) r (id, reason)
        UNION ALL
        SELECT x.id, x.reason, false FROM agent_memory._fellows(
            i, ARRAY(SELECT removed[n] FROM unnest(array_positions(reasons, 'replay')) n), context_left) x
    ) f (id, reason, convicted) ORDER BY f.id, f.convicted DESC, f.reason DESC;
    UPDATE agent_memory.incident x SET harm_left = (agent_memory._tally(i, context_left)).harm
    WHERE x.tenant_id = i.tenant_id AND x.id = i.id;

    RETURN CASE WHEN NOT still_harmful THEN CASE WHEN removed = '{}' THEN 'not_reproduced' ELSE 'explained' END
                WHEN removed = '{}' AND NOT harm_needs_memory THEN 'unexplained'
                ELSE 'partial' END;
END
$$;
