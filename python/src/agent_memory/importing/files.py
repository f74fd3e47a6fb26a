"""Tells a file's format by its content, and gives its rows."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from agent_memory.errors import Error
from agent_memory.importing import stores, tables
from agent_memory.importing.fields import Reading, Record, Rejected

# Where it is in the file, such as "line 7", and a row or why there is none.
Entry = tuple[str, Record | Rejected]
# The keys under which a JSON document may have its list.
_LIST_KEYS = ("results", "memories")


def read(path: Path, encoding: str, reading: Reading, source: str | None) -> Iterator[Entry]:
    """Raises `Error` for what is wrong with the whole file. `source` is for rows without one."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            first, lines = _peek(file)
            is_json = first.startswith(("{", "["))
            for place, record in _json(first, lines) if is_json else tables.read(lines, reading):
                try:
                    rows = _rows(record, reading, source, is_json=is_json)
                except Rejected as rejection:
                    yield place, rejection
                else:
                    yield from ((place, row) for row in rows)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        hint = "Save it as UTF-8, or pass --encoding, such as cp1252 or utf-16."
        raise Error(f"{path} is not text in {encoding.removesuffix('-sig')}", hint) from None


def _rows(record: Any, reading: Reading, source: str | None, *, is_json: bool) -> list[Record]:
    if isinstance(record, Rejected):
        raise record
    if not isinstance(record, dict):
        raise Rejected("it is not a JSON object")
    translated = stores.translate(record, reading.columns) if is_json else None
    if translated:
        source = source or stores.MODEL_SOURCE
    rows = [reading.row(each) for each in translated or [record]]
    for row in rows:
        row["source"] = row.get("source") or source
        if row["source"] is None:
            raise Rejected("it has no source. Pass --source, such as user_message or model_output")
    return rows


def _peek(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The first line that has text, and all the lines."""
    top = []
    for line in lines:
        top.append(line)
        if line.strip():
            return line.strip(), chain(top, lines)
    raise Error("the file is empty")


def _json(first: str, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    value = _parse(first)
    if isinstance(value, dict) and _list_in(value) is None:
        return _json_lines(lines)
    return _json_document("".join(lines))


def _parse(line: str) -> Any:
    try:
        # Files that were joined end to end may each bring a byte order mark.
        return json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        return Rejected(f"it is not JSON: {getattr(error, 'msg', error)}")


def _json_lines(lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield f"line {number}", _parse(line)


def _list_in(document: Any) -> list[Any] | None:
    places = map(document.get, _LIST_KEYS) if isinstance(document, dict) else [document]
    return next((place for place in places if isinstance(place, list)), None)


def _json_document(text: str) -> Iterator[tuple[str, Any]]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"the file is neither JSON nor JSON Lines: {error}") from None
    items = _list_in(document)
    for number, item in enumerate([document] if items is None else items, start=1):
        yield f"item {number}", item
    if isinstance(document, dict) and items is not None:
        if document.get("next"):
            yield "the end", Rejected("the file is one page of several. Import the others too")
        if document.get("relations"):
            yield '"relations"', Rejected("mem0's graph is not imported, only its memories")
