"""The scope that the policies read: what it shows a write, and that no call leaves one open."""

import contextlib

import psycopg
import pytest

from harness import raises
from rules.callers import count

SCOPE = "SELECT agent_memory._scope_kind()"
CALLS = {
    "agent": [
        "remember('new', 'user_message', derived_from => ARRAY[%(id)s])",
        "remember('new', 'user_message', ttl => '5 years')",
        "forget(%(id)s)",
        "forget(%(shared)s)",
        "recall('note')",
        "list()",
    ],
    "reviewer": [
        *(f"{call}(ARRAY[%(id)s])" for call in ("approve", "share", "quarantine", "erase")),
        "approve(ARRAY[gen_random_uuid()])",
        "restore(ARRAY[%(id)s])",
        "remember('rule', 'operator')",
        "report_incident('note')",
        "erase_subject('alice')",
        "my_tenants()",
        "recall('note')",
    ],
}


@pytest.mark.parametrize(("access", "scope"), [("agent", "reader"), ("reviewer", "review")])
def test_no_call_leaves_its_scope_open_whether_it_returns_or_fails(db, acme, access, scope):
    known = {
        "id": acme.agent.remember("note").id,
        "shared": acme.reviewer.remember("note for all", "operator").id,
    }
    connection = db.login(access)
    for call in CALLS[access]:
        with connection.transaction(force_rollback=True):
            connection.call("set_context", "acme", "alice")
            with contextlib.suppress(psycopg.Error), connection.transaction():
                connection.execute(f"SELECT * FROM agent_memory.{call}", known)
            assert connection.value(SCOPE) == scope, call
        with raises("55000", "no agent_memory context"):
            connection.execute(SCOPE)


def test_a_scope_lasts_as_long_as_its_variable_with_or_without_a_set_clause(db, acme):
    db.superuser.execute(
        """
        CREATE FUNCTION inside(fail boolean) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE
            scope agent_memory._scope := agent_memory._maintenance_scope(1);
        BEGIN
            PERFORM agent_memory._reader_scope(1, 'never assigned', true);
            RETURN agent_memory._scope_kind() || 1 / (NOT fail)::integer;
        END $$;
        CREATE FUNCTION outside() RETURNS text[] LANGUAGE plpgsql AS $$
        DECLARE
            scope agent_memory._scope := agent_memory._reader_scope(1, 'alice', false);
            seen text[] := ARRAY[inside(false), agent_memory._scope_kind()];
        BEGIN
            RETURN seen || inside(true);
        EXCEPTION WHEN division_by_zero THEN
            RETURN seen || agent_memory._scope_kind();
        END $$
        """
    )
    with db.superuser.transaction():
        assert db.superuser.value("SELECT outside()") == ["maintenance1", "reader", "reader"]
        with raises("55000"), db.superuser.transaction():
            db.superuser.execute(SCOPE)


@pytest.mark.parametrize("call", ["remember", "forget"])
def test_an_agents_writes_cannot_reach_another_subject_even_without_a_predicate(db, agent, call):
    mine = agent.remember("mine")
    agent.remember("of bob", subject="bob")
    # The trigger stands for a statement of ours that has lost its condition on the subject.
    db.superuser.execute(
        """
        CREATE FUNCTION careless() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            DELETE FROM agent_memory.memory_row WHERE subject = 'bob';
            DELETE FROM agent_memory.write_event WHERE subject = 'bob';
            RETURN NULL;
        END $$;
        CREATE TRIGGER careless AFTER INSERT OR UPDATE ON agent_memory.memory_row
        FOR EACH ROW EXECUTE FUNCTION careless()
        """
    )
    assert agent.remember("more").trusted if call == "remember" else agent.forget(id=mine.id)
    assert agent.at(subject="bob").sees() == ["of bob"]
    assert count(db, "write_event") == 3


def test_every_write_fires_triggers_and_meets_constraints(db, agent):
    tables = ["memory_row", "memory_embedding", "lineage_edge", "observation", "write_event"]
    tables += ["index_segment", "index_block", "index_chore"]
    db.superuser.execute(
        """
        CREATE TABLE public.fired (name text, operation text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
        BEGIN INSERT INTO public.fired VALUES (TG_TABLE_NAME, TG_OP); RETURN NULL; END $$
        """
    )
    for table in tables:
        db.superuser.execute(
            f"CREATE TRIGGER note AFTER INSERT OR DELETE ON agent_memory.{table} "
            "FOR EACH ROW EXECUTE FUNCTION note()"
        )
    first = agent.fill(500)[0]
    for city in "Leeds", "York":
        agent.remember(city, key="city", embedding=[1, 0, 0], derived_from=[first])
    agent.observe(session="chat")
    db.admin.call("rebuild_index", "acme")
    with db.superuser.transaction():
        db.superuser.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for table in tables:
            counted = "SELECT sum(CASE operation WHEN 'INSERT' THEN 1 ELSE -1 END) FROM fired"
            assert db.superuser.value(f"{counted} WHERE name = %s", table) == count(db, table)

    db.superuser.execute("ALTER TABLE agent_memory.observation ADD CHECK (session <> 'barred')")
    with raises("23514", hint=None):
        agent.observe(session="barred")
