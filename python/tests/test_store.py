import asyncio
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp, SearchOp
from psycopg.conninfo import make_conninfo
from pydantic import BaseModel

from agent_memory import Error, HeldForReview
from agent_memory.langgraph import Store
from cluster.test_pooler import pooler  # noqa: F401
from harness import wait_until
from tests.client_helpers import DIMENSIONS, embed, stored

ADA = ("memories", "ada")


@pytest.fixture
def open_store(db):
    db.tenant(dimensions=DIMENSIONS)
    stores = []

    def open_store(access="agent", **options):
        options = {"tenant": "acme", "source": "user_message"} | options
        stores.append(Store(db.conninfo(db.role(access)), **options))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store(embed=embed)


@pytest.fixture
def reviewer(db, open_store):
    return db.login("reviewer")


def keys(items):
    return [item.key for item in items]


def test_source_is_required():
    with pytest.raises(TypeError, match="source"):
        Store("", tenant="acme")


def test_a_held_put_says_so_and_appears_once_approved(store, reviewer):
    store.put(ADA, "k", {"text": "old"})
    with pytest.raises(HeldForReview, match=r"stored but held.*source is not trusted") as raised:
        store.with_source("web_page", "https://a.example").put(ADA, "k", {"text": "new"})
    (held,) = pickle.loads(pickle.dumps(raised.value)).held
    assert held[1:] == (ADA, "k", "untrusted_source")
    assert store.get(ADA, "k").value == {"text": "old"}
    assert stored(reviewer, "source, source_ref")[1] == ("web_page", "https://a.example")
    reviewer.call("approve", [held.id], tenant="acme")
    assert store.get(ADA, "k").value == {"text": "new"}


def test_on_held_hears_of_every_held_put_of_a_batch(open_store, reviewer):
    heard = []
    store = open_store(source="model_output", on_held=heard.append)
    ops = [PutOp(("memories", name), "k", {"n": 1}) for name in ("ada", "bob")]
    assert store.batch(ops) == [None, None]
    assert [held.namespace[1] for held in heard[0].held] == ["ada", "bob"]
    assert stored(reviewer, "trusted") == [(False,), (False,)]


def test_a_sandbox_reads_its_own_held_writes(open_store, store):
    sandbox = open_store("sandbox", on_held=lambda held: None)
    sandbox.put(ADA, "k", {"text": "draft"})
    assert sandbox.get(ADA, "k").value == {"text": "draft"}
    assert store.get(ADA, "k") is None


def test_a_reviewer_reads_every_field_whatever_is_embedded(store, reviewer):
    value = {"text": "Likes tea", "note": {"todo": ["run\nthis", 2]}}
    store.put(ADA, "k", value, index=["text"])
    assert stored(reviewer, "content") == [("note.todo: run\nthis\nnote.todo: 2\nLikes tea",)]


@pytest.mark.parametrize("read", ["search", "list_namespaces"])
@pytest.mark.parametrize("prefix", [(), ("memories",), ("other", "ada")])
def test_nothing_is_read_across_subjects(store, read, prefix):
    with pytest.raises(InvalidNamespaceError, match="memories"):
        store.search(prefix) if read == "search" else store.list_namespaces(prefix=prefix)


def test_a_wildcard_is_no_subject(store):
    store.put(ADA, "k", {"n": 1})
    assert store.list_namespaces(prefix=("*", "ada")) == [ADA]
    with pytest.raises(InvalidNamespaceError, match="must name its subject"):
        store.list_namespaces(prefix=("memories", "*"))


@pytest.mark.parametrize("labels", [("memories",), ("{user}", "{subject}"), "{subject}"])
def test_a_bad_template_is_refused(open_store, labels):
    with pytest.raises(InvalidNamespaceError, match="fixed labels and one"):
        open_store(namespace=labels)


