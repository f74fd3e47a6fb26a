-- Finds the ways around the rules that a cluster's roles and privileges leave open.

-- The kinds of access that see one subject at a time. Here a role with any of them counts as an agent.
CREATE FUNCTION agent_memory._confined_access()
RETURNS text[] LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '{agent,sandbox,self_service}'::text[]
$$;

-- Each role that can act as an agent, with itself and every role that it is a member of.
-- pg_has_role is of no use here, since it is true of every superuser.
CREATE FUNCTION agent_memory._agent_memberships()
RETURNS TABLE (agent oid, role oid) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE agent (id) AS (
        SELECT r.oid FROM agent_memory.access_grant g JOIN pg_roles r ON r.oid = g.role
        WHERE g.access = ANY (agent_memory._confined_access())
        UNION
        SELECT m.member FROM agent JOIN pg_auth_members m ON m.roleid = agent.id
        -- Since PostgreSQL 16, whoever creates a role is a member that may neither inherit from it nor become it.
        WHERE NOT to_jsonb(m) @> '{"inherit_option": false, "set_option": false}'),
    membership (agent, role) AS (
        SELECT agent.id, agent.id FROM agent
        UNION
        SELECT membership.agent, m.roleid FROM membership JOIN pg_auth_members m ON m.member = membership.role)
    SELECT membership.agent, membership.role FROM membership
$$;

CREATE FUNCTION agent_memory._role_findings()
RETURNS SETOF agent_memory.finding LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'error', power.finding, m.agent::regrole::text,
           format('role %s%s %s', m.agent::regrole,
                  CASE WHEN m.role <> m.agent THEN format(', through %s,', m.role::regrole) END, power.detail),
           CASE WHEN m.role <> m.agent THEN format('End its membership in %s.', m.role::regrole)
                ELSE format('Give the application a role of its own, or run ALTER ROLE %s %s.', m.role::regrole, power.remedy) END
    FROM agent_memory._agent_memberships() m JOIN pg_roles r ON r.oid = m.role, LATERAL (VALUES
        (r.rolsuper, 'superuser', 'is a superuser', 'NOSUPERUSER'),
        (r.rolbypassrls, 'bypasses_rls', 'bypasses row security', 'NOBYPASSRLS'),
        (r.rolcreaterole, 'creates_roles', 'can create roles', 'NOCREATEROLE'),
        (r.rolreplication, 'replicates', 'can copy the whole cluster', 'NOREPLICATION'),
        (r.rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'),
         'server_access', 'can reach the server''s files', NULL),
        (r.rolname IN ('pg_read_all_data', 'pg_write_all_data'), 'table_privileges', 'holds privileges on every table', NULL),
        (r.rolname = 'agent_memory_admin', 'admin', 'can grant itself any access', NULL)
    ) power (applies, finding, detail, remedy)
    WHERE power.applies
    UNION ALL
    SELECT DISTINCT 'error', 'mixed_access', m.agent::regrole::text,
           format('role %s has both %s and %s access to %s', m.agent::regrole, g.access, other.access,
                  coalesce('tenant "' || x.name || '"', 'all tenants')),
           'Such a role must have no other access to its tenant, not even by SET ROLE. Revoke one of the two.'
    FROM agent_memory._agent_memberships() m
    JOIN agent_memory.access_grant g ON g.role = m.role AND g.access = ANY (agent_memory._confined_access())
    JOIN agent_memory._agent_memberships() also ON also.agent = m.agent
    JOIN agent_memory.access_grant other ON other.role = also.role
         -- Two confined kinds are reported once, not in both orders.
         AND (other.access > g.access OR other.access <> ALL (agent_memory._confined_access()))
         AND (g.tenant_id IN (0, other.tenant_id) OR other.tenant_id = 0)
    LEFT JOIN agent_memory.tenant x ON x.id = greatest(g.tenant_id, other.tenant_id)
    UNION ALL
    SELECT 'warning', 'all_tenants', g.role::text, format('role %s has %s access to all tenants', g.role, g.access),
           'Whoever controls that connection reaches every tenant. Give each boundary a role of its own.'
    FROM agent_memory.access_grant g JOIN pg_roles r ON r.oid = g.role
    WHERE g.tenant_id = 0 AND g.access = ANY (agent_memory._confined_access())
    UNION ALL
    SELECT 'error', 'owner_member', m.member::regrole::text,
           format('role %s is a member of agent_memory_owner, and so can switch the rules off', m.member::regrole),
           format('Run REVOKE agent_memory_owner FROM %s.', m.member::regrole)
    FROM pg_auth_members m WHERE m.roleid = 'agent_memory_owner'::regrole
    UNION ALL
    SELECT 'error', 'owner_attributes', r.rolname::text, 'agent_memory_owner can log in, bypass row security or create roles',
           'Run ALTER ROLE agent_memory_owner NOLOGIN NOSUPERUSER NOBYPASSRLS NOCREATEROLE NOREPLICATION.'
    FROM pg_roles r WHERE r.rolname = 'agent_memory_owner'
      AND (r.rolcanlogin OR r.rolsuper OR r.rolbypassrls OR r.rolcreaterole OR r.rolreplication)
$$;

