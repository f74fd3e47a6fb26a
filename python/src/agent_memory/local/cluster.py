"""Runs PostgreSQL's programs on a store: initdb once, then the server under its keeper."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from psycopg import pq

from agent_memory.errors import Error
from agent_memory.local.directory import SERVER_LOCK, USERS_LOCK, Directory, try_lock
from agent_memory.local.installation import Installation

SUPERUSER = "postgres"
PORT = 5432
# Long enough for recovery after a crash in the middle of a large import.
_START_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.005
_LOG_LINES_SHOWN = 3
_FLUSHING_THREADS = 32
# These go on the command line, so that no edit of postgresql.conf can open the store to others.
_SETTINGS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "port": PORT,
    "shared_preload_libraries": "agent_memory",
    # The wheel does not carry LLVM.
    "jit": "off",
}


def initialize(directory: Directory, installation: Installation) -> None:
    """Makes the data directory under another name, so that a half-made one is never used."""
    unfinished = directory.path / "data.new"
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    options = [f"--username={SUPERUSER}", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]
    with _program(installation, "initdb", unfinished, [*options, "--no-sync"]) as arguments:
        result = subprocess.run(
            **arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    if result.returncode:
        raise Error(f"cannot make a store in {directory.path}: {result.stderr}")
    # initdb would flush its thousand files one by one, which takes five times as long as the rest.
    with ThreadPoolExecutor(_FLUSHING_THREADS) as threads:
        list(threads.map(_flush, [unfinished, *unfinished.rglob("*")]))
    unfinished.rename(directory.data)
    _flush(directory.path)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def ensure_running(directory: Directory, installation: Installation, conninfo: str) -> None:
    """Returns when the server answers. The caller has its turn, and holds the users' lock."""
    started = False
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with directory.opened(SERVER_LOCK) as lock:
            if try_lock(lock):
                if started:
                    break
                _start(directory, installation, lock)
                started = True
        if pq.PGconn.ping(conninfo.encode()) == pq.Ping.OK:
            _require_same_version(directory, installation)
            return
        time.sleep(_POLL_SECONDS)
    cause = " ".join(directory.log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:])
    raise Error(f"the store's server did not start: {cause}", f"Its log is {directory.log}.")


def _require_same_version(directory: Directory, installation: Installation) -> None:
    running = (directory.path / SERVER_LOCK).read_text()
    if running != installation.extension_version:
        raise Error(
            f"{directory.path} is in use with agent_memory {running}, "
            f"and this is {installation.extension_version}",
            "Close the programs that use it, then try again.",
        )


def _start(directory: Directory, installation: Installation, server_lock: int) -> None:
    (directory.path / SERVER_LOCK).write_text(installation.extension_version)
    # Our lock proves that no server runs. After a reboot, the process id in these files may be
    # another program's, and PostgreSQL would take that for a running server.
    for stale in "postmaster.pid", f".s.PGSQL.{PORT}.lock":
        (directory.data / stale).unlink(missing_ok=True)
    options = [f"--{name}={value}" for name, value in _SETTINGS.items()]
    keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
    with (
        _program(installation, "postgres", directory.data, options) as arguments,
        directory.opened(USERS_LOCK) as users,
        directory.log.open("w") as log,
    ):
        arguments["pass_fds"] += [users, server_lock]
        subprocess.run(
            [*keeper, directory.path, str(users), json.dumps(arguments)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            pass_fds=arguments["pass_fds"],
            start_new_session=True,
        )


@contextmanager
def _program(
    installation: Installation, name: str, data: Path, options: list[str]
) -> Iterator[dict[str, Any]]:
    """The arguments of `subprocess.run` for one of PostgreSQL's programs."""
    account = _account(installation, data)
    data.chmod(0o700)
    # Through a descriptor, a server that runs as nobody reaches its data inside root's directory.
    descriptor = os.open(data, os.O_RDONLY)
    try:
        yield account | {
            "args": [str(installation.bindir / name), f"-D/proc/self/fd/{descriptor}", *options],
            "env": installation.environment(),
            "cwd": "/",
            "pass_fds": [descriptor],
        }
    finally:
        os.close(descriptor)


def _account(installation: Installation, data: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root, so root's server runs as nobody, who gets its data."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    account: dict[str, Any] = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    if subprocess.run(["test", "-x", installation.bindir / "postgres"], **account).returncode:
        raise Error(
            f"PostgreSQL does not run as root, and the user nobody cannot run it from "
            f"{installation.bindir}",
            "Run this as an ordinary user, or install the package outside root's home.",
        )
    if data.stat().st_uid != nobody.pw_uid:
        # The directory goes last, so that an interrupted change is taken up again.
        for path in [*data.rglob("*"), data]:
            os.lchown(path, nobody.pw_uid, nobody.pw_gid)
    return account
