"""search and put for a user with 10,000 of a table's 100,000 items, as Python callers time them."""

import json
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from langgraph.store.base import BaseStore, PutOp
from langgraph.store.postgres import PostgresStore
from pgvector.psycopg import register_vector
from psycopg.conninfo import make_conninfo
from tqdm import tqdm

from agent_memory.langgraph import Store
from bench.embeddings import DIMENSIONS, Vectors
from bench.wordnet import glosses
from harness import Cluster, Connection, wait_until

ROWS, USERS, CALLS, ROUNDS, K = 100_000, 10, 300, 10, 10
USER = ("memories", "user0")
TUNED = "-c hnsw.iterative_scan=relaxed_order -c hnsw.ef_search=100"


def _key(row: int) -> str:
    return str(uuid.UUID(int=row * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128, version=4))


def _load_peer(sql: Connection, texts: Sequence[str], vectors: Vectors) -> None:
    """The rows that its put would write, copied in, and then its own index built over them."""
    index = "store_vectors_embedding_idx"
    definition = sql.value("SELECT pg_get_indexdef(%s::regclass)", index)
    sql.execute(f"DROP INDEX {index}")
    register_vector(sql)
    places = [(f"memories.user{row % USERS}", _key(row)) for row in range(ROWS)]
    with sql.cursor().copy("COPY store (prefix, key, value) FROM STDIN") as copy:
        for place, text in zip(places, texts, strict=False):
            copy.write_row((*place, json.dumps({"text": text})))
    columns = "prefix, key, field_name, embedding"
    with sql.cursor().copy(f"COPY store_vectors ({columns}) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "text", "text", "vector"])
        for place, vector in zip(places, vectors, strict=False):
            copy.write_row((*place, "text", vector))
    print("Building PostgresStore's HNSW index, which takes about a minute", flush=True)
    sql.execute("SET maintenance_work_mem = '2GB'")
    sql.execute(definition)


def _load_ours(store: Store, texts: Sequence[str]) -> None:
    for start in tqdm(range(0, ROWS, 5000), "putting", leave=False):
        store.batch(
            PutOp(("memories", f"user{row % USERS}"), _key(row), {"text": texts[row]})
            for row in range(start, start + 5000)
        )


def _race(
    stores: dict[str, BaseStore], call: Callable[[BaseStore, int], Any]
) -> dict[str, tuple[Vectors, list[Any]]]:
    """Milliseconds and results of each store's calls. They take turns, to share the noise."""
    times: dict[str, list[float]] = {name: [] for name in stores}
    results: dict[str, list[Any]] = {name: [] for name in stores}
    for turn in np.array_split(range(CALLS), ROUNDS):
        for name, store in stores.items():
            for number in turn.tolist():
                start = time.perf_counter()
                results[name].append(call(store, number))
                times[name].append((time.perf_counter() - start) * 1000)
    return {name: (np.array(times[name]), results[name]) for name in stores}


def _row(work: str, name: str, times: Vectors, recall: str = "") -> None:
    print(
        f"| {work} | {name} | {np.median(times):.2f} | {np.percentile(times, 99):.2f} | {recall} |"
    )


def run(cluster: Cluster) -> None:
    texts, vectors = glosses(ROWS + 2 * CALLS)
    row_of = {text: row for row, text in enumerate(texts)}

    def embed(batch: Sequence[str]) -> list[list[float]]:
        return [vectors[row_of[text]].tolist() for text in batch]

    def search(store: BaseStore, number: int) -> set[str]:
        return {item.key for item in store.search(USER, query=texts[ROWS + number], limit=K)}

    def put(store: BaseStore, number: int) -> None:
        row = ROWS + CALLS + number
        store.put(USER, _key(row), {"text": texts[row]})

    db = cluster.create_database()
    agent = db.conninfo(db.role("agent", db.tenant(dimensions=DIMENSIONS)))
    ours = partial(Store, agent, tenant="acme", source="user_message", embed=embed)
    theirs = partial(
        PostgresStore.from_conn_string,
        index={"dims": DIMENSIONS, "embed": embed, "fields": ["text"]},
    )
    with ExitStack() as stack:
        store, peer = stack.enter_context(ours()), stack.enter_context(theirs(db.conninfo()))
        peer.setup()
        _load_peer(db.superuser, texts, vectors)
        _load_ours(store, texts)
        chores = "SELECT count(*) FROM agent_memory.index_chore"
        wait_until(lambda: not db.superuser.value(chores), timeout=600)
        db.superuser.execute("VACUUM ANALYZE")
        db.superuser.execute("CHECKPOINT")

        defaults: dict[str, BaseStore] = {"Store": store, "PostgresStore": peer}
        tuned = make_conninfo(db.conninfo(), options=TUNED)
        variants: dict[str, BaseStore] = {
            "Store, keywords=False": stack.enter_context(ours(keywords=False)),
            "PostgresStore, iterative scan": stack.enter_context(theirs(tuned)),
        }
        cosines = vectors[ROWS : ROWS + CALLS] @ vectors[:ROWS:USERS].T
        exact = [{_key(USERS * at) for at in best.tolist()} for best in np.argsort(-cosines)[:, :K]]

        print(f"| call | store | median ms | 99th percentile | share of the {K} nearest |")
        print("|---|---|---|---|---|")
        _race(defaults | variants, search)
        for name, (times, found) in _race(defaults | variants, search).items():
            share = np.mean([len(a & b) / K for a, b in zip(found, exact, strict=True)])
            _row("search", name, times, f"{share:.3f}")
        for name, (times, _) in _race(defaults, put).items():
            _row("put", name, times)
    db.drop()
