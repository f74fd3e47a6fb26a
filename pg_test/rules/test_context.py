"""Rule 1: no context, no data."""

from contextlib import suppress

import psycopg
import pytest

from harness import raises
from rules.callers import Caller, Tenant, contents, count

READERS = (
    "SELECT agent_memory.current_tenant(), agent_memory.current_subject(), "
    "agent_memory.current_session()"
)
DATA_CALLS = [
    "remember('note', 'user_message')",
    "recall('note')",
    "list()",
    "observe('web_page')",
    "forget(key => 'k')",
]


def assert_no_context(connection):
    for call in [*DATA_CALLS, "current_tenant()", "current_subject()", "current_session()"]:
        with raises("55000", hint="set_context"):
            connection.execute(f"SELECT * FROM agent_memory.{call}")


@pytest.mark.parametrize("memories", [0, 3])
def test_every_call_needs_a_context(acme, agent, memories):
    agent.fill(memories)
    assert_no_context(agent.connection)
    for view in "memories", "write_log", "recall_log":
        with raises("55000", hint="set_context"):
            acme.auditor.connection.execute(f"SELECT * FROM agent_memory.{view}")
    assert count(acme.db) == memories


def test_a_subject_alone_is_no_context(agent):
    with raises("55000"):
        agent.connection.call("list", subject="alice")


def test_calls_take_the_context_that_was_set(agent):
    connection = agent.connection
    with connection.transaction():
        connection.call("set_context", "acme", "alice", "chat")
        assert connection.row(READERS) == ("acme", "alice", "chat")
        memory = connection.call_one("remember", "note", "user_message")
        assert (memory.subject, memory.session) == ("alice", "chat")
        assert contents(connection.call("recall", "note")) == ["note"]


def test_a_call_that_names_the_tenant_sets_the_context(agent):
    with agent.connection.transaction():
        agent.list(session="chat")
        assert agent.connection.row(READERS) == ("acme", "alice", "chat")


def test_same_and_omitted_values_keep_the_context(agent):
    connection = agent.connection
    with connection.transaction():
        connection.call("set_context", "acme", "alice", "chat")
        connection.call("set_context", "acme", "alice", "chat")
        connection.call("set_context", "acme")
        memory = connection.call_one("remember", "note", "user_message", tenant="acme")
        assert (memory.subject, memory.session) == ("alice", "chat")


@pytest.mark.parametrize(
    "ending",
    [
        "COMMIT",
        "ROLLBACK",
        "COMMIT AND CHAIN; COMMIT",
        "SELECT 1 / 0",
        "PREPARE TRANSACTION 'ends the context'",
    ],
)
def test_the_context_ends_with_the_transaction(agent, ending):
    connection = agent.connection
    connection.execute("BEGIN; SELECT agent_memory.set_context('acme', 'alice', 'chat')")
    try:
        connection.execute(ending)
    except psycopg.errors.DivisionByZero:
        connection.execute("ROLLBACK")
    try:
        assert_no_context(connection)
    finally:
        if ending.startswith("PREPARE"):
            connection.execute("ROLLBACK PREPARED 'ends the context'")
    assert agent.at(subject="bob").remember("note").subject == "bob"


def test_a_chained_transaction_starts_without_one(agent):
    agent.connection.execute("BEGIN; SELECT agent_memory.set_context('acme'); COMMIT AND CHAIN")
    with raises("55000"):
        agent.connection.call("list")


def test_a_procedure_that_commits_loses_it(agent):
    with raises("55000"):
        agent.connection.execute(
            "DO $$ BEGIN PERFORM agent_memory.set_context('acme', 'alice'); COMMIT; "
            "PERFORM agent_memory.list(); END $$"
        )


def test_no_call_changes_it(db, agent):
    db.admin.call("grant_access", agent.connection.info.user, "agent", db.tenant("globex"))
    chat = agent.at(session="chat")
    with agent.connection.transaction():
        chat.call("set_context")
        for change in {"tenant": "globex"}, {"subject": "bob"}, {"session": "other"}:
            other = chat.at(**change)
            for call in [
                ["set_context"],
                ["remember", "note", "user_message"],
                ["recall", "note"],
                ["list"],
                ["observe", "web_page"],
                ["forget", None, "key"],
            ]:
                with raises("25000"), agent.connection.transaction():
                    other.call(*call)
        assert agent.connection.row(READERS) == ("acme", "alice", "chat")


def test_a_context_without_a_subject_cannot_gain_one(agent):
    with raises("25000"), agent.connection.transaction():
        agent.connection.call("set_context", "acme")
        agent.list()


def test_one_statement_cannot_read_two_subjects(agent):
    with raises("25000"):
        agent.connection.execute(
            "SELECT * FROM unnest(ARRAY['alice', 'bob']) s, "
            "agent_memory.list(tenant => 'acme', subject => s)"
        )


