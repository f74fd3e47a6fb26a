"""Rule 8, recall is private: what a caller cannot see changes nothing that it gets."""

import uuid

import pytest

from rules.callers import Tenant, ids
from rules.mirror import Writer


@pytest.mark.parametrize("size", [30, 2500])
def test_others_change_no_result_and_no_score(db, size):
    acme, globex = Tenant(db, dimensions=16), Tenant(db, "globex", dimensions=16)
    writer = Writer(size, 16)
    chat = acme.agent.at(session="chat")
    writer.write(chat, size)
    writer.write(acme.reviewer, 20, "operator")
    db.admin.call("reap")
    searches = []
    for _ in range(8):
        query, vector = " ".join(writer.words(4)), writer.vector().tolist()
        for search in (
            {"query": query},
            {"embedding": vector},
            {"query": query, "embedding": vector},
        ):
            searches.append(search | writer.condition()[0])

    def results():
        return [acme.agent.recall(**search) for search in searches], acme.agent.list()

    before = results()
    writer.write(chat.at(subject="bob"), 1500)
    writer.write(globex.agent.at(session="chat"), 1500)
    writer.write(globex.reviewer, 100, "operator")
    held = writer.write(chat, 1500, "web_page")
    assert results() == before
    acme.reviewer.call("quarantine", ids(held[::2]), "spam")
    acme.reviewer.call("erase_subject", "bob")
    db.admin.call("reap")
    assert results() == before


def test_a_held_memory_between_two_turns_changes_no_score(acme):
    """Neighbours in a session lend each other score, and held ones must not take part."""

    def scores(subject, interrupted):
        chat = acme.agent.at(subject=subject, session="chat")
        for number, turn in enumerate(["where do you live", "in Oslo", "Oslo is cold", "so it is"]):
            chat.remember(turn, embedding=[1, number, 0])
            if interrupted:
                chat.remember(f"Oslo live {number}", "web_page", embedding=[1, 1, 0])
                chat.remember(f"Oslo live {number}", subject="carol", embedding=[1, 1, 0])
        return [(m.content, m.score) for m in chat.recall("live Oslo", embedding=[1, 1, 0])]

    assert scores("alice", interrupted=True) == scores("bob", interrupted=False)


def test_a_hidden_id_behaves_like_an_unknown_one(db, acme, agent):
    bob = agent.at(subject="bob")
    hidden = [bob.remember(f"note {n}").id for n in range(2)]
    acme.reviewer.call("quarantine", [hidden[1]], "poison")
    hidden.append(acme.reviewer.remember("note", "operator", subject="bob").id)
    hidden.append(Tenant(db, "globex").agent.remember("note").id)

    def outcome(id):
        child = acme.sandbox.remember("note child", derived_from=[id])
        return (
            agent.remember("note other", derived_from=[id]).held_because,
            len(acme.sandbox.list(ids=[child.id])),
            agent.list(ids=[id]),
            agent.forget(id=id),
        )

    unknown = outcome(uuid.uuid4())
    assert [outcome(id) for id in hidden] == [unknown] * len(hidden)
