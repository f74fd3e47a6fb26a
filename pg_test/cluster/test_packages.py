"""The README's example runs on a server that got the extension the way a user would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, Cluster, Server, soak
from harness.server import private_directory, unprivileged

SHOW_LIBRARIES = """
from agent_memory.local import LocalServer
with LocalServer("memory"), open("memory/data/postmaster.pid") as pid:
    print(*{line.split()[-1] for line in open(f"/proc/{int(next(pid))}/maps") if ".so" in line})
"""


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


def ordinary_users_python():
    """Root's own Python may lie where nobody else can reach it."""
    for python in Path(sys.executable).resolve(), "/usr/bin/python3":
        recent = ["env", python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
        if not subprocess.run(recent, cwd="/", capture_output=True, **unprivileged()).returncode:
            return python
    pytest.skip("an ordinary user has no Python 3.11")


def test_wheel(packages, root):
    """The README's first example remembers across two processes, with only the wheel at hand."""
    if "/usr/lib/postgresql/" not in str(Server.staged().bindir):
        pytest.skip("only a server from apt is carried in a wheel")
    (wheel,) = packages.glob("*.whl")
    python = root / "venv/bin/python"
    subprocess.run(
        [ordinary_users_python(), "-m", "venv", "--without-pip", root / "venv"], check=True
    )
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", wheel]
    subprocess.run(install, env=os.environ | {"PYTHONPATH": ""}, umask=0o022, check=True)

    def run(script):
        # With an empty PATH there is no Rust, and no PostgreSQL but the wheel's.
        options = {"cwd": root, "env": {"PATH": ""}, "text": True, **unprivileged()}
        return subprocess.check_output([python, "-c", script], **options)

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert "Oslo" not in run(example)
    assert "I live in Oslo" in run(example)
    assert not (root / "memory/data/postmaster.pid").exists()

    loaded = run(SHOW_LIBRARIES).split()
    assert any(path.endswith("/agent_memory.so") for path in loaded)
    foreign = {Path(path).name for path in loaded if not path.startswith(str(root))}
    assert all(re.match(r"ld-linux|lib(c|m|resolv|nss_\w+)\.so", name) for name in foreign), foreign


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
