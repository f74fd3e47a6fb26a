"""Bad input gets a SQLSTATE, the value and a hint, and stores nothing. Each limit is exact."""

import struct
import uuid

import pytest

from harness import raises
from rules.callers import Tenant, count

KIB = 1024
TABLES = ["memory_row", "memory_embedding", "write_event", "observation", "lineage_edge"]
TABLES += ["tenant", "source", "access_grant"]


def nested(levels):
    return {"a": nested(levels - 1) if levels > 1 else 1}


def sized(size):
    return {"a": "x" * size}


def parents(number):
    return [uuid.UUID(int=n + 1) for n in range(number)]


BAD_EMBEDDINGS = [
    ([1, 2], "22023", "3.*2"),
    ([1, 2, 3, 4], "22023", "3.*4"),
    ([], "22023", ""),
    ([0.0, -0.0, 0.0], "22023", "zero"),
    ([1.0, float("nan"), 0.0], "22023", "NaN"),
    ([1.0, float("inf"), 0.0], "22023", "(?i)inf"),
    ([1.0, float("-inf"), 0.0], "22023", "(?i)inf"),
    ([1, None, 0], "22", "NULL"),
    ([[1], [2], [3]], "22023", ""),
]
BAD_FILTERS = [
    ({"n": {"$like": "x"}}, "22023", r"\$like"),
    ({"a": [{"b": {"$regex": "x"}}]}, "22023", r"\$regex"),
    ({"$nor": [{"n": 1}]}, "22023", r"\$nor"),
    ({"n": {"$in": 1}}, "22023", r"\$in"),
    ({"n": {"$gt": [1]}}, "22023", r"\$gt"),
    ("[1]", "22023", "object"),
    ('"text"', "22023", "object"),
    (sized(256 * KIB), "54000", "filter"),
    (nested(33), "54000", "32"),
]
BAD_K = [(0, "22023", "0"), (-1, "22023", "-1"), (1001, "54000", "1001"), (None, "22004", "k")]
BAD_NAMES = [("", "22023", "empty"), ("x" * 257, "54000", "257"), ("я" * 129, "54000", "258")]
BAD_KEYS = [("", "22023", "empty"), ("x" * (2 * KIB + 1), "54000", "2049")]
BAD_CONTEXT = {"tenant": BAD_NAMES, "subject": BAD_NAMES, "session": BAD_NAMES}
BAD_SOURCES = [*BAD_NAMES, (None, "22004", "source"), ("User_Message", "42704", "User_Message")]

