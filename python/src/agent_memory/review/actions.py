"""What the buttons do, and what the page then says."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from agent_memory.database import Connection
from agent_memory.errors import Error
from agent_memory.review import display, queries
from agent_memory.review.transaction import call, rows

# The revision of each memory, as the reviewer saw it.
Seen = dict[UUID, UUID]

_LIVE = "held", "trusted", "superseded"
# The states in which each action has an effect.
APPLIES_TO = {
    "approve": _LIVE,
    "share": _LIVE,
    "quarantine": (*_LIVE, "blocked", "forgotten", "expired", "gone"),
    "restore": ("quarantined", "forgotten"),
    "erase": queries.STATES,
}
_STATE_IN_WORDS = {
    "blocked": "blocked by a quarantined ancestor",
    "superseded": "hidden by a later version of the same key",
    "gone": "expired or erased",
}


class Line(NamedTuple):
    """A sentence, and the memories that it is about. `{}` stands for a link that counts them."""

    text: str
    ids: list[UUID]


class Undo(NamedTuple):
    seen: Seen
    # Each is a function and its arguments.
    calls: list[tuple[Any, ...]]


@dataclass
class Notice:
    lines: list[Line] = field(default_factory=list)
    undo: Undo | None = None
    # Why nothing was done.
    failure: str | None = None
    # The last change and the content of each memory that changed after it was shown.
    conflicts: list[tuple[Any, str | None]] = field(default_factory=list)

    def say(self, text: str, ids: Iterable[UUID]) -> None:
        if named := list(ids):
            self.lines.append(Line(text, named))


class Request(NamedTuple):
    action: str
    seen: Seen
    fields: dict[str, str]
    # A memory's own page shows all of it. A list may not.
    in_full: bool


def act(connection: Connection, request: Request) -> Notice:
    if request.action == "close":
        return _close_incident(connection, request.fields)
    if request.action == "erase_subject":
        (erased,) = call(connection, "erase_subject(%s)", request.fields.get("subject"))
        return _erased("Erased the subject and", erased)
    if request.action not in _ACTIONS:
        raise Error(f'The page has no action "{request.action}"', sqlstate="22023")
    if not request.seen:
        return Notice(failure="Select a memory first.")
    to_remove = request.action in ("quarantine", "erase")
    if conflict := _lock_unchanged(connection, request.seen, to_remove=to_remove):
        return conflict

    changes = queries.last_changes(connection, request.seen)
    memories = {row.id: row for row in queries.by_id(connection, request.seen)}
    obstacles = {
        id: _obstacle(request, change.state, memories.get(id)) for id, change in changes.items()
    }
    fit = [id for id, obstacle in obstacles.items() if not obstacle]
    if fit:
        notice = _ACTIONS[request.action](connection, fit, request.fields)
    else:
        notice = Notice(failure="Nothing was changed.")
    for obstacle in dict.fromkeys(filter(None, obstacles.values())):
        notice.say(
            f"Skipped {{}}: {obstacle}.", (id for id in changes if obstacles[id] == obstacle)
        )
    return notice


def undo(connection: Connection, steps: Undo) -> Notice:
    if conflict := _lock_unchanged(connection, steps.seen):
        return conflict
    for function, *arguments in steps.calls:
        call(connection, function, *arguments)
    notice = Notice()
    _say_states(connection, notice, "Undone: {} now STATE.", steps.seen)
    return notice


def _lock_unchanged(connection: Connection, seen: Seen, to_remove: bool = False) -> Notice | None:
    """Locks the memories, and objects if any has changed since it was seen."""
    function = "lock_unchanged(%s::uuid[], %s::uuid[], to_remove => %s)"
    changed = [id for (id,) in call(connection, function, [*seen], [*seen.values()], to_remove)]
    if not changed:
        return None
    content = {row.id: row.content for row in queries.by_id(connection, changed)}
    changes = queries.last_changes(connection, changed)
    return Notice(
        failure="Nothing was done, because this changed after the page showed it:",
        conflicts=[(change, content.get(id)) for id, change in changes.items()],
    )


def _obstacle(request: Request, state: str, memory: Any) -> str | None:
    if state not in APPLIES_TO[request.action]:
        return f"{request.action} does not apply to what is {_STATE_IN_WORDS.get(state, state)}"
    if request.action == "share" and memory.subject is None:
        return "shared already"
    # Trust goes only to text that the reviewer had in front of them.
    trusting = request.action in ("approve", "share")
    if trusting and not request.in_full and not display.fits_a_list(memory):
        return "cut short in this list, so open each to read all of it"
    return None


def _say_states(
    connection: Connection, notice: Notice, text: str, ids: Iterable[UUID], *usual: str
) -> None:
    """Adds a line for each STATE that these memories are in, other than the usual ones."""
    changes = queries.last_changes(connection, ids).values()
    for state in sorted({change.state for change in changes} - set(usual)):
        sentence = text.replace("STATE", _STATE_IN_WORDS.get(state, state))
        notice.say(sentence, (change.id for change in changes if change.state == state))


def _undo(connection: Connection, ids: list[UUID], calls: list[tuple[Any, ...]]) -> Undo | None:
    seen = {id: change.revision for id, change in queries.last_changes(connection, ids).items()}
    return Undo(seen, calls) if ids else None


def _lifetime(fields: dict[str, str]) -> tuple[str | None, bool]:
    """`ttl` and `permanent`."""
    keep = fields.get("keep") or None
    return (None, True) if keep == "for ever" else (keep, False)


def _approve(connection: Connection, ids: list[UUID], fields: dict[str, str]) -> Notice:
    changes = queries.last_changes(connection, ids)
    unapprove = "unapprove(%s::uuid, %s, %s, %s, %s::timestamptz)"
    calls = [
        (unapprove, row.id, row.held_because, row.reviewed, changes[row.id].pinned, row.expires_at)
        for row in queries.by_id(connection, ids)
    ]
    call(connection, "approve(%s::uuid[], %s::interval, %s)", ids, *_lifetime(fields))
    notice = Notice([Line("Approved {}.", ids)], _undo(connection, ids, calls))
    _say_states(connection, notice, "Agents still do not see {}: STATE.", ids, "trusted")
    return notice


def _share(connection: Connection, ids: list[UUID], fields: dict[str, str]) -> Notice:
    # The originals are approved too, or they would stay in the queue.
    notice = _approve(connection, ids, fields)
    query = "SELECT id, created_at >= now() AS new FROM agent_memory.share(%s, %s::interval, %s)"
    copies = rows(connection, query, ids, *_lifetime(fields))
    notice.say("Shared {} with the whole tenant.", (copy.id for copy in copies))
    assert notice.undo
    new = [copy.id for copy in copies if copy.new]
    withdraw = "quarantine(%s::uuid[], 'sharing was undone')", new
    notice.undo = _undo(connection, ids + new, [withdraw, *notice.undo.calls])
    return notice


def _quarantine(connection: Connection, ids: list[UUID], fields: dict[str, str]) -> Notice:
    blocked = call(connection, "quarantine(%s::uuid[], %s)", ids, fields.get("reason") or None)
    # `restore` would also bring back what its subject has asked to forget.
    undone = [id for id, c in queries.last_changes(connection, ids).items() if not c.forgotten]
    calls = [("restore(%s::uuid[])", undone)]
    notice = Notice([Line("Quarantined {}.", ids)], _undo(connection, undone, calls))
    notice.say("Also blocked {} derived from that.", {row.id for row in blocked} - set(ids))
    return notice


def _restore(connection: Connection, ids: list[UUID], _: dict[str, str]) -> Notice:
    earlier = queries.last_changes(connection, ids).values()
    freed = call(connection, "restore(%s::uuid[])", ids)
    undone = [change.id for change in earlier if change.state == "quarantined"]
    calls = [("quarantine(%s::uuid[], 'restoring was undone')", undone)]
    notice = Notice(undo=_undo(connection, undone, calls))
    _say_states(connection, notice, "Restored {}, now STATE.", ids)
    notice.say("Also freed {} derived from that.", {row.id for row in freed} - set(ids))
    return notice


def _erase(connection: Connection, ids: list[UUID], _: dict[str, str]) -> Notice:
    return _erased("Erased", *call(connection, "erase(%s::uuid[])", ids))


def _erased(opening: str, erasure: Any) -> Notice:
    text = f"{opening} {display.counted(erasure.memories)}"
    if erasure.shared_copies:
        text += f", with {display.counted(erasure.shared_copies, 'shared copy', 'shared copies')}"
    notice = Notice([Line(f"{text}.", [])])
    notice.say("Read {} derived from that: the erased text may live on there.", erasure.descendants)
    return notice


def _close_incident(connection: Connection, fields: dict[str, str]) -> Notice:
    (incident,) = call(connection, "incidents(%s::uuid)", fields.get("incident", ""))
    if incident.closed_at:
        return Notice(failure="The incident is closed already.")
    # The button warned of the number that the page showed.
    if incident.recommended_live and str(incident.recommended_live) != fields.get("live"):
        return Notice(failure="The incident stays open: what is still live has changed.")
    suspects = call(connection, "suspects(%s::uuid)", incident.id)
    call(connection, "close_incident(%s::uuid)", incident.id)
    notice = Notice([Line("Closed the incident.", [])])
    live = (row.id for row in suspects if row.recommended and row.live)
    notice.say("Agents can still be shown {} that it recommends for quarantine.", live)
    return notice


_ACTIONS: dict[str, Callable[[Connection, list[UUID], dict[str, str]], Notice]] = {
    "approve": _approve,
    "share": _share,
    "quarantine": _quarantine,
    "restore": _restore,
    "erase": _erase,
}
