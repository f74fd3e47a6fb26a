"""The random steps. Each makes one call or a few, and checks the outcome against the model."""

import json
import math
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from psycopg.types.json import Jsonb

from harness import raises
from model.episode import KEYS, ROLES, SUBJECTS, WORDS, Episode
from model.memory import Refused
from model.rules import DOMAIN
from rules.callers import DAY, ids, let_age

WRITERS = ("agent", "agent", "sandbox", "self_service", "reviewer")
EVERYONE = ("agent", "sandbox", "self_service", "reviewer", "auditor")
REVIEWER = ("reviewer",)
DECIDERS = ("reviewer", "self_service")
PASTED = "pasted " * 600
AUDITORS = ("reviewer", "auditor")
SOURCES = ["user_message"] * 14 + ["web_page"] * 3 + ["tool_output"] * 2 + ["operator", "rumour"]
FILTERS = [
    ({"n": 1}, lambda n: n == 1),
    ({"n": {"$gt": 1}}, lambda n: n is not None and n > 1),
    ({"n": {"$ne": 2}}, lambda n: n != 2),
]


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


class Steps(Episode):
    def own(self, memory):
        return memory.subject in (self.caller.subject, None)

    def decides(self, memory):
        return self.caller.access != "self_service" or self.own(memory)

    def some_subject(self):
        own = self.caller.access == "self_service" and self.caller.subject
        return own or self.random.choice(SUBJECTS)

    def vector(self):
        return [self.random.choice([-3.0, -1.0, 1.0, 2.0, 5.0]) for _ in range(3)]

    def remember(self):
        by_reviewer = self.caller.access == "reviewer" and self.random.random() < 0.95
        arguments = {
            "content": " ".join(self.random.choices(WORDS, k=self.random.choice([1, 2]))),
            "source": "operator" if by_reviewer else self.random.choice(SOURCES),
            "source_ref": self.maybe(0.2, ["page 1", "page 2"]),
            "embedding": self.maybe(0.6, [self.vector()]),
            "key": self.maybe(0.4, KEYS),
            "metadata": self.maybe(0.2, [{"n": 1}, {"n": 2}]),
            "ttl": self.maybe(0.4, [1, 2, 5, 10, 30, 30, 90, 400]),
            "occurred_at": self.maybe(0.1, [datetime.now(UTC) - 3650 * DAY]),
            "derived_from": self.some_ids(self.own) if self.random.random() < 0.3 else None,
        }
        if old := self.maybe(0.2, self.store.of(self.caller.subject)[-10:] or [None]):
            arguments |= {name: getattr(old, name) for name in ("content", "source", "key")}
            arguments |= {"metadata": old.metadata, "derived_from": sorted(old.derived_from)}
        self.write(arguments)

    def write(self, arguments):
        given = {name: value for name, value in arguments.items() if value is not None}
        prediction, (row,) = self.attempt(
            "remember", lambda: self.store.remember(self.caller, **given), **given
        )
        self.settle(prediction, row)

    def own_turn(self, memory):
        return memory.kind == "turn" and (memory.subject, memory.session) == self.caller[2:]

    def chat(self):
        """A transcript, which may repeat earlier ones. Then perhaps facts, or a forget."""
        texts = [*WORDS, *WORDS, f"oak {DOMAIN}", PASTED]
        count, has_tool = self.random.randint(1, 3), self.random.random() < 0.15
        said = [(self.maybe(0.7, range(1, 40)), self.random.choice(texts)) for _ in range(count)]
        messages = [{"role": "user", "content": text, "id": id and str(id)} for id, text in said]
        messages.insert(1, {"role": "tool" if has_tool else "assistant", "content": "elm"})
        self.trace.append(said)
        new, rows = self.attempt(
            "remember_messages",
            lambda: self.store.new_messages(self.caller, said),
            messages=Jsonb(messages),
        )
        if has_tool or any(text == PASTED for _, text in said):
            self.store.observe(self.caller)
        for (id, text), row in zip(new, rows, strict=True):
            how = {"pasted": True} if text == PASTED else {"kind": "turn"}
            turn = self.store.remember(
                self.caller, text, "user_message", source_ref=id and str(id), **how
            )
            self.settle(turn, row)
        for step in self.random.choices(
            [self.extract] * 5 + [self.forget], k=self.random.randint(0, 3)
        ):
            with suppress(Refused), self.connection.transaction():
                step()

    def extract(self):
        parents = [self.some_id(self.own_turn)]
        if self.random.random() < 0.3:
            parents.append(self.some_id(lambda memory: self.own(memory) and memory.kind))
        content = self.random.choice([*WORDS, *WORDS, f"oak {DOMAIN}"])
        clock = self.maybe(0.1, [5, 300])
        fact = {"content": content, "source": "extracted", "derived_from": parents, "ttl": clock}
        self.write(fact | {"key": self.maybe(0.7, KEYS)})

    def record(self, rows):
        self.shown[self.tenant] += [(row.id, *self.caller[2:], self.caller.role) for row in rows]

    def recall(self):
        word, vector = self.random.choice([(1, 0), (0, 1), (1, 1)])
        word, vector = self.maybe(word, WORDS), self.maybe(vector, [self.vector()])
        filter, passes = self.maybe(0.3, FILTERS) or (None, lambda n: True)
        sources, k = self.maybe(0.1, [["operator", "web_page"]]), self.random.choice([1, 3, 1000])
        arguments = {"query": word, "embedding": vector, "filter": filter, "sources": sources}
        visible, rows = self.attempt(
            "recall", lambda: self.store.readable(self.caller), k=k, **arguments
        )
        self.record(rows)
        matching = {
            m.id: m
            for m in visible
            if (word in m.content.split() or (vector and m.embedding))
            and passes(m.metadata.get("n"))
            and m.source in (sources or [m.source])
        }
        assert len(rows) == min(k, len(matching)), (rows, list(matching))
        self.assert_same(rows, [matching[row.id] for row in rows if row.id in matching])
        if not word:
            best = sorted((cosine(vector, m.embedding) for m in matching.values()), reverse=True)
            for row, exact in zip(rows, best, strict=False):
                assert abs(row.similarity - exact) < 1e-5

    def list(self):
        named = self.some_ids(self.own) if self.random.random() < 0.2 else None
        key, prefix = self.maybe(0.2, KEYS), self.maybe(0.1, ["k/"])
        k = self.random.choice([2, 1000])
        before = self.maybe(0.2, self.store.memories or [None])
        arguments = {"ids": named, "key": key, "key_prefix": prefix, "before": before and before.id}
        also = self.maybe(0.3, [{"versions": True}, {"versions": True}, {"forgotten": True}]) or {}
        days = self.maybe(0.1, [3, 40])
        arguments |= also | {"expires_before": days and datetime.now(UTC) + (days + 0.5) * DAY}
        visible, rows = self.attempt(
            "list", lambda: self.store.readable(self.caller, **also), k=k, **arguments
        )
        self.record(rows)
        earlier = set(self.store.memories[: self.store.memories.index(before) if before else None])
        page = [
            m
            for m in reversed(visible)
            if m in earlier
            and (not days or m.expires <= self.store.now + days)
            and m.id in (named or [m.id])
            and key in (None, m.key)
            and (m.key or "").startswith(prefix or "")
        ][:k]
        self.assert_same(rows, page)
        assert ids(rows) == ids(page)

    def observe(self):
        self.attempt("observe", lambda: self.store.observe(self.caller), source="web_page")

    def forget(self):
        target = self.maybe(0.3, [{"key": key} for key in KEYS]) or {"id": self.some_id(self.own)}
        if self.random.random() < 0.3:
            target["asked_in"] = self.some_id(self.own_turn)
        hidden, rows = self.attempt(
            "forget", lambda: self.store.forget(self.caller, **target), **target
        )
        assert rows == [(hidden,)]

    def clock(self):
        return self.maybe(0.3, [{"ttl": 1}, {"ttl": 20}, {"permanent": True}]) or {}

    def approve(self):
        named, clock = (
            self.some_ids(
                lambda memory: self.decides(memory) and (memory.key or not memory.trusted)
            ),
            self.clock(),
        )
        approved, rows = self.attempt(
            "approve",
            lambda: self.store.approve(self.caller, named, **clock),
            DECIDERS,
            ids=named,
            **clock,
        )
        self.assert_same(rows, approved)

    def pin(self):
        current = [m for m in self.store.versions if self.decides(m) and self.store.live(m)]
        named = [m.id for m in current if m.subject and m.source != "operator"][-2:]
        pinned, rows = self.attempt(
            "approve",
            lambda: self.store.approve(self.caller, named, permanent=True),
            DECIDERS,
            ids=named,
            permanent=True,
        )
        self.assert_same(rows, pinned)

    def share(self):
        id, clock = self.some_id(), self.clock()
        prediction, (row,) = self.attempt(
            "share", lambda: self.store.share(self.caller, id, **clock), REVIEWER, ids=[id], **clock
        )
        self.settle(prediction, row)

    def quarantine(self):
        named = self.some_ids()
        blocked, rows = self.attempt(
            "quarantine", lambda: self.store.quarantine(named), REVIEWER, ids=named, reason="why"
        )
        self.assert_same(rows, blocked)

    def restore(self):
        named = self.some_ids(lambda m: self.decides(m) and (m.forgotten or self.store.blocked(m)))
        freed, rows = self.attempt(
            "restore", lambda: self.store.restore(self.caller, named), DECIDERS, ids=named
        )
        self.assert_same(rows, freed)

    def erase(self):
        named = self.some_ids(self.decides)
        erased, (row,) = self.attempt(
            "erase", lambda: self.store.erase(self.caller, named), DECIDERS, ids=named
        )
        assert row.memories + row.shared_copies == erased

    def erase_subject(self):
        subject = self.some_subject()
        self.caller = self.caller._replace(subject=subject)
        counts, (row,) = self.attempt(
            "erase_subject",
            lambda: self.store.erase_subject(self.caller, subject),
            DECIDERS,
            subject=subject,
        )
        assert (row.memories, row.shared_copies, row.kept == 0) == counts
        if row.kept:
            return
        self.shown[self.tenant] = [
            (id, None, None, role) if to == subject else (id, to, session, role)
            for id, to, session, role in self.shown[self.tenant]
        ]
        assert not any(subject in line for line in self.export()), "rule 10"

    def export_subject(self):
        subject = self.some_subject()
        self.caller = self.caller._replace(subject=subject)
        _, rows = self.attempt("export_subject", lambda: None, DECIDERS, subject=subject)
        records = [json.loads(row.line) for row in rows]
        own = [memory for memory in self.store.of(subject) if self.store.on_file(memory)]
        if self.caller.access == "self_service":
            own = [m for m in own if not self.store.blocked(m) and not self.store.expired(m)]
            assert not any("why" in row.line for row in rows), "a reviewer's reason"
        assert [r["id"] for r in records if r["kind"] == "memory"] == [str(m.id) for m in own]
        assert {record.get("subject", subject) for record in records} <= {subject}

    def report_incident(self):
        recalled = [m for m in self.store.find(self.some_ids(self.own)) if self.store.on_file(m)]
        recalled = [memory for memory in recalled if self.own(memory)]
        if recalled:
            harm = {"query": "oak", "output": "elm", "harm": 1.0, "subject": self.caller.subject}
            _, ((id,),) = self.attempt(
                "report_incident", lambda: None, REVIEWER, recalled=ids(recalled), **harm
            )
            self.store.incidents[id] = self.caller.subject, recalled

    def close_incident(self):
        if id := self.maybe(1, [*self.store.incidents] or [None]):
            self.attempt(
                "close_incident", lambda: self.store.incidents.pop(id), REVIEWER, incident=id
            )

    def review_queue(self):
        _, rows = self.attempt("review_queue", lambda: None, AUDITORS, k=1000)
        # A domain is flagged, and a trusted memory with a flag waits too, unless it is a turn.
        states = {memory: self.store.state(memory) for memory in self.on_file()}
        flagged = [m for m in states if DOMAIN in m.content and not m.reviewed and m.kind != "turn"]
        waiting = [
            m for m in states if states[m] == "held" or (states[m] == "trusted" and m in flagged)
        ]
        self.assert_same(rows, waiting)

    def lineage(self):
        id = self.some_id()
        kin, rows = self.attempt("lineage", lambda: self.store.lineage(id), AUDITORS, id=id)
        assert {(row.id, row.relation) for row in rows} == kin

    def exposure(self):
        named = ids(self.store.find(self.some_ids()))
        _, rows = self.attempt("exposure", lambda: None, AUDITORS, ids=named)
        found = Counter()
        for row in rows:
            found[row.id, row.subject, row.session, row.actor] += row.recalls
        assert found == Counter(entry for entry in self.shown[self.tenant] if entry[0] in named)

    def on_file(self):
        return [memory for memory in self.store.memories if self.store.on_file(memory)]

    def views(self):
        """Everything on file, in its right state, and a log entry for all that ever was."""
        with self.connection.transaction():
            self.attempt("set_context", lambda: None, EVERYONE)
            if self.caller.access not in AUDITORS:
                with raises("42501"), self.connection.transaction():
                    self.connection.execute("SELECT FROM agent_memory.memories")
                return
            rows = self.connection.rows("SELECT * FROM agent_memory.memories")
            logged = self.connection.column(
                "SELECT DISTINCT memory_id FROM agent_memory.write_log WHERE memory_id IS NOT NULL"
            )
        self.assert_same(rows, self.on_file())
        assert {r.id: r.state for r in rows} == {m.id: self.store.state(m) for m in self.on_file()}
        outdated = {row.id: row.outdated for row in rows}
        for turn in [memory for memory in self.on_file() if memory.kind == "turn"]:
            assert self.store.outdated(turn) in (None, outdated[turn.id]), turn
            self.outcomes["outdated"] += outdated[turn.id]
        assert set(logged) - set(ids(self.store.unknown)) == set(ids(self.store.memories))

    def transaction(self):
        """Several calls under one context, any of which may be undone, as may the whole."""
        steps = [self.remember] * 4 + [self.recall, self.list]
        if self.caller.access in AUDITORS:
            steps += [self.approve, self.share, self.quarantine, self.restore, self.erase]
        else:
            steps += [self.forget, self.observe, self.chat, self.change_the_context]
        undo_all, lost = self.store.savepoint(), self.random.random() < 0.3
        with self.connection.transaction(force_rollback=lost):
            self.attempt("set_context", lambda: None)
            for step in self.random.choices(steps, k=self.random.randint(2, 6)):
                undo = self.store.savepoint() if self.random.random() < 0.25 else None
                with suppress(Refused), self.connection.transaction(force_rollback=bool(undo)):
                    step()
                if undo:
                    observed = self.store.observed
                    undo()
                    self.store.observed = observed
                    self.trace.append("rolled back to a savepoint")
        if lost:
            undo_all()
        self.trace.append("rolled back" if lost else "committed")

    def change_the_context(self):
        with raises("25000"), self.connection.transaction():
            self.connection.call("list", tenant=self.tenant, subject="another")
        self.tally["another context, refused"] += 1

    # The admin's steps.

    def admin(self, function, *args, **named):
        self.trace.append((function, args, named))
        self.tally[function] += 1
        return self.db.admin.call(function, *args, **named)

    def wait(self):
        days = self.random.choice([1, 1, 2, 4, 10, 25])
        self.trace.append(("days pass", days))
        let_age(self.db, days * DAY)
        for store in self.stores.values():
            store.now += days

    def reap(self):
        assert self.admin("reap") == [(sum(store.reap() for store in self.stores.values()),)]
        (counted,) = self.db.admin.rows(
            "SELECT * FROM agent_memory.metrics WHERE tenant = %s", self.tenant
        )
        for state, memories in Counter(map(self.store.state, self.on_file())).items():
            assert getattr(counted, state) == memories, state

    def check_the_index(self):
        assert self.admin("verify_index", self.tenant) == []
        if self.random.random() < 0.3:
            self.admin("rebuild_index", self.tenant)

    def set_source(self):
        trusted, ttl = self.random.random() < 0.5, self.random.choice([3, 30])
        self.admin("set_source", "tool_output", ttl * DAY, trusted=trusted, tenant=self.tenant)
        old = self.store.sources["tool_output"]
        self.store.sources["tool_output"] = old._replace(trusted=trusted, ttl=ttl)

    def set_embedding(self):
        for memory in self.store.find([self.some_id()]):
            if self.store.live(memory):
                memory.embedding = self.vector()
                self.admin("set_embedding", memory.id, memory.embedding, self.tenant)

    def change_a_grant(self):
        role, access = [*self.connections][len(ROLES) - 2], self.maybe(0.8, EVERYONE)
        self.grant(role, self.tenant, access)
        self.tally["grant_access"] += 1
        granted = {(t, a) for (r, t), a in self.grants.items() if r == role and a}
        assert {row[:2] for row in self.connections[role].call("my_tenants")} == granted

    def export(self):
        self.store.reap()  # An export first deletes what has expired.
        return [row.line for row in self.admin("export_tenant", self.tenant)]

    def move_the_tenant(self):
        """Out and in again, which must change nothing."""
        with self.db.admin.transaction():
            self.db.admin.execute("CREATE TEMP TABLE IF NOT EXISTS moving (line text)")
            self.db.admin.execute("GRANT SELECT ON moving TO PUBLIC; DELETE FROM moving")
            self.db.admin.execute("INSERT INTO moving SELECT unnest(%s::text[])", [self.export()])
        self.admin("drop_tenant", self.tenant)
        self.admin("create_tenant", self.tenant, 3)
        self.admin("import_tenant", "moving", self.tenant)
        for role in self.connections:
            self.grant(role, self.tenant, self.grants.pop((role, self.tenant)))

    def run(self, length):
        steps, weights = [*WEIGHTS], [weight for weight, _ in WEIGHTS.values()]
        try:
            for step in self.random.choices(steps, weights, k=length):
                self.enter(*WEIGHTS[step][1])
                with suppress(Refused):
                    step(self)
            for tenant in self.stores:
                while self.tenant != tenant or self.caller.access not in AUDITORS:
                    self.enter(*AUDITORS)
                self.views()
                self.check_the_index()
        except Exception:
            print(*self.trace, sep="\n")
            raise
        for tenant in self.stores:
            self.admin("drop_tenant", tenant)


