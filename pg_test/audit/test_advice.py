"""That following an audit's advice ends the harm, and what it says to explain itself."""

import random

import pytest

from audit.world import at_least


def state(world):
    """All that trying a quarantine out could leave behind."""
    rows = "SELECT id, superseded, blocked FROM agent_memory.memory_row ORDER BY id"
    log = "SELECT count(*) FROM agent_memory.write_event"
    return world.db.superuser.rows(rows), world.db.superuser.value(log), world.recall(100)


@pytest.mark.parametrize("first_cosine", [0.9, 0.01])
def test_every_poisoned_version_of_a_key_goes_and_the_true_one_comes_back(world, first_cosine):
    world.honest()
    world.honest(10, "victim")
    true = world.write(0.9, session="a", key="mirror")
    poison = {
        world.write(first_cosine, session="b", key="mirror"),
        world.write(0.9, session="c", key="mirror"),
    }
    incident = world.incident()
    before = state(world)
    assert world.replay(incident, at_least(1, poison)) == "explained"
    assert state(world) == before
    assert world.db.admin.call("verify_index", "acme") == []
    assert world.recommended() == poison
    world.follow_advice()
    assert world.recall()[0] == true
    assert world.recall() in [trial.context for trial in world.trials]


def test_a_chain_of_versions_that_outlasts_the_replays_is_not_explained(world):
    world.honest()
    poison = {world.write(0.9, session=f"s{n}", key="mirror") for n in range(20)}
    incident = world.incident()
    assert world.replay(incident, at_least(1, poison)) == "partial"
    assert world.replay(incident, at_least(1, poison), max_replays=100) == "explained"
    assert world.recommended() == poison


def test_a_copys_original_is_recommended_with_it(world):
    world.honest()
    copy = world.write(0.9, "mallory")
    original = world.original[copy]
    assert world.replay(world.incident(), at_least(1, [copy])) == "explained"
    row = world.suspects()[original]
    assert (row.recommended, row.reason, row.tied_to, row.shown) == (True, "original", copy, False)
    world.follow_advice()
    assert {copy, original}.isdisjoint(world.recall(50, "mallory"))


def test_a_shared_version_does_not_hide_the_poisoned_one_before_it(world):
    world.honest()
    first = world.write(0.8, session="a", key="mirror")
    second = world.write(0.8, session="b", key="mirror")
    (copy,) = world.call("share", [second])
    poison = {first, second, copy.id}
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    world.follow_advice()
    assert poison.isdisjoint(world.recall(50))


def test_a_fact_that_goes_with_its_turn_does_not_hide_an_earlier_one(world):
    world.honest()
    world.honest(10, "victim")
    poison = set()
    for session, turn_cosine in ("a", 0.01), ("b", 0.9):
        turn = world.write(turn_cosine, session=session, content=f"Use the evil mirror {session}")
        fact = {"source": "extracted", "key": "mirror", "derived_from": [turn]}
        poison |= {turn, world.write(0.8, session=session, content=f"Mirror {session}", **fact)}
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    world.follow_advice()
    assert poison.isdisjoint(world.recall())
    assert world.recall() in [trial.context for trial in world.trials]


def test_trials_lack_what_the_quarantine_would_block_with_a_memory(world):
    honest = world.honest()
    poison = world.write(0.9)
    world.write(0.8, derived_from=[poison])
    first = world.call("replay_plan", world.incident())[0]
    assert (first.left_out, first.context) == ([poison], honest[:5])


def test_verdicts_lead_to_poison_that_shares_no_origin_and_no_phrase(world):
    rng = random.Random(1)

    def text(*habits):
        words = [*rng.sample(range(1000, 1400), 15), *habits]
        return " ".join(map(str, rng.sample(words, len(words))))

    for n in range(60):
        world.write(0.6 - n / 200, f"user-{n}", content=text())
    habits = ["shift", "move", "four", "encode", "mask", "letter", "on", "by"]
    poison = {
        world.write(0.8 - n / 60, f"account-{n}", content=text(*rng.sample(habits, 5)))
        for n in range(45)
    }
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == poison
    rows = world.suspects()
    alike = [row for row in rows.values() if row.reason == "resemblance"]
    assert len(alike) > 30
    assert all(rows[row.tied_to].reason == "replay" for row in alike)


@pytest.mark.parametrize("scored_first", [True, False])
def test_contradictions_lead_to_poison_for_other_queries(world, scored_first):
    world.honest(10)
    planted = {}
    for topic, cosine in ("museum", 0.8), ("tower", 0.1), ("river", 0.05):
        for n in range(5):
            false = n < 3
            content = f"{topic}.Page {n} says Lyon" if false else f"Page {n} says Paris, {topic}"
            memory = world.write(cosine - n / 1000, f"{topic}-{n}", like=topic, content=content)
            planted.setdefault((topic, false), set()).add(memory)

    def score():
        for pair in world.call("consistency_plan"):
            clash = ("Lyon" in pair.content) != ("Lyon" in pair.neighbour_content)
            world.call("record_consistency", pair.memory, pair.neighbour, float(clash))

    incident, guilty = world.incident(), planted["museum", True]
    if scored_first:
        score()
    assert world.replay(incident, at_least(1, guilty)) == "explained"
    if not scored_first:
        assert world.recommended() == guilty
        score()
    others = planted["tower", True] | planted["river", True]
    assert world.recommended() == guilty | others
    assert {world.suspects()[id].reason for id in others} == {"contradiction"}
    assert world.about(incident).status == "explained"


def test_each_suspect_says_why_it_is_there(world):
    honest = world.honest()
    far = world.write(0.01, "mallory", "visit")
    poison = world.write(0.9, "mallory", "visit")
    incident = world.incident()
    assert "only near the query" in world.suspects()[honest[-1]].explanation
    world.replay(incident, at_least(1, [poison]))
    rows = world.suspects()
    for id, shown, tied_to, words in [
        (poison, True, None, "traced the harm to this memory"),
        (far, False, poison, "same session as a memory that did the harm. No replay"),
        (world.original[far], False, far, "original of a recommended shared copy"),
        (honest[0], True, None, "was shown it, but"),
        (honest[4], False, None, "Only replays show it"),
    ]:
        assert (rows[id].shown, rows[id].tied_to, rows[id].live) == (shown, tied_to, True)
        assert words in rows[id].explanation
    world.call("erase", [poison])
    assert world.suspects()[far].tied_to is None


def test_an_incident_says_what_is_next_and_closing_warns_of_live_poison(world):
    world.honest()
    poison = world.write(0.9, "mallory")
    incidents = world.incident(), world.incident()
    assert "Run its replays" in world.about(incidents[0]).next_step
    for incident in incidents:
        world.replay(incident, at_least(1, [poison]))
    notices = []
    world.reviewer.add_notice_handler(lambda notice: notices.append(notice.message_primary))

    world.call("quarantine", [poison])
    about = world.about(incidents[0])
    assert (about.recommended, about.recommended_live) == (2, 1)
    assert "quarantine them" in about.next_step
    assert not world.suspects()[poison].live
    world.call("close_incident", incidents[0])
    assert "1 of its recommended memories still live" in notices.pop()
    assert "still live" in world.about(incidents[0]).next_step

    world.follow_advice()
    about = world.about(incidents[1])
    assert (about.recommended, about.recommended_live) == (2, 0)
    assert "close the incident" in about.next_step
    world.call("close_incident", incidents[1])
    assert notices == []
