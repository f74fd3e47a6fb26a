-- Locking memories in order to change them.
--
-- A call takes all of its locks or none, and waits only while it holds none. So it cannot deadlock with a writer,
-- whatever order that one locks in.

-- These memories, and the others that a change to them may change: the versions of their keys, and the turns that
-- those came from.
CREATE FUNCTION agent_memory._affected(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    versions uuid[] := agent_memory._versions(t, ids);
BEGIN
    -- An approval may make a held fact outdate its turns.
    RETURN ids || versions || agent_memory._turns_of(t, versions, held_too => true);
END
$$;

-- Locks what it can of these memories, and gives those that another transaction holds.
CREATE FUNCTION agent_memory._try_lock(t bigint, ids uuid[])
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    ids := agent_memory._without(ids, ARRAY(
        SELECT named.id FROM unnest(ids) named (id), LATERAL (
            SELECT FROM agent_memory.memory_row m
            WHERE m.tenant_id = t AND m.id = named.id AND agent_memory._scope_covers(m.subject) FOR UPDATE SKIP LOCKED) m));
    RETURN ARRAY(SELECT m.id FROM agent_memory._rows(t, ids) m WHERE agent_memory._scope_covers(m.subject));
END
$$;

-- Waits until a memory is free, without keeping its lock. With `urgent`, an agent gets only so long.
CREATE FUNCTION agent_memory._wait_for(t bigint, id uuid, urgent boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grace interval := current_setting('agent_memory.agent_grace');
    -- A shorter lock_timeout of the caller's still applies.
    is_timed boolean := urgent AND grace > '0' AND coalesce(nullif(current_setting('lock_timeout')::interval, '0') > grace, true);
BEGIN
    PERFORM agent_memory._close_gate(t, id);
    BEGIN
        IF is_timed THEN
            PERFORM set_config('lock_timeout', current_setting('agent_memory.agent_grace'), true);
        END IF;
        PERFORM FROM agent_memory.memory_row m WHERE m.tenant_id = t AND m.id = _wait_for.id FOR UPDATE;
        RAISE SQLSTATE 'AMUND' USING MESSAGE = 'undoes the lock and the timeout';
    EXCEPTION
        WHEN SQLSTATE 'AMUND' THEN
            NULL;
        WHEN lock_not_available THEN
            IF NOT is_timed THEN
                RAISE;
            END IF;
            PERFORM agent_memory._end_agents_holding(t, id);
    END;
END
$$;

-- Locks these memories, their descendants if asked, and all that they affect. Gives the ids with the descendants,
-- whether or not they still exist. `marks` is for a call that changes quarantine marks, `urgent` for one that removes poison.
-- The current versions of the context's subject's `key` count as named, and so with `whole_acts` does all that was
-- forgotten together with the ids. Both are looked up here, because they can change while this waits.
CREATE FUNCTION agent_memory._lock_family(
    t bigint, ids uuid[], descendants boolean DEFAULT true, marks boolean DEFAULT false, urgent boolean DEFAULT false,
    key text DEFAULT NULL, whole_acts boolean DEFAULT false)
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    family uuid[];
    locked uuid[];
    unlocked uuid[];
    busy uuid[];
    waiting_since timestamptz := clock_timestamp();
BEGIN
    LOOP
        BEGIN
            IF marks THEN
                PERFORM agent_memory._lock_marks(t, to_change => true);
            END IF;
            -- A writer locks the parents that it cites and the versions that it supersedes, so once a round finds
            -- nothing new, nothing new can appear.
            locked := '{}';
            LOOP
                family := CASE WHEN key IS NULL THEN ids ELSE ids || agent_memory._current_versions(t, key) END;
                family := CASE WHEN whole_acts THEN family || agent_memory._forgotten_together(t, ids) ELSE family END;
                family := CASE WHEN descendants THEN agent_memory._kin(t, family, upward => false) ELSE family END;
                unlocked := agent_memory._without(agent_memory._affected(t, family), locked);
                EXIT WHEN unlocked = '{}';
                busy := agent_memory._try_lock(t, unlocked);
                IF busy <> '{}' THEN
                    RAISE SQLSTATE 'AMUND' USING MESSAGE = 'undoes the locks';
                END IF;
                locked := locked || unlocked;
            END LOOP;
            EXIT;
        EXCEPTION WHEN SQLSTATE 'AMUND' THEN
            NULL;
        END;
        -- The caller's lock_timeout counts from the first wait.
        urgent := urgent AND coalesce(
            nullif(current_setting('lock_timeout')::interval, '0') > clock_timestamp() - waiting_since, true);
        PERFORM agent_memory._wait_for(t, busy[1], urgent);
    END LOOP;

    IF descendants AND agent_memory._keeps_snapshot()
       AND agent_memory._without(agent_memory._latest_children(t, family), family) <> '{}' THEN
        RAISE serialization_failure USING
            MESSAGE = 'a descendant of these memories was written after this transaction began',
            HINT = 'Retry the transaction.';
    END IF;
    RETURN family;
END
$$;

-- Locks these memories and all that they affect, and gives the ids of those that exist.
CREATE FUNCTION agent_memory._lock_memories(t bigint, ids uuid[], urgent boolean DEFAULT false)
RETURNS uuid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM agent_memory._lock_family(t, ids, descendants => false, urgent => urgent);
    RETURN ARRAY(SELECT DISTINCT m.id FROM agent_memory._rows(t, ids) m ORDER BY m.id);
END
$$;
