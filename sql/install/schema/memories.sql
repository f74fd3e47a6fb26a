-- Memories, and what is kept beside them.

CREATE TABLE agent_memory.memory_row (
    tenant_id bigint NOT NULL,
    -- Starts with created_at, to the microsecond, so ids sort by when they were written.
    id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    open_incidents integer NOT NULL DEFAULT 0,
    -- The highest _version_rank of the later versions of this key that have been deleted, or 0.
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
    -- It was derived from a blocked memory. No agent ever saw it, so it is no evidence.
    born_blocked boolean NOT NULL DEFAULT false,
    -- 'turn' for the user's own words from a transcript, 'fact' for what was extracted from those alone.
    kind text COLLATE "C",
    -- When it was said, if that is not when it was written.
    said_at timestamptz,
    -- Its subject has made it permanent.
    pinned boolean NOT NULL DEFAULT false,
    -- For a fact that was written after a later version of its key: it is ordered just before that one.
    placed_before uuid,
    -- For a turn: the key of a fact that came from it, and that has a newer version.
    outdated_key text COLLATE "C",
    -- The calls of forget that have hidden it, which restore undoes one by one. On a version that is superseded but
    -- not forgotten, they keep it out of its key's history.
    forgotten_by uuid[],
    forgotten_at timestamptz,
    -- No agent is shown it, and it is in no search index.
    hidden boolean NOT NULL GENERATED ALWAYS AS (forgotten OR superseded OR blocked) STORED,
    -- It outlasts its expiry, for reviewers to read.
    evidence boolean NOT NULL GENERATED ALWAYS AS (quarantined OR blocked AND NOT born_blocked OR open_incidents > 0) STORED,
    occurred_at timestamptz NOT NULL GENERATED ALWAYS AS (coalesce(said_at, created_at)) STORED,
    outdated boolean NOT NULL GENERATED ALWAYS AS (outdated_key IS NOT NULL) STORED,
    PRIMARY KEY (tenant_id, id)
);

-- Every secondary index is partial. That keeps the planner, which takes a new tenant for a tiny one, from
-- preferring one of them to the primary key for a lookup by id.
CREATE INDEX memory_row_newest ON agent_memory.memory_row (tenant_id, subject, trusted, id)
    WHERE NOT hidden;
CREATE INDEX memory_row_hidden ON agent_memory.memory_row (tenant_id, subject, trusted, id) WHERE hidden;
CREATE INDEX memory_row_forgotten ON agent_memory.memory_row (tenant_id, forgotten_at) WHERE forgotten AND NOT evidence;
CREATE INDEX memory_row_session ON agent_memory.memory_row (tenant_id, subject, session, trusted, id)
    WHERE subject IS NOT NULL;
CREATE INDEX memory_row_key ON agent_memory.memory_row (tenant_id, subject, key, superseded, trusted, id)
    WHERE key IS NOT NULL;
CREATE INDEX memory_row_repeat ON agent_memory.memory_row
    (tenant_id, agent_memory._repeat_hash(subject, content, metadata, derived_from))
    WHERE key IS NULL AND kind IS DISTINCT FROM 'turn' AND NOT hidden;
CREATE INDEX memory_row_quarantined ON agent_memory.memory_row
    (tenant_id, agent_memory._repeat_hash(subject, content, NULL, NULL))
    WHERE quarantined;
CREATE INDEX memory_row_expiry ON agent_memory.memory_row (tenant_id, expires_at)
    WHERE expires_at IS NOT NULL AND NOT evidence;
CREATE INDEX memory_row_fact_key ON agent_memory.memory_row (tenant_id, subject, key) WHERE key IS NOT NULL AND kind = 'fact';
CREATE INDEX memory_row_operator_key ON agent_memory.memory_row (tenant_id, subject, key)
    WHERE key IS NOT NULL AND source = 'operator' AND NOT hidden;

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

-- The review queue. A trusted memory without a flag, which most are, is in neither index, nor is a trusted turn.
CREATE INDEX memory_row_flagged ON agent_memory.memory_row (tenant_id, id, source)
    WHERE flags IS NOT NULL AND NOT (trusted AND (reviewed OR kind IS NOT DISTINCT FROM 'turn')) AND NOT hidden;
CREATE INDEX memory_row_held ON agent_memory.memory_row (tenant_id, id, source)
    WHERE flags IS NULL AND NOT trusted AND NOT hidden;

-- The messages that remember_messages has seen. See src/write/known.rs.
CREATE TABLE agent_memory.known_message (
    tenant_id bigint NOT NULL,
    hash uuid NOT NULL,
    expires_at timestamptz NOT NULL,
    subject text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, subject, hash)
);
CREATE INDEX known_message_expiry ON agent_memory.known_message (tenant_id, expires_at);
