"""list: newest first, in pages."""

import uuid

from rules.callers import contents, ids


def pages(reader, **options):
    before = None
    while page := reader.list(before=before, **options):
        yield ids(page)
        before = page[-1].id


def test_it_gives_the_newest_100(agent):
    assert ids(agent.list()) == [] and agent.fill(120)[:19:-1] == ids(agent.list())


def test_pages_merge_own_held_and_shared_memories(acme, agent):
    written = []
    for number in range(7):
        written += agent.fill(3, f"own {number}")
        written += agent.fill(2, f"held {number}", "web_page")
        written += acme.reviewer.fill(1, f"shared {number}", "operator")
        agent.at(subject="bob").fill(2, f"other {number}")
    found = list(pages(acme.sandbox, k=5))
    assert [len(page) for page in found] == [5] * 8 + [2]
    assert [id for page in found for id in page] == written[::-1]


def test_paging_goes_on_after_the_last_row_is_erased(acme, agent):
    first, second, _ = agent.fill(3)
    acme.reviewer.call("erase", [second])
    assert ids(agent.list(before=second)) == [first]


def test_a_page_is_full_however_many_rows_the_filter_drops(agent):
    wanted = [agent.remember(f"rare {n}", metadata={"n": n}).id for n in range(5)]
    agent.fill(1500)
    assert list(pages(agent, k=3, filter={"n": {"$gte": 0}})) == [wanted[:1:-1], wanted[1::-1]]


def test_by_ids(agent):
    first, _, third = agent.fill(3)
    assert ids(agent.list(ids=[first, third, first, uuid.uuid4()])) == [third, first]
    assert ids(agent.list(ids=[first, third], k=1)) == [third]
    assert agent.list(ids=[]) == []


def test_a_prefix_is_no_pattern(agent):
    keys = ["a_b", "a_b/c", "axb", "a%", "A_b", "a", "a\\", "я", "я\U0010ffff", "\U0010ffff", "b"]
    for key in keys:
        agent.remember(f"note {key}", key=key)
    agent.remember("note without a key")
    for prefix in [*keys, "%", "_", "a_"]:
        expected = [key for key in reversed(keys) if key.startswith(prefix)]
        assert [memory.key for memory in agent.list(key_prefix=prefix)] == expected


def test_all_conditions_apply_together(agent):
    one = agent.remember("one", key="k/1", metadata={"n": 1})
    two = agent.remember("two", key="k/2", metadata={"n": 2})
    both = [one.id, two.id]
    assert contents(agent.list(ids=both, key_prefix="k/", filter={"n": 1})) == ["one"]
    assert contents(agent.list(ids=both, before=two.id)) == ["one"]
    assert agent.list(ids=[one.id], key="k/2") == agent.list(key="k/1", key_prefix="x") == []
    assert agent.list(key="k/1", before=one.id) == agent.list(key="k/1", filter={"n": 2}) == []


def test_a_filtered_page_reads_only_the_rows_that_match(agent):
    with agent.connection.transaction():
        wanted = agent.remember("rare", metadata={"topic": "os"}).id
        agent.fill(2000)
        assert ids(agent.list(filter={"topic": "os"})) == [wanted]
    read = "SELECT pg_stat_get_xact_tuples_fetched('agent_memory.memory_row_newest'::regclass)"
    with agent.connection.transaction():
        before = agent.connection.value(read)
        assert ids(agent.list(filter={"topic": "os"})) == [wanted]
        assert agent.connection.value(read) == before
