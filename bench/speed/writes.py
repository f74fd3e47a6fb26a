"""Writing, expiring and disk, against the peer's table with its HNSW and GIN indexes."""

from collections.abc import Iterator
from statistics import fmean

from pgvector.psycopg import register_vector

from bench.embeddings import Vectors
from bench.speed.corpus import topic, variants
from bench.speed.results import Figure, Result
from bench.speed.run import Run
from bench.speed.store import REMEMBER_ROWS, WHOLE, Audience, Store
from bench.speed.timing import Plan, jsonb, packed, pgvector, race, seconds_for

OURS, PEER = "agent_memory", "HNSW and GIN"


def write_plans(store: Store, audience: Audience, texts: list[str], vectors: Vectors) -> list[Plan]:
    """Ours and the peer's statement for one row a transaction."""
    remember = f"""
        SELECT * FROM agent_memory.remember($1, 'user_message', metadata => $2,
            embedding => agent_memory.unpack_embedding($3),
            tenant => '{audience.tenant}', subject => '{audience.subject}', session => 'chat')"""
    insert = f"""
        INSERT INTO peer (content, metadata, embedding, owner, session)
        VALUES ($1, $2, $3, '{audience.subject}', 'chat') RETURNING id, content, created_at"""
    conninfo = store.database.conninfo("agent")

    def row(number: int) -> list[bytes]:
        return [texts[number].encode(), jsonb(topic(number))]

    return [
        Plan(OURS, conninfo, remember, lambda n: [*row(n), packed(vectors[n])]),
        Plan(PEER, conninfo, insert, lambda n: [*row(n), pgvector(vectors[n])]),
    ]


def _alone(store: Store) -> None:
    """Leaves one tenant, with the same rows as the peer, and both sides in memory."""
    store.empty()
    store.ensure(WHOLE.tenant)
    store.sql.execute("CREATE EXTENSION pg_prewarm")
    store.sql.execute("SELECT pg_prewarm(oid) FROM pg_class WHERE relname LIKE 'peer%'")


def _disk(section: str, store: Store) -> Result:
    ours, peer = sum(store.megabytes().values()), store.peer_megabytes()
    return Result(
        section, "disk, logs included", "MB", Figure(OURS, ours), Figure(PEER, peer), floor=1
    )


def _one_by_one(run: Run, section: str, store: Store) -> Iterator[Result]:
    plans = write_plans(store, WHOLE, *variants(store.corpus, 1))
    samples = race(plans, run.queries, run.seconds, warm=False)
    ours, peer = (Figure(p.name, s.median, s.p99) for p, s in zip(plans, samples, strict=True))
    yield Result(section, "remember, one a transaction", "ms", ours, peer, floor=2)
    ours, peer = (
        Figure(p.name, fmean(s.milliseconds)) for p, s in zip(plans, samples, strict=True)
    )
    yield Result(section, "remember, one a transaction, mean", "ms", ours, peer, floor=2)


def _in_bulk(run: Run, section: str, store: Store) -> Iterator[Result]:
    """The peer gets only the first rows, which flatters it: its graph stays smaller."""
    texts, vectors = variants(store.corpus, 2)
    store.sql.execute(
        "CREATE UNLOGGED TABLE incoming (content text, metadata jsonb,"
        " embedding vector STORAGE PLAIN) WITH (toast_tuple_target = 8160)"
    )
    store.sql.execute("GRANT SELECT ON incoming TO agent")
    register_vector(store.sql)
    with store.sql.cursor().copy("COPY incoming FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "jsonb", "vector"])
        for row, text in enumerate(texts):
            copy.write_row((text, topic(row), vectors[row]))
    store.settle()
    agent, few = store.database.connect("agent"), 1_000 if run.quick else 5_000
    insert = (
        "INSERT INTO peer (content, metadata, embedding, owner)"
        f" SELECT *, '{WHOLE.subject}' FROM incoming LIMIT {few}"
    )
    peer = Figure(PEER, seconds_for(lambda: agent.execute(insert)) / few * 1e6)
    remember = REMEMBER_ROWS.format(table="incoming", condition="true")
    names = ["user_message", WHOLE.tenant, WHOLE.subject, "bulk"]
    seconds = seconds_for(lambda: agent.execute(remember, names))
    upkeep = seconds_for(store.settle)
    for case, total in (("in bulk", seconds), ("in bulk, with later upkeep", seconds + upkeep)):
        ours = Figure(OURS, total / len(texts) * 1e6)
        yield Result(section, f"remember, {case}", "µs a row", ours, peer, floor=5)


def writes(run: Run) -> Iterator[Result]:
    section = run.section("writes")
    with run.store().scratch() as store:
        _alone(store)
        yield _disk(section, store)
        yield from _one_by_one(run, section, store)
        yield from _in_bulk(run, section, store)


def expiry(run: Run) -> Iterator[Result]:
    """From the moment a tenth of the rows has expired until their space can be used again."""
    with run.store("few" if run.quick else None).scratch() as store:
        _alone(store)
        tenth = "abs(hashtext(content)) % 10 = 0"
        store.sql.execute(f"UPDATE agent_memory.memory_row SET expires_at = now() WHERE {tenth}")
        store.vacuum()
        deleted = []

        def reap() -> None:
            deleted.append(store.sql.value("SELECT agent_memory.reap()"))
            store.settle()
            store.vacuum(analyze=False)

        def delete() -> None:
            deleted.append(store.sql.execute(f"DELETE FROM peer WHERE {tenth}").rowcount)
            store.sql.execute("VACUUM peer")

        ours, peer = Figure(OURS, seconds_for(reap)), Figure(PEER, seconds_for(delete))
        if deleted[0] != deleted[1]:
            raise AssertionError(f"the two sides deleted {deleted} rows")
        case = f"expiring a tenth of {len(store.corpus.texts):,}"
        yield Result(run.section("writes"), case, "s", ours, peer, floor=20)
