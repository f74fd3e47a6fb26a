"""A private copy of PostgreSQL's programs, with this checkout's extension installed in it."""

import os
import pwd
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

# PGHOSTADDR, PGSERVICE and the like could send a connection to somebody's real server.
for _name in [name for name in os.environ if name.startswith("PG") and name[2:3].isalpha()]:
    del os.environ[_name]


def unprivileged() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root, as whom PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def private_directory() -> Path:
    """A new directory that only the server's user can enter, which guards its socket."""
    directory = Path(tempfile.mkdtemp(prefix="agent_memory-"))
    if owner := unprivileged():
        shutil.chown(directory, owner["user"], owner["group"])
    return directory


@dataclass(frozen=True)
class Server:
    bindir: Path

    @staticmethod
    @cache
    def staged(major: int | None = None) -> "Server":
        """Builds and stages the version that PG or PG_CONFIG selects, or else `major`."""
        if major is not None and major == Server.staged().major:
            return Server.staged()
        other = {} if major is None else {"PG": str(major), "PG_CONFIG": "", "LIBRARY": ""}
        bindir = subprocess.check_output(
            [ROOT / "scripts/stage.sh"], env=os.environ | other, text=True
        )
        return Server(Path(bindir.strip()))

    @staticmethod
    def bare(directory: Path) -> "Server":
        """A copy of the selected server under `directory`, without the extension."""
        bindir = subprocess.check_output([ROOT / "scripts/copy-server.sh", directory], text=True)
        return Server(Path(bindir.strip()))

    @staticmethod
    def is_installed(major: int) -> bool:
        lookup = ["bash", "-c", "source scripts/common.sh && PG_CONFIG= find_pg_config"]
        environment = os.environ | {"PG": str(major)}
        return not subprocess.run(lookup, cwd=ROOT, env=environment, capture_output=True).returncode

    def config(self, name: str) -> str:
        """What the staged pg_config says, such as `config("sharedir")`."""
        return subprocess.check_output([self.bindir / "pg_config", f"--{name}"], text=True).strip()

    @property
    def major(self) -> int:
        return int(self.config("version").split()[1][:2])

    def has_extension(self, name: str) -> bool:
        return Path(self.config("sharedir"), "extension", f"{name}.control").exists()
