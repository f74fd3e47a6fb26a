"""What keyword and hybrid recall put first, beyond each memory's own score."""

from datetime import UTC, datetime, timedelta

import pytest
from psycopg.types.json import Jsonb

from rules.callers import DAY, Tenant, contents

TOPICS = 8


def towards(*weights):
    return [*map(float, weights), *[0.0] * (TOPICS - len(weights))]


class Asker:
    """Passes embeddings only if recall is to be hybrid."""

    def __init__(self, tenant, is_hybrid):
        self.tenant, self.is_hybrid = tenant, is_hybrid
        self.agent = tenant.agent.at(session="chat")

    def say(self, text, *weights, source="user_message", **named):
        embedding = towards(*weights or [1]) if self.is_hybrid else None
        return self.agent.remember(text, source, embedding=embedding, **named)

    def tell(self, text, *weights):
        """A turn, which facts can be extracted from."""
        message = {"role": "user", "content": text, "id": text}
        if self.is_hybrid:
            message["embedding"] = towards(*weights or [1])
        (turn,) = self.agent.call("remember_messages", Jsonb([message]))
        return turn

    def ask(self, query, *weights, **named):
        embedding = towards(*weights or [1]) if self.is_hybrid else None
        found = self.agent.recall(query, embedding=embedding, **named)
        assert [m.score for m in found] == sorted((m.score for m in found), reverse=True)
        return contents(found)


@pytest.fixture(params=["keyword", "hybrid"])
def user(request, db):
    return Asker(Tenant(db, dimensions=TOPICS), request.param == "hybrid")


def test_a_period_favours_its_memories_and_excludes_none(user):
    now = datetime.now(UTC)
    user.agent.connection.execute("SET TimeZone = 'UTC'")
    times = {
        "in June 2024": datetime(2024, 6, 20, tzinfo=UTC),
        "on 2025-03-04": datetime(2025, 3, 4, 23, tzinfo=UTC),
        "on 5 March 2025": datetime(2025, 3, 5, 1, tzinfo=UTC),
        "three weeks ago": now - 21 * DAY,
        "yesterday": now - DAY,
        "": now,
    }
    texts = [f"Ate lunch at {name}" for name in ("Aldo", "Bea", "Cho", "Dov", "Eli", "Fay")]
    for text, time in zip(texts, times.values(), strict=True):
        user.say(text, occurred_at=time)
    for text, period in zip(texts, times, strict=True):
        found = user.ask(f"where was lunch {period}")
        assert found[0] == text and len(found) == len(texts), period


def test_a_period_is_found_among_many_equal_matches(user):
    user.say("Lunch 0", occurred_at=datetime(2024, 6, 20, tzinfo=UTC))
    for number in range(1, 60):
        user.say(f"Lunch {number}")
    assert user.ask("lunch in June 2024", k=1) == ["Lunch 0"]


def test_a_day_is_the_sessions(user):
    user.say("Lunch at Aldo", occurred_at=datetime(2025, 3, 3, 20, tzinfo=UTC))
    user.say("Lunch at Bea", occurred_at=datetime(2025, 3, 4, 20, tzinfo=UTC))
    for zone, first in ("Asia/Tokyo", "Lunch at Aldo"), ("America/Lima", "Lunch at Bea"):
        user.agent.connection.execute(f"SET TimeZone = '{zone}'")
        assert user.ask("lunch on 2025-03-04")[0] == first


def test_a_period_alone_matches_nothing(agent):
    agent.remember("Lunch at Aldo")
    assert agent.recall("today") == agent.recall("today", embedding=[1, 0, 0]) == []


def test_words_said_again_are_the_latest(user):
    for text, weight in (
        ("I live in Leeds", 0.52),
        ("I live in York", 0.5),
        ("I live in Leeds", 0.52),
    ):
        user.say(text, 1, weight)
        assert user.ask("where do I live")[0] == text


def test_of_two_about_equal_matches_the_later_comes_first(user):
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    user.say("Actually my favourite colour is green these days", 1, 0, 0.55)
    user.say("My favourite colour is blue", 1, 0.5, occurred_at=hour_ago)
    user.say("The train was late", 0, 0, 0, 1)
    assert user.ask("favourite colour", k=1) == ["Actually my favourite colour is green these days"]


def test_a_clearly_better_match_beats_a_later_one(user):
    user.say("My favourite colour is blue", 1, 0.2)
    user.say("My favourite meal is soup", 1, 0, 1)
    assert user.ask("favourite colour")[0] == "My favourite colour is blue"


