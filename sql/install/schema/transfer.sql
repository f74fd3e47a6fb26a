-- What imports keep track of.

-- The tenant was empty when this transaction began to import, so rows and log entries may be added as they are.
CREATE TABLE agent_memory.running_import (
    tenant_id bigint PRIMARY KEY,
    transaction xid8 NOT NULL,
    header jsonb,
    lines bigint NOT NULL DEFAULT 0,
    last_line bigint
);

-- A digest of each row that was imported. It outlives the memory, so that importing again brings back nothing
-- that has since expired or been erased.
CREATE TABLE agent_memory.imported_row (
    tenant_id bigint NOT NULL,
    digest bytea NOT NULL,
    id uuid NOT NULL,
    PRIMARY KEY (tenant_id, digest)
);
