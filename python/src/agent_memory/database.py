"""Connections, which follow libpq's conventions, and embeddings on the wire."""

import struct
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import psycopg
from psycopg import adapt, postgres, pq
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import namedtuple_row
from psycopg_pool import ConnectionPool

from agent_memory.errors import Error, explained

Connection = psycopg.Connection[Any]
EmbedFunction = Callable[[list[str]], Sequence[Sequence[float]]]
# The last arguments of every call that an agent makes.
CONTEXT = "tenant => %s, subject => %s, session => %s"
T = TypeVar("T")

_FLOAT8 = postgres.types["float8"]
_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "row_factory": namedtuple_row,
    # Preparing a call of one function saves little, and fails behind many poolers.
    "prepare_threshold": None,
    "client_encoding": "UTF8",
    "fallback_application_name": "agent-memory",
}


class Embedding:
    """A float8[] parameter packed in one call, where psycopg dumps a list number by number."""

    __slots__ = ("packed",)

    def __init__(self, values: Sequence[float]) -> None:
        size = len(values)
        numbers = values.tolist() if hasattr(values, "tolist") else values
        # The binary form of an array has each element's length before it.
        fields: list[float] = [8] * (2 * size)
        fields[1::2] = numbers
        try:
            self.packed = _layout(size).pack(1, 0, _FLOAT8.oid, size, 1, *fields)
        except struct.error:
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
    try:
        conninfo_to_dict(conninfo)
    except psycopg.ProgrammingError:
        # libpq's own message would quote the string, and with it any password.
        raise Error(
            "the connection string is malformed",
            "Write it as postgresql://user@host/database or as 'host=... dbname=... user=...'.",
        ) from None
    with explained():
        connection = psycopg.connect(conninfo, **_OPTIONS | options)
        try:
            connection.execute("SELECT 'agent_memory'::regnamespace")
        except psycopg.Error:
            connection.close()
            raise
    return connection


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
    """Connections for many threads. A wrong address or a missing grant fails at once."""

    def __init__(
        self, conninfo: str, access: Sequence[str], tenant: str | None = None, *, size: int = 4
    ) -> None:
        with connect(conninfo) as connection:
            require_access(connection, access, tenant)
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            conninfo,
            kwargs=_OPTIONS,
            min_size=1,
            max_size=size,
            timeout=10,
            open=True,
        )
        self.close = weakref.finalize(self, self._pool.close)

    def run(self, work: Callable[[Connection], T]) -> T:
        """Runs `work`, which must be safe to repeat: it runs again if the connection was lost."""
        with explained():
            connection = self._pool.getconn()
            try:
                return work(connection)
            except psycopg.OperationalError:
                if not connection.broken:
                    raise
            finally:
                self._pool.putconn(connection)
            # After a restart of the server the other idle connections are dead too.
            self._pool.check()
            with self._pool.connection() as connection:
                return work(connection)
