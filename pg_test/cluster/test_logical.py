"""Logical replication, set up by the statements of docs/operating.md, and the ways that fail."""

import random
import re

import pytest

from cluster.store import (
    FAST_REAPER,
    ROLES,
    answers,
    assert_index_sound,
    assert_reaper_runs,
    full_store,
    remember,
    tables,
    wait_for_recall_log,
)
from cluster.workload import Workload
from harness import ROOT, Cluster, Server, wait_until

SECTION = (ROOT / "docs/operating.md").read_text().split("## Logical replication")[1]
PUBLISH, SUBSCRIBE = re.findall(r"```sql\n(.*?)```", SECTION, re.DOTALL)[:2]
QUICK_SYNC = {"wal_retrieve_retry_interval": "50ms", "max_worker_processes": 16}


@pytest.fixture(scope="module")
def publisher():
    with Cluster(FAST_REAPER | {"wal_level": "logical"}) as cluster:
        db = full_store(cluster)
        db.superuser.execute("CREATE TABLE orders AS SELECT 1 AS id")
        cluster.psql(PUBLISH, "store")
        yield db


@pytest.fixture
def subscriber():
    with Cluster(FAST_REAPER | QUICK_SYNC) as cluster:
        # Other OIDs than on the publisher.
        cluster.psql("".join(f"CREATE ROLE {role} LOGIN;" for role in reversed(ROLES)))
        db = cluster.create_database("store")
        db.superuser.execute("CREATE TABLE orders (id int)")
        yield db


def subscribe(subscriber, publisher, statement=SUBSCRIBE):
    if Server.staged().major == 15:
        statement = statement.replace(" WITH (run_as_owner)", "")
    where = f"host={publisher.cluster.host} dbname=store"
    subscriber.cluster.psql(statement.replace("host=old dbname=memory", where), "store")


def findings(db):
    return {row.finding for row in db.superuser.call("check_setup")}


def test_a_subscriber_follows_a_busy_store_and_can_take_over(publisher, subscriber):
    workload = Workload(publisher)
    with workload.running():
        subscribe(subscriber, publisher)
        syncing = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'"
        wait_until(lambda: subscriber.superuser.value(syncing) == 0, timeout=120)
        workload.wait_for_writes(100)
    assert_reaper_runs(publisher)
    publisher.superuser.call("rebuild_index", "acme")
    expected = answers(publisher)
    wait_for_recall_log(publisher)
    wait_until(lambda: tables(subscriber) == tables(publisher))

    assert subscriber.superuser.column("TABLE orders") == [1]
    assert [m.id for m in answers(subscriber)] == [m.id for m in expected]
    assert_index_sound(subscriber)
    assert (findings(publisher), findings(subscriber)) == ({"published"}, set())
    assert subscriber.superuser.value("SELECT last_run FROM agent_memory.reaper_status")
    assert not re.search("ERROR|WARNING", subscriber.cluster.log())

    subscriber.superuser.execute("DROP SUBSCRIPTION memory")
    assert_reaper_runs(subscriber)
    assert not remember(subscriber.connect("bot"), random.Random(), session="browsing").trusted
    workload.db = subscriber
    workload.assert_nothing_lost()


def test_check_setup_names_a_subscription_that_row_security_stops(publisher, subscriber):
    if Server.staged().major == 15:
        pytest.skip("PostgreSQL 15 always applies changes as the subscription's owner")
    subscribe(subscriber, publisher, SUBSCRIBE.replace("run_as_owner", "enabled = false"))
    assert findings(subscriber) == {"subscription_blocked"}
    subscriber.superuser.execute("ALTER SUBSCRIPTION memory SET (run_as_owner)")
    assert findings(subscriber) == set()
    subscriber.superuser.execute("DROP SUBSCRIPTION memory")


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        ("TABLES IN SCHEMA public", set()),
        ("TABLES IN SCHEMA agent_memory", {"published"}),
        ("TABLE agent_memory.memory_row", {"partly_published"}),
        ("ALL TABLES WITH (publish = 'insert, update')", {"partly_published"}),
    ],
)
def test_check_setup_names_a_publication_that_leaves_something_out(db, what, expected):
    db.superuser.execute(f"CREATE PUBLICATION some_of_it FOR {what}")
    assert findings(db) == expected
