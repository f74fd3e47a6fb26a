"""Hybrid recall's scores in numpy, as sums of features whose weights can be fitted.

It leaves out the rules that have no fitted weight: those for repeats, questions, codes and facts.
"""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from bench.datasets import Task
from bench.embeddings import MODEL, embed_memories, embed_questions, unit
from bench.ranking.bm25 import Bm25, Scores

# The extension's weights; a memory's own score has the weight 1.
VECTOR = 1.8
WEIGHTS = {
    "own": 1.0,
    "preceding": 0.5,
    "session": 0.4,
    "neighbour": 0.3,
    "personal": 0.4,
    "detail": 0.2,
    "asked": -0.55,
    "length": -0.08,
}
POOL, LEADERS, REACH = 24, 3, 2
MOST_CANDIDATES = POOL + 2 * REACH * LEADERS
WHOLE_IN_SCALE = 0.25
SHORT_WORDS = 15
READ_BYTES = 1024
RELATEDNESS = (0.05, 0.2)
PERIOD, TOLD_WITHIN = 0.5, timedelta(days=10)
MONTHS = list(calendar.month_name[1:])
DATE = re.compile(
    rf"(?:\b(\d\d?)(?:st|nd|rd|th)? )?({'|'.join(MONTHS)})(?: (\d\d?)(?:st|nd|rd|th)?)?,? ?(20\d\d)"
)
CLAUSE = re.compile(r".+?(?:[.!?,;]+(?=\s|$)|$)", re.DOTALL)
PERSONAL = re.compile(r"\b(i|my|we|our)\b", re.IGNORECASE)
DETAILS = (
    re.compile(r"\d"),
    re.compile(r"[\w,] [A-Z]\w"),
    re.compile(r"(?i)\b(yesterday|today|tomorrow|recently|just|ago|last|next|week|month|year)\b"),
)


@dataclass(frozen=True)
class Candidates:
    """A line for each question, with its candidates' rows, padded with -1, and their features."""

    task: Task
    rows: NDArray[np.int64]
    features: Scores

    def best(self, weights: Scores, k: int) -> list[list[int]]:
        scores = np.where(self.rows >= 0, self.features @ weights, -np.inf)
        rows: list[list[int]] = np.take_along_axis(self.rows, np.argsort(-scores), 1)[
            :, :k
        ].tolist()
        return rows


def _wording(text: str) -> tuple[float, float, float]:
    clauses = CLAUSE.findall(text)
    told = [clause for clause in clauses if not clause.endswith("?")]
    details = sum(bool(pattern.search(text)) for pattern in DETAILS)
    return any(map(PERSONAL.search, told)), details, 1 - sum(map(len, told)) / len(text)


def _favoured(question: str, times: list[datetime]) -> Scores | float:
    found = DATE.search(question)
    if not found or not times:
        return 0.0
    day, month, year = found[1] or found[3], MONTHS.index(found[2]) + 1, int(found[4])
    start = datetime(year, month, int(day or 1), tzinfo=UTC)
    end = start + timedelta(days=1 if day else calendar.monthrange(year, month)[1])
    return np.array([(start <= t < end) + (end <= t < end + TOLD_WITHIN) / 2 for t in times])


class Model:
    def __init__(self, task: Task, embedder: str = MODEL) -> None:
        self.task = task
        index = Bm25(task.texts)
        self._shortness = min(1.0, SHORT_WORDS / index.average_words)
        self._sessions = np.array(task.sessions)
        self._wording = np.array([_wording(text) for text in task.texts])
        self._lengths = np.log([min(len(text.encode()) / READ_BYTES, 1) for text in task.texts])
        self._by_word, self._keyword = [], []
        for question in task.questions:
            earned, whole = index.by_word(question)
            best = earned.sum(axis=0).max()
            scale = max((1 - WHOLE_IN_SCALE) * best + WHOLE_IN_SCALE * whole, 1e-9)
            favour = PERIOD * whole * _favoured(question, task.times)
            self._by_word.append(earned / scale)
            self._keyword.append((earned.sum(axis=0) + favour) / scale)

        vectors = embed_memories(task.texts, embedder)
        mean = vectors.mean(axis=0)
        queries = unit(embed_questions(task.questions, embedder) - mean)
        self._cosines = queries @ (vectors - mean).T / np.sqrt(1 - mean @ mean)
        self._centred = unit(vectors - mean)

    def _passage(self, leader: int) -> list[int]:
        near = range(max(leader - REACH, 0), min(leader + REACH + 1, len(self._sessions)))
        return [row for row in near if self._sessions[row] == self._sessions[leader]]

    def _relatedness(self, passages: dict[int, list[int]]) -> float:
        firsts = {
            row
            for leader, passage in passages.items()
            for row in (leader - 1, leader)
            if row in passage and row + 1 in passage
        }
        cosines = [self._centred[row] @ self._centred[row + 1] for row in firsts]
        return float(np.interp(np.mean(cosines or 0), RELATEDNESS, (0, 1)))

    def _features(self, question: int, vector: float) -> tuple[list[int], Scores]:
        own = self._keyword[question] + vector * self._cosines[question]
        earned, pool = self._by_word[question], np.argsort(-own)[:POOL].tolist()
        passages = {leader: self._passage(leader) for leader in pool[:LEADERS]}
        relatedness = self._relatedness(passages)
        rows = sorted(set(pool).union(*passages.values()) if relatedness else pool)

        preceding, session, neighbour = np.zeros((3, len(own)))
        for leader, passage in passages.items():
            for step, row in enumerate(passage):
                near = earned[:, passage[max(step - REACH, 0) : step + 1]].max(axis=1)
                preceding[row] = max(preceding[row], (near - earned[:, row]).sum())
                neighbour[row] = max(neighbour[row], own[leader] - own[row])
        for name in set(self._sessions[rows]):
            members = np.array(rows)[self._sessions[rows] == name]
            session[members] = earned[:, members].max(axis=1).sum()
        surroundings = relatedness * np.column_stack([preceding, session, neighbour])[rows]
        gains = self._shortness * np.hstack([surroundings, self._wording[rows]])
        return rows, np.column_stack([own[rows], gains, self._lengths[rows]])

    def candidates(self, vector: float = VECTOR) -> Candidates:
        rows = np.full((len(self.task.questions), MOST_CANDIDATES), -1)
        features = np.zeros((*rows.shape, len(WEIGHTS)))
        for question in range(len(rows)):
            found, values = self._features(question, vector)
            rows[question, : len(found)], features[question, : len(found)] = found, values
        return Candidates(self.task, rows, features)
