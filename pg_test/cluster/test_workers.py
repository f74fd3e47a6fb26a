"""The background workers beside what owners and administrators do to a database."""

import random
import re

from cluster.store import ANN, FAST_REAPER, assert_reaper_runs, empty_store, remember
from harness import ROOT, Cluster, wait_until

ALERT = re.search(r"```sql\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)[1]
WORKERS = """SELECT count(*) FROM pg_stat_activity
             WHERE backend_type = 'agent_memory worker' AND datname = %s"""


def test_an_owner_can_force_a_drop_while_a_worker_is_connected():
    with Cluster(FAST_REAPER) as cluster, cluster.connect() as superuser:
        superuser.execute("CREATE ROLE keeper LOGIN")
        db = cluster.create_database("store")
        superuser.execute("ALTER DATABASE store OWNER TO keeper")
        # The only other session is the owner's, and its lock keeps the worker connected.
        db.superuser.execute("GRANT UPDATE ON agent_memory.reaper_run TO keeper")
        db.close()
        holder = db.connect("keeper", autocommit=False)
        holder.execute("LOCK agent_memory.reaper_run")
        wait_until(lambda: superuser.value(WORKERS + " AND wait_event_type = 'Lock'", "store"))
        cluster.psql("DROP DATABASE store WITH (FORCE)", user="keeper")
        assert "terminated by signal" not in cluster.log()


def test_an_emptied_reaper_run_raises_the_alert_and_heals():
    with Cluster(FAST_REAPER) as cluster:
        db = empty_store(cluster)
        remember(db.connect("bot"), random.Random(1))
        with db.superuser.transaction():
            db.superuser.execute("TRUNCATE agent_memory.reaper_run")
            assert db.superuser.rows(ALERT)
        assert_reaper_runs(db)
        wait_until(lambda: not db.superuser.rows(ALERT))


def test_the_spool_of_every_database_is_loaded_when_many_are_read():
    with Cluster({"agent_memory.reap_interval": "1h"}) as cluster:
        empty_store(cluster).close()
        stores = [cluster.create_database(template="store") for _ in range(6)]
        for db in stores:
            db.connect("bot").call("recall", "piano", **ANN)
        loaded = "SELECT count(*) FROM agent_memory.recall_event"
        wait_until(lambda: all(db.superuser.value(loaded) == 1 for db in stores))
