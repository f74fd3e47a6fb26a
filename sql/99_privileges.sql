-- Ownership, privileges, row security and dumps, for everything that the files before this one made.

-- pg_dump --enable-row-security would otherwise write empty tables and report success.
CREATE FUNCTION agent_memory._refuse_direct_read()
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE insufficient_privilege USING
        MESSAGE = 'the tables of agent_memory cannot be read directly',
        HINT = 'Use its functions and views. For backups, use a role with BYPASSRLS and leave row_security off.';
END
$$;

DO $$
DECLARE
    object record;
    grantee text;
BEGIN
    FOR object IN
        SELECT c.oid::regclass AS name, c.relname, EXISTS (SELECT FROM pg_policy p WHERE p.polrelid = c.oid) AS has_policy
        FROM pg_class c WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'r'
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', object.name);
        IF NOT object.has_policy THEN
            EXECUTE format('CREATE POLICY tenant_only ON %s TO agent_memory_owner '
                           'USING (tenant_id = agent_memory._scope_tenant())', object.name);
        END IF;
        EXECUTE format('CREATE POLICY no_partial_dump ON %s FOR SELECT TO pg_read_all_data '
                       'USING (agent_memory._refuse_direct_read())', object.name);
        IF object.relname <> 'reaper_run' THEN
            PERFORM pg_extension_config_dump(
                object.name, CASE object.relname WHEN 'source' THEN 'WHERE tenant_id >= 0' ELSE '' END);
        END IF;
    END LOOP;

    -- The installer's default privileges, and those on a schema made beforehand, do not survive this.
    FOR object IN
        SELECT 'SCHEMA' AS kind, n.nspname::text AS name, n.nspacl AS acl, 'USAGE' AS for_everyone
        FROM pg_namespace n WHERE n.nspname = 'agent_memory'
        UNION ALL
        SELECT 'TABLE', c.oid::regclass::text, c.relacl,
               CASE WHEN c.relkind = 'v' AND c.relname <> 'reaper_status' AND c.relname NOT LIKE '\_%' THEN 'SELECT' END
        FROM pg_class c WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind IN ('r', 'v')
        UNION ALL
        SELECT 'ROUTINE', p.oid::regprocedure::text, p.proacl,
               CASE WHEN p.proname NOT LIKE '\_%' OR obj_description(p.oid, 'pg_proc') = 'used by views'
                    OR p.proname IN ('_audited_tenant', '_scope_tenant', '_scope_kind', '_scope_subject', '_unexpired',
                                     '_reviewable', '_id_time', '_first_id', '_repeat_hash', '_refuse_direct_read')
                    THEN 'EXECUTE' END
        FROM pg_proc p WHERE p.pronamespace = 'agent_memory'::regnamespace
    LOOP
        FOR grantee IN SELECT DISTINCT a.grantee::regrole::text FROM aclexplode(object.acl) a WHERE a.grantee <> 0 LOOP
            EXECUTE format('REVOKE ALL ON %s %s FROM %s CASCADE', object.kind, object.name, grantee);
        END LOOP;
        EXECUTE format('ALTER %s %s OWNER TO agent_memory_owner', object.kind, object.name);
        EXECUTE format('REVOKE ALL ON %s %s FROM PUBLIC', object.kind, object.name);
        EXECUTE format('GRANT ALL ON %s %s TO agent_memory_owner', object.kind, object.name);
        IF object.for_everyone IS NOT NULL THEN
            EXECUTE format('GRANT %s ON %s %s TO PUBLIC', object.for_everyone, object.kind, object.name);
        END IF;
    END LOOP;
END
$$;

GRANT SELECT ON agent_memory.reaper_status TO agent_memory_admin, pg_monitor;