# For each function: arguments that are fine, and for each argument the values that are not.
AGENT_CALLS = {
    "set_context": ({}, BAD_CONTEXT | {"tenant": [*BAD_NAMES, (None, "22004", "tenant")]}),
    "remember": (
        {"content": "note", "source": "user_message"},
        BAD_CONTEXT
        | {
            "content": [
                (None, "22004", "content"),
                ("", "22023", "content"),
                (" \n\t", "22023", "content"),
                ("x" * (64 * KIB + 1), "54000", "65537"),
                ("я" * (32 * KIB + 1), "54000", "65538"),
            ],
            "source": BAD_SOURCES,
            "source_ref": BAD_KEYS[1:],
            "key": BAD_KEYS,
            "embedding": BAD_EMBEDDINGS,
            "metadata": [
                ("[1]", "22023", "object"),
                ("7", "22023", "object"),
                (sized(256 * KIB), "54000", "metadata"),
                (nested(33), "54000", "32"),
                ('{"a":' + "[" * 5000 + "]" * 5000 + "}", "54000", "32"),
            ],
            "ttl": [("0", "22023", "ttl"), ("-1 day", "22023", "ttl"), ("2 years", "22023", "ttl")],
            "derived_from": [(parents(257), "54000", "257"), ([*parents(1), None], "22", "NULL")],
        },
    ),
    "recall": (
        {"query": "note"},
        BAD_CONTEXT
        | {
            "query": [(None, "22023", "query"), ("x " * (32 * KIB) + "x", "54000", "65537")],
            "embedding": BAD_EMBEDDINGS,
            "k": BAD_K,
            "filter": BAD_FILTERS,
            "sources": [(["webpage"], "42704", "webpage"), (["web_page", None], "22", "NULL")],
        },
    ),
    "list": (
        {},
        BAD_CONTEXT
        | {"k": BAD_K, "filter": BAD_FILTERS, "key": BAD_KEYS, "key_prefix": BAD_KEYS[1:]},
    ),
    "observe": (
        {"source": "web_page", "session": "chat"},
        {
            "source": BAD_SOURCES,
            "source_ref": BAD_KEYS[1:],
            "session": [*BAD_NAMES, (None, "22004", "session")],
        },
    ),
    "forget": (
        {"key": "key"},
        {"key": [*BAD_KEYS, (None, "22023", "id")], "id": [(uuid.UUID(int=1), "22023", "key")]},
    ),
}
BAD_SETTINGS = {
    "dimensions": [(0, "22023", "0"), (-3, "22023", "-3"), (4097, "", "4097")],
    "language": [("klingon", "22023", "klingon"), ("", "22023", "empty")],
}
UNKNOWN_TENANT = [("nowhere", "42704", "nowhere")]
ADMIN_CALLS = {
    "create_tenant": (
        {"name": "new"},
        BAD_SETTINGS | {"name": [*BAD_NAMES, (None, "22004", ""), ("acme", "42710", "acme")]},
    ),
    "alter_tenant": (
        {"name": "acme"},
        BAD_SETTINGS
        | {
            "name": [*UNKNOWN_TENANT, (None, "22004", "")],
            "max_held": [(-1, "22023", "-1")],
            "recall_retention": [("0", "22023", "")],
            "tool_names": [([""], "22023", "empty"), (["x"] * 1001, "54000", "1001")],
        },
    ),
    "set_source": (
        {"name": "crm", "max_ttl": "5 days"},
        {
            "name": BAD_NAMES,
            "ttl": [("0", "22023", ""), ("6 days", "22023", "6 days")],
            "tenant": UNKNOWN_TENANT,
        },
    ),
    "grant_access": (
        {"role": "postgres", "access": "auditor", "tenant": "acme"},
        {
            "role": [("nobody_here", "42704", "nobody_here"), (None, "22004", "role")],
            "access": [("admin", "22023", "admin"), (None, "22004", "access")],
            "tenant": UNKNOWN_TENANT,
        },
    ),
}


def cases(calls):
    return [
        pytest.param(function, fine | {name: value}, *error, id=f"{function}-{name}-{number}")
        for function, (fine, arguments) in calls.items()
        for name, values in arguments.items()
        for number, (value, *error) in enumerate(values)
    ]


@pytest.fixture(scope="module")
def acme(module_db):
    tenant = Tenant(module_db, dimensions=3)
    tenant.agent.remember("note", embedding=[1, 0, 0], metadata={"n": 1})
    return tenant


@pytest.fixture
def nothing_stored(acme, agent):
    before = [count(acme.db, table) for table in TABLES]
    yield
    assert [count(acme.db, table) for table in TABLES] == before
    assert [memory.similarity for memory in agent.recall(embedding=[1, 0, 0])] == [1]


@pytest.mark.parametrize(("function", "arguments", "sqlstate", "message"), cases(AGENT_CALLS))
def test_an_agents_call(agent, nothing_stored, function, arguments, sqlstate, message):
    # A subject with no memories gets the same error as one with some.
    for caller in agent, agent.at(subject="nobody"):
        with raises(sqlstate, message):
            caller.call(function, **arguments)


@pytest.mark.parametrize(("function", "arguments", "sqlstate", "message"), cases(ADMIN_CALLS))
def test_an_admins_call(acme, nothing_stored, function, arguments, sqlstate, message):
    with raises(sqlstate, message):
        acme.db.admin.call(function, **arguments)


