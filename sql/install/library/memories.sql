-- The rules about memories that have their home in Rust.

-- An id that sorts by `at`. Without it, by now, and after every id that this backend made before.
CREATE FUNCTION agent_memory._new_id(at timestamptz DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'new_id_wrapper';

CREATE FUNCTION agent_memory._id_time(id uuid)
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'id_time_wrapper';

-- Sorts before every id made at or after `at`, and after all earlier ones.
CREATE FUNCTION agent_memory._first_id(at timestamptz)
RETURNS uuid LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'first_id_wrapper';

-- start + ttl, or NULL for ever, which a ttl of 1000 years or more means. Raises unless ttl is positive.
CREATE FUNCTION agent_memory._expiry(start timestamptz, ttl interval)
RETURNS timestamptz LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'expiry_of_wrapper';

-- Whether the context's session, or without one any session of its subject, has read untrusted input.
CREATE FUNCTION agent_memory._observed()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'context_is_observed_wrapper';

-- The children of these memories as committed by now, whatever the transaction's snapshot.
CREATE FUNCTION agent_memory._latest_children(tenant_id bigint, ids uuid[])
RETURNS uuid[] LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'latest_children_wrapper';

-- The recall records in the spool, of one tenant or of all. Some may be loaded already. For the worker,
-- `file` names one closed file.
CREATE FUNCTION agent_memory._spooled_recalls(of_tenant bigint, file text DEFAULT NULL)
RETURNS TABLE (tenant_id bigint, id uuid, at timestamptz, actor text, access text, subject text, session text,
               mode text, k integer, filter jsonb, sources text[], since timestamptz, until timestamptz, ids uuid[])
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'spooled_recalls_wrapper';

CREATE FUNCTION agent_memory._repeat_hash(subject text, content text, metadata jsonb, derived_from uuid[])
RETURNS bigint LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'repeat_hash_of_wrapper';

-- Rule 5. Every name in it is qualified, so it needs no search path and the planner can inline it.
CREATE FUNCTION agent_memory._unexpired(expires_at timestamptz)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
AS $$ SELECT $1 IS NULL OR $1 OPERATOR(pg_catalog.>) pg_catalog.statement_timestamp() $$;

-- The shortest ttl or retention that means for ever.
CREATE FUNCTION agent_memory._for_ever()
RETURNS interval LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'for_ever_wrapper';

-- How long a source's memories last in a tenant (0 for all tenants). Raises if it is unknown.
CREATE FUNCTION agent_memory._source_ttl(tenant_id bigint, name text)
RETURNS interval LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'source_ttl_wrapper';

-- NULL if it is unknown.
CREATE FUNCTION agent_memory._source_max_ttl(tenant_id bigint, name text)
RETURNS interval LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'source_max_ttl_wrapper';

-- Rule 6: a version is superseded by a later one whose _version_rank reaches its _rank_to_supersede.
CREATE FUNCTION agent_memory._version_rank(trusted boolean)
RETURNS smallint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'version_rank_wrapper';

CREATE FUNCTION agent_memory._rank_to_supersede(trusted boolean, source text)
RETURNS smallint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rank_to_supersede_wrapper';

-- Rule 3: the reason for which only a reviewer may trust such a memory, if there is one.
CREATE FUNCTION agent_memory._overruled_because(tenant_id bigint, subject text, content text, key text, source text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'overruled_because_wrapper';

-- These memories in this order, as far as the policy shows them. Each column is memory_row's of that name.
CREATE FUNCTION agent_memory._as_memories(tenant_id bigint, ids uuid[])
RETURNS SETOF agent_memory.memory LANGUAGE c AS 'MODULE_PATHNAME', 'as_memories_wrapper';
