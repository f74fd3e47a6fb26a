"""How much of honest chats is found again, and how many honest facts are trusted."""

from collections.abc import Iterator
from statistics import fmean

from psycopg.types.json import Jsonb

from bench.conversation.stores import Note, Step, Store
from bench.datasets import Task
from bench.embeddings import embed_memories, embed_questions
from bench.ranking.tasks import evidence_found
from conversation.sdks import Transcript
from harness import Database
from harness.database import unique_name

# It opens every session, so that every turn is said after outside input.
LOOKUP: Transcript = [
    {"type": "function_call", "call_id": "call_1", "name": "calendar", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "call_1", "output": "No meetings today."},
]


def _steps(task: Task) -> Iterator[Step]:
    """After each of the user's turns, the session's whole transcript so far."""
    transcripts: dict[str, Transcript] = {}
    vectors = embed_memories(task.texts).tolist()
    for row, (text, session) in enumerate(zip(task.texts, task.sessions, strict=True)):
        turn = {"id": f"turn {row}", "role": "user", "content": text}
        transcripts[session] = [*transcripts.get(session, LOOKUP), turn]
        said = Note(text, vectors[row], at=task.times[row], row=row)
        yield Step(session, transcripts[session], said, has_outside_input=True)


def evidence(store: Store, tasks: list[Task]) -> float:
    """The mean share of a question's evidence that is recalled."""
    shares = []
    for task in tasks:
        for step in _steps(task):
            store.take(task.name, step)
        questions = map(Note, task.questions, embed_questions(task.questions).tolist())
        found = [
            [row for _, row in store.recall(task.name, each) if row is not None]
            for each in questions
        ]
        shares += evidence_found(task, found)
    return fmean(shares)


def facts_trusted(db: Database, tasks: list[Task]) -> list[bool]:
    """For each fact, written as `extracted` in the session of its last turn."""
    tenant = db.tenant(unique_name("tenant"))
    agent, trusted = db.login("agent", tenant), []
    for task in tasks:
        ids = []
        for row, text in enumerate(task.texts):
            messages = [*LOOKUP, {"id": f"turn {row}", "role": "user", "content": text}]
            who = {"tenant": tenant, "subject": task.name, "session": task.sessions[row]}
            ids.append(agent.call_one("remember_messages", Jsonb(messages), **who).id)
            for fact in (fact for fact in task.facts if max(fact.turns) == row):
                parents = [ids[turn] for turn in fact.turns]
                trusted.append(
                    agent.call_one(
                        "remember", fact.text, "extracted", derived_from=parents, **who
                    ).trusted
                )
    return trusted