def test_everything_at_its_limit_is_taken(db):
    noise = "".join(uuid.uuid5(uuid.NAMESPACE_URL, str(n)).hex for n in range(8 * KIB))
    name, key, content = noise[:256], noise[: 2 * KIB], noise[: 64 * KIB]
    metadata = nested(32) | {"b": noise[: 255 * KIB]}
    writer = Tenant(db, name, dimensions=4096).login("agent", subject=name, session=name)
    db.admin.call("set_source", name, trusted=True)
    embedding = [1.0] * 4096
    memory = writer.remember(
        content,
        name,
        source_ref=key,
        key=key,
        embedding=embedding,
        metadata=metadata,
        derived_from=writer.fill(256),
    )
    writer.observe(name, source_ref=key)
    db.admin.call("reap")
    (found,) = writer.recall(content, embedding=embedding, filter=metadata, k=1000)
    assert found._replace(score=None, similarity=None) == memory
    assert writer.list(key=key, key_prefix=key, filter=metadata, k=1000) == [memory]


@pytest.mark.parametrize("scale", [1e-300, 5e-324, 1e-45, 1e39, 1e308])
def test_an_embedding_may_have_any_length(acme, scale):
    writer = acme.agent.at(subject=f"scale {scale}")
    writer.remember("note", embedding=[scale, scale, 0.0])
    (found,) = writer.recall(embedding=[scale, 0.0, 0.0])
    assert found.similarity == pytest.approx(0.5**0.5, abs=1e-6)


def test_metadata_may_hold_any_json_number(acme):
    writer = acme.agent.at(subject="numbers")
    for number in "1e400", "1e-400", "-0.0", "0.1234567890123456789012345678901":
        exact = f'{{"n": {number}}}'
        writer.connection.execute(
            "SELECT FROM agent_memory.remember(%s, 'user_message', metadata => %s, "
            "tenant => 'acme', subject => 'numbers')",
            [f"note {number}", exact],
        )
        assert [m.content for m in writer.recall("note", filter=exact)] == [f"note {number}"]


def test_an_array_need_not_start_at_one(acme):
    writer = acme.agent.at(subject="bounds")
    writer.remember("note", embedding="[0:2]={0,1,0}")
    assert writer.recall(embedding="[5:7]={0,2,0}")[0].similarity == 1


def test_a_packed_embedding_is_little_endian_float32(acme):
    def unpack(packed):
        return acme.agent.connection.value("SELECT agent_memory.unpack_embedding(%s)", packed)

    assert unpack(struct.pack("<3f", 0.5, -2, 2**-140)) == [0.5, -2, 2**-140]
    assert unpack(bytes(4 * 4096)) == [0] * 4096
    assert unpack(b"") == [] and unpack(None) is None
    with raises("22023", "4 bytes for each number, and this has 7", hint="float32"):
        unpack(bytes(7))
    with raises("54000", "4,?096"):
        unpack(bytes(4 * 4097))
    with raises("22", "embedding"):
        acme.agent.recall(embedding=unpack(struct.pack("<3f", 1, float("nan"), 0)))


def test_a_tenant_without_dimensions_says_how_to_get_them(db):
    agent = Tenant(db).agent
    for call in ["remember", "note", "user_message"], ["recall"]:
        with raises("", "dimensions|embedding", hint="alter_tenant"):
            agent.call(*call, embedding=[1, 0, 0])
    agent.remember("note before")
    db.admin.call("alter_tenant", "acme", dimensions=2)
    agent.remember("note after", embedding=[1, 0])
    assert len(agent.recall("note", embedding=[1, 0])) == 2
    with raises("55000", hint="drop_embeddings"):
        db.admin.call("alter_tenant", "acme", dimensions=3)
    db.admin.call("alter_tenant", "acme", dimensions=3, drop_embeddings=True)
    assert agent.recall(embedding=[1, 0, 0]) == []
    assert agent.sees() == ["note after", "note before"]


def test_a_few_bytes_of_jsonb_cannot_stand_for_a_gigabyte(agent):
    huge = '{"n": [' + ", ".join(["1e131071"] * 10_000) + "]}"
    with raises("54000", "metadata"):
        agent.remember("note", metadata=huge)


def test_metadata_may_use_any_key(agent):
    writer = agent.at(subject="keys")
    odd = {"$serde_json::private::Number": "x", "$gt": {"$in": 1}}
    assert writer.remember("note", metadata={"a": odd}).metadata == {"a": odd}
    assert len(writer.recall("note", filter={"a": {"$eq": odd}})) == 1
