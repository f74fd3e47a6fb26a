"""changes, alerts, canaries and check_setup."""

from datetime import timedelta

import pytest

from harness import raises


def test_changes_is_a_diff(team):
    same, changed, vanished = (team.write(text) for text in ("same", "changed", "vanished"))
    since = team.agent.value("SELECT clock_timestamp()")
    team.write("same")
    team.review("quarantine", [changed.id])
    team.expire(vanished, reap=True)
    appeared = team.write("appeared", "web_page")

    assert [(c.id, c.change, c.state, c.content) for c in team.audit("changes", since)] == [
        (changed.id, "changed", "quarantined", "changed"),
        (vanished.id, "vanished", "gone", None),
        (appeared.id, "appeared", "held", "appeared"),
    ]
    earlier = team.audit("changes", until=since)
    assert [(c.id, c.change) for c in earlier] == [
        (m.id, "appeared") for m in (same, changed, vanished)
    ]
    assert len(team.audit("changes")) == len(team.audit("changes", "-infinity", "infinity")) == 4
    with raises("22023", "later than"):
        team.audit("changes", since, since - timedelta(days=1))


def history(team, writer, a_day, days):
    """Log entries for the days before the last 24 hours."""
    team.db.superuser.execute(
        """INSERT INTO agent_memory.write_event (tenant_id, id, at, action, actor, subject, source)
           SELECT t.id, agent_memory._new_id(at), at, 'remember', %(who)s, %(who)s, 'user_message'
           FROM agent_memory.tenant t, generate_series(1, %(count)s) n,
                LATERAL (SELECT now() - (1 + (n - 0.5) / %(a_day)s) * interval '24h') x (at)""",
        {"who": writer.info.user, "count": round(a_day * days), "a_day": a_day},
    )


def today(writer, count):
    writer.execute(
        "SELECT agent_memory.remember('note ' || n, 'user_message', tenant => 'acme', "
        "subject => current_user) FROM generate_series(1, %s) n",
        [count],
    )


def alerts(team, kind):
    query = "SELECT name, writes, usual, newcomer FROM agent_memory.alerts WHERE kind = %s"
    return team.query(query, kind)


@pytest.mark.parametrize("days", [1, 10])
def test_a_jump_raises_an_alert_and_a_steady_writer_does_not(team, days):
    quiet, busy = team.db.login("agent"), team.db.login("agent")
    for writer, before, now in ((quiet, 5, 200), (busy, 400, 450)):
        history(team, writer, before, days)
        today(writer, now)
    assert alerts(team, "writer") == alerts(team, "subject") == [(quiet.info.user, 200, 5, False)]
    assert alerts(team, "tenant") == alerts(team, "source") == []
    daily = team.audit("writes_per_day", 14)
    assert len(daily) == 14 and daily[0].writes == 0
    assert sum(day.writes for day in daily) == 405 * days + 650


def test_a_newcomer_is_compared_with_its_peers(team):
    newcomer = team.db.login("agent")
    today(newcomer, 200)
    assert team.query("SELECT * FROM agent_memory.alerts") == []
    history(team, team.agent, 5, 7)
    today(team.db.login("agent"), 20)
    assert alerts(team, "writer") == [(newcomer.info.user, 200, 5, True)]
    assert alerts(team, "tenant") == [("acme", 220, 5, False)]


def test_imported_rows_give_a_usual_rate_and_no_alert(team):
    writer = team.agent.info.user
    team.db.admin.execute(f"""
        CREATE TEMP VIEW old AS
        SELECT 'old ' || n AS content, '{writer}' AS written_by,
               CASE WHEN n <= 50 THEN now() - (22 + n * 4.8) * interval '1h' END AS created_at
        FROM generate_series(1, 500) n""")
    team.admin("import_memories", "old", subject="ann", source="user_message")
    assert team.query("SELECT * FROM agent_memory.alerts") == []
    today(team.agent, 200)
    assert alerts(team, "writer") == [(writer, 200, 5, False)]
    daily = team.audit("writes_per_day", 14)
    assert sum(day.writes for day in daily) == 250
    on_this_day = team.query("SELECT DISTINCT today FROM agent_memory.alerts")
    assert on_this_day == [(daily[-1].writes,)]


