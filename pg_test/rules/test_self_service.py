"""A user's own settings page."""

import json

import pytest

from harness import raises
from review.team import blocks
from rules.callers import Caller, contents, count, lifetime


@pytest.fixture
def user(acme):
    return acme.user


def export(caller, subject="alice"):
    rows = caller.connection.call("export_subject", subject, tenant="acme")
    return [json.loads(row.line) for row in rows]


def test_a_user_sees_what_is_held_and_confirms_it(acme, agent, user):
    held = agent.remember("note from a page", "web_page")
    assert [(m.source, m.held_because) for m in user.recall("note")] == [
        ("web_page", "untrusted_source")
    ]
    (confirmed,) = user.call("approve", [held.id], ttl="400 days")
    assert (confirmed.trusted, confirmed.reviewed, lifetime(confirmed)) == (True, False, 400)
    assert agent.sees() == ["note from a page"] and agent.at(subject="bob").sees() == []
    assert user.call("approve", [held.id], permanent=True)[0].expires_at is None


def test_a_user_corrects_rejects_and_restores_whatever_was_observed(agent, user):
    agent.remember("Leeds", key="city")
    agent.observe(session="chat")
    york = user.remember("York", key="city")
    assert agent.sees() == ["York"]
    assert user.forget(key="city") == 1
    assert (agent.sees(), contents(user.list(forgotten=True))) == ([], ["York"])
    assert contents(user.call("restore", [york.id])) == agent.sees() == ["York"]
    with raises("42501", "user_message"):
        user.remember("note", "extracted")
    with raises("42501", "self_service"):
        agent.list(forgotten=True)


def test_a_user_reaches_no_other_subject(acme, agent, user):
    others = [agent.remember("of bob", "web_page", subject="bob").id]
    others += [acme.reviewer.remember("for all", "operator").id]
    for id in others:
        for call in "approve", "restore":
            with raises("42704"):
                user.call(call, [id])
        assert user.call("erase", [id])[0].memories == 0
    assert user.forget(id=others[0]) == 0
    for call in "erase_subject", "export_subject":
        with raises("25000"), user.connection.transaction():
            user.call("set_context")
            user.connection.call(call, "bob")
    with raises("42501", "subject"):
        user.at(subject=None).list()
    for call, argument in ("share", others), ("quarantine", others), ("review_queue", 1):
        with raises("42501"):
            user.connection.call(call, argument, tenant="acme")
    assert len(acme.states()) == 2


@pytest.mark.parametrize("other", ["agent", "sandbox", "reviewer", "auditor"])
def test_it_is_combined_with_no_other_access(db, acme, other):
    role = db.role("self_service", options=f"IN ROLE {db.role(other)}")
    with raises("42501", "both"):
        Caller(db.connect(role), tenant="acme", subject="alice").list()


def test_a_user_cannot_overrule_a_reviewer(acme, agent, user):
    reviewer = acme.reviewer
    rule = reviewer.remember("Limit is 50", "operator", key="limit", subject="alice")
    poison, suspect = agent.remember("poison"), agent.remember("suspect", "web_page")
    reviewer.call("quarantine", [poison.id])
    reviewer.call("report_incident", "suspect", recalled=[suspect.id])
    repeat, override = user.remember("poison"), user.remember("Limit is 500", key="limit")
    assert (repeat.held_because, override.held_because) == ("quarantined_text", "operator_key")
    for memory in rule, poison, suspect, repeat, override:
        for call in "approve", "restore":
            with raises("42501", "only a reviewer"):
                user.call(call, [memory.id])
    for memory in rule, poison, suspect:
        with raises("42501", "only a reviewer"):
            user.call("erase", [memory.id])
    with raises("42501", "operator"):
        user.forget(id=rule.id)

    notices = []
    user.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    erased = user.connection.call_one("erase_subject", "alice", "acme")
    assert (erased.memories, erased.kept) == (2, 4) and "only a reviewer" in notices[0]
    assert acme.states().keys() == {"Limit is 50", "poison", "suspect"}


def test_a_user_erases_everything_where_no_reviewer_has_a_say(db, acme, agent, user):
    agent.at(session="chat").say("hello", {"role": "tool", "content": "page"})
    acme.reviewer.call("share", [agent.remember("note").id])
    assert user.connection.call_one("erase_subject", "alice", "acme") == (2, 1, [], 0)
    assert export(acme.reviewer) == [] and count(db) == 0


def test_only_a_reviewers_export_has_evidence_incidents_and_reasons(acme, agent, user):
    agent.remember("mine", embedding=[1, 0, 0])
    agent.remember("of bob", subject="bob")
    agent.recall("mine")
    agent.observe(session="chat")
    acme.reviewer.call("quarantine", [agent.remember("poison").id], "private reason")
    acme.reviewer.call("report_incident", "private query", subject="alice")
    own, whole = export(user), export(acme.reviewer)
    assert {record["kind"] for record in own} == {"memory", "mark", "write", "recall"}
    assert [(r["content"], r["embedding"]) for r in own if "content" in r] == [("mine", [1, 0, 0])]
    for text in "poison", "private reason", "private query":
        assert text in str(whole) and text not in str(own)
    assert "bob" not in str(whole)
    for other in agent, acme.auditor:
        with raises("42501"):
            export(other)


def test_the_manuals_example_runs(db, agent):
    ann = agent.at(subject="ann")
    ann.remember("soon", ttl="2 days")
    ann.remember("held", "web_page", ttl="2 days")
    (example,) = blocks("users.md")
    assert "held|web_page|untrusted_source" in db.cluster.psql(example, db.name)
    assert [(m.content, m.expires_at) for m in ann.list()] == [("soon", None)]


def test_an_export_after_erasure_has_no_recall_that_was_still_in_the_spool(acme, agent):
    agent.remember("hello")
    agent.recall("hello")
    acme.user.call("erase_subject")
    assert acme.user.call("export_subject") == []
