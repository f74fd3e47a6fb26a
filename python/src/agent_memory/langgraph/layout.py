"""How LangGraph's namespaces, keys and values lie in subjects, keys, content and metadata."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from langgraph.store.base import InvalidNamespaceError, SearchItem

Namespace = tuple[str, ...]

SUBJECT = "{subject}"
# In metadata: the namespace prefixes under which a query finds the item.
MARKER = "_langgraph"
# Labels are never empty and hold no period, so the first of these ends the namespace.
_SEPARATOR = ".."
# langmem's manager needs a "kind" in every item. This one names none of its schemas, so it
# reads such an item and does not rewrite it.
FOREIGN_KIND = "text"


class Row(NamedTuple):
    id: UUID
    subject: str | None
    key: str | None
    content: str
    metadata: dict[str, Any]
    created_at: datetime
    score: float | None

    @property
    def searchable(self) -> bool:
        return self.metadata.get(MARKER) != []


class Template:
    """The labels that every namespace starts with, one of which is the subject."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        others = [label for label in self.labels if label != SUBJECT]
        if len(others) != len(self.labels) - 1 or any("{" in label for label in others):
            raise InvalidNamespaceError(
                f"namespace must be a tuple of fixed labels and one {SUBJECT!r}, not {labels!r}"
            )
        self.position = self.labels.index(SUBJECT)

    def place(self, namespace: Namespace, *, prefix: bool = False) -> "Place":
        """Resolves a namespace. A `prefix` may stop anywhere after the subject."""
        if any(not isinstance(label, str) or not label or "." in label for label in namespace):
            raise InvalidNamespaceError(
                f"The labels of namespace {namespace!r} must be strings, "
                "not empty and without periods."
            )
        if len(namespace) <= self.position:
            raise InvalidNamespaceError(
                f"Namespace {namespace!r} names no subject, and nothing is read across subjects. "
                f"Start it with {self.labels!r}."
            )
        subject = namespace[self.position]
        root = tuple(subject if label == SUBJECT else label for label in self.labels)
        namespace = tuple(namespace)
        if prefix and root[: len(namespace)] == namespace:
            namespace = root
        if namespace[: len(root)] != root:
            raise InvalidNamespaceError(
                f"Namespace {namespace!r} does not start with {self.labels!r}. "
                "Change it, or the store's namespace argument."
            )
        return Place(subject, namespace, namespace == root, self.position)


class Place(NamedTuple):
    """A namespace of one subject. Its root also shows the memories that no store wrote."""

    subject: str
    namespace: Namespace
    is_root: bool
    position: int

    @property
    def dotted(self) -> str:
        return ".".join(self.namespace)

    def stored_key(self, key: str) -> str:
        """In ("memories", subject) a key is the plain one that SQL and MCP clients use."""
        if key and _SEPARATOR not in key and self.namespace == ("memories", self.subject):
            return key
        return self.dotted + _SEPARATOR + key

    def memory_id(self, key: str) -> UUID | None:
        """The memory that `key` stands for, if it is one that has no key of its own here."""
        try:
            parsed = UUID(key) if self.is_root and len(key) == 36 else None
        except ValueError:
            return None
        # Applications' keys are often random UUIDs, which a memory's id never is.
        return parsed if parsed and parsed.version == 7 else None

    def metadata(self, value: Mapping[str, Any], *, searchable: bool) -> dict[str, Any]:
        if MARKER in value:
            raise ValueError(f"The field {MARKER!r} is reserved: give it another name.")
        ends = range(self.position + 1, len(self.namespace) + 1) if searchable else ()
        return {**value, MARKER: [".".join(self.namespace[:end]) for end in ends]}

    def item(self, row: Row) -> SearchItem | None:
        """The row as LangGraph sees it, if it lies in or under this namespace."""
        value = dict(row.metadata)
        if row.key and row.subject and value.pop(MARKER, None) is not None:
            dotted, qualified, key = row.key.partition(_SEPARATOR)
            if qualified:
                namespace = tuple(dotted.split("."))
            else:
                namespace, key = ("memories", self.subject), row.key
            if namespace[: len(self.namespace)] != self.namespace:
                return None
        elif self.is_root:
            namespace = self.namespace
            value = {"kind": FOREIGN_KIND, **value, "content": row.content}
            key = row.key if row.key and self.stored_key(row.key) == row.key else str(row.id)
        else:
            return None
        return SearchItem(namespace, key, value, row.created_at, row.created_at, row.score)


def content(value: Mapping[str, Any]) -> str:
    """The whole value as text, so that a reviewer who approves it has read every field."""
    text = "\n".join(_lines(value, ""))
    return text if text.strip() else json.dumps(dict(value))


def _lines(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, Mapping) and value:
        for name in sorted(value, key=str):
            yield from _lines(value[name], f"{path}.{name}" if path else str(name))
    elif isinstance(value, list | tuple) and value:
        for element in value:
            yield from _lines(element, path)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield text if path in ("", "content", "text") else f"{path}: {text}"


def metadata_filter(conditions: Mapping[str, Any]) -> dict[str, Any]:
    """LangGraph compares a list as a whole, where the database's default is containment."""
    exact: dict[str, Any] = {}
    for name, value in conditions.items():
        if name in ("$and", "$or") and isinstance(value, list | tuple):
            exact[name] = [metadata_filter(v) if isinstance(v, Mapping) else v for v in value]
        elif name.startswith("$"):
            exact[name] = value
        elif isinstance(value, Mapping):
            exact[name] = metadata_filter(value)
        else:
            exact[name] = {"$eq": value} if isinstance(value, list | tuple) else value
    return exact
