"""What the model's rules work on: callers, sources, memories and refusals."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

NEVER = math.inf
TODAY = datetime.now(UTC).date().replace(day=min(datetime.now(UTC).day, 28))
YEAR = (TODAY.replace(year=TODAY.year + 1) - TODAY).days
DENIED, BAD_VALUE, MISSING_VALUE, UNKNOWN, WRONG_STATE = "42501", "22023", "22004", "42704", "55000"


class Refused(Exception):
    """The call must fail, with any one of these SQLSTATEs."""


def refuse(*checks):
    """Each check is a SQLSTATE and whether it applies."""
    if sqlstates := [sqlstate for sqlstate, applies in checks if applies]:
        raise Refused(*sqlstates)


class Caller(NamedTuple):
    role: str
    access: str
    subject: str | None
    session: str | None


class Source(NamedTuple):
    trusted: bool
    ttl: float = 30
    max_ttl: float = 30


@dataclass(eq=False)
class Memory:
    content: str
    source: str
    written_by: str
    expires: float
    subject: str | None = None
    session: str | None = None
    source_ref: str | None = None
    key: str | None = None
    metadata: dict = field(default_factory=dict)
    embedding: list | None = None
    derived_from: frozenset = frozenset()
    ancestors: frozenset = frozenset()
    held_because: str | None = None
    original: "Memory | None" = None
    placed_before: "Memory | None" = None
    id: object = None
    reviewed: bool = False
    pinned: bool = False
    kind: str | None = None
    said: float = 0  # Only the order counts.
    written: int = 0  # The day.
    born_blocked: bool = False
    forgotten_on: int | None = None
    hidden_by: frozenset = frozenset()  # The calls of forget.
    deleted: bool = False
    # The ids of the versions that a deleted one goes on superseding, if it comes after them.
    outlived_by: frozenset = frozenset()

    @property
    def forgotten(self):
        return self.forgotten_on is not None

    @property
    def trusted(self):
        return self.held_because is None
