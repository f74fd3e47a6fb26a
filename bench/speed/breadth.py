"""Inputs unlike those that the targets name."""

from collections.abc import Iterator

from bench.speed.peer_plans import Rivals
from bench.speed.results import Figure, Result
from bench.speed.run import Run
from bench.speed.search import Search
from bench.speed.store import BESIDE_SHARED, FLOODED, WHOLE, one_owner
from bench.speed.timing import seconds_for

MAIN_KINDS = ("vector", "hybrid", "keyword")
CORPORA = {
    "cone": ("10,000 vectors in a narrow cone", MAIN_KINDS[:2]),
    "duplicates": ("10,000 near-duplicates of 20", MAIN_KINDS[:2]),
    "joined": ("10,000 of four unrelated vectors", MAIN_KINDS[:1]),
    "long": ("2,000 texts of 4 KB", MAIN_KINDS[1:]),
    "words": ("10,000 one-word texts", MAIN_KINDS[1:]),
    "chinese": ("10,000 texts in Han characters", MAIN_KINDS[1:]),
}


def other_stores(run: Run) -> Iterator[Result]:
    for name, (title, kinds) in CORPORA.items():
        store = run.store(name)
        store.empty()
        seconds = seconds_for(lambda: store.load(WHOLE.tenant))  # noqa: B023 (called at once)
        ours = Figure("agent_memory", seconds / len(store.corpus.texts) * 1e6)
        yield Result("breadth", f"{title}: load", "µs a row", ours)
        store.settle()
        store.vacuum()
        for kind in kinds:
            # PostgreSQL's own text search finds no word in Chinese, so it is no rival.
            peer = Rivals([], []) if name == "chinese" else None
            yield run.compare("breadth", f"{title}: {kind}", Search(store, WHOLE, kind), peer)


def other_queries(run: Run) -> Iterator[Result]:
    store, audience = run.store("glosses"), one_owner("medium")
    store.ensure(audience.tenant)
    for k in (1, 100, 1_000):
        for kind in MAIN_KINDS:
            yield run.compare(
                "breadth", f"k = {k:,} of 10,000: {kind}", Search(store, audience, kind, k)
            )
    asked = store.corpus.query_texts
    queries = {
        "one-word query": [max(text.split(), key=len) for text in asked],
        "4 KB query": [" ".join((asked * 2)[at : at + 50]) for at in range(len(asked))],
    }
    for title, texts in queries.items():
        for kind in MAIN_KINDS[1:]:
            search = Search(store, audience, kind, texts=texts)
            yield run.compare("breadth", f"{title} of 10,000: {kind}", search)


def other_audiences(run: Run) -> Iterator[Result]:
    store = run.store("glosses")
    titles = {BESIDE_SHARED: "1,000 beside 99,000 shared", FLOODED: "10,000 beside 90,000 held"}
    for audience, title in titles.items():
        store.ensure(audience.tenant)
        for kind in MAIN_KINDS:
            yield run.compare("breadth", f"{title}: {kind}", Search(store, audience, kind))
