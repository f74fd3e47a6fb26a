"""No acknowledged write or recall record is lost to kill -9 or to a full disk."""

import errno
import itertools
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psycopg
import pytest

from cluster.store import FAST_REAPER, assert_reaper_runs, empty_store
from cluster.workload import Workload
from harness import Cluster, soak, wait_until

READY = "ready to accept connections"
VICTIMS = {
    "backend": "usename = 'bot'",
    "worker": "backend_type LIKE 'agent_memory%' AND datname = 'store'",
    "launcher": "backend_type LIKE 'agent_memory%' AND datname IS DISTINCT FROM 'store'",
}


def kill_child(cluster, condition):
    """Kills one matching process, and waits until the postmaster has recovered."""
    starts = cluster.log().count(READY)
    deadline = time.monotonic() + 30
    # A worker is short-lived, and may end by itself before the signal arrives.
    with cluster.connect() as connection, suppress(psycopg.OperationalError):
        while time.monotonic() < deadline:
            for pid in connection.column(f"SELECT pid FROM pg_stat_activity WHERE {condition}")[:1]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.002)
    wait_until(lambda: cluster.log().count(READY) > starts and cluster.is_ready())


@pytest.mark.soak
@pytest.mark.parametrize("victim", [*VICTIMS, "postmaster"])
def test_kill_9(victim):
    rng = random.Random(victim)
    rounds = soak(2, 50)
    with Cluster(FAST_REAPER) as cluster:
        workload = Workload(empty_store(cluster))
        for _ in range(rounds):
            with workload.running():
                workload.wait_for_writes(rng.randint(10, 150))
                if victim == "postmaster":
                    cluster.kill()
                    cluster.start()
                else:
                    kill_child(cluster, VICTIMS[victim])
            workload.assert_nothing_lost()

        workload.assert_every_recall_logged_once()
        assert_reaper_runs(workload.db)
        log = cluster.log()
        assert log.count("automatic recovery in progress") >= rounds
        assert log.count("terminated by signal") == log.count("terminated by signal 9")
        # None is a broken connection, and class 57 the server saying that it is going down.
        assert [code for code in workload.errors if code and not code.startswith("57")] == []
        print(f"{victim}: {rounds} rounds, {len(workload.written)} acknowledged writes")


@pytest.fixture
def small_disk():
    cluster = Cluster(FAST_REAPER | {"min_wal_size": "2MB", "max_wal_size": "8MB"})
    cluster.data.mkdir()
    options = f"size=160m,mode=700,uid={cluster.directory.stat().st_uid}"
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "tmpfs", cluster.data], capture_output=True
    )
    if mount.returncode:
        cluster.destroy()
        pytest.skip("a full disk needs the right to mount a tmpfs")
    try:
        cluster.initdb("--wal-segsize=1")
        yield cluster.start()
    finally:
        cluster.stop("immediate")
        subprocess.run(["umount", "--lazy", cluster.data], check=True)
        cluster.destroy()


def fill(path):
    with path.open("ab", buffering=0) as ballast, pytest.raises(OSError) as full:
        for chunk in itertools.repeat(bytes(1 << 20)):
            ballast.write(chunk)
    assert full.value.errno == errno.ENOSPC


@pytest.mark.soak
def test_full_disk(small_disk):
    cluster = small_disk
    workload = Workload(empty_store(cluster))
    ballast = cluster.data / "ballast"

    def refusals():
        return cluster.log().count("No space left on device")

    for _ in range(soak(2, 20)):
        before = refusals()
        with workload.running():
            workload.wait_for_writes(50)
            fill(ballast)
            wait_until(lambda: refusals() > before + 50 or not cluster.is_ready())  # noqa: B023
        assert refusals() > before
        ballast.unlink()
        # PostgreSQL shuts down if it is the WAL that ran out of room.
        if not cluster.is_ready():
            cluster.stop("immediate")
            cluster.start()
        workload.assert_nothing_lost()

    workload.assert_every_recall_logged_once()
    assert_reaper_runs(workload.db)
    assert [code for code in workload.errors if code and code[:2] not in ("53", "57")] == []


def test_a_damaged_index_is_found_and_rebuilt():
    with Cluster() as cluster:
        workload = Workload(empty_store(cluster))
        with workload.running():
            workload.wait_for_writes(100)
        db = workload.db
        for damage in (
            "DELETE FROM agent_memory.index_segment",
            "UPDATE agent_memory.index_segment SET header = substr(header, 1, 40)",
        ):
            db.superuser.execute(damage)
            assert db.admin.call("verify_index", "acme")
            db.admin.call("rebuild_index", "acme")
            workload.assert_nothing_lost()
