"""What each page asks the database, inside a transaction that has the tenant's context."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_memory.database import Connection
from agent_memory.errors import Error

PAGE = 50
# The most rows in a table of relatives, viewers, log entries or alerts.
LISTED = 200

Parameters = Mapping[str, str]
Query = Callable[[Connection, Parameters], dict[str, Any]]


def _rows(connection: Connection, query: str, *arguments: object) -> list[Any]:
    return connection.execute(query, arguments).fetchall()


def _listed(connection: Connection, relation: str, *arguments: object) -> list[Any]:
    """The first rows of `relation`, each with the `total` number."""
    query = f"SELECT *, count(*) OVER () AS total FROM (SELECT * FROM {relation}) r LIMIT {LISTED}"
    return _rows(connection, query, *arguments)


def tenants(connection: Connection) -> list[Any]:
    return _rows(
        connection,
        "SELECT DISTINCT ON (tenant) * FROM agent_memory.my_tenants()"
        " WHERE access IN ('reviewer', 'auditor') ORDER BY tenant, access DESC",
    )


def queue(connection: Connection, parameters: Parameters) -> dict[str, Any]:
    after, source = parameters.get("after"), parameters.get("source")
    query = "SELECT * FROM agent_memory.review_queue(%s::integer, %s::uuid, %s)"
    rows = _rows(connection, query, PAGE + 1, after, source)
    return {"memories": rows[:PAGE], "more": len(rows) > PAGE, "after": after, "source": source}


def memory(connection: Connection, parameters: Parameters) -> dict[str, Any]:
    named = parameters.get("id", "")
    found = _rows(connection, "SELECT * FROM agent_memory.memories WHERE id = %s::uuid", named)
    log = "agent_memory.write_log WHERE memory_id = %s::uuid ORDER BY id DESC"
    return {
        "id": named,
        "memory": found[0] if found else None,
        "lineage": _listed(connection, "agent_memory.lineage(%s::uuid)", named),
        "exposure": _listed(connection, "agent_memory.exposure(ARRAY[%s::uuid])", named),
        "log": _listed(connection, log, named),
    }


def activity(connection: Connection, _: Parameters) -> dict[str, Any]:
    return {
        "days": _rows(connection, "SELECT * FROM agent_memory.writes_per_day(30) ORDER BY day"),
        "alerts": _listed(connection, "agent_memory.alerts ORDER BY writes DESC, kind"),
    }


def incidents(connection: Connection, _: Parameters) -> dict[str, Any]:
    open_first = "agent_memory.incidents() ORDER BY closed_at IS NOT NULL, id DESC"
    return {"incidents": _listed(connection, open_first)}


def incident(connection: Connection, parameters: Parameters) -> dict[str, Any]:
    named = parameters.get("id", "")
    (found,) = _rows(connection, "SELECT * FROM agent_memory.incidents(%s::uuid)", named)
    ranked = _rows(connection, "SELECT * FROM agent_memory.suspects(%s::uuid)", named)
    suspects = [row for place, row in enumerate(ranked) if row.recommended or place < PAGE]
    return {"incident": found, "suspects": suspects}


TENANT_PAGES: Sequence[Query] = queue, memory, activity, incidents, incident


def act(connection: Connection, action: str, ids: list[str], form: Parameters) -> int:
    """Does what a button says, and gives the number of memories that it changed."""
    keep = form.get("keep") or None
    lifetime = (None, True) if keep == "for ever" else (keep, False)
    approve = "approve(%s::uuid[], %s::interval, %s)", ids, *lifetime
    calls: dict[str, list[tuple[Any, ...]]] = {
        "approve": [approve],
        # The original is approved too, or it would stay in the queue.
        "share": [approve, ("share(%s::uuid[], %s::interval, %s)", ids, *lifetime)],
        "quarantine": [("quarantine(%s::uuid[], %s)", ids, form.get("reason") or None)],
        "restore": [("restore(%s::uuid[])", ids)],
        "close": [("close_incident(%s::uuid)", form.get("incident"))],
    }
    if action not in calls:
        raise Error(f'unknown action "{action}"', "Use one of the page's buttons.", "22023")
    for call, *arguments in calls[action]:
        [(count,)] = _rows(connection, f"SELECT count(*) FROM agent_memory.{call}", *arguments)
    return int(count)
