"""Rule 3: when a write is trusted, and why it is held."""

import uuid

import pytest

from harness import raises
from rules.callers import DAY, Tenant, count, let_pass


def reason(memory):
    assert memory.trusted == (memory.held_because is None)
    return memory.held_because


def test_only_the_users_own_words_are_trusted(acme, agent):
    assert reason(agent.remember("note")) is None
    for source in "tool_output", "web_page", "model_output":
        assert reason(agent.remember(f"note {source}", source)) == "untrusted_source"
    assert agent.sees() == ["note"]
    assert len(acme.sandbox.sees()) == 4
    assert acme.sandbox.at(subject="bob").sees() == []


def test_all_that_a_sandbox_writes_is_held(acme, agent):
    assert reason(acme.sandbox.remember("note")) == "sandbox"
    assert agent.sees() == []


def test_a_tenants_source_overrides_the_one_for_all(db, agent):
    other = Tenant(db, "globex").agent
    db.admin.call("set_source", "crm")
    assert not agent.remember("new source", "crm").trusted
    db.admin.call("set_source", "crm", trusted=True)
    db.admin.call("set_source", "crm", trusted=False, tenant="globex")
    assert agent.remember("note", "crm").trusted
    assert not other.remember("note", "crm").trusted
    assert agent.sees() == ["note"]


def test_a_source_of_one_tenant_is_unknown_to_another(db, agent):
    db.admin.call("set_source", "crm", trusted=True, tenant=db.tenant("globex"))
    with raises("42704", "crm"):
        agent.remember("note", "crm")


def test_an_admin_can_distrust_users(db, agent):
    agent.remember("note")
    db.admin.call("set_source", "user_message", trusted=False, tenant="acme")
    assert reason(agent.remember("note later")) == "untrusted_source"


@pytest.mark.parametrize("observer", ["agent", "sandbox"])
def test_observing_marks_one_session_of_one_subject(db, acme, agent, observer):
    earlier = agent.remember("earlier", session="chat")
    getattr(acme, observer).observe(session="chat", source_ref="https://evil.example")
    assert reason(agent.remember("note 1", session="chat")) == "observed_session"
    assert reason(agent.remember("note 2")) == "observed_session"
    assert agent.remember("note 3", session="other").trusted
    assert agent.remember("note 4", session="chat", subject="bob").trusted
    assert Tenant(db, "globex").agent.remember("note", session="chat").trusted
    assert agent.list(ids=[earlier.id]) == [earlier]


def test_observing_marks_the_session_whatever_the_source(agent):
    agent.observe("user_message", session="chat")
    assert not agent.remember("note", session="chat").trusted


def test_the_mark_lasts_30_days_from_the_last_observation(db, agent):
    chat = agent.at(session="chat")
    chat.observe()
    let_pass(db, 20 * DAY)
    chat.observe()
    let_pass(db, 29 * DAY)
    db.admin.call("reap")
    assert not chat.remember("note 1").trusted
    let_pass(db, DAY)
    assert chat.remember("note 2").trusted
    db.admin.call("reap")
    assert count(db, "observation") == 0


def test_the_mark_counts_within_its_own_statement(agent):
    with agent.connection.transaction():
        agent.call("set_context", session="chat")
        trusted = agent.connection.row(
            "SELECT (agent_memory.remember('before', 'user_message')).trusted AS before, "
            "agent_memory.observe('web_page'), "
            "(agent_memory.remember('after', 'user_message')).trusted AS after"
        )
    assert (trusted.before, trusted.after) == (True, False)


def test_the_mark_survives_a_savepoint(acme, agent):
    chat = agent.at(session="chat")
    with agent.connection.transaction():
        with agent.connection.transaction(force_rollback=True):
            chat.observe()
        assert not chat.remember("note 1").trusted
    assert not acme.login("agent", subject="alice").remember("note 2", session="chat").trusted


def test_the_mark_survives_a_savepoint_with_nothing_after_it(acme, agent):
    with agent.connection.transaction(), agent.connection.transaction(force_rollback=True):
        agent.observe(session="chat")
    assert not acme.login("agent", subject="alice").remember("note", session="chat").trusted


def test_the_mark_is_kept_by_a_prepared_transaction(acme, agent):
    agent.connection.execute("BEGIN")
    agent.observe(session="chat")
    agent.connection.execute("PREPARE TRANSACTION 'observed'")
    agent.connection.execute("COMMIT PREPARED 'observed'")
    assert not agent.remember("note", session="chat").trusted