CREATE FUNCTION agent_memory._table_findings()
RETURNS SETOF agent_memory.finding LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH ours AS (SELECT * FROM pg_class c WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'r')
    SELECT 'error', 'row_security_off', c.oid::regclass::text, format('table %s has no forced row security', c.oid::regclass),
           format('Run ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY.', c.oid::regclass)
    FROM ours c WHERE NOT (c.relrowsecurity AND c.relforcerowsecurity)
    UNION ALL
    SELECT 'error', 'table_owner', c.oid::regclass::text, format('table %s belongs to %s', c.oid::regclass, c.relowner::regrole),
           format('Run ALTER TABLE %s OWNER TO agent_memory_owner.', c.oid::regclass)
    FROM ours c WHERE c.relowner <> 'agent_memory_owner'::regrole
    UNION ALL
    SELECT 'error', 'table_privileges', m.agent::regrole::text,
           format('role %s holds privileges on %s', m.agent::regrole, string_agg(DISTINCT c.oid::regclass::text, ', ')),
           'Revoke them, from PUBLIC too. The extension''s calls need none.'
    FROM ours c,
         LATERAL (SELECT c.relacl UNION ALL SELECT a.attacl FROM pg_attribute a WHERE a.attrelid = c.oid) acl (entries),
         aclexplode(acl.entries) privilege
    JOIN agent_memory._agent_memberships() m ON privilege.grantee IN (0, m.role)
    GROUP BY m.agent
$$;

CREATE FUNCTION agent_memory._replication_findings()
RETURNS SETOF agent_memory.finding LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ours regclass[] := ARRAY(
        SELECT c.oid FROM pg_class c WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'r');
    -- Subscriptions that apply changes as each table's owner, which is the default since PostgreSQL 16.
    as_table_owner oid[] := '{}';
BEGIN
    IF current_setting('server_version_num')::integer >= 160000 THEN
        as_table_owner := ARRAY(SELECT s.oid FROM pg_subscription s WHERE NOT s.subrunasowner);
    END IF;
    RETURN QUERY
        WITH publication AS (
            SELECT p.pubname::text COLLATE "default" AS name,
                   count(*) = cardinality(ours) AND bool_and(p.pubinsert AND p.pubupdate AND p.pubdelete AND t.rowfilter IS NULL)
                       AS is_whole
            FROM pg_publication p JOIN pg_publication_tables t USING (pubname)
            WHERE t.schemaname = 'agent_memory' GROUP BY p.pubname)
        SELECT 'warning', 'published', p.name, format('publication %I gives its subscribers every memory', p.name),
               'They need the extension and, from PostgreSQL 16 on, run_as_owner; otherwise they stall and their slots '
               'fill the disk. To leave memories out, publish your own schemas or tables by name.'
        FROM publication p WHERE p.is_whole
        UNION ALL
        SELECT 'error', 'partly_published', p.name,
               format('publication %I has only some of the extension''s tables, rows or changes', p.name),
               'A subscriber would miss quarantines, erasures or the index. Publish all of the schema agent_memory, or none.'
        FROM publication p WHERE NOT p.is_whole
        UNION ALL
        SELECT 'error', 'subscription_blocked', s.subname::text COLLATE "default",
               format('row security keeps subscription %I from writing the extension''s tables', s.subname) COLLATE "default",
               'Give it to a superuser and, from PostgreSQL 16 on, run ALTER SUBSCRIPTION ... SET (run_as_owner).'
        FROM pg_subscription s JOIN pg_roles owner ON owner.oid = s.subowner
        WHERE (s.oid = ANY (as_table_owner) OR NOT (owner.rolsuper OR owner.rolbypassrls))
          AND EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srsubid = s.oid AND r.srrelid = ANY (ours));
END
$$;

CREATE FUNCTION agent_memory.check_setup()
RETURNS SETOF agent_memory.finding LANGUAGE plpgsql ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off AS $$
BEGIN
    PERFORM agent_memory._require_admin();
    RETURN QUERY
        SELECT * FROM agent_memory._role_findings()
        UNION ALL
        SELECT * FROM agent_memory._table_findings()
        UNION ALL
        SELECT * FROM agent_memory._replication_findings()
        UNION ALL
        SELECT 'warning', 'trusted_source', s.name COLLATE "default",
               format('source %s is trusted without review in %s', s.name, coalesce('tenant "' || x.name || '"', 'all tenants'))
                   COLLATE "default",
               'Whoever can put text in it can poison memory. set_source(..., trusted => false) has it held again.'
        FROM agent_memory.source s LEFT JOIN agent_memory.tenant x ON x.id = s.tenant_id
        WHERE s.trusted AND s.name IN ('tool_output', 'web_page', 'model_output')
        UNION ALL
        SELECT 'warning', 'reaper_failing', 'reaper_status', format('the reaper''s last run failed: %s', r.last_error),
               'The server log has the details.'
        FROM agent_memory.reaper_run r WHERE r.last_error IS NOT NULL
        UNION ALL
        SELECT 'warning', 'reaper_late', 'reaper_status', format('the reaper was due at %s', r.next_run),
               'Check that max_worker_processes leaves room for it.'
        FROM agent_memory.reaper_run r WHERE r.next_run < statement_timestamp() - interval '5 minutes'
        ORDER BY 1, 2, 3, 4;
END
$$;
