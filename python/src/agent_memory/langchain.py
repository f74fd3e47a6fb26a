"""Long-term memory for LangChain's `create_agent`."""

import logging
import uuid
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.runtime import Runtime

from agent_memory.blocking import Memory
from agent_memory.concurrency import call, finish, is_blocking
from agent_memory.errors import Error
from agent_memory.memory import AsyncMemory
from agent_memory.transcript import sendable

logger = logging.getLogger("agent_memory")

# A longer message is pasted material, and its start says enough to search with.
_MAX_QUERY_CHARS = 4000
# Where LangGraph keeps a run's checkpointer. It has no public name for this.
_CHECKPOINTER = "__pregel_checkpointer"
# About 6 MB of hashes.
_MAX_OWN_TURNS = 100_000


@dataclass
class _Run:
    subject: str
    session: str
    block: str = ""
    # The ids of the user's messages that the block leaves out, since the transcript had them.
    left_out: set[str | None] = field(default_factory=set)
    # The ids of the messages that the database has been told of.
    noted: set[str] = field(default_factory=set)


class _State(AgentState[Any]):
    # Untracked, so that no checkpoint keeps a memory that is later forgotten or erased.
    memory_run: NotRequired[Annotated[_Run, UntrackedValue, PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[_State, Any, Any]):
    """Records the user's turns, marks untrusted input, and gives the model what it recalls.

    List it before any middleware that adds messages as the run starts.

    Args:
        memory: Either kind serves both `invoke` and `ainvoke`.
        subject: Whose memory it is: a name, or a function of the run's `Runtime`.
        k: How many memories the model gets, at most.
        max_chars: How long their block may be.
        record: Whether the run's input is the user's own words. By default that is so for a
            top-level run, and not inside a tool or another graph, where it may be a model's.
    """

    state_schema = _State

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        subject: str | Callable[[Runtime[Any]], str],
        k: int = 10,
        max_chars: int = 8000,
        record: bool | None = None,
    ) -> None:
        self._memory: AsyncMemory = memory if isinstance(memory, AsyncMemory) else memory.aio
        self._subject = subject
        self._k = k
        self._max_chars = max_chars
        self._record = record
        # The plain turns that this object has stored. They neither are new nor mark a session, so
        # a long thread need not send them again with every message.
        self._own_turns: set[int] = set()

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return finish(self.abefore_agent(state, runtime))

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        messages = state["messages"]
        records = _is_top_level() if self._record is None else self._record
        said = await _input(messages, runtime) if records else []
        run = self._new_run(runtime)
        await self._recall(run, messages, said)
        await self._note(run, messages, {message.id for message in said if message.id})
        return {"memory_run": run}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        run, request = finish(self._prepare(request))
        response = handler(request)
        finish(self._note(run, response.result))
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        run, request = await self._prepare(request)
        response = await handler(request)
        # A reply may hold the provider's own search, and tool calls that were written after it.
        await self._note(run, response.result)
        return response

    def _new_run(self, runtime: Runtime[Any]) -> _Run:
        subject = self._subject(runtime) if callable(self._subject) else self._subject
        if not isinstance(subject, str):
            raise Error(f"the subject must be a string, not {subject!r}", None, "22023")
        thread = get_config().get("configurable", {}).get("thread_id")
        return _Run(subject, f"run-{uuid.uuid4()}" if thread is None else str(thread))

    async def _prepare(self, request: ModelRequest[Any]) -> tuple[_Run, ModelRequest[Any]]:
        messages = request.messages
        run = request.state.get("memory_run")
        if not isinstance(run, _Run):  # The run was resumed from a checkpoint.
            run = self._new_run(request.runtime)
            await self._recall(run, messages)
        elif not run.left_out <= {message.id for message in messages}:  # It was summarised.
            await self._recall(run, messages)
        await self._note(run, messages)
        return run, request.override(messages=_with_block(messages, run.block))

    async def _recall(
        self, run: _Run, messages: Sequence[AnyMessage], said: Sequence[AnyMessage] = ()
    ) -> None:
        users = [message for message in messages if isinstance(message, HumanMessage)]
        query = "\n".join(map(_text, said or users[-1:]))[:_MAX_QUERY_CHARS]
        run.left_out = {message.id for message in users}
        if query.strip():
            run.block = await self._memory.prompt_block(
                sendable(query),
                subject=run.subject,
                session=run.session,
                k=self._k,
                max_chars=self._max_chars,
                exclude=set(map(_text, users)),
            )

    async def _note(
        self, run: _Run, messages: Sequence[BaseMessage], said: Collection[str] = ()
    ) -> None:
        """Stores the messages whose ids are in `said`. Any other may mark the session."""
        new = [m for m in self._without_inert(run.subject, messages) if m.id not in run.noted]
        if not new:
            return
        context: dict[str, Any] = {"subject": run.subject, "session": run.session}
        to_send = new
        if any(isinstance(message, ToolMessage) for message in new):
            # That settles the mark, so the results and the history need not be sent.
            await self._memory.observe("tool_output", **context)
            to_send = [message for message in new if message.id in said]
        try:
            turns = await self._memory.add(to_send, only=said, wait=False, **context)
        except Error as error:
            # The call may have had to mark the session. If this fails too, the model does not run.
            await self._memory.observe("tool_output", **context)
            logger.warning("The user's message is not remembered: %s", error)
        else:
            if len(self._own_turns) >= _MAX_OWN_TURNS:
                self._own_turns.clear()
            own = (
                hash((turn.subject, turn.source_ref, turn.content))
                for turn in turns
                if turn.trusted
            )
            self._own_turns.update(own)
        run.noted.update(message.id for message in new if message.id)

    def _without_inert(self, subject: str, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Leaves out those that the database would do nothing with: most of a long transcript."""
        kept = []
        for message in messages:
            text, kind, extras = message.content, message.type, message.additional_kwargs
            is_plain = isinstance(text, str) and not (extras and any(extras.values()))
            if not is_plain or not (
                kind == "ai"
                or (kind == "human" and hash((subject, message.id, text)) in self._own_turns)
            ):
                kept.append(message)
        return kept


def _is_top_level() -> bool:
    # A run inherits these from the graph or the tool that starts it, even with a thread of its own.
    metadata = get_config().get("metadata", {})
    is_subgraph = "|" in metadata.get("langgraph_checkpoint_ns", "")
    return not (is_subgraph or metadata.get("checkpoint_ns") or metadata.get("lc_tool_call_id"))


async def _input(messages: Sequence[AnyMessage], runtime: Runtime[Any]) -> list[AnyMessage]:
    """The user's messages that the application has just passed in: those after the last reply."""
    unanswered = takewhile(lambda m: not isinstance(m, AIMessage | ToolMessage), reversed(messages))
    said: list[AnyMessage] = [m for m in unanswered if isinstance(m, HumanMessage)]
    said.reverse()
    configurable = get_config().get("configurable", {})
    if len(said) < 2 or configurable.get(_CHECKPOINTER, ...) is None:
        return said
    # A run that failed may have left a middleware's message unanswered, so ask what was there.
    if not (saver := configurable.get(_CHECKPOINTER)) or not runtime.execution_info:
        return said[-1:]
    thread = {"configurable": {"thread_id": configurable["thread_id"], "checkpoint_ns": ""}}
    now = {"configurable": {"checkpoint_id": runtime.execution_info.checkpoint_id}}
    if is_blocking():
        saved = await call(lambda: list(saver.list(thread, before=now, limit=1)))
    else:
        saved = [one async for one in saver.alist(thread, before=now, limit=1)]
    earlier = saved[0].checkpoint["channel_values"].get("messages") if saved else []
    if saved and saved[0].metadata.get("step") == -1:  # The thread's first input.
        earlier = []
    if not isinstance(earlier, list):
        return said[-1:]
    known = {message.id for message in earlier}
    return [message for message in said[:-1] if message.id not in known] + said[-1:]


def _text(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)


def _with_block(messages: list[AnyMessage], block: str) -> list[AnyMessage]:
    """Puts it into the user's last message: that keeps roles alternating, and the prefix cached."""
    for at in reversed(range(len(messages)) if block else ()):
        if isinstance(message := messages[at], HumanMessage):
            content = (
                f"{block}\n\n{message.content}"
                if isinstance(message.content, str)
                else [{"type": "text", "text": block}, *message.content]
            )
            changed = message.model_copy(update={"content": content})
            return [*messages[:at], changed, *messages[at + 1 :]]
    return messages