def test_a_savepoint_does_not_undo_it(agent):
    connection = agent.connection
    connection.execute("BEGIN; SAVEPOINT before")
    agent.call("set_context")
    connection.execute("ROLLBACK TO before")
    assert connection.row(READERS) == ("acme", "alice", None)
    with raises("25000"):
        agent.at(subject="bob").list()


def test_settings_do_not_reach_it(agent):
    agent.at(subject="bob").remember("note of bob")
    connection = agent.connection
    forge = "SELECT set_config('agent_memory.' || %s, %s, false)"
    for name, value in ("tenant", "acme"), ("subject", "bob"):
        with suppress(psycopg.errors.InvalidName):
            connection.execute(forge, [name, value])
    assert_no_context(connection)
    with connection.transaction():
        agent.call("set_context")
        connection.execute("RESET ALL")
        assert connection.row(READERS) == ("acme", "alice", None)
        assert connection.call("list") == []


def test_it_belongs_to_the_role_that_set_it(db, acme):
    first, second = db.role("agent"), db.role("reviewer")
    connection = db.connect(db.role(options=f"NOINHERIT IN ROLE {first}, {second}"))
    for switch in f"SET LOCAL ROLE {second}", "RESET ROLE":
        with connection.transaction():
            connection.execute(f"SET LOCAL ROLE {first}")
            connection.call("set_context", "acme", "alice")
            connection.execute(switch)
            assert connection.row(READERS) == ("acme", "alice", None)
            for read in "list()", "recall('note')", "memories", "review_queue()":
                with raises("42501"), connection.transaction():
                    connection.execute(f"SELECT * FROM agent_memory.{read}")


def test_a_refused_context_is_not_set(db, agent):
    db.tenant("globex")
    connection = agent.connection
    with connection.transaction():
        with raises("42501"), connection.transaction():
            connection.call("set_context", "globex", "alice")
        with raises("55000"), connection.transaction():
            connection.call("current_tenant")


def test_a_failed_call_leaves_no_wider_view(acme, agent):
    """forget looks at all of the tenant's rows before it refuses."""
    rule = acme.reviewer.remember("note for all", "operator")
    agent.at(subject="bob").remember("note of bob")
    agent.remember("note held", "web_page")
    with agent.connection.transaction():
        with raises("42501"), agent.connection.transaction():
            agent.forget(id=rule.id)
        assert agent.sees() == ["note for all"]


def test_without_a_subject_an_agent_reads_only_what_is_shared(acme, agent):
    agent.remember("note of alice")
    acme.reviewer.remember("note for all", "operator")
    assert agent.at(subject=None).sees() == ["note for all"]
    assert acme.sandbox.at(subject=None).sees() == ["note for all"]


def test_a_reviewer_names_a_target_in_each_call(acme, agent):
    for subject in "alice", "bob":
        agent.remember(f"note of {subject}", subject=subject)
    connection = acme.reviewer.connection
    with connection.transaction():
        connection.call("set_context", "acme", "alice", "chat")
        assert Caller(connection).sees() == ["note of alice"]
        assert Caller(connection, subject="bob").sees() == ["note of bob"]
        memory = Caller(connection, subject="carol").remember("note", "operator")
        assert (memory.subject, memory.session) == ("carol", None)
        assert connection.value("SELECT count(*) FROM agent_memory.memories") == 3


def test_an_application_can_use_it_in_its_own_policy(db, agent):
    db.superuser.execute(
        """
        CREATE TABLE ticket AS SELECT 'acme' AS tenant, i FROM generate_series(1, 2000) i;
        INSERT INTO ticket VALUES ('globex', 0);
        ALTER TABLE ticket ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON ticket USING (tenant = agent_memory.current_tenant());
        GRANT SELECT ON ticket TO PUBLIC
        """
    )
    connection = agent.connection
    for cost in "parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size":
        connection.execute(f"SET {cost} = 0")
    with connection.transaction():
        agent.call("set_context")
        assert connection.value("SELECT count(*) FROM ticket") == 2000
    with raises("55000"):
        connection.execute("SELECT count(*) FROM ticket")


def test_cached_plans_follow_the_context(db, agent):
    globex = Tenant(db, "globex")
    db.admin.call("grant_access", agent.connection.info.user, "agent", globex.name)
    audiences = [(t, s) for t in ("acme", "globex") for s in ("alice", "bob")]
    for tenant, subject in audiences:
        agent.remember(f"note {tenant} {subject}", tenant=tenant, subject=subject)
    for mode in "auto", "force_generic_plan":
        agent.connection.execute(f"SET plan_cache_mode = {mode}")
        for tenant, subject in audiences * 4:
            assert agent.at(tenant=tenant, subject=subject).sees() == [f"note {tenant} {subject}"]
