"""A small store with memories in every state, and ways to tell whether a copy of it is the same."""

import random
from dataclasses import dataclass

import pytest

from harness import wait_until

DIMENSIONS = 32
FAST_REAPER = {"agent_memory.reap_interval": "1s"}
ROLES = {"bot": "agent", "box": "sandbox", "rev": "reviewer"}
WORDS = [
    "debian",
    "postgres",
    "coffee",
    "berlin",
    "invoice",
    "garden",
    "piano",
    "kernel",
    "ticket",
    "winter",
    "москва",
    "чай",
    "北京",
    "烤鸭",
    "o'clock",
    "back\\slash",
]
ANN = {"tenant": "acme", "subject": "ann"}


def vector(rng):
    return [rng.gauss(0, 1) for _ in range(DIMENSIONS)]


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=5)) + f'\n"{rng.getrandbits(48):x}"'


def remember(connection, rng, **options):
    defaults = {"source": "user_message", "embedding": vector(rng), **ANN}
    return connection.call_one("remember", sentence(rng), **defaults | options)


def create_roles(db):
    for role in ROLES:
        db.superuser.execute(f"CREATE ROLE {role} LOGIN")


def create_tenant(db, name="acme"):
    db.tenant(name, dimensions=DIMENSIONS)
    for role, access in ROLES.items():
        db.superuser.call("grant_access", role, access, tenant=name)


def empty_store(cluster):
    db = cluster.create_database("store")
    create_roles(db)
    create_tenant(db)
    return db


def full_store(cluster):
    db = empty_store(cluster)
    create_tenant(db, "globex")
    db.superuser.call("set_source", "crm", trusted=True, tenant="acme")
    db.superuser.call("set_source", "web_page", ttl="3 days")
    bot, box, rev = map(db.connect, ROLES)
    rng = random.Random(1)
    with bot.transaction():
        plain = [remember(bot, rng, metadata={"n": n}).id for n in range(1500)]
    for number in range(30):
        remember(bot, rng, subject=f"user {number % 3}", session="s", source="crm")
        remember(bot, rng, tenant="globex")
    held = [remember(box, rng, source="web_page").id for _ in range(5)]
    for _ in range(3):
        remember(bot, rng, key="city")
    remember(bot, rng, derived_from=[plain[0]])
    remember(rev, rng, source="operator", subject=None)
    bot.call("forget", plain[1], **ANN)
    bot.call("observe", "web_page", session="browsing", **ANN)
    rev.call("quarantine", [plain[0]], "a test", tenant="acme")
    rev.call("approve", held[:1], tenant="acme")
    rev.call("share", [plain[2]], tenant="acme")
    rev.call("erase", [plain[3]], tenant="acme")
    # Removed rows may linger in the term statistics, and a copy need not keep them.
    db.superuser.call("rebuild_index", "acme")
    return db


def answers(db):
    """What an agent and a sandbox get for a fixed set of questions."""
    rng = random.Random(2)
    found = []
    for role in ("bot", "box"):
        with db.connect(role) as connection:
            for word in WORDS[::2]:
                for question in (
                    {"query": word},
                    {"embedding": vector(rng)},
                    {"query": word, "embedding": vector(rng), "filter": {"n": {"$lt": 300}}},
                ):
                    found += connection.call("recall", **question, **ANN)
    assert len(found) == 2 * 8 * 3 * 10
    return found


def wait_for_recall_log(db):
    spooled = "SELECT count(*) FROM agent_memory._spooled_recalls(NULL)"
    wait_until(lambda: db.superuser.value(spooled) == 0)


def tables(db):
    """The rows of all tables but those that a server may rewrite: the index and the last run."""
    names = db.superuser.column(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'agent_memory'"
        " AND tablename !~ '^(index_|reaper_|tenant_count)'"
    )
    query = "SELECT (to_jsonb(t) - 'cluster')::text FROM agent_memory.{} t ORDER BY 1"
    return {name: db.superuser.column(query.format(name)) for name in names}


def pages_per_recall(db):
    """Stands in for speed, which would be too noisy to assert."""
    explain = (
        "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON)"
        " SELECT * FROM agent_memory.recall('piano', %s, tenant => 'acme', subject => 'ann')"
    )
    with db.connect("bot") as bot:
        plans = [bot.value(explain, vector(random.Random(3)))[0]["Plan"] for _ in range(8)]
    return plans[-1]["Shared Hit Blocks"] + plans[-1]["Shared Read Blocks"]


def assert_index_sound(db, tenant="acme"):
    assert db.superuser.call("verify_index", tenant) == []


def assert_reaper_runs(db):
    with db.connect("bot") as bot:
        doomed = remember(bot, random.Random(), ttl="1 millisecond", subject="brief")
    stored = "SELECT count(*) FROM agent_memory.memory_row WHERE id = %s"
    wait_until(lambda: db.superuser.value(stored, doomed.id) == 0)


@dataclass
class Snapshot:
    answers: list
    pages: int
    tables: dict

    @classmethod
    def of(cls, db):
        found, pages = answers(db), pages_per_recall(db)
        wait_for_recall_log(db)
        return cls(found, pages, tables(db))

    def assert_kept_in(self, db):
        assert tables(db) == self.tables
        found = answers(db)
        assert [m._replace(score=0) for m in found] == [m._replace(score=0) for m in self.answers]
        assert [m.score for m in found] == pytest.approx([m.score for m in self.answers], abs=1e-3)
        assert_index_sound(db)
        assert_reaper_runs(db)
        wait_until(lambda: pages_per_recall(db) <= 1.25 * self.pages)
        with db.connect("bot") as bot:
            assert not remember(bot, random.Random(), session="browsing").trusted
