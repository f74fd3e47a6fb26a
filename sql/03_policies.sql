-- Who sees which memories. The policies on the other tables are in 99_privileges.sql.

-- Rule 5. Every name in it is qualified, so it needs no search path and the planner can inline it.
CREATE FUNCTION agent_memory._unexpired(expires_at timestamptz)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
AS $$ SELECT $1 IS NULL OR $1 OPERATOR(pg_catalog.>) pg_catalog.statement_timestamp() $$;

-- What reviewers can read: evidence outlasts its expiry.
CREATE FUNCTION agent_memory._reviewable(expires_at timestamptz, blocked boolean, open_incidents integer)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
AS $$ SELECT agent_memory._unexpired($1) OR $2 OR $3 OPERATOR(pg_catalog.>) 0 $$;

CREATE POLICY visibility ON agent_memory.memory_row TO agent_memory_owner
USING (
    tenant_id = agent_memory._scope_tenant()
    AND CASE agent_memory._scope_kind()
        WHEN 'm' THEN true
        WHEN 'r' THEN agent_memory._reviewable(expires_at, blocked, open_incidents)
        ELSE NOT (forgotten OR superseded OR blocked) AND agent_memory._unexpired(expires_at)
            AND CASE WHEN subject IS NULL THEN trusted
                     ELSE subject = agent_memory._scope_subject() AND (trusted OR agent_memory._scope_kind() = 's') END
    END)
WITH CHECK (tenant_id = agent_memory._scope_tenant());

-- These describe tenants and hold none of their data.
CREATE POLICY catalog ON agent_memory.tenant TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.source TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.access_grant TO agent_memory_owner USING (true);
CREATE POLICY catalog ON agent_memory.reaper_run TO agent_memory_owner USING (true);
