-- Logical replication: being a subscriber, and the set-ups that cannot work.

-- A subscriber's rows, the index's too, are the publisher's. A change made here would conflict with one that arrives.
CREATE FUNCTION agent_memory._is_subscriber()
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srrelid = 'agent_memory.memory_row'::regclass)
$$;

-- Every installation has its own reaper's row and built-in sources, so the publisher's would be duplicates.
CREATE FUNCTION agent_memory._skip_row()
RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NULL;
END
$$;

CREATE TRIGGER keep_own_row BEFORE INSERT OR UPDATE ON agent_memory.reaper_run
FOR EACH ROW EXECUTE FUNCTION agent_memory._skip_row();
ALTER TABLE agent_memory.reaper_run ENABLE REPLICA TRIGGER keep_own_row;

CREATE TRIGGER keep_own_row BEFORE INSERT OR UPDATE ON agent_memory.source
FOR EACH ROW WHEN (NEW.tenant_id < 0) EXECUTE FUNCTION agent_memory._skip_row();
ALTER TABLE agent_memory.source ENABLE REPLICA TRIGGER keep_own_row;
