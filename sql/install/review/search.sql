-- A reviewer's search of the whole tenant.
--
-- The index that recall uses is split by subject and leaves out what agents cannot see, so this has one of its own.

-- @> for keys. Under row security only a leakproof operator can use an index.
CREATE FUNCTION agent_memory._keys_contain(integer[], integer[])
RETURNS boolean LANGUAGE internal IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE AS 'arraycontains';

-- Operators have no IF NOT EXISTS, which an update needs.
DO $$
BEGIN
    IF to_regoperator('agent_memory.@@>(integer[], integer[])') IS NOT NULL THEN
        RETURN;
    END IF;
    CREATE OPERATOR agent_memory.@@> (
        LEFTARG = integer[], RIGHTARG = integer[], FUNCTION = agent_memory._keys_contain,
        RESTRICT = contsel, JOIN = contjoinsel);

    CREATE OPERATOR CLASS agent_memory.keys_ops FOR TYPE integer[] USING gin AS
        OPERATOR 2 agent_memory.@@>,
        FUNCTION 1 btint4cmp(integer, integer),
        FUNCTION 2 ginarrayextract(anyarray, internal, internal),
        FUNCTION 3 ginqueryarrayextract(anyarray, internal, smallint, internal, internal, internal, internal),
        FUNCTION 4 ginarrayconsistent(internal, smallint, anyarray, integer, internal, internal, internal, internal),
        FUNCTION 6 ginarraytriconsistent(internal, smallint, anyarray, integer, internal, internal, internal),
        STORAGE integer;
END
$$;

-- An index cannot know the time, so a memory that an incident would keep past its expiry has that key beforehand.
-- A write only appends to the index's pending list, which the worker merges.
CREATE INDEX memory_row_search ON agent_memory.memory_row USING gin (
    agent_memory._search_keys(tenant_id, ARRAY[content, key, source_ref], ARRAY[
        CASE WHEN subject IS NULL THEN '' ELSE subject END, session, source, written_by,
        agent_memory._state(quarantined, blocked, false, forgotten, superseded, trusted),
        CASE WHEN open_incidents > 0 THEN 'expired' END])
    agent_memory.keys_ops);

CREATE FUNCTION agent_memory.search_memories(
    words text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL, source text DEFAULT NULL,
    written_by text DEFAULT NULL, state text DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    shared boolean DEFAULT false, k integer DEFAULT 50, before uuid DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (memory agent_memory.memories, total integer, total_is_exact boolean)
LANGUAGE plpgsql STABLE ROWS 50 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off SET work_mem = '64MB' AS $$
#variable_conflict use_variable
DECLARE
    -- Counting further would take time in proportion to the tenant.
    most_counted CONSTANT integer := 10000;
    -- Where more than that match, the page is most likely among this many of the newest memories.
    newest CONSTANT integer := 20000;
    states CONSTANT text[] := '{quarantined,blocked,expired,forgotten,superseded,held,trusted}';
    t bigint := agent_memory._enter('auditor', tenant);
    future timestamptz := clock_timestamp() + '1 day';
    first_id uuid := agent_memory._first_id(greatest(least(coalesce(since, 'epoch'), future), 'epoch'));
    end_id uuid := agent_memory._first_id(greatest(least(until, future), 'epoch'));
    wanted integer[];
    page uuid[];
BEGIN
    PERFORM agent_memory._checked('query', words), agent_memory._checked('subject', subject),
            agent_memory._checked('session', session), agent_memory._checked('source', source),
            agent_memory._checked('written_by', written_by), agent_memory._checked_k(k);
    IF state <> ALL (states) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('there is no state "%s"', left(state, 100)), HINT = format('Use one of %s.', array_to_string(states, ', '));
    END IF;
    wanted := agent_memory._search_keys(t, ARRAY[words], ARRAY[
        CASE WHEN shared THEN '' ELSE subject END, session, source, written_by,
        nullif(state, 'expired'), CASE WHEN state = 'expired' THEN state END]);
    before := least(before, end_id);

    -- OFFSET 0 keeps the planner from walking the whole tenant in order for a few matches.
    WITH matching AS NOT MATERIALIZED (
        SELECT m.id FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND m.id >= first_id AND m.id < end_id
          -- The index's expression, to the letter. Keys can collide, so the conditions after it decide.
          AND (wanted = '{}' OR agent_memory._search_keys(m.tenant_id, ARRAY[m.content, m.key, m.source_ref], ARRAY[
                  CASE WHEN m.subject IS NULL THEN '' ELSE m.subject END, m.session, m.source, m.written_by,
                  agent_memory._state(m.quarantined, m.blocked, false, m.forgotten, m.superseded, m.trusted),
                  CASE WHEN m.open_incidents > 0 THEN 'expired' END]) OPERATOR(agent_memory.@@>) wanted)
          AND (words IS NULL OR agent_memory._has_words(words, m.content, m.key, m.source_ref))
          AND (subject IS NULL OR m.subject = subject) AND (shared IS NOT TRUE OR m.subject IS NULL)
          AND (session IS NULL OR m.session = session) AND (source IS NULL OR m.source = source)
          AND (written_by IS NULL OR m.written_by = written_by)
          AND (state IS NULL OR state = agent_memory._state(
                  m.quarantined, m.blocked, NOT agent_memory._unexpired(m.expires_at), m.forgotten, m.superseded, m.trusted))),
    counted AS MATERIALIZED (SELECT id FROM matching LIMIT most_counted + 1),
    -- Finding where the newest begin takes longer than a search with few matches, so it runs only if this does.
    -- Under row security a bare coalesce could not bound the index scan.
    recent AS MATERIALIZED (
        SELECT id FROM (
            SELECT id FROM matching WHERE id < before AND id >= (SELECT coalesce((
                SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id < before
                ORDER BY m.id DESC OFFSET newest LIMIT 1), first_id)) OFFSET 0) m
        ORDER BY id DESC LIMIT k)
    SELECT least(c.found, most_counted), c.found <= most_counted,
           CASE WHEN c.found <= most_counted THEN ARRAY(SELECT id FROM counted WHERE id < before ORDER BY id DESC LIMIT k)
                WHEN (SELECT count(*) FROM recent) = k THEN ARRAY(SELECT id FROM recent)
                ELSE ARRAY(SELECT id FROM (SELECT id FROM matching WHERE id < before OFFSET 0) m ORDER BY id DESC LIMIT k) END
    INTO total, total_is_exact, page FROM (SELECT count(*) FROM counted) c (found);

    RETURN QUERY
        SELECT m::agent_memory.memories, total, total_is_exact
        FROM unnest(page) p (id), LATERAL (SELECT * FROM agent_memory.memories m WHERE m.id = p.id OFFSET 0) m
        ORDER BY p.id DESC;
END
$$;
