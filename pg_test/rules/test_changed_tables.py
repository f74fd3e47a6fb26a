"""A backend that has compiled its reads and writes obeys what a DBA changes afterwards."""

import pytest

from harness import raises
from rules.callers import contents, count

TABLE = "agent_memory.memory_row"
PLAIN = "content NOT LIKE '%secret%'"
WITH_SUBQUERY = "NOT EXISTS (SELECT FROM public.banned WHERE content LIKE '%' || word || '%')"


@pytest.fixture
def warm(db, agent):
    """An agent that is past its first plans."""
    for number in range(8):
        agent.remember(f"note {number}", embedding=[1, number, 0])
        agent.recall("note", embedding=[1, 0, 0])
    db.superuser.execute(
        "CREATE TABLE banned AS SELECT 'secret' AS word; GRANT ALL ON banned TO PUBLIC"
    )
    return agent


@pytest.mark.parametrize("condition", [PLAIN, WITH_SUBQUERY, "current_user = 'nobody'"])
def test_a_new_policy_hides_rows_until_it_is_dropped(db, warm, condition):
    warm.remember("a secret", embedding=[0, 0, 1])
    db.superuser.execute(f"CREATE POLICY own ON {TABLE} AS RESTRICTIVE USING ({condition})")
    for search in {"query": "secret"}, {"embedding": [0, 0, 1]}:
        assert "a secret" not in contents(warm.recall(**search))
    assert len(warm.recall("note")) == (0 if "nobody" in condition else 8)
    db.superuser.execute(f"DROP POLICY own ON {TABLE}")
    assert contents(warm.recall("secret")) == ["a secret"]


@pytest.mark.parametrize(
    ("change", "sqlstate"),
    [
        (f"CREATE POLICY own ON {TABLE} AS RESTRICTIVE FOR INSERT WITH CHECK ({PLAIN})", "42501"),
        (
            f"CREATE POLICY own ON {TABLE} AS RESTRICTIVE FOR INSERT WITH CHECK ({WITH_SUBQUERY})",
            "42501",
        ),
        (f"ALTER TABLE {TABLE} ADD CHECK ({PLAIN})", "23514"),
        (f"CREATE UNIQUE INDEX CONCURRENTLY ON {TABLE} (right(content, 1))", "23505"),
        (
            f"CREATE UNIQUE INDEX ON {TABLE} (right(content, 1)) WHERE content LIKE '% 1'",
            "23505",
        ),
    ],
)
def test_a_new_restriction_refuses_a_write_and_the_next_one_works(db, warm, change, sqlstate):
    db.superuser.execute(change)
    for letter in "ab":
        with raises(sqlstate, hint=None):
            warm.remember("secret 1")
        warm.remember(f"note {letter}")
    assert len(warm.sees()) == count(db) == 10


def test_a_new_trigger_fires(db, warm):
    db.superuser.execute(
        f"""
        CREATE FUNCTION copy_word() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO public.banned VALUES (NEW.content); RETURN NULL; END $$;
        CREATE TRIGGER own AFTER INSERT ON {TABLE} FOR EACH ROW EXECUTE FUNCTION copy_word()
        """
    )
    warm.remember("copied")
    assert db.superuser.column("SELECT word FROM banned ORDER BY 1") == ["copied", "secret"]


@pytest.mark.parametrize(
    "change",
    [f"REINDEX TABLE CONCURRENTLY {TABLE}", f"VACUUM FULL {TABLE}", f"ANALYZE {TABLE}"],
)
def test_writes_reach_every_index_after_maintenance(db, acme, warm, change):
    db.superuser.execute(change)
    memory = warm.remember("a walrus", key="animal")
    assert warm.list(key="animal") == [memory]
    assert contents(warm.recall("walrus")) == ["a walrus"]
    db.superuser.execute("CREATE EXTENSION amcheck")
    checked = db.superuser.column(
        "SELECT bt_index_check(indexrelid, true) FROM pg_index"
        " JOIN pg_opclass c ON c.oid = indclass[0] JOIN pg_am m ON m.oid = c.opcmethod"
        " WHERE indrelid = %s::regclass AND m.amname = 'btree'",
        TABLE,
    )
    assert checked
