"""Connections, which follow libpq's conventions, and embeddings on the wire."""

import asyncio
import json
import os
import struct
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import psycopg
from psycopg import adapt, postgres, pq
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import namedtuple_row
from psycopg.types.json import set_json_loads

from agent_memory.concurrency import call, is_blocking
from agent_memory.errors import Error, explained
from agent_memory.wire import MakeRow, PooledConnection

Connection = psycopg.Connection[Any]
EmbedFunction = Callable[[list[str]], Sequence[Sequence[float]]]
# The last arguments of every call that an agent makes.
CONTEXT = "tenant => %s, subject => %s, session => %s"
T = TypeVar("T")
C = TypeVar("C", bound=Connection)

# How long a call keeps trying to connect, so that it outlasts a restart of the server.
RECONNECT_SECONDS = 10.0
# How long a call waits for another to give up its connection.
BUSY_SECONDS = 30
_RECONNECT_PAUSE_SECONDS = 0.2
_CONNECT_TIMEOUT_SECONDS = 10

_FLOAT8 = postgres.types["float8"]
_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "row_factory": namedtuple_row,
    # Prepared statements fail behind many poolers.
    "prepare_threshold": None,
    "client_encoding": "UTF8",
    "fallback_application_name": "agent-memory",
}


class Embedding:
    """A float8[] parameter packed in one call, where psycopg dumps a list number by number."""

    __slots__ = ("packed",)

    def __init__(self, values: Sequence[float]) -> None:
        numbers = values.tolist() if hasattr(values, "tolist") else values
        try:
            size = len(numbers)
            # The binary form of an array has each element's length before it.
            fields: list[float] = [8] * (2 * size)
            fields[1::2] = numbers
            self.packed = _layout(size).pack(1, 0, _FLOAT8.oid, size, 1, *fields)
        except (struct.error, TypeError):
            raise Error("an embedding must be a flat list of numbers") from None


@cache
def _layout(size: int) -> struct.Struct:
    return struct.Struct("!5i" + "id" * size)


class _EmbeddingDumper(adapt.Dumper):
    format = pq.Format.BINARY
    oid = _FLOAT8.array_oid

    def dump(self, obj: Embedding) -> bytes:
        return obj.packed


psycopg.adapters.register_dumper(Embedding, _EmbeddingDumper)


def connect(conninfo: str = "", **options: Any) -> Connection:
    """An autocommit connection that gives named tuples, to a database that has the extension."""
    return _open_checked(psycopg.Connection, conninfo, **options)


def _open_checked(kind: type[C], conninfo: str, /, **options: Any) -> C:
    try:
        conninfo_to_dict(conninfo)
    except psycopg.ProgrammingError:
        # libpq's own message would quote the string, and with it any password.
        raise Error(
            "the connection string is malformed",
            "Write it as postgresql://user@host/database or as 'host=... dbname=... user=...'.",
        ) from None
    with explained():
        connection = _open(kind, conninfo, **options)
        try:
            connection.execute("SELECT 'agent_memory'::regnamespace")
        except psycopg.Error:
            connection.close()
            raise
    return connection


def _open(kind: type[C], conninfo: str, /, **options: Any) -> C:
    # Left to itself, psycopg waits over two minutes for a host that does not answer.
    if "connect_timeout" not in conninfo and "PGCONNECT_TIMEOUT" not in os.environ:
        options.setdefault("connect_timeout", _CONNECT_TIMEOUT_SECONDS)
    return kind.connect(conninfo, **_OPTIONS | options)


def _tuned(connection: PooledConnection) -> PooledConnection:
    """Lets `fetch` and `execute(prepare=True)` prepare, unless a pooler is in between."""
    # A pooler makes up the process id that it tells its clients.
    if (
        connection.execute("SELECT pg_backend_pid()").fetchall()[0][0]
        == connection.info.backend_pid
    ):
        connection.prepare_threshold = sys.maxsize
    set_json_loads(_load_json, connection)
    return connection


def _load_json(data: str | bytes) -> Any:
    """Most memories have no metadata, and parsing "{}" is a third of the time to read a row."""
    return {} if data == b"{}" else json.loads(data)


def require_access(connection: Connection, accepted: Sequence[str], tenant: str | None) -> None:
    """Fails at start-up, with the grant to make, where every later call would be refused."""
    with explained():
        grants = connection.execute("SELECT tenant, access FROM agent_memory.my_tenants()")
        if any(access in accepted and tenant in (None, name) for name, access in grants):
            return
        role, *literals = connection.execute(
            "SELECT current_user, quote_literal(current_user) AS a, quote_literal(%s::text) AS b",
            ["..." if tenant is None else tenant],
        ).fetchall()[0]
    place = "any tenant" if tenant is None else f'tenant "{tenant}"'
    raise Error(
        f'role "{role}" has no {accepted[0]} access to {place}',
        "Check the names, or have an admin run "
        f"SELECT agent_memory.grant_access({literals[0]}, '{accepted[0]}', {literals[1]});",
        "42501",
    )


