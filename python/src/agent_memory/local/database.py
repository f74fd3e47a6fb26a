"""What a store's database contains: the extension, one tenant, and a role for each access."""

import psycopg
from psycopg import errors, sql

from agent_memory.database import Connection
from agent_memory.errors import Error

TENANT = "local"
ADMIN = "admin"
# Each role is named after its access.
ACCESSES = ("agent", "sandbox", "self_service", "reviewer", "auditor")


def prepare(conninfo: str, version: str) -> None:
    """Installs or updates the extension, in one transaction, unless it is at `version`."""
    with psycopg.connect(conninfo) as connection:
        query = "SELECT extversion FROM pg_extension WHERE extname = 'agent_memory'"
        installed = connection.execute(query).fetchone()
        if installed == (version,):
            return
        if installed:
            _update(connection, installed[0], version)
        else:
            connection.execute("CREATE EXTENSION agent_memory")
            connection.execute("SELECT agent_memory.create_tenant(%s)", [TENANT])
            connection.execute(f"CREATE ROLE {ADMIN} LOGIN IN ROLE agent_memory_admin")
        roles = {name for (name,) in connection.execute("SELECT rolname FROM pg_roles")}
        for access in set(ACCESSES) - roles:
            connection.execute(sql.SQL("CREATE ROLE {} LOGIN").format(sql.Identifier(access)))
            connection.execute(
                "SELECT agent_memory.grant_access(%s, %s, %s)", [access, access, TENANT]
            )


def _update(connection: Connection, installed: str, version: str) -> None:
    try:
        connection.execute("ALTER EXTENSION agent_memory UPDATE")
    except errors.InvalidParameterValue:
        raise Error(
            f"the store is of agent_memory {installed}, which {version} cannot open",
            f"Install agent-memory-pg {installed} or later.",
        ) from None
