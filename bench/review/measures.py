"""What is timed. Each section yields a label and a figure."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from bench.review.tenant import settle, write_family
from bench.speed.timing import Plan, packed, race, seconds_for
from bench.wordnet import glosses
from harness import Connection, Database

Figures = Iterator[tuple[str, str]]


def typical(work: Callable[[], object], repeats: int = 9) -> str:
    return f"{median(seconds_for(work) for _ in range(repeats)) * 1000:,.1f} ms"


def reads(db: Database) -> Figures:
    reviewer, agent = db.connect("reviewer"), db.connect("agent")
    call = partial(reviewer.call, tenant="acme")
    shown = agent.call("list", k=500, tenant="acme", subject="user-1")[-1].id
    child = shown
    for step in range(10):
        who = {"tenant": "acme", "subject": "user-1", "derived_from": [child]}
        child = agent.call_one("remember", f"step {step}", "user_message", **who).id
    late = agent.call("list", k=1, tenant="acme", subject="user-5")[0].id

    yield "`review_queue`, first page", typical(lambda: call("review_queue"))
    yield "`review_queue`, a later page", typical(lambda: call("review_queue", after=late))
    absent = partial(call, "review_queue", source="tool_output")
    yield "`review_queue`, a source with none", typical(absent)
    yield "`my_tenants`", typical(lambda: reviewer.call("my_tenants"))
    yield "`lineage`, 10 relatives", typical(lambda: call("lineage", shown))
    yield "`exposure` of one memory", typical(lambda: call("exposure", [shown]))
    yield "`writes_per_day`", typical(lambda: call("writes_per_day"), 3)
    with reviewer.transaction():
        reviewer.call("set_context", "acme")
        yield "`alerts`", typical(lambda: reviewer.rows("SELECT * FROM agent_memory.alerts"), 3)


def changes(db: Database) -> Figures:
    reviewer, agent = db.connect("reviewer"), db.connect("agent")

    def once(function: str, argument: object) -> str:
        settle(db)
        return typical(lambda: reviewer.call(function, argument, tenant="acme"), 1)

    for shape in ("deep", "wide"):
        ids = write_family(agent, deep=shape == "deep")
        yield f"`lineage`, 10,000 {shape}", once("lineage", ids[0])
        yield f"`quarantine`, 10,000 {shape}", once("quarantine", ids[:1])
        yield f"`restore`, 10,000 {shape}", once("restore", ids[:1])
        if shape == "deep":
            yield "`erase_subject` with 10,000", once("erase_subject", "family")
        else:
            for function in ("exposure", "approve", "quarantine", "erase"):
                yield f"`{function}` of 10,000 ids", once(function, ids)

    with reviewer.transaction():
        reviewer.call("set_context", "acme")
        ids = reviewer.column("SELECT id FROM agent_memory.memories ORDER BY random() LIMIT 10000")
    for function in ("quarantine", "erase"):
        yield f"`{function}` of 10,000 ids from all subjects", once(function, ids)


def with_memory(connection: Connection, work: Callable[[], object]) -> str:
    """The time, and the most private memory that the connection's backend held."""
    status = Path(f"/proc/{connection.info.backend_pid}/status")
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        seconds = pool.submit(seconds_for, work)
        while not seconds.done():
            peak = max(peak, int(re.findall(r"RssAnon:\s*(\d+)", status.read_text())[0]))
            time.sleep(0.02)
    return f"{seconds.result():.0f} s, {peak / 1024:.0f} MB"


def export(db: Database) -> Figures:
    admin = db.connect()
    admin.execute("DROP TABLE IF EXISTS lines")
    statement = "CREATE UNLOGGED TABLE lines AS SELECT * FROM agent_memory.export_tenant('acme')"
    yield "`export_tenant`", with_memory(admin, lambda: admin.execute(statement))


def import_tenant(db: Database) -> Figures:
    admin = db.connect()
    with admin.transaction(force_rollback=True):
        admin.call("create_tenant", "copy")
        work = partial(admin.call, "import_tenant", "lines", "copy")
        yield "`import_tenant`", with_memory(admin, work)


def import_memories(db: Database) -> Figures:
    admin = db.connect()
    admin.execute("CREATE TEMP VIEW old AS SELECT n AS id, text AS content, embedding FROM gloss")
    admin.call("create_tenant", "new", 384)
    statement = """SELECT count(*) FROM agent_memory.import_memories(
        'old', subject => 'ann', source => 'user_message', tenant => 'new')"""
    figure = with_memory(admin, lambda: admin.execute(statement))
    admin.call("drop_tenant", "new")
    yield "`import_memories`, 100,000 with embeddings", figure


# recall without its record: the library's own search, declared as recall is.
UNRECORDED = """
    CREATE OR REPLACE FUNCTION unrecorded(
        text, float8[], integer, jsonb, text[], timestamptz, timestamptz, bigint, text, boolean,
        uuid[]) RETURNS SETOF agent_memory.memory LANGUAGE c ROWS 10 SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp AS 'agent_memory', 'am_search';
    ALTER FUNCTION unrecorded OWNER TO agent_memory_owner"""


def recording(db: Database) -> Figures:
    db.superuser.execute(UNRECORDED)
    tenant = db.superuser.value("SELECT id FROM agent_memory.tenant WHERE name = 'acme'")
    texts, vectors = glosses(2000)
    vector = "agent_memory.unpack_embedding($2)"
    for mode, query in (("vector", "nullif($1::text, $1)"), ("hybrid", "$1::text")):
        statements = (
            f"agent_memory.recall({query}, {vector}, tenant => 'acme', subject => 'user-2')",
            f"unrecorded({query}, {vector}, 10, NULL, NULL, NULL, NULL, {tenant}, 'user-2',"
            " false, NULL)",
        )
        plans = [
            Plan(
                mode,
                db.conninfo("agent"),
                # Both sides check the grant once, so the record is all that differs.
                f"SELECT m.* FROM agent_memory.set_context('acme', 'user-2'), {statement} m",
                lambda n: [texts[n].encode(), packed(vectors[n])],
            )
            for statement in statements
        ]
        recorded, bare = race(plans, len(texts), 10)
        assert recorded.contents[:2] == bare.contents[:2]
        extra = recorded.median / bare.median - 1
        yield f"the record, on a {mode} recall of {bare.median:.2f} ms", f"{extra:+.1%}"
