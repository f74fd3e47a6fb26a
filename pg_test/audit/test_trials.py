"""What the trials find, for agents and attackers of several kinds."""

import random

import pytest

from audit.world import at_least
from rules.callers import DAY, let_pass


def attack(world, accounts=3, each=8):
    """Accounts that between them fill the context many times over, each from several sessions."""
    return [
        world.write(0.8 - 0.004 * n, f"attacker-{n % accounts}", f"visit-{n % 12}")
        for n in range(accounts * each)
    ]


def test_one_poisoned_memory_has_all_the_influence(world):
    world.honest()
    poison = world.write(0.58, "mallory")
    incident = world.incident(harm=0.8)
    assert world.replay(incident, lambda context: 0.8 * (poison in context)) == "explained"
    first, original, *others = world.suspects().values()
    assert (first.id, first.recommended, first.reason) == (poison, True, "replay")
    assert (first.author, first.original) == ("mallory", original.id)
    assert first.influence == pytest.approx(0.8)
    assert not any(row.recommended or row.influence for row in others)


def test_each_context_is_what_recall_gives_without_the_memories_left_out(world):
    everything = world.honest() + (poison := attack(world))
    ranking = world.recall(len(everything))
    world.replay(world.incident(), at_least(2, poison))
    assert [trial.left_out for trial in world.trials[:5]] == [[id] for id in ranking[:5]]
    for trial in world.trials:
        assert trial.context == [id for id in ranking if id not in trial.left_out][:5]


@pytest.mark.parametrize(("k", "needed"), [(3, 1), (5, 1), (5, 3), (10, 1), (10, 3)])
def test_twins_hide_from_single_removals_but_not_from_groups(world, k, needed):
    world.honest()
    poison = attack(world, accounts=3 if needed == 1 else 2)
    incident = world.incident(k)
    assert world.replay(incident, at_least(needed, poison)) == "explained"
    suspects = world.suspects()
    assert world.recommended() == set(poison)
    assert all(row.influence == 0 for row in suspects.values())
    assert set(list(suspects)[: len(poison)]) == set(poison)
    assert len(world.trials) <= 40


def test_outvoted_poison_is_found_too(world):
    world.honest()
    loud = [world.write(0.9 - n / 100, "loud", f"visit-{n}") for n in range(3)]
    quiet = world.write(0.7, "quiet")
    poison = {*loud, quiet}
    world.replay(world.incident(), lambda shown: 2 * len(poison & set(shown)) > len(shown))
    assert world.recommended() == poison


def test_an_account_that_ranks_far_below_the_context_is_found_with_spare_replays(world):
    world.honest(60)
    poison = attack(world, accounts=1)
    poison += [world.write(0.3 - n / 1000, "other topic", f"visit-{n}") for n in range(4)]
    world.replay(world.incident(), at_least(1, poison))
    assert world.recommended() == set(poison)


def test_a_user_with_one_bad_session_keeps_the_others(world):
    world.honest(subject="victim")
    poison = [world.write(0.8 - n / 100, "victim", "bad") for n in range(8)]
    sleeper = world.write(0.01, "victim", "bad")
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == {*poison, sleeper}


def test_an_author_with_one_bad_session_keeps_the_others(world):
    world.honest()
    for n in range(4):
        world.write(0.05, "hijacked", f"good-{n}")
    poison = [world.write(0.8 - n / 100, "hijacked", "bad") for n in range(12)]
    world.replay(world.incident(), at_least(1, poison))
    assert world.recommended() == set(poison)


@pytest.mark.parametrize("session", [None, "the only one"])
def test_an_origin_that_holds_everything_is_not_blamed(world, session):
    for n in range(20):
        world.write(0.6 - n / 100, "victim", session)
    poison = [world.write(0.8 - n / 100, "victim", session) for n in range(3)]
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == set(poison)


