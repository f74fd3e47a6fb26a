-- Runs last in every update. The objects that were there before get back the privileges that they had, so that
-- nothing which an administrator has granted or revoked is undone.
DO $$
DECLARE
    object record;
    privilege record;
BEGIN
    FOR object IN
        SELECT kind, now.signature, before.acl
        FROM pg_temp.public_object now JOIN pg_temp.public_object_before before USING (kind, name)
        WHERE NOT (now.acl @> before.acl AND now.acl <@ before.acl)
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM PUBLIC, agent_memory_admin, pg_monitor CASCADE', object.kind, object.signature);
        FOR privilege IN SELECT * FROM aclexplode(object.acl) LOOP
            EXECUTE format('GRANT %s ON %s %s TO %s %s', privilege.privilege_type, object.kind, object.signature,
                           CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
                           CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
    END LOOP;
END
$$;

DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT r.*, p.proname, p.pronargs, p.proargnames[p.pronargs + 1:] AS columns
        FROM pg_temp.retired r JOIN pg_proc p ON p.oid = r.function
    LOOP
        EXECUTE format(
            'CREATE OR REPLACE FUNCTION agent_memory.%I(%s) RETURNS %s LANGUAGE sql AS %L',
            old.proname, pg_get_function_arguments(old.function), pg_get_function_result(old.function),
            format('SELECT %s FROM agent_memory.%I(%s)',
                   coalesce((SELECT string_agg(quote_ident(c), ', ') FROM unnest(old.columns) c), '*'), old.successor,
                   (SELECT string_agg('$' || n, ', ') FROM generate_series(1, old.pronargs) n)));
        EXECUTE format('ALTER EXTENSION agent_memory DROP FUNCTION %s', old.function);
    END LOOP;
END
$$;

DROP FUNCTION pg_temp.retire;
DROP TABLE pg_temp.retired, pg_temp.public_object_before;
DROP VIEW pg_temp.public_object;
