"""`Memory`: each verb of `AsyncMemory`, with the same arguments, run in the caller's thread."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from agent_memory.client import Client
from agent_memory.concurrency import finish
from agent_memory.memory import AsyncMemory

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    verb: Callable[Concatenate[AsyncMemory, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Memory", P], T]:
    @functools.wraps(verb)
    def method(self: "Memory", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(verb(self.aio, *args, **kwargs))

    return method


class Memory(Client):
    """An agent's long-term memory. One object serves all subjects and threads."""

    _has_event_loop = False

    @functools.cached_property
    def aio(self) -> AsyncMemory:
        """The same memory and connections, for async code."""
        twin = object.__new__(AsyncMemory)
        vars(twin).update(vars(self))
        return twin

    add = _blocking(AsyncMemory.add)
    remember = _blocking(AsyncMemory.remember)
    recall = _blocking(AsyncMemory.recall)
    prompt_block = _blocking(AsyncMemory.prompt_block)
    list = _blocking(AsyncMemory.list)
    forget = _blocking(AsyncMemory.forget)
    observe = _blocking(AsyncMemory.observe)
    approve = _blocking(AsyncMemory.approve)
    restore = _blocking(AsyncMemory.restore)
    erase = _blocking(AsyncMemory.erase)
    erase_subject = _blocking(AsyncMemory.erase_subject)
    export_subject = _blocking(AsyncMemory.export_subject)
    flush = _blocking(AsyncMemory.flush)
    close = _blocking(AsyncMemory.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
