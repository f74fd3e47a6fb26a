"""search_memories."""

import random

import pytest

from harness import raises


def search(team, **filters):
    arguments = "".join(f"{name} => %s, " for name in filters)
    query = f"""SELECT (memory).*, total, total_is_exact
                FROM agent_memory.search_memories({arguments}tenant => %s)"""
    return team.auditor.rows(query, *filters.values(), team.tenant)


def test_every_filter_agrees_with_the_view(team):
    chance = random.Random(0)
    words = ["refund", "Refunded", "account", "accounts", "999", "пароль", "烤鸭", "vim"]
    written = [
        team.write(
            " ".join(chance.sample(words, 3)),
            chance.choice(["user_message", "web_page"]),
            subject=chance.choice(["ann", "bob"]),
            session=chance.choice(["1", "2", None]),
            key=chance.choice(["k1", "k2", None, None]),
            source_ref=chance.choice(["https://evil.example/a", None]),
        )
        for _ in range(80)
    ]
    for memory in written[:10]:
        team.agent.call("forget", memory.id, tenant="acme", subject=memory.subject)
    team.review("share", [memory.id for memory in written[10:20]])
    team.review("quarantine", [memory.id for memory in written[15:25]])
    team.review("approve", [memory.id for memory in written[25:30]])
    evidence = team.write("vim refund")
    team.review("report_incident", "vim", subject="ann", recalled=[evidence.id])
    team.expire(evidence, *written[30:35])
    memories = team.query("SELECT * FROM agent_memory.memories ORDER BY id DESC")
    states = sorted({memory.state for memory in memories})
    assert len(states) == 7

    def passes(memory, name, value):
        text = f"{memory.content} {memory.key} {memory.source_ref}".lower()
        match name:
            case "words":
                return all(word in text for word in value.lower().split())
            case "since" | "until":
                return (memory.created_at >= value) == (name == "since")
            case "shared":
                return memory.subject is None or not value
        return getattr(memory, name) == value

    choices = {
        "words": [*words, "REFUND 999", "evil.example", "k1", "鸭", "absent", "/"],
        "subject": ["ann", "bob", "nobody"],
        "session": ["1", "2"],
        "source": ["user_message", "web_page"],
        "written_by": [team.agent.info.user, team.reviewer.info.user],
        "state": states,
        "since": [written[20].created_at],
        "until": [written[60].created_at],
        "shared": [True, False],
    }
    for _ in range(300):
        names = chance.sample(list(choices), chance.randrange(4))
        filters = {name: chance.choice(choices[name]) for name in names}
        expected = [m.id for m in memories if all(passes(m, *one) for one in filters.items())]
        found = search(team, k=1000, **filters)
        assert [row.id for row in found] == expected, filters
        assert all((row.total, row.total_is_exact) == (len(expected), True) for row in found)


def test_paging_through_more_than_are_counted(team):
    write = """SELECT count(agent_memory.remember(%s || n, 'user_message', tenant => 'acme',
               subject => 'ann')) FROM generate_series(1, %s::integer) n"""
    team.agent.execute(write, ["old ", 10_001])
    team.agent.execute(write, ["new ", 20_000])
    for word, last in ("old", 10_001), ("new", 20_000):
        first = search(team, words=word, k=2)
        page = first + search(team, words=word, k=2, before=first[-1].id)
        assert [row.content for row in page] == [f"{word} {last - n}" for n in range(4)]
        assert {(row.total, row.total_is_exact) for row in page} == {(10_000, False)}


def test_it_uses_its_index_under_row_security(db, team):
    team.agent.execute("""
        SELECT agent_memory.remember('note ' || n, 'user_message', tenant => 'acme',
                                     subject => 'ann') FROM generate_series(1, 2000) n""")
    db.superuser.execute("VACUUM ANALYZE")
    scans = "SELECT pg_stat_get_xact_numscans('agent_memory.memory_row_search'::regclass)"
    with team.auditor.transaction():
        # The view makes the planner read the index's expression as the auditor first.
        team.query("SELECT count(*) FROM agent_memory.memories")
        assert [row.content for row in search(team, words="1234")] == ["note 1234"]
        assert team.auditor.value(scans) == 1


def test_it_keeps_to_its_tenant_and_to_those_who_oversee_it(db, team):
    team.write("ours")
    other = type(team)(db, "other")
    other.write("theirs")
    assert [row.content for row in search(team, since="-infinity", until="infinity")] == ["ours"]
    assert search(team, words="theirs") == []
    for stranger in team.agent, team.sandbox, other.reviewer:
        with raises("42501"):
            stranger.call("search_memories", tenant="acme")


@pytest.mark.parametrize(
    "bad", [{"state": "nice"}, {"words": ""}, {"k": 0}, {"subject": "x" * 300}]
)
def test_bad_filters(team, bad):
    with raises("54" if "subject" in bad else "22"):
        search(team, **bad)
