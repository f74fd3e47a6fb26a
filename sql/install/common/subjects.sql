-- One subject's rows, in time that does not grow with the tenant. The planner keeps no statistics on subjects, and takes
-- a new tenant for a tiny one. With sorting off, a range and an order leave it only the index that starts with the subject.

CREATE FUNCTION agent_memory._memories_of(t bigint, subject text)
RETURNS SETOF agent_memory.memory_row LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
    SELECT * FROM agent_memory.memory_row r WHERE r.tenant_id = t AND r.subject BETWEEN $2 AND $2 ORDER BY r.subject
$$;

CREATE FUNCTION agent_memory._writes_of(t bigint, subject text)
RETURNS SETOF agent_memory.write_event LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
    SELECT * FROM agent_memory.write_event r WHERE r.tenant_id = t AND r.subject BETWEEN $2 AND $2 ORDER BY r.subject
$$;

CREATE FUNCTION agent_memory._recalls_of(t bigint, subject text)
RETURNS SETOF agent_memory.recall_event LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
    SELECT * FROM agent_memory.recall_event r WHERE r.tenant_id = t AND r.subject BETWEEN $2 AND $2 ORDER BY r.subject
$$;
