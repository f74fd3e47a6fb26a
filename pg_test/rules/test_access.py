"""Grants, and what each kind of access may do."""

import itertools

import pytest

from harness import raises
from rules.callers import Caller, Tenant, count

KINDS = ["agent", "sandbox", "reviewer", "auditor"]
NOBODY = "'{}'::uuid[]"
ALLOWED = {
    "remember('note', 'user_message', subject => 'alice')": {"agent", "sandbox", "reviewer"},
    "remember('note', 'operator', subject => 'alice')": {"reviewer"},
    "recall('note')": set(KINDS),
    "list()": set(KINDS),
    "observe('web_page', subject => 'alice', session => 'chat')": {"agent", "sandbox"},
    "forget(key => 'key')": {"agent"},
    f"approve({NOBODY})": {"reviewer"},
    f"share({NOBODY})": {"reviewer"},
    f"quarantine({NOBODY}, 'reason')": {"reviewer"},
    f"restore({NOBODY})": {"reviewer"},
    f"erase({NOBODY})": {"reviewer"},
    "erase_subject('bob')": {"reviewer"},
    "memories": {"reviewer", "auditor"},
    "write_log": {"reviewer", "auditor"},
    "recall_log": {"reviewer", "auditor"},
}
ADMIN_CALLS = [
    "create_tenant('globex')",
    "alter_tenant('acme', max_held => 1)",
    "set_source('web_page', trusted => true)",
    "set_source('web_page', trusted => true, tenant => 'acme')",
    "grant_access(current_user, 'reviewer', 'acme')",
    "revoke_access(current_user, 'agent', 'acme')",
    "verify_index('acme')",
    "rebuild_index('acme')",
    "reap()",
    "drop_tenant('acme')",
]


def caller(db, role):
    return Caller(db.connect(role), tenant="acme", subject="alice")


@pytest.mark.parametrize("access", KINDS)
def test_each_access_has_its_own_calls(db, acme, access):
    connection = db.login(access)

    def attempt(call):
        with connection.transaction(force_rollback=True):
            connection.call("set_context", "acme", "alice", "chat")
            connection.execute(f"SELECT * FROM agent_memory.{call}")

    for call, allowed in ALLOWED.items():
        if access in allowed:
            attempt(call)
        else:
            with raises("42501"):
                attempt(call)
    for call in ADMIN_CALLS:
        with raises("42501"):
            connection.execute(f"SELECT * FROM agent_memory.{call}")


def test_an_admin_manages_but_does_not_read(db, agent):
    agent.remember("note")
    for connection in db.admin, db.superuser:
        with raises("42501", hint="grant_access"):
            connection.call("list", tenant="acme", subject="alice")
    for call in ADMIN_CALLS:
        db.admin.execute(f"SELECT * FROM agent_memory.{call}")


@pytest.mark.parametrize("access", KINDS)
def test_no_table_is_open_to_a_granted_role(db, agent, access):
    connection = db.login(access)
    open_tables = connection.column(
        "SELECT relname FROM pg_class WHERE relnamespace = 'agent_memory'::regnamespace "
        "AND relkind = 'r' AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')"
    )
    assert open_tables == []
    for statement in [
        "SELECT agent_memory._maintenance_scope(1)",
        "SELECT agent_memory._enter('agent', 'acme')",
        "UPDATE agent_memory.memory_row SET trusted = true",
        "DELETE FROM agent_memory.write_event",
        "SET ROLE agent_memory_owner",
    ]:
        with raises("42501", hint=None):
            connection.execute(statement)


def test_roles_that_may_read_or_write_every_table_get_nothing(db, agent):
    agent.remember("note", "web_page")
    connection = db.connect(db.role("agent", options="IN ROLE pg_read_all_data, pg_write_all_data"))
    with raises("42501"):
        connection.execute("SELECT * FROM agent_memory.memory_row")
    with connection.transaction():
        connection.call("set_context", "acme", "alice")
        for change in "UPDATE {} SET trusted = true", "DELETE FROM {}":
            assert connection.execute(change.format("agent_memory.memory_row")).rowcount == 0
    with raises("42501", hint=None):
        connection.execute(
            "INSERT INTO agent_memory.source VALUES (0, 'web_page', '1d', '1d', true)"
        )


def test_a_missing_grant_looks_like_a_missing_tenant(db, agent):
    db.tenant("globex")
    errors = []
    for tenant in "globex", "nowhere":
        with pytest.raises(Exception, match=tenant) as error:
            agent.list(tenant=tenant)
        diag = error.value.diag
        errors.append(f"{diag.sqlstate} {error.value}".replace(tenant, "?"))
    assert errors[0] == errors[1]
    assert errors[0].startswith("42501")


def test_a_grant_for_all_tenants_is_spelled_out_and_covers_later_ones(db, acme):
    role = db.role()
    for neither_or_both in {}, {"tenant": "acme", "all_tenants": True}:
        with raises("22023", hint="all_tenants"):
            db.admin.call("grant_access", role, "agent", **neither_or_both)
    db.admin.call("grant_access", role, "agent", all_tenants=True)
    everywhere = caller(db, role)
    assert everywhere.remember("note", tenant=db.tenant("later")).trusted
    assert everywhere.sees() == []
    with raises("42", "nowhere"):
        everywhere.remember("note", tenant="nowhere")


