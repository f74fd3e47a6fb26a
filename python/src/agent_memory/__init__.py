"""Clients for the agent_memory PostgreSQL extension."""

from agent_memory.database import Embedding, connect
from agent_memory.errors import Error, HeldForReview, explained

__all__ = ["Embedding", "Error", "HeldForReview", "connect", "explained"]
