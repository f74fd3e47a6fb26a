"""Filters mean the same in list and in every kind of recall."""

import pytest

from rules.callers import Tenant, contents

METADATA = {
    "nine": {"n": 9},
    "ten": {"n": 10},
    "float": {"n": 10.5},
    "text": {"n": "10"},
    "negative": {"n": -2},
    "huge": {"n": 2**53 + 1},
    "null": {"n": None},
    "true": {"n": True},
    "empty": {},
    "tags": {"tags": ["a", "b", 3]},
    "tag": {"tags": "a"},
    "objects": {"items": [{"sku": "x", "count": 2}, {"sku": "y", "count": 7}]},
    "nested": {"user": {"age": 41, "city": {"name": "Oslo"}}, "day": "2026-03-01"},
    "young": {"user": {"age": 8}, "day": "2025-12-31"},
    "dotted": {"user.age": 41, "": 1, "ключ": "значение"},
    "long": {"text": "x" * 5000},
}


def all_but(*names):
    return " ".join(name for name in METADATA if name not in names)


CASES = [
    ({}, all_but()),
    ({"n": 10}, "ten"),
    ({"n": 10.0}, "ten"),
    ({"n": "10"}, "text"),
    ({"n": None}, "null"),
    ({"n": True}, "true"),
    ({"n": 1}, ""),
    ({"n": 2**53}, ""),
    ({"n": 2**53 + 1}, "huge"),
    ({"n": {"$eq": 9}}, "nine"),
    ({"n": {"$eq": None}}, "null"),
    ({"n": {"$ne": 10}}, all_but("ten")),
    ({"n": {"$gt": 9}}, "ten float huge"),
    ({"n": {"$gt": 2**53}}, "huge"),
    ({"n": {"$gte": 10, "$lt": 11}}, "ten float"),
    ({"n": {"$lt": 10}}, "nine negative"),
    ({"n": {"$lte": 10, "$ne": 9}}, "ten negative"),
    ({"n": {"$gt": 10, "$lt": 10}}, ""),
    ({"n": {"$in": [9, "10", None]}}, "nine text null"),
    ({"n": {"$in": []}}, ""),
    ({"day": {"$gte": "2026-01-01"}}, "nested"),
    ({"tags": ["a"]}, "tags"),
    ({"tags": [3, "b"]}, "tags"),
    ({"tags": ["a", "z"]}, ""),
    ({"tags": []}, "tags"),
    ({"tags": "a"}, "tag"),
    ({"tags": {"$eq": ["a", "b", 3]}}, "tags"),
    ({"tags": {"$eq": ["a"]}}, ""),
    ({"items": [{"sku": "x"}]}, "objects"),
    ({"items": [{"sku": "x", "count": 7}]}, ""),
    ({"items": [{"sku": "y", "count": {"$gt": 5}}]}, "objects"),
    ({"items": [{"sku": "x", "count": {"$gt": 5}}]}, ""),
    ({"user": {}}, "nested young"),
    ({"user": {"age": 41}}, "nested"),
    ({"user": {"age": {"$lt": 18}}}, "young"),
    ({"user": {"age": {"$ne": 8}}}, all_but("young")),
    ({"user": {"$eq": {"age": 8}}}, "young"),
    ({"user": {"$in": [{"age": 8}, {"age": 41}]}}, "young"),
    ({"user": {"city": {"name": {"$in": ["Oslo", "Rome"]}}}}, "nested"),
    ({"user": {"age": 41}, "day": "2025-12-31"}, ""),
    ({"user.age": 41}, "dotted"),
    ({"": 1, "ключ": "значение"}, "dotted"),
    ({"text": "x" * 5000}, "long"),
    ({"text": "x" * 4999}, ""),
    ({"age": 41}, ""),
    ({"n": {"$nin": [9, "10", None]}}, all_but("nine", "text", "null")),
    ({"n": {"$nin": []}}, all_but()),
    ({"n": {"$exists": True}}, "nine ten float text negative huge null true"),
    ({"user": {"city": {"$exists": False}}}, all_but("nested")),
    ({"user": {"$exists": True, "$ne": {"age": 8}}}, "nested"),
    ({"$and": [{"n": {"$gt": 9}}, {"n": {"$lt": 11}}]}, "ten float"),
    ({"$and": [{"user": {}}], "day": "2025-12-31"}, "young"),
    ({"$and": []}, all_but()),
    ({"$or": []}, ""),
    ({"$or": [{"n": 9}, {"tags": ["b"]}, {"user": {"age": 8}, "day": "x"}]}, "nine tags"),
    ({"$or": [{"n": 9}, {"day": {"$exists": True}}]}, "nine nested young"),
    ({"$or": [{"n": {"$gt": 9}}, {"n": {"$gt": 0, "$lt": 10}}]}, "nine ten float huge"),
    ({"$or": [{"n": {"$gt": 11, "$lt": 0}}, {"n": {"$in": []}}, {"n": 9}]}, "nine"),
    ({"n": {"$or": [{"$lt": 0}, {"$eq": None}]}}, "negative null"),
    ({"items": [{"$or": [{"sku": "z"}, {"count": 7}], "sku": "y"}]}, "objects"),
    ({"items": [{"$or": [{"sku": "z"}, {"count": 7}], "sku": "x"}]}, ""),
    ({"$and": [{"$or": [{"n": 9}, {"n": 10}]}, {"$or": [{"n": 10}, {"n": -2}]}]}, "ten"),
]
SEARCHES = [{"query": "note"}, {"embedding": [1, 0, 0]}, {"query": "note", "embedding": [1, 0, 0]}]


@pytest.fixture(scope="module")
def reader(module_db):
    agent = Tenant(module_db, dimensions=3).agent
    for number, (name, metadata) in enumerate(METADATA.items()):
        agent.remember(f"note {name}", metadata=metadata, embedding=[1, number, 0])
    return agent


@pytest.mark.parametrize(("filter", "names"), CASES, ids=lambda value: str(value)[:40])
def test_metadata(reader, filter, names):
    expected = sorted(f"note {name}" for name in names.split())
    assert sorted(contents(reader.list(filter=filter))) == expected
    for search in SEARCHES:
        assert sorted(contents(reader.recall(**search, filter=filter, k=100))) == expected


@pytest.mark.parametrize("search", SEARCHES, ids=["keyword", "vector", "hybrid"])
def test_sources_and_times(acme, agent, search):
    first, second, third = [
        agent.remember(f"note {source}", source, embedding=[1, 1, 0])
        for source in ("user_message", "web_page", "tool_output")
    ]

    def found(**conditions):
        return {memory.id for memory in acme.sandbox.recall(**search, **conditions)}

    assert found(sources=["web_page", "user_message"]) == {first.id, second.id}
    assert found(sources=["operator"]) == found(sources=[]) == set()
    assert found(since=second.created_at) == {second.id, third.id}
    assert found(until=second.created_at) == {first.id}
    assert found(since=first.created_at, until=third.created_at, sources=["web_page"]) == {
        second.id
    }
    assert found(since="-infinity", until="infinity") == {first.id, second.id, third.id}
    assert found(since="infinity") == found(until="1970-01-01") == set()
    assert agent.recall(**search, sources=["web_page"]) == []