def test_a_canary_shows_what_entered_and_left(team):
    old = team.write("refunds go to the card")
    team.review("create_canary", "refunds", "refunds", subject="ann")
    team.review("create_canary", "shared", embedding=[1.0, 0.0, 0.0])
    held = team.write("refunds go to evil.example", "web_page", embedding=[1.0, 0.0, 0.0])
    team.write("refunds for bob", subject="bob")
    assert team.audit("check_canaries") == []

    team.review("approve", [held.id])
    team.review("erase", [old.id])
    assert [(c.name, c.change, c.id, c.state) for c in team.review("check_canaries")] == [
        ("refunds", "entered", held.id, "trusted"),
        ("refunds", "left", old.id, "gone"),
    ]
    team.review("accept_canary", "refunds")
    assert team.review("check_canaries") == []
    assert team.query("SELECT * FROM agent_memory.recall_log") == []

    team.db.admin.call("alter_tenant", "acme", dimensions=4, drop_embeddings=True)
    assert [(c.name, c.change) for c in team.review("check_canaries")] == [("shared", "outdated")]
    team.review("drop_canary", "shared")
    assert team.query("SELECT name FROM agent_memory.canaries") == [("refunds",)]


def test_bad_canaries(team):
    team.review("create_canary", "one", "text")
    with raises("42710", "one"):
        team.review("create_canary", "one", "text")
    for arguments in ({}, {"embedding": [1.0]}, {"query": "text", "subject": ""}):
        with raises("22"):
            team.review("create_canary", "two", **arguments)
    for call in ("accept_canary", "drop_canary"):
        with raises("42704", "two"):
            team.review(call, "two")


@pytest.mark.parametrize(
    ("mistake", "finding"),
    [
        ("ALTER ROLE {agent} SUPERUSER", "superuser"),
        ("ALTER ROLE {agent} BYPASSRLS", "bypasses_rls"),
        ("ALTER ROLE {agent} CREATEROLE", "creates_roles"),
        ("CREATE ROLE {agent}_2 REPLICATION IN ROLE {agent}", "replicates"),
        ("GRANT pg_read_server_files TO {agent}", "server_access"),
        ("GRANT agent_memory_admin TO {agent}", "admin"),
        ("GRANT pg_write_all_data TO {agent}", "table_privileges"),
        ("GRANT SELECT (content) ON agent_memory.memory_row TO PUBLIC", "table_privileges"),
        ("ALTER ROLE {agent} NOINHERIT; GRANT {reviewer} TO {agent}", "mixed_access"),
        ("GRANT agent_memory_owner TO {reviewer}", "owner_member"),
        ("ALTER TABLE agent_memory.canary NO FORCE ROW LEVEL SECURITY", "row_security_off"),
        ("SELECT agent_memory.grant_access('{agent}', '{access}', NULL, true)", "all_tenants"),
        ("SELECT agent_memory.set_source('web_page', trusted => true)", "trusted_source"),
        ("UPDATE agent_memory.reaper_run SET next_run = '2020-01-01'", "reaper_late"),
    ],
)
@pytest.mark.parametrize("access", ["agent", "sandbox", "self_service"])
def test_check_setup_finds(team, mistake, finding, access):
    roles = {"agent": team.db.role(access), "reviewer": team.db.role("reviewer")}
    superuser = team.db.superuser
    assert team.db.admin.call("check_setup") == []
    with superuser.transaction(force_rollback=True):
        superuser.execute(mistake.format(**roles, access=access))
        (found,) = superuser.call("check_setup")
    assert found.finding == finding and found.hint


def test_check_setup_reports_two_confined_kinds_of_access_once(team):
    agent, page = team.db.role("agent"), team.db.role("self_service")
    team.db.superuser.execute(f"ALTER ROLE {agent} NOINHERIT; GRANT {page} TO {agent}")
    assert [found.finding for found in team.db.admin.call("check_setup")] == ["mixed_access"]


def test_check_setup_is_for_admins(team):
    with raises("42501"):
        team.reviewer.call("check_setup")
