-- Tables have no foreign keys and no triggers: pg_restore loads them in an order of its own.

CREATE TABLE agent_memory.tenant (
    -- Random and positive, so that it is never reused and counts nothing.
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    dimensions integer,
    language text,
    tool_names text[] NOT NULL DEFAULT '{}',
    max_trusted bigint NOT NULL DEFAULT 1000000,
    max_held bigint NOT NULL DEFAULT 100000,
    write_retention interval NOT NULL DEFAULT '1000 years',
    recall_retention interval NOT NULL DEFAULT '90 days',
    created_at timestamptz NOT NULL DEFAULT pg_catalog.now()
);

-- A tenant's row overrides the row for all tenants (0), which overrides the built-in one (-1), column by column.
CREATE TABLE agent_memory.source (
    tenant_id bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    ttl interval,
    max_ttl interval,
    trusted boolean,
    PRIMARY KEY (tenant_id, name)
);

INSERT INTO agent_memory.source VALUES
    (-1, 'user_message', '30 days', '1 year', true),
    (-1, 'operator', '1000 years', '1000 years', true),
    (-1, 'tool_output', '30 days', '30 days', false),
    (-1, 'web_page', '30 days', '30 days', false),
    (-1, 'model_output', '30 days', '30 days', false);

-- tenant_id 0 stands for all tenants. A dropped role dumps as a bare number, which may be another role's
-- after a restore, so a grant counts only if the name still fits or it was made in this cluster.
CREATE TABLE agent_memory.access_grant (
    tenant_id bigint NOT NULL,
    role regrole NOT NULL,
    cluster bigint NOT NULL,
    access text COLLATE "C" NOT NULL CHECK (access IN ('agent', 'sandbox', 'reviewer', 'auditor')),
    role_name text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, role, access)
);

