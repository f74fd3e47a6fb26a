"""Times prepared statements through libpq, with parameters encoded beforehand."""

import json
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from psycopg import errors, pq
from psycopg.pq.abc import PGresult

from bench.embeddings import Vectors
from harness import Connection

Parameters = Sequence[bytes]
ROUNDS = 10


def packed(vector: Vectors) -> bytes:
    """For `unpack_embedding`."""
    return vector.astype("<f4").tobytes()


def pgvector(vector: Vectors) -> bytes:
    return struct.pack(">2h", len(vector), 0) + vector.astype(">f4").tobytes()


def jsonb(value: object) -> bytes:
    return b"\x01" + json.dumps(value).encode()


@dataclass(frozen=True)
class Plan:
    """One way to do a job: a statement, and its parameters for each repetition."""

    name: str
    conninfo: str
    statement: str
    parameters: Callable[[int], Parameters]
    settings: dict[str, object] = field(default_factory=dict)


@dataclass
class Sample:
    """For each repetition, its time and the `content` column of its rows."""

    milliseconds: list[float] = field(default_factory=list)
    contents: list[list[str]] = field(default_factory=list)

    @property
    def median(self) -> float:
        return float(np.median(self.milliseconds))

    @property
    def p99(self) -> float:
        return float(np.percentile(self.milliseconds, 99))


class Client:
    """A connection of its own for one plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.connection = Connection.open(plan.conninfo)
        for name, value in plan.settings.items():
            self.connection.execute("SELECT set_config(%s, %s, false)", [name, str(value)])
        self._names: dict[str, bytes] = {}
        self.prepare(plan)

    def prepare(self, plan: Plan) -> None:
        """Lets `run` take this plan as well."""
        name = self._names[plan.statement] = b"plan%d" % len(self._names)
        _checked(self.connection.pgconn.prepare(name, plan.statement.encode()))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def run(
        self, repetitions: Sequence[int], sample: Sample | None = None, plan: Plan | None = None
    ) -> Sample:
        """Each time runs from sending the parameters until the last row has arrived."""
        sample, plan = sample or Sample(), plan or self.plan
        execute, name = self.connection.pgconn.exec_prepared, self._names[plan.statement]
        results = []
        for parameters in [plan.parameters(number) for number in repetitions]:
            formats = [pq.Format.BINARY] * len(parameters)
            start = time.perf_counter()
            results.append(execute(name, parameters, formats, pq.Format.BINARY))
            sample.milliseconds.append((time.perf_counter() - start) * 1000)
        sample.contents += [_contents(_checked(result)) for result in results]
        return sample


def _checked(result: PGresult) -> PGresult:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(result)
    return result


def _contents(result: PGresult) -> list[str]:
    column = [result.fname(index) for index in range(result.nfields)].index(b"content")
    return [(result.get_value(row, column) or b"").decode() for row in range(result.ntuples)]


def _warm_up(client: Client, count: int, seconds: float) -> int:
    """Brings the plan's pages into memory, and gives its number of repetitions a turn."""
    client.run(range(3))
    usual = client.run(range(3)).median / 1000
    share = min(count, int(seconds / usual)) // ROUNDS
    client.run(range(share * ROUNDS))
    return max(share, 1)


def race(plans: Sequence[Plan], count: int, seconds: float, warm: bool = True) -> list[Sample]:
    """Up to `count` repetitions or `seconds` a plan, in turns, so that noise falls on all alike."""
    clients = [Client(plan) for plan in plans]
    shares = [count // ROUNDS] * len(plans)
    if warm:
        shares = [_warm_up(client, count, seconds) for client in clients]
    samples = [Sample() for _ in plans]
    for turn in range(ROUNDS):
        for client, share, sample in zip(clients, shares, samples, strict=True):
            if warm and share > 1:
                # Untimed, or the 99th percentile would be the cost of changing turns.
                client.run(range(count - share // 20 - 1, count))
            client.run(range(turn * share, (turn + 1) * share), sample)
    for client in clients:
        client.connection.close()
    return samples


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
