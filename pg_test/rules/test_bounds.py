"""No use of one subject, key or session fills the disk, and no cost grows with others' rows."""

import pytest

from harness import wait_until
from rules.callers import contents, count


def repeat(caller, times, call):
    caller.connection.execute(
        f"SELECT count(*) FROM generate_series(1, {times}) i, agent_memory.{call}"
    )


def pages(connection, call):
    """Stands in for time, which would be too noisy to assert."""
    explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM agent_memory.{call}"
    plan = connection.value(explain)[0]["Plan"]
    return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]


ALICE = "tenant => 'acme', subject => 'alice'"


@pytest.mark.parametrize(("quota", "kept"), [(10, 100), (None, 1000)])
def test_the_versions_of_a_key_are_bounded_and_the_newest_stay(db, acme, agent, quota, kept):
    db.admin.call("alter_tenant", "acme", max_trusted=quota)
    evidence = agent.remember("evidence", key="k")
    acme.reviewer.call("quarantine", [evidence.id])
    repeat(agent, 1200, f"remember('v' || i, 'user_message', key => 'k', {ALICE})")
    db.admin.call("reap")
    assert count(db) == kept + 2
    assert contents(agent.list(key="k", versions=True, k=2)) == ["v1200", "v1199"]


def test_writing_and_forgetting_is_bounded(db, agent):
    db.admin.call("alter_tenant", "acme", max_trusted=300)
    for _ in range(3):
        repeat(
            agent, 150, f"remember('v' || i, 'user_message', {ALICE}) m, agent_memory.forget(m.id)"
        )
        db.admin.call("reap")
    assert count(db) == 300


def test_writes_under_a_quarantine_are_bounded_and_expire(db, acme, agent):
    poison = agent.remember("poison")
    acme.reviewer.call("quarantine", [poison.id])
    derived = f"derived_from => '{{{poison.id}}}'"
    repeat(agent, 1100, f"remember('v' || i, 'user_message', {derived}, {ALICE})")
    db.admin.call("reap")
    assert count(db) == 1001
    db.superuser.execute("UPDATE agent_memory.memory_row SET expires_at = now()")
    db.admin.call("reap")
    assert acme.states() == {"poison": "quarantined"}


def test_observing_one_session_again_stores_nothing_more(db, agent):
    for number in range(200):
        agent.observe(session="chat", source_ref=f"page {number}")
    assert (count(db, "observation"), count(db, "write_event")) == (1, 1)


def test_a_large_filter_is_recorded_by_its_size(acme, agent):
    agent.list(filter={"text": "x" * 200_000})
    agent.list(filter={"text": "x"})
    recorded = acme.audit("SELECT filter FROM agent_memory.recall_log ORDER BY id")
    assert recorded == [({"$omitted": 200_011},), ({"text": "x"},)]


def test_an_old_snapshot_does_not_slow_recall_down(db, agent):
    for number in range(20):
        agent.remember(f"note {number}", key=f"key {number}")
    recall = f"recall('note', {ALICE})"
    before = min(pages(agent.connection, recall) for _ in range(3))
    dump = db.connect()
    dump.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM pg_class LIMIT 1")
    for number in range(1500):
        agent.remember(f"note {number} again", key=f"key {number % 20}")
    wait_until(lambda: pages(agent.connection, recall) <= 3 * before)
    assert len(agent.sees()) == 20 and db.admin.call("verify_index", "acme") == []


@pytest.mark.parametrize("analyzed", [False, True])
def test_erasing_a_subject_reads_no_more_in_a_large_tenant(db, acme, agent, analyzed):
    def erase_one():
        agent.at(session="chat").say("hello", {"role": "tool", "content": "page"})
        agent.recall("hello")
        db.admin.call("reap")
        return pages(acme.reviewer.connection, "erase_subject('alice', 'acme')")

    small = min(erase_one(), erase_one())
    bob = "tenant => 'acme', subject => 'bob', session => 'chat'"
    said = "jsonb_build_array(jsonb_build_object('role', 'user', 'content', 'note ' || i))"
    repeat(agent, 10_000, f"remember_messages({said}, {bob})")
    repeat(agent, 10_000, f"list(k => 1 + i % 2, {bob})")
    if analyzed:
        db.admin.call("reap")
        db.superuser.execute("ANALYZE")
    assert min(erase_one(), erase_one()) <= small + 100


def test_the_planners_statistics_hold_no_name_or_text(db, agent):
    for number in range(30):
        agent.remember(
            "secret text", key=f"secret {number % 2}", session="secret", subject="secret"
        )
        agent.observe(subject="secret", session=f"secret {number % 3}", source_ref="secret")
        agent.list(subject="secret", filter={"secret": 1})
    db.admin.call("reap")
    db.superuser.execute("ANALYZE")
    statistics = db.superuser.column("SELECT s::text FROM pg_stats s WHERE schemaname ~ 'agent'")
    assert statistics and not any("secret" in column for column in statistics)


def test_a_commit_is_left_little_to_index(db, agent):
    with agent.connection.transaction():
        repeat(agent, 40, f"remember(repeat('word' || i || ' ', 8000), 'user_message', {ALICE})")
        inserted = "SELECT pg_stat_get_xact_tuples_inserted('agent_memory.index_segment'::regclass)"
        assert agent.connection.value(inserted) >= 7
    assert len(agent.recall("word1 word40")) == 2