def test_lookalike_namespaces_and_keys_stay_apart(open_store, store):
    other = open_store(namespace=("{subject}",))
    places = [
        (store, ADA, "k"),
        (store, ADA, ""),
        (store, ADA, ".k"),
        (store, ADA, "memories.ada.a..k"),
        (store, (*ADA, "a"), "k"),
        (store, (*ADA, "a"), ".k"),
        (store, (*ADA, "ab"), "k"),
        (store, (*ADA, "%"), "k"),
        (store, ("memories", "a_a"), "k"),
        (other, ("ada",), "k"),
        (other, ("ada", "memories"), "k"),
    ]
    for n, (owner, namespace, key) in enumerate(places):
        owner.put(namespace, key, {"n": n})
    for n, (owner, namespace, key) in enumerate(places):
        item = owner.get(namespace, key)
        assert (item.namespace, item.key, item.value) == (namespace, key, {"n": n})
    assert [item.value["n"] for item in store.search((*ADA, "a"))] == [5, 4]
    assert [item.value["n"] for item in other.search(("ada",))] == [10, 9]


@pytest.mark.parametrize("crowd", [30, 1100])
def test_a_search_fills_up_behind_items_that_it_must_skip(open_store, crowd):
    store, other = open_store(), open_store(namespace=("notes", "{subject}"))
    store.batch([PutOp(ADA, str(n), {"text": f"tea and {n} other words"}) for n in range(3)])
    other.batch([PutOp(("notes", "ada"), str(n), {"text": "tea"}) for n in range(crowd)])
    store.put(ADA, "unindexed", {"text": "tea"}, index=False)
    assert sorted(keys(store.search(ADA, query="tea", limit=3))) == ["0", "1", "2"]
    assert keys(store.search(ADA, offset=1)) == ["2", "1", "0"]
    assert keys(other.search(("notes", "ada"), offset=crowd - 1)) == ["0"]


def test_shared_and_sql_memories_are_items_of_the_root(db, store, reviewer):
    agent = db.login("agent")
    mine = {"source": "user_message", "tenant": "acme", "subject": "ada"}
    shared = str(reviewer.call_one("remember", "Tea is free", "operator", tenant="acme").id)
    keyless = str(agent.call_one("remember", "Tea at five", **mine).id)
    agent.call("remember", "Green tea", key="kind", metadata={"n": 1, "content": "x"}, **mine)
    found = {item.key: item.value for item in store.search(ADA, query="tea")}
    assert found == {
        shared: {"kind": "text", "content": "Tea is free"},
        keyless: {"kind": "text", "content": "Tea at five"},
        "kind": {"kind": "text", "content": "Green tea", "n": 1},
    }
    assert {key: store.get(ADA, key).value for key in found} == found
    assert store.search((*ADA, "work"), query="tea") == []

    store.put(ADA, keyless, {"content": "Tea at six"})
    store.delete(ADA, "kind")
    with pytest.raises(Error, match="operator or shared"):
        store.put(ADA, shared, {"content": "Tea costs money"})
    assert [item.value["content"] for item in store.search(ADA)] == ["Tea at six", "Tea is free"]


def test_items_expire_by_default_and_reading_renews_nothing(store, reviewer):
    store.put(ADA, "default", {"n": 1})
    store.put(ADA, "hour", {"n": 2}, ttl=60)
    store.get(ADA, "hour", refresh_ttl=True)
    lives = [life for (life,) in stored(reviewer, "expires_at - created_at")]
    assert lives == [timedelta(days=30), timedelta(hours=1)]
    store.put(ADA, "brief", {"n": 3}, ttl=0.002)
    wait_until(lambda: store.get(ADA, "brief") is None)
    with pytest.raises(Error, match="ttl"):
        store.put(ADA, "long", {"n": 4}, ttl=float("inf"))


def test_one_subjects_writes_are_all_or_none(store):
    with pytest.raises(Error, match="content"):
        store.batch([PutOp(ADA, "a", {"n": 1}), PutOp(ADA, "b", {"text": "x" * 70_000})])
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(ADA, "a", {"n": 1}), PutOp(("elsewhere", "ada"), "b", {"n": 1})])
    assert store.search(ADA) == []


