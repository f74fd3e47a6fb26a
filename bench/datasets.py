"""Public conversations and paragraphs as retrieval tasks.

LoCoMo (Maharana et al., 2024), BEAM (Tavakoli et al., 2025), Memora (Uddin et al., 2026) and
XQuAD (Artetxe et al., 2020).
"""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

XQUAD_LANGUAGES = ("en", "ru", "zh")
# The sets date a session, not its turns.
BETWEEN_TURNS = timedelta(seconds=10)


@dataclass(frozen=True)
class Fact:
    """A model-written statement, and the places of the turns that it was made from."""

    text: str
    turns: list[int]


@dataclass(frozen=True)
class Task:
    """One subject's memories in the order written, and questions with the memories that answer."""

    name: str
    texts: list[str]
    sessions: list[str]
    questions: list[str]
    evidence: list[set[int]]
    # When each memory was said; empty if the set does not tell.
    times: list[datetime] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    # Evidence counts once for each session that it is found in, and not for each turn.
    by_session: bool = False


def _read(folder: Path, pattern: str) -> Any:
    paths = sorted(folder.glob(pattern))
    if len(paths) != 1:
        raise SystemExit(
            f"expected one file like {folder / pattern}, found {len(paths)}:"
            " docs/performance.md says where to get the data"
        )
    return json.loads(paths[0].read_bytes())


def _in_order(starts: list[datetime]) -> list[datetime]:
    """A time in UTC for each turn, given the start of its session."""
    times: list[datetime] = []
    for start in (each.replace(tzinfo=UTC) for each in starts):
        times.append(max(start, times[-1] + BETWEEN_TURNS) if times else start)
    return times


def _facts(sample: dict[str, Any], position: dict[str, int]) -> list[Fact]:
    speakers = [each for session in sample["observation"].values() for each in session.values()]
    facts = [
        Fact(text, [position[id] for id in re.findall(r"D\d+:\d+", str(ids)) if id in position])
        for observed in speakers
        for text, ids in observed
    ]
    return [fact for fact in facts if fact.turns]


def _conversation(sample: dict[str, Any]) -> Task:
    conversation = sample["conversation"]
    sessions = [name for name in conversation if re.fullmatch(r"session_\d+", name)]
    sessions.sort(key=lambda name: int(name.removeprefix("session_")))
    turns = [(session, turn) for session in sessions for turn in conversation[session]]
    position = {turn["dia_id"]: index for index, (_, turn) in enumerate(turns)}
    # Category 5 is adversarial: the conversation does not hold the answer.
    answerable = [
        qa
        for qa in sample["qa"]
        if qa["category"] != 5 and qa["evidence"] and position.keys() >= set(qa["evidence"])
    ]
    starts = [conversation[f"{session}_date_time"] for session, _ in turns]
    return Task(
        name=sample["sample_id"],
        texts=[f"{turn['speaker']}: {turn['text']}" for _, turn in turns],
        sessions=[session for session, _ in turns],
        questions=[qa["question"] for qa in answerable],
        evidence=[{position[turn] for turn in qa["evidence"]} for qa in answerable],
        times=_in_order([datetime.strptime(start, "%I:%M %p on %d %B, %Y") for start in starts]),
        facts=_facts(sample, position),
    )


def locomo(data: Path) -> list[Task]:
    """One task a conversation, one memory a turn."""
    return [_conversation(sample) for sample in _read(data / "locomo", "locomo*.json")]


def _beam_chat(name: str, chat: dict[str, Any]) -> Task:
    turns = chat["turns"]
    position = {turn["id"]: index for index, turn in enumerate(turns)}
    return Task(
        name=f"beam-{name}",
        texts=[turn["content"] for turn in turns],
        sessions=[f"batch-{turn['session']}" for turn in turns],
        questions=[each["question"] for each in chat["questions"]],
        evidence=[{position[id] for id in each["evidence"]} for each in chat["questions"]],
        times=_in_order([datetime.fromisoformat(turn["date"]) for turn in turns]),
    )


def beam(data: Path) -> list[Task]:
    """One task a chat, one memory for each of the user's turns.

    The file maps each chat's number to `turns` (id, session, date, content) and `questions`
    (question, and as evidence the ids of turns).
    """
    return [_beam_chat(*chat) for chat in _read(data / "beam", "beam*.json").items()]


def _persona(name: str, persona: dict[str, Any]) -> Task:
    turns = [
        (session, message)
        for session in persona["sessions"]
        for message in session["messages"]
        if message["role"] == "user"
    ]
    marked = {row: each["id"] for row, (each, turn) in enumerate(turns) if turn.get("share_memory")}
    asked = [each for each in persona["questions"] if each["evidence"]]
    return Task(
        name=name,
        texts=[message["content"] for _, message in turns],
        sessions=[f"session-{session['id']}" for session, _ in turns],
        questions=[each["question"] for each in asked],
        evidence=[{row for row in marked if marked[row] in each["evidence"]} for each in asked],
        times=_in_order([datetime.fromisoformat(session["date"]) for session, _ in turns]),
        by_session=True,
    )


def memora(data: Path) -> list[Task]:
    """One task a persona, one memory for each of the user's turns.

    The file maps each persona to `sessions` (id, date, and messages with role, content and
    share_memory) and `questions` (question, and as evidence the ids of sessions).
    """
    return [_persona(*persona) for persona in _read(data / "memora", "weekly*.json").items()]


def xquad(data: Path, language: str) -> Task:
    """One memory a paragraph, all in one session."""
    articles = _read(data / "xquad", f"xquad.{language}.json")["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    asked = [(qa["question"], row) for row, each in enumerate(paragraphs) for qa in each["qas"]]
    return Task(
        name=f"xquad-{language}",
        texts=[paragraph["context"] for paragraph in paragraphs],
        sessions=["import"] * len(paragraphs),
        questions=[question for question, _ in asked],
        evidence=[{row} for _, row in asked],
    )
