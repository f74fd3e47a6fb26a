-- What an update from 0.1.0 cannot take from sql/install/: changes to types, to existing tables and to their data, and
-- dropping the indexes and public functions whose definition or signature has changed. New tables and indexes need
-- nothing here. Columns are added in the order that they have in sql/install/schema/.

CREATE DOMAIN agent_memory._scope AS bytea;
ALTER TYPE agent_memory.memory ADD ATTRIBUTE occurred_at timestamptz, ADD ATTRIBUTE outdated boolean;
ALTER TYPE agent_memory.erasure ADD ATTRIBUTE kept bigint;
ALTER TYPE agent_memory.import_outcome ADD ATTRIBUTE expires_at timestamptz;

SELECT pg_temp.retire(p.oid) FROM pg_proc p
WHERE p.pronamespace = 'agent_memory'::regnamespace AND p.proname IN (
    'remember', 'recall', 'list', 'forget', 'my_tenants', 'approve', 'restore', 'erase',
    'create_tenant', 'alter_tenant', 'import_memories', 'set_embedding', 'suspects', 'incidents');

COMMENT ON FUNCTION agent_memory._audited_spool IS NULL;

ALTER TABLE agent_memory.tenant
    ALTER write_retention SET DEFAULT agent_memory._for_ever(),
    ADD model text COLLATE "C",
    ADD max_turn_chars integer NOT NULL DEFAULT 4000,
    ADD salt uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid();
ALTER TABLE agent_memory.source ADD predates_facts boolean NOT NULL DEFAULT true;
ALTER TABLE agent_memory.access_grant
    DROP CONSTRAINT access_grant_access_check, ADD CHECK (access = ANY (agent_memory._kinds_of_access()));

DROP INDEX agent_memory.memory_row_newest, agent_memory.memory_row_repeat, agent_memory.memory_row_expiry,
    agent_memory.memory_row_flagged, agent_memory.memory_row_held;
ALTER TABLE agent_memory.memory_row
    ADD born_blocked boolean NOT NULL DEFAULT false,
    ADD kind text COLLATE "C",
    ADD said_at timestamptz,
    ADD pinned boolean NOT NULL DEFAULT false,
    ADD placed_before uuid,
    ADD outdated_key text COLLATE "C",
    ADD forgotten_by uuid[],
    ADD forgotten_at timestamptz,
    ADD hidden boolean NOT NULL GENERATED ALWAYS AS (forgotten OR superseded OR blocked) STORED,
    ADD evidence boolean NOT NULL GENERATED ALWAYS AS (quarantined OR blocked AND NOT born_blocked OR open_incidents > 0) STORED,
    ADD occurred_at timestamptz NOT NULL GENERATED ALWAYS AS (coalesce(said_at, created_at)) STORED,
    ADD outdated boolean NOT NULL GENERATED ALWAYS AS (outdated_key IS NOT NULL) STORED;
UPDATE agent_memory.memory_row SET forgotten_at = now() WHERE forgotten;

-- The worker rebuilds the segments, which these defaults mark as 0.1.0's.
ALTER TABLE agent_memory.index_segment
    ADD format_version integer NOT NULL DEFAULT 1,
    ADD server_version integer NOT NULL DEFAULT 0,
    ADD position bigint NOT NULL DEFAULT 0,
    ADD earlier bigint[],
    DROP CONSTRAINT index_segment_pkey,
    ADD PRIMARY KEY (tenant_id, subject, trusted, position, id);

ALTER TABLE agent_memory.incident_finding ADD tied_to uuid;
