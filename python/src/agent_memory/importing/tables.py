"""Reads CSV as spreadsheets save it: with any usual delimiter, and perhaps a title on top."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from agent_memory.errors import Error
from agent_memory.importing.fields import Reading, Record, Rejected, quoted, snake_case

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 20
# Far above any field that the server takes, so that it is the server that rejects the row.
_MAX_CELL_CHARS = 2**24


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    names: list[str]
    # Whether a space follows each delimiter, as in "content, subject".
    spaced: bool


def read(lines: Iterable[str], reading: Reading) -> Iterator[tuple[str, Record | Rejected]]:
    csv.field_size_limit(_MAX_CELL_CHARS)
    lines = iter(lines)
    top = list(islice(lines, _MAX_LINES_ABOVE_HEADER + 1))
    header = _find_header(top, reading)
    _refuse_repeats(header.names)
    for number, line in enumerate(top[: header.lines_above], start=1):
        if len([cell for cell in _split(line, header.delimiter) if cell.strip()]) > 2:
            yield f"line {number}", Rejected("it is above the header")

    body = chain(top[header.lines_above + 1 :], lines)
    rows = csv.reader(body, delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True)
    first_line = start = header.lines_above + 2
    try:
        for cells in rows:
            # Files that were joined end to end repeat their header.
            if any(map(str.strip, cells)) and _names(cells) != header.names:
                yield f"line {start}", _record(header.names, cells, reading)
            start = first_line + rows.line_num
    except csv.Error as error:
        hint = "Check that each quote is closed, and that those inside a cell are doubled."
        raise Error(f"line {start} is not CSV: {error}", hint) from None


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _find_header(top: list[str], reading: Reading) -> _Header:
    """The line that names the content, and the most other fields."""
    best, most = None, 0
    for index, line in enumerate(top):
        for delimiter in _DELIMITERS:
            names = _names(_split(line, delimiter))
            fields = set(map(reading.field_for, names)) - {None}
            if "content" in fields and len(fields) > most:
                spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
                best, most = _Header(index, delimiter, names, spaced), len(fields)
    if best is None:
        first = next((line.strip() for line in top if line.strip()), "")
        raise Error(
            f'no header names a column "content": the file starts with {quoted(first)}',
            "Add a header, or pass --column NAME=content.",
        )
    return best


def _refuse_repeats(names: list[str]) -> None:
    for name, count in Counter(map(snake_case, names)).items():
        if name and count > 1:
            raise Error(f"{count} columns are named {quoted(name)}", "Rename or remove the others.")


def _record(names: list[str], cells: list[str], reading: Reading) -> Record | Rejected:
    """Some programs leave out a row's last empty cells, and others add some."""
    lacking = set(map(reading.field_for, names[len(cells) :])) & {"content", "subject"}
    is_fragment = len(cells) == 1 and sum(map(bool, names)) > 1
    if lacking or is_fragment or any(map(str.strip, cells[len(names) :])):
        return Rejected(
            f"it has {len(cells)} cells, and the header {len(names)}. "
            "Quote any cell that has a delimiter or a line break in it"
        )
    return {name: cell for name, cell in zip(names, cells, strict=False) if cell.strip()}
