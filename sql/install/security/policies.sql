-- Who sees and changes which rows. adopt.sql gives every table that has no policy here the usual one.

CREATE POLICY visibility ON agent_memory.memory_row TO agent_memory_owner
USING (
    tenant_id = agent_memory._scope_tenant()
    AND CASE agent_memory._scope_kind()
        WHEN 'maintenance' THEN true
        WHEN 'review' THEN evidence OR agent_memory._unexpired(expires_at)
        WHEN 'writer' THEN subject IS NULL OR agent_memory._scope_covers(subject)
        ELSE agent_memory._unexpired(expires_at)
            AND CASE WHEN subject IS NULL THEN trusted
                     ELSE agent_memory._scope_covers(subject) AND (trusted OR agent_memory._scope_shows('held')) END
            AND (NOT hidden OR NOT blocked AND agent_memory._scope_shows(
                CASE WHEN forgotten THEN 'forgotten' WHEN forgotten_by IS NULL THEN 'superseded' END))
    END)
WITH CHECK (tenant_id = agent_memory._scope_tenant() AND agent_memory._scope_covers(subject));

-- These describe tenants and hold none of their data.
CREATE POLICY catalog ON agent_memory.tenant TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.source TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.access_grant TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.reaper_run TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.tenant_count TO agent_memory_owner USING (true);
