"""import_memories with the recipes in the manual, and filling in embeddings."""

import json
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from langgraph.store.postgres import PostgresStore

from agent_memory.langgraph import Store
from harness import raises
from review.team import Team, blocks, ids

HAND_MADE, MEM0, LANGGRAPH = blocks("moving.md")[2:]
GOOD = {"content": "text", "source": "user_message", "subject": "ann"}


def follow(team, recipe):
    admin = team.db.admin.info.user
    team.db.superuser.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {admin}")
    return team.db.cluster.psql(recipe, team.db.name, admin).splitlines()


def bring(team, *rows, **options):
    lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
    team.db.admin.execute("DROP TABLE IF EXISTS old; CREATE TEMP TABLE old (line text)")
    team.db.admin.execute("INSERT INTO old SELECT unnest(%s::text[])", [lines])
    return team.admin("import_memories", "old", **options)


def test_from_a_hand_made_table(team):
    team.db.superuser.execute(r"""
        CREATE TABLE memory (id bigserial, tenant_id text, content text, source text,
            source_ref text, written_by text, created_at timestamptz, expires_at timestamptz,
            reviewed boolean);
        INSERT INTO memory VALUES
            (1, 'acme', e'Say "hi"\n\\', 'operator', NULL, 'ops', '2024-05-01Z', NULL, true),
            (2, 'acme', 'A page', 'web_page', 'https://a.example', 'bot', now(), NULL, NULL),
            (3, 'acme', 'Stale', 'web_page', NULL, 'bot', '2024-05-01Z', '2024-06-01Z', false),
            (4, 'acme', 'Odd', 'carrier_pigeon', NULL, 'bot', now(), NULL, false),
            (5, 'globex', 'Theirs', 'operator', NULL, 'ops', now(), NULL, true)""")
    rejected, *counts = follow(team, HAND_MADE)
    assert rejected.startswith("4|") and "carrier_pigeon" in rejected
    assert counts == ["expired|1", "imported|2", "rejected|1"]
    assert team.states() == {'Say "hi"\n\\': "trusted", "A page": "held"}
    (seen,) = team.recall("hi")
    assert (seen.written_by, seen.reviewed, seen.expires_at) == ("ops", True, None)
    assert seen.created_at == datetime(2024, 5, 1, tzinfo=UTC)
    assert follow(team, HAND_MADE)[1:] == ["duplicate|2", "expired|1", "rejected|1"]


def test_from_mem0(db):
    team = Team(db, db.tenant(), create=False)
    superuser = team.db.superuser
    if not team.db.cluster.server.has_extension("vector"):
        pytest.skip("needs pgvector")
    superuser.execute("CREATE EXTENSION vector")
    superuser.execute("CREATE TABLE mem0 (id uuid PRIMARY KEY, vector vector(3), payload jsonb)")
    stamps = {"hash": "0" * 32, "created_at": "2025-03-01T10:00:00.123456-08:00"}
    for payload in (
        {"data": "Likes tea", "user_id": "ann", "run_id": "r1", "agent_id": "bot", "topic": "food"},
        {"data": "On leave", "user_id": "ann", "expiration_date": "2025-04-01"},
        {"data": "Nobody's", "agent_id": "bot"},
    ):
        row = [uuid.uuid4(), payload | stamps]
        superuser.execute("INSERT INTO mem0 VALUES (%s, '[3,4,1e-9]', %s)", row)
    typescript = {"data": "Plays go", "userId": "bob", "createdAt": "2025-05-01T00:00:00.000Z"}
    superuser.execute("INSERT INTO mem0 VALUES (%s, '[1,0,0]', %s)", [uuid.uuid4(), typescript])
    assert follow(team, MEM0)[1:] == ["expired|1", "imported|2", "rejected|1"]

    held, other = team.review("review_queue")
    assert (other.subject, other.metadata) == ("bob", {})
    assert other.created_at == datetime(2025, 5, 1, tzinfo=UTC)
    assert (held.held_because, held.session, held.written_by) == ("imported", "r1", "bot")
    assert held.metadata == {"topic": "food"}
    assert held.expires_at > datetime.now(UTC) + timedelta(days=29)
    team.review("approve", [held.id])
    assert team.recall(embedding=[1.0, 0.0, 0.0])[0].similarity == pytest.approx(0.6)


def test_from_langgraph(team):
    items = [
        (("memories", "ann"), "drink", {"content": 'Likes "green" tea', "cups": 2}),
        (("memories", "ann", "work"), "drink", {"facts": ["coffee", {"at": 9}]}),
        (("memories", "bob"), "a..b", {}),
        (("memories", "bob"), "blank", {"content": ""}),
    ]
    with PostgresStore.from_conn_string(team.db.conninfo()) as theirs:
        theirs.setup()
        for item in items:
            theirs.put(*item)
    without_index = [line for line in LANGGRAPH.splitlines() if "has no index" not in line]
    assert follow(team, "\n".join(without_index)) == ["imported|4"]
    team.review("approve", ids(team.review("review_queue")))
    conninfo = team.db.conninfo(team.agent.info.user)
    with Store(conninfo, tenant="acme", source="user_message") as ours:
        for namespace, key, value in items:
            assert ours.get(namespace, key).value == value
        assert [item.key for item in ours.search(("memories", "ann"), query="coffee")] == ["drink"]


