"""Which field a column fills, and what its values mean. What is ambiguous is refused."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agent_memory.errors import Error
from agent_memory.importing.times import to_iso
from agent_memory.text import INVISIBLE

Record = dict[str, Any]

_NAMES = ("subject", "session", "key", "source", "source_ref", "written_by", "id")
_TIMES = ("created_at", "occurred_at", "expires_at")
FIELDS = ("content", *_NAMES, *_TIMES, "trusted", "reviewed", "metadata", "embedding")
IGNORE = "ignore"
_SYNONYMS = {
    "text": "content",
    "memory": "content",
    "user": "subject",
    "user_id": "subject",
    "session_id": "session",
}
# What databases and data frames write for an empty cell.
_NULLS = {"null", r"\n", "none", "nan", "nat", "na", "n/a", "#n/a", "-"}
# What spreadsheets and data frames make of an id, such as 1.23457E+11 or 17.0.
_REFORMATTED_NUMBER = re.compile(r"\d([.,]\d+)?[eE]\+\d+|\d+\.0+")


class Rejected(Exception):
    """One row cannot be read. The others go on."""


@lru_cache(maxsize=1024)
def snake_case(header: str) -> str:
    """Makes one name of "Created At", "created-at" and "createdAt"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).lower()


@dataclass(frozen=True)
class Reading:
    """What the user has said about the file. The keys of `columns` are in snake case."""

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    null: str | None = None
    trim: bool = False

    def field_for(self, header: str) -> str | None:
        name = snake_case(header)
        return self.columns.get(name) or (name if name in FIELDS else _SYNONYMS.get(name))

    def row(self, record: Record) -> Record:
        """The record under `import_memories`' names. A column that it cannot place stops all."""
        row: Record = {}
        extra: Record = {}
        for header, value in record.items():
            target = self.field_for(header)
            if target == IGNORE or value in (None, "", self.null):
                continue
            # Skipping a column such as "customer" could show one person's memories to another.
            if target is None:
                raise Error(
                    f"the column {quoted(header)} is not a field of a memory",
                    f"Pass --column {quoted(header + '=FIELD')}, where FIELD is one of "
                    f"{', '.join(FIELDS)}, or {IGNORE}.",
                )
            if target == "metadata" and snake_case(header) != "metadata":
                extra[header.strip()] = value
                continue
            if target in row:
                raise Error(
                    f"two columns give the {target}, and {quoted(header)} is the second",
                    f"Pass --column NAME={IGNORE} for one of them.",
                )
            try:
                row[target] = self._value(target, value)
            except ValueError as error:
                raise Rejected(f"{target} {quoted(value)} {error}") from None
        if extra:
            row["metadata"] = (row.get("metadata") or {}) | extra
        return row

    def _value(self, target: str, value: Any) -> Any:
        if target == "content" or target in _NAMES:
            # The server would store a list or an object as its JSON.
            if type(value) not in (str, int):
                raise ValueError("is not text")
            if "\0" in str(value):
                raise ValueError("has a NUL character, which PostgreSQL cannot store")
            text = str(value).strip() if self.trim else str(value)
            return text if target == "content" else _name(target, text)
        if isinstance(value, str):
            value = value.strip()
            if not value or value.lower() in _NULLS:
                return None
        if target in _TIMES:
            return to_iso(str(value), self.date_order)
        return _object(value) if target == "metadata" else value


def _name(target: str, text: str) -> str | None:
    """Names are compared exactly, so " ann" would be another person than "ann"."""
    if not text.strip():
        return None
    if text != text.strip():
        raise ValueError("has spaces around it. Pass --trim to remove them")
    if INVISIBLE.search(text[0] + text[-1]) and target == "subject":
        raise ValueError("starts or ends with an invisible character. Remove it")
    if text.lower() in _NULLS and target != "id":
        raise ValueError(f"may stand for no value. If so, pass --null {quoted(text)}")
    if _REFORMATTED_NUMBER.fullmatch(text) and target in ("subject", "session"):
        raise ValueError("looks like an id that was reformatted as a number. Export it as text")
    return text


def _object(value: Any) -> Record:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ValueError("is not a JSON object")
    return parsed


def quoted(value: Any, max_chars: int = 60) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= max_chars else f"{text[:max_chars]}..."
