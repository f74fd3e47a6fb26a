"""One process's use of a store's server."""

import fcntl
import os
import weakref
from contextlib import ExitStack, suppress
from typing import Self

from psycopg import errors
from psycopg.conninfo import make_conninfo

from agent_memory.backfill import fill_embeddings
from agent_memory.database import EmbedFunction, connect
from agent_memory.errors import Error, explained
from agent_memory.local import cluster, database, installation
from agent_memory.local.database import ACCESSES, ADMIN, TENANT
from agent_memory.local.directory import SERVER_LOCK, USERS_LOCK, Directory, try_lock

_MAX_SOCKET_PATH_BYTES = 107
_SET_EMBEDDER = """
    SELECT agent_memory.alter_tenant(%s, %s::integer, model => %s, drop_embeddings => %s)"""
# Left out, each would come from a PG* variable that is meant for another server.
_CONNECTION_OPTIONS = {
    "hostaddr": "",
    "port": str(cluster.PORT),
    "dbname": "postgres",
    "options": "",
    "client_encoding": "UTF8",
    "sslmode": "disable",
    "gssencmode": "disable",
    "channel_binding": "disable",
    "target_session_attrs": "any",
}


class LocalServer:
    """Opens the store in `path`, which it makes, starts or updates as needed.

    Any number of processes may have it open. The server stops when the last has closed it or died.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        directory = Directory(path)
        self.path = directory.path
        try:
            with ExitStack() as held, explained():
                self._join(directory, held)
                self._leave = weakref.finalize(self, held.pop_all().close)
        except OSError as error:
            raise Error(f"cannot open the store in {self.path}: {error}") from None

    def _join(self, directory: Directory, held: ExitStack) -> None:
        postgresql = installation.find(directory.major())
        directory.create()
        with directory.turn(wait=True):
            users = directory.open(USERS_LOCK)
            held.callback(_leave, directory, users)
            fcntl.flock(users, fcntl.LOCK_SH)
            if not directory.data.exists():
                cluster.initialize(directory, postgresql)
            self._host = _socket_directory(directory, held)
            superuser = self._conninfo(cluster.SUPERUSER)
            cluster.ensure_running(directory, postgresql, superuser)
            database.prepare(superuser, postgresql.extension_version)

    def conninfo(self, access: str = "agent") -> str:
        """A connection string for the role that has this access to `TENANT`, or for "admin"."""
        if access not in (*ACCESSES, ADMIN):
            raise Error(f'there is no access "{access}"', f"Use {', '.join(ACCESSES)} or {ADMIN}.")
        return self._conninfo(access)

    def _conninfo(self, role: str) -> str:
        return make_conninfo(host=self._host, user=role, **_CONNECTION_OPTIONS)

    def embedding_model(self) -> str | None:
        """The name of the model that the store's embeddings come from, if it has been given one."""
        with connect(self.conninfo()) as agent, explained():
            (tenant,) = agent.execute("SELECT model FROM agent_memory.my_tenants()")
        model: str | None = tenant.model
        return model

    def use_embedder(
        self, embed: EmbedFunction, model: str | None = None, *, replace: bool = False
    ) -> None:
        """Makes this the store's embedder, and embeds what was stored without one.

        If the store has another model's embeddings it refuses, unless it may `replace` them all.
        """
        # An embedder that tells its dimensions is spared loading its model.
        dimensions = getattr(embed, "dimensions", None) or len(embed(["dimensions"])[0])
        # Without any name, it would pass for whichever model of its length the store has.
        model = model or "unnamed"
        with connect(self.conninfo(ADMIN)) as admin, explained():
            try:
                admin.execute(_SET_EMBEDDER, [TENANT, dimensions, model, replace])
            except errors.ObjectNotInPrerequisiteState as error:
                raise Error(
                    str(error.diag.message_primary),
                    "Open the store with that model, or embed it all anew with "
                    "LocalServer(path).use_embedder(embed, model, replace=True).",
                    error.sqlstate,
                ) from None
            fill_embeddings(admin, TENANT, embed, model)

    def close(self) -> None:
        """If this was the last user, the server has stopped by the time that it returns."""
        self._leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _socket_directory(directory: Directory, held: ExitStack) -> str:
    """The data directory, or an alias if its path is too long for a socket or reads as a list."""
    socket = os.fsencode(directory.data / f".s.PGSQL.{cluster.PORT}")
    if len(socket) <= _MAX_SOCKET_PATH_BYTES and socket.isascii() and b"," not in socket:
        return str(directory.data)
    descriptor = os.open(directory.data, os.O_RDONLY)
    held.callback(os.close, descriptor)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _leave(directory: Directory, users: int) -> None:
    """The last user waits for the server to stop, so that the directory can then be copied."""
    os.close(users)
    # The garbage collector may call this in a thread that has the turn, so it must not wait for it.
    with suppress(FileNotFoundError), directory.turn(wait=False) as has_turn:
        if not has_turn:
            return
        with directory.opened(USERS_LOCK) as lock:
            if not try_lock(lock):
                # Either others still use it and this returns at once, or it is stopping already.
                fcntl.flock(lock, fcntl.LOCK_SH)
                return
        with directory.opened(SERVER_LOCK) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
