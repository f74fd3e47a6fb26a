import asyncio

import pytest

from agent_memory import AsyncMemory, Memory
from tests.client_helpers import DIMENSIONS


class Awaited:
    """An AsyncMemory that runs each call in an event loop of its own."""

    def __init__(self, *arguments, **options):
        self.aio = AsyncMemory(*arguments, **options)

    def __getattr__(self, verb):
        return lambda *args, **kwargs: asyncio.run(getattr(self.aio, verb)(*args, **kwargs))


@pytest.fixture(params=[Memory, Awaited], ids=["sync", "async"])
def open_memory(db, request):
    db.tenant(dimensions=DIMENSIONS)
    opened = []

    def open_memory(access="agent", **options):
        opened.append(request.param(db.conninfo(db.role(access)), tenant="acme", **options))
        return opened[-1]

    open_memory.is_async = request.param is Awaited
    yield open_memory
    for memory in opened:
        memory.close()
