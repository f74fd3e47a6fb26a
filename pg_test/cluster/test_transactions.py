"""Isolation levels, timeouts, parallel plans and two-phase commit."""

import random

import pytest

from cluster.store import ANN, DIMENSIONS, assert_index_sound, empty_store, remember
from harness import Cluster, raises

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]


@pytest.fixture
def bot(db):
    db.tenant(dimensions=DIMENSIONS)
    return db.login("agent")


@pytest.fixture
def rng():
    return random.Random(1)


def recalled(connection):
    return {m.id for m in connection.call("recall", embedding=[1.0] * DIMENSIONS, k=1000, **ANN)}


@pytest.mark.parametrize("level", LEVELS)
def test_recall_follows_the_snapshot_through_a_rebuild(db, bot, rng, level):
    other = db.connect(bot.info.user)
    earlier = remember(other, rng).id
    bot.execute(f"BEGIN ISOLATION LEVEL {level}")
    assert recalled(bot) == {earlier}

    later = remember(other, rng).id
    db.admin.call("rebuild_index", "acme")
    db.superuser.execute("VACUUM agent_memory.index_segment")
    own = remember(bot, rng).id
    assert recalled(bot) == {earlier, own} | ({later} if level == "READ COMMITTED" else set())
    assert recalled(other) == {earlier, later}

    bot.execute("COMMIT")
    assert recalled(other) == {earlier, later, own}
    assert_index_sound(db)


@pytest.mark.parametrize("level", LEVELS)
def test_a_read_only_recall_takes_no_transaction_id(bot, rng, level):
    memory = remember(bot, rng)
    bot.execute(f"BEGIN ISOLATION LEVEL {level} READ ONLY")
    assert recalled(bot) == {memory.id}
    assert bot.value("SELECT pg_current_xact_id_if_assigned()") is None


def test_statement_timeout_stops_a_bulk_write_and_leaves_nothing(db, bot, rng):
    bot.execute("SET statement_timeout = '100ms'")
    with raises("57014", hint=None):
        bot.execute(
            "SELECT agent_memory.remember('note ' || generate_series(1, 100000000), 'user_message',"
            " tenant => 'acme', subject => 'ann')"
        )
    bot.execute("RESET statement_timeout")
    assert bot.call("list", **ANN) == []
    assert {remember(bot, rng).id} == recalled(bot)
    assert_index_sound(db)


def prefer_parallel_plans(connection):
    modern = connection.info.server_version >= 160000
    connection.execute(
        f"SET {'debug_parallel_query' if modern else 'force_parallel_mode'} = on;"
        "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
        "SET min_parallel_table_scan_size = 0; SET min_parallel_index_scan_size = 0"
    )


def test_parallel_plans_keep_the_context(db, bot, rng):
    db.superuser.execute(
        "CREATE TABLE orders AS SELECT (ARRAY['acme', 'globex'])[n % 2 + 1] AS tenant"
        " FROM generate_series(1, 1000) n;"
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; GRANT SELECT ON orders TO PUBLIC;"
        "CREATE POLICY own ON orders USING (tenant = (SELECT agent_memory.current_tenant()))"
    )
    reviewer = db.login("reviewer")
    prefer_parallel_plans(bot)
    prefer_parallel_plans(reviewer)
    written = {remember(bot, rng).id for _ in range(20)}
    db.superuser.execute("ANALYZE")

    with bot.transaction():
        assert recalled(bot) == written
        assert "Gather" in str(bot.column("EXPLAIN SELECT count(*) FROM orders"))
        assert bot.value("SELECT count(*) FROM orders") == 500
    with reviewer.transaction():
        reviewer.call("set_context", "acme")
        assert set(reviewer.column("SELECT id FROM agent_memory.memories")) == written
        assert reviewer.value("SELECT count(*) FROM agent_memory.write_log") == 20
        assert reviewer.call("quarantine", list(written), "a test")


def prepare_a_write(bot, rng):
    bot.execute("BEGIN")
    memory = remember(bot, rng)
    bot.execute("PREPARE TRANSACTION 'write'")
    return memory.id


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_two_phase_commit(db, bot, rng, ending):
    prepared = prepare_a_write(bot, rng)
    try:
        with raises("", "context"):
            bot.call("current_tenant")
        assert recalled(bot) == set()
        meanwhile = remember(bot, rng).id
        db.admin.call("reap")
    finally:
        bot.execute(f"{ending} PREPARED 'write'")
    assert recalled(bot) == {meanwhile} | ({prepared} if ending == "COMMIT" else set())
    assert_index_sound(db)


def test_a_prepared_write_survives_a_crash(rng):
    with Cluster() as cluster:
        db = empty_store(cluster)
        prepared = prepare_a_write(db.connect("bot"), rng)
        cluster.kill()
        db.close()
        cluster.start()
        bot = db.connect("bot")
        bot.execute("COMMIT PREPARED 'write'")
        assert recalled(bot) == {prepared}
        assert_index_sound(db)