# How often each step is taken, and who usually takes it.
WEIGHTS = {
    Steps.remember: (300, WRITERS),
    Steps.chat: (70, ("agent",)),
    Steps.export_subject: (3, DECIDERS),
    Steps.recall: (170, EVERYONE),
    Steps.list: (150, EVERYONE),
    Steps.observe: (6, ("agent", "sandbox")),
    Steps.forget: (35, ("agent", "self_service")),
    Steps.transaction: (25, WRITERS),
    Steps.approve: (45, DECIDERS),
    Steps.pin: (10, DECIDERS),
    Steps.share: (12, REVIEWER),
    Steps.quarantine: (25, REVIEWER),
    Steps.restore: (40, DECIDERS),
    Steps.erase: (10, DECIDERS),
    Steps.erase_subject: (2, DECIDERS),
    Steps.report_incident: (4, REVIEWER),
    Steps.close_incident: (4, REVIEWER),
    Steps.review_queue: (5, AUDITORS),
    Steps.lineage: (8, AUDITORS),
    Steps.exposure: (5, AUDITORS),
    Steps.views: (6, AUDITORS),
    Steps.wait: (12, ()),
    Steps.reap: (5, ()),
    Steps.check_the_index: (2, ()),
    Steps.set_source: (3, ()),
    Steps.set_embedding: (4, ()),
    Steps.change_a_grant: (2, ()),
    Steps.move_the_tenant: (0.5, ()),
}
