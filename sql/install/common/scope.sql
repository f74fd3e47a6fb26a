-- The scope is what the policies show. It follows from the context, unless a function has opened another:
--
--     DECLARE scope agent_memory._scope := agent_memory._maintenance_scope(t);
--
-- That scope lasts until the variable is assigned again, or its function returns or fails. A result that is not
-- assigned to a variable opens nothing.

-- Every row of a tenant.
CREATE FUNCTION agent_memory._maintenance_scope(tenant_id bigint)
RETURNS agent_memory._scope LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'maintenance_scope_wrapper';

-- The caller's scope for changes. For a reviewer that is the tenant. For others it is their subject's rows in any
-- state, and the shared memories to read.
CREATE FUNCTION agent_memory._write_scope()
RETURNS agent_memory._scope LANGUAGE c AS 'MODULE_PATHNAME', 'write_scope_wrapper';

-- What an agent of this subject is shown or, `with_held`, a sandbox.
CREATE FUNCTION agent_memory._reader_scope(tenant_id bigint, subject text, with_held boolean)
RETURNS agent_memory._scope LANGUAGE c AS 'MODULE_PATHNAME', 'reader_scope_wrapper';

CREATE FUNCTION agent_memory._scope_tenant()
RETURNS bigint LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_tenant_wrapper';

-- reader, writer, review or maintenance.
CREATE FUNCTION agent_memory._scope_kind()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_kind_wrapper';

-- Whether the scope is this subject's, or the whole tenant's.
CREATE FUNCTION agent_memory._scope_covers(subject text)
RETURNS boolean LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_covers_wrapper';

-- Whether a reader also gets memories that are held, superseded or forgotten.
CREATE FUNCTION agent_memory._scope_shows(state text)
RETURNS boolean LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_shows_wrapper';