CREATE TABLE agent_memory.memory_row (
    tenant_id bigint NOT NULL,
    -- Starts with created_at, to the microsecond, so ids sort by when they were written.
    id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    open_incidents integer NOT NULL DEFAULT 0,
    -- What deleted later versions of this key still hide: 1, this one while it is held; 2, this one always.
    outlived smallint NOT NULL DEFAULT 0,
    trusted boolean NOT NULL,
    trusted_at_first boolean NOT NULL,
    reviewed boolean NOT NULL DEFAULT false,
    forgotten boolean NOT NULL DEFAULT false,
    superseded boolean NOT NULL DEFAULT false,
    quarantined boolean NOT NULL DEFAULT false,
    -- It or an ancestor is quarantined.
    blocked boolean NOT NULL DEFAULT false,
    -- NULL for a shared memory.
    subject text COLLATE "C",
    session text COLLATE "C",
    source text COLLATE "C" NOT NULL,
    written_by text COLLATE "C" NOT NULL,
    key text COLLATE "C",
    source_ref text COLLATE "C",
    held_because text COLLATE "C",
    -- NULL when there are none, as is derived_from, which is sorted and has no duplicates.
    flags text[],
    derived_from uuid[],
    metadata jsonb NOT NULL DEFAULT '{}',
    content text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

CREATE FUNCTION agent_memory._repeat_hash(subject text, content text, metadata jsonb, derived_from uuid[])
RETURNS bigint LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'am_repeat_hash';

-- Every secondary index is partial. That keeps the planner, which takes a new tenant for a tiny one, from
-- preferring one of them to the primary key for a lookup by id.
CREATE INDEX memory_row_newest ON agent_memory.memory_row (tenant_id, subject, trusted, id)
    WHERE NOT (forgotten OR superseded OR blocked);
CREATE INDEX memory_row_session ON agent_memory.memory_row (tenant_id, subject, session, trusted, id)
    WHERE subject IS NOT NULL;
CREATE INDEX memory_row_key ON agent_memory.memory_row (tenant_id, subject, key, superseded, trusted, id)
    WHERE key IS NOT NULL;
CREATE INDEX memory_row_repeat ON agent_memory.memory_row
    (tenant_id, agent_memory._repeat_hash(subject, content, metadata, derived_from))
    WHERE key IS NULL AND NOT (forgotten OR superseded OR blocked);
CREATE INDEX memory_row_quarantined ON agent_memory.memory_row
    (tenant_id, agent_memory._repeat_hash(subject, content, NULL, NULL))
    WHERE quarantined;
CREATE INDEX memory_row_expiry ON agent_memory.memory_row (tenant_id, expires_at)
    WHERE expires_at IS NOT NULL AND NOT blocked AND open_incidents = 0;

-- Apart from memory_row, so that a change of state copies no vector and a vector's address stays put.
CREATE TABLE agent_memory.memory_embedding (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    -- Of length 1.
    vector real[] NOT NULL,
    PRIMARY KEY (tenant_id, id)
) WITH (toast_tuple_target = 8160);
ALTER TABLE agent_memory.memory_embedding ALTER vector SET STORAGE EXTERNAL;

-- Outlives both memories, so that quarantine reaches past those that have expired.
CREATE TABLE agent_memory.lineage_edge (
    tenant_id bigint NOT NULL,
    parent uuid NOT NULL,
    child uuid NOT NULL,
    PRIMARY KEY (tenant_id, parent, child)
);
CREATE UNIQUE INDEX lineage_edge_child ON agent_memory.lineage_edge (tenant_id, child, parent);

CREATE TABLE agent_memory.observation (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    subject text COLLATE "C" NOT NULL,
    session text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    source_ref text COLLATE "C",
    PRIMARY KEY (tenant_id, subject, session, id)
);
CREATE INDEX observation_expiry ON agent_memory.observation (tenant_id, expires_at);

-- Rule 9. subject and source are the memory's; session is the one that acted.
CREATE TABLE agent_memory.write_event (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    at timestamptz NOT NULL,
    memory_id uuid,
    trusted boolean,
    action text COLLATE "C" NOT NULL,
    actor text COLLATE "C" NOT NULL,
    subject text COLLATE "C",
    session text COLLATE "C",
    source text COLLATE "C",
    detail jsonb,
    PRIMARY KEY (tenant_id, id)
);

-- The search index. An audience is a subject ('' for the shared memories) and one side of trust; its index is
-- a few immutable segments. A small segment lies whole in `header`, a large one has blocks.
CREATE TABLE agent_memory.index_segment (
    tenant_id bigint NOT NULL,
    id bigint NOT NULL,
    -- Names the files and the server version that the segment was built for.
    stamp bigint NOT NULL,
    memories integer NOT NULL,
    weight integer NOT NULL,
    removed integer NOT NULL,
    trusted boolean NOT NULL,
    subject text COLLATE "C" NOT NULL,
    header bytea NOT NULL,
    -- One bit for each memory that has left the audience.
    removals bytea,
    PRIMARY KEY (tenant_id, subject, trusted, id)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE agent_memory.index_segment ALTER header SET STORAGE EXTERNAL;

CREATE TABLE agent_memory.index_block (
    tenant_id bigint NOT NULL,
    segment bigint NOT NULL,
    key bigint NOT NULL,
    part integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (tenant_id, segment, key, part)
) WITH (toast_tuple_target = 8160);
ALTER TABLE agent_memory.index_block ALTER data SET STORAGE EXTERNAL;

-- Work for upkeep: merge this audience's segments, and bring the entries for `ids` up to date.
CREATE TABLE agent_memory.index_chore (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    trusted boolean NOT NULL,
    -- The memories were erased, so their terms and codes must go, not merely be skipped.
    purge boolean NOT NULL,
    subject text COLLATE "C" NOT NULL,
    ids uuid[] NOT NULL,
    PRIMARY KEY (tenant_id, subject, trusted, id)
);

CREATE TABLE agent_memory.reaper_run (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    -- The segments' stamp when a worker last checked them. NULL beside tenants means that they were just restored.
    stamp bigint,
    last_run timestamptz,
    next_run timestamptz,
    rows_deleted bigint NOT NULL DEFAULT 0,
    total_rows_deleted bigint NOT NULL DEFAULT 0,
    last_error text,
    last_error_at timestamptz
);
INSERT INTO agent_memory.reaper_run DEFAULT VALUES;

CREATE TYPE agent_memory.memory AS (
    id uuid,
    content text,
    source text,
    source_ref text,
    subject text,
    session text,
    written_by text,
    key text,
    metadata jsonb,
    created_at timestamptz,
    expires_at timestamptz,
    trusted boolean,
    reviewed boolean,
    held_because text,
    score double precision,
    similarity double precision
);
