-- What must hold before anything is installed.

-- Roles belong to the cluster, so another database may have made them already.
DO $$
DECLARE
    name text;
    unsafe boolean;
BEGIN
    IF getdatabaseencoding() <> 'UTF8' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('agent_memory needs a UTF8 database, not %s', getdatabaseencoding()),
            HINT = 'Create the database with ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;

    FOREACH name IN ARRAY ARRAY['agent_memory_owner', 'agent_memory_admin'] LOOP
        SELECT r.rolcanlogin OR r.rolsuper OR r.rolbypassrls OR r.rolcreaterole OR r.rolreplication INTO unsafe
        FROM pg_roles r WHERE r.rolname = name;
        IF NOT FOUND THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', name);
        ELSIF unsafe THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('role "%s" exists and has attributes that it must not have', name),
                HINT = format(
                    'Run ALTER ROLE %I NOLOGIN NOSUPERUSER NOBYPASSRLS NOCREATEROLE NOREPLICATION.', name);
        END IF;
    END LOOP;

    -- Whoever made the schema beforehand may have left functions in it that shadow ours.
    IF EXISTS (
        SELECT FROM pg_depend d
        WHERE d.refclassid = 'pg_namespace'::regclass
          AND d.refobjid = 'agent_memory'::regnamespace
          AND d.classid <> 'pg_extension'::regclass
          AND d.deptype = 'n'
    ) THEN
        RAISE duplicate_schema USING
            MESSAGE = 'schema "agent_memory" exists and is not empty',
            HINT = 'Move its objects to another schema, or drop it.';
    END IF;
END
$$;
