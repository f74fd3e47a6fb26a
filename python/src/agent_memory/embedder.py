"""The application's embedding model, whichever form it has."""

import base64
import struct
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Protocol

from agent_memory.concurrency import call, is_blocking
from agent_memory.errors import Error, explained

# A list of numbers, or a NumPy array.
Vector = Sequence[float] | Any
# A question is recalled with and then stored, and is embedded once for both.
_RECENT_TEXTS = 256


class LangChainEmbeddings(Protocol):
    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...

    def embed_query(self, text: str) -> list[float]: ...


Embed = Callable[[list[str]], Iterable[Vector] | Awaitable[Iterable[Vector]]] | LangChainEmbeddings


def model_name(embed: object) -> str | None:
    """The name that an embedder gives for its model, as ours and LangChain's do."""
    names = (getattr(embed, attribute, None) for attribute in ("model", "model_name"))
    return next((name for name in names if isinstance(name, str)), None)


class Embedder:
    def __init__(self, embed: Embed) -> None:
        self._embed: Any = embed
        # LangChain's models may embed a question and a document differently.
        self._is_langchain = hasattr(embed, "embed_documents")
        if not self._is_langchain and not callable(embed):
            raise Error(
                f"embed is a {type(embed).__name__}",
                "Pass a function from a list of texts to their vectors, or LangChain Embeddings.",
            )
        self._recent: OrderedDict[str, Vector] = OrderedDict()
        self._lock = threading.Lock()

    async def query(self, text: str) -> Vector:
        if self._is_langchain:
            return await self._call(self._method("embed_query"), text, [text])
        return (await self.documents([text]))[0]

    async def documents(self, texts: Sequence[str]) -> list[Vector]:
        vectors = {text: self._recent.get(text) for text in texts}
        if missing := [text for text, vector in vectors.items() if vector is None]:
            function = self._method("embed_documents") if self._is_langchain else self._embed
            made = await self._call(function, missing, missing)
            if not isinstance(made, Iterable):
                raise Error(f"embed gave a {type(made).__name__}, not a list of vectors")
            made = list(made)
            if len(made) != len(missing):
                raise Error(f"embed gave {len(made)} vectors for {len(missing)} texts")
            vectors.update(zip(missing, made, strict=True))
            with self._lock:
                self._recent.update(zip(missing, made, strict=True))
                while len(self._recent) > _RECENT_TEXTS:
                    self._recent.popitem(last=False)
        return [vectors[text] for text in texts]

    def recent(self, text: str) -> Vector | None:
        """Its vector as a document, if that was made a moment ago."""
        return self._recent.get(text)

    def _method(self, name: str) -> Any:
        blocking = getattr(self._embed, name)
        return blocking if is_blocking() else getattr(self._embed, f"a{name}", blocking)

    async def _call(self, function: Any, argument: object, texts: Sequence[str]) -> Any:
        with explained():
            "".join(texts).encode()  # A tokenizer's error for a lone surrogate names no cause.
        try:
            return await call(function, argument)
        except Error:
            raise
        except Exception as error:
            raise Error(f"the embedding model failed: {type(error).__name__}: {error}") from error


def packed(vector: Vector) -> str:
    """The vector for a JSON message."""
    return base64.b64encode(float32_bytes(vector)).decode()


def float32_bytes(vector: Vector) -> bytes:
    """What `unpack_embedding` reads, which is far quicker than an array."""
    try:
        numbers = vector.tolist() if hasattr(vector, "tolist") else vector
        return struct.pack(f"<{len(numbers)}f", *numbers)
    except (struct.error, TypeError, OverflowError):
        raise Error("an embedding must be a flat list of numbers") from None
