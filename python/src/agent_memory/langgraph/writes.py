"""put and delete, as calls of `remember` and `forget`."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta

from langgraph.store.base import PutOp, get_text_at_path

from agent_memory.database import CONTEXT, Connection, Embedding
from agent_memory.encoding import to_json
from agent_memory.errors import Error, Held
from agent_memory.langgraph.layout import Namespace, Place, content

_REMEMBER = (
    "SELECT id, held_because FROM agent_memory.remember(%s, %s, %s, %s, key => %s,"
    f" metadata => %s::jsonb, ttl => %s::interval, model => %s, {CONTEXT})"
)
_FORGET = f"SELECT agent_memory.forget(%s::uuid, %s, {CONTEXT})"
# Two batches that wrote the same keys in different orders would deadlock.
_TAKE_TURNS = "SELECT pg_advisory_xact_lock(hashtext(%s), hashtext(%s))"
# The database reads 1000 years as for ever.
_FOR_EVER_MINUTES = 1000 * 366 * 24 * 60


class Write:
    """A put or a delete, checked and encoded before anything is sent."""

    def __init__(self, op: PutOp, place: Place, fields: Sequence[str] | None) -> None:
        self.op = op
        self.place = place
        self.target = place.namespace, op.key
        self.embedding: Embedding | None = None
        self.text_to_embed: str | None = None
        self.replaces = place.memory_id(op.key)
        if op.value is None:
            return
        # As it will be read back: with its UUIDs, times and models as plain JSON.
        value = json.loads(to_json(op.value))
        if not isinstance(value, dict):
            raise Error(f"a value must be a dict, not {type(op.value).__name__}", None, "22023")
        self.metadata = to_json(place.metadata(value, searchable=op.index is not False))
        self.content = content(value)
        self.ttl = None if op.ttl is None else timedelta(minutes=min(op.ttl, _FOR_EVER_MINUTES))
        paths = fields if op.index is None else op.index or ()
        self.text_to_embed = (
            self.content
            if paths is None
            else "\n".join(text for path in paths for text in get_text_at_path(value, path))
        )


def effective(writes: Sequence[Write]) -> list[Write]:
    """Leaves out what a later write of the same item undoes.

    A put does not undo a delete: if it is held, the item would keep its old value.
    """
    by_target: dict[tuple[Namespace, str], list[Write]] = {}
    for write in writes:
        earlier = by_target.get(write.target, []) if write.op.value is not None else []
        by_target[write.target] = [*(one for one in earlier if one.op.value is None), write]
    return [write for kept in by_target.values() for write in kept]


@dataclass
class Writer:
    connection: Connection
    tenant: str
    session: str | None
    source: str
    source_ref: str | None
    model: str | None

    def apply(self, writes: Sequence[Write]) -> list[Held]:
        """Applies one subject's writes, all or none, and gives those that are held."""
        one_statement = len(writes) == 1 and not writes[0].replaces
        with nullcontext() if one_statement else self.connection.transaction():
            if len(writes) > 1:
                self.connection.execute(_TAKE_TURNS, (self.tenant, writes[0].place.subject))
            return [held for write in writes if (held := self._apply(write))]

    def _apply(self, write: Write) -> Held | None:
        context = self.tenant, write.place.subject, self.session
        key = write.place.stored_key(write.op.key)
        if write.op.value is None:
            self.connection.execute(_FORGET, (None, key, *context))
        else:
            memory = write.content, self.source, self.source_ref, write.embedding
            arguments = *memory, key, write.metadata, write.ttl, self.model, *context
            [(memory_id, because)] = self.connection.execute(_REMEMBER, arguments, binary=True)
            if because:
                return Held(memory_id, write.place.namespace, write.op.key, because)
        if write.replaces:
            self.connection.execute(_FORGET, (write.replaces, None, *context))
        return None
