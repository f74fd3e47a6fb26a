"""One body of logic for sync and async callers, and work that goes on after a call has returned.

The logic is written as coroutines that wait only in `call`. Under `finish`, `call` blocks and
never suspends, so the same coroutines run to their end with no event loop.
"""

import asyncio
import inspect
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Hashable
from concurrent import futures
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from agent_memory.errors import Error

T = TypeVar("T")


class _Blocking(NamedTuple):
    # Where the application's async functions run, if it has any.
    loop: asyncio.AbstractEventLoop | None


_blocking: ContextVar[_Blocking | None] = ContextVar("blocking", default=None)


def is_blocking() -> bool:
    return _blocking.get() is not None


def is_async(function: object) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def finish(steps: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Runs a coroutine in this thread."""
    token = _blocking.set(_Blocking(loop))
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        _blocking.reset(token)
    raise AssertionError("a coroutine under finish() awaited something other than call()")


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a sync or an async function, without blocking an async caller's event loop."""
    blocking = _blocking.get()
    if blocking is None:
        if is_async(function):
            return await function(*arguments)
        result = await asyncio.to_thread(function, *arguments)
        return await result if inspect.isawaitable(result) else result
    # The application's function may start an event loop of its own, and use a client in it.
    token = _blocking.set(None)
    try:
        result = function(*arguments)
    finally:
        _blocking.reset(token)
    if not inspect.iscoroutine(result):
        return result
    if blocking.loop is None or blocking.loop.is_closed():
        result.close()
        raise Error(
            f"{getattr(function, '__name__', function)} is async, and no event loop is running it",
            "Pass a sync function, or await AsyncMemory's calls and its close().",
        )
    return asyncio.run_coroutine_threadsafe(result, blocking.loop).result()


class Background:
    """Runs coroutines in threads: those of one lane in order, and the lanes side by side."""

    def __init__(self, max_pending: int) -> None:
        self._max_pending = max_pending
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._lanes: dict[Hashable, deque[tuple[Callable[[], Any], futures.Future[Any]]]] = {}
        self._pending: set[futures.Future[Any]] = set()

    def submit(
        self, lane: Hashable, steps: Callable[[], Coroutine[Any, Any, T]]
    ) -> futures.Future[T] | None:
        """Gives None, and runs nothing, if too much is pending."""
        blocking = _blocking.get()
        loop = blocking.loop if blocking else asyncio.get_running_loop()
        future: futures.Future[T] = futures.Future()
        # From here on it cannot be cancelled, so a caller that gives up waiting does not stop it.
        future.set_running_or_notify_cancel()
        if self._process != os.getpid():
            self._reset()  # Threads do not survive a fork.
        with self._lock:
            if len(self._pending) >= self._max_pending:
                return None
            if lane not in self._lanes:
                # A daemon, so that a model that never answers cannot keep the process alive.
                threading.Thread(target=self._drain, args=[lane], daemon=True).start()
                self._lanes[lane] = deque()
            self._lanes[lane].append((lambda: finish(steps(), loop), future))
            self._pending.add(future)
        return future

    def wait(self, timeout: float | None) -> bool:
        """Whether all that was pending finished in time."""
        if self._process != os.getpid():
            return True
        with self._lock:
            pending = list(self._pending)
        return not futures.wait(pending, timeout).not_done

    def _drain(self, lane: Hashable) -> None:
        while True:
            with self._lock:
                if not self._lanes[lane]:
                    del self._lanes[lane]
                    return
                job, future = self._lanes[lane].popleft()
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
            with self._lock:
                self._pending.remove(future)


async def within(seconds: float, future: futures.Future[T]) -> T:
    """The future's result, or `TimeoutError`. The work goes on either way."""
    if is_blocking():
        return future.result(seconds)
    return await asyncio.wait_for(asyncio.wrap_future(future), seconds)
