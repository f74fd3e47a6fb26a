"""occurred_at, the conditions of list on time and versions, and a tenant's embedding model."""

from datetime import UTC, datetime

from harness import raises
from rules.callers import DAY, contents, lifetime

JUNE, JULY = datetime(2024, 6, 1, 23, tzinfo=UTC), datetime(2024, 7, 1, tzinfo=UTC)


def test_filters_go_by_when_it_was_said_and_expiry_by_when_it_was_written(agent):
    old = agent.remember("note old", occurred_at=JUNE)
    new = agent.remember("note new", occurred_at=datetime.now(UTC) + DAY)
    assert (old.occurred_at, lifetime(old)) == (JUNE, 30) and new.occurred_at <= new.created_at
    for read in agent.list, lambda **window: agent.recall("note", **window):
        assert contents(read(since=JUNE, until=JULY)) == ["note old"]
        assert contents(read(since=JULY)) == ["note new"] and read(until=JUNE) == []
    with raises("22008", "1970"):
        agent.remember("note", occurred_at="-infinity")


def test_words_that_a_trusted_write_says_again_count_as_said_then(agent):
    first = agent.remember("note", occurred_at=JUNE)
    assert agent.remember("note", occurred_at=JUNE - DAY).occurred_at == JUNE
    assert agent.remember("note").id == first.id
    assert (
        contents(agent.recall("note", since=JULY)) == contents(agent.list(since=JULY)) == ["note"]
    )
    agent.remember("held", "web_page", occurred_at=JUNE)
    assert agent.remember("held", "web_page").occurred_at == JUNE


def test_the_block_gives_dates_in_the_sessions_time_zone(agent):
    agent.remember("note", occurred_at=JUNE)
    block = (
        "SELECT agent_memory.prompt_block(m) FROM agent_memory.list(tenant => %s, subject => %s) m"
    )
    for zone, date in ("America/New_York", "2024-06-01"), ("Asia/Tokyo", "2024-06-02"):
        agent.connection.execute(f"SET timezone = '{zone}'")
        assert f'"date":"{date}"' in agent.connection.value(block, "acme", "alice")


def test_list_finds_what_is_about_to_expire(acme, agent):
    agent.remember("soon", ttl="2 days")
    agent.remember("later")
    acme.reviewer.remember("never", "operator")
    assert contents(agent.list(expires_before=datetime.now(UTC) + 7 * DAY)) == ["soon"]


def test_a_keys_history_has_nothing_forgotten_blocked_or_held(acme, agent):
    cities = {city: agent.remember(city, key="city") for city in ("Ely", "Hull", "Bath", "York")}
    agent.remember("Leeds", "web_page", key="city")
    agent.forget(id=cities["Hull"].id)
    acme.reviewer.call("quarantine", [cities["Bath"].id])
    for how in {"key": "city"}, {"key_prefix": "c"}, {}:
        assert contents(agent.list(versions=True, **how)) == ["York", "Ely"]
    assert agent.at(subject="bob").list(key="city", versions=True) == []
    agent.forget(key="city")
    assert agent.list(key="city", versions=True) == []


def test_a_call_that_names_another_model_is_refused(db, agent):
    memory = agent.remember("note", embedding=[1, 0, 0], model="any")
    db.admin.call("alter_tenant", "acme", model="small")
    db.admin.execute("CREATE TEMP VIEW old AS SELECT 'text' content, 'alice' subject")
    calls = [
        lambda model: agent.remember("note", embedding=[1, 0, 0], model=model),
        lambda model: agent.recall(embedding=[1, 0, 0], model=model),
        lambda model: agent.at(session="chat").say("hello", model=model),
        lambda model: db.admin.call("set_embedding", memory.id, [0, 1, 0], "acme", model),
        lambda model: db.admin.call("import_memories", "old", tenant="acme", model=model),
    ]
    for call in calls:
        assert call("small") and call(None) is not None
        with raises("22023", '"small", not "large"'):
            call("large")
    with raises("55000", "small", hint="drop_embeddings"):
        db.admin.call("alter_tenant", "acme", model="large")
    db.admin.call("alter_tenant", "acme", model="large", drop_embeddings=True)
    assert agent.recall(embedding=[1, 0, 0], model="large") == []


def test_an_import_carries_the_time_of_saying(db, agent):
    db.admin.execute(f"CREATE TEMP VIEW old AS SELECT 'note' content, '{JUNE}' occurred_at")
    db.admin.call("import_memories", "old", True, "alice", source="user_message", tenant="acme")
    assert [memory.occurred_at for memory in agent.list(until=JULY)] == [JUNE]
