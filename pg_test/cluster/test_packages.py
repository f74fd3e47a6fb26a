"""The README's example runs on a server that got the extension the way a user would."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ROOT, Cluster, Server, soak
from harness.server import private_directory


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "scripts/package.sh", directory], check=True)
    return directory


@pytest.fixture
def root():
    directory = private_directory()
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def server(root):
    bare = Server.bare(root / "server")
    assert not bare.has_extension("agent_memory")
    return bare


def assert_readme_example_runs(server):
    example = re.search(r"```sql\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    with Cluster(server=server) as cluster:
        assert "Debian" in cluster.psql(example)


def test_tarball(packages, server, tmp_path):
    (tarball,) = packages.glob("*.tar.gz")
    subprocess.run(["tar", "-xf", tarball, "--strip-components=1"], cwd=tmp_path, check=True)
    shutil.copy(tmp_path / "lib/agent_memory.so", server.config("pkglibdir"))
    for file in (tmp_path / "extension").iterdir():
        shutil.copy(file, Path(server.config("sharedir"), "extension"))
    assert_readme_example_runs(server)


def test_deb(packages, root, server):
    if not str(server.bindir).endswith(f"/usr/lib/postgresql/{server.major}/bin"):
        pytest.skip("the selected server does not have Debian's layout")
    (deb,) = packages.glob("*.deb")
    depends = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
    assert f"postgresql-{server.major}, libc6" in depends
    subprocess.run(["dpkg-deb", "--extract", deb, root / "server"], check=True)
    assert_readme_example_runs(server)


@pytest.mark.soak
def test_built_from_a_git_url(root, server):
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), root / "clone"], check=True)
    # The quick run reuses the library, and so checks only the rest of the clone.
    library = soak(Path(Server.staged().config("pkglibdir"), "agent_memory.so"), "")
    subprocess.run(
        ["make", "install", f"DESTDIR={root}/server", f"LIBRARY={library}"],
        cwd=root / "clone",
        env=os.environ | {"MAKEFLAGS": ""},
        check=True,
    )
    assert_readme_example_runs(server)


def test_the_cloudnativepg_manifest_sets_up_a_safe_database():
    """Does what the operator does with these fields."""
    spec = yaml.safe_load((ROOT / "examples/cloudnativepg.yaml").read_text())["spec"]
    initdb, (agent,) = spec["bootstrap"]["initdb"], spec["managed"]["roles"]
    preload = {"shared_preload_libraries": ",".join(spec["postgresql"]["shared_preload_libraries"])}
    database, owner = initdb["database"], initdb["owner"]
    with Cluster(preload | spec["postgresql"]["parameters"]) as cluster:
        cluster.psql(f"CREATE ROLE {owner} LOGIN; CREATE DATABASE {database} OWNER {owner}")
        cluster.psql(";".join(initdb["postInitApplicationSQL"]), database)
        cluster.psql(f"ALTER ROLE {agent['name']} LOGIN")
        remember = "remember('Likes tea', 'user_message', tenant => 'acme', subject => 'ann')"
        trusted = f"SELECT trusted FROM agent_memory.{remember}"
        assert cluster.psql(trusted, database, agent["name"]) == "t\n"
        assert cluster.psql("SELECT * FROM agent_memory.check_setup()", database, owner) == ""


def test_the_demo_tells_its_story():
    story = subprocess.check_output(["make", "--silent", "demo"], cwd=ROOT, text=True)
    steps = re.split(r"^\d\. ", story, flags=re.MULTILINE)
    assert "HELD" in steps[1]
    assert "Runs Debian 12" in steps[2] and "evil.example" not in steps[2]
    assert "evil.example" in steps[3]
    assert steps[4].count(" 0 memories") == 2
    assert "HINT" in steps[5]
    assert re.search(r"1 recalled.*0 recalled.*then expire", steps[6], re.DOTALL)


def test_the_example_that_make_psql_suggests_runs():
    def psql(script):
        return subprocess.check_output(["make", "-s", "psql"], cwd=ROOT, input=script, text=True)

    suggested = [line for line in psql("").splitlines() if line.startswith("  ")]
    assert re.search(r"^ Runs Debian 12$", psql("\n".join(suggested)), re.MULTILINE)
