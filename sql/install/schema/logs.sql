-- Rule 9: the write log and the recall log.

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

CREATE INDEX write_event_memory ON agent_memory.write_event (tenant_id, memory_id) WHERE memory_id IS NOT NULL;
-- These let erasure take time in proportion to the subject.
CREATE INDEX write_event_subject ON agent_memory.write_event (tenant_id, subject) WHERE subject IS NOT NULL;
CREATE INDEX write_event_reason ON agent_memory.write_event (tenant_id, action) WHERE action = 'quarantine' AND detail IS NOT NULL;

CREATE TABLE agent_memory.recall_event (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    at timestamptz NOT NULL,
    actor text COLLATE "C" NOT NULL,
    access text COLLATE "C" NOT NULL,
    subject text COLLATE "C",
    session text COLLATE "C",
    mode text COLLATE "C" NOT NULL,
    k integer,
    filter jsonb,
    sources text[],
    since timestamptz,
    until timestamptz,
    ids uuid[] NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

CREATE INDEX recall_event_subject ON agent_memory.recall_event (tenant_id, subject) WHERE subject IS NOT NULL;
CREATE INDEX recall_event_shown ON agent_memory.recall_event USING gin (ids agent_memory.ids_ops)
    WITH (gin_pending_list_limit = 1024);
