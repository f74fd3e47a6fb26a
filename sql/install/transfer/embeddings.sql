-- Filling in embeddings after an import or a change of model.

CREATE FUNCTION agent_memory.missing_embeddings(k integer DEFAULT 100, after uuid DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS TABLE (id uuid, content text) LANGUAGE plpgsql ROWS 100 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_sort = off SET jit = off AS $$
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
BEGIN
    PERFORM agent_memory._checked_k(k);
    -- Hidden memories too, since a reviewer may bring them back.
    RETURN QUERY
        SELECT m.id, m.content FROM agent_memory.memory_row m
        WHERE m.tenant_id = t AND (after IS NULL OR m.id > after) AND agent_memory._unexpired(m.expires_at)
          AND NOT EXISTS (SELECT FROM agent_memory.memory_embedding e WHERE e.tenant_id = t AND e.id = m.id OFFSET 0)
        ORDER BY m.id LIMIT k;
END
$$;

-- Gives false for a memory that has gone since it was listed, so that a backfill need not stop for it.
CREATE FUNCTION agent_memory.set_embedding(
    id uuid, embedding double precision[], tenant text DEFAULT NULL, model text DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    t bigint := agent_memory._administer(tenant);
    scope agent_memory._scope := agent_memory._maintenance_scope(t);
    ids uuid[] := agent_memory._checked_ids(ARRAY[id]);
    unit real[];
BEGIN
    IF embedding IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('the embedding for memory %s is NULL', id),
            HINT = 'To remove all embeddings, call alter_tenant with drop_embeddings => true.';
    END IF;
    PERFORM agent_memory._require_model(t, model);
    unit := agent_memory._unit_vector(embedding, (SELECT x.dimensions FROM agent_memory.tenant x WHERE x.id = t));
    PERFORM FROM agent_memory.memory_row m
    WHERE m.tenant_id = t AND m.id = id AND agent_memory._unexpired(m.expires_at) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM agent_memory._require_on_record(t, ids);
        RETURN false;
    END IF;
    INSERT INTO agent_memory.memory_embedding VALUES (t, id, unit)
    ON CONFLICT ON CONSTRAINT memory_embedding_pkey DO UPDATE SET vector = excluded.vector;
    PERFORM agent_memory._log(t, 'embed', ids), agent_memory._reindex(t, ids);
    RETURN true;
END
$$;
