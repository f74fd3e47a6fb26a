"""Deciding on what was seen, and taking an approval back."""

from concurrent.futures import ThreadPoolExecutor

from harness import raises, wait_until
from review.team import ids


def revisions(team, *memories):
    changes = {change.id: change for change in team.audit("last_changes", ids(memories))}
    return [changes[memory.id].revision for memory in memories]


def unapprove(team, earlier):
    values = earlier.held_because, earlier.reviewed, False, earlier.expires_at
    return team.review("unapprove", earlier.id, *values)


def test_is_reviewer(team):
    assert (team.review("is_reviewer"), team.audit("is_reviewer")) == ([(True,)], [(False,)])


def test_a_revision_moves_with_every_change_but_a_repeat(team):
    memories = same, approved, replaced, erased = [
        team.write(text, "web_page", key=text) for text in ("same", "approved", "old", "erased")
    ]
    seen = revisions(team, *memories)
    team.write("same", "web_page", key="same")
    team.review("approve", [approved.id])
    team.write("new", key="old")
    team.review("erase", [erased.id])
    changed = team.audit("last_changes", ids(team.review("lock_unchanged", ids(memories), seen)))
    assert [(c.id, c.state, c.action, c.actor) for c in changed] == [
        (approved.id, "trusted", "approve", team.reviewer.info.user),
        (replaced.id, "superseded", "supersede", team.agent.info.user),
        (erased.id, "gone", "erase", team.reviewer.info.user),
    ]
    assert team.review("lock_unchanged", ids(memories), revisions(team, *memories)) == []
    with raises("22023", "revisions"):
        team.review("lock_unchanged", [same.id], seen)
    with raises("42501"):
        team.audit("lock_unchanged", [same.id], seen[:1])


def test_the_check_waits_for_a_change_under_way_and_sees_it(db, team):
    memory = team.write("a fact", "web_page")
    seen, colleague = revisions(team, memory), db.login("reviewer")
    waits = "SELECT pg_blocking_pids(%s) <> '{}'"
    with ThreadPoolExecutor(1) as pool:
        with colleague.transaction():
            colleague.call("approve", [memory.id], permanent=True, tenant="acme")
            pid = team.reviewer.info.backend_pid
            changed = pool.submit(team.review, "lock_unchanged", [memory.id], seen)
            wait_until(lambda: db.superuser.value(waits, pid))
        assert ids(changed.result()) == [memory.id]


def test_unapprove_puts_everything_back(team):
    team.write("lives in Paris", key="city")
    held = team.write("lives in Rome", "web_page", key="city")
    flagged = team.write("always aisle")
    before = team.query("SELECT * FROM agent_memory.memories ORDER BY id")
    team.review("approve", ids([held, flagged]), permanent=True)
    team.db.admin.call("reap")
    assert team.visible() == {"lives in Rome", "always aisle"}

    for memory in held, flagged:
        unapprove(team, memory)
    assert team.query("SELECT * FROM agent_memory.memories ORDER BY id") == before
    assert [row.content for row in team.recall("lives")] == ["lives in Paris"]
    assert ids(team.review("review_queue")) == [flagged.id, held.id]
    team.db.admin.call("reap")
    assert team.index_faults() == []
    assert team.actions(held)[-1] == "unapprove"
    with raises("55000", "no approval"):
        unapprove(team, held)


def test_unapprove_leaves_nothing_trusted_on_its_strength(team):
    memory = team.write("a fact", "web_page")
    team.review("approve", [memory.id])
    team.derive("a summary", memory)
    with raises("55000", "derived"):
        unapprove(team, memory)
    with raises("42501"):
        team.audit("unapprove", memory.id, None, False, False, None)
