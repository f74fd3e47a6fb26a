-- What the library offers to the SQL in this folder. Only the owner may call a function that starts with `_`,
-- except those that policies and views use, which tell the caller nothing but its own context.

-- Sets or checks the context, and that the caller has this access ('auditor' admits reviewers). Gives the tenant's id.
CREATE FUNCTION agent_memory._enter(access text, tenant text, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'am_enter';

-- For views: raises unless a reviewer or an auditor has set the context. Gives the tenant's id.
CREATE FUNCTION agent_memory._audited_tenant()
RETURNS bigint LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'am_audited_tenant';

-- Shows the policies all rows of a tenant, until the calling function returns or fails.
CREATE FUNCTION agent_memory._maintain(tenant_id bigint)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'am_maintain';

CREATE FUNCTION agent_memory._require_admin()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'am_require_admin';

-- _require_admin, then _maintain for the tenant of that name. With `exclusive`, waits until the tenant's
-- writers are done, and keeps new ones out. Gives the tenant's id.
CREATE FUNCTION agent_memory._administer(tenant text, exclusive boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'am_administer';

CREATE FUNCTION agent_memory._scope_tenant()
RETURNS bigint LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'am_scope_tenant';

-- 'a' agent, 's' sandbox, 'r' reviewer or auditor, 'm' maintenance.
CREATE FUNCTION agent_memory._scope_kind()
RETURNS "char" LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'am_scope_kind';

CREATE FUNCTION agent_memory._scope_subject()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'am_scope_subject';

-- The role after SET ROLE, which current_user is not inside a definer function.
CREATE FUNCTION agent_memory._caller()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'am_caller';

-- The kinds of access that a role has to a tenant, its own and inherited.
CREATE FUNCTION agent_memory._access_of(role regrole, tenant_id bigint)
RETURNS text[] LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'am_access_of';

CREATE FUNCTION agent_memory._cluster()
RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'am_cluster';

-- An id that sorts by `at`. Without it, by now, and after every id that this backend made before.
CREATE FUNCTION agent_memory._new_id(at timestamptz DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'am_new_id';

CREATE FUNCTION agent_memory._id_time(id uuid)
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'am_id_time';

-- Sorts before every id made at or after `at`, and after all earlier ones.
CREATE FUNCTION agent_memory._first_id(at timestamptz)
RETURNS uuid LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'am_first_id';

-- Raises if a value is past its limit or empty, and gives it back. NULL passes, unless `required`. The limit
-- follows from `what`: content, query and output; key, key_prefix, source_ref and reason; all else is a name.
CREATE FUNCTION agent_memory._checked(what text, value text, required boolean DEFAULT false)
RETURNS text LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'am_checked';

CREATE FUNCTION agent_memory._checked_k(k integer)
RETURNS integer LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'am_checked_k';

CREATE FUNCTION agent_memory._checked_metadata(metadata jsonb)
RETURNS jsonb LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'am_checked_metadata';

-- Checks an embedding, and gives it as it is stored.
CREATE FUNCTION agent_memory._unit_vector(embedding double precision[], dimensions integer)
RETURNS real[] LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'am_unit_vector';

CREATE FUNCTION agent_memory._cosine(unit real[], other_unit real[])
RETURNS double precision LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'am_cosine';

-- A source's settings for a tenant (0 for all tenants). Raises if it is unknown, unless `missing_ok`.
CREATE FUNCTION agent_memory._source(tenant_id bigint, name text, missing_ok boolean DEFAULT false,
                                     OUT ttl interval, OUT max_ttl interval, OUT trusted boolean)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'am_source';

-- start + ttl, or NULL for ever, which a ttl of 1000 years or more means. Raises unless ttl is positive.
CREATE FUNCTION agent_memory._expiry(start timestamptz, ttl interval)
RETURNS timestamptz LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'am_expiry';

CREATE FUNCTION agent_memory._flags(content text, tool_names text[])
RETURNS text[] LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'am_flags';

-- The longest run of `content` that it shares with the others, or with those that share any; NULL if none does.
CREATE FUNCTION agent_memory._shared_phrase(content text, others text[])
RETURNS text LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'am_shared_phrase';

-- Whether the context's session, or without one any session of its subject, has read untrusted input.
CREATE FUNCTION agent_memory._observed()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'am_observed';

-- The children of these memories as committed by now, whatever the transaction's snapshot.
CREATE FUNCTION agent_memory._latest_children(tenant_id bigint, ids uuid[])
RETURNS uuid[] LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'am_latest_children';

-- recall for any audience, without some memories, and off the record.
CREATE FUNCTION agent_memory._search(
    query text, embedding double precision[], k integer, filter jsonb, sources text[], since timestamptz,
    until timestamptz, tenant_id bigint, subject text, with_held boolean DEFAULT false, left_out uuid[] DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'am_search';

-- The recall records in the spool, of one tenant or of all. Some may be loaded already. For the worker,
-- `file` names one closed file.
CREATE FUNCTION agent_memory._spooled_recalls(of_tenant bigint, file text DEFAULT NULL)
RETURNS TABLE (tenant_id bigint, id uuid, at timestamptz, actor text, access text, subject text, session text,
               mode text, k integer, filter jsonb, sources text[], since timestamptz, until timestamptz, ids uuid[])
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'am_spooled_recalls';

-- Indexes these new memories, before the transaction commits or recalls.
CREATE FUNCTION agent_memory._index_add(tenant_id bigint, ids uuid[])
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'am_index_add';

-- Has upkeep bring one audience's entries for these memories up to date.
CREATE FUNCTION agent_memory._index_stale(tenant_id bigint, subject text, trusted boolean, ids uuid[], purge boolean)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'am_index_stale';

-- Takes all trace of deleted memories out of a subject's index now (NULL: the shared one). Where that means
-- rebuilding more than `budget` memories, leaves it to upkeep. Gives what is left of the budget.
CREATE FUNCTION agent_memory._index_purge(tenant_id bigint, subject text, budget bigint DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'am_index_purge';

-- Deletes a subject's index (NULL: the whole tenant's).
CREATE FUNCTION agent_memory._index_drop(tenant_id bigint, subject text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'am_index_drop';

CREATE FUNCTION agent_memory._index_rebuild(tenant_id bigint)
RETURNS bigint LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'am_index_rebuild';

CREATE FUNCTION agent_memory._index_verify(tenant_id bigint)
RETURNS TABLE (subject text, id uuid, problem text) LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'am_index_verify';

CREATE FUNCTION agent_memory._index_stamp()
RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'am_index_stamp';

-- Does the tenant's chores now. Says whether there were any, for which it keeps a lock.
CREATE FUNCTION agent_memory._index_upkeep(tenant_id bigint)
RETURNS boolean LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'am_index_upkeep';

-- Fails CREATE EXTENSION, with a hint, when the library is not preloaded.
CREATE FUNCTION agent_memory._require_preload()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'am_require_preload';
SELECT agent_memory._require_preload();
