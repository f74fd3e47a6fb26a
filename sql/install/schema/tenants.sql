-- Tenants, and what is set for them. No table has a foreign key or a trigger: pg_restore loads them in an order of its own.

CREATE TABLE agent_memory.tenant (
    -- Random and positive, so that it is never reused and counts nothing.
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    dimensions integer,
    language text,
    tool_names text[] NOT NULL DEFAULT '{}',
    max_trusted bigint NOT NULL DEFAULT 1000000,
    max_held bigint NOT NULL DEFAULT 100000,
    write_retention interval NOT NULL DEFAULT agent_memory._for_ever(),
    recall_retention interval NOT NULL DEFAULT '90 days',
    created_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
    -- The name of its embedding model.
    model text COLLATE "C",
    -- A longer message is taken for pasted material.
    max_turn_chars integer NOT NULL DEFAULT 4000,
    -- For the hashes in known_message.
    salt uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid()
);

-- A tenant's row overrides the row for all tenants (0), which overrides the built-in one (-1), column by column.
CREATE TABLE agent_memory.source (
    tenant_id bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    ttl interval,
    max_ttl interval,
    trusted boolean,
    -- It was set before `extracted` was a built-in source. Under that name it then keeps its own rules.
    predates_facts boolean NOT NULL DEFAULT true,
    PRIMARY KEY (tenant_id, name)
);

INSERT INTO agent_memory.source VALUES
    (-1, 'user_message', '30 days', '1 year', true),
    (-1, 'extracted', '30 days', '1 year', true),
    (-1, 'operator', agent_memory._for_ever(), agent_memory._for_ever(), true),
    (-1, 'tool_output', '30 days', '30 days', false),
    (-1, 'web_page', '30 days', '30 days', false),
    (-1, 'model_output', '30 days', '30 days', false)
ON CONFLICT DO NOTHING;

-- tenant_id 0 stands for all tenants. A dropped role dumps as a bare number, which may be another role's
-- after a restore, so a grant counts only if the name still fits or it was made in this cluster.
CREATE TABLE agent_memory.access_grant (
    tenant_id bigint NOT NULL,
    role regrole NOT NULL,
    cluster bigint NOT NULL,
    access text COLLATE "C" NOT NULL CHECK (access = ANY (agent_memory._kinds_of_access())),
    role_name text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, role, access)
);
