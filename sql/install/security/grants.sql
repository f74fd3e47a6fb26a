-- Every privilege that anyone but the owner has. Each of these functions and views checks the caller's access itself.

GRANT USAGE ON SCHEMA agent_memory TO PUBLIC;

-- The context, and memories.
GRANT EXECUTE ON FUNCTION
    agent_memory.set_context, agent_memory.current_tenant, agent_memory.current_subject, agent_memory.current_session,
    agent_memory.my_tenants, agent_memory.remember, agent_memory.recall, agent_memory.list, agent_memory.observe,
    agent_memory.forget, agent_memory.remember_messages, agent_memory.new_turns, agent_memory.unpack_embedding,
    agent_memory.prompt_block(agent_memory.memory), agent_memory.prompt_block(agent_memory.memory, integer)
TO PUBLIC;

-- Review.
GRANT EXECUTE ON FUNCTION
    agent_memory.review_queue, agent_memory.approve, agent_memory.share, agent_memory.quarantine, agent_memory.restore,
    agent_memory.erase, agent_memory.erase_subject, agent_memory.export_subject,
    agent_memory.create_canary, agent_memory.check_canaries, agent_memory.accept_canary, agent_memory.drop_canary,
    agent_memory.exposure, agent_memory.lineage, agent_memory.changes, agent_memory.writes_per_day,
    agent_memory.search_memories, agent_memory.is_reviewer, agent_memory.last_changes, agent_memory.lock_unchanged,
    agent_memory.unapprove
TO PUBLIC;
GRANT SELECT ON
    agent_memory.memories, agent_memory.write_log, agent_memory.recall_log, agent_memory.alerts, agent_memory.canaries
TO PUBLIC;

-- Incidents.
GRANT EXECUTE ON FUNCTION
    agent_memory.report_incident, agent_memory.replay_plan, agent_memory.record_replay, agent_memory.consistency_plan,
    agent_memory.record_consistency, agent_memory.suspects, agent_memory.incidents, agent_memory.close_incident
TO PUBLIC;

-- Administration.
GRANT EXECUTE ON FUNCTION
    agent_memory.create_tenant, agent_memory.alter_tenant, agent_memory.drop_tenant, agent_memory.set_source,
    agent_memory.grant_access, agent_memory.revoke_access, agent_memory.export_tenant, agent_memory.import_tenant,
    agent_memory.import_memories, agent_memory.missing_embeddings, agent_memory.set_embedding, agent_memory.reap,
    agent_memory.verify_index, agent_memory.rebuild_index, agent_memory.check_setup
TO PUBLIC;
GRANT SELECT ON agent_memory.reaper_status, agent_memory.metrics TO agent_memory_admin, pg_monitor;
GRANT EXECUTE ON FUNCTION agent_memory._spool_bytes, agent_memory._spool_since TO agent_memory_admin, pg_monitor;

-- PostgreSQL calls the functions in views and policies as the reader. These tell it nothing but its own context.
GRANT EXECUTE ON FUNCTION
    agent_memory._audited_tenant, agent_memory._audited_spool, agent_memory._scope_tenant, agent_memory._scope_kind,
    agent_memory._scope_covers, agent_memory._unexpired, agent_memory._id_time, agent_memory._first_id,
    agent_memory._scope_shows, agent_memory._repeat_hash, agent_memory._refuse_direct_read,
    agent_memory._state, agent_memory._search_keys
TO PUBLIC;

-- The imports run as their caller. Their first steps are open to all, so that others are told what they lack.
GRANT EXECUTE ON FUNCTION agent_memory._begin_import, agent_memory._import_batch TO PUBLIC;
GRANT EXECUTE ON FUNCTION agent_memory._batches, agent_memory._import_lines, agent_memory._finish_import
TO agent_memory_admin;
