-- The search index, and the worker's own state.

-- The search index. An audience is a subject ('' for the shared memories) and one side of trust; its index is
-- a few immutable segments. A small segment lies whole in `header`, a large one has blocks.
CREATE TABLE agent_memory.index_segment (
    tenant_id bigint NOT NULL,
    id bigint NOT NULL,
    -- Names the tables' files that the addresses in the segment refer to.
    stamp bigint NOT NULL,
    memories integer NOT NULL,
    weight integer NOT NULL,
    removed integer NOT NULL,
    trusted boolean NOT NULL,
    subject text COLLATE "C" NOT NULL,
    header bytea NOT NULL,
    -- One bit for each memory that has left the audience.
    removals bytea,
    -- A segment in another format, or stemmed by another major version of PostgreSQL, is rebuilt and never read.
    format_version integer NOT NULL DEFAULT 1,
    server_version integer NOT NULL DEFAULT 0,
    -- Counts up within the audience. A row that has `earlier` is no segment but a bookmark: see src/index/segments.rs.
    position bigint NOT NULL DEFAULT 0,
    earlier bigint[],
    PRIMARY KEY (tenant_id, subject, trusted, position, id)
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
INSERT INTO agent_memory.reaper_run DEFAULT VALUES ON CONFLICT DO NOTHING;
