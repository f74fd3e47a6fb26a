"""One database of a cluster, with the roles and connections made for it."""

import uuid
from functools import cached_property
from typing import TYPE_CHECKING, Any

from psycopg import sql

from harness.connection import Connection

if TYPE_CHECKING:
    from harness.cluster import Cluster


def unique_name(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:8]}"


class Database:
    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster = cluster
        self.name = name
        self._connections: list[Connection] = []

    def conninfo(self, user: str = "postgres") -> str:
        return self.cluster.conninfo(self.name, user)

    def connect(self, user: str = "postgres", **options: Any) -> Connection:
        """A new connection, which `close` closes."""
        self._connections.append(Connection.open(self.conninfo(user), **options))
        return self._connections[-1]

    @cached_property
    def superuser(self) -> Connection:
        return self.connect()

    @cached_property
    def admin(self) -> Connection:
        """A member of agent_memory_admin that is no superuser."""
        return self.connect(self.role(options="IN ROLE agent_memory_admin"))

    def tenant(self, name: str = "acme", **options: Any) -> str:
        self.superuser.call("create_tenant", name, **options)
        return name

    def role(self, access: str | None = None, tenant: str = "acme", *, options: str = "") -> str:
        """Creates an unprivileged login role, with `access` to `tenant` if given."""
        name = unique_name(access or "role")
        self.superuser.execute(f"CREATE ROLE {name} LOGIN {options}")
        if access:
            self.superuser.call("grant_access", name, access, tenant=tenant)
        return name

    def login(self, access: str | None = None, tenant: str = "acme") -> Connection:
        """Connects as a new `role`; its name is `connection.info.user`."""
        return self.connect(self.role(access, tenant))

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
        vars(self).pop("superuser", None)
        vars(self).pop("admin", None)

    def drop(self) -> None:
        self.close()
        with self.cluster.connect() as connection:
            connection.execute(
                sql.SQL("DROP DATABASE {} (FORCE)").format(sql.Identifier(self.name))
            )
