"""Clients for the agent_memory PostgreSQL extension."""

from agent_memory.blocking import Memory
from agent_memory.calls import Erasure, Record
from agent_memory.database import Embedding, connect
from agent_memory.errors import Error, HeldForReview, explained
from agent_memory.memory import AsyncMemory
from agent_memory.onnx import LocalEmbedder

__all__ = [
    "AsyncMemory",
    "Embedding",
    "Erasure",
    "Error",
    "HeldForReview",
    "LocalEmbedder",
    "Memory",
    "Record",
    "connect",
    "explained",
]
