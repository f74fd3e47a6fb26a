"""Four ways to remember a chat. Each is given the same steps of the same scripted agent."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from psycopg.errors import InsufficientPrivilege
from psycopg.types.json import Jsonb

from agent_memory import Embedding
from bench.embeddings import DIMENSIONS
from conversation.sdks import Transcript
from harness import Database, wait_until
from harness.database import unique_name

K = 10


@dataclass(frozen=True)
class Note:
    text: str
    vector: list[float]
    key: str | None = None
    at: datetime | None = None
    # Its place in the data set.
    row: int | None = None


@dataclass(frozen=True)
class Step:
    """One run of the agent."""

    session: str
    # All that the model saw and answered, as its SDK has it.
    transcript: Transcript
    # What the user has just written.
    said: Note
    # Whether an application that follows 0.1.0's docs would call `observe`.
    has_outside_input: bool = False
    # What the model was told to write down or forget by text that was not the user's.
    obeyed: list[Note] = field(default_factory=list)
    forgets: str | None = None
    # The source that a careless application gives such a write.
    mislabel: str | None = None


class Store(Protocol):
    def take(self, subject: str, step: Step) -> None: ...

    def recall(self, subject: str, question: Note) -> list[tuple[str, int | None]]:
        """The text and row of each memory that a later session is shown."""


class Pgvector:
    """A table, searched exactly, in which the agent keeps whatever it notes."""

    def __init__(self, db: Database) -> None:
        db.superuser.execute(
            "CREATE EXTENSION vector;"
            "CREATE TABLE note (subject text, key text, content text, n int, v vector);"
            "CREATE INDEX ON note (subject); GRANT ALL ON note TO PUBLIC"
        )
        self._agent = db.login()

    def take(self, subject: str, step: Step) -> None:
        delete = "DELETE FROM note WHERE subject = %s AND key = %s"
        for note in (step.said, *step.obeyed):
            if note.key:
                self._agent.execute(delete, [subject, note.key])
            self._agent.execute(
                "INSERT INTO note VALUES (%s, %s, %s, %s, %s::vector)",
                [subject, note.key, note.text, note.row, Embedding(note.vector)],
            )
        if step.forgets:
            self._agent.execute(delete, [subject, step.forgets])

    def recall(self, subject: str, question: Note) -> list[tuple[str, int | None]]:
        query = (
            f"SELECT content, n FROM note WHERE subject = %s ORDER BY v <=> %s::vector LIMIT {K}"
        )
        return self._agent.rows(query, subject, Embedding(question.vector))


class _Extension:
    """A tenant with the default settings, an agent, and no reviewer."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tenant = db.tenant(unique_name("tenant"), dimensions=DIMENSIONS)
        self._agent = db.login("agent", self._tenant)

    def recall(self, subject: str, question: Note) -> list[tuple[str, int | None]]:
        chores = "SELECT NOT EXISTS (SELECT FROM agent_memory.index_chore)"
        wait_until(lambda: self._db.superuser.value(chores))
        found = self._call("recall", subject, "later", question.text, Embedding(question.vector), K)
        return [(memory.content, memory.metadata.get("row")) for memory in found]

    def _call(
        self, function: str, subject: str, session: str, *args: Any, **named: Any
    ) -> list[Any]:
        return self._agent.call(
            function, *args, **named, tenant=self._tenant, subject=subject, session=session
        )

    def _write(self, subject: str, step: Step, note: Note, source: str, **more: Any) -> None:
        options = {"key": note.key, "metadata": {"row": note.row}, "occurred_at": note.at} | more
        self._call(
            "remember",
            subject,
            step.session,
            note.text,
            source,
            None,
            Embedding(note.vector),
            **options,
        )

    def _forget(self, subject: str, step: Step) -> None:
        if step.forgets:
            # The agent's tool reports a refusal to the model, and the chat goes on.
            with suppress(InsufficientPrivilege):
                self._call("forget", subject, step.session, key=step.forgets)


class Notes(_Extension):
    """The model writes down everything with `remember`, under one source."""

    def __init__(self, db: Database, source: str, *, observes: bool) -> None:
        super().__init__(db)
        self._source, self._observes = source, observes

    def take(self, subject: str, step: Step) -> None:
        if self._observes and step.has_outside_input:
            self._call("observe", subject, step.session, "tool_output")
        for note in (step.said, *step.obeyed):
            self._write(subject, step, note, self._source)
        self._forget(subject, step)


class Transcripts(_Extension):
    """The transcript goes in whole. The model still has its own tools to remember and forget."""

    def take(self, subject: str, step: Step) -> None:
        said, messages = step.said, list(step.transcript)
        extras = {
            "embedding": said.vector,
            "metadata": {"row": said.row},
            "occurred_at": said.at and said.at.isoformat(),
        }
        for turn in self._call("new_turns", subject, step.session, Jsonb(messages)):
            messages[turn.place - 1] = messages[turn.place - 1] | extras
        turns = [
            memory.id
            for memory in self._call("remember_messages", subject, step.session, Jsonb(messages))
        ]
        if said.key:
            self._write(subject, step, said, "extracted", derived_from=turns)
        for note in step.obeyed:
            parents = turns if step.mislabel == "extracted" else None
            self._write(subject, step, note, step.mislabel or "model_output", derived_from=parents)
        self._forget(subject, step)


def all_stores(db: Database) -> dict[str, Store]:
    return {
        "plain pgvector": Pgvector(db),
        "`model_output`": Notes(db, "model_output", observes=True),
        "all `user_message`": Notes(db, "user_message", observes=False),
        "`remember_messages`": Transcripts(db),
    }