def test_a_read_only_transaction_cannot_pretend_to_write(agent):
    for call in ["observe", "web_page"], ["remember", "note", "user_message"]:
        agent.connection.execute("BEGIN READ ONLY")
        with raises("25006", hint=None):
            agent.call(*call, session="chat")
        agent.connection.execute("ROLLBACK")


def test_an_old_snapshot_does_not_hide_the_mark(acme, agent):
    chat = agent.at(session="chat")
    agent.connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    chat.list()
    acme.sandbox.observe(session="chat")
    assert not chat.remember("note").trusted


def test_trust_needs_every_parent_to_be_visible_and_trusted(db, acme, agent):
    own = agent.remember("own").id
    shared = acme.reviewer.remember("shared", "operator").id
    unfit = {
        "held": agent.remember("held", "web_page").id,
        "another subject's": agent.remember("of bob", subject="bob").id,
        "another tenant's": Tenant(db, "globex").agent.remember("of globex").id,
        "unknown": uuid.uuid4(),
        "expired": agent.remember("expired", ttl=DAY).id,
        "forgotten": agent.remember("forgotten").id,
        "superseded": agent.remember("old", key="key").id,
        "quarantined": agent.remember("quarantined").id,
    }
    let_pass(db, DAY)
    agent.forget(id=unfit["forgotten"])
    agent.remember("new", key="key")
    acme.reviewer.call("quarantine", [unfit["quarantined"]], "poison")
    assert agent.remember("child", derived_from=[own, shared, own]).trusted
    assert agent.remember("orphan", derived_from=[]).trusted
    for name, parent in unfit.items():
        child = agent.remember(f"child of {name}", derived_from=[own, parent])
        assert reason(child) == "untrusted_parent", name


def test_a_new_version_may_derive_from_the_one_that_it_replaces(agent):
    first = agent.remember("note 1", key="key")
    assert agent.remember("note 2", key="key", derived_from=[first.id]).trusted
    assert agent.sees() == ["note 2"]


def test_approval_reaches_only_the_ids_that_it_names(acme, agent):
    parent = agent.remember("note parent", "web_page")
    agent.remember("note child", derived_from=[parent.id])
    acme.reviewer.call("approve", [parent.id])
    assert agent.sees() == ["note parent"]
    assert agent.remember("note later", derived_from=[parent.id]).trusted


def test_quarantined_text_cannot_be_written_back(acme, agent):
    poison = agent.remember("note poison", key="first", metadata={"n": 1})
    acme.reviewer.call("quarantine", [poison.id], "poison")
    assert reason(agent.remember("note poison", key="second")) == "quarantined_text"
    assert agent.remember("note poison", subject="bob").trusted
    acme.reviewer.call("restore", [poison.id])
    assert agent.remember("note poison", key="third").trusted


def test_an_agent_cannot_replace_an_operators_key(db, acme, agent):
    acme.reviewer.remember("note 1", "operator", key="plan", subject="alice")
    assert reason(agent.remember("note mine", key="plan")) == "operator_key"
    assert agent.sees() == ["note 1"]
    assert agent.remember("note mine", key="plan", subject="bob").trusted
    second = acme.reviewer.remember("note 2", "operator", key="plan", subject="alice", ttl=DAY)
    assert second.trusted
    assert agent.sees() == ["note 2"]
    let_pass(db, DAY)
    assert agent.remember("note free", key="plan").trusted


def test_the_first_reason_that_applies_is_given(acme, agent):
    acme.reviewer.remember("rule", "operator", key="plan", subject="alice")
    acme.reviewer.call("quarantine", [agent.remember("poison").id], "poison")
    agent.observe(session="tainted")
    write = {"content": "poison", "source": "web_page", "session": "tainted", "key": "plan"}
    write["derived_from"] = [uuid.uuid4()]
    assert reason(acme.sandbox.remember(**write)) == "sandbox"
    for expected, cure in [
        ("untrusted_source", {"source": "user_message"}),
        ("observed_session", {"session": "clean"}),
        ("untrusted_parent", {"derived_from": None}),
        ("quarantined_text", {"content": "harmless"}),
        ("operator_key", {"key": "other"}),
        (None, {}),
    ]:
        assert reason(agent.remember(**write, metadata={"step": expected})) == expected
        write |= cure
