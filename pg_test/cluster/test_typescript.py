"""The TypeScript package: its own tests on a real server, and its tarball as a user installs it."""

import json
import re
import subprocess

import pytest

from agent_memory.extraction import Extraction
from cluster.test_pooler import pooler  # noqa: F401
from harness import ROOT

PACKAGE = ROOT / "typescript"


def run(*command, cwd=PACKAGE, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module", autouse=True)
def tarball(tmp_path_factory):
    """Packing also compiles the package and its tests."""
    directory = tmp_path_factory.mktemp("npm")
    run("npm", "pack", "--pack-destination", directory)
    return next(directory.glob("*.tgz"))


@pytest.fixture
def environment(db):
    db.tenant(dimensions=32)
    roles = {f"ROLE_{access.upper()}": db.role(access) for access in ("agent", "self_service")}
    return db.cluster.environment(db.name, roles["ROLE_AGENT"]) | roles


@pytest.mark.parametrize("name", [path.stem for path in sorted(PACKAGE.glob("test/*.test.ts"))])
def test_on_a_server(environment, name):
    report = run("node", "--test-reporter=tap", f"dist/test/{name}.js", env=environment)
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE)


def test_nothing_is_prepared_behind_a_pooler(environment, pooler):  # noqa: F811
    script = """import pg from "pg";
        import { Memory } from "./dist/src/index.js";
        const { dbname, ...address } = JSON.parse(process.argv[1]);
        const connection = new pg.Pool({ ...address, database: dbname, allowExitOnIdle: true });
        await new Memory({ connection, tenant: "acme" }).list({ subject: "ann" });
        console.log((await connection.query("SELECT FROM pg_prepared_statements")).rowCount)"""
    command = "node", "--input-type=module", "--eval", script, json.dumps(pooler)
    assert run(*command, env=environment) == "0\n"


def test_both_clients_ask_the_extractor_the_same():
    script = """import { Extraction } from "./dist/src/extraction.js";
        process.stdout.write(new Extraction([], []).prompt)"""
    assert run("node", "--input-type=module", "--eval", script) == Extraction([], []).prompt


def test_the_manuals_example_compiles_and_runs_on_the_tarball(tarball, environment, tmp_path):
    (tmp_path / "package.json").write_text(json.dumps({"type": "module"}))
    run("npm", "install", "--prefer-offline", "--no-audit", tarball, cwd=tmp_path)
    manual = (ROOT / "docs/typescript.md").read_text()
    (tmp_path / "example.ts").write_text(re.search(r"```ts\n(.*?)```", manual, re.DOTALL)[1])
    compiler = PACKAGE / "node_modules/.bin/tsc"
    run(compiler, "--strict", "--module", "nodenext", "example.ts", cwd=tmp_path)
    assert "Oslo" in run("node", "example.js", cwd=tmp_path, env=environment)
    middleware = 'import { memoryMiddleware } from "agent-memory-pg/ai"'
    run("node", "--input-type=module", "--eval", middleware, cwd=tmp_path)
