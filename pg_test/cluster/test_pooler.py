"""Many tenants share three server connections behind PgBouncer, and no row crosses over."""

import os
import random
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from cluster.drivers import DRIVERS
from cluster.store import DIMENSIONS, vector
from harness import soak, wait_until
from harness.server import private_directory, unprivileged

OWNERS = [(f"tenant{t}", f"user{s}") for t in range(12) for s in range(2)]
CLIENTS_PER_DRIVER = 3
CANCELLED, NO_CONTEXT = "57014", "no context"

WHO = "tenant => $1, subject => $2"
CONTEXT = "SELECT agent_memory.set_context($1, $2)::text"
RECALL = "SELECT content FROM agent_memory.recall('note')"
ONE_SHOT_RECALL = f"SELECT content FROM agent_memory.recall('note', embedding => $3, {WHO})"
REMEMBER = f"SELECT content FROM agent_memory.remember($3, 'user_message', embedding => $4, {WHO})"


@pytest.fixture
def pooler(db):
    """PgBouncer's address. One role has all tenants, so that all clients share one pool."""
    role = db.role()
    db.superuser.call("grant_access", role, "agent", all_tenants=True)
    directory = private_directory()
    (directory / "users").write_text(f'"{role}" ""\n')
    (directory / "pgbouncer.ini").write_text(
        f"[databases]\n{db.name} = host={db.cluster.host} port={db.cluster.port}\n"
        f"[pgbouncer]\nunix_socket_dir = {directory}\nlisten_port = 6432\n"
        "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
    )
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    process = subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=directory, **unprivileged())
    try:
        wait_until((directory / ".s.PGSQL.6432").exists)
        yield {"host": str(directory), "port": 6432, "dbname": db.name, "user": role}
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(directory)


def make_job(rng):
    owner = list(rng.choice(OWNERS))
    note = f"{' '.join(owner)} note {rng.getrandbits(32)}"
    context, write = [CONTEXT, owner], [REMEMBER, [*owner, note, vector(rng)]]
    doomed_write = [REMEMBER, [*owner, f"rolled back {note}", vector(rng)]]
    timeout = ["SELECT set_config('statement_timeout', '5', true)", []]
    choices = [
        (8, None, [[ONE_SHOT_RECALL, [*owner, vector(rng)]]]),
        (6, None, [context, [RECALL, []]]),
        (3, None, [write]),
        (2, NO_CONTEXT, [[RECALL, []]]),
        (1, "22012", [context, doomed_write, ["SELECT 1 / 0", []]]),
        (0.3, CANCELLED, [context, doomed_write, timeout, ["SELECT pg_sleep(60)", []]]),
    ]
    ((_, error, statements),) = rng.choices(choices, [choice[0] for choice in choices])
    return {
        "owner": " ".join(owner),
        "error": error,
        "transaction": len(statements) > 1,
        "statements": statements,
    }


def cancel_calls_until_done(db, futures):
    cancel = (
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
        " AND pid <> pg_backend_pid() AND state = 'active' AND query LIKE '%agent_memory.%'"
    )
    while wait(futures, timeout=0.03).not_done:
        db.superuser.execute(cancel)


@pytest.mark.soak
def test_no_row_crosses_over(db, pooler):
    rng = random.Random(1)
    for tenant in sorted({tenant for tenant, _ in OWNERS}):
        db.tenant(tenant, dimensions=DIMENSIONS)
    direct = db.connect(pooler["user"])
    for tenant, subject in OWNERS:
        note = f"{tenant} {subject} note"
        direct.call("remember", note, "user_message", tenant=tenant, subject=subject)
    with pytest.raises(Exception, match="context") as refusal:
        direct.execute(RECALL)
    codes = {NO_CONTEXT: refusal.value.sqlstate}

    jobs_per_client = soak(2_400, 100_008) // (len(DRIVERS) * CLIENTS_PER_DRIVER)
    work = {
        driver: [[make_job(rng) for _ in range(jobs_per_client)] for _ in range(CLIENTS_PER_DRIVER)]
        for driver in DRIVERS
    }
    with ThreadPoolExecutor(len(DRIVERS)) as pool:
        futures = {driver: pool.submit(driver, pooler, queues) for driver, queues in work.items()}
        cancel_calls_until_done(db, futures.values())

    for driver, queues in work.items():
        tally = Counter()
        for jobs, outcomes in zip(queues, futures[driver].result(), strict=True):
            for job, outcome in zip(jobs, outcomes, strict=True):
                error = outcome.get("error")
                tally[error] += 1
                assert error in (codes.get(job["error"], job["error"]), CANCELLED), (job, outcome)
                if error is None:
                    owners = {" ".join(content.split()[:2]) for content in outcome["rows"]}
                    assert owners == {job["owner"]}
        assert tally[None] > tally.total() / 2
        print(driver.__name__, dict(tally))

    misplaced = """SELECT content FROM agent_memory.memory_row m
                   JOIN agent_memory.tenant t ON t.id = m.tenant_id
                   WHERE NOT starts_with(content, t.name || ' ' || m.subject || ' ')"""
    assert db.superuser.column(misplaced) == []
    for tenant, _ in OWNERS:
        assert db.superuser.call("verify_index", tenant) == []
