"""Installing, upgrading, maintaining and removing the extension, with the workers on."""

import random
from pathlib import Path

import psycopg
import pytest

from cluster.store import (
    ANN,
    FAST_REAPER,
    Snapshot,
    assert_reaper_runs,
    create_tenant,
    empty_store,
    full_store,
    remember,
)
from harness import Cluster, Database, Server, raises, soak, wait_until


def drop_column_options_unknown_to(new, db):
    """15.20 marks the columns of every table with an option that 18.6 and 17.10 refuse."""
    with new.connect() as target:
        target.execute("CREATE TEMP TABLE probe (x int)")
        marked = "SELECT count(*) FROM pg_attribute WHERE attoptions::text ~ 'pg_attver'"
        try:
            if db.superuser.value(marked):
                target.execute("ALTER TABLE probe ALTER x SET (pg_attver = 1)")
        except psycopg.errors.InvalidParameterValue:
            db.superuser.execute(
                "UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ 'pg_attver'"
            )


def test_pg_upgrade_from_15_keeps_everything():
    if Server.staged().major == 15 or not Server.is_installed(15):
        pytest.skip("needs PostgreSQL 15 (make setup PG=15), and a later one selected with PG=")
    old, new = Cluster(FAST_REAPER, Server.staged(15)), Cluster(FAST_REAPER)
    old.initdb("--data-checksums")
    new.initdb("--data-checksums")
    with old, new:
        db = full_store(old)
        snapshot = Snapshot.of(db)
        drop_column_options_unknown_to(new, db)
        db.close()
        old.stop()
        new.stop()
        new.run(
            "pg_upgrade",
            *("--old-bindir", old.server.bindir, "--old-datadir", old.data),
            *("--new-bindir", new.server.bindir, "--new-datadir", new.data),
            "--no-sync",
        )
        snapshot.assert_kept_in(Database(new.start(), "store"))


def test_rewriting_the_tables_keeps_everything():
    with Cluster(FAST_REAPER) as cluster:
        db = full_store(cluster)
        snapshot = Snapshot.of(db)
        db.superuser.execute("VACUUM FULL")
        db.superuser.execute("REINDEX SCHEMA CONCURRENTLY agent_memory")
        snapshot.assert_kept_in(db)


def test_a_library_and_sql_of_different_versions_say_so(db):
    db.tenant()
    role = db.role("agent")
    version = db.superuser.value("SELECT extversion FROM pg_extension WHERE extname ~ 'agent'")
    db.superuser.execute("UPDATE pg_extension SET extversion = '0.0.9' WHERE extname ~ 'agent'")
    with raises("55000", rf"(?=.*0\.0\.9)(?=.*{version})"):
        db.connect(role).call("recall", "anything", **ANN)


def test_without_preloading_the_error_says_what_to_add():
    with Cluster() as cluster:
        db = empty_store(cluster)
        cluster.configure({"shared_preload_libraries": ""})
        cluster.restart()
        with raises("55000", hint="shared_preload_libraries"):
            db.connect("bot").call("recall", "anything", **ANN)
        with raises("55000", hint="shared_preload_libraries"):
            cluster.create_database()


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused(cluster, encoding):
    cluster.psql(f"CREATE DATABASE legacy ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    db = Database(cluster, "legacy")
    with raises("0A000", encoding, hint="UTF8"):
        db.connect(client_encoding="UTF8").execute("CREATE EXTENSION agent_memory")
    db.drop()


def test_a_worker_locks_the_extension_before_its_tables():
    """So does DROP EXTENSION, which could otherwise deadlock with it."""
    with Cluster(FAST_REAPER) as cluster:
        db = empty_store(cluster)
        assert_reaper_runs(db)
        waiter = """
            SELECT bool_or(held.classid = 'pg_extension'::regclass) FROM pg_locks held
            WHERE held.pid IN (SELECT pid FROM pg_locks WHERE NOT granted)"""
        with db.superuser.transaction():
            db.superuser.execute("LOCK agent_memory.reaper_run")
            wait_until(lambda: db.superuser.value(waiter), timeout=15)


def test_drop_extension_and_create_it_again():
    with Cluster(FAST_REAPER) as cluster:
        db = empty_store(cluster)
        bot = db.connect("bot")
        for _ in range(2):
            memory = remember(bot, random.Random())
            assert [m.id for m in bot.call("recall", memory.content, **ANN)] == [memory.id]
            db.superuser.execute("DROP EXTENSION agent_memory")
            db.superuser.execute("CREATE EXTENSION agent_memory")
            create_tenant(db)
        assert_reaper_runs(db)
        assert "terminated by signal" not in cluster.log()


@pytest.mark.soak
@pytest.mark.parametrize("statement", ["DROP DATABASE store", "DROP EXTENSION agent_memory"])
def test_dropping_disturbs_no_other_database_and_empties_the_spool(statement):
    with Cluster(FAST_REAPER) as cluster:
        db = empty_store(cluster)
        other = cluster.create_database()
        create_tenant(other)
        bot = db.connect("bot")
        bot.call("recall", remember(bot, random.Random(1)).content, **ANN)
        db.close()
        cluster.psql(statement, "postgres" if "DATABASE" in statement else "store")
        assert_reaper_runs(other)
        # The files of a database that is gone are kept for a minute.
        if soak("EXTENSION" in statement, True):
            spool = cluster.data / "agent_memory"
            wait_until(lambda: not any(map(Path.is_file, spool.rglob("*"))), timeout=90)


def test_the_tables_can_be_published(db):
    keyless = """SELECT relname FROM pg_class c
                 WHERE relnamespace = 'agent_memory'::regnamespace AND relkind = 'r'
                   AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert db.superuser.column(keyless) == []
