-- The search index, as SQL uses it.

-- recall for any audience, without some memories, and off the record.
CREATE FUNCTION agent_memory._search(
    query text, embedding double precision[], k integer, filter jsonb, sources text[], since timestamptz,
    until timestamptz, tenant_id bigint, subject text, with_held boolean DEFAULT false, left_out uuid[] DEFAULT NULL)
RETURNS SETOF agent_memory.memory LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'search_off_the_record_wrapper';

-- Indexes these new memories, before the transaction commits or recalls.
CREATE FUNCTION agent_memory._index_add(tenant_id bigint, ids uuid[])
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'index_add_wrapper';

-- Has upkeep bring one audience's entries for these memories up to date.
CREATE FUNCTION agent_memory._index_stale(tenant_id bigint, subject text, trusted boolean, ids uuid[], purge boolean)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'index_stale_wrapper';

-- Takes all trace of deleted memories out of a subject's index now (NULL: the shared one). Where that means
-- rebuilding more than `budget` memories, leaves it to upkeep. Gives what is left of the budget.
CREATE FUNCTION agent_memory._index_purge(tenant_id bigint, subject text, budget bigint DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'index_purge_wrapper';

-- Deletes a subject's index (NULL: the whole tenant's).
CREATE FUNCTION agent_memory._index_drop(tenant_id bigint, subject text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'index_drop_wrapper';

CREATE FUNCTION agent_memory._index_rebuild(tenant_id bigint)
RETURNS bigint LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'index_rebuild_wrapper';

CREATE FUNCTION agent_memory._index_verify(tenant_id bigint)
RETURNS TABLE (subject text, id uuid, problem text) LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'index_verify_wrapper';

CREATE FUNCTION agent_memory._index_stamp()
RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'index_stamp_wrapper';

-- Does the tenant's chores now. Says whether there were any, for which it keeps a lock.
CREATE FUNCTION agent_memory._index_upkeep(tenant_id bigint)
RETURNS boolean LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'index_upkeep_wrapper';
