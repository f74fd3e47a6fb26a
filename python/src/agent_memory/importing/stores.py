"""Translates the records of other stores. A model wrote them all, so they are `model_output`."""

import re
from collections.abc import Container
from datetime import date, timedelta

from agent_memory.importing.fields import FIELDS, Record, Rejected, snake_case

MODEL_SOURCE = "model_output"

_MEM0_FIELDS = {
    "id": "id",
    "memory": "content",
    "user_id": "subject",
    "run_id": "session",
    "agent_id": "written_by",
    "created_at": "created_at",
}
_MEM0_SIGNS = {"hash", "user_id", "agent_id", "run_id"}
_NOT_MEM0 = set(FIELDS) - {"id", "created_at", "metadata"}
# mem0 computes these from the rest.
_MEM0_DERIVED = {"hash", "score", "updated_at", "text_lemmatized", "structured_attributes"}


def translate(record: Record, placed: Container[str]) -> list[Record] | None:
    """The memories in a record of a known store, or None. The user has `placed` some columns."""
    if record.get("type") == "entity" and "entityType" in record:
        return _entity(record)
    if record.get("type") == "relation" and "relationType" in record:
        return [_relation(record)]
    named = {snake_case(name): value for name, value in record.items()}
    if {"id", "memory"} <= set(named) and _MEM0_SIGNS & set(named) and _NOT_MEM0.isdisjoint(named):
        own = {name: named.pop(name) for name in list(named) if name in placed}
        return [_mem0(named) | own]
    return None


def _entity(record: Record) -> list[Record]:
    """An observation seldom names its entity, so each memory does."""
    name, kind, observations = map(record.get, ("name", "entityType", "observations"))
    if not isinstance(observations, list) or not _are_text(name, kind, *observations):
        raise Rejected("an entity needs a name, an entityType and a list of observations, as text")
    label = _words(f"{name} ({kind})")
    contents = [f"{label}: {observation}" for observation in observations] or [label]
    metadata = {"entity": name, "entity_type": kind}
    return [{"content": content, "metadata": metadata} for content in contents]


def _relation(record: Record) -> Record:
    start, kind, end = map(record.get, ("from", "relationType", "to"))
    if not _are_text(start, kind, end):
        raise Rejected("a relation needs a from, a relationType and a to, as text")
    metadata = {"from": start, "relation": kind, "to": end}
    return {"content": _words(f"{start} {kind} {end}"), "metadata": metadata}


def _are_text(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def _words(label: str) -> str:
    """The MCP server's own examples write John_Smith and works_at."""
    return label.replace("_", " ")


def _mem0(record: Record) -> Record:
    row = {field: record.pop(name, None) for name, field in _MEM0_FIELDS.items()}
    row["expires_at"] = _end_of_day(record.pop("expiration_date", None))
    metadata = record.pop("metadata", None) or {}
    if not isinstance(metadata, dict):
        raise Rejected("metadata is not a JSON object")
    others = {
        name: value
        for name, value in record.items()
        if name not in _MEM0_DERIVED and value not in (None, [])
    }
    return row | {"metadata": others | metadata}


def _end_of_day(expiry: object) -> object:
    """mem0 keeps a memory to the end of its expiration date, in UTC."""
    if not isinstance(expiry, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", expiry):
        return expiry
    try:
        return f"{date.fromisoformat(expiry) + timedelta(days=1)}T00:00Z"
    except (ValueError, OverflowError):
        return expiry
