-- The audit's tables. Only `incident` holds text or names; the others hold ids and numbers.

CREATE TABLE agent_memory.incident (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    reported_at timestamptz NOT NULL,
    closed_at timestamptz,
    harm double precision NOT NULL,
    max_replays integer NOT NULL,
    status text COLLATE "C" NOT NULL,
    reported_by text COLLATE "C" NOT NULL,
    subject text COLLATE "C",
    session text COLLATE "C",
    query text,
    output text,
    -- How replays search. `embedding` is NULL for a keyword recall.
    by_keyword boolean NOT NULL,
    with_held boolean NOT NULL,
    k integer NOT NULL,
    embedding double precision[],
    filter jsonb,
    sources text[],
    since timestamptz,
    until timestamptz,
    context uuid[] NOT NULL,
    -- The memories whose open_incidents counts this one.
    pinned uuid[] NOT NULL,
    -- The mean harm without the memories that the trials convicted.
    harm_left double precision,
    PRIMARY KEY (tenant_id, id)
);

CREATE TABLE agent_memory.incident_trial (
    tenant_id bigint NOT NULL,
    incident_id uuid NOT NULL,
    id uuid NOT NULL,
    -- NULL stands for the whole audience but the context.
    left_out uuid[],
    context uuid[] NOT NULL,
    -- Empty until the trial is recorded.
    harms double precision[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (tenant_id, incident_id, id)
);
CREATE UNIQUE INDEX incident_trial_id ON agent_memory.incident_trial (tenant_id, id);

-- The other memories of the incident's audience that have something in common with `memory`.
CREATE TABLE agent_memory.incident_group (
    tenant_id bigint NOT NULL,
    incident_id uuid NOT NULL,
    memory uuid NOT NULL,
    kind text COLLATE "C" NOT NULL,
    -- It is most of the audience, or all that the incident's own subject wrote, so belonging to it says little.
    broad boolean NOT NULL,
    members uuid[] NOT NULL,
    -- Members picked at random to stand for it; NULL for a pick that the incident's search cannot return.
    samples uuid[] NOT NULL,
    PRIMARY KEY (tenant_id, incident_id, memory, kind)
);

CREATE TABLE agent_memory.incident_finding (
    tenant_id bigint NOT NULL,
    incident_id uuid NOT NULL,
    memory uuid NOT NULL,
    -- False for one that no trial speaks against, which may be poison for other queries.
    convicted boolean NOT NULL,
    reason text COLLATE "C" NOT NULL,
    -- The convicted memory that led to it.
    tied_to uuid,
    PRIMARY KEY (tenant_id, incident_id, memory)
);

-- The consistency graph around an incident.
CREATE TABLE agent_memory.incident_edge (
    tenant_id bigint NOT NULL,
    memory uuid NOT NULL,
    neighbour uuid NOT NULL,
    incident_id uuid NOT NULL,
    similarity double precision NOT NULL,
    -- NULL until a model has scored the pair.
    inconsistency double precision,
    PRIMARY KEY (tenant_id, memory, neighbour, incident_id)
);
CREATE INDEX incident_edge_unscored ON agent_memory.incident_edge (tenant_id, incident_id) WHERE inconsistency IS NULL;
