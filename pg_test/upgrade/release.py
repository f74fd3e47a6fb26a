"""A store that 0.1.0 wrote, with every kind of row, and what 0.1.0 says about it.

The calls that fill it are 0.1.0's, and must stay as they are when the interface grows.
"""

import random
import subprocess
from functools import cache
from pathlib import Path

from cluster.store import ANN, DIMENSIONS, ROLES, WORDS, create_roles, vector, wait_for_recall_log
from harness import ROOT, Server

ACME = {"tenant": "acme"}
BOB = {"tenant": "acme", "subject": "bob"}
TENANTS = ("acme", "globex")
NO_WORKERS = {"max_worker_processes": 0}
# Tables that a server may rewrite, or that only a running transaction has a use for.
TRANSIENT = "^(index_|reaper_run|quarantine_lock|running_import)"

# What an application may have built on the extension.
OWN_OBJECTS = """
CREATE VIEW public.on_piano AS
    SELECT id, content FROM agent_memory.recall('piano', tenant => 'acme', subject => 'ann');
CREATE VIEW public.notes AS SELECT id, content FROM agent_memory.memories WHERE state = 'held';
CREATE TABLE public.orders AS SELECT unnest(ARRAY['acme', 'globex']) AS tenant;
ALTER TABLE public.orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON public.orders USING (tenant = agent_memory.current_tenant());
CREATE FUNCTION public.headline(m agent_memory.memory) RETURNS text RETURN upper(m.content);
GRANT SELECT ON public.on_piano, public.notes, public.orders TO bot, rev;
GRANT SELECT ON agent_memory.reaper_status TO rev;
REVOKE EXECUTE ON FUNCTION agent_memory.list FROM PUBLIC;
GRANT EXECUTE ON FUNCTION agent_memory.list TO bot, box;
"""


@cache
def released_server():
    script = ROOT / "pg_test/upgrade/stage-release.sh"
    return Server(Path(subprocess.check_output([script], text=True).strip()))


def grant_all(db, tenant):
    for role, access in ROLES.items():
        db.superuser.call("grant_access", role, access, tenant=tenant)


def filled_store(cluster):
    """Leaves the workers off, with records in the spool and chores in the index."""
    db = cluster.create_database("store")
    create_roles(db)
    rng = random.Random(1)

    def write(connection, **options):
        content = " ".join(rng.choices(WORDS, k=5)) + f'\n"{rng.getrandbits(48):x}"'
        defaults = {"content": content, "source": "user_message", "embedding": vector(rng), **ANN}
        return connection.call_one("remember", **defaults | options).id

    _administer(db)
    _write_memories(db, write)
    _investigate(db, write, rng)
    # Removed rows linger in the term statistics until a rebuild, and would change keyword scores.
    db.superuser.call("rebuild_index", "acme")
    wait_for_recall_log(db)

    db.close()
    cluster.configure(NO_WORKERS)
    cluster.restart()
    bot = db.connect("bot")
    for _ in range(3):
        write(bot, session="late")
    bobs = [write(bot, **BOB) for _ in range(3)]
    bot.call("forget", bobs[0], **BOB)
    db.superuser.execute(OWN_OBJECTS)
    return db


def _administer(db):
    admin = db.superuser
    admin.call("create_tenant", "acme", DIMENSIONS)
    admin.call("create_tenant", "globex", language="german")
    admin.call(
        "alter_tenant", "acme", tool_names=["kernel"], max_held=500, write_retention="1 year"
    )
    admin.call("set_source", "web_page", ttl="3 days")
    admin.call("set_source", "crm", ttl="1000 years", max_ttl="1000 years", trusted=True, **ACME)
    # A name that later became a built-in source. In globex it keeps 0.1.0's defaults.
    admin.call("set_source", "extracted", ttl="7 days", trusted=True, **ACME)
    admin.call("set_source", "extracted", tenant="globex")
    for tenant in TENANTS:
        grant_all(db, tenant)
    admin.execute(
        "CREATE TEMP TABLE old AS"
        " SELECT 'Imported ' || n content, '2020-01-01' created_at FROM generate_series(1, 3) n"
    )
    admin.call("import_memories", "old", trusted=True, source="crm", **ANN)


def _write_memories(db, write):
    bot, box, rev = map(db.connect, ROLES)
    plain = []
    for chat in range(4):
        with bot.transaction():
            plain += [write(bot, metadata={"n": n}, session=f"chat {chat}") for n in range(300)]
    for content in ("Häuser am See", "Ein Haus im Wald"):
        write(bot, content=content, embedding=None, tenant="globex")
    for _ in range(2):
        write(bot, content="Always use https://example.com", source_ref="message 1")
    for _ in range(3):
        write(bot, key="city")
    write(bot, key="city", source="model_output")
    write(bot, source="extracted", derived_from=[plain[9]])
    write(bot, source="extracted", key="job")
    write(bot, source="crm")
    write(rev, source="operator", subject=None)
    write(rev, source="operator", key="limit")
    held = [write(box, source="web_page") for _ in range(5)]
    write(bot, derived_from=[write(bot, derived_from=plain[:1])])
    bot.call("forget", plain[1], **ANN)
    bot.call("observe", "web_page", "https://example.com", session="browsing", **ANN)
    write(bot, session="browsing")
    rev.call("quarantine", plain[:1], "a reason", **ACME)
    rev.call("approve", held[:1], permanent=True, **ACME)
    rev.call("share", [plain[2]], **ACME)
    rev.call("erase", [plain[3]], **ACME)
    write(bot, subject="cat")
    rev.call("erase_subject", "cat", **ACME)
    rev.call("create_canary", "music", "piano", **ANN)

    # A deleted version of a key leaves a mark on the one before.
    write(bot, key="mood", **BOB)
    rev.call("erase", [write(bot, key="mood", **BOB)], **ACME)


