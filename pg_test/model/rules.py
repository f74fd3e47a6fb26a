"""The ten rules for one tenant, as plainly as they can be put, with no SQL and no index.

Time is a count of days. Whether a memory is blocked or superseded is worked out whenever it is
asked, never stored, so the model cannot share the bookkeeping mistakes of the real thing.
"""

import copy
import math
from dataclasses import dataclass, field
from typing import NamedTuple

NEVER = math.inf
DENIED, BAD_VALUE, MISSING_VALUE, UNKNOWN, WRONG_STATE = "42501", "22023", "22004", "42704", "55000"


class Refused(Exception):
    """The call must fail, with any one of these SQLSTATEs."""


def refuse(*checks):
    """Each check is a SQLSTATE and whether it applies."""
    if sqlstates := [sqlstate for sqlstate, applies in checks if applies]:
        raise Refused(*sqlstates)


class Caller(NamedTuple):
    role: str
    access: str
    subject: str | None
    session: str | None


class Source(NamedTuple):
    trusted: bool
    ttl: float = 30
    max_ttl: float = 30


@dataclass(eq=False)
class Memory:
    content: str
    source: str
    written_by: str
    expires: float
    subject: str | None = None
    session: str | None = None
    source_ref: str | None = None
    key: str | None = None
    metadata: dict = field(default_factory=dict)
    embedding: list | None = None
    derived_from: frozenset = frozenset()
    ancestors: frozenset = frozenset()
    held_because: str | None = None
    original: "Memory | None" = None
    id: object = None
    reviewed: bool = False
    forgotten: bool = False
    deleted: bool = False
    blocked_when_deleted: bool = False

    @property
    def trusted(self):
        return self.held_because is None


