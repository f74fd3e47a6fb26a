"""get, search and list_namespaces, as calls of `list` and `recall`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any
from uuid import UUID

from langgraph.store.base import Item, ListNamespacesOp, MatchCondition, SearchItem, SearchOp
from psycopg.rows import args_row

from agent_memory.database import CONTEXT, Connection, Embedding
from agent_memory.encoding import to_json
from agent_memory.langgraph.layout import MARKER, Namespace, Place, Row, metadata_filter

MAX_K = 1000

_SELECT = f"SELECT {', '.join(Row._fields)} FROM agent_memory"
_LIST = (
    f"{_SELECT}.list(ids => %s::uuid[], key => %s, key_prefix => %s, filter => %s::jsonb,"
    f" k => %s::integer, before => %s::uuid, {CONTEXT})"
)
_RECALL = f"{_SELECT}.recall(%s, %s, k => %s::integer, filter => %s::jsonb, model => %s, {CONTEXT})"


@dataclass
class Reader:
    connection: Connection
    tenant: str
    session: str | None
    place: Place
    model: str | None

    def get(self, key: str) -> Item | None:
        found = self._named(key, self._list(key=self.place.stored_key(key)))
        if not found and (memory_id := self.place.memory_id(key)):
            return self._named(key, self._list(ids=[memory_id]))
        return found

    def newest(self, op: SearchOp) -> list[SearchItem]:
        end = op.offset + op.limit
        return list(islice(self._walk(metadata_filter(op.filter or {}), end), op.offset, end))

    def search(self, op: SearchOp, query: str | None, vector: Embedding | None) -> list[SearchItem]:
        end = op.offset + op.limit
        conditions = metadata_filter(op.filter or {})
        own = {MARKER: [self.place.dotted]}
        # The root also shows shared memories, which no filter can name. So it asks without one,
        # and for more if other namespaces or unindexed items took some of the places.
        k, narrowed = end, not self.place.is_root
        while True:
            asked = conditions | own if narrowed else conditions
            rows = self._rows(_RECALL, query, vector, k, _json(asked), self.model)
            items = [item for row in rows if row.searchable and (item := self.place.item(row))]
            if len(items) >= end or len(rows) < k or narrowed:
                return items[op.offset : end]
            k, narrowed = (min(4 * k, MAX_K), False) if k < MAX_K else (end, True)

    def namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        found = {
            namespace[: op.max_depth]
            for namespace in {item.namespace for item in self._walk({}, MAX_K)}
            if all(_matches(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def _named(self, key: str, rows: list[Row]) -> Item | None:
        # The subject's own memory comes before a shared one with the same key.
        for row in sorted(rows, key=lambda row: row.subject is None):
            if (item := self.place.item(row)) and item.key == key:
                return Item(
                    namespace=item.namespace,
                    key=key,
                    value=item.value,
                    created_at=item.created_at,
                    updated_at=item.updated_at,
                )
        return None

    def _walk(self, conditions: dict[str, Any], wanted: int) -> Iterator[SearchItem]:
        """Every item, newest first. The first page has just the `wanted` rows."""
        key_prefix = None if self.place.is_root else self.place.dotted + "."
        k, before = min(wanted, MAX_K), None
        while True:
            rows = self._list(key_prefix=key_prefix, conditions=conditions, k=k, before=before)
            yield from filter(None, map(self.place.item, rows))
            if len(rows) < k:
                return
            k, before = min(4 * k, MAX_K), rows[-1].id

    def _list(
        self,
        ids: Sequence[UUID] | None = None,
        key: str | None = None,
        key_prefix: str | None = None,
        conditions: dict[str, Any] | None = None,
        k: int = 100,
        before: UUID | None = None,
    ) -> list[Row]:
        return self._rows(_LIST, ids, key, key_prefix, _json(conditions), k, before)

    def _rows(self, query: str, *arguments: object) -> list[Row]:
        cursor = self.connection.cursor(binary=True, row_factory=args_row(Row))
        context = self.tenant, self.place.subject, self.session
        return cursor.execute(query, arguments + context).fetchall()


def _json(conditions: dict[str, Any] | None) -> str | None:
    return to_json(conditions) if conditions else None


def _matches(namespace: Namespace, condition: MatchCondition) -> bool:
    size = len(condition.path)
    part = namespace[:size] if condition.match_type == "prefix" else namespace[-size:]
    return len(namespace) >= size and all(
        wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=False)
    )
