-- For review/search.sql.

-- `texts` are searched by their words, and `names` whole, each at its place. NULLs have no key.
CREATE FUNCTION agent_memory._search_keys(tenant_id bigint, texts text[], names text[])
RETURNS integer[] LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'search_keys_wrapper';

CREATE FUNCTION agent_memory._has_words(words text, content text, key text, source_ref text)
RETURNS boolean LANGUAGE c IMMUTABLE PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'has_words_wrapper';
