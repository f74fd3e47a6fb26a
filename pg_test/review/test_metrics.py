"""The view for monitoring."""

from harness import raises


def test_it_counts_states_the_queue_alerts_and_the_spool_for_monitors_alone(db, team):
    first = team.write("secret held", "web_page")
    team.write("secret 1", key="k")
    team.write("secret 2", key="k")
    poison = team.write("secret poison")
    team.derive("secret child", poison)
    team.review("quarantine", [poison.id])
    for subject, writes in ("a", 1), ("b", 1), ("secret", 60):
        for number in range(writes):
            team.write(f"note {number}", subject=subject)
    db.tenant("idle")
    db.admin.call("reap")
    team.recall("secret")

    monitor = db.connect(db.role(options="IN ROLE pg_monitor"))
    acme, idle = monitor.rows("SELECT * FROM agent_memory.metrics ORDER BY tenant")
    assert acme[2:11] == (63, 1, 1, 0, 0, 1, 1, 1, first.created_at)
    assert (acme.subject_alerts, acme.writer_alerts, idle.trusted) == (1, 0, 0)
    assert (acme.spool_bytes > 0) == (acme.spool_since is not None) and "secret" not in str(acme)
    plan = "\n".join(monitor.column("EXPLAIN SELECT * FROM agent_memory.metrics"))
    assert "memory_row" not in plan and "write_event" not in plan
    for other in team.agent, team.reviewer:
        with raises("42501", hint=None):
            other.execute("SELECT * FROM agent_memory.metrics")
