"""The ranking tasks, and the controls that show what the use of sessions costs elsewhere."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bench.datasets import Task, beam, locomo, memora

K = 10


def conversations(data: Path) -> dict[str, list[Task]]:
    return {"LoCoMo": locomo(data), "BEAM": beam(data), "Memora": memora(data)}


def shuffled(task: Task, session_size: int) -> Task:
    """The same memories as unrelated facts: in random order, cut into sessions of one size."""
    order = random.Random(0).sample(range(len(task.texts)), len(task.texts))
    position = {row: index for index, row in enumerate(order)}
    return replace(
        task,
        name=f"{task.name}-shuffled-{session_size}",
        texts=[task.texts[row] for row in order],
        sessions=[f"session-{index // session_size}" for index in range(len(order))],
        evidence=[{position[row] for row in rows} for rows in task.evidence],
        times=[task.times[row] for row in order] if task.times else [],
    )


def sessionless(task: Task) -> Task:
    """Each memory in a session of its own, so that none has a neighbour."""
    sessions = [f"session-{index}" for index in range(len(task.texts))]
    return replace(task, name=f"{task.name}-apart", sessions=sessions)


def controls(chats: list[Task], paragraphs: Task) -> dict[str, tuple[list[Task], int]]:
    """Hybrid tasks by title, each with its k. No line should fall below its `apart` line."""
    return {
        "LoCoMo turns apart": ([sessionless(task) for task in chats], 10),
        "LoCoMo shuffled, one session": ([shuffled(task, 10_000) for task in chats], 10),
        "LoCoMo shuffled, sessions of 20": ([shuffled(task, 20) for task in chats], 10),
        "XQuAD paragraphs apart": ([sessionless(paragraphs)], 1),
        "XQuAD shuffled, sessions of 10": ([shuffled(paragraphs, 10)], 1),
        "XQuAD in order, one session": ([paragraphs], 1),
    }


def evidence_found(task: Task, results: Iterable[Sequence[int]]) -> list[float]:
    """For each question, the share of its evidence that is among its results."""

    def share(evidence: set[int], found: Sequence[int]) -> float:
        if not task.by_session:
            return len(evidence.intersection(found)) / len(evidence)
        wanted = {task.sessions[row] for row in evidence}
        return len({task.sessions[row] for row in found if row in evidence}) / min(len(wanted), K)

    return [share(*pair) for pair in zip(task.evidence, results, strict=True)]
