"""A batch, checked and ready to run; and running the batches of concurrent callers as one."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from langgraph.store.base import GetOp, ListNamespacesOp, Result, SearchOp

from agent_memory.database import Embedding
from agent_memory.errors import Error, Held
from agent_memory.langgraph.layout import Place
from agent_memory.langgraph.writes import Write

Outcome = tuple[list[Result], list[Held]]


@dataclass
class Plan:
    size: int
    session: str | None
    # By their position in the batch.
    reads: dict[int, tuple[GetOp | SearchOp | ListNamespacesOp, Place]] = field(
        default_factory=dict
    )
    writes: list[Write] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)
    query_vectors: dict[str, Embedding] = field(default_factory=dict)

    def attach(self, queries: Sequence[list[float]], documents: Sequence[list[float]]) -> None:
        """Takes the vectors of `self.queries` and `self.documents`."""
        if len(documents) != len(self.documents):
            raise Error(f"embed gave {len(documents)} vectors for {len(self.documents)} texts")
        self.query_vectors = dict(zip(self.queries, map(Embedding, queries), strict=True))
        by_text = dict(zip(self.documents, map(Embedding, documents), strict=True))
        for write in self.writes:
            write.embedding = by_text.get(write.text_to_embed or "")

    @property
    def subjects(self) -> frozenset[str]:
        places = [place for _, place in self.reads.values()] + [w.place for w in self.writes]
        return frozenset(place.subject for place in places)


class Merger:
    """Runs as one batch the async calls that are made at the same moment for the same subject.

    Equal reads then run once and overwritten puts not at all, as in LangGraph's own async store.
    Each caller still gets only its own results, held writes and errors.
    """

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[Plan, asyncio.Future[Outcome | Exception]]]] = {}

    async def run(self, run: Callable[[Plan], Outcome], plan: Plan) -> Outcome:
        loop = asyncio.get_running_loop()
        # `run` is bound to one store, and so stands for its source.
        group = loop, run, plan.session, plan.subjects
        if group not in self._waiting:
            self._waiting[group] = []
            loop.call_soon(self._start, group, run)
        future = loop.create_future()
        self._waiting[group].append((plan, future))
        outcome: Outcome | Exception = await future
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _start(self, group: Hashable, run: Callable[[Plan], Outcome]) -> None:
        calls = [(plan, future) for plan, future in self._waiting.pop(group) if not future.done()]

        def deliver(job: asyncio.Future[list[Outcome | Exception]]) -> None:
            for (_, future), outcome in zip(calls, job.result(), strict=True):
                if not future.done():
                    future.set_result(outcome)

        if calls:
            # A thread, not an async connection, so that one store serves any number of event loops.
            plans = [plan for plan, _ in calls]
            job = asyncio.get_running_loop().run_in_executor(None, _run_merged, run, plans)
            job.add_done_callback(deliver)


def _run_merged(run: Callable[[Plan], Outcome], plans: list[Plan]) -> list[Outcome | Exception]:
    merged = Plan(0, plans[0].session)
    for plan in plans:
        merged.reads |= {merged.size + position: read for position, read in plan.reads.items()}
        merged.size += plan.size
        merged.writes += plan.writes
        merged.query_vectors |= plan.query_vectors
    try:
        results, held = run(merged)
    except Exception as error:
        unreachable = isinstance(error, Error) and not error.sqlstate
        if len(plans) == 1 or unreachable:
            return [error] * len(plans)
        # Halving finds the calls at fault, and lets the others through.
        middle = len(plans) // 2
        return _run_merged(run, plans[:middle]) + _run_merged(run, plans[middle:])
    held_at = {(one.namespace, one.key): one for one in held}
    outcomes: list[Outcome | Exception] = []
    start = 0
    for plan in plans:
        puts = [write.target for write in plan.writes if write.op.value is not None]
        own_held = [held_at[target] for target in puts if target in held_at]
        outcomes.append((results[start : start + plan.size], own_held))
        start += plan.size
    return outcomes
