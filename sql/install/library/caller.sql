-- Who is calling, and what they may do.

-- Sets or checks the context, and that the caller has this access, such as 'agent or self_service' ('auditor'
-- admits reviewers). Gives the tenant's id.
CREATE FUNCTION agent_memory._enter(access text, tenant text, subject text DEFAULT NULL, session text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'enter_wrapper';

-- For views: raises unless a reviewer or an auditor has set the context. Gives the tenant's id.
CREATE FUNCTION agent_memory._audited_tenant()
RETURNS bigint LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'audited_tenant_wrapper';

CREATE FUNCTION agent_memory._require_admin()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'require_admin_wrapper';

-- _require_admin, and gives the id of the tenant of that name, which cannot then be dropped. With `exclusive`, waits
-- until the tenant's writers are done, and keeps new ones out.
CREATE FUNCTION agent_memory._administer(tenant text, exclusive boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'administer_wrapper';

-- The role after SET ROLE, which current_user is not inside a definer function.
CREATE FUNCTION agent_memory._caller()
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'caller_name_wrapper';

-- The kinds of access that a role has to a tenant, its own and inherited.
CREATE FUNCTION agent_memory._access_of(role regrole, tenant_id bigint)
RETURNS text[] LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'access_of_wrapper';

CREATE FUNCTION agent_memory._cluster()
RETURNS bigint LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'cluster_id_wrapper';

-- The access of the caller that set the context.
CREATE FUNCTION agent_memory._access()
RETURNS text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'context_access_wrapper';

CREATE FUNCTION agent_memory._kinds_of_access()
RETURNS text[] LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'kinds_of_access_wrapper';

-- Loads the library, which fails with a hint unless it is preloaded.
SELECT agent_memory._cluster();
