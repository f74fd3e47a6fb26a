-- Row security, a place in dumps and an owner, for whatever an installation or an update has made.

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
        SELECT c.oid::regclass AS name, c.relname,
               EXISTS (SELECT FROM pg_policy p WHERE p.polrelid = c.oid AND 'agent_memory_owner'::regrole = ANY (p.polroles))
                   AS has_policy,
               EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname = 'subject') AS has_subject
        FROM pg_class c WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'r'
          AND c.oid IN (SELECT d.objid FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.deptype = 'e')
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', object.name);
        IF NOT object.has_policy THEN
            EXECUTE format(
                'CREATE POLICY in_scope ON %s TO agent_memory_owner USING (tenant_id = agent_memory._scope_tenant() %s)',
                object.name, CASE WHEN object.has_subject THEN 'AND agent_memory._scope_covers(subject)' END);
        END IF;
        EXECUTE format('CREATE POLICY no_partial_dump ON %s FOR SELECT TO pg_read_all_data '
                       'USING (agent_memory._refuse_direct_read())', object.name);
        IF object.relname NOT IN ('reaper_run', 'tenant_count') THEN
            PERFORM pg_extension_config_dump(
                object.name, CASE object.relname WHEN 'source' THEN 'WHERE tenant_id >= 0' ELSE '' END);
        END IF;
    END LOOP;

    -- Rule 10: the planner's statistics hold samples of a column, and would outlast an erasure. So none are kept of
    -- anything that a caller has written.
    FOR object IN
        SELECT a.attrelid::regclass AS name, a.attname, a.attnum
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
        WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'r'
          AND a.atttypid = ANY ('{text,text[],jsonb,bytea,real[],float8[]}'::regtype[])
          AND a.attname NOT IN ('action', 'access', 'mode', 'kind', 'flags', 'source')
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', object.name, object.attname);
        DELETE FROM pg_statistic s WHERE s.starelid = object.name AND s.staattnum = object.attnum;
    END LOOP;
    ALTER INDEX agent_memory.memory_row_repeat ALTER 2 SET STATISTICS 0;
    ALTER INDEX agent_memory.memory_row_quarantined ALTER 2 SET STATISTICS 0;

    -- A new object loses the installer's default privileges, and a schema made beforehand its own. What an
    -- administrator has granted on the objects of an earlier version stays.
    FOR object IN
        SELECT * FROM (
            SELECT 'SCHEMA', n.nspname::text, n.nspacl, n.nspowner FROM pg_namespace n WHERE n.nspname = 'agent_memory'
            UNION ALL
            SELECT 'TABLE', c.oid::regclass::text, c.relacl, c.relowner
            FROM pg_class c WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind IN ('r', 'v')
              AND c.oid IN (SELECT d.objid FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.deptype = 'e')
            UNION ALL
            SELECT 'ROUTINE', p.oid::regprocedure::text, p.proacl, p.proowner
            FROM pg_proc p WHERE p.pronamespace = 'agent_memory'::regnamespace
              AND p.oid IN (SELECT d.objid FROM pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.deptype = 'e')
        ) ours (kind, name, acl, owner)
        WHERE ours.owner <> 'agent_memory_owner'::regrole
    LOOP
        FOR grantee IN SELECT DISTINCT a.grantee::regrole::text FROM aclexplode(object.acl) a WHERE a.grantee <> 0 LOOP
            EXECUTE format('REVOKE ALL ON %s %s FROM %s CASCADE', object.kind, object.name, grantee);
        END LOOP;
        EXECUTE format('ALTER %s %s OWNER TO agent_memory_owner', object.kind, object.name);
        EXECUTE format('REVOKE ALL ON %s %s FROM PUBLIC', object.kind, object.name);
        EXECUTE format('GRANT ALL ON %s %s TO agent_memory_owner', object.kind, object.name);
    END LOOP;
END
$$;