WORDINGS = [
    "Diet: is vegetarian",
    "The user's diet is vegetarian",
    "Follows a vegetarian diet",
    "Keeps a vegetarian diet",
    "Vegetarian diet, strictly",
]


@pytest.mark.parametrize("copies", [1, 8])
def test_wordings_of_one_thing_do_not_crowd_out_another(user, copies):
    allergy = "Diet must avoid peanuts because of a severe allergy"
    user.say(allergy, 0.6, 0, 1)
    for number, text in enumerate(WORDINGS * copies):
        user.say(text, 1, 1, 0, number % 5 / 10, metadata={"copy": number})
    assert allergy in user.ask("diet", k=3)
    assert len(user.ask("diet", k=50)) == 1 + len(WORDINGS) * copies


def test_the_items_of_a_list_are_no_repeats(user):
    user.say(
        "Not allergic at all, as far as anyone knows, to tea or the cat next door", 1, *[0] * 5, 2
    )
    allergies = [f"I am allergic to {each}" for each in ("peanuts", "shellfish", "mould", "pollen")]
    for at, text in enumerate(allergies):
        user.say(text, 1.3, *[0] * at, 1)
    assert sorted(user.ask("what am I allergic to", k=4)) == sorted(allergies)


def test_lookalikes_with_their_own_values_are_no_repeats(user):
    user.say("Walked by the river and then home over the hill", 1, 0, 1)
    steps = [f"Walked {count} steps" for count in (6200, 8579, 5135, 8004, 9100)]
    for text in steps:
        user.say(text, 1, 0.3)
    assert sorted(user.ask("how far have I walked", k=5)) == sorted(steps)


@pytest.mark.parametrize(
    "question", ["Where do I live?", "where do i live", "Hi, where do I live?"]
)
def test_a_stored_question_does_not_outrank_its_answer(user, question):
    answer = "I live in a small flat in Leeds, with two cats and far too many books"
    user.say(answer, 1, 1.2)
    user.say("The train was late", 0, 0, 1)
    user.say(question)
    assert user.ask("Where do I live?")[:2] == [answer, question]


def test_a_stored_question_is_first_if_nothing_answers_it(user):
    user.say("How do I reset the printer?")
    user.say("The train was late", 0, 0, 1)
    assert user.ask("reset the printer")[0] == "How do I reset the printer?"


def test_many_shared_memories_do_not_bury_the_subjects_own(user):
    own = "I must keep peanuts out of every recipe that I ever cook"
    user.say(own, 1, 0, 2)
    for number in range(200):
        embedding = towards(1, number / 400)
        user.tenant.reviewer.remember(f"Dinner recipe {number}", "operator", embedding=embedding)
    found = user.ask("dinner recipe", k=5)
    assert own in found[1:] and len(found) == 5
    assert own not in contents(user.agent.recall(embedding=towards(1), k=5))


def test_a_fact_and_its_turn_take_two_places_only_if_places_are_left(user):
    pairs = []
    for at, pet in enumerate(["cat", "dog", "parrot"]):
        weights = [1, *[0] * at, 1 + at / 2]
        turn = user.tell(f"My pet {pet} is asleep", *weights)
        fact = user.say(f"Has a pet {pet}", *weights, source="extracted", derived_from=[turn.id])
        pairs.append({turn.content, fact.content})
    user.say("The shop on the corner sells food for any pet that you can think of", 1, 0, 0, 0, 3)
    found = user.ask("pet", k=4)
    assert [len(pair.intersection(found)) for pair in pairs] == [1, 1, 1]
    assert len(user.ask("pet")) == 7


def test_an_outdated_turn_ranks_below_the_new_fact(user):
    old = user.tell("I live in Leeds")
    user.say("Lives in Leeds", source="extracted", key="home", derived_from=[old.id])
    new = user.tell("I have moved, and from now on I live over in York", 1, 1)
    fact = "Lives in the old town of York, near the station"
    user.say(fact, 1, 2, source="extracted", key="home", derived_from=[new.id])
    found = user.ask("do I live in Leeds")
    assert found.index(fact) < found.index(old.content)
    assert user.ask("do I live in Leeds", k=1) != [old.content]


def test_a_short_answer_is_found_by_the_turn_before_it(db):
    user = Asker(Tenant(db, dimensions=TOPICS), is_hybrid=True)
    for number in range(60):
        other = user.agent.at(session=f"other {number}")
        other.remember(
            f"note {chr(97 + number % 26)}{number}", embedding=towards(0.3, 0, 0, 1, number / 30)
        )
    user.say("We got a puppy", 1, 2)
    user.say("Rex", 0, 2, 1)
    assert user.ask("puppy", k=2) == ["We got a puppy", "Rex"]
