-- Checking and rebuilding a tenant's search index.

CREATE FUNCTION agent_memory.verify_index(tenant text)
RETURNS TABLE (subject text, id uuid, problem text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    RETURN QUERY SELECT * FROM agent_memory._index_verify(t);
END
$$;

CREATE FUNCTION agent_memory.rebuild_index(tenant text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    RETURN agent_memory._index_rebuild(t);
END
$$;
