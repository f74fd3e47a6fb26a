"""The same operations, on this store and on LangGraph's PostgresStore."""

import random

import pytest
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.postgres import PostgresStore

from agent_memory.langgraph import Store
from harness import Server
from tests.client_helpers import DIMENSIONS

SUFFIXES = [(), (), ("work",), ("work", "2027"), ("workshop",), ("日记", "work")]
KEYS = ["a", "b", "a/b", "a..b", "ключ", "100%"]
FILTERS = [
    None,
    {"colour": "red"},
    {"colour": {"$ne": "red"}, "n": {"$gte": 3}},
    {"n": {"$gt": 1, "$lte": 6}},
    {"tags": ["x"]},
    {"box": {"$eq": {"open": True}}},
    {"note": None},
]


def embed(texts):
    generators = map(random.Random, texts)
    return [[generator.gauss(0, 1) for _ in range(DIMENSIONS)] for generator in generators]


@pytest.fixture
def stores(db):
    db.tenant(dimensions=DIMENSIONS)
    index = {"dims": DIMENSIONS, "embed": embed, "fields": ["text"]}
    options = {"tenant": "acme", "source": "user_message", "embed": embed, "fields": ["text"]}
    with (
        Store(db.conninfo(db.role("agent")), keywords=False, **options) as ours,
        PostgresStore.from_conn_string(
            db.conninfo(), index=index if Server.staged().has_extension("vector") else None
        ) as theirs,
    ):
        theirs.setup()
        yield ours, theirs


def random_op(rng, step, with_queries):
    namespace = ("memories", rng.choice(["a_b", "axb"]), *rng.choice(SUFFIXES))
    page = {"limit": rng.choice([0, 1, 3, 50]), "offset": rng.choice([0, 0, 1, 4])}
    value = {
        "text": f"note {step} \"'\\\n<b>",
        "n": rng.randrange(10),
        "colour": rng.choice(["red", "blue"]),
        "tags": rng.choice([[], ["x"], ["x", "y"]]),
        "box": rng.choice([{}, {"open": True}, {"open": True, "size": 1.5}]),
        "note": rng.choice([None, ""]),
    }
    conditions = [MatchCondition("prefix", namespace), MatchCondition("suffix", ("*", "work"))]
    # PostgresStore keeps too few candidates for a query with an offset.
    query = {"query": f"q{step}", "limit": 5} if with_queries else page
    return rng.choice(
        [PutOp(namespace, rng.choice(KEYS), value)] * 3
        + [
            PutOp(namespace, rng.choice(KEYS), None),
            GetOp(namespace, rng.choice(KEYS)),
            SearchOp(namespace, rng.choice(FILTERS), **page),
            SearchOp(namespace, rng.choice(FILTERS), **query),
            ListNamespacesOp(
                tuple(conditions[: rng.choice([1, 2])]), rng.choice([None, 2, 3]), **page
            ),
        ]
    )


def comparable(result):
    if isinstance(result, list):
        return [comparable(each) for each in result]
    if hasattr(result, "value"):
        score = getattr(result, "score", None)
        return result.namespace, result.key, result.value, score and pytest.approx(score, abs=1e-5)
    return result


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_give_the_same_results(db, stores, seed):
    ours, theirs = stores
    with_queries = theirs.index_config is not None
    # Their approximate index would miss rows.
    db.superuser.execute("DROP INDEX IF EXISTS store_vectors_embedding_idx")
    rng, nonempty = random.Random(seed), 0
    for step in range(400):
        op = random_op(rng, step, with_queries)
        expected = theirs.batch([op])
        assert comparable(ours.batch([op])) == comparable(expected), op
        nonempty += bool(expected[0])
    assert nonempty > 40


def test_a_batch_reads_first_and_its_last_put_of_a_key_wins(stores):
    ada = ("memories", "ada")
    ops = [PutOp(ada, "k", {"n": 1}), GetOp(ada, "k"), PutOp(ada, "k", {"n": 2}), SearchOp(ada)]
    for store in stores:
        assert store.batch(iter(ops)) == [None, None, None, []]
        assert store.get(ada, "k").value == {"n": 2}


@pytest.mark.parametrize("value", [{}, {"text": ""}, {"content": " \n"}, {"$a": {"$gt": 2**70}}])
def test_odd_values_come_back_whole(stores, value):
    for store in stores:
        store.put(("memories", "ada"), "k", value)
        assert store.get(("memories", "ada"), "k").value == value


def test_numbers_are_compared_as_numbers(stores):
    ours, _ = stores
    ours.put(("memories", "ada"), "k", {"n": 10})
    assert ours.search(("memories", "ada"), filter={"n": {"$gt": 9}})
