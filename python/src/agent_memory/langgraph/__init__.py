"""A LangGraph store on agent_memory."""

from agent_memory.errors import HeldForReview
from agent_memory.langgraph.store import Store

__all__ = ["HeldForReview", "Store"]
