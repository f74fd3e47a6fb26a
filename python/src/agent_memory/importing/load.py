"""Sends a file's rows to `import_memories`, and sums up what became of them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime

from tqdm import tqdm

from agent_memory.database import Connection
from agent_memory.errors import Error, explained
from agent_memory.importing.fields import Rejected
from agent_memory.importing.files import Entry
from agent_memory.text import revealed

_BATCH_ROWS = 2000
_PLACES_SHOWN = 3
_IMPORT = """
    SELECT * FROM agent_memory.import_memories('pg_temp.batch', trusted => %(trusted)s,
        subject => %(subject)s, shared => %(shared)s, tenant => %(tenant)s,
        ttl => %(ttl)s::interval, model => %(model)s)"""


@dataclass(frozen=True)
class Destination:
    """The arguments of `import_memories` that apply to every row."""

    tenant: str
    subject: str | None = None
    shared: bool = False
    trusted: bool = False
    ttl: str | None = None
    model: str | None = None


@dataclass
class Report:
    outcomes: Counter[str] = field(default_factory=Counter)
    held: int = 0
    first_expiry: datetime | None = None
    # The places of the rejected rows, by cause.
    rejections: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def reject(self, place: str, cause: str) -> None:
        self.outcomes["rejected"] += 1
        self.rejections[cause].append(place)

    def problems(self) -> Iterator[str]:
        for cause, places in self.rejections.items():
            others = len(places) - _PLACES_SHOWN
            where = ", ".join(places[:_PLACES_SHOWN]) + (f" and {others} more" * (others > 0))
            # A cause quotes the file, which must not be able to steer the terminal.
            yield f"{where}: {revealed(cause).rstrip('.')}.".replace("\n", " ")

    def summary(self) -> Iterator[str]:
        names = "imported", "duplicate", "expired", "rejected"
        yield ", ".join(f"{self.outcomes[name]} {name}" for name in names) + "."
        if self.held:
            yield f"{self.held} held: no agent sees them until `agent-memory review` approves them."
        if self.first_expiry:
            yield f"The first expires on {self.first_expiry:%Y-%m-%d}."


def load(
    admin: Connection, entries: Iterable[Entry], destination: Destination, *, dry_run: bool
) -> Report:
    """All in one transaction, so a fault of the whole file, or an interruption, stores nothing.

    A dry run is rolled back. `dry_run => true` would miss the duplicates between two batches.
    """
    report = Report()
    with explained(), admin.transaction(force_rollback=dry_run):
        places = _stage(admin, entries, destination, report)
        with tqdm(total=len(places), desc="Importing", unit=" rows", disable=None) as progress:
            # With no rows one call is still made, which checks the role and the arguments.
            for start in range(0, len(places) or 1, _BATCH_ROWS):
                batch = places[start : start + _BATCH_ROWS]
                _import_batch(admin, start, batch, destination, report)
                progress.update(len(batch))
        admin.execute("DROP TABLE pg_temp.staged CASCADE")
    return report


def _stage(
    admin: Connection, entries: Iterable[Entry], destination: Destination, report: Report
) -> list[str]:
    """Copies the rows to the server, and gives the place of each."""
    places: list[str] = []
    admin.execute("CREATE TEMP TABLE staged (number bigint PRIMARY KEY, line text)")
    with admin.cursor().copy("COPY pg_temp.staged FROM STDIN") as copy:
        for place, row in tqdm(entries, "Reading", unit=" rows", disable=None, leave=False):
            if isinstance(row, Rejected):
                report.reject(place, str(row))
            elif row.get("embedding") and not destination.model:
                # Another model's vectors of the same length would silently find nothing.
                raise Error(
                    f"{place} has an embedding",
                    "Name its model with --model, or pass --column embedding=ignore.",
                )
            else:
                copy.write_row((len(places), json.dumps(row)))
                places.append(place)
    return places


def _import_batch(
    admin: Connection, start: int, places: list[str], destination: Destination, report: Report
) -> None:
    admin.execute(
        "CREATE OR REPLACE TEMP VIEW batch AS SELECT line FROM pg_temp.staged "
        f"WHERE number >= {start} AND number < {start + len(places)} ORDER BY number"
    )
    for row in admin.execute(_IMPORT, asdict(destination)):
        if row.outcome == "rejected":
            report.reject(places[row.row_number - 1], _with_options(row.cause))
            continue
        report.outcomes[row.outcome] += 1
        if row.outcome == "imported":
            report.held += row.held_because is not None
            if row.expires_at:
                report.first_expiry = min(row.expires_at, report.first_expiry or row.expires_at)


def _with_options(cause: str) -> str:
    """The server's hints name the function's arguments, which are the command's options."""
    return re.sub(r"\b(subject|shared) => (\.\.\.|true)", r"--\1", cause)
