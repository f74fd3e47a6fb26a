"""Each mistake in setting up gives one line that says what to do."""

import socket
import subprocess
import sys

import pytest

from agent_memory import Error
from agent_memory.cli import main
from agent_memory.langgraph import Store
from tests.client_helpers import COMMAND, IMPORT_PATH

MCP = ["mcp", "--tenant", "acme", "--subject", "ada"]


def failure(*arguments):
    with pytest.raises(SystemExit) as raised:
        main(arguments)
    return raised.value.code


def store_failure(dsn):
    with pytest.raises(Error) as raised:
        Store(dsn, tenant="acme", source="user_message")
    return str(raised.value)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda dsn: failure(*MCP, "--dsn", dsn),
        lambda dsn: failure("review", "--dsn", dsn),
        store_failure,
    ],
    ids=["mcp", "review", "store"],
)
def test_mistakes_in_connecting(db, tmp_path, attempt):
    db.tenant()
    for dsn, advice in [
        (f"host={tmp_path}", "that the server is running"),
        ("postgres://ada:hunter2@[", "Write it as postgresql://"),
        (db.cluster.conninfo("nowhere"), 'database "nowhere" does not exist. Check'),
        (db.cluster.conninfo("postgres"), "run CREATE EXTENSION agent_memory"),
        (db.conninfo(db.role()), "SELECT agent_memory.grant_access('role_"),
    ]:
        message = attempt(dsn)
        assert advice in message
        assert "\n" not in message
        assert "hunter2" not in message


def test_the_suggested_grant_works(db):
    db.tenant()
    dsn = db.conninfo(db.role())
    db.admin.execute(store_failure(dsn).partition("admin run ")[2])
    with Store(dsn, tenant="acme", source="user_message") as store:
        assert store.search(("memories", "ada")) == []


def test_the_process_prints_only_that_line(db):
    environment = db.cluster.environment(db.name) | IMPORT_PATH
    for arguments, status in (MCP, 1), (["mcp"], 2):
        result = subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True)
        assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (status, b"", 1)


def test_a_port_in_use(db):
    dsn = db.conninfo(db.role("reviewer", db.tenant()))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = failure("review", "--dsn", dsn, "--port", str(taken.getsockname()[1]))
    assert message.endswith("Address already in use. Pass another --port.")


def test_a_missing_extra_or_model(monkeypatch):
    assert "Name it as module:function" in failure(*MCP, "--embed", "no_such_module:embed")
    monkeypatch.delitem(sys.modules, "agent_memory.review.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert failure("review").endswith("Run pip install 'agent-memory-pg[review]'.")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["mcp"], "--tenant or --local is required"),
        (["mcp", "--tenant", "acme"], "--subject is required"),
        (["mcp", "--local", "store", "--tenant", "acme"], "only tenant is local"),
        (["review", "--local", "store", "--dsn", "dbname=x"], "name two stores"),
        (["review", "--local", ""], "needs a directory"),
        (["import", "f", "--local", "store", "--column", "a=b"], "expected NAME=FIELD"),
        (["import", "f", "--local", "store", "--encoding", "klingon"], "unknown encoding"),
    ],
)
def test_options_that_do_not_fit(capsys, arguments, advice):
    assert failure(*arguments) == 2
    assert advice in capsys.readouterr().err
