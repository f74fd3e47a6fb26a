"""One statement straight through libpq, which costs far less than through a cursor.

A statement is a generator of waits, so that a thread or an event loop can run it.
"""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import psycopg
from psycopg import abc, errors, generators, pq
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult
from psycopg.waiting import Ready, Wait

T = TypeVar("T")
MakeRow = Callable[[Sequence[Any]], Any]

_BINARY = pq.Format.BINARY
# As many as psycopg keeps. Further statements run unprepared.
_MAX_PREPARED = 100
_numbers = itertools.count()


class PooledConnection(psycopg.Connection[Any]):
    """Only one caller uses it at a time, and its settings never change."""

    @cached_property
    def _transformer(self) -> abc.Transformer:
        return Transformer(self)

    @cached_property
    def _names(self) -> dict[object, bytes]:
        return {}

    def fetch(self, query: bytes, parameters: Sequence[object], row: MakeRow) -> PQGen[list[Any]]:
        """The rows of a query with the placeholders $1, $2 and so on."""
        adapt, wire, names = self._transformer, self.pgconn, self._names
        values = adapt.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        name = names.get((query, adapt.types))
        if not name and self.prepare_threshold is not None and len(names) < _MAX_PREPARED:
            name = b"agent_memory_%d" % next(_numbers)
            wire.send_prepare(name, query, adapt.types)
            yield from self._result()
            names[query, adapt.types] = name
        if name:
            wire.send_query_prepared(name, values, adapt.formats, _BINARY)
        else:
            wire.send_query_params(query, values, adapt.types, adapt.formats, _BINARY)
        result = yield from self._result()
        adapt.set_pgresult(result)
        rows = adapt.load_rows(0, result.ntuples, row)
        adapt.set_pgresult(None)
        return rows

    def drain(self) -> None:
        """Waits for the end of a statement whose caller has left."""
        with suppress(psycopg.Error):
            self.wait(generators.execute(self.pgconn))

    def _result(self) -> PQGen[PGresult]:
        results: list[PGresult] = yield from generators.execute(self.pgconn)
        # A failed commit is a second result, after the rows.
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[0]

    async def wait_in_loop(self, steps: PQGen[T]) -> T:
        """As `wait`, but the running event loop watches the socket."""
        loop, socket = asyncio.get_running_loop(), self.pgconn.socket
        try:
            wanted = next(steps)
            while True:
                ready: asyncio.Future[Ready] = loop.create_future()
                loop.add_reader(socket, _wake, ready, Ready.R)
                if wanted & Wait.W:
                    loop.add_writer(socket, _wake, ready, Ready.W)
                try:
                    await ready
                finally:
                    loop.remove_reader(socket)
                    if wanted & Wait.W:
                        loop.remove_writer(socket)
                wanted = steps.send(ready.result())
        except StopIteration as end:
            result: T = end.value
            return result


def _wake(future: asyncio.Future[Ready], ready: Ready) -> None:
    if not future.done():
        future.set_result(ready)
