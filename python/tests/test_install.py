"""The package as users get it, away from the checkout."""

import asyncio
import os
import site
import subprocess
import sys
import venv

import httpx
import pytest
from mcp import Client, StdioServerParameters

from harness import ROOT
from tests.client_helpers import review_server

EXTRAS = "agent-memory-pg[langgraph,mcp,review]"
PUT = """
import agent_memory, sys
from agent_memory.langgraph import Store
assert agent_memory.__file__.startswith(sys.prefix)
Store(tenant="acme", source="user_message").put(("memories", "ada"), "k", {"text": "Likes tea"})
"""


def wheel(directory):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", directory]
    subprocess.run([*build, ROOT / "python"], check=True, capture_output=True)
    return next(directory.glob("*.whl")).as_uri()


def git_url(directory):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    # Older versions of pip refuse a git URL that has no host.
    return f"git+file://localhost{ROOT}#subdirectory=python"


@pytest.mark.soak
@pytest.mark.parametrize("origin", [wheel, git_url])
def test_all_three_parts_run(db, tmp_path, monkeypatch, origin):
    """The quick run borrows the dependencies at hand; the soak installs them too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("venv", symlinks=True)
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/agent-memory"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
    if not os.environ.get("SOAK"):
        (packages,) = tmp_path.glob("venv/lib/*/site-packages")
        (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        install += ["--no-index", "--no-build-isolation"]
    subprocess.run([*install, f"{EXTRAS} @ {origin(tmp_path)}"], check=True)

    db.tenant()
    agent = db.cluster.environment(db.name, db.role("agent"))
    put = subprocess.run([python, "-c", PUT], env=agent, capture_output=True, text=True)
    assert (put.returncode, put.stderr) == (0, "")

    async def recall():
        arguments = ["mcp", "--tenant", "acme", "--subject", "ada"]
        server = StdioServerParameters(command=str(command), args=arguments, env=agent)
        async with Client(server) as client:
            return (await client.call_tool("recall", {"query": "tea"})).content[0].text

    assert "Likes tea" in asyncio.run(recall())

    reviewer = db.cluster.environment(db.name, db.role("reviewer"))
    with review_server(reviewer, [command]) as address, httpx.Client(trust_env=False) as browser:
        page = browser.get(address, follow_redirects=True)
        assert "acme" in page.text
        assert browser.get(page.url.join("static/page.css")).is_success
