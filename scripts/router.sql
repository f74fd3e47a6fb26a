-- Turns a database into a PL/Proxy router for tenants that live on other servers.
-- Run it as a superuser, and again whenever the extension's functions change.
BEGIN;
SET LOCAL client_min_messages = warning;
SET LOCAL search_path = pg_catalog, pg_temp;

-- The router holds no tenant. It has the extension for its types, signatures, prompt_block and unpack_embedding.
CREATE EXTENSION IF NOT EXISTS agent_memory;
CREATE SCHEMA IF NOT EXISTS router AUTHORIZATION CURRENT_USER;
CREATE EXTENSION IF NOT EXISTS plproxy SCHEMA router;
GRANT USAGE ON SCHEMA router TO PUBLIC;

CREATE TABLE IF NOT EXISTS router.placement (
    tenant text PRIMARY KEY,
    shard  text -- A foreign server of the plproxy wrapper; NULL while the tenant is moving.
);

-- A definer, so that callers cannot list the tenants.
CREATE OR REPLACE FUNCTION router.shard_of(tenant text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home text;
BEGIN
    IF tenant IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a routed call must name its tenant',
            HINT = 'Pass tenant => ... in each call: a router keeps no context.';
    END IF;
    SELECT p.shard INTO home FROM router.placement p WHERE p.tenant = shard_of.tenant;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('tenant %L is on no shard', tenant),
            HINT = 'An admin adds it to router.placement.';
    ELSIF home IS NULL THEN
        RAISE object_in_use USING MESSAGE = format('tenant %L is moving between shards', tenant),
            HINT = 'Try again shortly.';
    END IF;
    RETURN home;
END $$;

-- One proxy for each public function that takes a tenant and makes sense as a single statement.
DO $$
DECLARE
    proxy regprocedure;
    target record;
BEGIN
    FOR proxy IN
        SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace = 'router'::regnamespace AND l.lanname = 'plproxy'
    LOOP
        EXECUTE format('DROP FUNCTION %s', proxy);
    END LOOP;

    FOR target IN
        SELECT proname, pg_get_function_arguments(oid) AS arguments,
               pg_get_function_result(oid) AS result,
               CASE WHEN proname IN ('create_tenant', 'alter_tenant', 'drop_tenant')
                    THEN 1 ELSE array_position(proargnames[:pronargs], 'tenant') END AS tenant
        FROM pg_proc
        WHERE pronamespace = 'agent_memory'::regnamespace AND prokind = 'f'
          AND NOT starts_with(proname, '_') AND proname <> 'set_context'
          -- A table that is named on the router is not on the shard.
          AND 'regclass'::regtype <> ALL (proargtypes)
    LOOP
        CONTINUE WHEN target.tenant IS NULL;
        EXECUTE format('CREATE FUNCTION router.%I(%s) RETURNS %s LANGUAGE plproxy AS %L',
                       target.proname, target.arguments, target.result,
                       format('CLUSTER router.shard_of($%s); RUN ON 0; TARGET agent_memory.%I;',
                              target.tenant, target.proname));
    END LOOP;
END $$;
COMMIT;
