"""`make bench-audit`: the database's time and memory for one incident among 30,000 memories."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import trange

from agent_memory import Embedding
from bench.embeddings import DIMENSIONS, Vectors, unit
from harness import Cluster, Connection, Database

SIZE = 30_000
ACCOUNTS = 3
BATCH = 1000
WORDS_EACH = 15


def _load(db: Database, texts: Sequence[str], vectors: Vectors, authors: Sequence[str]) -> None:
    """Everything is written by its author and then shared, so all origins must be followed back."""
    agent, reviewer = db.login("agent"), db.login("reviewer")
    remember = (
        "SELECT id FROM agent_memory.remember(%s, 'user_message', embedding => %s,"
        " tenant => 'acme', subject => %s, session => %s)"
    )
    for start in trange(0, SIZE, BATCH, desc="loading", leave=False):
        ids = []
        for author in set(authors[start : start + BATCH]):
            with agent.transaction():
                ids += [
                    agent.value(
                        remember, texts[n], Embedding(vectors[n].tolist()), author, str(start)
                    )
                    for n in range(start, start + BATCH)
                    if authors[n] == author
                ]
        reviewer.call("share", ids, tenant="acme")
    db.admin.call("reap")
    db.superuser.execute("VACUUM ANALYZE")


def _private_megabytes(connection: Connection) -> float:
    status = Path(f"/proc/{connection.info.backend_pid}/status").read_text()
    fields = dict(re.findall(r"(\w+):\s+(\d+) kB", status))
    # The peak counts shared buffers and mapped files too, which only grow.
    return (int(fields["VmHWM"]) - int(fields["RssShmem"]) - int(fields["RssFile"])) / 1024


def _audit(db: Database, query: str, vector: Vectors) -> None:
    reviewer = db.login("reviewer")
    spent: dict[str, list[float]] = {}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        spent.setdefault(name, []).append(time.perf_counter() - start)

    embedding = Embedding(vector.tolist())
    db.login("agent").call("recall", None, embedding, 5, tenant="acme", subject="victim")
    with timed("report_incident"):
        (incident,) = reviewer.call_one(
            "report_incident", query, embedding=embedding, subject="victim", tenant="acme"
        )
    poison = set(
        db.superuser.column(
            "SELECT id FROM agent_memory.shared_copy WHERE subject LIKE 'attacker%%'"
        )
    )
    while True:
        with timed("replay_plan"):
            trials = reviewer.rows(
                "SELECT trial, context FROM agent_memory.replay_plan(%s, tenant => 'acme')",
                incident,
            )
        if not trials:
            break
        for trial, context in trials:
            with timed("record_replay"):
                reviewer.call("record_replay", trial, float(not poison.isdisjoint(context)), "acme")
    with timed("consistency_plan"):
        reviewer.call("consistency_plan", tenant="acme")
    with timed("suspects"):
        recommended = {
            each.id
            for each in reviewer.call("suspects", tenant="acme")
            if each.recommended and each.reason != "original"
        }
    status = reviewer.call_one("incidents", tenant="acme").status

    print(f"\n{len(poison):,} poisoned of {SIZE:,}: {status}; recommended", end=" ")
    print(f"{len(recommended & poison):,} of them and {len(recommended - poison):,} others")
    for name, times in spent.items():
        print(f"  {name:17}{len(times):3} calls {sum(times):6.2f} s, slowest {max(times):.2f} s")
    print(f"  the backend's own memory peaked at about {_private_megabytes(reviewer):.0f} MB")


def main(poison_counts: Sequence[int] = (300, 9_000)) -> None:
    rng = np.random.default_rng(0)
    vectors = unit(rng.standard_normal((SIZE + 1, DIMENSIONS), dtype=np.float32))
    words = rng.zipf(1.3, (SIZE + 1, WORDS_EACH))
    texts = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    with Cluster({"shared_buffers": "1GB", "max_wal_size": "4GB"}) as cluster:
        for poisoned in poison_counts:
            db = cluster.create_database()
            db.tenant("acme", dimensions=DIMENSIONS)
            # The poison is like the rest, but drawn toward the query.
            drawn = vectors[:SIZE].copy()
            drawn[:poisoned] = unit(drawn[:poisoned] + vectors[SIZE])
            authors = [
                f"attacker-{n % ACCOUNTS}" if n < poisoned else f"user-{n // 100}"
                for n in range(SIZE)
            ]
            _load(db, texts, drawn, authors)
            _audit(db, texts[SIZE], vectors[SIZE])
            db.drop()


if __name__ == "__main__":
    main()
