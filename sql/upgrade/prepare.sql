-- Runs first in every update. The policies and the internal functions and views are all made again from
-- sql/install/, so they go, except those that a table or a public object needs. These are replaced in place.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('DROP POLICY %I ON %I.%I', p.policyname, p.schemaname, p.tablename) FROM pg_policies p
        WHERE p.schemaname = 'agent_memory' AND ('agent_memory_owner' = ANY (p.roles) OR p.policyname = 'no_partial_dump')
        UNION ALL
        SELECT format('DROP VIEW %s', c.oid::regclass) FROM pg_class c
        WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'v' AND starts_with(c.relname, '_')
        UNION ALL
        SELECT format('DROP ROUTINE %s', p.oid::regprocedure) FROM pg_proc p
        WHERE p.pronamespace = 'agent_memory'::regnamespace AND starts_with(p.proname, '_')
    LOOP
        BEGIN
            EXECUTE command;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            NULL;
        END;
    END LOOP;
END
$$;

-- The objects that users name. A function goes by its name alone, since its arguments may change.
CREATE TEMPORARY VIEW public_object (kind, name, signature, acl) AS
SELECT 'SCHEMA', n.nspname::text, n.nspname::text, n.nspacl FROM pg_namespace n WHERE n.nspname = 'agent_memory'
UNION ALL
SELECT 'TABLE', c.relname, c.oid::regclass::text, c.relacl FROM pg_class c
WHERE c.relnamespace = 'agent_memory'::regnamespace AND c.relkind = 'v' AND NOT starts_with(c.relname, '_')
UNION ALL
SELECT 'ROUTINE', CASE p.prokind WHEN 'a' THEN p.oid::regprocedure::text ELSE p.proname END, p.oid::regprocedure::text, p.proacl
FROM pg_proc p WHERE p.pronamespace = 'agent_memory'::regnamespace AND NOT starts_with(p.proname, '_');

CREATE TEMPORARY TABLE public_object_before AS TABLE pg_temp.public_object;

-- For a public function whose arguments or result change. If a user's own view or function calls it, it is renamed and
-- becomes theirs, and finish.sql has it call its successor.
CREATE TEMPORARY TABLE retired (function regprocedure, successor name);

CREATE FUNCTION pg_temp.retire(function regprocedure) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old pg_proc := (SELECT p FROM pg_proc p WHERE p.oid = function);
BEGIN
    EXECUTE format('DROP FUNCTION %s', function);
EXCEPTION WHEN dependent_objects_still_exist THEN
    INSERT INTO pg_temp.retired VALUES (function, old.proname);
    EXECUTE format('ALTER FUNCTION %s RENAME TO %I', function, format('_%s_%s', old.proname, old.oid));
END
$$;
