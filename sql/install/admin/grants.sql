-- Who has which access to a tenant.

-- Checks the arguments of grant_access and revoke_access, and gives the row that they mean.
CREATE FUNCTION agent_memory._named_grant(role text, access text, tenant text, all_tenants boolean)
RETURNS agent_memory.access_grant LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee regrole;
BEGIN
    PERFORM agent_memory._require_admin();
    IF (tenant IS NULL) <> (all_tenants IS TRUE) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a grant is either for one tenant or for all', HINT = 'Pass tenant => ... or all_tenants => true.';
    END IF;
    IF agent_memory._checked('access', access, true) <> ALL (agent_memory._kinds_of_access()) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown access "%s"', access),
            HINT = format('Choose one of: %s.', array_to_string(agent_memory._kinds_of_access(), ', '));
    END IF;
    PERFORM agent_memory._checked('role', role, true);
    SELECT r.oid INTO grantee FROM pg_roles r WHERE r.rolname::text = role;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('role "%s" does not exist', role), HINT = 'Create it with CREATE ROLE, and pass its exact name.';
    END IF;
    RETURN ROW(CASE WHEN all_tenants THEN 0 ELSE agent_memory._lock_tenant_row(tenant) END, grantee, agent_memory._cluster(),
               access, role);
END
$$;

CREATE FUNCTION agent_memory.grant_access(role text, access text, tenant text DEFAULT NULL, all_tenants boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO agent_memory.access_grant SELECT * FROM agent_memory._named_grant(role, access, tenant, all_tenants)
    ON CONFLICT ON CONSTRAINT access_grant_pkey DO UPDATE SET cluster = excluded.cluster, role_name = excluded.role_name;
END
$$;

CREATE FUNCTION agent_memory.revoke_access(role text, access text, tenant text DEFAULT NULL, all_tenants boolean DEFAULT false)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named agent_memory.access_grant := agent_memory._named_grant(role, access, tenant, all_tenants);
    revoked boolean;
BEGIN
    DELETE FROM agent_memory.access_grant g
    WHERE g.tenant_id = named.tenant_id AND g.role = named.role AND g.access = named.access;
    revoked := FOUND;
    IF NOT all_tenants AND access = ANY (agent_memory._access_of(named.role, named.tenant_id)) THEN
        RAISE WARNING USING
            MESSAGE = format('role "%s" still has %s access to tenant "%s"', role, access, tenant),
            HINT = 'It comes from a grant for all tenants, or from a role that it inherits from.';
    END IF;
    RETURN revoked;
END
$$;

-- Drops the grants of roles that are gone, and follows renames, so that a dump names only roles that exist.
CREATE FUNCTION agent_memory._tidy_grants()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here bigint := agent_memory._cluster();
BEGIN
    DELETE FROM agent_memory.access_grant g
    WHERE NOT EXISTS (SELECT FROM pg_roles r WHERE r.oid = g.role AND (g.cluster = here OR r.rolname::text = g.role_name));
    UPDATE agent_memory.access_grant g SET cluster = here, role_name = r.rolname
    FROM pg_roles r WHERE r.oid = g.role AND (g.cluster <> here OR r.rolname::text <> g.role_name);
END
$$;
