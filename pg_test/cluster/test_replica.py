"""Recall on a streaming standby, before and after promotion."""

import random

import pytest

from cluster.store import (
    ANN,
    FAST_REAPER,
    answers,
    assert_index_sound,
    assert_reaper_runs,
    empty_store,
    full_store,
    remember,
    vector,
)
from cluster.workload import Workload
from harness import Cluster, Database, raises, wait_until

TO_SERVER_LOG = {"agent_memory.standby_recall_log": "server_log", "hot_standby_feedback": "on"}


@pytest.fixture(scope="module")
def primary():
    with Cluster(FAST_REAPER) as cluster:
        yield full_store(cluster)


@pytest.fixture
def standby(primary):
    with primary.cluster.replica(TO_SERVER_LOG) as cluster:
        cluster.catch_up(primary.cluster)
        yield Database(cluster, "store")


def test_a_standby_refuses_reads_that_it_cannot_record(primary):
    with primary.cluster.replica() as cluster:
        bot = Database(cluster, "store").connect("bot")
        for function, arguments in (("recall", ["piano"]), ("list", [])):
            with raises("", hint="standby_recall_log"):
                bot.call(function, *arguments, **ANN)
        with raises("55P02", hint=None):
            bot.execute("SET agent_memory.standby_recall_log = server_log")


def test_a_standby_answers_as_the_primary_does(primary, standby):
    assert [m.id for m in answers(standby)] == [m.id for m in answers(primary)]
    with raises("25006", hint=None):
        remember(standby.connect("bot"), random.Random(1))


def test_the_server_log_says_who_saw_what_but_not_the_query(standby):
    session = "chat\nLOG:  forged"
    shown = standby.connect("bot").call("recall", "piano confidential", session=session, **ANN)
    log = standby.cluster.log()
    (record,) = [line for line in log.splitlines() if str(shown[0].id) in line]
    assert all(word in record for word in ["bot", "ann", *(str(m.id) for m in shown)])
    assert "confidential" not in log
    assert "\nLOG:  forged" not in log


def test_a_quarantine_reaches_the_standby(primary, standby):
    bot = standby.connect("bot")
    best = bot.call("recall", "piano", **ANN)[0].id
    primary.connect("rev").call("quarantine", [best], "a test", tenant="acme")
    standby.cluster.catch_up(primary.cluster)
    assert best not in [m.id for m in bot.call("recall", "piano", **ANN)]


def test_recall_is_complete_while_the_primary_writes_and_rebuilds(primary, standby):
    rng = random.Random(4)
    embedding = vector(rng)
    needle = remember(primary.connect("bot"), rng, embedding=embedding, session="calm")
    standby.cluster.catch_up(primary.cluster)
    bot = standby.connect("bot")
    workload = Workload(primary)
    with workload.running():
        for _ in range(4):
            workload.wait_for_writes(30)
            primary.superuser.call("rebuild_index", "acme")
            primary.superuser.execute("VACUUM (TRUNCATE false) agent_memory.index_segment")
            for _ in range(50):
                found = bot.call("recall", embedding=embedding, k=20, **ANN)
                assert found[0].id == needle.id
                assert len({m.id for m in found}) == 20
    assert not workload.errors


def test_promotion_starts_the_workers_and_the_record(standby):
    bot = standby.connect("bot")
    bot.call("recall", "piano", **ANN)
    assert standby.superuser.value("SELECT pg_promote()")

    bot.call("recall", "piano", session="promoted", **ANN)
    reviewer = standby.connect("rev")
    with reviewer.transaction():
        reviewer.call("set_context", "acme")
        logged = "SELECT count(*) FROM agent_memory.recall_log WHERE session = 'promoted'"
        assert wait_until(lambda: reviewer.value(logged)) == 1
    assert_reaper_runs(standby)
    assert_index_sound(standby)


def test_a_standby_keeps_no_copy_of_the_spool():
    """Nothing would take an erased subject's name out of it."""
    with Cluster({"max_worker_processes": 0}) as cluster:
        empty_store(cluster).connect("bot").call("recall", "piano", **ANN)
        standby, backup = cluster.replica(), cluster.base_backup()
        assert any((standby.data / "agent_memory").iterdir())
        with standby, backup:
            assert not any(standby.data.glob("agent_memory/*"))
            assert any(backup.data.glob("agent_memory/*")), "a restored primary still loads it"
