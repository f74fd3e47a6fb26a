-- Keeping agents out of a reviewer's way. See src/write/contention.rs.

-- For a call that an agent or a user may make, before it locks memories.
CREATE FUNCTION agent_memory._before_locking()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'before_locking_wrapper';

-- If an agent holds this memory, keeps its subject's new transactions waiting until the caller's ends.
CREATE FUNCTION agent_memory._close_gate(tenant_id bigint, id uuid)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'close_gate_wrapper';

CREATE FUNCTION agent_memory._end_agents_holding(tenant_id bigint, id uuid)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'end_agents_holding_wrapper';
