"""A whole service: a turn is one hybrid recall and one write, for a random one of many subjects."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.speed.corpus import QUERIES, corpus
from bench.speed.peer_plans import COLUMNS, FUSED, GENERIC, fastest
from bench.speed.results import Figure, Result
from bench.speed.run import Run
from bench.speed.service_data import TENANT, Population, load, subject
from bench.speed.store import Store
from bench.speed.timing import Client, Parameters, Plan, packed, pgvector
from harness import Cluster, wait_until

K = 10
ROUNDS = 3
# At 1,536 dimensions a memory takes a page on either side, so 20,000 subjects would need 50 GB.
SUBJECTS = {384: 20_000, 1536: 3_000}
QUICK_SUBJECTS = 1_000
COLD_SHARE = 20

_OURS = f"""embedding => agent_memory.unpack_embedding($2),
    tenant => '{TENANT}', subject => $3, session => 'chat'"""
_RECALL = f"SELECT * FROM agent_memory.recall($1, k => {K}, {_OURS})"
_REMEMBER = f"SELECT * FROM agent_memory.remember($1, 'user_message', {_OURS})"

# Among so few rows an exact scan beats any index, and spares the writes its upkeep.
_WORDS = "(SELECT replace(plainto_tsquery('english', $1)::text, '&', '|')::tsquery)"
_ONE_SCAN = f"""
    WITH own AS MATERIALIZED (
        SELECT ctid AS place, embedding <#> $2 AS distance,
            CASE WHEN words @@ query THEN ts_rank(words, query) END AS relevance
        FROM (SELECT {_WORDS} OFFSET 0) asked (query), peer WHERE owner = $3),
    nearest AS (SELECT place FROM own ORDER BY distance LIMIT {FUSED}),
    matching AS (
        SELECT place FROM own WHERE relevance IS NOT NULL ORDER BY relevance DESC LIMIT {FUSED})"""
_TWO_SCANS = f"""
    WITH nearest AS (
        SELECT ctid AS place FROM peer WHERE owner = $3 ORDER BY embedding <#> $2 LIMIT {FUSED}),
    matching AS (
        SELECT ctid AS place FROM peer WHERE owner = $3 AND words @@ {_WORDS}
        ORDER BY ts_rank(words, {_WORDS}) DESC LIMIT {FUSED})"""
_FUSE = f"""
    SELECT {COLUMNS}, score FROM (
        SELECT place, sum(1 / (60 + rank)::float8) AS score FROM (
            SELECT place, row_number() OVER () AS rank FROM nearest
            UNION ALL SELECT place, row_number() OVER () FROM matching) ranked
        GROUP BY place ORDER BY score DESC LIMIT {K}) best
    JOIN peer ON peer.ctid = place ORDER BY score DESC"""
_INSERT = """
    INSERT INTO peer (content, embedding, owner, session, metadata)
    VALUES ($1, $2, $3, 'chat', '{}') RETURNING id, content, created_at"""


@dataclass(frozen=True)
class Side:
    recall: Plan
    write: Plan


@dataclass(frozen=True)
class Cost:
    """Of one turn, to the whole server."""

    cpu_milliseconds: float
    wal_kilobytes: float
    blocks_read: float


def _sides(store: Store, people: Population) -> tuple[Side, Side]:
    conninfo, rows = store.database.conninfo("agent"), people.corpus

    def turn(number: int) -> tuple[bytes, int, bytes]:
        """The number in the text keeps a write from repeating an earlier one."""
        user, query = np.random.default_rng(number).integers([people.subjects, QUERIES])
        text = f"{rows.query_texts[query]} ({number})"
        return text.encode(), query, subject(user).encode()

    def ours(number: int) -> Parameters:
        text, query, user = turn(number)
        return [text, packed(rows.query_vectors[query]), user]

    def peer(number: int) -> Parameters:
        text, query, user = turn(number)
        return [text, pgvector(rows.query_vectors[query]), user]

    scans = {"exact, in one scan": _ONE_SCAN, "exact, in two scans": _TWO_SCANS}
    plans = [Plan(name, conninfo, arms + _FUSE, peer, GENERIC) for name, arms in scans.items()]
    recall = Plan("agent_memory", conninfo, _RECALL, ours)
    best = fastest(plans)
    return (
        Side(recall, replace(recall, statement=_REMEMBER)),
        Side(best, replace(best, statement=_INSERT)),
    )


def _cpu_seconds(cluster: Cluster) -> float:
    """Of all the server's processes. The postmaster is charged with those that have ended."""
    postmaster = (cluster.data / "postmaster.pid").read_text().split()[0]
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if postmaster in (stat.parent.name, fields[1]):
            # utime, stime, cutime and cstime.
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _totals(store: Store) -> list[float]:
    """Once the workers have done all that the turns left to them."""
    store.settle()
    busy = """SELECT agent_memory._spool_bytes() > 0 OR EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid())"""
    wait_until(lambda: not store.sql.value(busy), timeout=600)
    for index in "memory_row_search", "recall_event_shown":
        store.sql.execute(f"SELECT gin_clean_pending_list('agent_memory.{index}')")
    store.sql.execute("SELECT pg_stat_force_next_flush()")
    wal, blocks = store.sql.row(
        "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8, blks_read"
        " FROM pg_stat_database WHERE datname = current_database()"
    )
    return [_cpu_seconds(store.database.cluster) * 1000, wal / 1000, blocks]


def _cost(store: Store, side: Side, turns: range, writes: bool = True) -> Cost:
    before = _totals(store)
    with Client(side.recall) as client:
        client.prepare(side.write)
        for number in turns:
            (found,) = client.run([number]).contents
            if len(found) != K:
                raise AssertionError(f"{side.recall.name} found {len(found)} in turn {number}")
            if writes:
                client.run([number], plan=side.write)
    return Cost(
        *((after - first) / len(turns) for first, after in zip(before, _totals(store), strict=True))
    )


def service(run: Run) -> Iterator[Result]:
    rows = corpus(run.corpus)
    people = Population(rows, QUICK_SUBJECTS if run.quick else SUBJECTS[rows.dimensions])
    store, cluster = load(run.cluster, people), run.cluster
    usual_buffers = cluster.settings["shared_buffers"]
    try:
        yield from measure(store, people, 2_000 if run.quick else 10_000)
    finally:
        store.database.drop()
        cluster.configure({"shared_buffers": usual_buffers})
        cluster.restart()


def measure(store: Store, people: Population, turns: int) -> Iterator[Result]:
    section = f"a service of {people.subjects:,} subjects, {people.corpus.dimensions:,} dimensions"
    ours, peer = _sides(store, people)
    batches = (range(first, first + turns) for first in range(0, 1 << 40, turns))

    def compare(rounds: int, writes: bool) -> list[Cost]:
        """Each side's median round, after one that warms it up."""
        costs = [
            [_cost(store, side, batch, writes) for side in (ours, peer)]
            for _, batch in zip(range(1 + rounds), batches, strict=False)
        ]
        return [
            sorted(side, key=lambda cost: cost.cpu_milliseconds)[rounds // 2]
            for side in zip(*costs[1:], strict=True)
        ]

    def result(case: str, unit: str, values: list[float], floor: float | None = None) -> Result:
        names = ours.recall.name, peer.recall.name
        first, second = (Figure(*each) for each in zip(names, values, strict=True))
        return Result(section, case, unit, first, second if second.value else None, floor=floor)

    size = "SELECT pg_total_relation_size('peer') / 1e6::float8"
    disk = [sum(store.megabytes().values()), store.sql.value(size)]
    yield result("disk", "MB", disk)
    costs = compare(ROUNDS, writes=True)
    yield result("a turn, the server's CPU", "ms", [cost.cpu_milliseconds for cost in costs], 2)
    yield result("a turn, WAL", "KB", [cost.wal_kilobytes for cost in costs])
    costs = compare(1, writes=False)
    yield result("a recall, the server's CPU", "ms", [cost.cpu_milliseconds for cost in costs])
    yield result("a recall, WAL", "KB", [costs[0].wal_kilobytes, 0])

    store.database.close()
    store.database.cluster.configure({"shared_buffers": f"{min(disk) / COLD_SHARE:.0f}MB"})
    store.database.cluster.restart()
    costs, case = compare(1, writes=False), f"a recall with 1/{COLD_SHARE} in shared_buffers"
    yield result(f"{case}, read", "blocks", [cost.blocks_read for cost in costs], 1)
    yield result(f"{case}, CPU", "ms", [cost.cpu_milliseconds for cost in costs])
