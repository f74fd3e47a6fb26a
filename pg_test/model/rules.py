"""The ten rules for one tenant, as plainly as they can be put, with no SQL and no index.

Time is a count of days. Whether a memory is blocked or superseded is worked out whenever it is
asked, never stored, so the model cannot share the bookkeeping mistakes of the real thing.
"""

import copy

from model.memory import (
    BAD_VALUE,
    DENIED,
    MISSING_VALUE,
    NEVER,
    UNKNOWN,
    WRONG_STATE,
    YEAR,
    Memory,
    Source,
    refuse,
)

# The one value that a fact may have.
DOMAIN = "oak.example"
# How much earlier than anything else a write says that it was said.
LONG_AGO = 10**9


class Store:
    def __init__(self):
        self.now = 0
        self.memories = []  # In the order written, deleted ones too.
        self.versions = []  # Those with a key, in the order that decides which is current.
        self.sayings = 0
        self.known = set()  # Messages.
        self.unknown = []  # Stand-ins for parents that this tenant never had.
        self.quarantined = set()
        self.observed = {}  # (subject, session): until when
        self.incidents = {}  # id: (subject, the memories that it holds)
        self.sources = {
            "user_message": Source(True, max_ttl=YEAR),
            "extracted": Source(True, max_ttl=YEAR),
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
        for later in reversed(self.versions):
            if later is memory:
                return False
            if later.key == memory.key and later.subject == memory.subject:
                counts = (
                    memory.id in later.outlived_by if later.deleted else not self.blocked(later)
                )
                if counts and (
                    later.trusted or not (memory.trusted or memory.source == "operator")
                ):
                    return True

    def expired(self, memory):
        return memory.expires <= self.now

    def evidence(self, memory):
        if memory in self.quarantined or (self.blocked(memory) and not memory.born_blocked):
            return True
        return any(memory in held for _, held in self.incidents.values())

    def on_file(self, memory):
        """Whether reviewers and auditors see it."""
        return not memory.deleted and (not self.expired(memory) or self.evidence(memory))

    def live(self, memory):
        gone = memory.deleted or memory.forgotten or self.expired(memory)
        return not (gone or self.blocked(memory) or self.superseded(memory))

    def visible(self, caller, memory, versions=False, forgotten=False):
        own = memory.subject is not None and memory.subject == caller.subject
        if memory.deleted or self.expired(memory) or self.blocked(memory):
            return False
        in_history = forgotten or not self.superseded(memory) or (versions and not memory.hidden_by)
        if memory.forgotten != forgotten or not in_history:
            return False
        if memory.trusted:
            return own or memory.subject is None
        return own and caller.access in ("sandbox", "self_service")

    def of_key(self, subject, key):
        return [m for m in self.versions if (m.subject, m.key) == (subject, key)]

    def head(self, subject, key):
        """The trusted version that nothing supersedes, even if it is forgotten or has expired."""
        fit = [m for m in self.of_key(subject, key) if m.trusted and not m.deleted]
        return next((m for m in fit if not self.blocked(m) and not self.superseded(m)), None)

    def turns(self, facts):
        parents = {id for m in facts if m.kind == "fact" and m.trusted for id in m.derived_from}
        owners = {fact.subject for fact in facts}
        return [m for m in self.find(parents) if m.kind == "turn" and m.subject in owners]

    def outdated(self, turn):
        """None where that hangs on versions that are gone, or on which of two keys came first."""
        facts = [m for m in self.versions if m.subject == turn.subject and turn in self.turns([m])]
        if len({fact.key for fact in facts}) != 1:
            return None if facts else False
        if any(version.deleted for version in self.of_key(turn.subject, facts[0].key)):
            return None
        head = self.head(turn.subject, facts[0].key)
        old = [fact for fact in facts if self.superseded(fact) and not self.blocked(fact)]
        return any(head.content != m.content and turn.id not in head.derived_from for m in old)

    def overruled(self, memory):
        own = self.of(memory.subject)
        operators = [m.key for m in own if m.source == "operator" and self.live(m)]
        return {
            "quarantined_text": any(
                m.content == memory.content and m in self.quarantined for m in own
            ),
            "operator_key": memory.source != "operator"
            and memory.key is not None
            and memory.key in operators,
        }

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

    def readable(self, caller, **also):
        refuse((DENIED, also.get("forgotten") and caller.access != "self_service"))
        return [memory for memory in self.memories if self.visible(caller, memory, **also)]

    def remember(
        self,
        caller,
        content,
        source,
        ttl=None,
        derived_from=(),
        occurred_at=None,
        pasted=False,
        **details,
    ):
        reviewer = caller.access == "reviewer"
        rule = self.sources.get(source)
        refuse(
            (DENIED, caller.access == "auditor" or (source == "operator" and not reviewer)),
            (DENIED, caller.subject is None and not reviewer),
            (DENIED, caller.access == "self_service" and source != "user_message"),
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
        self.sayings += 1
        new.written, new.said = self.now, self.sayings - (LONG_AGO if occurred_at else 0)
        new.born_blocked = self.blocked(new)
        head = new.key and self.head(new.subject, new.key)

        is_fact, grounded, later = source == "extracted", True, None
        if is_fact:
            new.kind = "fact"
            present = [parent for parent in parents if not parent.deleted]
            turns = [parent for parent in present if parent.kind == "turn"]
            new.said = max((turn.said for turn in turns), default=new.said)
            grounded = all(p.kind and p.subject == new.subject for p in present) and any(
                (turn.session, turn.written) == (new.session, self.now) for turn in turns
            )
            later = head if head and head.said > new.said else None
        current = head if head and self.live(head) and not later else None
        by_model = not (
            new.kind or pasted or source == "operator" or caller.access == "self_service"
        )
        reasons = {
            "sandbox": caller.access == "sandbox",
            "untrusted_source": not rule.trusted,
            "pasted": pasted,
            "observed_session": by_model and self.tainted(caller),
            "untrusted_parent": len(fit) < len(new.derived_from) or not grounded,
            **self.overruled(new),
            "pinned_key": is_fact and current and self.is_pinned(current),
            "unsupported_value": is_fact
            and DOMAIN in content
            and not any(DOMAIN in p.content for p in fit),
        }
        new.held_because = next((reason for reason, applies in reasons.items() if applies), None)
        new.reviewed = reviewer and new.trusted
        new, twins, _ = self.write(new, [] if new.kind == "turn" else self.of(caller.subject))
        if current and new.trusted and not ttl and not twins:
            self.inherit(new, current)
        return new, twins, later

    def is_pinned(self, memory):
        return memory.expires == NEVER and (memory.pinned or memory.reviewed)

    def inherit(self, new, old):
        same = old.content == new.content
        inherited = min(old.expires, NEVER if same else self.now + self.sources[new.source].max_ttl)
        new.expires = max(new.expires, inherited)
        new.pinned = new.pinned or (same and self.is_pinned(old))

    def write(self, new, others):
        """Gives the new memory, or else all that it repeats, any one of which will do."""
        same = ("content", "source", "kind", "key", "metadata", "derived_from", "trusted")
        twins = [
            old
            for old in others
            if all(getattr(old, name) == getattr(new, name) for name in same) and self.live(old)
            if new.trusted or old.written_by == new.written_by
            if (old.held_because == "sandbox") == (new.held_because == "sandbox")
        ]
        return new, twins, None

    def settle(self, new, twin, later):
        """Completes a write, once it is known which twin, if any, was chosen."""
        if twin:
            twin.expires = max(twin.expires, new.expires)
            twin.said = max(twin.said, new.said) if twin.trusted else twin.said
            return twin
        self.unknown += [p for p in new.ancestors if not self.find([p.id])]
        self.memories.append(new)
        if later:
            # Those that came late for one version stay in the order of writing.
            new.placed_before = later.placed_before or later
            self.versions.insert(self.versions.index(new.placed_before), new)
        elif new.key:
            self.versions.append(new)
        return new

    def new_messages(self, caller, messages):
        """Takes the user's messages as (id, text), and gives those not seen before."""
        refuse(
            (DENIED, caller.access != "agent"),
            (MISSING_VALUE, caller.subject is None or caller.session is None),
        )
        new, previous = [], None
        for id, text in messages:
            name = (caller.subject, text, id or (caller.session, previous))
            new += [] if name in self.known else [(id, text)]
            self.known.add(name)
            previous = text
        return new

    def observe(self, caller):
        refuse(
            (DENIED, caller.access not in ("agent", "sandbox")),
            (MISSING_VALUE, caller.subject is None or caller.session is None),
        )
        self.observed[caller.subject, caller.session] = self.now + 30

    def forget(self, caller, id=None, key=None, asked_in=None):
        refuse((DENIED, caller.access not in ("agent", "self_service") or caller.subject is None))
        request = [
            m
            for m in self.find([asked_in])
            if m.kind == "turn"
            and m.trusted
            and (m.subject, m.session, m.written) == (*caller[2:], self.now)
            if not (m.deleted or self.expired(m) or self.blocked(m))
        ]
        is_marked = caller.access == "agent" and self.tainted(caller)
        refuse((DENIED, not request if asked_in else is_marked))
        if key:
            named = self.of_key(caller.subject, key)
            named = [m for m in named if not self.superseded(m) and not self.blocked(m)]
        else:
            named = self.find([id])
        named = [m for m in named if not m.deleted and not self.expired(m)]
        own = [m for m in named if m.subject == caller.subject]
        refuse(
            (DENIED, any(m.source == "operator" for m in own)),
            (DENIED, any(m.subject is None and m.trusted and not self.blocked(m) for m in named)),
        )
        others, history = self.hidden_with(own)
        return self.hide(own + others + request, self.earlier(own) if key else history)

    def earlier(self, memories):
        present = [m for m in memories if m.key and m.trusted and not m.deleted]
        keys = [(self.of_key(m.subject, m.key), m) for m in present]
        found = [old for versions, m in keys for old in versions[: versions.index(m) + 1]]
        return [m for m in found if not m.deleted and self.superseded(m)]

    def hidden_with(self, named):
        facts = [m for m in named if m.kind == "fact" and m.trusted and not m.deleted]
        history = self.earlier(facts)
        derived = [
            m
            for m in self.memories
            for old in named
            if old in m.ancestors and old.subject == m.subject
        ]
        turns = [turn for fact in facts + self.earlier(named) for turn in self.turns([fact])]
        return [m for m in derived + turns if m not in named], history

    def hide(self, memories, history, is_erasure=False):
        call = object()
        fit = {m for m in memories if m.subject and m.source != "operator"}
        fit = {m for m in fit if not m.deleted and not self.expired(m)}
        new = {memory for memory in fit if not memory.forgotten}
        history = {memory for memory in history if not memory.hidden_by}
        if new or history or is_erasure:
            for memory in fit - new:
                memory.hidden_by |= {(call, memory.subject)}
            for memory in new | (history - fit):
                memory.hidden_by = frozenset([(call, memory.subject)])
            for memory in new:
                memory.forgotten_on = self.now
        return len(new)

    def forgotten_together(self, named):
        acts = frozenset().union(*(m.hidden_by for m in named if m.forgotten and self.on_file(m)))
        return acts, [m for m in self.memories if m.hidden_by & acts and not m.deleted]

    def unhide(self, named):
        (acts, together), shown = self.forgotten_together(named), []
        for memory in together:
            memory.hidden_by -= acts
            if memory.forgotten and not memory.hidden_by:
                memory.forgotten_on = None
                shown += [memory] if self.on_file(memory) else []
        return shown

    # What a user may do.

    def left_to_reviewer(self, memory, to_show):
        if memory.source == "operator" or self.evidence(memory):
            return True
        return to_show and (self.blocked(memory) or any(self.overruled(memory).values()))

    def own(self, caller, ids):
        return [memory for memory in self.of(caller.subject) if memory.id in ids]

    def require_right(self, caller, ids, others=()):
        if caller.access == "self_service":
            named = self.own(caller, ids)
            refuse((UNKNOWN, len(named) < len(set(ids))))
            refuse((DENIED, any(self.left_to_reviewer(m, True) for m in [*named, *others])))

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

    def approve(self, caller, ids, **clock):
        self.require_right(caller, ids)
        by_user = caller.access == "self_service"
        named, *checks = self.under_review(ids)
        refuse(*checks)
        heads = [(m, self.head(m.subject, m.key)) for m in named if m.key and not m.trusted]
        replaced = [(memory, head) for memory, head in heads if head and self.live(head)]
        for memory in named:
            memory.expires = self.restarted(memory, **clock)
            memory.held_because, memory.reviewed = None, memory.reviewed or not by_user
            memory.pinned = by_user if clock.get("permanent") else memory.pinned and not clock
        for memory, old in replaced:
            if not clock.get("ttl") and not self.superseded(memory):
                self.inherit(memory, old)
        return named

    def share(self, caller, id, **clock):
        named, *checks = self.under_review([id])
        refuse(*checks, (WRONG_STATE, any(m.forgotten or m.subject is None for m in named)))
        (old,) = named
        new = Memory(old.content, old.source, caller.role, self.now)
        new.expires = self.restarted(new, **clock)
        new.written = self.now
        new.embedding, new.original, new.reviewed = old.embedding, old, True
        new.derived_from, new.ancestors = frozenset([id]), old.ancestors | {old}
        return self.write(new, [memory for memory in self.memories if memory.original is old])

    def quarantine(self, ids):
        named = self.find(ids)
        refuse((UNKNOWN, len(named) < len(set(ids))))
        family = self.family(named)
        self.delete([memory for memory in family if not self.on_file(memory)])
        hit = [memory for memory in family if not memory.deleted and not self.blocked(memory)]
        self.quarantined.update(named)
        return hit

    def family(self, named):
        present = [memory for memory in self.memories if not memory.deleted]
        return [m for m in present if m in named or not m.ancestors.isdisjoint(named)]

    def restore(self, caller, ids):
        named = self.find(ids)
        together = self.forgotten_together(named)[1]
        self.require_right(
            caller, ids, [m for m in together if m.forgotten and not self.blocked(m)]
        )
        refuse((UNKNOWN, len(named) < len(set(ids))))
        shown = self.unhide(named)
        family = self.family(self.quarantined.intersection(named))
        self.delete([memory for memory in family if not self.on_file(memory)])
        self.quarantined.difference_update(named)
        freed = {m for m in family + shown if not m.deleted and not self.blocked(m)}
        for memory in freed:
            memory.born_blocked = False
        return freed

    def delete(self, memories):
        for memory in memories:
            if not self.blocked(memory):
                versions = self.of_key(memory.subject, memory.key)
                memory.outlived_by = frozenset(version.id for version in versions)
            memory.deleted = True
        return len(memories)

    def erase(self, caller, ids):
        named = self.find(ids)
        if caller.access == "self_service":
            named = self.own(caller, ids)
            refuse((DENIED, any(self.left_to_reviewer(memory, False) for memory in named)))
        return self.erase_memories(named)

    def erase_memories(self, named):
        self.hide(*self.hidden_with(named), is_erasure=True)
        return self.delete([memory for memory in named if not memory.deleted])

    def erase_subject(self, caller, subject):
        """Gives the numbers of memories and of copies, and whether that was all."""
        own = self.of(subject)
        copies = [
            m
            for m in self.of(None)
            if (m.original and m.original.subject == subject)
            or any(old.id in m.derived_from and old.content == m.content for old in own)
        ]
        kept = [memory for memory in own + copies if self.left_to_reviewer(memory, False)]
        is_audited = any(about == subject for about, _ in self.incidents.values())
        if caller.access == "self_service" and (kept or is_audited):
            return *(
                self.erase_memories([m for m in part if m not in kept]) for part in (own, copies)
            ), False
        self.known = {name for name in self.known if name[0] != subject}
        self.observed = {who: until for who, until in self.observed.items() if who[0] != subject}
        self.incidents = {id: about for id, about in self.incidents.items() if about[0] != subject}
        for memory in self.memories:
            if memory.subject == subject:
                memory.subject = memory.key = None
        return self.delete(own), self.delete(copies), True

    def lineage(self, id):
        refuse((UNKNOWN, not self.find([id])))
        (memory,) = self.find([id])
        ancestors = {(ancestor.id, "ancestor") for ancestor in memory.ancestors}
        return ancestors | {(m.id, "descendant") for m in self.memories if memory in m.ancestors}

    def reap(self):
        def is_due(memory):
            long_forgotten = memory.forgotten and memory.forgotten_on + 30 <= self.now
            return (self.expired(memory) or long_forgotten) and not self.evidence(memory)

        return self.delete([m for m in self.memories if not m.deleted and is_due(m)])
