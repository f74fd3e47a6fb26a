-- The scope is what the policies show. It follows from the context, unless a function has opened another:
--
--     DECLARE scope agent_memory._scope := agent_memory._maintenance_scope(t);
--
-- That scope lasts until the variable is assigned again, or its function returns or fails. A result that is not
-- assigned to a variable opens nothing.

-- Every row of a tenant.
CREATE FUNCTION agent_memory._maintenance_scope(tenant_id bigint)
RETURNS agent_memory._scope LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'maintenance_scope_wrapper';

-- One subject's rows in any state, to read and to change, and the shared memories to read.
CREATE FUNCTION agent_memory._writer_scope(tenant_id bigint, subject text)
RETURNS agent_memory._scope LANGUAGE c AS 'MODULE_PATHNAME', 'writer_scope_wrapper';

-- What an agent of this subject is shown or, `with_held`, a sandbox.
CREATE FUNCTION agent_memory._reader_scope(tenant_id bigint, subject text, with_held boolean)
RETURNS agent_memory._scope LANGUAGE c AS 'MODULE_PATHNAME', 'reader_scope_wrapper';

CREATE FUNCTION agent_memory._scope_tenant()
RETURNS bigint LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_tenant_wrapper';

-- reader, reader_with_held, writer, review or maintenance.
CREATE FUNCTION agent_memory._scope_kind()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_kind_wrapper';

-- Whether the scope is this subject's, or the whole tenant's.
CREATE FUNCTION agent_memory._scope_covers(subject text)
RETURNS boolean LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scope_covers_wrapper';
