import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def run(db):
    db.cluster.psql((HERE / "setup.sql").read_text(), db.name)

    def run(program, example):
        environment = db.cluster.environment(db.name)
        return subprocess.check_output([program, HERE / example], env=environment, text=True)

    return run


def test_psycopg_shows_the_whole_loop(run):
    written, food, before, after = run(sys.executable, "with_psycopg.py").split("\n\n")
    assert [line.split()[0] for line in written.splitlines()] == ["trusted:"] * 2 + ["held"] * 2
    assert "peanuts" in food
    assert "web_page" not in before
    assert "June 2028" in after
    assert "evil" not in before + after


def test_asyncpg(run):
    assert run(sys.executable, "with_asyncpg.py") == "grace ['Prefers a window seat']\nlinus []\n"


def test_sqlalchemy(run):
    output = run(sys.executable, "with_sqlalchemy.py")
    assert output == "Writes with a fountain pen (user_message)\n"


def test_node_postgres(run):
    assert run("node", "with_node.mjs") == "Lives in Lisbon\n"
