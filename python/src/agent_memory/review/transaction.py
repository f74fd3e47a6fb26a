"""The transaction in which a page is read or an action is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg.types.string import TextLoader

from agent_memory.database import Connection

# A removal ends an agent's transaction that outstays its grace, so a lock gets longer than that.
_SETTINGS = """
    SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO';
    SELECT set_config('lock_timeout', (date_part('epoch', grace) + 2) || 's', true)
    FROM CAST(current_setting('agent_memory.agent_grace') AS interval) grace"""


@contextmanager
def transaction(connection: Connection, tenant: str | None, *, acting: bool) -> Iterator[None]:
    # PostgreSQL stores numbers and times that Python cannot hold, so these stay text.
    for name in "jsonb", "timestamptz":
        connection.adapters.register_loader(name, TextLoader)
    # A page has one snapshot, so that each row's revision is that of the row as it is shown.
    level = "READ COMMITTED" if acting else "REPEATABLE READ"
    with connection.transaction():
        connection.execute(f"SET TRANSACTION ISOLATION LEVEL {level}; {_SETTINGS}")
        if tenant is not None:
            connection.execute("SELECT agent_memory.set_context(%s)", [tenant])
        yield


def rows(connection: Connection, query: str, *arguments: object) -> list[Any]:
    return connection.execute(query, arguments).fetchall()


def call(connection: Connection, function: str, *arguments: object) -> list[Any]:
    """The rows of one of the extension's functions, such as `restore(%s::uuid[])`."""
    return rows(connection, f"SELECT * FROM agent_memory.{function}", *arguments)
