-- Locking memories in order to change them.

-- Locks those of these memories that exist, and gives their ids. In the order of ids, as every writer locks.
CREATE FUNCTION agent_memory._lock_memories(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT m.id FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = ANY (ids) ORDER BY m.id FOR UPDATE);
END
$$;
