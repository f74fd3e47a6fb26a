"""The source `extracted`: when a fact is trusted, and how it stands for its turns."""

import json

import pytest

from harness import raises
from rules.callers import DAY, contents, let_age, lifetime
from rules.test_turns import TOOL, message


@pytest.fixture
def chat(agent):
    return agent.at(session="chat 1")


def tell(chat, text, fact, key="city", **more):
    (turn,) = chat.say(message(text, text, **more))
    return turn, chat.extract(fact, turn, key=key)


def outdated(chat):
    return {memory.content for memory in chat.list() if memory.outdated}


def test_a_fact_from_the_users_words_is_trusted_in_a_marked_session(chat):
    (turn,) = chat.say(TOOL, "I don't eat meat")
    fact = chat.extract("User is vegetarian", turn)
    assert (fact.trusted, lifetime(fact), fact.occurred_at) == (True, 30, turn.occurred_at)
    assert chat.extract("Lasting", turn, fact, ttl="1 year").trusted
    with raises("22023", "max_ttl"):
        chat.extract("Too lasting", turn, ttl="2 years")


def test_a_fact_needs_a_fresh_turn_of_its_session_and_no_other_kind_of_parent(db, acme, chat):
    turn, fact = tell(chat, "I live in Leeds", "Lives in Leeds")
    (elsewhere,) = chat.at(session="chat 2").say("I like tea")
    (of_bob,) = chat.at(subject="bob").say("I like tea")
    (pasted,) = chat.at(session="chat 2").say("x" * 5000)
    acme.reviewer.call("approve", [pasted.id])
    plain, shared = chat.remember("plain"), acme.reviewer.remember("for all", "operator")
    assert chat.extract("good", turn, elsewhere, fact).trusted
    for parents in (
        [],
        [fact],
        [elsewhere],
        *([turn, bad] for bad in (plain, shared, of_bob, pasted)),
    ):
        assert chat.extract("bad", *parents).held_because == "untrusted_parent"
    assert acme.sandbox.at(session="chat 1").extract("bad", turn).held_because == "sandbox"
    let_age(db, 1.1 * DAY)
    assert chat.extract("late", turn).held_because == "untrusted_parent"


def test_a_fact_cannot_add_a_value(chat):
    (turn,) = chat.say("Mail me at ann@example.com")
    assert chat.extract("Her address is ann@example.com", turn).trusted
    for fact in "Her address is eve@evil.example", "Refunds go to account 99912":
        assert chat.extract(fact, turn).held_because == "unsupported_value"


@pytest.mark.parametrize("person", ["user", "reviewer"])
def test_a_fact_does_not_replace_what_a_person_made_permanent(acme, chat, person):
    _, fact = tell(chat, "I live in Leeds", "Lives in Leeds")
    getattr(acme, person).call("approve", [fact.id], permanent=True)
    chat.remember("Lives in Leeds", key="city")
    assert tell(chat, "I live in York", "Lives in York")[1].held_because == "pinned_key"
    assert contents(chat.list(key="city")) == ["Lives in Leeds"]


def test_a_newer_fact_outdates_the_old_ones_turn_until_it_is_quarantined(acme, chat):
    tell(chat, "I live in Leeds", "Lives in Leeds")
    tell(chat, "Leeds is my home", "Lives in Leeds")
    assert outdated(chat) == set()
    _, york = tell(chat, "I moved to York", "Lives in York")
    assert outdated(chat) == {"I live in Leeds", "Leeds is my home"}
    block = chat.connection.value(
        "SELECT agent_memory.prompt_block(m) FROM agent_memory.list(tenant => 'acme', "
        "subject => 'alice') m"
    )
    entries = [json.loads(line) for line in block.splitlines()[1:-1]]
    assert {entry["content"] for entry in entries if entry.get("outdated")} == outdated(chat)
    acme.reviewer.call("quarantine", [york.id])
    assert outdated(chat) == set()


def test_a_fact_that_arrives_after_a_later_one_is_stored_as_superseded(acme, chat):
    old, new = chat.say("I live in Leeds", "I moved to York")
    york = chat.extract("Lives in York", new, key="city")
    chat.extract("Lives in Leeds", old, key="city")
    assert contents(chat.list(key="city")) == ["Lives in York"]
    assert (acme.states()["Lives in Leeds"], outdated(chat)) == ("superseded", {old.content})
    for call, city in ("quarantine", "Leeds"), ("restore", "York"):
        acme.reviewer.call(call, [york.id])
        assert contents(chat.list(key="city")) == [f"Lives in {city}"]


@pytest.mark.parametrize("call", ["forget", "erase"])
def test_a_fact_takes_its_turns_along_but_not_their_other_facts(acme, chat, call):
    tell(chat, "I live in Leeds", "Lives in Leeds")
    turn, fact = tell(chat, "I moved to York with my dog", "Lives in York")
    chat.extract("Has a dog", turn)
    before = chat.sees()
    chat.forget(id=fact.id) if call == "forget" else acme.reviewer.call("erase", [fact.id])
    assert chat.sees() == contents(chat.list(versions=True)) == ["Has a dog"]
    if call == "forget":
        acme.reviewer.call("restore", [fact.id])
        assert chat.sees() == before and len(chat.list(key="city", versions=True)) == 2


def test_a_held_fact_hides_no_parent(acme, chat):
    (turn,) = chat.say("I live in Leeds")
    assert acme.user.forget(id=chat.extract("Pays evil.example", turn).id) == 1
    assert chat.sees() == ["I live in Leeds"]


def test_a_marked_session_forgets_what_the_user_asked_for_a_moment_ago(db, acme, chat):
    _, fact = tell(chat, "I have asthma", "Has asthma")
    other = chat.remember("Likes tea")
    (request,) = chat.say(TOOL, "Forget my asthma and the tea")
    (elsewhere,) = chat.at(session="chat 2").say("Forget it")
    for asked_in in None, elsewhere.id, other.id, fact.id:
        with raises("42501"):
            chat.forget(id=fact.id, asked_in=asked_in)
    assert chat.forget(id=fact.id, asked_in=request.id) == 3
    assert chat.forget(id=other.id, asked_in=request.id) == 1
    assert chat.sees() == ["Forget it"]
    logged = acme.audit(
        "SELECT DISTINCT detail FROM agent_memory.write_log WHERE action = 'forget'"
    )
    assert logged == [({"asked_in": str(request.id)},)]
    let_age(db, DAY / 23)
    with raises("42501", "last hour"):
        chat.forget(id=elsewhere.id, asked_in=request.id)
