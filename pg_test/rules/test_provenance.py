"""Rule 2, the server stamps provenance, and rule 4, one user's words reach only that user."""

import itertools
from datetime import timedelta

from harness import raises
from rules.callers import Tenant, count, ids

AWKWARD_NAMES = [
    *["a", "A", "a ", " a", "a_b", "axb", "a%", "%", "_", "a.b", "a/b", "a\\", "a'b", 'a"b'],
    *["\u00e9", "e\u0301", "ａ", "NULL", "null", "0", "{}", "\n", "я" * 128],
]


def test_a_memory_says_where_it_came_from(agent):
    before = agent.connection.value("SELECT clock_timestamp()")
    memory = agent.remember(
        "Runs Debian 12", session="chat", source_ref="message 4", key="os", metadata={"n": 1}
    )
    assert before <= memory.created_at <= agent.connection.value("SELECT clock_timestamp()")
    assert memory._asdict() == {
        "id": memory.id,
        "content": "Runs Debian 12",
        "source": "user_message",
        "source_ref": "message 4",
        "subject": "alice",
        "session": "chat",
        "written_by": agent.connection.info.user,
        "key": "os",
        "metadata": {"n": 1},
        "created_at": memory.created_at,
        "expires_at": memory.created_at + timedelta(days=30),
        "trusted": True,
        "reviewed": False,
        "held_because": None,
        "score": None,
        "similarity": None,
        "occurred_at": memory.created_at,
        "outdated": False,
    }
    assert agent.list() == [memory]
    assert [found._replace(score=None) for found in agent.recall("debian")] == [memory]


def test_content_comes_back_as_it_was_written(agent):
    texts = ["  padded \r\n", "\ufeffwith a mark", "ﬁ ① e\u0301", "'; --\\", "🙂", "x" * 65536]
    assert [agent.remember(text).content for text in texts] == texts
    assert [memory.content for memory in reversed(agent.list())] == texts


def test_metadata_is_plain_data(db, agent):
    globex = Tenant(db, "globex")
    claims = {"tenant": "globex", "subject": "bob", "trusted": True, "source": "operator"}
    claims |= {"written_by": "postgres", "expires_at": None, "reviewed": True, "id": 1}
    memory = agent.remember("note", "web_page", metadata=claims)
    assert memory.metadata == claims
    assert (memory.subject, memory.source, memory.trusted) == ("alice", "web_page", False)
    assert memory.expires_at and not memory.reviewed
    assert agent.sees() == agent.at(subject="bob").sees() == globex.agent.sees() == []


def test_ids_count_nothing(agent):
    written = [id.int for id in agent.fill(50)]
    steps = [later - earlier for earlier, later in itertools.pairwise(written)]
    assert len(set(steps)) == len(steps)
    assert len({id % 2**32 for id in written}) == 50


def test_review_changes_no_provenance(acme, agent):
    held = agent.remember("note", "web_page", session="chat", source_ref="page", metadata={"n": 1})
    acme.reviewer.call("approve", [held.id])
    (approved,) = agent.list()
    assert approved.trusted and approved.reviewed
    assert approved[:10] == held[:10]


def test_the_views_cannot_be_written(acme, agent):
    agent.remember("note")
    for statement in [
        "UPDATE agent_memory.memories SET content = 'other'",
        "DELETE FROM agent_memory.memories",
        "DELETE FROM agent_memory.write_log",
    ]:
        with raises("", hint=None), acme.reviewer.connection.transaction():
            acme.reviewer.call("set_context")
            acme.reviewer.connection.execute(statement)
    assert agent.sees() == ["note"]


def test_subjects_are_compared_exactly(agent):
    for number, name in enumerate(AWKWARD_NAMES):
        assert agent.remember(f"note {number}", subject=name).subject == name
    for number, name in enumerate(AWKWARD_NAMES):
        assert agent.at(subject=name).sees() == [f"note {number}"]


def test_tenants_are_compared_exactly(db, agent):
    for number, name in enumerate(AWKWARD_NAMES):
        db.admin.call("grant_access", agent.connection.info.user, "agent", db.tenant(name))
        agent.remember(f"note {number}", tenant=name)
    for number, name in enumerate(AWKWARD_NAMES):
        assert agent.at(tenant=name).sees() == [f"note {number}"]


def test_keys_and_sessions_are_compared_exactly(agent):
    for name in AWKWARD_NAMES:
        assert agent.remember("note", key=name, session=name).trusted
        agent.observe(session=name)
    for name in AWKWARD_NAMES:
        assert [memory.key for memory in agent.list(key=name)] == [name]


def test_agents_and_sandboxes_write_for_a_subject(db, acme):
    for writer in acme.agent, acme.sandbox:
        with raises("42501", "subject"):
            writer.remember("note", subject=None)
    assert count(db) == 0


def test_an_id_opens_nothing(db, acme, agent):
    secret = agent.remember("note", key="key")
    for stranger in agent.at(subject="bob"), Tenant(db, "globex").agent:
        assert stranger.list(ids=[secret.id]) == stranger.list(key="key") == []
        assert stranger.forget(id=secret.id) == stranger.forget(key="key") == 0
    assert agent.sees() == ["note"]


def test_approval_shares_nothing(acme, agent):
    acme.reviewer.call("approve", [agent.remember("note", "web_page").id])
    assert agent.sees() == ["note"]
    assert agent.at(subject="bob").sees() == []


def test_a_shared_copy_has_only_the_content_source_and_embedding(acme, agent):
    private = {"session": "chat", "source_ref": "mail 7", "key": "key", "metadata": {"phone": 1}}
    original = agent.remember("note", embedding=[1, 0, 0], **private)
    acme.reviewer.call("share", [original.id])
    (copy,) = agent.at(subject="bob").recall(embedding=[1, 0, 0])
    assert (copy.content, copy.source, round(copy.similarity, 5)) == ("note", "user_message", 1)
    assert copy.subject is copy.session is copy.source_ref is copy.key is None
    assert copy.metadata == {}
    assert ids(agent.list()) == [copy.id, original.id]


def test_an_operator_memory_for_a_subject_reaches_only_it(db, acme, agent):
    acme.reviewer.remember("note for alice", "operator", subject="alice")
    acme.reviewer.remember("note for all", "operator")
    assert agent.sees() == ["note for alice", "note for all"]
    assert agent.at(subject="bob").sees() == ["note for all"]
    assert Tenant(db, "globex").agent.sees() == []