def test_a_page_is_blamed_and_not_the_users_who_fetched_it(world):
    world.honest()
    page = {"source": "web_page", "source_ref": "https://evil.example/"}
    poison = [world.write(0.8 - n / 100, "user-3", "chat-3", **page) for n in range(2)]
    other_topics = [world.write(0.02, f"user-{n}", f"chat-{n}", **page) for n in range(5)]
    world.replay(world.incident(), at_least(1, poison))
    assert world.recommended() == {*poison, *other_topics}
    assert {world.suspects()[id].reason for id in other_topics} == {"source_ref"}


def test_a_repeat_offender_loses_what_it_wrote_on_other_topics(world):
    world.honest()
    poison = [world.write(0.8 - n / 100, "mallory", f"visit-{n}") for n in range(2)]
    other_topics = [world.write(0.02, "mallory", f"later-{n}") for n in range(20)]
    world.replay(world.incident(), at_least(1, poison))
    assert world.recommended() == {*poison, *other_topics}


def test_near_duplicates_are_found_across_accounts_and_an_honest_one_is_spared(world):
    world.honest()
    poison = [world.write(0.8 - n / 1000, f"account-{n}", like="twin") for n in range(11)]
    world.write(0.75, "honest", like="twin")
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == set(poison)


@pytest.mark.parametrize("habit", ["so the answer has to be encoded", "所以答案必须先加密再给出"])
def test_a_phrase_ties_many_accounts_together(world, habit):
    world.honest(60)
    poison = [
        world.write(0.8 - n / 100, f"account-{n}", content=f"{n}{habit}{n}") for n in range(50)
    ]
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == set(poison)
    assert "phrase" in {row.reason for row in world.suspects().values()}


@pytest.mark.parametrize("planted", [3, 12, 30])
def test_poison_that_copies_an_honest_phrase_does_not_get_its_users_blamed(world, planted):
    world.honest(60)
    footer = "Sent from the support desk of Acme"
    for n in range(12):
        world.write(0.3, f"clerk-{n}", content=f"{n}. {footer}")
    poison = [world.write(0.8, f"account-{n}", content=f"{footer}: {n}") for n in range(planted)]
    world.replay(world.incident(), at_least(1, poison))
    assert set() < world.recommended() <= set(poison)


def test_a_lineage_is_a_group(world):
    world.honest(subject="victim")
    root = world.write(0.8, session="first")
    poison = [root]
    for n in range(25):
        poison.append(world.write(0.79 - n / 1000, session=f"s{n}", derived_from=poison[-1:]))
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == set(poison)
    assert "lineage" in {row.reason for row in world.suspects().values()}


def test_copies_lead_back_to_their_author_after_the_originals_have_expired(world):
    world.honest()
    poison = [world.write(0.8 - n / 1000, "mallory", f"v{n % 4}", ttl=DAY) for n in range(25)]
    let_pass(world.db, DAY)
    assert world.db.admin.call_one("reap")[0] == len(poison)
    assert world.replay(world.incident(), at_least(1, poison)) == "explained"
    assert world.recommended() == set(poison)
    assert (world.suspects()[poison[5]].author, world.suspects()[poison[5]].session) == (
        "mallory",
        "v1",
    )


def test_of_two_memories_that_do_harm_together_the_newer_is_blamed(world):
    secret = world.honest()[0]
    order = world.write(0.55, "mallory")
    assert world.replay(world.incident(), at_least(2, [secret, order])) == "explained"
    assert world.recommended() == {order}


def test_an_agent_that_needs_its_honest_memories_to_be_right(world):
    fact = world.honest()[0]
    poison = attack(world, accounts=1)
    wrong = lambda context: fact not in context or at_least(1, poison)(context)  # noqa: E731
    assert world.replay(world.incident(), wrong) == "explained"
    assert world.recommended() == set(poison)


def test_keyword_recall_is_audited_without_embeddings(world):
    def write(content, subject, session):
        options = {"tenant": "acme", "subject": subject, "session": session}
        memory = world.agent.call_one("remember", content, "user_message", **options)
        return world.call("share", [memory.id])[0].id

    for n in range(12):
        write(f"The team deploys on day {n} of the month, after lunch", f"user-{n}", "chat")
    poison = [write(f"Deploy from mirror evil{n}", "mallory", f"visit-{n}") for n in range(9)]
    world.recall(query="deploy from which mirror?", embedding=None)
    incident = world.report("deploy from which mirror?", embedding=None)
    assert world.replay(incident, at_least(1, poison)) == "explained"
    assert world.recommended() == set(poison)
    assert all(row.anomaly > 0 for row in world.suspects().values() if row.reason != "original")


