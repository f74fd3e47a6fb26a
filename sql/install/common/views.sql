-- The memories and the write log as reviewers and auditors see them.
--
-- Each view calls _audited_tenant twice. The call that names no column runs before the first row is read, so it
-- raises without a context even when the table is empty.

-- The planner inlines it. The index memory_row_search stores its results, so changing them needs a REINDEX in the update.
CREATE FUNCTION agent_memory._state(
    quarantined boolean, blocked boolean, expired boolean, forgotten boolean, superseded boolean, trusted boolean)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN quarantined THEN 'quarantined' WHEN blocked THEN 'blocked' WHEN expired THEN 'expired'
                WHEN forgotten THEN 'forgotten' WHEN superseded THEN 'superseded' WHEN trusted THEN 'trusted' ELSE 'held' END
$$;

CREATE VIEW agent_memory.memories WITH (security_barrier) AS
SELECT m.id, m.content COLLATE "default" AS content, m.source, m.source_ref, m.subject, m.session, m.written_by, m.key,
       m.metadata, m.created_at, m.expires_at, m.trusted, m.reviewed, m.held_because,
       agent_memory._state(m.quarantined, m.blocked, NOT agent_memory._unexpired(m.expires_at), m.forgotten, m.superseded,
                           m.trusted) AS state,
       coalesce(m.flags, '{}') AS flags, coalesce(m.derived_from, '{}') AS derived_from, m.trusted_at_first,
       m.occurred_at, m.outdated
FROM agent_memory.memory_row m
WHERE agent_memory._audited_tenant() IS NOT NULL AND m.tenant_id = agent_memory._audited_tenant();

CREATE VIEW agent_memory.write_log WITH (security_barrier) AS
SELECT e.id, e.at, e.action, e.memory_id, e.actor, e.subject, e.session, e.source, e.trusted, e.detail
FROM agent_memory.write_event e
WHERE agent_memory._audited_tenant() IS NOT NULL AND e.tenant_id = agent_memory._audited_tenant();
