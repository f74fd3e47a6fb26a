"""Rule 9, for writes: each is logged, without its content, and the log outlives the memory."""

from harness import wait_until
from rules.callers import DAY, Tenant, let_pass

LOG = "SELECT * FROM agent_memory.write_log ORDER BY at"


def test_a_memorys_whole_life_is_on_record(db, acme, agent):
    chat = agent.at(session="chat")
    memory = chat.remember("note", "web_page", key="key")
    chat.remember("note", "web_page", key="key")
    acme.reviewer.call("approve", [memory.id])
    chat.forget(id=memory.id)
    acme.reviewer.call("restore", [memory.id])
    chat.remember("note later", key="key")
    let_pass(db, 30 * DAY)
    db.admin.call("reap")

    writer, reviewer = agent.connection.info.user, acme.reviewer.connection.info.user
    entries = [entry for entry in acme.audit(LOG) if entry.memory_id == memory.id]
    assert [(entry.action, entry.actor) for entry in entries] == [
        ("remember", writer),
        ("repeat", writer),
        ("approve", reviewer),
        ("forget", writer),
        ("restore", reviewer),
        ("supersede", writer),
        ("expire", db.admin.info.user),
    ]
    assert (entries[0].subject, entries[0].session) == ("alice", "chat")
    assert acme.states() == {}


def test_observing_is_logged(acme, agent):
    agent.observe("tool_output", session="chat")
    (entry,) = acme.audit(LOG)
    assert (entry.action, entry.session, entry.source) == ("observe", "chat", "tool_output")


def test_it_holds_no_content(db, agent):
    for _ in range(2):
        agent.remember("secret text", key="secret key", metadata={"secret": 1})
    agent.forget(key="secret key")
    logged = db.superuser.column("SELECT e::text FROM agent_memory.write_event e")
    assert len(logged) == 3 and "secret" not in " ".join(logged)


def test_it_shows_what_this_tenant_committed(db, acme, agent):
    Tenant(db, "globex").agent.remember("note")
    with agent.connection.transaction(force_rollback=True):
        agent.remember("note")
    assert acme.audit(LOG) == []


def test_reading_costs_no_transaction_id_and_is_recorded(acme, agent):
    memory = agent.remember("note", embedding=[1, 0, 0])
    with agent.connection.transaction(force_rollback=True):
        agent.connection.execute("SET TRANSACTION READ ONLY")
        assert agent.recall("note secret", embedding=[1, 0, 0]) and agent.list()
        assert agent.connection.value("SELECT pg_current_xact_id_if_assigned()") is None
    records = wait_until(lambda: acme.audit("SELECT * FROM agent_memory.recall_log")[1:])
    assert str(memory.id) in str(records) and "secret" not in str(records)
