-- What an update from 0.1.0 cannot take from sql/install/: changes to types, to existing tables and to their data, and
-- dropping the indexes and public functions whose definition or signature has changed. New tables and indexes need
-- nothing here. Columns are added in the order that they have in sql/install/schema/.

CREATE DOMAIN agent_memory._scope AS bytea;

COMMENT ON FUNCTION agent_memory._audited_spool IS NULL;

ALTER TABLE agent_memory.tenant ALTER write_retention SET DEFAULT agent_memory._for_ever();

DROP INDEX agent_memory.memory_row_newest, agent_memory.memory_row_repeat, agent_memory.memory_row_expiry,
    agent_memory.memory_row_flagged, agent_memory.memory_row_held;
ALTER TABLE agent_memory.memory_row
    ADD hidden boolean NOT NULL GENERATED ALWAYS AS (forgotten OR superseded OR blocked) STORED,
    ADD evidence boolean NOT NULL GENERATED ALWAYS AS (blocked OR open_incidents > 0) STORED;

-- The worker rebuilds the segments, which these defaults mark as 0.1.0's.
ALTER TABLE agent_memory.index_segment
    ADD format_version integer NOT NULL DEFAULT 1,
    ADD server_version integer NOT NULL DEFAULT 0,
    ADD position bigint NOT NULL DEFAULT 0,
    ADD earlier bigint[],
    DROP CONSTRAINT index_segment_pkey,
    ADD PRIMARY KEY (tenant_id, subject, trusted, position, id);

ALTER TABLE agent_memory.incident_finding ADD tied_to uuid;
DROP FUNCTION agent_memory.suspects, agent_memory.incidents;
