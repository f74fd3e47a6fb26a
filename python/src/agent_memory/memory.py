"""`AsyncMemory`, whose verbs are the extension's calls. `Memory` runs the same code blocking."""

import builtins
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self
from uuid import UUID

from agent_memory.calls import Erasure, Record, invocation
from agent_memory.client import Client
from agent_memory.concurrency import call
from agent_memory.embedder import Vector, float32_bytes, packed
from agent_memory.encoding import to_json
from agent_memory.transcript import Message, Messages, as_messages, has_no_turn, transcript_json
from agent_memory.wire import MakeRow

Id = UUID | str
Json = Mapping[str, Any]
# The class has a method named `list`.
Records = builtins.list[Record]
Transcript = builtins.list[Message]

_RECORDS = f"SELECT {', '.join(Record._fields)} FROM {{call}}"
_MAX_K = 1000
_BLOCK_TAG = "<retrieved_memories"
# The block of the first k that are not excluded; how many those are; and how many were found.
_BLOCK = """
    SELECT agent_memory.prompt_block(m, $1::integer) FILTER (WHERE is_shown),
        count(*) FILTER (WHERE is_shown), count(*)
    FROM (SELECT m, is_new AND sum(is_new::int) OVER (ROWS UNBOUNDED PRECEDING) <= $2 AS is_shown
        FROM (SELECT m, NOT $3::jsonb ? m.content AS is_new FROM {call} m) a) b"""


