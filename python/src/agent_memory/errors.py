"""Errors of one line, which say what to do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID

import psycopg
from psycopg import errors

_CONNECT_HINT = (
    "Check the connection string, or PGHOST, PGPORT, PGDATABASE and PGUSER, "
    "and that the server is running."
)
_INSTALL_HINT = "Connect to the database that has it, or run CREATE EXTENSION agent_memory here."

HELD_BECAUSE = {
    "sandbox": "a sandbox role wrote it",
    "untrusted_source": "its source is not trusted",
    "observed_session": "the session has read untrusted input",
    "untrusted_parent": "it derives from a memory that is not trusted",
    "quarantined_text": "the same text is in quarantine",
    "operator_key": "an operator's memory has the same key",
    "imported": "it was imported",
    "pasted": "it is long enough to be pasted material",
    "pinned_key": "a person made the key's current version permanent",
    "unsupported_value": "it has an address, a number or a code that its sources do not have",
}


class Error(Exception):
    """A call failed. `sqlstate` is None where the server could not be reached."""

    def __init__(self, message: str, hint: str | None = None, sqlstate: str | None = None) -> None:
        super().__init__(" ".join((f"{message.rstrip('.')}. {hint}" if hint else message).split()))
        self.hint = hint
        self.sqlstate = sqlstate


class Held(NamedTuple):
    """A write that is stored, and that no agent sees until a reviewer approves it."""

    id: UUID
    namespace: tuple[str, ...]
    key: str
    held_because: str


class HeldForReview(Exception):
    """Everything was written and committed, but the writes in `held` wait for a reviewer."""

    def __init__(self, held: Sequence[Held]) -> None:
        super().__init__(held)
        self.held = list(held)

    def __str__(self) -> str:
        first, *others = self.held
        more = f" (and {len(others)} more)" if others else ""
        return (
            f"Memory {first.id}{more} is stored but held for review, because "
            f"{why_held(first.held_because)}. Agents can read it once a reviewer approves it."
        )


def why_held(code: str) -> str:
    """`held_because` in words."""
    return HELD_BECAUSE.get(code, code)


def explain(error: psycopg.Error) -> Error:
    message = error.diag.message_primary or str(error).partition("\n")[0]
    if isinstance(error, errors.InvalidSchemaName):
        return Error("agent_memory is not installed in this database", _INSTALL_HINT, "3F000")
    if isinstance(error, psycopg.OperationalError) and not error.sqlstate:
        return Error(message, _CONNECT_HINT)
    # psycopg refuses some values itself, such as text with a NUL in it.
    refused = "22000" if isinstance(error, psycopg.DataError) else None
    return Error(message, error.diag.message_hint, error.sqlstate or refused)


@contextmanager
def explained() -> Iterator[None]:
    """Turns psycopg's errors, and text that cannot be sent, into `Error`."""
    try:
        yield
    except psycopg.Error as error:
        raise explain(error) from None
    except UnicodeEncodeError as error:
        raise Error(
            f"the text has a lone surrogate, U+{ord(error.object[error.start]):04X}",
            "It is half of a character, as left by cutting UTF-16 text. Remove or replace it.",
            "22021",
        ) from None