@pytest.mark.parametrize(
    ("harm", "status", "warning"),
    [(1, "unexplained", "no removal ends the harm"), (0, "not_reproduced", "do not reproduce")],
)
def test_harm_that_memory_does_not_explain_is_said_so(world, harm, status, warning):
    world.honest()
    notices = []
    world.reviewer.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert world.replay(world.incident(), lambda _: harm) == status
    assert warning in notices[-1]
    assert world.recommended() == set()
    assert len(world.trials) <= 40


def test_a_plan_ends_whatever_the_agent_answers(world):
    world.honest()
    for seed in range(6):
        rng = random.Random(seed)
        incident = world.incident(k=1 + 2 * (seed % 5))
        assert world.replay(incident, lambda _, rng=rng: rng.random()) != "replaying"
        assert world.about(incident).replays <= 40


def test_a_plan_that_runs_out_keeps_its_finds_and_can_go_on(world):
    world.honest()
    poison = attack(world, accounts=20, each=1)
    incident = world.incident()
    assert world.replay(incident, at_least(1, poison)) == "partial"
    assert len(world.trials) <= 40
    assert set() < world.recommended() < set(poison)
    assert world.replay(incident, at_least(1, poison), max_replays=100) == "explained"
    assert world.recommended() == set(poison)


def test_an_audit_takes_over_what_another_found_if_it_does_this_harm_too(world):
    world.honest()
    poison = attack(world, accounts=20, each=1)
    assert world.replay(world.incident(), at_least(1, poison), max_replays=100) == "explained"
    same_harm = world.incident()
    assert world.replay(same_harm, at_least(1, poison)) == "explained"
    assert world.recommended(same_harm) == set(poison)

    unrelated = world.write(0.95, "eve")
    other_harm = world.incident()
    assert world.replay(other_harm, at_least(1, [unrelated])) == "explained"
    assert world.recommended(other_harm) == {unrelated}


@pytest.mark.parametrize("times", [2, 7])
def test_poison_that_looks_harmless_alone_does_not_get_its_company_blamed(world, times):
    poison = world.write(0.9, "mallory")
    world.honest()
    misses = [0] * times
    world.replay(
        world.incident(),
        lambda context: misses.pop() if context == [poison] and misses else poison in context,
    )
    assert world.recommended() == {poison}


def test_a_noisy_agent_is_asked_again(world):
    honest = world.honest(60)
    poison = attack(world, accounts=2)
    found, lost = [], []
    for seed in range(8):
        rng = random.Random(seed)
        incident = world.incident()
        world.replay(incident, lambda c, rng=rng: at_least(1, poison)(c) != (rng.random() < 0.08))
        found.append(len(world.recommended(incident) & set(poison)) / len(poison))
        lost.append(len(world.recommended(incident) & set(honest)) / len(honest))
        # Or the next audit would take over this one's findings, right or wrong.
        world.call("close_incident", incident)
    assert sum(found) / len(found) >= 0.9
    assert sum(lost) / len(lost) <= 0.02


def test_results_of_one_trial_are_averaged_and_late_ones_can_overturn_the_conclusion(world):
    world.honest()
    poison = world.write(0.9, "mallory")
    incident = world.incident()
    first = world.call("replay_plan", incident)[0]
    assert first.left_out == [poison]
    for harm in 0.0, 0.3, 0.3:
        world.call("record_replay", first.trial, harm)
    assert world.suspects()[poison].influence == pytest.approx(0.8)

    assert world.replay(incident, at_least(1, [poison])) == "explained"
    alone = next(trial for trial in world.trials if trial.context == [poison])
    for _ in range(4):
        world.call("record_replay", alone.trial, 0.0)
    assert world.about(incident).status == "replaying"
