"""The pool through an outage, a fork and its own end."""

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
