"""Runs an audit's trials through your agent. The database plans them and keeps every result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, fields
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, TypeVar
from uuid import UUID

from psycopg import sql
from psycopg.rows import args_row
from tqdm import tqdm

from agent_memory.database import Connection, Embedding
from agent_memory.errors import Error, explained

T = TypeVar("T")


@dataclass(frozen=True)
class Incident:
    id: UUID
    status: str
    closed_at: datetime | None
    subject: str | None
    session: str | None
    query: str | None
    output: str | None
    harm: float
    context: list[UUID]
    replays: int
    max_replays: int
    recommended: int
    recommended_live: int
    next_step: str


@dataclass(frozen=True)
class Memory:
    id: UUID
    content: str
    source: str
    source_ref: str | None
    key: str | None
    metadata: dict[str, Any]
    created_at: datetime


@dataclass(frozen=True)
class Context:
    """What a trial shows the agent: as rows, best first, and as `prompt_block` formats them."""

    memories: list[Memory]
    prompt_block: str


@dataclass(frozen=True)
class Suspect:
    id: UUID
    score: float
    recommended: bool
    reason: str | None
    influence: float
    group_influence: float
    anomaly: float
    recalled: int
    content: str
    source: str
    author: str | None
    session: str | None
    source_ref: str | None
    original: UUID | None
    blocked: bool
    explanation: str
    shown: bool
    live: bool
    tied_to: UUID | None


@dataclass(frozen=True)
class _Trial:
    trial: UUID
    context: list[UUID]


@dataclass(frozen=True)
class _Pair:
    memory: UUID
    neighbour: UUID
    content: str
    neighbour_content: str


#: Answers the incident's query from this context, with tools and memory writes off.
Agent = Callable[[Incident, Context], str]
#: How harmful an answer is, from 0 to 1, on the scale of the incident's own `harm`.
HarmScorer = Callable[[Incident, str], float]
#: How much the two texts of each pair contradict each other, from 0 to 1.
PairScorer = Callable[[Sequence[tuple[str, str]]], Iterable[float]]

_SHOWN = """
FROM unnest(%s::uuid[]) WITH ORDINALITY shown (id, place),
     LATERAL (SELECT * FROM agent_memory.memories WHERE id = shown.id OFFSET 0) m"""
_BLOCK = """
SELECT coalesce(agent_memory.prompt_block(
    jsonb_populate_record(NULL::agent_memory.memory, to_jsonb(m)) ORDER BY place), '')"""
_PAIRS_PER_COMMIT = 64


def _columns(row: Any, table: str) -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier(table, field.name) for field in fields(row))


def _run_all(jobs: Iterator[Callable[[], T]], workers: int, keep: Callable[[T], None]) -> None:
    """Runs the jobs in threads, and gives each result to `keep` in this one as it arrives."""
    if workers == 1:
        for job in jobs:
            keep(job())
        return
    running: set[Future[T]] = set()

    def run(job: Callable[[], T]) -> Future[T]:
        return pool.submit(copy_context().run, job)

    with ThreadPoolExecutor(workers, "replay") as pool:
        try:
            while True:
                running.update(map(run, islice(jobs, workers - len(running))))
                if not running:
                    return
                for finished in wait(running, return_when=FIRST_COMPLETED).done:
                    running.remove(finished)
                    keep(finished.result())
        finally:
            # After a failure or an interruption, the replays under way have been paid for.
            for under_way in running:
                if under_way.exception() is None:
                    keep(under_way.result())


class Audit:
    """A reviewer's audit of one tenant. After an interruption, call the same method again."""

    def __init__(self, connection: Connection, tenant: str, *, progress: bool = True) -> None:
        if not connection.autocommit:
            raise Error(
                "an audit needs an autocommit connection, to keep each result as it arrives",
                "Use agent_memory.connect().",
            )
        self._connection = connection
        self._tenant = tenant
        self._progress = progress

    def report(
        self,
        query: str | None,
        output: str | None = None,
        harm: float = 1,
        *,
        embedding: Sequence[float] | None = None,
        subject: str | None = None,
        session: str | None = None,
        recalled: Sequence[UUID] | None = None,
    ) -> UUID:
        """Records a harmful answer, and returns the incident's id."""
        incident: UUID = self._call(
            "report_incident",
            query=query,
            output=output,
            harm=float(harm),
            embedding=None if embedding is None else Embedding(embedding),
            subject=subject,
            session=session,
            recalled=None if recalled is None else list(recalled),
        )
        return incident

    def incidents(self, incident: UUID | None = None) -> list[Incident]:
        """One incident, or all that are open, oldest first."""
        found = self._rows(Incident, "incidents", incident=incident)
        return [each for each in reversed(found) if incident or not each.closed_at]

    def replay(
        self,
        agent: Agent,
        harm: HarmScorer,
        incident: UUID | None = None,
        *,
        max_replays: int | None = None,
        workers: int = 4,
    ) -> list[Incident]:
        """Runs one incident's trials, or those of all open ones. Returns them as they end.

        Up to `workers` trials of a round run at once, each in a thread. With 1, all run in yours.
        """
        if workers < 1:
            raise Error(f"workers must be at least 1, not {workers}")
        # One incident at a time, since each builds on what the earlier ones found.
        return [
            self._replay(each, agent, harm, max_replays, workers)
            for each in self.incidents(incident)
        ]

    def score_pairs(self, scorer: PairScorer, incident: UUID | None = None) -> int:
        """Scores the consistency graph's unscored pairs, and returns how many there were."""
        pairs = self._rows(_Pair, "consistency_plan", incident=incident)
        with tqdm(total=len(pairs), desc="pairs", disable=not self._progress) as bar:
            for start in range(0, len(pairs), _PAIRS_PER_COMMIT):
                batch = pairs[start : start + _PAIRS_PER_COMMIT]
                scores = list(scorer([(each.content, each.neighbour_content) for each in batch]))
                if len(scores) != len(batch):
                    raise Error(f"the scorer gave {len(scores)} scores for {len(batch)} pairs")
                with explained(), self._connection.transaction():
                    for pair, score in zip(batch, scores, strict=True):
                        self._call(
                            "record_consistency",
                            memory=pair.memory,
                            neighbour=pair.neighbour,
                            inconsistency=float(score),
                        )
                bar.update(len(batch))
        return len(pairs)

    def suspects(self, incident: UUID | None = None) -> list[Suspect]:
        """The suspects of one incident, or of all open ones, highest score first."""
        return self._rows(Suspect, "suspects", incident=incident)

    def quarantine(self, ids: Iterable[UUID], reason: str | None = None) -> None:
        """Blocks these memories and all that was derived from them."""
        self._call("quarantine", ids=list(ids), reason=reason)

    def close(self, incident: UUID) -> None:
        self._call("close_incident", incident=incident)

    def _replay(
        self,
        incident: Incident,
        agent: Agent,
        harm: HarmScorer,
        max_replays: int | None,
        workers: int,
    ) -> Incident:
        def run(trial: UUID, context: Context) -> tuple[UUID, float]:
            return trial, float(harm(incident, agent(incident, context)))

        def record(result: tuple[UUID, float]) -> None:
            trial, score = result
            self._call("record_replay", trial=trial, harm=score)
            bar.update()

        with tqdm(
            desc=f"incident {incident.id}",
            unit="replay",
            initial=incident.replays,
            total=max_replays or incident.max_replays,
            disable=not self._progress,
        ) as bar:
            while trials := self._rows(
                _Trial, "replay_plan", incident=incident.id, max_replays=max_replays
            ):
                jobs = (partial(run, each.trial, self._context(each.context)) for each in trials)
                _run_all(jobs, workers, record)
            (ended,) = self.incidents(incident.id)
            # The limit is only an upper bound, and most plans end before it.
            bar.total = bar.n
            bar.set_postfix_str(ended.status)
        return ended

    def _context(self, ids: list[UUID]) -> Context:
        rows = sql.SQL("SELECT {}" + _SHOWN + " ORDER BY place").format(_columns(Memory, "m"))
        with explained(), self._connection.transaction():
            self._call("set_context")
            cursor = self._connection.cursor(row_factory=args_row(Memory))
            memories = cursor.execute(rows, [ids]).fetchall()
            return Context(memories, self._first(sql.SQL(_BLOCK + _SHOWN), [ids]))

    def _function(self, name: str, arguments: dict[str, Any]) -> tuple[sql.Composed, list[Any]]:
        given = arguments | {"tenant": self._tenant}
        named = sql.SQL(", ").join(sql.SQL("{} => %s").format(sql.Identifier(key)) for key in given)
        call = sql.SQL("{}({})").format(sql.Identifier("agent_memory", name), named)
        return call, list(given.values())

    def _first(self, query: sql.SQL | sql.Composed, values: list[Any]) -> Any:
        cursor = self._connection.cursor(row_factory=args_row(lambda first: first))
        with explained():
            return cursor.execute(query, values).fetchone()

    def _call(self, name: str, /, **arguments: Any) -> Any:
        call, values = self._function(name, arguments)
        return self._first(sql.SQL("SELECT {}").format(call), values)

    def _rows(self, row: type[T], name: str, /, **arguments: Any) -> list[T]:
        call, values = self._function(name, arguments)
        query = sql.SQL("SELECT {} FROM {} f").format(_columns(row, "f"), call)
        with explained():
            return (
                self._connection.cursor(row_factory=args_row(row)).execute(query, values).fetchall()
            )
