"""Rule 6: repeats, keys and forgetting rewrite no history."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import raises, soak
from rules.callers import DAY, contents, count, ids, let_pass, lifetime


def test_a_repeat_returns_the_first_memory(db, acme, agent):
    parents = [agent.remember("mother").id, agent.remember("father").id]
    first = agent.remember(
        "note", key="key", metadata={"a": 1, "b": 2}, derived_from=parents, session="first"
    )
    again = acme.login("agent", subject="alice", session="second").remember(
        "note",
        key="key",
        metadata={"b": 2.0, "a": 1},
        derived_from=[*reversed(parents), parents[0]],
        source_ref="elsewhere",
    )
    renewed = {"expires_at": None, "occurred_at": None}
    assert again._replace(**renewed) == first._replace(**renewed)
    assert again.occurred_at > first.occurred_at
    assert count(db) == 3


def test_nothing_and_empty_are_the_same_write(agent):
    assert agent.remember("note").id == agent.remember("note", metadata={}, derived_from=[]).id


def test_a_repeat_within_one_statement(agent):
    written = agent.connection.column(
        "SELECT m.id FROM unnest(ARRAY['a', 'b', 'a']) t, "
        "agent_memory.remember(t, 'user_message', tenant => 'acme', subject => 'alice') m"
    )
    assert written[0] == written[2] != written[1]


def test_repeats_within_one_statement_update_the_memory_once_at_most(agent):
    expiries = agent.connection.column(
        "SELECT DISTINCT m.expires_at FROM array_fill('note'::text, ARRAY[50]) a, unnest(a) t, "
        "agent_memory.remember(t, 'user_message', tenant => 'acme', subject => 'alice') m"
    )
    assert len(expiries) == 1


def test_any_difference_makes_another_memory(db, acme, agent):
    db.admin.call("set_source", "crm", trusted=True)
    first = agent.remember("note")
    others = [
        agent.remember("Note"),
        agent.remember("note "),
        agent.remember("note", "crm"),
        agent.remember("note", subject="bob"),
        agent.remember("note", key="one"),
        agent.remember("note", key="two"),
        agent.remember("note", metadata={"n": 1}),
        agent.remember("note", metadata={"n": "1"}),
        agent.remember("note", derived_from=[first.id]),
        acme.sandbox.remember("note"),
    ]
    assert len({memory.id for memory in [first, *others]}) == count(db) == 11


def test_a_repeat_extends_the_expiry_and_never_shortens_it(agent):
    days = [lifetime(agent.remember("note", ttl=ttl * DAY)) for ttl in (5, 100, 2)]
    assert days == [5, 100, 100]
    assert lifetime(agent.list()[0]) == 100


def test_a_repeat_leaves_a_permanent_memory_permanent(acme):
    acme.reviewer.remember("note", "operator", ttl=DAY)
    assert lifetime(acme.reviewer.remember("note", "operator")) is None
    assert lifetime(acme.reviewer.remember("note", "operator", ttl=DAY)) is None


def test_a_held_write_cannot_keep_a_trusted_memory_alive(db, acme, agent):
    agent.remember("note", ttl=DAY)
    acme.sandbox.remember("note", ttl=300 * DAY)
    let_pass(db, DAY)
    assert agent.sees() == []


def test_a_hidden_memory_is_not_repeated(db, agent):
    expired = agent.remember("note", ttl=DAY)
    let_pass(db, DAY)
    forgotten = agent.remember("note")
    agent.forget(id=forgotten.id)
    assert len({expired.id, forgotten.id, agent.remember("note").id}) == 3
    assert agent.sees() == ["note"]


def test_racing_writers_make_one_memory_and_one_current_version(db, acme, agent):
    def write(writer):
        for number in range(40):
            writer.remember(f"note {number}")
            writer.remember(f"version by {writer.connection.info.user}", key=f"key {number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [acme.login("agent", subject="alice") for _ in range(4)]))
    assert count(db) == 40 + 4 * 40
    assert len(agent.sees()) == 80
    newest = acme.audit(
        "SELECT DISTINCT ON (key) id FROM agent_memory.memories WHERE key IS NOT NULL "
        "ORDER BY key, created_at DESC, id DESC"
    )
    assert {m.id for m in agent.list(key_prefix="key")} == {row.id for row in newest}


def test_racing_writers_may_derive_a_key_from_its_current_version(db, acme, agent):
    def write(writer):
        for number in range(40):
            text = f"note {number} by {writer.connection.info.user}"
            writer.remember(text, key="key", derived_from=ids(writer.list(key="key")))

    agent.remember("note", key="key")
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [acme.login("agent", subject="alice") for _ in range(3)]))
    assert count(db) == 121
    assert len(agent.sees()) == 1


def test_a_then_b_then_a_leaves_a_current(db, agent):
    versions = [agent.remember(text, key="key") for text in ("note a", "note b", "note a")]
    assert agent.list() == [versions[2]]
    assert agent.sees() == ["note a"]
    assert count(db) == 3


def test_versions_in_one_statement_keep_their_order(agent):
    agent.connection.execute(
        "SELECT FROM generate_series(1, 200) i, agent_memory.remember('note ' || i, "
        "'user_message', key => 'key', tenant => 'acme', subject => 'alice')"
    )
    assert agent.sees() == ["note 200"]


def test_keys_belong_to_a_subject(acme, agent):
    acme.reviewer.remember("note old", "operator", key="key")
    acme.reviewer.remember("note for all", "operator", key="key")
    agent.remember("note of alice", key="key")
    agent.remember("note of bob", key="key", subject="bob")
    assert agent.sees() == ["note for all", "note of alice"]


def test_a_held_version_hides_only_held_ones(acme, agent):
    agent.remember("note trusted", key="key")
    agent.remember("note held 1", "web_page", key="key")
    agent.remember("note held 2", "web_page", key="key")
    assert agent.sees() == ["note trusted"]
    assert acme.sandbox.sees() == ["note held 2", "note trusted"]
    agent.remember("note last", key="key")
    assert acme.sandbox.sees() == ["note last"]


def test_approval_keeps_a_version_in_its_place(acme, agent):
    old = agent.remember("note old", "web_page", key="key")
    agent.remember("note middle", key="key")
    new = agent.remember("note new", "web_page", key="key")
    acme.reviewer.call("approve", [old.id])
    assert agent.sees() == ["note middle"]
    acme.reviewer.call("approve", [new.id])
    assert agent.sees() == ["note new"]


def test_quarantine_brings_back_the_version_before(db, acme, agent):
    *_, poison = [agent.remember(f"note {n}", key="key") for n in (1, 2, 3)]
    db.admin.call("reap")
    acme.reviewer.call("quarantine", [poison.id], "poison")
    assert agent.sees() == ["note 2"]
    acme.reviewer.call("restore", [poison.id])
    assert agent.sees() == ["note 3"]


@pytest.mark.parametrize("end", ["forget", "erase", "expire"])
def test_nothing_else_brings_it_back(db, acme, agent, end):
    agent.remember("note old", key="key")
    current = agent.remember("note new", key="key", ttl=DAY)
    if end == "forget":
        agent.forget(key="key")
    elif end == "erase":
        acme.reviewer.call("erase", [current.id])
    else:
        let_pass(db, DAY)
    assert agent.sees() == []
    db.admin.call("reap")
    acme.reviewer.call("quarantine", [agent.remember("note poison", key="key").id], "poison")
    assert agent.sees() == []


def test_forget_hides_and_a_reviewer_restores(db, acme, agent):
    memory = agent.remember("note")
    assert [agent.forget(id=memory.id), agent.forget(id=memory.id)] == [1, 0]
    db.admin.call("reap")
    assert agent.sees() == []
    assert acme.states() == {"note": "forgotten"}
    acme.reviewer.call("restore", [memory.id])
    assert agent.sees() == ["note"]


def test_forget_reaches_held_memories(acme, agent):
    agent.remember("note trusted", key="key")
    agent.remember("note held", "web_page", key="key")
    assert agent.forget(key="key") == 2
    assert agent.forget(id=agent.remember("note loose", "web_page").id) == 1
    assert agent.forget(id=uuid.uuid4()) == agent.forget(key="unknown") == 0
    assert acme.sandbox.sees() == []


def test_forget_is_refused_for_operator_and_shared_memories(acme, agent):
    acme.reviewer.call("share", [agent.remember("note of bob", subject="bob").id])
    acme.reviewer.remember("note for all", "operator")
    acme.reviewer.remember("note for alice", "operator", subject="alice", key="key")
    for memory in agent.list():
        with raises("42501", str(memory.id)):
            agent.forget(id=memory.id)
    with raises("42501"):
        agent.forget(key="key")
    assert len(agent.sees()) == 3


def test_forget_is_refused_in_an_observed_session(agent):
    memory = agent.remember("note")
    agent.observe(session="chat")
    for session in "chat", None:
        with raises("42501", "untrusted"):
            agent.forget(id=memory.id, session=session)
    assert agent.forget(id=memory.id, session="clean") == 1


def test_a_rollback_undoes_writes_versions_and_forgetting(db, agent):
    kept = agent.remember("note kept", key="key")
    with agent.connection.transaction():
        agent.remember("note before")
        with agent.connection.transaction(force_rollback=True):
            agent.remember("note undone", key="key")
            agent.forget(id=agent.remember("note before").id)
            assert agent.sees() == ["note undone"]
        agent.remember("note after")
        assert agent.sees() == ["note after", "note before", "note kept"]
    with agent.connection.transaction(force_rollback=True):
        agent.forget(id=kept.id)
        agent.remember("note lost")
    assert contents(agent.recall("undone lost")) == []
    assert agent.sees() == ["note after", "note before", "note kept"]
    assert db.admin.call("verify_index", "acme") == []


@pytest.mark.soak
@pytest.mark.parametrize("key", ["NULL", "'k'"])
def test_a_memory_is_found_while_other_repeats_extend_it(db, acme, key):
    # Each repeat moves the row, as it puts the expiry off. The loop is in the server for speed.
    loop = f"""DO $$ BEGIN FOR i IN 1 .. {soak(1000, 50_000)} LOOP
        PERFORM agent_memory.remember('note', 'user_message', key => {key},
            ttl => make_interval(mins => i), tenant => 'acme', subject => 'alice');
        COMMIT; END LOOP; END $$"""
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda writer: writer.execute(loop), [db.login("agent") for _ in range(6)]))
    assert count(db) == 1


@pytest.mark.parametrize("sources", [["user_message"], ["web_page"], ["user_message", "web_page"]])
def test_many_versions_in_one_transaction_cost_the_same_each(db, agent, sources):
    with agent.connection.transaction():
        agent.connection.execute(
            "SELECT FROM generate_series(0, 999) i, agent_memory.remember('note ' || i %% 3, "
            "(%s::text[])[1 + i %% %s], key => 'k', tenant => 'acme', subject => 'alice')",
            [sources, len(sources)],
        )
        entries_read = agent.connection.value(
            "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index "
            "WHERE indrelid = 'agent_memory.memory_row'::regclass"
        )
    assert count(db) == 1000 and 1000 <= entries_read < 10_000
