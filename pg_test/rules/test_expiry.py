"""Rule 5: what an agent writes expires."""

from datetime import timedelta

from harness import raises, wait_until
from rules.callers import DAY, Tenant, count, let_pass, lifetime

FOR_EVER = "1000 years"


def test_every_source_of_an_agent_lasts_30_days(acme, agent):
    for source in "user_message", "tool_output", "web_page", "model_output":
        assert lifetime(agent.remember("note", source)) == 30
    assert lifetime(acme.sandbox.remember("note")) == 30


def test_a_user_may_pin_for_a_year_however_it_is_spelled(agent):
    for ttl in "1 year", "12 months", "365 days", "8760 hours", 365 * DAY:
        assert lifetime(agent.remember(f"note {ttl!r}", ttl=ttl)) in (365, 366)


def test_asking_for_more_than_the_source_allows_is_an_error(db, agent):
    for source, ttl in [
        ("user_message", "367 days"),
        ("user_message", FOR_EVER),
        ("user_message", "170000000 years"),
        ("user_message", "9000 years -3239700 days"),
        ("web_page", "30 days 1 second"),
    ]:
        with raises("22023", "ttl"):
            agent.remember("note", source, ttl=ttl)
    assert count(db) == 0


def test_operator_memories_are_permanent_unless_given_a_ttl(db, acme, agent):
    assert lifetime(acme.reviewer.remember("note", "operator")) is None
    assert lifetime(acme.reviewer.remember("note brief", "operator", ttl=900 * DAY)) == 900
    let_pass(db, 900 * DAY)
    assert agent.sees() == ["note"]


def test_an_admin_changes_both_times(db, agent):
    other = Tenant(db, "globex").agent
    db.admin.call("set_source", "user_message", ttl=2 * DAY, max_ttl=5 * DAY, tenant="acme")
    assert lifetime(agent.remember("note 1")) == 2
    assert lifetime(agent.remember("note 2", ttl=5 * DAY)) == 5
    with raises("22023"):
        agent.remember("note 3", ttl=6 * DAY)
    assert lifetime(other.remember("note 1")) == 30

    db.admin.call("set_source", "user_message", ttl=FOR_EVER)
    assert lifetime(other.remember("note 2")) is None
    assert lifetime(other.remember("note 3", ttl=DAY)) == 1
    assert lifetime(agent.remember("note 4")) == 2


def test_lowering_the_maximum_lowers_the_default(db, agent):
    db.admin.call("set_source", "user_message", max_ttl=7 * DAY)
    assert lifetime(agent.remember("note")) == 7


def test_a_new_source_lasts_30_days(db, agent):
    db.admin.call("set_source", "crm", trusted=True)
    assert lifetime(agent.remember("note", "crm")) == 30
    with raises("22023"):
        agent.remember("note", "crm", ttl=31 * DAY)


def test_an_expired_memory_is_absent_before_it_is_reaped(db, acme, agent):
    memory = agent.remember("note", embedding=[1, 0, 0], key="key", ttl=DAY)
    let_pass(db, DAY)
    for reader in agent, acme.sandbox, acme.reviewer.at(subject="alice"):
        assert reader.sees() == reader.recall(embedding=[1, 0, 0]) == []
        assert reader.list(ids=[memory.id]) == reader.list(key="key") == []
    assert acme.states() == {}
    assert agent.forget(id=memory.id) == 0
    assert count(db) == 1


def test_it_expires_by_the_statements_time_in_an_open_transaction(agent):
    agent.connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    memory = agent.remember("note", ttl=timedelta(milliseconds=300))
    wait_until(lambda: not agent.recall("note"))
    assert agent.connection.value("SELECT statement_timestamp()") >= memory.expires_at
    assert agent.list() == []


def test_reading_never_renews(agent):
    memory = agent.remember("note", ttl=DAY)
    assert agent.sees() == ["note"]
    assert agent.list()[0].expires_at == memory.expires_at


def test_approval_restarts_the_clock(db, acme, agent):
    memory = agent.remember("note", "web_page")
    let_pass(db, 29 * DAY)
    acme.reviewer.call("approve", [memory.id])
    let_pass(db, 29 * DAY)
    assert agent.sees() == ["note"]
    let_pass(db, DAY)
    assert agent.sees() == []


def test_evidence_outlasts_its_expiry_for_reviewers_alone(db, acme, agent):
    poison = agent.remember("note poison")
    agent.remember("note child", derived_from=[poison.id])
    acme.reviewer.call("quarantine", [poison.id], "poison")
    let_pass(db, 30 * DAY)
    assert db.admin.call_one("reap") == (0,)
    assert sorted(acme.states()) == ["note child", "note poison"]
    acme.reviewer.call("restore", [poison.id])
    assert agent.sees() == []
    assert db.admin.call_one("reap") == (2,)


def test_reap_deletes_what_has_expired_in_every_tenant(db, agent):
    writers = [agent, Tenant(db, "globex", dimensions=3).agent]
    for writer in writers:
        writer.fill(1100)
        writer.remember("note held", "web_page", embedding=[1, 0, 0])
        writer.forget(id=writer.remember("note forgotten").id)
        writer.remember("note pinned", ttl=31 * DAY, embedding=[0, 1, 0])
    let_pass(db, 30 * DAY)
    assert db.admin.call_one("reap") == (2204,)
    assert count(db) == count(db, "memory_embedding") == 2
    for writer in writers:
        assert writer.sees() == ["note pinned"]
        assert db.admin.call("verify_index", writer.context["tenant"]) == []
    status = db.admin.row("SELECT * FROM agent_memory.reaper_status")
    assert status.total_rows_deleted == 2204 and status.last_error is None


def test_the_index_gives_its_space_back(db, agent):
    agent.fill(3000)
    let_pass(db, 30 * DAY)
    db.admin.call("reap")
    for table in "memory_row", "index_segment", "index_block", "index_chore":
        assert count(db, table) == 0, table
