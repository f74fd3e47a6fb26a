"""Getting a held or refused write to whoever would otherwise take it for saved."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from langgraph.prebuilt.tool_node import ToolInvocationError

from agent_memory.errors import Error, HeldForReview

logger = logging.getLogger("agent_memory")

# SQLSTATE classes of a request that the model can change: a bad value, one that the rules forbid,
# a full quota, and a passed limit. An outage or a damaged index is the application's to handle.
_REFUSALS = ("22", "42501", "53400", "54")

_failures: ContextVar[list[Exception] | None] = ContextVar("failures", default=None)


class _ForTheModel(ToolInvocationError):
    """The only kind of error that `ToolNode` and `create_agent` pass to the model by default."""

    def __init__(self, *arguments: object) -> None:
        Exception.__init__(self, *arguments)

    @property
    def message(self) -> str:  # type: ignore[override]
        return str(self)


class HeldInTool(HeldForReview, _ForTheModel):
    pass


class RefusedInTool(Error, _ForTheModel):
    pass


def _inside_tool() -> bool:
    # LangChain tells a tool's callees nothing about the tool, so only the stack can say.
    for frame, _ in traceback.walk_stack(None):
        module: str = frame.f_globals.get("__name__", "")
        # A node of a graph is no tool, even if a tool runs that graph.
        if module.startswith(("langchain_core.tools.", "langgraph.pregel.")):
            return module.startswith("langchain_core.")
    return False


def _note(failure: Exception) -> None:
    if (failures := _failures.get()) is not None:
        failures.append(failure)


def report_held(held: HeldForReview, on_held: Callable[[HeldForReview], object] | None) -> None:
    _note(held)
    if on_held:
        on_held(held)
    # A tool that returned would tell the model that the memory is saved.
    if _inside_tool():
        raise HeldInTool(held.held)
    if not on_held:
        # Logged too, since a caller that puts from a thread pool may never look at the exception.
        logger.warning("%s", held)
        raise held


@contextmanager
def reported() -> Iterator[None]:
    """Around a batch: shows its error to `checked`, and a refusal inside a tool to the model."""
    try:
        yield
    except HeldForReview:
        raise
    except Exception as error:
        _note(error)
        refused = isinstance(error, Error) and (error.sqlstate or "").startswith(_REFUSALS)
        if refused and _inside_tool():
            refusal = RefusedInTool(str(error))
            vars(refusal).update(vars(error))
            raise refusal from None
        raise


@contextmanager
def checked() -> Iterator[None]:
    failures: list[Exception] = []
    token = _failures.set(failures)
    try:
        yield
    finally:
        _failures.reset(token)
    held = []
    for failure in failures:
        if not isinstance(failure, HeldForReview):
            raise failure
        held += failure.held
    if held:
        raise HeldForReview(held)
