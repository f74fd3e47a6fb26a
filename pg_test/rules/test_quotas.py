"""A subject's quotas of trusted and of held memories."""

import pytest
from psycopg.errors import ConfigurationLimitExceeded

from harness import raises
from rules.callers import DAY, count, let_pass


@pytest.fixture
def full(db, agent):
    db.admin.call("alter_tenant", "acme", max_trusted=5, max_held=3)
    written = agent.fill(5)
    agent.fill(3, source="web_page")
    db.admin.call("reap")
    return written


def test_a_full_subject_is_refused_and_no_other(db, acme, agent, full):
    for writer, source in (agent, "user_message"), (acme.sandbox, "web_page"):
        with raises("53400", "alice", hint="alter_tenant"):
            writer.remember("note more", source)
    assert count(db) == 8
    assert agent.remember("note", subject="bob").trusted
    assert agent.remember("note 1").id == full[0]


def test_a_flood_of_held_memories_leaves_room_for_trusted_ones(db, agent):
    db.admin.call("alter_tenant", "acme", max_trusted=1, max_held=0)
    with raises("53400"):
        agent.remember("note", "web_page")
    assert agent.remember("note").trusted


def test_a_full_subject_can_replace_a_key(db, agent):
    db.admin.call("alter_tenant", "acme", max_trusted=1)
    for number in range(3):
        agent.remember(f"note {number}", key="key")
    assert agent.sees() == ["note 2"]


def test_expiry_or_a_higher_quota_makes_room(db, agent, full):
    db.admin.call("alter_tenant", "acme", max_held=4)
    agent.remember("note more", "web_page")
    let_pass(db, 30 * DAY)
    db.admin.call("reap")
    assert len(agent.fill(5)) == 5


def test_one_statement_cannot_run_far_past_it(db, agent):
    db.admin.call("alter_tenant", "acme", max_held=100)
    with pytest.raises(ConfigurationLimitExceeded):
        agent.fill(5000, source="web_page")
    assert count(db) == 0
