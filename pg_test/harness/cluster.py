"""A throwaway cluster that listens only on a socket in its own directory."""

import atexit
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from psycopg import pq, sql
from psycopg.conninfo import make_conninfo

from harness.checks import wait_until
from harness.connection import Connection
from harness.database import Database, unique_name
from harness.server import Server, private_directory, unprivileged

Settings = Mapping[str, object]

DEFAULTS: Settings = {
    "shared_preload_libraries": "agent_memory",
    "listen_addresses": "",
    "fsync": "off",
    "timezone": "UTC",
    "max_prepared_transactions": 10,
}


class Cluster:
    """`with Cluster(settings) as cluster` starts one, and removes it afterwards."""

    port = 5432

    def __init__(self, settings: Settings | None = None, server: Server | None = None) -> None:
        self.server = server or Server.staged()
        self.directory = private_directory()
        self.data = self.directory / "data"
        self.host = str(self.directory)
        self.settings = {**DEFAULTS, **(settings or {})}
        self.server_environment: dict[str, str] = {}
        self._postmaster: subprocess.Popen[bytes] | None = None
        atexit.register(self.destroy)

    def __enter__(self) -> "Cluster":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def initdb(self, *options: str) -> None:
        defaults = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]
        self.run("initdb", "--username=postgres", *defaults, *options)

    def start(self) -> "Cluster":
        """Starts the server, after initdb if it has no data, and waits until it answers."""
        if not (self.data / "PG_VERSION").exists():
            self.initdb()
        self._write_settings()
        with (self.directory / "server.log").open("ab") as log:
            postmaster = self._postmaster = subprocess.Popen(
                [self.server.bindir / "postgres", "-D", self.data, "-k", self.host],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=os.environ | self.server_environment,
                **unprivileged(),
            )
        wait_until(lambda: postmaster.poll() is not None or self.is_ready(), timeout=120)
        if postmaster.poll() is not None:
            raise RuntimeError(f"the server did not start:\n{self.log()[-4000:]}")
        return self

    def is_ready(self) -> bool:
        return pq.PGconn.ping(self.conninfo().encode()) == pq.Ping.OK

    def stop(self, mode: str = "fast") -> None:
        signals = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
        if self._postmaster:
            self._postmaster.send_signal(signals[mode])
            self._postmaster.wait(120)

    def restart(self) -> None:
        self.stop()
        self.start()

    def kill(self) -> None:
        """kill -9 of the postmaster; returns once its children have noticed and gone."""
        assert self._postmaster
        pid = self._postmaster.pid
        # Stopped first, so that it forks no child after they are listed.
        self._postmaster.send_signal(signal.SIGSTOP)
        listing = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
        self._postmaster.kill()
        self._postmaster.wait()
        # An orphan that nobody has reaped stays in /proc, but with an empty command line.
        children = [Path("/proc", child, "cmdline") for child in listing.stdout.split()]
        wait_until(lambda: not any(map(_has_content, children)), timeout=60)

    def destroy(self) -> None:
        self.stop("immediate")
        shutil.rmtree(self.directory, ignore_errors=True)
        atexit.unregister(self.destroy)

    def configure(self, settings: Settings) -> None:
        """Changes settings and asks for a reload; some need a `restart` as well."""
        self.settings.update(settings)
        self._write_settings()
        if self._postmaster:
            self._postmaster.send_signal(signal.SIGHUP)

    def _write_settings(self) -> None:
        quoted = {name: str(value).replace("'", "''") for name, value in self.settings.items()}
        lines = [f"{name} = '{value}'\n" for name, value in quoted.items()]
        (self.data / "postgresql.conf").write_text("".join(lines))

    def log(self) -> str:
        return (self.directory / "server.log").read_text(errors="replace")

    def conninfo(self, dbname: str = "postgres", user: str = "postgres") -> str:
        return make_conninfo(host=self.host, port=self.port, dbname=dbname, user=user)

    def environment(self, dbname: str = "postgres", user: str = "postgres") -> dict[str, str]:
        """The environment in which a libpq client, or one of PostgreSQL's tools, comes here."""
        return os.environ | {
            "PATH": f"{self.server.bindir}:{os.environ['PATH']}",
            "PGDATA": str(self.data),
            "PGHOST": self.host,
            "PGPORT": str(self.port),
            "PGDATABASE": dbname,
            "PGUSER": user,
        }

    def connect(self, dbname: str = "postgres", user: str = "postgres", **more: Any) -> Connection:
        return Connection.open(self.conninfo(dbname, user), **more)

    def run(
        self, tool: str, *args: str | Path, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs one of PostgreSQL's programs, as the server's user and in `directory`."""
        result = subprocess.run(
            [self.server.bindir / tool, *args],
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            cwd=self.directory,
            env=self.environment() | {"HOME": self.host},
            **unprivileged(),
        )
        if check and result.returncode:
            raise RuntimeError(f"{tool} failed:\n{result.stdout[-2000:]}{result.stderr[-4000:]}")
        return result

    def psql(self, script: str, dbname: str = "postgres", user: str = "postgres") -> str:
        """Runs a script up to its first error, and returns the unaligned output."""
        options = ["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", dbname, "-U", user]
        return self.run("psql", *options, input=script).stdout

    def create_database(
        self, name: str | None = None, *, template: str | None = None, extension: bool = True
    ) -> Database:
        database = Database(self, name or unique_name("db"))
        names = sql.Identifier(database.name), sql.Identifier(template or "template0")
        with self.connect() as connection:
            connection.execute(sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(*names))
        if extension and not template:
            with self.connect(database.name) as connection:
                connection.execute("CREATE EXTENSION agent_memory")
        return database

    def base_backup(self, *options: str, settings: Settings | None = None) -> "Cluster":
        """A copy made by pg_basebackup, not yet started."""
        copy = Cluster({**self.settings, **(settings or {})}, self.server)
        self.run("pg_basebackup", "-D", copy.data, "--checkpoint=fast", "--no-sync", *options)
        return copy

    def replica(self, settings: Settings | None = None) -> "Cluster":
        """A streaming standby, not yet started: `with primary.replica() as standby`."""
        return self.base_backup("--write-recovery-conf", settings=settings)

    def catch_up(self, primary: "Cluster") -> None:
        """Waits until this standby has replayed all that `primary` has committed."""
        with primary.connect() as source, self.connect() as standby:
            position = source.value("SELECT pg_current_wal_flush_lsn()")
            wait_until(lambda: standby.value("SELECT pg_last_wal_replay_lsn() >= %s", position))


def _has_content(path: Path) -> bool:
    try:
        return bool(path.read_bytes())
    except OSError:
        return False
