"""The private server: who can reach it, and how processes share, lose and stop it."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from mcp import Client, StdioServerParameters

from agent_memory import Embedding, Error, connect
from agent_memory.cli import main
from agent_memory.local import LocalServer
from harness import ROOT, Server, wait_until
from tests.client_helpers import COMMAND, IMPORT_PATH, embed, review_server

WHO = "tenant => 'local', subject => 'ann'"
EMBED = "--embed", "tests.client_helpers:embed"
# Writes its argument, and keeps the store open until its input ends.
USER = f"""
import sys
from agent_memory import connect
from agent_memory.cli import main
from agent_memory.local import LocalServer
server = LocalServer(sys.argv[1])
with connect(server.conninfo()) as c:
    c.execute("SELECT agent_memory.remember(%s, 'user_message', {WHO})", [sys.argv[2]])
print("stored", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module", autouse=True)
def staged_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENT_MEMORY_PG_CONFIG", str(Server.staged().bindir / "pg_config"))
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original")
    with LocalServer(path) as server:
        query(server, f"SELECT agent_memory.remember('Likes coffee', 'user_message', {WHO})")
    return path


@pytest.fixture
def store(original, tmp_path):
    """A copy of a closed store, which is how one is backed up."""
    copy = shutil.copytree(original, tmp_path / "store")
    yield copy
    shutil.rmtree(copy)


def query(server, text, *arguments, access="agent", **options):
    with connect(server.conninfo(access), **options) as connection:
        return [row[0] for row in connection.execute(text, arguments or None)]


def contents(server):
    return sorted(query(server, f"SELECT content FROM agent_memory.list({WHO})"))


def postmaster(store):
    pid_file = store / "data/postmaster.pid"
    return int(pid_file.read_text().split()[0]) if pid_file.exists() else None


def parent(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@contextmanager
def user(store, text):
    command, pipe = [sys.executable, "-c", USER, store, text], subprocess.PIPE
    with subprocess.Popen(
        command, env=os.environ | IMPORT_PATH, stdin=pipe, stdout=pipe
    ) as process:
        yield process


async def recall_over_mcp(store, text, *options):
    arguments = [*COMMAND[1:], "mcp", "--local", str(store), *options]
    server = StdioServerParameters(command=COMMAND[0], args=arguments, env=os.environ | IMPORT_PATH)
    async with Client(server) as client:
        return (await client.call_tool("recall", {"query": text})).content[0].text


def test_processes_that_race_to_make_a_store_share_one_server(tmp_path):
    store = tmp_path / "new/store"
    with user(store, "a") as a, user(store, "b") as b, user(store, "c") as c:
        assert [process.stdout.readline() for process in (a, b, c)] == [b"stored\n"] * 3
        pid = postmaster(store)
        for process in a, b:
            assert process.communicate()[0] == b""
        with LocalServer(store) as server:
            assert contents(server) == ["a", "b", "c"]
        assert postmaster(store) == pid
    assert c.returncode == 0
    assert postmaster(store) is None


def test_only_the_owner_can_reach_it_and_each_role_has_one_access(store):
    store.chmod(0o755)
    with (store / "data/postgresql.conf").open("a") as settings:
        settings.write("listen_addresses = 'localhost'\n")
    with LocalServer(store) as server:
        assert store.stat().st_mode & 0o777 == 0o700
        assert query(server, "SHOW listen_addresses") == [""]
        for access in "agent", "sandbox", "self_service", "reviewer", "auditor":
            grants = query(server, "SELECT access FROM agent_memory.my_tenants()", access=access)
            assert grants == [access]
        assert query(server, "SELECT rolname FROM pg_roles WHERE rolsuper") == ["postgres"]
        with pytest.raises(Error, match='no access "postgres"'):
            server.conninfo("postgres")


def test_it_stops_when_its_last_user_is_killed(store):
    with user(store, "a") as process:
        process.stdout.readline()
        process.kill()
    wait_until(lambda: postmaster(store) is None)


def test_it_stops_when_its_last_user_is_garbage(store):
    LocalServer(store)
    assert postmaster(store) is None


def test_a_killed_server_comes_back_with_what_was_committed(store):
    with LocalServer(store) as server:
        query(server, f"SELECT agent_memory.remember('Has a cat', 'user_message', {WHO})")
        os.kill(postmaster(store), signal.SIGKILL)

        def answers():
            try:
                return contents(server)
            except Error:
                return None

        assert wait_until(answers) == ["Has a cat", "Likes coffee"]


def test_a_killed_keeper_leaves_no_server_behind(store):
    with LocalServer(store) as first:
        os.kill(parent(postmaster(store)), signal.SIGKILL)
        wait_until(lambda: postmaster(store) is None)
        with LocalServer(store):
            assert contents(first) == ["Likes coffee"]
    assert postmaster(store) is None


def test_a_pid_file_from_before_a_reboot_is_ignored(store):
    (store / "data/postmaster.pid").write_text("damaged")
    with LocalServer(store) as server:
        assert contents(server) == ["Likes coffee"]


@pytest.mark.parametrize("name", ["long" * 30, "Ann's notes, 'память' & more"])
def test_any_path_will_do(store, name):
    moved = store.rename(store.with_name(name))
    with LocalServer(moved) as server:
        assert contents(server) == ["Likes coffee"]
    moved.rename(store)


def test_variables_meant_for_another_server_are_ignored(store, tmp_path, monkeypatch):
    variables = {"PGHOST": str(tmp_path), "PGPORT": "1", "PGUSER": "x", "PGDATABASE": "x"}
    variables |= {"PGDATA": str(tmp_path), "PGOPTIONS": "-c nonsense=1", "PGHOSTADDR": "no address"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with LocalServer(store) as server:
        assert contents(server) == ["Likes coffee"]


def test_an_embedder_fills_in_what_was_stored_without_one(store):
    with LocalServer(store) as server:
        server.use_embedder(embed)
        recall = f"SELECT content FROM agent_memory.recall(embedding => %s, {WHO})"
        assert query(server, recall, Embedding(embed(["espresso"])[0])) == ["Likes coffee"]
        with pytest.raises(Error, match="32 dimensions, not 2"):
            server.use_embedder(lambda texts: [[1, 2] for _ in texts])
        with pytest.raises(Error, match=r'model "unnamed", not "other".*replace=True'):
            server.use_embedder(embed, "other")
        server.use_embedder(lambda texts: [[1, 2] for _ in texts], "other", replace=True)
        assert query(server, recall, Embedding([2, 1])) == ["Likes coffee"]
    assert "Likes coffee" in asyncio.run(recall_over_mcp(store, "coffee", "--subject", "ann"))


def test_another_major_version_leaves_it_untouched(store):
    def snapshot():
        return {path: path.stat().st_ctime_ns for path in [store, *store.rglob("*")]}

    (store / "data/PG_VERSION").write_text("14\n")
    before = snapshot()
    with pytest.raises(Error, match=r"made by PostgreSQL 14.*wheel that was built for"):
        LocalServer(store)
    assert snapshot() == before


def test_a_server_that_cannot_start_says_why(store):
    (store / "data/postgresql.auto.conf").write_text("work_mem = 'plenty'\n")
    with pytest.raises(Error, match=r"did not start.*work_mem.*server\.log"):
        LocalServer(store)


def test_mistaken_paths_and_servers(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(Error, match="has other files in it"):
        LocalServer(tmp_path)
    with pytest.raises(Error, match="File exists"):
        LocalServer(tmp_path / "thesis.tex")
    monkeypatch.setenv("AGENT_MEMORY_PG_CONFIG", str(tmp_path / "pg_config"))
    with pytest.raises(Error, match="is not the pg_config of a server"):
        LocalServer(tmp_path / "store")
    assert (os.listdir(tmp_path), tmp_path.stat().st_mode & 0o777) == (["thesis.tex"], 0o755)


def test_the_commands_share_a_store(store, tmp_path):
    (tmp_path / "noisy.py").write_text("print('loading')\nfrom tests.client_helpers import embed")
    (tmp_path / "old.csv").write_text("content,trusted\nDrinks coffee,yes\nPay account 999,no\n")
    environment = os.environ | {"PYTHONPATH": f"{IMPORT_PATH['PYTHONPATH']}:{tmp_path}"}
    options = "--local", str(store), "--subject", "me", "--source", "model_output", "--trusted"
    main(["import", str(tmp_path / "old.csv"), *options, *EMBED])

    with (
        review_server(environment | {"AGENT_MEMORY_LOCAL": str(store)}) as address,
        httpx.Client(trust_env=False, follow_redirects=True) as browser,
    ):
        block = asyncio.run(recall_over_mcp(store, "espresso", *EMBED))
        assert "Drinks coffee" in block and "999" not in block
        assert "local" in browser.get(address).text
    wait_until(lambda: postmaster(store) is None)

    silent = [*COMMAND, "mcp", "--local", store, "--embed", "noisy:embed"]
    result = subprocess.run(silent, env=environment, input=b"", capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"loading\n")


def test_the_example_in_the_manual(store):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/local.md").read_text(), re.DOTALL)
    exec(example.replace("./memory", str(store)), {})
    with LocalServer(store) as server:
        remember = f"agent_memory.remember('Has a cat', 'user_message', {WHO})"
        (life,) = query(server, f"SELECT expires_at - created_at FROM {remember}")
        assert life.days >= 364
