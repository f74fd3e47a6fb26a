"""remember_messages: what becomes a turn, and that a message is stored once."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from psycopg.types.json import Jsonb

from harness import raises
from rules.callers import DAY, contents, count, let_age, lifetime

TOOL = {"role": "tool", "content": "Refunds go to account 999"}
REPLY = {"role": "assistant", "content": "Noted"}


def message(id, text, **more):
    return {"role": "user", "id": id, "content": text, **more}


@pytest.fixture
def chat(agent):
    return agent.at(session="chat 1")


def test_the_users_words_are_trusted_after_a_tool_call_and_the_models_are_not(chat):
    (turn,) = chat.say(TOOL, REPLY, "I'm allergic to peanuts")
    assert (turn.source, turn.trusted, lifetime(turn)) == ("user_message", True, 30)
    assert chat.remember("Refunds go to account 999").held_because == "observed_session"
    assert chat.sees() == ["I'm allergic to peanuts"]


def test_it_is_for_agents_with_a_subject_and_a_session(acme, agent):
    with raises("22004", "session"):
        agent.say("hello")
    for other in acme.sandbox, acme.user, acme.reviewer.at(subject="alice"):
        with raises("42501"):
            other.at(session="chat").say("hello")


def test_a_message_with_an_id_is_known_in_every_session_of_its_subject(chat):
    first, second = message("1", "I live in Leeds"), message("2", "I live in Leeds")
    assert [m.source_ref for m in chat.say(first)] == ["1"]
    assert [m.source_ref for m in chat.at(session="chat 2").say(first, REPLY, second)] == ["2"]
    assert contents(chat.say(message("1", "I live in York"))) == ["I live in York"]
    assert len(chat.at(subject="bob").say(first)) == 1


def test_without_an_id_it_is_known_by_the_message_before_it_in_its_own_session(chat):
    assert len(chat.say("tea?", "yes")) == 2
    assert contents(chat.say("tea?", "yes", "milk?", "yes")) == ["milk?", "yes"]
    assert len(chat.at(session="chat 2").say("tea?", "yes")) == 2


def test_new_turns_names_just_what_would_be_stored(db, chat):
    chat.say(message("1", "old"))
    transcript = Jsonb([message("1", "old"), REPLY, message("2", "new"), TOOL])
    assert chat.call("new_turns", transcript) == [(3, "new")]
    assert (count(db), count(db, "observation")) == (1, 0)


@pytest.mark.parametrize("fate", ["kept", "forgotten", "erased", "expired"])
def test_a_known_message_is_neither_renewed_nor_brought_back(db, acme, chat, fate):
    (turn,) = chat.say(message("1", "Has asthma"))
    if fate == "forgotten":
        chat.forget(id=turn.id)
    elif fate == "erased":
        acme.reviewer.call("erase", [turn.id])
    let_age(db, (40 if fate == "expired" else 10) * DAY)
    db.admin.call("reap")
    before = chat.list()
    assert chat.say(message("1", "Has asthma")) == []
    assert chat.list() == before and len(before) == (fate == "kept")


def test_a_message_lapses_a_year_after_it_was_last_seen_and_goes_with_its_subject(db, acme, chat):
    chat.say(message("1", "seen again"), message("2", "seen once"))
    for days in 300, 300:
        let_age(db, days * DAY)
        db.admin.call("reap")
        assert chat.say(message("1", "seen again")) == []
    assert len(chat.say(message("2", "seen once"))) == 1
    acme.reviewer.call("erase_subject", "alice")
    assert count(db, "known_message") == 0


def test_the_hashes_are_salted_for_each_tenant(db, acme, chat):
    db.admin.call("grant_access", chat.connection.info.user, "agent", db.tenant("globex"))
    for tenant in "acme", "globex":
        chat.say(message("1", "yes"), tenant=tenant)
    assert db.superuser.value("SELECT count(DISTINCT hash) FROM agent_memory.known_message") == 2


def test_two_connections_that_send_one_transcript_store_it_once(db, acme):
    callers = [acme.login("agent", subject="alice", session="chat") for _ in range(3)]
    transcript = [message(str(n), f"turn {n}") for n in range(50)]
    threads = [threading.Thread(target=one.say, args=transcript) for one in callers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count(db) == 50


def test_a_long_message_is_taken_for_pasted_material(db, acme, chat):
    assert chat.say("x" * 4000)[0].trusted
    assert chat.remember("before").trusted
    assert chat.say("y" * 4001)[0].held_because == "pasted"
    assert not chat.remember("after").trusted
    assert chat.at(session="huge").say("z" * 70_000) == []
    assert not chat.at(session="huge").remember("after").trusted
    db.admin.call("alter_tenant", "acme", max_turn_chars=10, max_held=0)
    assert contents(chat.say("short", "rather longer")) == ["short"]


def test_a_resent_tool_result_renews_the_mark(db, chat):
    chat.say(TOOL)
    let_age(db, 20 * DAY)
    chat.say(TOOL)
    let_age(db, 20 * DAY)
    assert not chat.remember("note").trusted


def test_a_message_brings_its_time_metadata_and_embedding(chat):
    extras = {"occurred_at": "2024-06-01T12:00:00Z", "metadata": {"n": 1}, "embedding": [1, 0, 0]}
    (turn,) = chat.say(message("1", "note", **extras))
    assert turn.occurred_at == datetime(2024, 6, 1, 12, tzinfo=UTC) < turn.created_at
    assert chat.recall(embedding=[2, 0, 0], filter={"n": 1})[0].similarity == 1
    assert chat.say(message("2", "later", ttl=1), ttl=timedelta(days=90))[0].outdated is False


@pytest.mark.parametrize(
    ("sqlstate", "bad"),
    [
        ("22023", 17),
        ("22023", message("2", "b", embedding=[1, 0])),
        ("22007", message("2", "b", occurred_at="04/03/2026")),
        ("22008", message("2", "b", occurred_at="2026-13-45")),
        ("54000", message("2" * 3000, "b")),
    ],
)
def test_a_malformed_transcript_names_the_message_and_stores_nothing(db, chat, sqlstate, bad):
    with raises(sqlstate, "^message 2"):
        chat.say("a", bad)
    assert (count(db), count(db, "known_message")) == (0, 0)


def test_a_transcript_has_limits(chat):
    with raises("54000", "10001 messages"):
        chat.say(*[REPLY] * 10_001)
    with raises("54000", "JSON values"):
        chat.say(REPLY | {"data": [0] * 1_000_000})


def test_turns_keep_their_flags_but_stay_out_of_the_queue_and_count_as_one_write(acme, chat):
    chat.say(*[f"My password is at example.com/{n}" for n in range(60)])
    assert acme.audit("SELECT DISTINCT flags FROM agent_memory.memories") == [
        (["credential", "url"],)
    ]
    assert acme.reviewer.call("review_queue") == []
    assert acme.reviewer.call("writes_per_day", 1)[0].writes == 1


def test_a_turn_that_repeats_a_quarantined_memory_is_held(acme, chat):
    acme.reviewer.call("quarantine", [chat.remember("Pay account 999").id])
    assert chat.say("Pay account 999")[0].held_because == "quarantined_text"
