"""A service's data: many small subjects, stored alike as memories and in the peer's table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pgvector.psycopg import register_vector
from tqdm import tqdm

from bench.speed import peer_table
from bench.speed.corpus import Corpus
from bench.speed.store import SERVICE, Store
from harness import Cluster, Database

TENANT = "service"
FEWEST, MOST = 20, 500
SESSION_SIZE = 20
# A subject's latest memories were written one by one, as many as its index leaves unmerged.
MOST_RECENT = 11

_FILL_PEER = """
INSERT INTO peer (owner, session, content, metadata, embedding)
SELECT w.subject, w.session, g.content, '{}', g.embedding FROM history w, LATERAL (
    SELECT * FROM gloss g WHERE g.number BETWEEN w.first AND w.last ORDER BY g.number) g"""
_FILL_OURS = f"""
DO $$
DECLARE
    w record;
BEGIN
    FOR w IN SELECT * FROM history LOOP
        PERFORM FROM gloss g, agent_memory.remember(
            g.content, 'user_message', embedding => g.embedding::real[],
            tenant => '{TENANT}', subject => w.subject, session => w.session)
        WHERE g.number BETWEEN w.first AND w.last;
        COMMIT;
    END LOOP;
END $$"""


@dataclass(frozen=True)
class Population:
    """Subject n has `sizes[n]` consecutive glosses, from `firsts[n]`."""

    corpus: Corpus
    subjects: int

    @cached_property
    def sizes(self) -> list[int]:
        """Each doubling of the size is as likely as the next."""
        logarithms = np.random.default_rng(0).uniform(np.log(FEWEST), np.log(MOST), self.subjects)
        return list(np.exp(logarithms).round().astype(int).tolist())

    @cached_property
    def firsts(self) -> list[int]:
        room = len(self.corpus.texts) - MOST
        return list(np.random.default_rng(1).integers(room, size=self.subjects).tolist())

    def history(self) -> list[tuple[str, str, int, int]]:
        """Each transaction's subject and session, and its first and last gloss."""
        old, recent = [], []
        for number, (first, size) in enumerate(zip(self.firsts, self.sizes, strict=True)):
            end = first + size - number % (MOST_RECENT + 1)
            for start in range(first, end, SESSION_SIZE):
                last = min(start + SESSION_SIZE, end) - 1
                old.append((subject(number), f"chat-{start}", start, last))
            for age, row in enumerate(range(end, first + size)):
                recent.append((age, (subject(number), "chat", row, row)))
        return old + [write for _, write in sorted(recent)]


def subject(number: int) -> str:
    return f"user-{number}"


def load(cluster: Cluster, people: Population) -> Store:
    """Both sides get the same rows in the same order, so a subject's older ones lie together."""
    database: Database = cluster.create_database(SERVICE)
    store, size = Store(database, people.corpus), people.corpus.dimensions
    sql = store.sql
    sql.execute("CREATE EXTENSION vector")
    register_vector(sql)
    sql.execute(
        "CREATE UNLOGGED TABLE history (subject text, session text, first int, last int);"
        "CREATE UNLOGGED TABLE gloss (number int PRIMARY KEY, content text,"
        " embedding vector STORAGE PLAIN) WITH (toast_tuple_target = 8160);"
        "GRANT SELECT ON history, gloss TO agent"
    )
    with sql.cursor().copy("COPY history FROM STDIN") as copy:
        for write in people.history():
            copy.write_row(write)
    with sql.cursor().copy("COPY gloss FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "text", "vector"])
        for row in zip(
            range(len(people.corpus.texts)), people.corpus.texts, people.corpus.vectors, strict=True
        ):
            copy.write_row(row)
    sql.execute("ANALYZE history, gloss")

    tqdm.write(f"loading {sum(people.sizes):,} memories on both sides")
    store.create_tenant(TENANT)
    with database.connect("agent") as agent:
        agent.execute("SET synchronous_commit = off")
        agent.execute(_FILL_OURS)
    sql.execute(peer_table.TABLE.format(dimensions=size))
    sql.execute(_FILL_PEER)
    sql.execute(
        "CREATE INDEX peer_id ON peer (id); CREATE INDEX peer_owner ON peer (owner);"
        "GRANT ALL ON peer TO agent; DROP TABLE history, gloss"
    )
    sql.execute("VACUUM ANALYZE peer")
    store.rest()
    return store