def test_from_langgraph_with_items_that_it_did_not_index(team):
    if not team.db.cluster.server.has_extension("vector"):
        pytest.skip("needs pgvector")
    ann, index = (
        ("memories", "ann"),
        {"dims": 2, "embed": lambda texts: [[1.0, 0.0] for _ in texts]},
    )
    with PostgresStore.from_conn_string(team.db.conninfo(), index=index) as theirs:
        theirs.setup()
        theirs.put(ann, "found", {"text": "tea"})
        theirs.put(ann, "hidden", {"text": "more tea"}, index=False)
    assert follow(team, LANGGRAPH) == ["imported|2"]
    team.review("approve", ids(team.review("review_queue")))
    conninfo = team.db.conninfo(team.agent.info.user)
    with Store(conninfo, tenant="acme", source="user_message") as ours:
        assert [item.key for item in ours.search(ann, query="tea")] == ["found"]
        assert ours.get(ann, "hidden").value == {"text": "more tea"}


def test_each_bad_row_is_reported_with_its_cause(team):
    bad = [
        ("{", "json"),
        ("[1]", "not a JSON object"),
        (GOOD | {"content": ""}, "content"),
        (GOOD | {"content": "x" * 70_000}, "content"),
        (GOOD | {"content": "\0"}, "Unicode"),
        (GOOD | {"source": None}, "source"),
        (GOOD | {"subject": None}, "no subject"),
        (GOOD | {"user_id": "bob"}, "user_id"),
        (GOOD | {"metadata": [1]}, "metadata"),
        (GOOD | {"embedding": [1, 2]}, "2"),
        (GOOD | {"embedding": [0, 0, 0]}, "zero"),
        (GOOD | {"embedding": [1, None, 0]}, "NULL"),
        (GOOD | {"created_at": "01/02/2024"}, "ISO 8601"),
        (GOOD | {"created_at": "2999-01-01"}, "between 1970 and now"),
        (GOOD | {"expires_at": "2024-13-45"}, "out of range"),
        (GOOD | {"reviewed": "perhaps"}, "perhaps"),
    ]
    *rejected, imported = bring(team, *(row for row, _ in bad), GOOD)
    for number, (result, (_, cause)) in enumerate(zip(rejected, bad, strict=True), start=1):
        assert (result.row_number, result.outcome) == (number, "rejected")
        assert cause in result.cause
    assert (imported.outcome, team.states()) == ("imported", {"text": "held"})


def test_a_dry_run_gives_the_same_outcomes_and_stores_nothing(team):
    rows = [GOOD | {"id": n % 2100, "content": f"note {n % 2100}"} for n in range(2200)]
    dry = bring(team, *rows, dry_run=True)
    assert team.states() == {} and team.query("SELECT * FROM agent_memory.write_log") == []
    real = bring(team, *rows, trusted=True)
    assert [row[:3] for row in dry] == [row[:3] for row in real]
    assert Counter(row.outcome for row in real) == {"imported": 2100, "duplicate": 100}
    assert real[2100].id == real[0].id and real[-1].row_number == 2200
    assert team.recall("2099")[0].content == "note 2099"
    assert team.index_faults() == []


def test_an_import_keeps_the_rules(team):
    team.write("current", key="os")
    team.review("quarantine", [team.write("poison").id])
    rows = [
        GOOD | {"content": "older", "key": "os", "created_at": "2024-01-01"},
        GOOD | {"content": "poison"},
        {"content": "bob's", "source": "user_message"},
    ]
    outcomes = bring(team, *rows, trusted=True, subject="bob")
    assert [row.held_because for row in outcomes] == [None, "quarantined_text", None]
    assert team.visible() == {"current"} and team.visible("bob") == {"bob's"}
    team.review("erase_subject", "bob")
    assert {row.outcome for row in bring(team, *rows, subject="bob")} == {"duplicate"}
    with raises("22023", "both"):
        bring(team, subject="bob", shared=True)


def test_the_relation_is_read_with_the_callers_rights(team):
    team.db.admin.execute("CREATE TEMP VIEW old AS SELECT current_user::text AS content")
    team.admin("import_memories", "old", shared=True, source="operator")
    assert team.states() == {team.db.admin.info.user: "held"}


def test_changing_the_embedding_model(team):
    memories = [team.write("x" * n + " note", embedding=[1.0, 0.0, 0.0]) for n in (1, 5, 9)]
    assert team.admin("missing_embeddings") == []
    team.db.admin.call("alter_tenant", "acme", dimensions=2, drop_embeddings=True)
    assert ids(team.admin("missing_embeddings", 1, memories[0].id)) == [memories[1].id]
    assert len(team.recall("note")) == 3

    (loop,) = blocks("moving.md", "python")

    def embed(texts):
        return np.array([[9, len(text)] for text in texts], np.float32)

    exec(loop, {"conn": team.db.admin, "embed": embed})
    assert team.admin("missing_embeddings") == []
    assert ids(team.recall(embedding=[1.0, 0.0])) == ids(memories)
    assert team.admin("set_embedding", memories[2].id, [1.0, 0.0]) == [(True,)]
    assert ids(team.recall(embedding=[1.0, 0.0], k=1)) == [memories[2].id]

    for bad in ([1.0], [0.0, 0.0], None):
        with raises("22"):
            team.admin("set_embedding", memories[0].id, bad)
    with raises("42704"):
        team.admin("set_embedding", uuid.uuid4(), [1.0, 0.0])
    team.expire(memories[0], reap=True)
    assert team.admin("set_embedding", memories[0].id, [1.0, 0.0]) == [(False,)]
    assert team.index_faults() == []
