-- Checking what callers pass.

-- Raises if a value is past its limit or empty, and gives it back. NULL passes, unless `required`. The limit
-- follows from `what`: content, query and output; key, key_prefix, source_ref and reason; all else is a name.
CREATE FUNCTION agent_memory._checked(what text, value text, required boolean DEFAULT false)
RETURNS text LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'checked_wrapper';

CREATE FUNCTION agent_memory._checked_k(k integer)
RETURNS integer LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'checked_k_wrapper';

CREATE FUNCTION agent_memory._checked_metadata(metadata jsonb)
RETURNS jsonb LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'checked_metadata_wrapper';

-- Checks an embedding, and gives it as it is stored.
CREATE FUNCTION agent_memory._unit_vector(embedding double precision[], dimensions integer)
RETURNS real[] LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'unit_vector_wrapper';

CREATE FUNCTION agent_memory._flags(content text, tool_names text[])
RETURNS text[] LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flags_of_wrapper';

-- The longest run of `content` that it shares with the others, or with those that share any; NULL if none does.
CREATE FUNCTION agent_memory._shared_phrase(content text, others text[])
RETURNS text LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'shared_phrase_wrapper';

-- Reads an ISO 8601 time, and raises for any other.
CREATE FUNCTION agent_memory._checked_time(what text, value text)
RETURNS timestamptz LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'checked_time_wrapper';

-- Raises if the tenant has named another embedding model.
CREATE FUNCTION agent_memory._require_model(tenant_id bigint, model text)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'require_model_wrapper';