class Pool:
    """Connections for many threads. A wrong address or a missing grant fails at once.

    The caller that needs a connection opens it. A pool that reconnects in the background backs off
    during an outage, so it goes on failing after the server is back, and cannot say why it fails.
    """

    def __init__(
        self, conninfo: str, access: Sequence[str], tenant: str | None = None, *, size: int = 4
    ) -> None:
        if size < 1:
            raise Error(f"pool_size must be at least 1, not {size}")
        self._conninfo = conninfo
        self._size = size
        with explained():
            self._idle = deque([_tuned(_open_checked(PooledConnection, conninfo))])
        self._free_all_slots()
        self._close = weakref.finalize(self, _close_all, self._idle)
        _pools.add(self)
        try:
            require_access(self._idle[0], access, tenant)
        except Error:
            self.close()
            raise

    def close(self) -> None:
        self._close()

    def run(self, work: Callable[[PooledConnection], T]) -> T:
        """Runs `work`, which must be safe to repeat: it runs again if the connection was lost."""
        if not self._close.alive:
            raise Error("this client is closed", "Make a new one.")
        deadline = time.monotonic() + RECONNECT_SECONDS
        try:
            self._slots.get(timeout=BUSY_SECONDS)
        except Empty:
            raise Error(
                f"all {self._size} connections were busy for {BUSY_SECONDS} seconds",
                "Raise pool_size, or look in pg_stat_activity for what they wait for.",
            ) from None
        try:
            with explained():
                connection = self._take(deadline)
                try:
                    return work(connection)
                except psycopg.OperationalError:
                    if not connection.broken:
                        raise
                finally:
                    self._give_back(connection)
                # After a restart of the server the other idle connections are dead too.
                _close_all(self._idle)
                connection = self._take(time.monotonic() + RECONNECT_SECONDS)
                try:
                    return work(connection)
                finally:
                    self._give_back(connection)
        finally:
            self._slots.put(None)

    async def fetch(self, query: bytes, parameters: Sequence[object], row: MakeRow) -> list[Any]:
        """Runs one statement as `run` would. An async caller takes a thread only to wait."""
        if not is_blocking() and (idle := self._lend_to_loop()):
            with explained():
                try:
                    return await self._fetch_in_loop(idle, idle.fetch(query, parameters, row))
                except psycopg.OperationalError:
                    if not idle.broken:
                        raise
            _close_all(self._idle)

        def work(connection: PooledConnection) -> list[Any]:
            return connection.wait(connection.fetch(query, parameters, row))

        rows: list[Any] = await call(self.run, work)
        return rows

    def _lend_to_loop(self) -> PooledConnection | None:
        """An idle connection, if one can be had without waiting."""
        try:
            self._loop_slots.pop()
        except IndexError:
            return None
        try:
            self._slots.get_nowait()
            return self._idle.pop()
        except IndexError:
            self._slots.put(None)
        except Empty:
            pass
        self._loop_slots.append(None)
        return None

    async def _fetch_in_loop(self, connection: PooledConnection, steps: PQGen[T]) -> T:
        def give_back() -> None:
            self._give_back(connection)
            self._slots.put(None)
            self._loop_slots.append(None)

        def finish_unheard() -> None:
            connection.drain()
            give_back()

        end = give_back
        try:
            return await connection.wait_in_loop(steps)
        except asyncio.CancelledError:
            # The server goes on, so the connection keeps its slot until the statement has ended.
            end = threading.Thread(target=finish_unheard, daemon=True).start
            raise
        finally:
            end()

    def _free_all_slots(self) -> None:
        # As a semaphore, a SimpleQueue is many times quicker than threading's.
        self._slots: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._slots.put(None)
        # Event loops leave one slot to threads, or a blocking call in a loop could wait for that
        # loop. The default loop of Windows cannot watch a socket.
        self._loop_slots = [None] * (0 if sys.platform == "win32" else self._size - 1)

    def _take(self, deadline: float) -> PooledConnection:
        while True:
            with suppress(IndexError):
                return self._idle.pop()
            try:
                return _tuned(_open(PooledConnection, self._conninfo))
            except psycopg.OperationalError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(_RECONNECT_PAUSE_SECONDS)

    def _give_back(self, connection: PooledConnection) -> None:
        if self._close.alive and connection.pgconn.transaction_status == pq.TransactionStatus.IDLE:
            self._idle.append(connection)
        else:
            connection.close()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _close_all(connections: deque[PooledConnection]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().close()


def _disown_connections() -> None:
    """A forked worker that used its parent's sockets would read other callers' results."""
    for pool in _pools:
        # Dropped, not closed: closing would end the parent's sessions.
        pool._idle.clear()
        pool._free_all_slots()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_connections)
