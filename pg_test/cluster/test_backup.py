"""The backup commands of docs/operating.md give back the same store."""

import random

import pytest

from cluster.store import FAST_REAPER, Snapshot, create_roles, empty_store, full_store, remember
from harness import Cluster, Database, raises, wait_until


@pytest.fixture(scope="module")
def origin():
    with Cluster(FAST_REAPER) as cluster:
        db = full_store(cluster)
        db.superuser.execute("CREATE ROLE backup LOGIN BYPASSRLS IN ROLE pg_read_all_data")
        snapshot = Snapshot.of(db)
        db.close()
        yield cluster, snapshot


@pytest.fixture
def target(origin):
    """A fresh cluster with the origin's roles, under other OIDs, and an empty database."""
    roles = origin[0].run("pg_dumpall", "--roles-only").stdout
    with Cluster(FAST_REAPER) as cluster:
        cluster.psql("CREATE ROLE bystander;" + roles.replace("CREATE ROLE postgres;", ""))
        yield cluster.create_database("store", extension=False)


@pytest.mark.parametrize("role", ["postgres", "backup"])
def test_plain_dump(origin, target, role):
    cluster, snapshot = origin
    target.cluster.psql(cluster.run("pg_dump", "-U", role, "store").stdout, "store")
    snapshot.assert_kept_in(target)


def test_custom_dump_restored_in_parallel(origin, target):
    cluster, snapshot = origin
    dump = cluster.directory / "store.dump"
    cluster.run("pg_dump", "-U", "backup", "--format=custom", "--file", dump, "store")
    target.cluster.run("pg_restore", "--jobs=4", "--exit-on-error", "--dbname=store", dump)
    snapshot.assert_kept_in(target)


def test_a_worker_that_visits_in_the_middle_of_a_restore_harms_nothing(origin, target):
    cluster, snapshot = origin
    dump = cluster.directory / "stepwise.dump"
    cluster.run("pg_dump", "--format=custom", "--file", dump, "store")
    listing = cluster.run("pg_restore", "--list", dump).stdout.splitlines()
    data = [line for line in listing if " TABLE DATA " in line]
    early = [line for line in data if " tenant " in line or " index_segment " in line]
    restore = ["pg_restore", "--exit-on-error", "--dbname=store", dump]
    target.cluster.run(*restore, "--section=pre-data")

    def load(entries):
        chosen = cluster.directory / "chosen.list"
        chosen.write_text("\n".join(entries))
        target.cluster.run(*restore, "--use-list", chosen)

    load(early)
    waits = "SELECT last_error ~ 'waiting for a restore' FROM agent_memory.reaper_status"
    wait_until(lambda: target.superuser.value(waits))
    load(line for line in data if line not in early)
    snapshot.assert_kept_in(target)


def test_base_backup(origin):
    cluster, snapshot = origin
    with cluster.base_backup() as copy:
        snapshot.assert_kept_in(Database(copy, "store"))


def test_template(origin):
    cluster, snapshot = origin
    copy = cluster.create_database(template="store")
    snapshot.assert_kept_in(copy)
    copy.drop()


@pytest.mark.parametrize("option", ["--no-owner", "--enable-row-security"])
@pytest.mark.parametrize("membership", ["pg_read_all_data", "agent_memory_admin", "rev"])
def test_a_dump_that_would_be_partial_fails(origin, membership, option):
    cluster, _ = origin
    db = Database(cluster, "store")
    role = db.role(options=f"IN ROLE {membership}")
    db.close()
    dump = cluster.run("pg_dump", "-U", role, option, "store", check=False)
    assert dump.returncode != 0
    assert "pg_dump: error" in dump.stderr
    assert "烤鸭" not in dump.stdout


def test_the_grant_of_a_dropped_role_goes_to_nobody_after_a_restore():
    with Cluster() as old, Cluster() as new:
        db = empty_store(old)
        remember(db.connect("bot"), random.Random(1))
        dropped = db.superuser.value("SELECT 'rev'::regrole::oid")
        db.superuser.execute("DROP ROLE rev")

        # The same steps as in the old cluster, so that the roles get the same OIDs.
        restored = new.create_database("store")
        create_roles(restored)
        restored.superuser.execute("DROP SCHEMA agent_memory CASCADE")
        restored.superuser.execute("ALTER ROLE rev RENAME TO newcomer")
        assert restored.superuser.value("SELECT 'newcomer'::regrole::oid") == dropped
        new.psql(old.run("pg_dump", "store").stdout, "store")

        assert restored.connect("bot").call("list", tenant="acme", subject="ann")
        with raises("42501"):
            restored.connect("newcomer").call("set_context", "acme")
