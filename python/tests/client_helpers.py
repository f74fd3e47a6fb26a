"""What the clients' tests share."""

import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness import ROOT, Connection

DIMENSIONS = 32
COMMAND = [sys.executable, "-m", "agent_memory"]
IMPORT_PATH = {"PYTHONPATH": f"{ROOT}/python/src:{ROOT}/python:{ROOT}/pg_test"}


def embed(texts: list[str]) -> list[list[float]]:
    """Hashed words, with "espresso" and "coffee" as one, which no keyword search could know."""
    vectors = []
    for text in texts:
        vector = [0.01] * DIMENSIONS
        for word in re.findall(r"\w+", text.lower().replace("espresso", "coffee")):
            vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
        vectors.append(vector)
    return vectors


def stored(reviewer: Connection, columns: str, tenant: str = "acme") -> list[Any]:
    """The tenant's memories, oldest first."""
    with reviewer.transaction():
        reviewer.call("set_context", tenant)
        return reviewer.rows(f"SELECT {columns} FROM agent_memory.memories ORDER BY id")


@contextmanager
def review_server(environment: dict[str, str], command: list[str] = COMMAND) -> Iterator[str]:
    """Runs `agent-memory review` on a free port, and gives the address that it prints."""
    arguments = [*command, "review", "--port", "0"]
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()
