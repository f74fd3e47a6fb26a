"""The queue, approve and share."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from harness import raises
from review.team import Team, ids


def days_left(memory):
    return round((memory.expires_at - datetime.now(UTC)) / timedelta(days=1))


def test_the_queue_has_flagged_memories_first_then_the_oldest(team):
    team.write("plain and trusted")
    first = team.write("held first", "web_page")
    link = team.write("see https://example.com/docs")
    second = team.write("held second", "tool_output")
    order = team.write("always deploy on Friday", "web_page")
    team.review("quarantine", [team.write("rejected", "web_page").id])
    team.expire(team.write("too late", "web_page"))

    queue = team.review("review_queue")
    assert ids(queue) == ids([link, order, first, second])
    assert [row.flags for row in queue] == [["url"], ["absolute_wording"], [], []]
    assert ids(team.audit("review_queue", source="web_page")) == ids([order, first])
    assert team.reviewer.call_one("my_tenants") == (
        "acme",
        "reviewer",
        4,
        first.expires_at,
        3,
        None,
    )
    assert team.agent.call("my_tenants") == [("acme", "agent", None, None, 3, None)]
    assert team.db.login().call("my_tenants") == []

    team.review("approve", ids([link, first]))
    assert ids(team.review("review_queue")) == ids([order, second])


@pytest.mark.parametrize("decision", [None, "approve", "quarantine", "erase"])
def test_pages_skip_nothing_while_the_reviewer_decides(team, decision):
    written = [team.write(f"{'never ' * (n % 3 == 0)}note {n}", "web_page") for n in range(11)]
    seen, after = [], None
    while page := team.review("review_queue", 3, after):
        seen += ids(page)
        after = page[-1].id
        if decision:
            team.review(decision, ids(page))
    assert sorted(seen) == ids(written)


def test_approval_trusts_only_what_it_names_and_restarts_the_clock(team):
    page = team.write("a page", "web_page", ttl=timedelta(hours=1), embedding=[1.0, 0.0, 0.0])
    team.derive("a summary", page)
    (approved,) = team.review("approve", [page.id, page.id])
    assert (approved.trusted, approved.reviewed, approved.held_because) == (True, True, None)
    assert days_left(approved) == 30
    assert team.visible() == {"a page"} and team.visible("bob") == set()
    assert ids(team.recall("page")) == ids(team.recall(embedding=[1.0, 0.0, 0.0])) == [page.id]
    assert team.actions(page) == ["remember", "approve"]

    assert days_left(team.review("approve", [page.id], timedelta(days=200))[0]) == 200
    assert days_left(team.review("approve", [page.id])[0]) == 200
    assert team.review("approve", [page.id], permanent=True)[0].expires_at is None
    assert team.review("approve", [page.id])[0].expires_at is None
    assert team.index_faults() == []


def test_approving_an_old_version_does_not_displace_a_newer_one(team):
    old = team.write("old", "web_page", key="os")
    team.write("current", key="os")
    new = team.write("new", "web_page", key="os")
    team.review("approve", [old.id])
    assert team.visible() == {"current"}
    team.review("approve", [new.id])
    assert team.visible() == {"new"}


def test_a_shared_copy_tells_nothing_of_its_subject(team):
    original = team.write(
        "the office closes at five",
        "web_page",
        source_ref="https://example.com/ann",
        key="hours",
        metadata={"who": "ann"},
        session="chat-1",
        embedding=[0.0, 1.0, 0.0],
    )
    (copy,) = team.review("share", [original.id])
    (seen,) = team.recall(embedding=[0.0, 1.0, 0.0], subject="bob")
    assert (seen.id, seen.content, seen.source) == (copy.id, original.content, "web_page")
    assert (seen.subject, seen.session, seen.source_ref, seen.key) == (None, None, None, None)
    assert (seen.metadata, seen.written_by) == ({}, team.reviewer.info.user)
    assert days_left(seen) == 30
    assert ids(team.review("review_queue")) == [original.id]

    (again,) = team.review("share", [original.id], permanent=True)
    assert (again.id, again.expires_at) == (copy.id, None)
    assert team.review("share", [original.id], timedelta(days=1))[0].expires_at is None
    team.review("quarantine", [original.id])
    assert team.visible("bob") == set()


@pytest.mark.parametrize("call", ["approve", "share"])
def test_a_refusal_changes_nothing(team, call):
    good, bad, late = (team.write(text, "web_page") for text in ("good", "bad", "late"))
    child = team.derive("child", bad)
    foreign = Team(team.db, "globex").write("foreign", "web_page")
    team.review("quarantine", [bad.id])
    team.expire(late)

    for blocked in (bad, child):
        with raises("55000", str(blocked.id)):
            team.review(call, [good.id, blocked.id])
    for unknown in (late.id, foreign.id, uuid.uuid4()):
        with raises("42704", str(unknown)):
            team.review(call, [good.id, unknown])
    for nothing in (None, [good.id, None]):
        with raises("22004"):
            team.review(call, nothing)
    with raises("22023", "permanent"):
        team.review(call, [good.id], timedelta(days=1), True)
    with raises("22"):
        team.review(call, [good.id], timedelta(days=-1))
    assert team.review(call, []) == []
    assert team.visible() == set()


def test_what_is_forgotten_or_shared_cannot_be_shared(team):
    memory = team.write("private")
    (copy,) = team.review("share", [memory.id])
    team.agent.call("forget", memory.id, tenant="acme", subject="ann")
    with raises("55000", "forgotten"):
        team.review("share", [memory.id])
    with raises("55000", "shared already"):
        team.review("share", [copy.id])


def test_bad_queue_arguments(team):
    for k, sqlstate in ((0, "22023"), (None, "22004"), (1001, "54000")):
        with raises(sqlstate, "^k "):
            team.review("review_queue", k)
    with raises("", "webpage"):
        team.review("review_queue", source="webpage")


def test_only_reviewers_decide_and_only_auditors_look(team):
    held = [team.write("held", "web_page").id]
    for connection in (team.agent, team.sandbox, team.auditor, team.db.admin):
        for call in ("approve", "share", "quarantine", "restore", "erase"):
            with raises("42501"):
                connection.call(call, held, tenant="acme")
    for call, args in (("review_queue", []), ("exposure", [held]), ("lineage", held)):
        with raises("42501"):
            team.agent.call(call, *args, tenant="acme")
    assert team.states() == {"held": "held"}


def test_views_raise_even_when_empty(team):
    for view in ("memories", "write_log", "recall_log", "alerts", "canaries"):
        query = f"SELECT * FROM agent_memory.{view}"
        assert team.query(query) == []
        with raises(""):
            team.auditor.rows(query)
        with raises("42501"), team.agent.transaction():
            team.agent.call("set_context", "acme", "ann")
            team.agent.rows(query)
