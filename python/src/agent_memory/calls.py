"""Calling the extension's functions by their argument names, and the rows that they give."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID


class Record(NamedTuple):
    """A memory. `subject` is None if it is shared, and `expires_at` if it is permanent."""

    id: UUID
    content: str
    source: str
    source_ref: str | None
    subject: str | None
    session: str | None
    written_by: str
    key: str | None
    metadata: dict[str, Any]
    created_at: datetime
    expires_at: datetime | None
    trusted: bool
    reviewed: bool
    held_because: str | None
    score: float | None
    similarity: float | None
    occurred_at: datetime
    outdated: bool


class Erasure(NamedTuple):
    """How much was deleted, what was derived from it and remains, and how many memories were
    `kept` because only a reviewer may erase them."""

    memories: int
    shared_copies: int
    descendants: list[UUID]
    kept: int


# With a cast, a value of the wrong type gets an error about the value, not "no such function".
_TYPES = {
    "uuid": ("id", "before", "asked_in"),
    "uuid[]": ("ids", "derived_from"),
    "text[]": ("sources",),
    "jsonb": ("messages", "metadata", "filter"),
    "integer": ("k",),
    "interval": ("ttl",),
    "timestamptz": ("occurred_at", "since", "until", "expires_before"),
    "boolean": ("permanent", "versions", "forgotten"),
}
_TYPE_OF = {name: type for type, names in _TYPES.items() for name in names}


def invocation(
    query: str, function: str, arguments: Mapping[str, object], *own: object
) -> tuple[bytes, list[object]]:
    """`query` with a call in place of {call}, and its parameters, which follow the query's `own`.

    An argument of None is left to its default.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    return _invocation(query, function, tuple(given), len(own)), [*own, *given.values()]


@lru_cache(maxsize=256)
def _invocation(query: str, function: str, names: tuple[str, ...], taken: int) -> bytes:
    arguments = ", ".join(
        f"{name} => {_parameter(name, number)}" for number, name in enumerate(names, taken + 1)
    )
    return query.format(call=f"agent_memory.{function}({arguments})").encode()


def _parameter(name: str, number: int) -> str:
    if name == "embedding":
        return f"agent_memory.unpack_embedding(${number})"
    return f"${number}::{_TYPE_OF.get(name, 'text')}"