def test_revoking_reaches_open_connections(db, agent):
    agent.remember("note")
    role = agent.connection.info.user
    assert db.admin.call_one("revoke_access", role, "agent", "acme") == (True,)
    assert db.admin.call_one("revoke_access", role, "agent", "acme") == (False,)
    with raises("42501"):
        agent.list()


def test_grants_are_inherited_while_the_membership_lasts(db, acme):
    group = db.role("agent")
    member = db.role(options=f"IN ROLE {group}")
    inheriting = caller(db, member)
    assert inheriting.remember("note").written_by == member
    db.superuser.execute(f"REVOKE {group} FROM {member}")
    with raises("42501"):
        inheriting.list()


def test_the_caller_is_the_role_after_set_role(db, acme):
    group = db.role("agent")
    for login in db.role(options=f"NOINHERIT IN ROLE {group}"), "postgres":
        switching = caller(db, login)
        with raises("42501"):
            switching.list()
        switching.connection.execute(f"SET ROLE {group}")
        assert switching.remember(f"note of {login}").written_by == group


def test_a_definer_function_lends_no_grant(db, acme):
    db.superuser.execute(
        f"""
        CREATE FUNCTION peek() RETURNS bigint LANGUAGE sql SECURITY DEFINER
        RETURN (SELECT count(*) FROM agent_memory.list(tenant => 'acme', subject => 'alice'));
        ALTER FUNCTION peek OWNER TO {db.role("agent")}
        """
    )
    with raises("42501"):
        db.login().execute("SELECT peek()")


def test_a_superuser_has_only_the_grants_made_to_it_by_name(db, acme, agent):
    agent.remember("note")
    agent.remember("note held", "web_page")
    agent.remember("note of bob", subject="bob")
    role = db.role(options=f"SUPERUSER IN ROLE {db.role('reviewer')}")
    root = caller(db, role)
    with raises("42501"):
        root.list()
    db.admin.call("grant_access", role, "agent", "acme")
    assert root.sees() == ["note"]


def test_no_agent_is_anything_else_as_well(db, acme):
    for pair in itertools.combinations(KINDS, 2):
        role = db.role(pair[0], options=f"IN ROLE {db.role(pair[1])}")
        if pair == ("reviewer", "auditor"):
            assert caller(db, role).remember("note", "operator").trusted
        else:
            with raises("42501", role):
                caller(db, role).call("set_context")
    for access in "agent", "sandbox":
        with raises("42501"):
            caller(db, db.role(access, options="IN ROLE agent_memory_admin")).call("set_context")
        role = db.role(access)
        db.admin.call("grant_access", role, "reviewer", all_tenants=True)
        with raises("42501"):
            caller(db, role).call("set_context")


def test_a_role_may_be_an_agent_here_and_a_reviewer_there(db, agent):
    db.admin.call("grant_access", agent.connection.info.user, "reviewer", db.tenant("globex"))
    assert agent.remember("note").trusted
    assert agent.remember("note", "operator", tenant="globex").trusted
    with raises("42501"):
        agent.remember("note", "operator")


def test_a_grant_holds_in_one_database(db, agent, template):
    other = db.cluster.create_database(template=template)
    try:
        other.tenant()
        with raises("42501"):
            caller(other, agent.connection.info.user).list()
    finally:
        other.drop()


def test_a_grant_follows_a_rename_and_not_a_name(db, acme):
    role = db.role("agent")
    db.superuser.execute(f"ALTER ROLE {role} RENAME TO {role}_renamed; CREATE ROLE {role} LOGIN")
    assert caller(db, f"{role}_renamed").remember("note").written_by == f"{role}_renamed"
    with raises("42501"):
        caller(db, role).list()


def test_the_reaper_drops_the_grants_of_dropped_roles(db, acme):
    db.role("agent")
    db.superuser.execute(f"DROP ROLE {db.role('agent')}")
    db.admin.call("reap")
    assert count(db, "access_grant") == 1


def test_a_reviewer_and_an_auditor_recall_as_an_agent_would(acme, agent):
    agent.remember("note")
    agent.remember("note held", "web_page")
    agent.remember("note of bob", subject="bob")
    acme.reviewer.remember("note for all", "operator")
    for person in acme.reviewer, acme.auditor:
        assert person.sees() == ["note for all"]
        assert person.at(subject="alice").sees() == agent.sees() == ["note", "note for all"]
    assert acme.sandbox.sees() == ["note", "note for all", "note held"]
    assert len(acme.states()) == 4


def test_my_tenants_needs_no_context_and_names_no_other(db, acme):
    Tenant(db, "globex")
    assert [row[:2] for row in acme.agent.connection.call("my_tenants")] == [("acme", "agent")]
    assert db.login().call("my_tenants") == []


def test_the_callers_search_path_is_not_used(db, agent):
    agent.connection.execute(
        """
        CREATE TEMP TABLE memory_row (id uuid);
        CREATE TEMP TABLE tenant (id bigint);
        CREATE DOMAIN pg_temp.uuid AS integer;
        CREATE DOMAIN pg_temp.text AS integer;
        SET search_path = pg_temp, pg_catalog
        """
    )
    chat = agent.at(session="chat")
    memory = chat.remember("note", key="key", embedding=[1, 0, 0])
    assert chat.sees() == ["note"]
    assert chat.forget(id=memory.id) == 1
    chat.observe()
    assert count(db, "observation") == 1
