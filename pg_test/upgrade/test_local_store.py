"""A local store follows the package from one release to the next."""

import pytest

from agent_memory import Error, connect
from agent_memory.local import LocalServer, database
from harness import Server
from upgrade.release import released_server

WHO = "tenant => 'local', subject => 'ann'"


def test_it_is_updated_once_the_older_release_has_closed_it(tmp_path, monkeypatch):
    def open_with(server, accesses=database.ACCESSES):
        monkeypatch.setenv("AGENT_MEMORY_PG_CONFIG", str(server.bindir / "pg_config"))
        monkeypatch.setattr(database, "ACCESSES", accesses)
        return LocalServer(tmp_path)

    with open_with(released_server(), ["agent"]) as old, connect(old.conninfo()) as agent:
        agent.execute(f"SELECT agent_memory.remember('Likes tea', 'user_message', {WHO})")
        with pytest.raises(Error, match=r"in use with agent_memory 0\.1\.0.*Close the programs"):
            open_with(Server.staged())

    with open_with(Server.staged()) as new, connect(new.conninfo("self_service")) as settings:
        recalled = settings.execute(f"SELECT content FROM agent_memory.recall('tea', {WHO})")
        assert recalled.fetchall() == [("Likes tea",)]

    with pytest.raises(Error, match=r"which 0\.1\.0 cannot open\. Install agent-memory-pg"):
        open_with(released_server())