def test_bad_input_names_its_cause(open_store, store):
    with pytest.raises(Error, match="best 1000 items, not 1005"):
        store.search(ADA, query="tea", offset=995)
    with pytest.raises(Error, match=r"unknown filter operator.*like"):
        store.search(ADA, filter={"a": {"$like": 1}})
    with pytest.raises(Error, match="negative"):
        store.search(ADA, offset=-1)
    with pytest.raises(ValueError, match="reserved"):
        store.put(ADA, "k", {"_langgraph": 1})
    with pytest.raises(Error, match=r"32.*2|2.*32"):
        open_store(embed=lambda texts: [[1.0, 2.0]]).put(ADA, "k", {"n": 1})
    with pytest.raises(Error, match="0 vectors for 1 texts"):
        open_store(embed=lambda texts: []).put(ADA, "k", {"n": 1})


class Visit(BaseModel):
    on: datetime


def test_uuids_times_and_models_are_stored_as_json_and_can_be_filtered_on(store):
    trip, noon = uuid.uuid4(), datetime(2026, 3, 4, 12, tzinfo=UTC)
    store.put(ADA, "k", {"trip": trip, "at": noon, "visit": Visit(on=noon)})
    (item,) = store.search(ADA, filter={"trip": trip, "at": {"$gte": noon}})
    assert item.value == {
        "trip": str(trip),
        "at": "2026-03-04T12:00:00+00:00",
        "visit": {"on": "2026-03-04T12:00:00Z"},
    }


UNSTORABLE = [
    (lambda store: store.put(ADA, "k", {"text": "cut \ud83d"}), r"surrogate, U\+D83D"),
    (lambda store: store.put(ADA, "\ud83d", {"n": 1}), "surrogate"),
    (lambda store: store.get(("memories", "\ud83d"), "k"), "surrogate"),
    (lambda store: store.search(ADA, query="\ud83d"), "surrogate"),
    (lambda store: store.search(ADA, filter={"a": "\ud83d"}), "surrogate"),
    (lambda store: store.put(ADA, "k", {"text": "a\0b"}), "NUL"),
    (lambda store: store.put(ADA, "k", {"n": float("nan")}), "JSON.*float"),
    (lambda store: store.put(ADA, "k", {"file": b"x"}), "type bytes"),
    (lambda store: store.put(ADA, "k", "text"), "must be a dict"),
]


def test_what_cannot_be_stored_names_its_cause(store):
    for use, cause in UNSTORABLE:
        with pytest.raises(Error, match=cause):
            use(store)


def test_logical_filters_compare_lists_as_a_whole(store):
    work = (*ADA, "work")
    for key, tags in ("a", ["x"]), ("b", ["x", "y"]), ("c", []):
        store.put(work, key, {"text": "note", "tags": tags, key: 1})
    either = {"$or": [{"tags": ["x"]}, {"c": {"$exists": True}}]}
    both = {"$and": [either, {"a": {"$nin": [1]}}]}
    for query in None, "note":
        assert sorted(keys(store.search(work, query=query, filter=either))) == ["a", "c"]
        assert keys(store.search(work, query=query, filter=both)) == ["c"]


def test_index_config_is_taken_and_given_as_by_langgraphs_stores(open_store):
    assert open_store().index_config is None
    assert open_store(embed=embed).index_config["fields"] == ["$"]
    store = open_store(index={"dims": DIMENSIONS, "embed": embed, "fields": ["text"]})
    assert store.index_config == {"dims": DIMENSIONS, "embed": store.embeddings, "fields": ["text"]}
    store.put(ADA, "drink", {"text": "espresso"})
    assert keys(store.search(ADA, query="coffee")) == ["drink"]


def test_another_models_vectors_are_refused(db, open_store):
    db.admin.call("alter_tenant", "acme", model="ours")
    open_store(embed=embed, model="ours").put(ADA, "k", {"n": 1})
    other = open_store(embed=embed, model="theirs")
    for use in lambda: other.put(ADA, "k", {"n": 2}), lambda: other.search(ADA, query="tea"):
        with pytest.raises(Error, match="theirs"):
            use()


