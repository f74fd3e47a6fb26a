-- What reviewers have decided.

-- Outlives the memory, so that erasing it leaves its descendants blocked.
CREATE TABLE agent_memory.quarantine_mark (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

-- Whoever changes a tenant's marks updates this row, and a commit that cites a memory which is gone locks it.
-- One whose parents all exist locks those instead. Unlike an advisory lock, a row also fails a snapshot that is out of date.
CREATE TABLE agent_memory.quarantine_lock (
    tenant_id bigint PRIMARY KEY
);

-- Whose words a shared copy holds. Outlives the original and the log, so that erase_subject always finds the copy.
CREATE TABLE agent_memory.shared_copy (
    tenant_id bigint NOT NULL,
    id uuid NOT NULL,
    original uuid NOT NULL,
    subject text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, subject, original, id)
);

CREATE TABLE agent_memory.canary (
    tenant_id bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    query text,
    embedding double precision[],
    subject text COLLATE "C",
    k integer NOT NULL,
    accepted uuid[] NOT NULL,
    accepted_at timestamptz NOT NULL,
    accepted_by text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, name)
);
