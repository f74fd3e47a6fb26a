-- What the reaper last counted in each tenant, so that a scrape need not.

CREATE TABLE agent_memory.tenant_count (
    tenant_id bigint PRIMARY KEY,
    counted_at timestamptz NOT NULL,
    took interval NOT NULL,
    -- The number of memories in each state, and of alerts of each kind. One that has none is left out.
    states jsonb NOT NULL,
    alerts jsonb NOT NULL,
    waiting bigint NOT NULL,
    waiting_since timestamptz
);
