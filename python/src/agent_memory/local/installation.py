"""Finds a PostgreSQL that has the extension: the wheel's own, or else the machine's."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent_memory.errors import Error

VARIABLE = "AGENT_MEMORY_PG_CONFIG"
# scripts/wheel.sh fills this directory in the platform wheel.
_BUNDLE = Path(__file__).with_name("postgresql")
_DEBIAN_PG_CONFIGS = "usr/lib/postgresql/*/bin/pg_config"
# Debian builds its server to read the system's time zones, which the smallest images leave out.
_TIME_ZONES = Path("/usr/share/zoneinfo/UTC")


@dataclass(frozen=True)
class Installation:
    bindir: Path
    major: int
    extension_version: str

    def environment(self) -> dict[str, str]:
        """For its programs. It has none of the caller's variables, since PGPORT would move it."""
        environment = {"PATH": os.defpath}
        if self.bindir.is_relative_to(_BUNDLE.resolve()):
            environment["LD_LIBRARY_PATH"] = str(_BUNDLE / "lib")
        return environment


def find(major: int | None) -> Installation:
    """The first installation, of the given major version if a store has one already."""
    other = None
    for installation in filter(None, map(_inspect, _pg_configs())):
        if major in (None, installation.major):
            return installation
        other = other or installation
    if other:
        raise Error(
            f"the store was made by PostgreSQL {major}, and this is PostgreSQL {other.major}",
            f"It is untouched. Install the wheel that was built for PostgreSQL {major}, or set "
            f"{VARIABLE} to the pg_config of a PostgreSQL {major} that has the extension.",
        )
    if named := os.environ.get(VARIABLE):
        raise Error(
            f"{VARIABLE}={named} is not the pg_config of a server that has the extension",
            f"Unset it, or run `make install PG_CONFIG={named}` in agent_memory's source.",
        )
    raise Error(
        "this build of agent-memory-pg carries no server, and the machine has none with the "
        "extension",
        "Install the platform wheel, or run `make setup install` in agent_memory's source.",
    )


def _pg_configs() -> Iterator[Path]:
    if named := os.environ.get(VARIABLE):
        yield Path(named)
        return
    if _BUNDLE.exists() and not _TIME_ZONES.exists():
        raise Error(f"the server needs {_TIME_ZONES.parent}", "Install the system package tzdata.")
    yield from _BUNDLE.glob(_DEBIAN_PG_CONFIGS)
    if on_path := shutil.which("pg_config"):
        yield Path(on_path)
    yield from sorted(Path("/").glob(_DEBIAN_PG_CONFIGS), reverse=True)


def _inspect(pg_config: Path) -> Installation | None:
    try:
        answer = subprocess.run(
            [pg_config, "--bindir", "--sharedir", "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
        )
        bindir, sharedir, version = answer.stdout.splitlines()
        control = Path(sharedir, "extension/agent_memory.control").read_text()
    except (OSError, ValueError, subprocess.CalledProcessError):
        return None
    (major,) = re.findall(r"^PostgreSQL (\d+)", version)
    (extension_version,) = re.findall(r"default_version = '(.*)'", control)
    return Installation(Path(bindir), int(major), extension_version)
