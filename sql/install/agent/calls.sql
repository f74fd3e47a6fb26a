-- The agent's interface.

CREATE FUNCTION agent_memory.set_context(tenant text, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'set_context_wrapper';

CREATE FUNCTION agent_memory.current_tenant()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'current_tenant_wrapper';

CREATE FUNCTION agent_memory.current_subject()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'current_subject_wrapper';

CREATE FUNCTION agent_memory.current_session()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'current_session_wrapper';

CREATE FUNCTION agent_memory.remember(
    content text, source text, source_ref text DEFAULT NULL, embedding double precision[] DEFAULT NULL,
    key text DEFAULT NULL, metadata jsonb DEFAULT NULL, ttl interval DEFAULT NULL, derived_from uuid[] DEFAULT NULL,
    tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL,
    occurred_at timestamptz DEFAULT NULL, model text DEFAULT NULL)
RETURNS agent_memory.memory LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'remember_wrapper';

CREATE FUNCTION agent_memory.remember_messages(
    messages jsonb, ttl interval DEFAULT NULL, model text DEFAULT NULL,
    tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE c ROWS 2 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'remember_messages_wrapper';

CREATE FUNCTION agent_memory.new_turns(
    messages jsonb, tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS TABLE (place integer, content text) LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME', 'new_turns_wrapper';

CREATE FUNCTION agent_memory.recall(
    query text DEFAULT NULL, embedding double precision[] DEFAULT NULL, k integer DEFAULT 10,
    filter jsonb DEFAULT NULL, sources text[] DEFAULT NULL, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL,
    model text DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE c ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'recall_wrapper';

CREATE FUNCTION agent_memory.list(
    ids uuid[] DEFAULT NULL, key text DEFAULT NULL, key_prefix text DEFAULT NULL, filter jsonb DEFAULT NULL,
    k integer DEFAULT 100, before uuid DEFAULT NULL,
    tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, versions boolean DEFAULT false,
    expires_before timestamptz DEFAULT NULL, forgotten boolean DEFAULT false)
RETURNS SETOF agent_memory.memory LANGUAGE c ROWS 100 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'list_wrapper';

CREATE FUNCTION agent_memory.observe(
    source text, source_ref text DEFAULT NULL,
    tenant text DEFAULT NULL, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'observe_wrapper';

CREATE FUNCTION agent_memory.unpack_embedding(bytes bytea)
RETURNS double precision[] LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'unpack_embedding_wrapper';

CREATE FUNCTION agent_memory._prompt_block_add(internal, agent_memory.memory)
RETURNS internal LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'prompt_block_add_wrapper';

CREATE FUNCTION agent_memory._prompt_block_fit(internal, agent_memory.memory, integer)
RETURNS internal LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'prompt_block_fit_wrapper';

CREATE FUNCTION agent_memory._prompt_block_close(internal)
RETURNS text LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'prompt_block_close_wrapper';

CREATE AGGREGATE agent_memory.prompt_block(memory agent_memory.memory) (
    SFUNC = agent_memory._prompt_block_add, STYPE = internal, FINALFUNC = agent_memory._prompt_block_close);

CREATE AGGREGATE agent_memory.prompt_block(memory agent_memory.memory, max_chars integer) (
    SFUNC = agent_memory._prompt_block_fit, STYPE = internal, FINALFUNC = agent_memory._prompt_block_close);