def test_thousands_of_calls_at_once_are_merged(open_store, reviewer):
    store = open_store()

    async def crowd():
        calls = []
        for n in range(1000):
            namespace, key = (*ADA, str(n // 100 % 2)), str(n % 100)
            calls += [
                store.aput(namespace, key, {"n": n}),
                store.aget(namespace, key),
                store.alist_namespaces(prefix=ADA, max_depth=n // 100 + 1),
                store.asearch(ADA),
                store.adelete(namespace, key),
                store.aput(namespace, key, {"n": -n}),
            ]
        await asyncio.gather(*calls)

    asyncio.run(crowd())
    assert store.get((*ADA, "1"), "99").value == {"n": -999}
    assert len(stored(reviewer, "id")) == 200


def test_merged_calls_keep_their_own_outcomes(open_store):
    store = open_store()
    store.put(ADA, "old", {"n": 0})
    web = store.with_source("web_page")

    async def crowd():
        return await asyncio.gather(
            store.aget(ADA, "old"),
            store.aput(ADA, "a", {"n": 1}),
            store.aput(ADA, "long", {"text": "x" * 70_000}),
            store.aput(ADA, "b", {"n": 2}),
            web.aput(ADA, "c", {"n": 3}),
            web.aget(ADA, "none"),
            return_exceptions=True,
        )

    old, a, long, b, c, none = asyncio.run(crowd())
    assert (old.value, a, b, none) == ({"n": 0}, None, None, None)
    assert long.sqlstate == "54000"
    assert [held.key for held in c.held] == ["c"]
    assert sorted(keys(store.search(ADA))) == ["a", "b", "old"]


def test_a_held_put_does_not_cancel_the_delete_before_it(store):
    store.put(ADA, "k", {"n": 1})
    with pytest.raises(HeldForReview):
        store.with_source("web_page").batch([PutOp(ADA, "k", None), PutOp(ADA, "k", {"n": 2})])
    assert store.get(ADA, "k") is None


def test_search_is_by_meaning_and_by_keyword(open_store, store):
    store.put(ADA, "drink", {"text": "espresso"})
    store.put(ADA, "car", {"text": "a red Fiat"})
    assert keys(store.search(ADA, query="coffee", limit=1)) == ["drink"]
    assert keys(open_store().search(ADA, query="coffee or Fiats")) == ["car"]
    cosine = open_store(embed=lambda texts: np.float32(embed(texts)), keywords=False)
    assert cosine.search(ADA, query="coffee")[0].score == pytest.approx(1)


def test_async_calls_with_an_async_model_in_two_event_loops(open_store):
    async def aembed(texts):
        return embed(texts)

    store = open_store(embed=aembed)

    async def use(name):
        namespace = ("memories", name)
        await store.aput(namespace, "k", {"text": f"espresso for {name}"})
        ops = [GetOp(namespace, "k"), SearchOp(namespace, query="coffee")]
        item, (found,) = await store.abatch(ops)
        assert item.value == found.value == {"text": f"espresso for {name}"}
        assert await store.alist_namespaces(prefix=namespace) == [namespace]
        await store.adelete(namespace, "k")
        assert await store.aget(namespace, "k") is None

    async def crowd():
        await asyncio.gather(*(use(f"user{n}") for n in range(12)))

    asyncio.run(crowd())
    asyncio.run(crowd())


def test_threads_that_write_one_key_leave_one_item(store):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: store.put(ADA, "k", {"n": n}), range(40)))
    assert keys(store.search(ADA)) == ["k"]


def test_batches_that_write_the_same_keys_in_opposite_orders_both_finish(store):
    def write(n):
        ops = [PutOp(ADA, str(key), {"n": n}) for key in range(10)]
        store.batch(ops[:: 1 if n % 2 else -1])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(write, range(10)))
    assert len(store.search(ADA, limit=100)) == 10


def test_a_lost_connection_is_replaced(db, store):
    store.put(ADA, "k", {"n": 1})
    db.superuser.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE application_name = 'agent-memory' AND datname = current_database()"
    )
    assert store.get(ADA, "k").value == {"n": 1}


def test_users_stay_apart_behind_pgbouncer(db, pooler):  # noqa: F811
    db.tenant()

    def use(name):
        namespace = ("memories", name)
        for n in range(10):
            store.batch([PutOp(namespace, key, {"text": f"note {name} {n}"}) for key in "ab"])
            found = store.search(namespace, query="note")
            assert [item.value for item in found] == [{"text": f"note {name} {n}"}] * 2

    store = Store(make_conninfo(**pooler), tenant="acme", source="user_message", pool_size=6)
    with store, ThreadPoolExecutor(6) as threads:
        list(threads.map(use, "uvwxyz"))
