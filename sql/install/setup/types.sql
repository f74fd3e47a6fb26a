-- Types and operators. PostgreSQL cannot create these only if absent, so an update changes them by hand.

CREATE TYPE agent_memory.memory AS (
    id uuid,
    content text,
    source text,
    source_ref text,
    subject text,
    session text,
    written_by text,
    key text,
    metadata jsonb,
    created_at timestamptz,
    expires_at timestamptz,
    trusted boolean,
    reviewed boolean,
    held_because text,
    score double precision,
    similarity double precision,
    occurred_at timestamptz,
    outdated boolean
);

CREATE TYPE agent_memory.relative AS (
    id uuid, relation text, depth integer, state text, subject text, session text, source text,
    created_at timestamptz, derived_from uuid[], content text);

CREATE TYPE agent_memory.erasure AS (memories bigint, shared_copies bigint, descendants uuid[], kept bigint);

CREATE TYPE agent_memory.finding AS (severity text, finding text, object text, detail text, hint text);

CREATE TYPE agent_memory.import_outcome AS (
    row_number bigint, source_id text, outcome text, id uuid, held_because text, cause text, expires_at timestamptz);

-- A PL/pgSQL variable of this type keeps a scope open. See common/scope.sql.
CREATE DOMAIN agent_memory._scope AS bytea;

-- Under row security only a leakproof operator can use an index. && is not, as it takes any type; for uuid[] it
-- cannot fail. It has another name here so that it does not take over from && in the application's queries.
CREATE FUNCTION agent_memory._ids_overlap(uuid[], uuid[])
RETURNS boolean LANGUAGE internal IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE AS 'arrayoverlap';

CREATE OPERATOR agent_memory.&&& (
    LEFTARG = uuid[], RIGHTARG = uuid[], FUNCTION = agent_memory._ids_overlap, RESTRICT = contsel, JOIN = contjoinsel);

CREATE OPERATOR CLASS agent_memory.ids_ops FOR TYPE uuid[] USING gin AS
    OPERATOR 1 agent_memory.&&&,
    FUNCTION 1 uuid_cmp(uuid, uuid),
    FUNCTION 2 ginarrayextract(anyarray, internal, internal),
    FUNCTION 3 ginqueryarrayextract(anyarray, internal, smallint, internal, internal, internal, internal),
    FUNCTION 4 ginarrayconsistent(internal, smallint, anyarray, integer, internal, internal, internal, internal),
    FUNCTION 6 ginarraytriconsistent(internal, smallint, anyarray, integer, internal, internal, internal),
    STORAGE uuid;
