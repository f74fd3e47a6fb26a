-- Where a memory came from, and which others came from there too.

-- A shared copy is followed back to its original, or to the write log once the original has expired.
CREATE FUNCTION agent_memory._origin(
    m agent_memory.memory_row, OUT original uuid, OUT author text, OUT session text, OUT source_ref text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF m.subject IS NOT NULL OR cardinality(m.derived_from) IS DISTINCT FROM 1 THEN
        author := m.subject;
        session := m.session;
        source_ref := m.source_ref;
        RETURN;
    END IF;
    original := m.derived_from[1];
    SELECT o.subject, o.session, coalesce(m.source_ref, o.source_ref) INTO author, session, source_ref
    FROM agent_memory.memory_row o WHERE o.tenant_id = m.tenant_id AND o.id = original;
    IF NOT FOUND THEN
        SELECT w.subject, w.session INTO author, session FROM agent_memory.write_event w
        WHERE w.tenant_id = m.tenant_id AND w.memory_id = original AND w.action IN ('remember', 'import');
    END IF;
END
$$;

-- Everything that the incident's subject could be shown, and the incident's context whatever became of it.
CREATE FUNCTION agent_memory._audience(i agent_memory.incident, but uuid[] DEFAULT '{}')
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    scope agent_memory._scope := agent_memory._reader_scope(i.tenant_id, i.subject, i.with_held);
BEGIN
    -- The policy decides. The conditions here only lead to the index.
    RETURN ARRAY(
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = i.tenant_id AND NOT m.hidden AND (m.subject IS NULL OR m.subject = i.subject)
          AND m.id <> ALL (but || i.context)
        UNION ALL
        SELECT c.id FROM unnest(i.context) c (id) WHERE c.id <> ALL (but));
END
$$;

-- The memories of the whole tenant that share an origin or a lineage with this one.
CREATE FUNCTION agent_memory._relatives(m agent_memory.memory_row)
RETURNS TABLE (kind text, id uuid) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    t bigint := m.tenant_id;
    origin record := agent_memory._origin(m);
BEGIN
    RETURN QUERY
    WITH authored (id, session) AS (
        SELECT o.id, o.session FROM agent_memory.memory_row o WHERE o.tenant_id = t AND o.subject = origin.author
        UNION ALL
        SELECT c.id, (SELECT (agent_memory._origin(copy)).session FROM agent_memory.memory_row copy
                      WHERE copy.tenant_id = t AND copy.id = c.id)
        FROM agent_memory.shared_copy c WHERE c.tenant_id = t AND c.subject = origin.author)
    SELECT 'author', a.id FROM authored a
    UNION ALL
    SELECT 'session', a.id FROM authored a WHERE a.session = origin.session
    UNION ALL
    SELECT 'source_ref', unnest(o.id || ARRAY(
        SELECT c.id FROM agent_memory.shared_copy c WHERE c.tenant_id = t AND c.subject = o.subject AND c.original = o.id))
    FROM agent_memory.memory_row o WHERE o.tenant_id = t AND o.source_ref = origin.source_ref
    UNION ALL
    SELECT 'lineage', unnest(agent_memory._kin(t, agent_memory._kin(t, ARRAY[m.id], upward => true), upward => false));
END
$$;

-- The memories that have the phrase which this one shares with the latest other culprits, of this incident
-- or of another that is open. Accounts are cheap for an attacker, and a new wording for each record is less so.
CREATE FUNCTION agent_memory._same_phrase(i agent_memory.incident, memory uuid, culprits uuid[])
RETURNS SETOF uuid LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    t bigint := i.tenant_id;
    culprits_compared constant integer := 8;
    phrase text;
BEGIN
    culprits := culprits || ARRAY(
        SELECT f.memory FROM agent_memory.incident_finding f
        WHERE f.tenant_id = t AND f.reason = 'replay'
          AND f.incident_id = ANY (array_remove(agent_memory._chosen_incidents(t, NULL), i.id))
        ORDER BY f.incident_id DESC, f.memory);
    SELECT agent_memory._shared_phrase(m.content, ARRAY(
        SELECT other.content FROM agent_memory._as_memories(t, (array_remove(culprits, memory))[:culprits_compared]) other))
    INTO phrase FROM agent_memory._as_memories(t, ARRAY[memory]) m;
    RETURN QUERY
    SELECT m.id FROM agent_memory.memory_row m
    WHERE phrase IS NOT NULL AND m.tenant_id = t AND (m.subject IS NULL OR m.subject = i.subject)
      AND NOT m.hidden AND strpos(m.content, phrase) > 0;
END
$$;

-- A memory's groups, which are worked out once for an incident. `culprits` are those found before it, latest first.
CREATE FUNCTION agent_memory._groups(i agent_memory.incident, memory uuid, culprits uuid[] DEFAULT '{}')
RETURNS SETOF agent_memory.incident_group LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    kinds constant text[] := ARRAY['other_incident', 'phrase', 'author', 'source_ref', 'session', 'lineage', 'near_duplicate'];
    t bigint := i.tenant_id;
    near_duplicate_similarity constant double precision := 0.9;
    -- A group that is this share of the audience is broad.
    broad_share constant double precision := 2.0 / 3;
    samples_each constant integer := 16;
    max_k constant integer := 1000;
    audience uuid[];
    own boolean;
BEGIN
    IF NOT EXISTS (
        SELECT FROM agent_memory.incident_group g WHERE g.tenant_id = t AND g.incident_id = i.id AND g.memory = memory
        HAVING count(*) = cardinality(kinds))
    THEN
        audience := agent_memory._audience(i);
        own := EXISTS (SELECT FROM agent_memory.memory_row m, agent_memory._origin(m) o
                       WHERE m.tenant_id = t AND m.id = memory AND o.author = i.subject);
        WITH related AS (
            SELECT r.kind, r.id FROM agent_memory.memory_row m, agent_memory._relatives(m) r
            WHERE m.tenant_id = t AND m.id = memory
            UNION ALL
            -- If they do this harm too, a few replays take over all that the other audits have found.
            SELECT 'other_incident', f.memory FROM agent_memory.incident_finding f
            WHERE f.tenant_id = t AND f.convicted
              AND f.incident_id = ANY (array_remove(agent_memory._chosen_incidents(t, NULL), i.id))
            UNION ALL
            SELECT 'phrase', agent_memory._same_phrase(i, memory, culprits)
            UNION ALL
            SELECT 'near_duplicate', n.id FROM agent_memory._neighbours(i, memory, max_k - 1) n
            WHERE n.similarity >= near_duplicate_similarity),
        member AS (
            SELECT x.id, x.kinds,
                   -- Seeded by the query, so that a run repeats but a writer cannot aim at being passed over.
                   (SELECT hashtextextended(m.content, hashtextextended(coalesce(i.query, i.id::text), 0))
                    FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = x.id) AS lot
            -- Grouping joins the two lists in one pass, whatever the planner guesses of their sizes.
            FROM (SELECT both_lists.id, array_agg(both_lists.kind) AS kinds
                  FROM (SELECT * FROM related UNION ALL SELECT 'audience', unnest(audience)) both_lists
                  GROUP BY both_lists.id) x
            WHERE 'audience' = ANY (x.kinds) AND cardinality(x.kinds) > 1 AND x.id <> memory),
        grouped AS (
            SELECT k.kind, coalesce(array_agg(x.id ORDER BY x.lot, x.id) FILTER (WHERE x.id IS NOT NULL), '{}') AS members,
                   -- One bad session must not convict its author's others.
                   (array_agg(x.id ORDER BY x.lot, x.id)
                        FILTER (WHERE k.kind <> 'author' AND x.id IS NOT NULL OR 'session' <> ALL (x.kinds)))[:samples_each]
                       AS picks
            FROM unnest(kinds) k (kind) LEFT JOIN member x ON k.kind = ANY (x.kinds) GROUP BY k.kind),
        -- The picks that the incident's search can return, with its filter and its words.
        reach AS MATERIALIZED (
            SELECT i.context || agent_memory._search_again(i, max_k, ARRAY(
                SELECT unnest(audience) EXCEPT SELECT unnest(g.picks) FROM grouped g)) AS ids)
        INSERT INTO agent_memory.incident_group (tenant_id, incident_id, memory, kind, broad, members, samples)
        SELECT t, i.id, memory, g.kind,
               g.kind <> 'other_incident' AND cardinality(g.members) + 1 >= broad_share * cardinality(audience)
                   OR g.kind = 'author' AND own,
               g.members,
               ARRAY(SELECT CASE WHEN p.id = ANY (reach.ids) THEN p.id END FROM unnest(g.picks) p (id))
        FROM grouped g, reach
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN QUERY
    SELECT * FROM agent_memory.incident_group g WHERE g.tenant_id = t AND g.incident_id = i.id AND g.memory = memory;
END
$$;