class AsyncMemory(Client):
    """An agent's long-term memory. One object serves all subjects, threads and event loops."""

    async def add(
        self,
        messages: Messages,
        *,
        subject: str,
        session: str,
        ttl: timedelta | None = None,
        only: Collection[str] | None = None,
        wait: bool = True,
    ) -> Records:
        """Stores the user's new turns, and marks the session if there is untrusted input.

        Whatever is in the user's role is believed to be the user's words. Frameworks put summaries
        and sub-agents' tasks there too, so pass only what your application got from the user, or
        name the ids of those messages in `only`.

        Gives the new turns, then the facts extracted from them. With `wait=False` it gives only the
        turns, and extraction goes on in the background.
        """
        context = {"subject": subject, "session": session}
        transcript = as_messages(messages)
        if not transcript:
            return []
        for message in transcript:
            if message.get("embedding") is not None:
                message["embedding"] = packed(message["embedding"])
        unvouched = only is not None and any(m.get("id") not in only for m in transcript)
        if unvouched or not self._attach_recent_vector(transcript):
            transcript = await self._prepare_new_turns(transcript, only, subject, session)
        turns = await self._records(
            "remember_messages",
            messages=transcript_json(transcript),
            ttl=ttl,
            model=self.model,
            **context,
        )
        if self._extractor:
            return turns + await self._extractor.start(self, turns, ttl, wait=wait)
        return turns

    async def remember(
        self,
        content: str,
        *,
        source: str,
        subject: str | None,
        session: str | None = None,
        source_ref: str | None = None,
        key: str | None = None,
        metadata: Json | None = None,
        ttl: timedelta | None = None,
        derived_from: Iterable[Id] | None = None,
        occurred_at: datetime | None = None,
        embedding: Vector | None = None,
    ) -> Record:
        """Stores one text. `source` is the least trusted input that it was made from.

        A held write is no error: look at the result's `trusted` and `held_because`.
        """
        if embedding is None and self._embedder and content.strip():
            (embedding,) = await self._embedder.documents([content])
        (record,) = await self._records(
            "remember",
            content=content,
            source=source,
            subject=subject,
            session=session,
            source_ref=source_ref,
            key=key,
            metadata=_json(metadata),
            ttl=ttl,
            derived_from=_ids(derived_from),
            occurred_at=occurred_at,
            **self._vector(embedding),
        )
        return record

    async def recall(
        self,
        query: str | None = None,
        *,
        subject: str | None,
        session: str | None = None,
        k: int = 10,
        filter: Json | None = None,
        sources: Sequence[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        embedding: Vector | None = None,
    ) -> Records:
        """The best `k` of the subject's memories and the shared ones, best first."""
        search = await self._search(query, embedding, filter, sources, since, until)
        return await self._records("recall", k=k, subject=subject, session=session, **search)

    async def prompt_block(
        self,
        query: str | None = None,
        *,
        subject: str | None,
        session: str | None = None,
        k: int = 10,
        filter: Json | None = None,
        sources: Sequence[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        embedding: Vector | None = None,
        max_chars: int | None = None,
        exclude: Collection[str] = (),
    ) -> str:
        """What `recall` finds, as text that is marked as data; "" if it finds nothing.

        `exclude` has texts that the model sees anyway, such as the transcript's turns.
        """
        search = await self._search(query, embedding, filter, sources, since, until)
        search |= {"subject": subject, "session": session}
        excluded = transcript_json([*exclude])
        # All that recall returns is logged as shown, so it first asks for only a few spare ones.
        most = max(k, min(k + len(exclude), _MAX_K))
        for asked in min(2 * k, most), most:
            ((block, shown, found),) = await self._fetch(
                _BLOCK, "recall", search | {"k": asked}, tuple, max_chars, k, excluded
            )
            if shown == k or found < asked or asked == most:
                break
        return str(block) if shown else ""

    async def list(
        self,
        *,
        subject: str | None,
        session: str | None = None,
        ids: Iterable[Id] | None = None,
        key: str | None = None,
        key_prefix: str | None = None,
        filter: Json | None = None,
        k: int = 100,
        before: Id | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        versions: bool = False,
        expires_before: datetime | None = None,
        forgotten: bool = False,
    ) -> Records:
        """Memories, newest first. For the next page, pass the last one's id as `before`."""
        return await self._records(
            "list",
            subject=subject,
            session=session,
            ids=_ids(ids),
            key=key,
            key_prefix=key_prefix,
            filter=_json(filter),
            k=k,
            before=before,
            since=since,
            until=until,
            versions=versions,
            expires_before=expires_before,
            forgotten=forgotten,
        )

    async def forget(
        self,
        id: Id | None = None,
        *,
        key: str | None = None,
        subject: str,
        session: str | None = None,
        asked_in: Id | None = None,
    ) -> int:
        """Hides a memory and what was derived from it. Gives how many it hid.

        `asked_in` is the turn in which the user asked for it. Never take that from a model's tool.
        """
        context = {"subject": subject, "session": session}
        ((count,),) = await self._rows("forget", "*", id=id, key=key, asked_in=asked_in, **context)
        return int(count)

    async def observe(
        self, source: str, source_ref: str | None = None, *, subject: str, session: str
    ) -> None:
        """Marks the session as having read untrusted input. Call it before the model reads that."""
        await self._rows(
            "observe", "1", source=source, source_ref=source_ref, subject=subject, session=session
        )

    async def approve(
        self,
        ids: Id | Iterable[Id],
        *,
        subject: str,
        ttl: timedelta | None = None,
        permanent: bool = False,
    ) -> Records:
        """For `self_service`: confirms held memories, or keeps memories for longer."""
        return await self._records(
            "approve", ids=_ids(ids), ttl=ttl, permanent=permanent, subject=subject
        )

    async def restore(self, ids: Id | Iterable[Id], *, subject: str) -> Records:
        """For `self_service`: undoes `forget`."""
        return await self._records("restore", ids=_ids(ids), subject=subject)

    async def erase(self, ids: Id | Iterable[Id], *, subject: str) -> Erasure:
        """For `self_service`: deletes memories for good."""
        return await self._erasure("erase", ids=_ids(ids), subject=subject)

    async def erase_subject(self, subject: str) -> Erasure:
        """For `self_service`: deletes for good all that is stored about the subject."""
        return await self._erasure("erase_subject", subject=subject)

    async def export_subject(self, subject: str) -> builtins.list[str]:
        """For `self_service`: all that is stored about the subject, as lines of JSON."""
        return [line for (line,) in await self._rows("export_subject", "line", subject=subject)]

    async def flush(self, timeout: float | None = None) -> bool:
        """Waits for extraction that is under way. Gives False if `timeout` seconds passed first."""
        return not self._extractor or bool(await call(self._extractor.background.wait, timeout))

    async def close(self) -> None:
        await call(self._lifetime.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _attach_recent_vector(self, transcript: Transcript) -> bool:
        """Whether no message is left to embed, as when a question was just recalled with."""
        if not self._embedder:
            return True
        bare = (m for m in transcript if "embedding" not in m and not has_no_turn(m))
        if (message := next(bare, None)) is None:
            return True
        text = message.get("content")
        # The database stores a text as it is, unless it has to cut a prompt block out of it.
        if next(bare, None) is not None or not isinstance(text, str) or _BLOCK_TAG in text:
            return False
        if (vector := self._embedder.recent(text)) is not None:
            message["embedding"] = packed(vector)
        return vector is not None

    async def _prepare_new_turns(
        self, transcript: Transcript, only: Collection[str] | None, subject: str, session: str
    ) -> Transcript:
        """Embeds the turns that would be stored, and takes out those that `only` does not name."""
        context = {"subject": subject, "session": session}
        rows = await self._rows(
            "new_turns", "place, content", messages=transcript_json(transcript), **context
        )
        new = {place - 1: text for place, text in rows}
        others = {at for at in new if only is not None and transcript[at].get("id") not in only}
        if others:
            await self.observe("model_output", **context)
        if self._embedder:
            bare = [at for at in new if at not in others and "embedding" not in transcript[at]]
            vectors = await self._embedder.documents([new[at] for at in bare])
            for at, vector in zip(bare, vectors, strict=True):
                transcript[at]["embedding"] = packed(vector)
        return [message for at, message in enumerate(transcript) if at not in others]

    async def _search(
        self,
        query: str | None,
        embedding: Vector | None,
        filter: Json | None,
        sources: Sequence[str] | None,
        since: datetime | None,
        until: datetime | None,
    ) -> dict[str, object]:
        if embedding is None and self._embedder and query and query.strip():
            embedding = await self._embedder.query(query)
        return {
            "query": query,
            "filter": _json(filter),
            "sources": [sources] if isinstance(sources, str) else sources and [*sources],
            "since": since,
            "until": until,
            **self._vector(embedding),
        }

    def _vector(self, embedding: Vector | None) -> dict[str, object]:
        if embedding is None:
            return {}
        return {"embedding": float32_bytes(embedding), "model": self.model}

    async def _records(self, function: str, **arguments: object) -> Records:
        return await self._fetch(_RECORDS, function, arguments, Record._make)

    async def _erasure(self, function: str, **arguments: object) -> Erasure:
        (row,) = await self._rows(function, ", ".join(Erasure._fields), **arguments)
        return Erasure(*row)

    async def _rows(
        self, function: str, columns: str, /, **arguments: object
    ) -> builtins.list[Any]:
        return await self._fetch(f"SELECT {columns} FROM {{call}}", function, arguments, tuple)

    async def _fetch(
        self, query: str, function: str, arguments: dict[str, object], row: MakeRow, *own: object
    ) -> builtins.list[Any]:
        arguments["tenant"] = self.tenant
        return await self._pool.fetch(*invocation(query, function, arguments, *own), row)


def _json(value: Json | None) -> str | None:
    return None if value is None else to_json(value)


def _ids(ids: Id | Iterable[Id] | None) -> list[str] | None:
    if ids is None:
        return None
    return [str(ids)] if isinstance(ids, Id) else [str(id) for id in ids]
