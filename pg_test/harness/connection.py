"""A psycopg connection with short ways to run a query and to call the extension."""

from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import namedtuple_row
from psycopg.types.json import JsonbDumper


class Connection(psycopg.Connection[Any]):
    """Autocommits, returns named tuples, and sends a dict as jsonb."""

    @classmethod
    def open(cls, conninfo: str, **options: Any) -> "Connection":
        defaults: dict[str, Any] = {"autocommit": True, "row_factory": namedtuple_row}
        connection = cls.connect(conninfo, **defaults | options)
        connection.adapters.register_dumper(dict, JsonbDumper)
        return connection

    def rows(self, query: Any, *params: Any) -> list[Any]:
        return self.execute(query, params or None).fetchall()

    def row(self, query: Any, *params: Any) -> Any:
        """The only row."""
        (row,) = self.rows(query, *params)
        return row

    def value(self, query: Any, *params: Any) -> Any:
        """The first column of the only row."""
        return self.row(query, *params)[0]

    def column(self, query: Any, *params: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *params)]

    def call(self, function: str, /, *args: Any, **named: Any) -> list[Any]:
        """The rows of `SELECT * FROM agent_memory.function(args, name => value)`."""
        arguments: list[sql.Composable] = [sql.Placeholder() for _ in args]
        arguments += [sql.SQL("{} => %s").format(sql.Identifier(name)) for name in named]
        query = sql.SQL("SELECT * FROM {}({})").format(
            sql.Identifier("agent_memory", function), sql.SQL(", ").join(arguments)
        )
        return self.rows(query, *args, *named.values())

    def call_one(self, function: str, /, *args: Any, **named: Any) -> Any:
        """The only row of `call`."""
        (row,) = self.call(function, *args, **named)
        return row