class Store:
    def __init__(self):
        self.now = 0
        self.memories = []  # In the order written, deleted ones too.
        self.unknown = []  # Stand-ins for parents that this tenant never had.
        self.quarantined = set()
        self.observed = {}  # (subject, session): until when
        self.incidents = {}  # id: (subject, the memories that it holds)
        self.sources = {
            "user_message": Source(True, max_ttl=365),
            "operator": Source(True, NEVER, NEVER),
            "web_page": Source(False),
            "tool_output": Source(False),
        }

    def savepoint(self):
        """Gives a function that brings back the present state."""
        saved = [(self, {name: copy.copy(value) for name, value in vars(self).items()})]
        saved += [(memory, dict(vars(memory))) for memory in self.memories]
        return lambda: [vars(target).update(state) for target, state in saved]

    # What is true of a memory now.

    def blocked(self, memory):
        return memory in self.quarantined or not self.quarantined.isdisjoint(memory.ancestors)

    def superseded(self, memory):
        if memory.key is None:
            return False
        for later in reversed(self.memories):
            if later is memory:
                return False
            if later.key == memory.key and later.subject == memory.subject:
                blocked = later.blocked_when_deleted if later.deleted else self.blocked(later)
                if not blocked and (later.trusted or not memory.trusted):
                    return True

    def expired(self, memory):
        return memory.expires <= self.now

    def evidence(self, memory):
        return self.blocked(memory) or any(memory in held for _, held in self.incidents.values())

    def on_file(self, memory):
        """Whether reviewers and auditors see it."""
        return not memory.deleted and (not self.expired(memory) or self.evidence(memory))

    def live(self, memory):
        gone = memory.deleted or memory.forgotten or self.expired(memory)
        return not (gone or self.blocked(memory) or self.superseded(memory))

    def visible(self, caller, memory):
        own = memory.subject is not None and memory.subject == caller.subject
        if memory.trusted:
            return (own or memory.subject is None) and self.live(memory)
        return own and caller.access == "sandbox" and self.live(memory)

    def state(self, memory):
        states = {
            "quarantined": memory in self.quarantined,
            "blocked": self.blocked(memory),
            "expired": self.expired(memory),
            "forgotten": memory.forgotten,
            "superseded": self.superseded(memory),
            "held": not memory.trusted,
            "trusted": True,
        }
        return next(state for state, applies in states.items() if applies)

    def tainted(self, caller):
        return any(
            subject == caller.subject and caller.session in (None, session) and until > self.now
            for (subject, session), until in self.observed.items()
        )

    def find(self, ids):
        return [memory for memory in self.memories + self.unknown if memory.id in ids]

    def of(self, subject):
        return [m for m in self.memories if m.subject == subject and not m.deleted]

    # The calls of agents and sandboxes.

    def readable(self, caller):
        return [memory for memory in self.memories if self.visible(caller, memory)]

    def remember(self, caller, content, source, ttl=None, derived_from=(), **details):
        reviewer = caller.access == "reviewer"
        rule = self.sources.get(source)
        refuse(
            (DENIED, caller.access == "auditor" or (source == "operator" and not reviewer)),
            (DENIED, caller.subject is None and not reviewer),
            (UNKNOWN, rule is None),
            (BAD_VALUE, rule and ttl and ttl > rule.max_ttl),
        )
        new = Memory(content, source, caller.role, self.now + (ttl or rule.ttl), **details)
        new.subject, new.session = caller.subject, caller.session
        new.derived_from = frozenset(derived_from)
        parents = self.find(new.derived_from)
        strange = new.derived_from - {parent.id for parent in parents}
        parents += [Memory("", "", "", 0, id=id, deleted=True) for id in strange]
        # Rule 8: quarantining another subject's memory must not show here.
        parents = [p for p in parents if reviewer or p.subject in (None, caller.subject)]
        new.ancestors = frozenset(parents).union(*(parent.ancestors for parent in parents))
        fit = [parent for parent in parents if parent.trusted and self.live(parent)]
        own = self.of(caller.subject)
        reasons = {
            "sandbox": caller.access == "sandbox",
            "untrusted_source": not rule.trusted,
            "observed_session": self.tainted(caller),
            "untrusted_parent": len(fit) < len(new.derived_from),
            "quarantined_text": any(m.content == content and m in self.quarantined for m in own),
            "operator_key": source != "operator"
            and new.key is not None
            and any(m.key == new.key and m.source == "operator" and self.live(m) for m in own),
        }
        new.held_because = next((reason for reason, applies in reasons.items() if applies), None)
        new.reviewed = reviewer and new.trusted
        return self.write(new, own)

    def write(self, new, others):
        """Gives the new memory, or else all that it repeats, any one of which will do."""
        same = ("content", "source", "key", "metadata", "derived_from", "trusted")
        twins = [
            old
            for old in others
            if all(getattr(old, name) == getattr(new, name) for name in same) and self.live(old)
        ]
        return new, twins

    def settle(self, new, twin):
        """Completes a write, once it is known which twin, if any, was chosen."""
        if twin:
            twin.expires = max(twin.expires, new.expires)
        else:
            self.unknown += [p for p in new.ancestors if not self.find([p.id])]
            self.memories.append(new)
        return twin or new

    def observe(self, caller):
        refuse(
            (DENIED, caller.access not in ("agent", "sandbox")),
            (MISSING_VALUE, caller.subject is None or caller.session is None),
        )
        self.observed[caller.subject, caller.session] = self.now + 30

    def forget(self, caller, id=None, key=None):
        refuse((DENIED, caller.access != "agent" or caller.subject is None or self.tainted(caller)))
        if key:
            named = [m for m in self.of(caller.subject) if m.key == key and self.live(m)]
        else:
            named = [m for m in self.find([id]) if not m.deleted and not self.expired(m)]
        own = [m for m in named if m.subject == caller.subject]
        refuse(
            (DENIED, any(m.source == "operator" for m in own)),
            (DENIED, any(m.subject is None and m.trusted and not self.blocked(m) for m in named)),
        )
        hidden = [m for m in own if not m.forgotten]
        for memory in hidden:
            memory.forgotten = True
        return len(hidden)

    # The calls of reviewers.

    def under_review(self, ids):
        named = [m for m in self.find(ids) if self.on_file(m)]
        named = [m for m in named if self.blocked(m) or not self.expired(m)]
        unfit = any(self.blocked(memory) for memory in named)
        return named, (UNKNOWN, len(named) < len(set(ids))), (WRONG_STATE, unfit)

    def restarted(self, memory, ttl=None, permanent=False):
        if permanent or ttl:
            return NEVER if permanent else self.now + ttl
        return max(memory.expires, self.now + self.sources[memory.source].ttl)

    def approve(self, ids, **clock):
        named, *checks = self.under_review(ids)
        refuse(*checks)
        for memory in named:
            memory.expires = self.restarted(memory, **clock)
            memory.held_because, memory.reviewed = None, True
        return named

    def share(self, caller, id, **clock):
        named, *checks = self.under_review([id])
        refuse(*checks, (WRONG_STATE, any(m.forgotten or m.subject is None for m in named)))
        (old,) = named
        new = Memory(old.content, old.source, caller.role, self.now)
        new.expires = self.restarted(new, **clock)
        new.embedding, new.original, new.reviewed = old.embedding, old, True
        new.derived_from, new.ancestors = frozenset([id]), old.ancestors | {old}
        return self.write(new, [memory for memory in self.memories if memory.original is old])

    def quarantine(self, ids):
        named = self.find(ids)
        refuse((UNKNOWN, len(named) < len(set(ids))))
        hit = [
            m
            for m in self.memories
            if (m in named or not m.ancestors.isdisjoint(named))
            and not (m.deleted or self.blocked(m))
        ]
        self.delete([memory for memory in hit if not self.on_file(memory)])
        self.quarantined.update(named)
        return [memory for memory in hit if not memory.deleted]

    def restore(self, ids):
        named = self.find(ids)
        refuse((UNKNOWN, len(named) < len(set(ids))))
        hidden = {m: self.blocked(m) or m.forgotten for m in self.memories if self.on_file(m)}
        blocked = {memory for memory in hidden if self.blocked(memory)}
        self.quarantined.difference_update(named)
        for memory in hidden.keys() & named:
            memory.forgotten = False
        shown = [m for m in hidden if hidden[m] and (m in blocked or m in named)]
        return [memory for memory in shown if not self.blocked(memory)]

    def delete(self, memories):
        for memory in memories:
            memory.deleted, memory.blocked_when_deleted = True, self.blocked(memory)
        return len(memories)

    def erase(self, ids):
        return self.delete([memory for memory in self.find(ids) if not memory.deleted])

    def erase_subject(self, subject):
        own = self.of(subject)
        copies = [
            m
            for m in self.of(None)
            if (m.original and m.original.subject == subject)
            or any(old.id in m.derived_from and old.content == m.content for old in own)
        ]
        self.observed = {who: until for who, until in self.observed.items() if who[0] != subject}
        self.incidents = {id: about for id, about in self.incidents.items() if about[0] != subject}
        for memory in self.memories:
            if memory.subject == subject:
                memory.subject = memory.key = None
        return self.delete(own), self.delete(copies)

    def lineage(self, id):
        refuse((UNKNOWN, not self.find([id])))
        (memory,) = self.find([id])
        ancestors = {(ancestor.id, "ancestor") for ancestor in memory.ancestors}
        return ancestors | {(m.id, "descendant") for m in self.memories if memory in m.ancestors}

    def reap(self):
        return self.delete([m for m in self.memories if not (m.deleted or self.on_file(m))])
