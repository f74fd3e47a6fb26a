"""A cluster whose data outlives the run, because the peer's indexes take minutes to build."""

import shutil

from bench.cache import CACHE
from harness import Cluster, Server
from harness.server import unprivileged

# Both sides get all their data in memory, real commits, and otherwise PostgreSQL's defaults.
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "6GB",
    "max_wal_size": "8GB",
    "random_page_cost": 1.1,
    "jit": "off",
    # The benchmarks reap when they mean to.
    "agent_memory.reap_interval": "1h",
}


class KeptCluster(Cluster):
    def __init__(self, server: Server | None = None) -> None:
        super().__init__(SETTINGS, server)
        if not self.server.has_extension("vector"):
            raise SystemExit("this PostgreSQL has no pgvector: run `make bench PG=18`")
        self.data = CACHE / f"cluster-pg{self.server.major}"
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if owner := unprivileged():
            shutil.chown(self.data, owner["user"], owner["group"])

    def destroy(self) -> None:
        """Stops cleanly, and removes only the socket's directory."""
        self.stop()
        super().destroy()
