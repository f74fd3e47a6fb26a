"""Rule 7. Its races are the isolation specs named quarantine_*."""

import uuid

import pytest

from harness import raises
from review.team import ids


def contents(rows):
    return {row.content for row in rows}


def test_a_memory_is_blocked_while_any_ancestor_is_quarantined(team):
    left, right = team.write("left"), team.write("right")
    both = team.derive("both", left, right)
    team.derive("below", both)

    assert contents(team.review("quarantine", [left.id], "why")) == {"left", "both", "below"}
    assert contents(team.review("quarantine", [right.id])) == {"right"}
    assert team.review("quarantine", [right.id]) == []
    assert team.review("restore", [both.id]) == []
    assert contents(team.review("restore", [left.id])) == {"left"}
    assert team.states() == {
        "left": "trusted",
        "right": "quarantined",
        "both": "blocked",
        "below": "blocked",
    }
    assert team.recall("below") == []
    assert contents(team.review("restore", [right.id])) == {"right", "both", "below"}
    assert contents(team.recall("below")) == {"below"}
    assert team.actions(both) == ["remember", "block", "unblock"]
    assert team.actions(right) == ["remember", "quarantine", "restore"]
    assert team.index_faults() == []


def test_restore_clears_only_the_marks_that_it_names_and_gives_no_trust(team):
    top = team.write("top", "web_page")
    middle = team.derive("middle", top)
    team.review("quarantine", ids([top, middle]))
    team.review("restore", [top.id])
    assert team.states() == {"top": "held", "middle": "quarantined"}
    team.review("quarantine", [top.id])
    assert team.review("restore", [middle.id]) == []
    assert team.states() == {"top": "quarantined", "middle": "blocked"}


def test_restore_undoes_forget(team):
    memory = team.write("wanted after all")
    team.agent.call("forget", memory.id, tenant="acme", subject="ann")
    assert ids(team.review("restore", [memory.id])) == ids(team.recall("wanted")) == [memory.id]


def test_quarantining_a_version_brings_back_the_one_before(team):
    team.write("Debian", key="os")
    poison = team.write("EvilOS", key="os")
    team.review("quarantine", [poison.id])
    assert contents(team.recall("Debian EvilOS")) == {"Debian"}
    team.review("restore", [poison.id])
    assert contents(team.recall("Debian EvilOS")) == {"EvilOS"}


@pytest.mark.parametrize("reap", [False, True])
def test_quarantine_reaches_past_what_has_expired(team, reap):
    top = team.write("top")
    middle = team.derive("middle", top)
    team.derive("bottom", middle)
    team.expire(middle, reap=reap)
    assert contents(team.review("quarantine", [top.id])) == {"top", "bottom"}
    team.derive("late", middle)
    assert team.states() == {"top": "quarantined", "bottom": "blocked", "late": "blocked"}
    assert contents(team.review("restore", [top.id])) == {"top", "bottom", "late"}


@pytest.mark.parametrize("reap", [False, True])
def test_a_memory_that_has_expired_can_be_quarantined(team, reap):
    top = team.write("top")
    team.derive("child", top)
    team.expire(top, reap=reap)
    assert contents(team.review("quarantine", [top.id])) == {"child"}
    assert sorted(team.actions(top)) == ["expire", "quarantine", "remember"]
    with raises("42704"):
        team.review("quarantine", [uuid.uuid4()])


def test_erasing_a_quarantined_memory_leaves_its_descendants_blocked(team):
    top, other = team.write("top"), team.write("other")
    team.derive("child", top, other)
    team.review("quarantine", ids([top, other]))
    team.review("erase", [top.id])
    team.review("restore", [other.id])
    team.derive("late", top)
    assert team.states() == {"other": "trusted", "child": "blocked", "late": "blocked"}
    assert contents(team.review("restore", [top.id])) == {"child", "late"}


def test_blocked_memories_are_evidence(team):
    memory = team.write("evidence")
    team.review("quarantine", [memory.id])
    team.expire(memory, reap=True)
    assert team.states() == {"evidence": "quarantined"}
    team.review("restore", [memory.id])
    assert team.states() == {}


@pytest.mark.parametrize("erased", [False, True])
def test_another_subjects_memory_is_no_parent(team, erased):
    foreign = team.write("bob's", subject="bob")
    team.review("quarantine", [foreign.id])
    if erased:
        team.review("erase", [foreign.id])
    child = team.derive("ann's", foreign)
    assert child.held_because == "untrusted_parent"
    assert team.states()["ann's"] == "held"
    assert team.audit("lineage", foreign.id) == []


def test_a_child_of_an_uncommitted_blocked_parent_cannot_be_approved(team):
    top = team.write("top")
    team.review("quarantine", [top.id])
    with team.sandbox.transaction():
        parent = team.sandbox.call_one(
            "remember", "parent", "web_page", derived_from=[top.id], tenant="acme", subject="ann"
        )
        child = team.derive("child", parent)
    assert not child.trusted
    with raises("55000"):
        team.review("approve", [child.id])


def test_lineage_gives_the_shortest_distances_and_what_is_gone(team):
    a = team.write("a", session="first")
    b = team.derive("b", a)
    c = team.derive("c", b)
    d = team.derive("d", c, a)
    e = team.derive("e", d)
    team.expire(a, reap=True)

    def relatives(memory):
        return [(row.id, row.relation, row.depth) for row in team.audit("lineage", memory.id)]

    assert relatives(c) == [
        (a.id, "ancestor", 2),
        (b.id, "ancestor", 1),
        (d.id, "descendant", 1),
        (e.id, "descendant", 2),
    ]
    assert {id: depth for id, _, depth in relatives(a)} == {b.id: 1, d.id: 1, c.id: 2, e.id: 2}
    gone = team.audit("lineage", b.id)[0]
    assert (gone.state, gone.content, gone.subject, gone.session) == ("gone", None, "ann", "first")
    with raises("42704"):
        team.audit("lineage", uuid.uuid4())


@pytest.mark.parametrize("parents", ["ids[n]", "ids[1]", "ids[n], ids[greatest(n - 1, 1)]"])
def test_ten_thousand_deep_or_wide(team, parents):
    root = team.write("root")
    team.agent.execute(f"""
        DO $$ DECLARE ids uuid[] := '{{{root.id}}}'; BEGIN
            PERFORM agent_memory.set_context('acme', 'ann');
            FOR n IN 1 .. 10000 LOOP
                ids[n + 1] := (agent_memory.remember(
                    'step ' || n, 'user_message', derived_from => ARRAY[{parents}])).id;
            END LOOP;
        END $$""")
    assert len(team.audit("lineage", root.id)) == 10_000
    assert len(team.review("quarantine", [root.id])) == 10_001
    assert team.recall("step") == []
    assert len(team.review("restore", [root.id])) == 10_001
    assert len(team.recall("step")) == 10
    assert team.review("erase_subject", "ann") == [(10_001, 0, [], 0)]
