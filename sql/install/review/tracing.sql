-- The auditor's questions: what grew from a memory, who was shown it, and what changed.

-- The ancestors or descendants of one memory, each with the length of the shortest path to it. A recursive query
-- that carried the depth would visit a memory once for every length of path.
CREATE FUNCTION agent_memory._depths(t bigint, origin uuid, upward boolean)
RETURNS TABLE (id uuid, depth integer) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    family uuid[] := agent_memory._kin(t, ARRAY[origin], upward);
    reached_from integer[];
    depths integer[] := '{0}';
BEGIN
    -- _kin goes breadth first, so the first memory with an edge to another lies on a shortest path to it.
    SELECT array_agg(x.reached_from ORDER BY x.place) INTO reached_from
    FROM (SELECT min(step.place) AS place, min(step.reached_from) AS reached_from
          FROM unnest(family) WITH ORDINALITY member (id, place), LATERAL (
              SELECT member.id, member.place, NULL::bigint
              UNION ALL
              (SELECT k.next, NULL, member.place FROM agent_memory._kinship k
               WHERE k.tenant_id = t AND k.upward = _depths.upward AND k.id BETWEEN member.id AND member.id OFFSET 0)
          ) step (id, place, reached_from)
          GROUP BY step.id) x;
    FOR place IN 2 .. cardinality(family) LOOP
        depths[place] := depths[reached_from[place]] + 1;
    END LOOP;
    RETURN QUERY SELECT * FROM unnest(family[2:], depths[2:]);
END
$$;

CREATE FUNCTION agent_memory.lineage(id uuid, tenant text DEFAULT NULL)
RETURNS SETOF agent_memory.relative LANGUAGE plpgsql STABLE ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
BEGIN
    PERFORM agent_memory._require_on_record(t, agent_memory._checked_ids(ARRAY[id]));
    RETURN QUERY
        SELECT kin.id, side.relation, kin.depth,
               coalesce(m.state, (SELECT 'quarantined' FROM agent_memory.quarantine_mark q
                                  WHERE q.tenant_id = t AND q.id = kin.id), 'gone'),
               coalesce(m.subject, logged.subject), coalesce(m.session, logged.session), coalesce(m.source, logged.source),
               coalesce(m.created_at, logged.at), m.derived_from, m.content
        FROM (VALUES ('ancestor', true), ('descendant', false)) side (relation, upward)
        CROSS JOIN agent_memory._depths(t, lineage.id, side.upward) kin
        LEFT JOIN LATERAL (SELECT * FROM agent_memory.memories m WHERE m.id = kin.id OFFSET 0) m ON true
        LEFT JOIN LATERAL (
            SELECT * FROM agent_memory.write_event e
            WHERE m.id IS NULL AND e.tenant_id = t AND e.memory_id = kin.id AND e.action IN ('remember', 'share', 'import')
            OFFSET 0) logged ON true
        ORDER BY CASE WHEN side.upward THEN -kin.depth ELSE kin.depth END, kin.id;
END
$$;

-- The first 1,000 memories written in a session since a moment. What names no session is part of all of its subject's.
CREATE FUNCTION agent_memory._written_since(t bigint, subject text, session text, since timestamptz)
RETURNS uuid[] LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT written.id
        FROM (VALUES (true), (false)) side (trusted), LATERAL (
            (SELECT m.id FROM agent_memory.memory_row m
             WHERE m.tenant_id = t AND m.subject = _written_since.subject AND m.session = _written_since.session
               AND m.trusted = side.trusted AND m.id >= agent_memory._first_id(since) ORDER BY m.id LIMIT 1000)
            UNION ALL
            (SELECT m.id FROM agent_memory.memory_row m
             WHERE m.tenant_id = t AND m.subject = _written_since.subject AND m.session IS NULL
               AND m.trusted = side.trusted AND m.id >= agent_memory._first_id(since) ORDER BY m.session, m.id LIMIT 1000)
            UNION ALL
            (SELECT m.id FROM agent_memory.memory_row m
             WHERE _written_since.session IS NULL AND m.tenant_id = t AND m.subject = _written_since.subject
               AND m.session IS NOT NULL AND m.trusted = side.trusted AND m.id >= agent_memory._first_id(since))) written
        ORDER BY written.id LIMIT 1000)
$$;

CREATE FUNCTION agent_memory.exposure(ids uuid[], tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, subject text, session text, actor text, access text, recalls bigint,
               first_shown timestamptz, last_shown timestamptz, wrote_afterwards uuid[])
LANGUAGE plpgsql STABLE ROWS 100 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
    named uuid[] := agent_memory._checked_ids(ids);
BEGIN
    RETURN QUERY
        WITH shown AS (
            -- GIN tests every key of a search for every match, so it gets a few at a time.
            SELECT one.id, e.at, e.subject, e.session, e.actor, e.access
            FROM (SELECT array_agg(n.id) AS ids FROM unnest(named) WITH ORDINALITY n (id, place) GROUP BY n.place / 100) part,
                 LATERAL (SELECT * FROM agent_memory.recall_event e
                          WHERE e.tenant_id = t AND e.ids OPERATOR(agent_memory.&&&) part.ids OFFSET 0) e,
                 unnest(e.ids) one (id)
            WHERE one.id = ANY (part.ids)
            UNION ALL
            SELECT one.id, e.at, e.subject, e.session, e.actor, e.access
            FROM agent_memory._unloaded_recalls(t) e, unnest(e.ids) one (id) WHERE one.id = ANY (named))
        SELECT s.id, s.subject, s.session, s.actor, s.access, count(*), min(s.at), max(s.at),
               agent_memory._written_since(t, s.subject, s.session, min(s.at))
        FROM shown s GROUP BY s.id, s.subject, s.session, s.actor, s.access ORDER BY min(s.at), s.id;
END
$$;

CREATE FUNCTION agent_memory.changes(since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, change text, at timestamptz, actions text[], state text, subject text, source text, content text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    t bigint := agent_memory._enter('auditor', tenant);
    present timestamptz := clock_timestamp() + '1 day';
BEGIN
    since := coalesce(since, least(until, statement_timestamp()) - interval '1 day');
    IF since > until THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('since (%s) is later than until (%s)', since, until), HINT = 'Swap them.';
    END IF;
    RETURN QUERY
        SELECT c.memory_id,
               CASE WHEN c.actions && '{expire,erase}' THEN 'vanished'
                    WHEN c.actions && '{remember,share,import}' THEN 'appeared'
                    ELSE 'changed' END,
               c.at, c.actions, coalesce(m.state, 'gone'), c.subject, c.source, m.content
        FROM (SELECT e.memory_id, max(e.at) AS at, array_agg(e.action COLLATE "default" ORDER BY e.id) AS actions,
                     min(e.subject) AS subject, min(e.source) AS source
              FROM agent_memory.write_event e
              WHERE e.tenant_id = t AND e.memory_id IS NOT NULL AND e.action NOT IN ('repeat', 'embed')
                AND e.id >= agent_memory._first_id(greatest(least(since, present), 'epoch'))
                AND e.id < agent_memory._first_id(greatest(least(until, present), 'epoch'))
              GROUP BY e.memory_id) c
        LEFT JOIN LATERAL (SELECT * FROM agent_memory.memories m WHERE m.id = c.memory_id OFFSET 0) m ON true
        ORDER BY c.at, c.memory_id;
END
$$;
