\echo Use "CREATE EXTENSION agent_memory" to load this file. \quit

-- Roles belong to the cluster, so another database may have made them already.
DO $$
DECLARE
    name text;
    unsafe boolean;
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE feature_not_supported USING
            MESSAGE = pg_catalog.format('agent_memory needs a UTF8 database, not %s', pg_catalog.getdatabaseencoding()),
            HINT = 'Create the database with ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;

    FOREACH name IN ARRAY ARRAY['agent_memory_owner', 'agent_memory_admin'] LOOP
        SELECT r.rolcanlogin OR r.rolsuper OR r.rolbypassrls OR r.rolcreaterole OR r.rolreplication INTO unsafe
        FROM pg_catalog.pg_roles r WHERE r.rolname OPERATOR(pg_catalog.=) name;
        IF NOT FOUND THEN
            EXECUTE pg_catalog.format('CREATE ROLE %I NOLOGIN', name);
        ELSIF unsafe THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = pg_catalog.format('role "%s" exists and has attributes that it must not have', name),
                HINT = pg_catalog.format(
                    'Run ALTER ROLE %I NOLOGIN NOSUPERUSER NOBYPASSRLS NOCREATEROLE NOREPLICATION.', name);
        END IF;
    END LOOP;

    -- Whoever made the schema beforehand may have left functions in it that shadow ours.
    IF EXISTS (
        SELECT FROM pg_catalog.pg_depend d
        WHERE d.refclassid OPERATOR(pg_catalog.=) 'pg_catalog.pg_namespace'::pg_catalog.regclass
          AND d.refobjid OPERATOR(pg_catalog.=) 'agent_memory'::pg_catalog.regnamespace
          AND d.classid OPERATOR(pg_catalog.<>) 'pg_catalog.pg_extension'::pg_catalog.regclass
          AND d.deptype OPERATOR(pg_catalog.=) 'n'
    ) THEN
        RAISE duplicate_schema USING
            MESSAGE = 'schema "agent_memory" exists and is not empty',
            HINT = 'Move its objects to another schema, or drop it.';
    END IF;
END
$$;
