"""A private PostgreSQL in a directory, for memory with no server to set up."""

from agent_memory.local.database import TENANT
from agent_memory.local.server import LocalServer

__all__ = ["TENANT", "LocalServer"]
