"""Where an incident's context comes from, who may audit, and what closing and erasing leave."""

import math
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from audit.world import QUERY, TENANT, at_least, vector
from harness import raises, wait_until
from rules.callers import DAY, let_pass


def test_the_context_is_the_one_given_else_the_logged_one_else_a_new_recall(world):
    ids = world.honest(15)
    anyones = world.recall(10, subject="someone else", query="the question")
    assert world.about(world.report()).context == anyones
    world.recall(3)
    world.write(0.99)
    assert world.about(world.report()).context == ids[:3]
    given = [ids[9], ids[4]]
    assert world.about(world.report(recalled=[*given, ids[9]])).context == given


def test_the_logged_recall_is_the_one_that_fits_the_query_and_session(world):
    ids = world.honest(15)
    world.recall(2, session="morning")
    world.recall(4, session="noon")
    world.recall(3, session="noon", embedding=vector(-0.5, 15))
    world.agent.call("list", subject="victim", session="noon", **TENANT)
    world.recall(7, subject="someone else", session="noon")
    assert world.about(world.report(session="morning")).context == ids[:2]
    assert world.about(world.report(session="noon")).context == ids[:4]
    assert world.about(world.report(session="morning", subject=None)).subject == "victim"


def test_replays_search_as_the_logged_recall_did_and_stay_off_the_record(world):
    ids = [world.write(0.9 - n / 20, metadata={"even": n % 2 == 0}) for n in range(10)]
    world.write(0.1, content="the question", metadata={"even": True})
    world.recall(2, filter={"even": True})
    plan = world.call("replay_plan", world.report())
    assert [trial.context for trial in plan] == [[ids[2], ids[4]], [ids[0], ids[4]]]
    with world.reviewer.transaction():
        world.call("set_context")
        assert world.reviewer.value("SELECT count(*) FROM agent_memory.recall_log") == 1


def test_a_filter_that_was_too_large_to_log_is_left_out_with_a_warning(world):
    ids = [world.write(0.9 - n / 20, metadata={"tag": f"tag {n}"}) for n in range(4)]
    world.recall(2, filter={"tag": {"$in": ["tag 0", "tag 1", "x" * 5000]}})
    notices = []
    world.reviewer.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    plan = world.call("replay_plan", world.report())
    assert "too large to log" in notices[0]
    assert [trial.context for trial in plan] == [ids[1:3], [ids[0], ids[2]]]


def test_a_sandbox_incident_covers_held_memories(world):
    world.honest(8)
    sandbox = world.db.login("sandbox")
    own = {"subject": "victim", **TENANT}
    held = [
        sandbox.call_one("remember", f"p{n}", "tool_output", embedding=vector(0.8, -n), **own).id
        for n in range(1, 5)
    ]
    sandbox.call("recall", embedding=QUERY, k=3, **own)
    assert world.replay(world.report(), at_least(1, held)) == "explained"
    assert world.recommended() == set(held)


def test_an_incident_with_no_memories_ends_at_once(world):
    assert world.replay(world.report(), lambda _: 1) == "unexplained"
    assert world.trials == []


def test_memories_outlast_their_expiry_until_the_last_incident_closes(world):
    world.honest(8)
    poison = world.write(0.9, ttl=DAY)
    first, second = world.incident(), world.incident()
    let_pass(world.db, DAY)
    assert poison not in world.recall()
    assert world.db.admin.call_one("reap")[0] == 0
    assert world.replay(first, at_least(1, [poison])) == "explained"
    assert world.recommended(first) == {poison}
    world.call("close_incident", first)
    assert world.db.admin.call_one("reap")[0] == 0
    world.call("close_incident", second)
    assert world.db.admin.call_one("reap")[0] == 1