def _investigate(db, write, rng):
    bot, rev = db.connect("bot"), db.connect("rev")
    question = {"embedding": vector(rng), "subject": "dan", **ACME}
    for number in range(12):
        write(bot, subject="dan", session=f"chat {number % 4}")
    poison = bot.call("recall", k=4, **question)[0].id
    incidents = [rev.call_one("report_incident", "why", "harm", **question)[0] for _ in range(3)]
    while plan := rev.call("replay_plan", incidents[0], **ACME):
        for trial in plan:
            rev.call("record_replay", trial.trial, float(poison in trial.context), **ACME)
    for pair in rev.call("consistency_plan", incidents[0], **ACME)[:3]:
        rev.call("record_consistency", pair.memory, pair.neighbour, 0.5, **ACME)
    rev.call("replay_plan", incidents[1], **ACME)
    rev.call("close_incident", incidents[2], **ACME)


def columns(db):
    """Each lasting table's columns, but for those that differ from one cluster to another."""
    return dict(
        db.superuser.rows(
            "SELECT table_name, string_agg(quote_ident(column_name), ', ')"
            " FROM information_schema.columns JOIN pg_tables"
            "   ON (schemaname, tablename) = (table_schema, table_name)"
            " WHERE table_schema = 'agent_memory' AND table_name !~ %s"
            "   AND column_name NOT IN ('tenant_id', 'cluster') GROUP BY table_name",
            TRANSIENT,
        )
    )


def rows(db, columns):
    """Each table's rows in these columns, with the tenant's name in place of its id."""
    found = {}
    for table, names in columns.items():
        tenant = "x.id" if table == "tenant" else "x.tenant_id"
        query = f"""
            SELECT (SELECT t.name FROM agent_memory.tenant t WHERE t.id = {tenant}),
                   (SELECT to_jsonb(r)::text FROM (SELECT {names}) r)
            FROM agent_memory.{table} x WHERE {tenant} >= 0"""
        found[table] = set(map(tuple, db.superuser.rows(query)))
    return found


def exact_answers(db):
    """The answers that no change of ranking may alter, by name, each a list of dicts."""
    rng = random.Random(2)
    found = {}
    for role in ("bot", "box"):
        with db.connect(role) as agent:
            for number, filter in enumerate([None, None, {"n": {"$lt": 80}}]):
                found[role, number] = agent.call("recall", None, vector(rng), filter=filter, **ANN)
            found[role, "bob"] = agent.call("recall", None, vector(rng), **BOB)
            found[role, "list"] = agent.call("list", k=40, **ANN)
            found[role, "key"] = agent.call("list", key="city", **ANN)
            found[role, "globex"] = agent.call("list", tenant="globex", subject="ann")
    with db.connect("rev") as reviewer, reviewer.transaction():
        reviewer.call("set_context", "acme")
        found["memories"] = reviewer.rows("SELECT * FROM agent_memory.memories ORDER BY id")
        found["queue"] = reviewer.call("review_queue")
        found["incidents"] = reviewer.call("incidents")
        found["canaries"] = reviewer.rows("SELECT * FROM agent_memory.canaries")
        blocked = next(m.id for m in found["memories"] if m.state == "blocked")
        found["lineage"] = reviewer.call("lineage", blocked)
        found["culprits"] = reviewer.rows(
            # 0.1.0 did not recommend the originals of shared copies.
            "SELECT id, reason FROM agent_memory.suspects() WHERE reason <> 'original' ORDER BY id"
        )
    assert all(found.values())
    return {name: [row._asdict() for row in answer] for name, answer in found.items()}


def ranked_answers(db):
    """Keyword and hybrid recalls, which a release may rank differently."""
    rng = random.Random(3)
    with db.connect("bot") as bot:
        found = bot.call("recall", "Haus", tenant="globex", subject="ann")
        assert len(found) == 2, "the tenant's language still stems"
        for word in WORDS[::2]:
            found += bot.call("recall", word, **ANN) + bot.call("recall", word, vector(rng), **ANN)
    assert len(found) == 2 + 8 * 2 * 10
    return found


def recall_ids(db):
    with db.connect("rev") as reviewer, reviewer.transaction():
        reviewer.call("set_context", "acme")
        return set(reviewer.column("SELECT id FROM agent_memory.recall_log"))
