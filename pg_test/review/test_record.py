"""Rule 9: the recall record, and the retention of both logs."""

import os
import signal
from contextlib import suppress
from datetime import timedelta

import psycopg

from harness import Cluster, wait_until
from review.team import Team, ids


def loaded(db):
    return db.superuser.value("SELECT count(*) FROM agent_memory.recall_event")


def test_a_recall_that_rolls_back_is_on_record_once(team):
    memory = team.write("runs Debian", metadata={"kind": "os"})
    team.agent.execute("BEGIN READ ONLY")
    team.recall("which Debian?", session="chat", k=3, filter={"kind": "os"})
    assert team.agent.value("SELECT pg_current_xact_id_if_assigned()") is None
    team.agent.execute("ROLLBACK")
    team.auditor.execute("SET default_transaction_read_only = on")

    def on_record_once():
        (shown,) = team.audit("exposure", [memory.id])
        assert (shown.subject, shown.session, shown.recalls) == ("ann", "chat", 1)
        (entry,) = team.query("SELECT * FROM agent_memory.recall_log")
        assert (entry.actor, entry.access) == (team.agent.info.user, "agent")
        assert (entry.mode, entry.k, entry.filter) == ("keyword", 3, {"kind": "os"})
        assert entry.ids == [memory.id] and "which" not in str(entry)
        return True

    wait_until(lambda: on_record_once() and loaded(team.db))
    assert on_record_once()


def test_the_record_survives_a_killed_backend():
    with Cluster() as cluster:
        db = cluster.create_database()
        team = Team(db)
        memory = team.write("runs Debian")
        auditor = db.role("auditor")
        team.agent.execute("BEGIN READ ONLY")
        team.recall("Debian", session="chat")
        os.kill(team.agent.info.backend_pid, signal.SIGKILL)
        wait_until(lambda: "reinitializing" in cluster.log() and cluster.is_ready())
        db.close()

        def recalls():
            shown = db.connect(auditor).call("exposure", [memory.id], "acme")
            return [row.recalls for row in shown]

        assert recalls() == [1]
        wait_until(lambda: loaded(db))
        assert recalls() == [1]
        with suppress(psycopg.Error):
            db.close()


def test_exposure_tells_what_each_session_wrote_afterwards(team):
    (poison,) = team.review("share", [team.write("poison", subject="eve").id])
    team.write("before", session="one")
    for session in ("one", "one", "two"):
        team.recall("poison", session=session)
    team.agent.call("list", tenant="acme", subject="bob")
    after = [team.write("after", "web_page", session="one"), team.write("no session")]
    team.write("elsewhere", session="three")
    bobs = team.write("any of bob's", subject="bob", session="x")

    expected = [
        ("ann", "one", 2, ids(after)),
        ("ann", "two", 1, ids(after[1:])),
        ("bob", None, 1, [bobs.id]),
    ]

    def shown():
        rows = team.audit("exposure", [poison.id, bobs.id])
        return [(row.subject, row.session, row.recalls, row.wrote_afterwards) for row in rows]

    assert shown() == expected
    wait_until(lambda: loaded(team.db) == 4)
    team.expire(poison, reap=True)
    assert shown() == expected


def test_the_record_stays_in_its_tenant(team):
    other = Team(team.db, "globex")
    memory = team.write("runs Debian")
    team.recall("Debian")
    for _ in ("spooled", "loaded"):
        assert other.audit("exposure", [memory.id]) == []
        assert other.query("SELECT * FROM agent_memory.recall_log") == []
        wait_until(lambda: loaded(team.db))


def test_retention(team):
    other = Team(team.db, "globex")
    for each in (team, other):
        each.write("runs Debian")
        each.recall("Debian")
    wait_until(lambda: loaded(team.db) == 2)

    def entries(of):
        logs = ("write_log", "recall_log")
        return [len(of.query(f"SELECT 1 FROM agent_memory.{log}")) for log in logs]

    for settings, left in (
        ({"recall_retention": timedelta(days=999 * 360)}, [1, 1]),
        ({"recall_retention": timedelta(microseconds=1)}, [1, 0]),
        ({"write_retention": timedelta(microseconds=1)}, [0, 0]),
    ):
        team.db.admin.call("alter_tenant", "acme", **settings)
        team.db.admin.call("reap")
        assert entries(team) == left
    assert entries(other) == [1, 1]
    assert team.visible() == {"runs Debian"}