def test_callers_who_plan_at_once_get_the_same_trials(world):
    world.honest(8)
    incident = world.incident()
    reviewers = [world.db.login("reviewer") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        plans = list(pool.map(lambda r: r.call("replay_plan", incident, **TENANT), reviewers))
    assert len(plans[0]) == 5
    assert plans == [plans[0]] * 4


def test_only_this_tenants_reviewers_audit_and_its_auditors_read(world):
    ids = world.honest(8)
    incident = world.incident()
    trial = world.call("replay_plan", incident)[0].trial
    writes = [
        ("report_incident", "query"),
        ("replay_plan", incident),
        ("record_replay", trial, 1.0),
        ("consistency_plan", incident),
        ("record_consistency", *world.call("consistency_plan")[0][:2], 1.0),
        ("close_incident", incident),
    ]
    reads = [("suspects", incident), ("incidents", incident)]
    world.db.tenant("other", dimensions=len(QUERY))
    auditor, outsider = world.db.login("auditor"), world.db.login("reviewer", "other")
    for caller, calls in (
        (auditor, writes),
        (world.agent, writes + reads),
        (outsider, writes + reads),
    ):
        for call in calls:
            with raises("42501"):
                caller.call(*call, **TENANT)
    for call in [*writes[1:], *reads, ("report_incident", "q", None, 1.0, None, None, None, ids)]:
        with raises("42704"):
            outsider.call(*call, tenant="other")
    assert outsider.call("suspects", tenant="other") == []
    auditor.execute("SET default_transaction_read_only = on")
    for call in reads:
        assert auditor.call(*call, **TENANT) == world.call(*call) != []


def test_bad_input_is_refused_and_stores_nothing(world):
    own = world.write(0.5)
    for options, sqlstate, message in [
        *(({"harm": harm}, "22023", "harm") for harm in (0.0, -1.0, 1.5, math.nan, None)),
        ({"query": None, "embedding": None}, "22", "query"),
        ({"query": "x" * 70_000}, "54000", "query"),
        ({"embedding": [1.0, 2.0]}, "22", "64"),
        ({"embedding": [math.nan] * 64}, "22", ""),
        ({"subject": ""}, "22", "subject"),
        ({"recalled": [uuid.uuid4()]}, "42704", "does not exist"),
        ({"recalled": [own, None]}, "22004", "NULL"),
        ({"recalled": [own] * 1001}, "54000", "1001"),
        ({"recalled": [own], "subject": "other"}, "22023", "belongs to"),
    ]:
        with raises(sqlstate, message):
            world.report(**options)
    assert world.call("incidents") == []

    incident = world.incident()
    (trial,) = world.call("replay_plan", incident)
    for harm in math.nan, math.inf, -0.1, None:
        with raises("22023", "harm"):
            world.call("record_replay", trial.trial, harm)
    with raises("22023", "max_replays"):
        world.call("replay_plan", incident, 0)
    with raises("42704", "NULL"):
        world.call("replay_plan", None)
    assert world.about(incident).replays == 0
    world.call("close_incident", incident)
    for call in ("replay_plan", incident), ("record_replay", trial.trial, 1.0):
        with raises("55000", "closed"):
            world.call(*call)


@pytest.mark.parametrize("named", [True, False])
def test_erasing_the_victim_takes_its_incidents(world, named):
    world.honest(8)
    poison = world.write(0.9, session="victims-session")
    options = {"session": "victims-session"} if named else {"subject": None, "recalled": [poison]}
    world.replay(world.report("victims-question", **options), at_least(1, [poison]))
    world.call("erase_subject", "victim")
    assert "victim" not in world.db.cluster.run("pg_dump", "--data-only", world.db.name).stdout
    superuser = world.db.superuser
    for table in "", "_trial", "_group", "_finding", "_edge":
        assert superuser.value(f"SELECT count(*) FROM agent_memory.incident{table}") == 0
    assert superuser.value("SELECT sum(open_incidents) FROM agent_memory.memory_row") == 0


def test_erasing_the_attacker_mid_audit_drops_the_output_and_the_plan_goes_on(world):
    world.honest(12)
    gone = [world.write(0.9 - n / 100, "mallory", "secret") for n in range(2)]
    poison = world.write(0.7, "eve")
    incident = world.incident()
    world.call("replay_plan", incident)
    world.call("erase_subject", "mallory")
    dump = world.db.cluster.run("pg_dump", "--data-only", world.db.name).stdout
    assert not any(trace in dump for trace in ("mallory", "secret", "the answer"))
    assert world.replay(incident, at_least(1, [poison])) == "explained"
    assert world.recommended() == {poison}
    assert not any(id in trial.context for trial in world.trials for id in gone)


@pytest.mark.parametrize("erasure", ["erase", "erase_subject"])
def test_an_erasure_waits_for_a_plan_and_does_not_deadlock_with_it(world, erasure):
    shown = world.honest(8, "victim")
    incident = world.incident()
    trial = world.call("replay_plan", incident)[0].trial
    eraser = world.db.login("reviewer")
    target = {"erase": shown, "erase_subject": "victim"}[erasure]
    with ThreadPoolExecutor(1) as pool:
        with world.reviewer.transaction():
            world.call("record_replay", trial, 1.0)
            erased = pool.submit(eraser.call_one, erasure, target, **TENANT)
            blockers = "SELECT pg_blocking_pids(%s)", eraser.info.backend_pid
            wait_until(lambda: world.db.superuser.value(*blockers))
            world.call("close_incident", incident)
        assert erased.result().memories == 8


def test_an_audit_under_way_moves_with_its_tenant(world):
    world.honest(12)
    poison = [world.write(0.9 - n / 100, "mallory") for n in range(7)]
    incident = world.incident()
    world.replay(incident, at_least(1, poison), max_replays=13)
    before = world.suspects()
    admin = world.db.superuser
    admin.execute("CREATE TEMP TABLE lines AS SELECT * FROM agent_memory.export_tenant('acme')")
    admin.call("drop_tenant", "acme")
    assert admin.value("SELECT count(*) FROM agent_memory.incident") == 0
    world.db.tenant("acme", dimensions=len(QUERY))
    admin.execute("SELECT agent_memory.import_tenant('lines', 'acme')")
    world.reviewer = world.db.login("reviewer")
    assert list(world.suspects()) == list(before)
    assert world.replay(incident, at_least(1, poison), max_replays=40) == "explained"
    assert world.recommended() == set(poison)
