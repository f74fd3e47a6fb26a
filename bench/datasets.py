"""LoCoMo (Maharana et al., 2024) and XQuAD (Artetxe et al., 2020) as retrieval tasks."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

XQUAD_LANGUAGES = ("en", "ru", "zh")


@dataclass(frozen=True)
class Task:
    """One subject's memories in the order written, and questions with the memories that answer."""

    name: str
    texts: list[str]
    sessions: list[str]
    questions: list[str]
    evidence: list[set[int]]


def _read(folder: Path, pattern: str) -> Any:
    paths = sorted(folder.glob(pattern))
    if len(paths) != 1:
        raise SystemExit(
            f"expected one file like {folder / pattern}, found {len(paths)}:"
            " docs/performance.md says where to get the data"
        )
    return json.loads(paths[0].read_bytes())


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
    return Task(
        name=sample["sample_id"],
        texts=[f"{turn['speaker']}: {turn['text']}" for _, turn in turns],
        sessions=[session for session, _ in turns],
        questions=[qa["question"] for qa in answerable],
        evidence=[{position[turn] for turn in qa["evidence"]} for qa in answerable],
    )


def locomo(data: Path) -> list[Task]:
    """One task a conversation, one memory a turn."""
    return [_conversation(sample) for sample in _read(data / "locomo", "locomo*.json")]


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
