"""The four kinds of recall at three sizes, at rest and under each condition."""

import multiprocessing
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.synchronize import Event

from tqdm import tqdm

from bench.speed.corpus import variants
from bench.speed.peer_plans import Rivals, fastest, rivals
from bench.speed.results import Result
from bench.speed.run import Run, figure
from bench.speed.search import KINDS, Search
from bench.speed.store import REMEMBER_ROWS, WHOLE, Audience, Store, one_owner
from bench.speed.timing import Client, Plan, race
from bench.speed.writes import write_plans

AUDIENCES = (one_owner("small"), one_owner("medium"), WHOLE)
# How many times faster than the peer each kind must be, for each of the audiences.
FLOORS = {"vector": (2, 5, 2), "hybrid": (3, 3, 3), "keyword": (2, 2, 2), "filter": (None, 1, 1)}
WRITES_A_SECOND = 50
DAYS = 30
SESSION_SIZE = 50
# Children inherit the plans, which hold closures and so cannot be pickled.
PROCESSES = multiprocessing.get_context("fork")


def _searches(store: Store, kinds: Iterable[str], *audiences: Audience) -> Iterator[Search]:
    for kind in kinds:
        for audience, floor in zip(AUDIENCES, FLOORS[kind], strict=True):
            if floor and audience in (audiences or AUDIENCES):
                yield Search(store, audience, kind)


def _case(search: Search) -> str:
    return f"{search.kind}, {len(search.visible):,} visible"


def _with_floor(result: Result, search: Search) -> Result:
    return replace(result, floor=FLOORS[search.kind][AUDIENCES.index(search.audience)])


def _best_rival(search: Search) -> Plan:
    return fastest(rivals(search).usual)


def _compare(run: Run, section: str, search: Search, peer: Rivals | None = None) -> Result:
    peer = peer or Rivals([_best_rival(search)], [])
    return _with_floor(run.compare(run.section(section), _case(search), search, peer), search)


def _loaded(run: Run) -> Store:
    for audience in AUDIENCES[1:]:
        run.store().ensure(audience.tenant)
    return run.store()


def at_rest(run: Run, kind: str) -> Iterator[Result]:
    for search in _searches(_loaded(run), [kind]):
        peer = rivals(search, others=True)
        result = run.compare(
            run.section("at rest"), _case(search), search, peer, check_keywords=True
        )
        yield _with_floor(result, search)


def _repeat(plans: list[Plan], pause: float, first: int, started: Event, stop: Event) -> None:
    clients = [Client(plan) for plan in plans]
    while not stop.is_set():
        due = time.monotonic() + pause
        for client in clients:
            client.run([first] if pause else range(first, first + 10))
        first += 1 if pause else 10
        started.set()
        time.sleep(max(0, due - time.monotonic()))


@contextmanager
def _meanwhile(plans: list[Plan], pause: float = 0, first: int = 0) -> Iterator[None]:
    """Another process runs these plans over and over, starting a round every `pause` seconds."""
    started, stop = PROCESSES.Event(), PROCESSES.Event()
    process = PROCESSES.Process(target=_repeat, args=(plans, pause, first, started, stop))
    process.start()
    try:
        started.wait(60)
        yield
    finally:
        stop.set()
        process.join()
    if process.exitcode:
        raise RuntimeError("the second client failed")


def two_clients(run: Run) -> Iterator[Result]:
    """Each side is timed while a second client sends it the same kind of query without pause."""
    for search in _searches(_loaded(run), KINDS):
        figures = []
        for plan in (search.ours(), _best_rival(search)):
            with _meanwhile([plan], first=500):
                figures.append(figure(search, plan, race([plan], run.queries, run.seconds / 2)[0]))
        result = Result(run.section("two clients"), _case(search), "ms", figures[0], figures[1])
        yield _with_floor(result, search)


def with_writer(run: Run) -> Iterator[Result]:
    """A writer adds to the very audience that is being searched, on both sides."""
    with _loaded(run).scratch("peer_metadata") as store:
        for number, audience in enumerate(AUDIENCES, 1):
            texts, vectors = variants(store.corpus, number)
            searches = list(_searches(store, KINDS, audience))
            peers = [Rivals([_best_rival(search)], []) for search in searches]
            # Negated, the new vectors are near no query, so the exact answers still hold.
            writers = write_plans(store, audience, texts, -vectors)
            with _meanwhile(writers, 1 / WRITES_A_SECOND):
                for search, peer in zip(searches, peers, strict=True):
                    yield _compare(run, "with a writer", search, peer)


def after_load(run: Run) -> Iterator[Result]:
    """The timing starts as soon as the load commits, with no vacuum and no wait for upkeep."""
    with run.store().scratch("peer_metadata") as store:
        store.empty()
        for tenant in (WHOLE.tenant, "split"):
            searches = [s for s in _searches(store, KINDS) if s.audience.tenant == tenant]
            peers = [Rivals([_best_rival(search)], []) for search in searches]
            store.load(tenant)
            for search, peer in zip(searches, peers, strict=True):
                yield _compare(replace(run, quick=True), "after a bulk load", search, peer)
            store.settle()


def _live_a_day(store: Store, day: int) -> None:
    """A thirtieth of each audience expires and is written anew, so the exact answers still hold."""
    today = f"abs(hashtext(content)) %% {DAYS} = {day}"
    store.sql.execute(
        f"UPDATE agent_memory.memory_row SET expires_at = now()"
        f" WHERE {today} AND subject = ANY(%s)",
        [[audience.subject for audience in AUDIENCES]],
    )
    store.sql.call("reap")
    statement = REMEMBER_ROWS.format(table="peer", condition="p.id = ANY(%s)")
    with store.database.connect("agent") as agent:
        for audience in AUDIENCES:
            ids = store.sql.column(
                f"SELECT id FROM peer WHERE {today} AND owner = coalesce(%s, owner)", audience.owner
            )
            for at in range(0, len(ids), SESSION_SIZE):
                names = [audience.tenant, audience.subject, f"day-{day}-{at}"]
                agent.execute(statement, ["user_message", *names, ids[at : at + SESSION_SIZE]])
    store.settle()
    # About as often as autovacuum would come by.
    if day % 6 == 0:
        store.vacuum()


def after_month(run: Run) -> Iterator[Result]:
    """Only our side ages: the peer keeps its freshly built indexes."""
    with _loaded(run).scratch("peer_metadata") as store:
        for day in tqdm(range(DAYS), "days of writes and expiry", leave=False):
            _live_a_day(store, day)
        store.sql.execute("CHECKPOINT")
        for search in _searches(store, KINDS):
            yield _compare(run, "after a month", search)
