"""A store's directory, and the file locks through which processes share it.

The kernel releases a lock when its holder dies, so no crash leaves the store locked.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_memory.errors import Error

# Held by one process while it joins or leaves.
TURN_LOCK = "turn.lock"
# Shared by all processes that have the store open.
USERS_LOCK = "users.lock"
# Held by the server's processes. It contains the version of the extension that they loaded.
SERVER_LOCK = "server.lock"


class Directory:
    """Only its owner may enter it, which is all that guards the server's socket."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.data = self.path / "data"
        self.log = self.path / "server.log"

    def major(self) -> int | None:
        """The version of PostgreSQL that made the store, if it has been made."""
        return int((self.data / "PG_VERSION").read_text()) if self.data.exists() else None

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_uid != os.geteuid():
            raise Error(f"{self.path} belongs to another user", "Open it as its owner.")
        entries = set(os.listdir(self.path)) - {"lost+found"}
        if entries and TURN_LOCK not in entries:
            raise Error(
                f"{self.path} has other files in it, and is not a store",
                "Name a new or an empty directory.",
            )
        self.path.chmod(0o700)
        if not entries:
            (self.path / TURN_LOCK).touch()
            (self.path / ".gitignore").write_text("*\n")

    def open(self, name: str) -> int:
        return os.open(self.path / name, os.O_RDWR | os.O_CREAT, 0o600)

    @contextmanager
    def opened(self, name: str) -> Iterator[int]:
        descriptor = self.open(name)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def turn(self, *, wait: bool) -> Iterator[bool]:
        """Gives whether this process got its turn, which it always does if it waits."""
        with self.opened(TURN_LOCK) as lock:
            if wait:
                fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield try_lock(lock)
            finally:
                # Closing is not enough if another thread has forked in the meantime.
                fcntl.flock(lock, fcntl.LOCK_UN)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
