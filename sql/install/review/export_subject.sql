-- What is stored about one subject, as JSON lines: {"kind": ..., and its fields}.

CREATE FUNCTION agent_memory._subject_records(t bigint, subject text, for_reviewer boolean)
RETURNS TABLE (kind text, record jsonb) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1 SET timezone = 'UTC' SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    internal constant text[] := '{tenant_id,outlived,hidden,said_at,placed_before,outdated_key,forgotten_by,born_blocked,kind}';
    -- What a reviewer has found or suspects is not the user's to see.
    withheld constant text[] := CASE WHEN for_reviewer THEN '{}' ELSE '{evidence,open_incidents,blocked,quarantined,flags}' END;
    scope agent_memory._scope;
BEGIN
    RETURN QUERY
        SELECT 'memory', to_jsonb(m) - internal - withheld || jsonb_build_object(
            'embedding', (SELECT e.vector FROM agent_memory.memory_embedding e WHERE e.tenant_id = t AND e.id = m.id))
        FROM agent_memory._memories_of(t, subject) m
        WHERE agent_memory._unexpired(m.expires_at) AND NOT m.blocked OR for_reviewer AND (m.evidence OR agent_memory._unexpired(m.expires_at))
        ORDER BY m.id;
    RETURN QUERY
        SELECT 'shared_copy', jsonb_build_object('id', m.id, 'original', c.original, 'content', m.content, 'created_at', m.created_at)
        FROM agent_memory.shared_copy c, agent_memory._rows(t, ARRAY[c.id]) m
        WHERE c.tenant_id = t AND c.subject = subject AND (for_reviewer OR NOT m.blocked AND agent_memory._unexpired(m.expires_at));
    RETURN QUERY
        SELECT 'mark', to_jsonb(o) - internal FROM agent_memory.observation o WHERE o.tenant_id = t AND o.subject = subject;
    RETURN QUERY
        SELECT 'known_message', to_jsonb(k) - internal FROM agent_memory.known_message k WHERE k.tenant_id = t AND k.subject = subject;
    RETURN QUERY
        SELECT 'write', to_jsonb(e) - internal - CASE WHEN for_reviewer THEN '' ELSE 'detail' END
        FROM agent_memory._writes_of(t, subject) e
        WHERE for_reviewer OR e.action NOT IN ('quarantine', 'block', 'unblock') ORDER BY e.id;
    -- The subject's own scope would miss the entries that erase_subject has taken its name from, and find them in the spool.
    scope := agent_memory._maintenance_scope(t);
    RETURN QUERY
        SELECT 'recall', to_jsonb(e) - internal
        FROM (SELECT * FROM agent_memory._recalls_of(t, subject)
              UNION ALL SELECT * FROM agent_memory._unloaded_recalls(t) s WHERE s.subject = subject) e
        WHERE for_reviewer OR e.access NOT IN ('reviewer', 'auditor') ORDER BY e.id;
    IF for_reviewer THEN
        RETURN QUERY SELECT 'incident', to_jsonb(i) - internal FROM agent_memory.incident i WHERE i.tenant_id = t AND i.subject = subject;
        RETURN QUERY SELECT 'canary', to_jsonb(c) - internal FROM agent_memory.canary c WHERE c.tenant_id = t AND c.subject = subject;
    END IF;
END
$$;

CREATE FUNCTION agent_memory.export_subject(subject text, tenant text DEFAULT NULL)
RETURNS TABLE (line text) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t bigint := agent_memory._enter('reviewer or self_service', tenant, agent_memory._checked('subject', subject, true));
    scope agent_memory._scope := agent_memory._write_scope();
BEGIN
    RETURN QUERY
        SELECT (jsonb_build_object('kind', r.kind) || r.record)::text
        FROM agent_memory._subject_records(t, subject, agent_memory._access() = 'reviewer') r;
END
$$;
