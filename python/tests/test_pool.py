"""The pool through an outage, a fork and its own end."""

import asyncio
import os
import threading

import pytest

from agent_memory import Error, database
from agent_memory.database import Pool
from harness import Cluster


def backend(connection):
    return connection.execute("SELECT pg_backend_pid()").fetchone()[0]


@pytest.fixture
def pool(db):
    pool = Pool(db.conninfo(db.role("agent", db.tenant())), ["agent"], size=1)
    yield pool
    pool.close()


def test_an_outage_names_its_cause_and_ends_with_the_servers_return(monkeypatch):
    with Cluster() as cluster:
        db = cluster.create_database()
        role = db.role("agent", db.tenant())
        pool = Pool(db.conninfo(role), ["agent"])
        db.close()

        cluster.stop()
        start = threading.Thread(target=cluster.start)
        start.start()
        assert pool.run(backend), "a call outlasts a restart"
        start.join()

        monkeypatch.setattr(database, "RECONNECT_SECONDS", 0)
        cluster.stop()
        for _ in range(10):
            with pytest.raises(Error, match="No such file or directory"):
                pool.run(backend)
        cluster.start()
        assert pool.run(backend), "the first try after the outage succeeds"

        db.superuser.execute(f"ALTER ROLE {role} NOLOGIN")
        cluster.restart()
        with pytest.raises(Error, match="is not permitted to log in"):
            pool.run(backend)


def test_a_forked_worker_opens_its_own_connections(pool):
    parent = pool.run(backend)
    if (child := os.fork()) == 0:
        try:
            os._exit(pool.run(backend) == parent)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert pool.run(backend) == parent


def test_a_connection_left_in_a_transaction_is_not_reused(pool):
    first = pool.run(lambda connection: connection.execute("BEGIN") and backend(connection))
    assert pool.run(backend) != first


def test_a_full_pool_and_a_closed_one_say_so(pool, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0)
    with pytest.raises(Error, match="Raise pool_size"):
        pool.run(lambda connection: pool.run(backend))
    pool.close()
    with pytest.raises(Error, match="closed"):
        pool.run(backend)


def fetch(pool, query, *parameters):
    return pool.fetch(query.encode(), parameters, tuple)


@pytest.fixture
def pair(db):
    """A pool of two connections, of which an event loop may use one without a thread."""
    pool = Pool(db.conninfo(db.role("agent", db.tenant())), ["agent"], size=2)
    yield pool
    pool.close()


def test_an_event_loop_needs_no_thread_whatever_the_size_or_the_outcome(pair, monkeypatch):
    monkeypatch.setattr(asyncio, "to_thread", None)
    long = "é" * 3_000_000
    assert asyncio.run(fetch(pair, "SELECT $1::text", long)) == [(long,)]
    with pytest.raises(Error, match="division by zero"):
        asyncio.run(fetch(pair, "SELECT 1 / $1", 0))
    assert asyncio.run(fetch(pair, "SELECT 1 / $1", 1)) == [(1,)]


def test_a_commit_that_fails_after_the_rows_is_an_error(pair):
    table = "CREATE TEMP TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)"
    pair.run(lambda connection: connection.execute(table))
    with pytest.raises(Error, match="duplicate key"):
        asyncio.run(fetch(pair, "INSERT INTO once VALUES (1), (1) RETURNING n"))


def test_an_async_call_replaces_a_lost_connection(db, pair):
    lost = pair.run(backend)
    db.superuser.execute("SELECT pg_terminate_backend(%s, 10000)", [lost])
    assert asyncio.run(fetch(pair, "SELECT pg_backend_pid()")) != [(lost,)]


def test_a_cancelled_call_keeps_its_connection_until_the_server_is_done(db, pair):
    first = pair.run(backend)
    lock = "SELECT pg_advisory_xact_lock(1)"
    asyncio.run(fetch(pair, lock))
    with db.superuser.transaction():
        db.superuser.execute(lock)
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(fetch(pair, lock), 0.05))
        assert asyncio.run(fetch(pair, "SELECT pg_backend_pid()")) != [(first,)]
    # Either may be lent first, so take both.
    assert first in pair.run(lambda connection: (backend(connection), pair.run(backend)))
    assert asyncio.run(fetch(pair, "SELECT 2")) == [(2,)]


def test_a_blocking_call_in_a_loop_does_not_wait_for_that_loop(pair, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 10)
    pair.run(lambda connection: pair.run(backend))

    async def main():
        calls = [asyncio.create_task(fetch(pair, "SELECT $1", n)) for n in range(8)]
        await asyncio.sleep(0)
        assert pair.run(backend)
        assert await asyncio.gather(*calls) == [[(n,)] for n in range(8)]

    asyncio.run(main())
