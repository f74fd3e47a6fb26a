"""The peer's table: pgvector as it is used today, with an owner column and no RLS."""

from psycopg import sql
from tqdm import tqdm

from bench.speed.corpus import Corpus, topic
from harness import Connection

# Whole rows stay out of TOAST, which would slow the peer's scans.
TABLE = """
CREATE TABLE peer (
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    owner text NOT NULL,
    session text,
    content text NOT NULL,
    source text NOT NULL DEFAULT 'user_message',
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL DEFAULT now() + interval '30 days',
    words tsvector GENERATED ALWAYS AS (to_tsvector('english', content)) STORED,
    embedding vector({dimensions}) STORAGE PLAIN
) WITH (toast_tuple_target = 8160)"""
# What the peer keeps while its writes, expiry and disk are measured.
USUAL_INDEXES = {
    "peer_id": "(id)",
    "peer_owner": "(owner)",
    "peer_words": "USING gin (words)",
    "peer_hnsw": "USING hnsw (embedding vector_cosine_ops)",
}
OWN_INDEX_OWNERS = ("small", "medium")


def extra_indexes(corpus: Corpus) -> dict[str, str]:
    """The indexes behind the peer's other plans."""
    indexes = {"peer_metadata": "USING gin (metadata jsonb_path_ops)"}
    if corpus.owners.keys() >= set(OWN_INDEX_OWNERS):
        size = corpus.dimensions
        indexes["peer_halfvec"] = f"USING hnsw ((embedding::halfvec({size})) halfvec_cosine_ops)"
        indexes["peer_binary"] = (
            f"USING hnsw ((binary_quantize(embedding)::bit({size})) bit_hamming_ops)"
        )
        for owner in OWN_INDEX_OWNERS:
            # Another operator than the shared index's, so that a query chooses between them.
            indexes[f"peer_{owner}"] = (
                f"USING hnsw (embedding vector_ip_ops) WHERE owner = '{owner}'"
            )
    return indexes


def _exists(connection: Connection, relation: str) -> bool:
    return connection.value("SELECT to_regclass(%s)", relation) is not None


def _load(connection: Connection, corpus: Corpus) -> None:
    """Each owner's rows lie together, which is the best case for an exact scan."""
    with connection.transaction():
        connection.execute(sql.SQL(TABLE).format(dimensions=corpus.dimensions))
        connection.execute("GRANT ALL ON peer TO PUBLIC")
        statement = (
            "COPY peer (owner, content, metadata, embedding) FROM STDIN (FORMAT binary, FREEZE)"
        )
        with connection.cursor().copy(statement) as copy:
            copy.set_types(["text", "text", "jsonb", "vector"])
            for owner, rows in tqdm(
                corpus.owners.items(), "loading pgvector", leave=False, delay=1
            ):
                for row in rows:
                    copy.write_row((owner, corpus.texts[row], topic(row), corpus.vectors[row]))


def build(connection: Connection, corpus: Corpus) -> None:
    """Create whatever an earlier run has not left behind."""
    if not _exists(connection, "peer"):
        _load(connection, corpus)
    indexes = USUAL_INDEXES | extra_indexes(corpus)
    missing = [name for name in indexes if not _exists(connection, name)]
    if missing:
        connection.execute("SET maintenance_work_mem = '4GB'")
        for name in (progress := tqdm(missing, leave=False, delay=1)):
            progress.set_description(f"building {name} for {corpus.name}, once")
            connection.execute(f"CREATE INDEX {name} ON peer {indexes[name]}")
        connection.execute("VACUUM ANALYZE peer")
        connection.execute("RESET maintenance_work_mem")
