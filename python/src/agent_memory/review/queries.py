"""What each page asks the database, inside a transaction that has the tenant's context."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from starlette.datastructures import QueryParams

from agent_memory.database import Connection
from agent_memory.review.transaction import call, rows

PAGE = 50
# The most rows in a table of relatives, viewers, log entries or alerts.
LISTED = 200
PLOTTED_DAYS = 30
STATES = "held", "trusted", "quarantined", "blocked", "forgotten", "superseded", "expired"

Query = Callable[[Connection, QueryParams], dict[str, Any]]

_SEARCH = """
    SELECT (memory).*, total, total_is_exact FROM agent_memory.search_memories(
        %(words)s, %(subject)s, %(session)s, %(source)s, %(writer)s, %(state)s,
        since => greatest(%(day)s::date, now() - %(recent)s::integer * interval '1 hour'),
        until => %(day)s::date + 1, shared => %(shared)s::boolean, k => %(k)s::integer,
        before => %(before)s::uuid)"""
FILTERS = "words", "subject", "session", "source", "writer", "state", "day", "recent", "shared"


def _listed(connection: Connection, relation: str, *arguments: object) -> list[Any]:
    """The first rows of `relation`, each with the `total` number."""
    query = f"SELECT *, count(*) OVER () AS total FROM (SELECT * FROM {relation}) r LIMIT {LISTED}"
    return rows(connection, query, *arguments)


def by_id(connection: Connection, ids: Iterable[object]) -> list[Any]:
    query = "SELECT * FROM agent_memory.memories WHERE id = ANY (%s::uuid[]) ORDER BY id DESC"
    return rows(connection, query, list(ids))


def last_changes(connection: Connection, ids: Iterable[object]) -> dict[UUID, Any]:
    return {row.id: row for row in call(connection, "last_changes(%s::uuid[])", list(ids))}


def _page(
    connection: Connection, read: Callable[[str | None], list[Any]], start: str | None
) -> dict[str, Any]:
    """A page of memories. A later page that has been emptied gives way to the first."""
    found = read(start)
    if start and not found:
        found, start = read(None), None
    return {
        "memories": found[:PAGE],
        "changes": last_changes(connection, (row.id for row in found[:PAGE])),
        "more": len(found) > PAGE,
        "later": bool(start),
    }


def _search(
    connection: Connection, filters: dict[str, str], before: str | None = None, k: int = PAGE + 1
) -> list[Any]:
    arguments = dict.fromkeys(FILTERS) | filters | {"k": k, "before": before}
    return connection.execute(_SEARCH, arguments).fetchall()


def tenants(connection: Connection) -> list[Any]:
    query = """
        SELECT DISTINCT ON (tenant) * FROM agent_memory.my_tenants()
        WHERE access IN ('reviewer', 'auditor') ORDER BY tenant, access DESC"""
    return rows(connection, query)


def queue(connection: Connection, parameters: QueryParams) -> dict[str, Any]:
    source = parameters.get("source")

    def read(after: str | None) -> list[Any]:
        return call(connection, "review_queue(%s::integer, %s::uuid, %s)", PAGE + 1, after, source)

    return _page(connection, read, parameters.get("after")) | {"source": source}


def search(connection: Connection, parameters: QueryParams) -> dict[str, Any]:
    filters = {name: value for name in FILTERS if (value := parameters.get(name))}
    found = _page(connection, partial(_search, connection, filters), parameters.get("before"))
    try:
        pasted_id = UUID(filters.get("words", "").strip())
    except ValueError:
        pasted_id = None
    return found | {"filters": filters, "states": STATES, "pasted_id": pasted_id}


def memories(connection: Connection, parameters: QueryParams) -> dict[str, Any]:
    """Those that a notice names."""
    named = parameters.getlist("id")
    found = by_id(connection, named)
    changes = last_changes(connection, named)
    gone = sorted(changes.keys() - {row.id for row in found})
    return {"memories": found, "changes": changes, "gone": gone}


def subject(connection: Connection, parameters: QueryParams) -> dict[str, Any]:
    filters = {"subject": parameters.get("subject", "")}
    states = {name: _search(connection, filters | {"state": name}, k=1) for name in STATES}
    reported = "agent_memory.incidents() WHERE subject = %s"
    return _page(connection, partial(_search, connection, filters), parameters.get("before")) | {
        "name": filters["subject"],
        "totals": {name: found[0] for name, found in states.items() if found},
        "incidents": _listed(connection, reported, filters["subject"]),
    }


def memory(connection: Connection, parameters: QueryParams) -> dict[str, Any]:
    named = parameters.get("id", "")
    # A shared copy has the same text, so whoever was shown it was shown this.
    exposure = """agent_memory.exposure(%s::uuid || ARRAY(
        SELECT id FROM agent_memory.lineage(%s::uuid)
        WHERE relation = 'descendant' AND depth = 1 AND subject IS NULL))"""
    log = "agent_memory.write_log WHERE memory_id = %s::uuid ORDER BY id DESC"
    return {
        "lineage": _listed(connection, "agent_memory.lineage(%s::uuid)", named),
        "memory": next(iter(by_id(connection, [named])), None),
        "change": next(iter(last_changes(connection, [named]).values())),
        "exposure": _listed(connection, exposure, named, named),
        "log": _listed(connection, log, named),
    }


def activity(connection: Connection, _parameters: QueryParams) -> dict[str, Any]:
    days = call(connection, "writes_per_day(%s::integer) ORDER BY day", PLOTTED_DAYS)
    alerts = _listed(connection, "agent_memory.alerts ORDER BY writes DESC, kind")
    *_, yesterday, today = days
    surges = {
        yesterday.day: _surge((alert, alert.writes - alert.today) for alert in alerts),
        today.day: _surge((alert, alert.today) for alert in alerts),
    }
    return {"days": days, "alerts": alerts, "surges": surges}


def _surge(parts: Iterable[tuple[Any, int]]) -> int:
    """How many of a day's writes are behind alerts, given each alert's writes on that day."""
    by_kind: Counter[str] = Counter()
    for alert, writes in parts:
        # An alert's 24 hours span two days, of which one may have been ordinary.
        if writes > 2 * alert.usual:
            by_kind[alert.kind] += writes
    # One write can be behind an alert of each kind.
    return max(by_kind.values(), default=0)


def incidents(connection: Connection, _: QueryParams) -> dict[str, Any]:
    open_first = "agent_memory.incidents() ORDER BY closed_at IS NOT NULL, id DESC"
    return {"incidents": _listed(connection, open_first)}


def incident(connection: Connection, parameters: QueryParams) -> dict[str, Any]:
    named = parameters.get("id", "")
    (found,) = call(connection, "incidents(%s::uuid)", named)
    ranked = call(connection, "suspects(%s::uuid)", named)
    recommended = [row for row in ranked if row.recommended]
    # What the agent was shown comes before what only lies near the query.
    others = sorted((row for row in ranked if not row.recommended), key=lambda row: not row.shown)
    listed = others if parameters.get("all") else others[:PAGE]
    return {
        "incident": found,
        "recommended": recommended,
        "others": listed,
        "unlisted": len(others) - len(listed),
        "changes": last_changes(connection, (row.id for row in recommended + listed)),
    }


TENANT_PAGES: Sequence[Query] = (
    queue, search, memories, subject, memory, activity, incidents, incident,
)  # fmt: skip
