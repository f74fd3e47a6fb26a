"""What `Memory` and `AsyncMemory` are made of: connections, models and perhaps a server."""

import os
import weakref
from contextlib import ExitStack
from typing import Any, Literal, Self

from agent_memory import onnx
from agent_memory.concurrency import is_async
from agent_memory.database import Pool
from agent_memory.embedder import Embed, Embedder, model_name
from agent_memory.errors import Error
from agent_memory.extraction import Extract
from agent_memory.extractor import Extractor

_ACCESSES = ("agent", "sandbox", "self_service", "reviewer", "auditor")


class _Lifetime:
    """Closes things in reverse order: when asked to, when dropped, or when the process exits."""

    def __init__(self) -> None:
        self.stack = ExitStack()
        self.close = weakref.finalize(self, self.stack.close)


class Client:
    """The arguments of `Memory` and `AsyncMemory`.

    Args:
        conninfo: A libpq connection string; "" uses the PG* variables.
        tenant: The tenant. The role's access to it decides which calls work.
        embed: A function from texts to vectors, or LangChain Embeddings. Without it, recall is by
            keyword.
        extract: A function from a prompt to text, or a LangChain chat model, which makes facts of
            the user's turns. Without it, only the turns are stored.
        model: The name of the embedding model, which the tenant may check. By default, the name
            that `embed` has.
        extract_timeout: The seconds that `add` and `close` wait for `extract`.
        pool_size: The most connections to open.
    """

    _has_event_loop = True

    def __init__(
        self,
        conninfo: str = "",
        *,
        tenant: str,
        embed: Embed | None = None,
        extract: Extract | None = None,
        model: str | None = None,
        extract_timeout: float = 30,
        pool_size: int = 4,
    ) -> None:
        for name, function in ("embed", embed), ("extract", extract):
            if is_async(function) and not self._has_event_loop:
                raise Error(f"{name} is an async function", "Use AsyncMemory, or pass a sync one.")
        self.tenant = tenant
        self.model = model or model_name(embed)
        self._embedder = None if embed is None else Embedder(embed)
        self._extractor = None if extract is None else Extractor(extract, extract_timeout)
        self._pool = Pool(conninfo, _ACCESSES, tenant, size=pool_size)
        self._lifetime = _Lifetime()
        self._lifetime.stack.callback(self._pool.close)
        if self._extractor:
            self._lifetime.stack.callback(self._extractor.finish)

    @classmethod
    def local(
        cls,
        path: str | os.PathLike[str],
        *,
        embed: Embed | Literal["auto"] | None = "auto",
        extract: Extract | None = None,
        model: str | None = None,
        extract_timeout: float = 30,
        access: str = "agent",
    ) -> Self:
        """A memory in the directory `path`, on a private server that runs while it is in use.

        By default it embeds with `LocalEmbedder` if the extra `local` is installed.
        """
        from agent_memory.local import TENANT, LocalServer

        if embed == "auto":
            embed = onnx.LocalEmbedder() if onnx.installed() else None
        if is_async(embed):
            raise Error("a local memory embeds as it starts, so its embed cannot be async")
        with ExitStack() as started:
            server = started.enter_context(LocalServer(path))
            memory = cls(
                server.conninfo(access),
                tenant=TENANT,
                embed=embed,
                extract=extract,
                model=model,
                extract_timeout=extract_timeout,
            )
            if embed is not None:
                documents: Any = getattr(embed, "embed_documents", embed)
                server.use_embedder(documents, memory.model)
            # The server is to close last, after the connections.
            started.push(memory._lifetime.stack.pop_all())
            memory._lifetime.stack.push(started.pop_all())
        return memory
