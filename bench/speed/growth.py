"""Time, memory and disk as a store grows, in one audience and spread over many."""

import re
from collections.abc import Iterator
from pathlib import Path

from bench.speed.breadth import MAIN_KINDS
from bench.speed.results import Figure, Result
from bench.speed.run import Run
from bench.speed.search import Search
from bench.speed.store import WHOLE, Audience, Store, one_owner
from bench.speed.timing import Client, seconds_for
from bench.speed.writes import OURS, PEER


def _megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def _recall_megabytes(search: Search) -> float:
    """How far 100 recalls push a backend's address space, caches and libraries included."""
    with Client(search.ours()) as client:
        pid = client.connection.info.backend_pid
        before = _megabytes(pid, "VmSize")
        client.run(range(100))
        return _megabytes(pid, "VmPeak") - before


def _measure(run: Run, store: Store, audience: Audience) -> Iterator[Result]:
    rows, visible = len(store.corpus.texts), len(store.corpus.visible(audience.owner))
    title = f"{visible:,} of {rows:,}"

    def result(case: str, unit: str, value: float, peer: Figure | None = None) -> Result:
        return Result("growth", f"{title}: {case}", unit, Figure(OURS, value), peer)

    # Another tenant beside it would count towards its disk.
    tenants = "SELECT count(*) FROM agent_memory.tenant"
    if not (run.keep and store.has(audience.tenant) and store.sql.value(tenants) == 1):
        store.empty()
        yield result("load", "s", seconds_for(lambda: store.load(audience.tenant)))
        yield result("upkeep after it", "s", seconds_for(store.settle))
    store.rest()
    yield result(
        "disk", "MB", sum(store.megabytes().values()), Figure(PEER, store.peer_megabytes())
    )
    for kind in MAIN_KINDS:
        yield run.compare("growth", f"{title}: {kind}", Search(store, audience, kind))
    yield result("memory", "MB", _recall_megabytes(Search(store, audience, "hybrid")))


def in_one_audience(run: Run, *names: str) -> Iterator[Result]:
    for name in names:
        yield from _measure(run, run.store(name), WHOLE)


def spread(run: Run, *names: str) -> Iterator[Result]:
    for name in names:
        yield from _measure(run, run.store(name), one_owner("user-7"))
