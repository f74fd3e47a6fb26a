"""Two new tenants, the roles that use them, and the means to hold a call against the model."""

import random
import uuid
from collections import deque
from datetime import UTC, datetime
from functools import cache

import psycopg

from model.memory import DENIED, NEVER, Caller, Refused
from model.rules import Store
from rules.callers import DAY

# Few and alike, so that calls collide.
SUBJECTS = ["who_a", "who%a", "WHO_A"]
SESSIONS = ["chat 1", "chat 2", "chat 3"]
WORDS = ["oak", "elm", "fir", "ash"]
KEYS = ["k/1", "k/2", "j"]
# For each role, its access to the first and to the second tenant.
ROLES = [
    ("agent", "agent"),
    ("agent", None),
    ("sandbox", "sandbox"),
    ("self_service", "self_service"),
    ("reviewer", "reviewer"),
    ("reviewer", "agent"),
    ("auditor", "reviewer"),
]
STAMPED = ["id", "content", "source", "source_ref", "subject", "session", "written_by", "key"]
STAMPED += ["metadata", "trusted", "reviewed", "held_because"]


@cache
def statement(function, names):
    arguments = ", ".join(f"{name} => %s" for name in names)
    return f"SELECT * FROM agent_memory.{function}({arguments})"


class Episode:
    def __init__(self, db, connections, seed, tally, outcomes):
        self.db, self.connections, self.tally = db, connections, tally
        self.outcomes = outcomes
        self.random = random.Random(seed)
        self.stores = {db.tenant(name, dimensions=3): Store() for name in ("first", "second")}
        self.shown = {tenant: [] for tenant in self.stores}
        self.trace = deque(maxlen=2000)
        self.grants = {}
        for role, accesses in zip(connections, ROLES, strict=True):
            for tenant, access in zip(self.stores, accesses, strict=True):
                self.grant(role, tenant, access)

    def grant(self, role, tenant, access):
        if old := self.grants.get((role, tenant)):
            self.db.admin.call("revoke_access", role, old, tenant)
        if access:
            self.db.admin.call("grant_access", role, access, tenant)
        self.grants[role, tenant] = access

    def enter(self, *accesses):
        """Picks who calls next: nearly always a role with one of these kinds of access."""
        self.tenant = self.random.choice(["first", "first", "second"])
        self.store = self.stores[self.tenant]
        roles = list(self.connections)
        if self.random.random() < 0.95:
            roles = [role for role in roles if self.grants[role, self.tenant] in accesses] or roles
        role = self.random.choice(roles)
        access = self.grants[role, self.tenant]
        subject = self.maybe(0.6 if access == "reviewer" else 0.97, SUBJECTS)
        self.caller = Caller(role, access, subject, subject and self.maybe(0.85, SESSIONS))
        self.connection = self.connections[role]

    def maybe(self, chance, choices):
        return self.random.choice(choices) if self.random.random() < chance else None

    def some_id(self, preferred=lambda memory: True):
        """Mostly a recent memory that suits the call, sometimes any at all, or none."""
        luck = self.random.random()
        if luck < 0.85:
            pool = [m for m in self.store.memories[-40:] if not m.deleted and preferred(m)]
        elif luck < 0.98:
            pool = self.store.memories
        else:
            pool = self.stores["second" if self.tenant == "first" else "first"].memories
        return self.random.choice(pool).id if pool else uuid.UUID(int=self.random.getrandbits(128))

    def some_ids(self, preferred=lambda memory: True):
        return [self.some_id(preferred) for _ in range(self.random.choice([1, 1, 1, 2, 3]))]

    def attempt(self, function, predict, needs=None, **arguments):
        """Gives the model's answer and the server's rows; raises Refused if both refuse.

        A call that `needs` certain kinds of access takes no subject or session of the caller's.
        """
        arguments = {name: value for name, value in arguments.items() if value is not None}
        self.trace.append((self.tenant, *self.caller[1:], function, dict(arguments)))
        if "ttl" in arguments:
            arguments["ttl"] *= DAY
        arguments["tenant"] = self.tenant
        if needs is None:
            arguments |= {"subject": self.caller.subject, "session": self.caller.session}
        elif self.caller.access == "self_service" and "self_service" in needs:
            arguments["subject"] = self.caller.subject
        query = statement(function, tuple(arguments))
        try:
            if not self.caller.access or (needs and self.caller.access not in needs):
                raise Refused(DENIED)
            if self.caller[1:3] == ("self_service", None) and function != "set_context":
                raise Refused(DENIED)
            expected = predict()
        except Refused as refusal:
            try:
                self.connection.rows(query, *arguments.values())
            except psycopg.Error as error:
                assert error.sqlstate in refusal.args and error.diag.message_hint, error
                self.tally[f"{function}, refused"] += 1
                raise refusal from None
            raise AssertionError(f"{function} should have failed with {refusal}") from None
        self.tally[function] += 1
        return expected, self.connection.rows(query, *arguments.values())

    def assert_same(self, rows, memories):
        """The same memories, in any order, and equal in every column."""
        now = datetime.now(UTC)
        actual = {
            row.id: (
                *(getattr(row, name) for name in STAMPED),
                round((row.expires_at - now) / DAY) if row.expires_at else NEVER,
            )
            for row in rows
        }
        expected = {
            m.id: (*(getattr(m, name) for name in STAMPED), m.expires - self.store.now)
            for m in memories
        }
        assert len(rows) == len(memories) and actual == expected, (
            f"only on the server: {[r for r in actual.values() if r not in expected.values()]}"
            f"\nonly in the model: {[m for m in expected.values() if m not in actual.values()]}"
        )

    def settle(self, prediction, row):
        new, twins, later = prediction
        twin = next((twin for twin in twins if twin.id == row.id), None)
        assert twin or not twins, f"{row} should have repeated {twins[0].id}"
        assert twin or not self.store.find([row.id]), f"{row} should have been new"
        new.id = row.id
        self.trace.append(("gave", row.id, row.held_because))
        self.assert_same([row], [self.store.settle(new, twin, later)])
        self.outcomes["late"] += bool(later and not twin)
        self.outcomes[new.kind] += new.trusted
        self.outcomes["repeat" if twin else row.held_because] += 1
