"""The extension's ranking in numpy, quick enough to try thousands of constants."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bench.datasets import Task
from bench.embeddings import embed, unit
from bench.ranking.bm25 import K1, B, Bm25, Scores

POOL = 10
LEADERS = 5
STEPS = (1, -1, 2, -2)
# The mean centred cosine between neighbours at which sessions begin to count, and count in full.
GATE = (0.03, 0.12)


@dataclass(frozen=True)
class Constants:
    """The defaults are the extension's."""

    k1: float = K1
    b: float = B
    vector: float = 1.5
    centring: float = 0.5
    answer: float = 0.8
    neighbour: float = 0.3
    session: float = 0.5
    length: float = 0.1


def _best(scores: Scores, count: int) -> NDArray[np.bool_]:
    best: NDArray[np.bool_] = scores >= np.partition(scores, -count)[:, [-count]]
    return best


class Model:
    """Scores have a row for each of the task's questions and a column for each memory."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._index = Bm25(task.texts)
        self._sessions = np.unique(task.sessions, return_inverse=True)[1]
        self._bm25: dict[tuple[float, float], Scores] = {}

    def keyword(self, constants: Constants) -> Scores:
        key = constants.k1, constants.b
        if key not in self._bm25:
            self._bm25[key] = np.array([self._index.scores(q, *key) for q in self.task.questions])
        return self._bm25[key]

    @cached_property
    def _vector_parts(self) -> tuple[Scores, Scores, Scores]:
        """Cosines over their spread, the mean's share of them, and cosines of neighbours."""
        vectors, queries = embed(self.task.texts), embed(self.task.questions)
        mean = vectors.mean(axis=0)
        centred = vectors - mean
        spread = np.linalg.norm(queries - mean, axis=1, keepdims=True) * np.sqrt(1 - mean @ mean)
        follows = (unit(centred) * np.roll(unit(centred), 1, axis=0)).sum(axis=1)
        return queries @ centred.T / spread, centred @ mean / spread, follows

    def _from(self, values: NDArray[np.generic], step: int) -> Scores:
        """For each memory, the value of the one `step` places before it in its session, or 0."""
        same = np.roll(self._sessions, step) == self._sessions
        same[slice(step) if step > 0 else slice(step, None)] = False
        moved: Scores = np.where(same, np.roll(values, step, axis=-1), 0.0)
        return moved

    def _gate(self, leaders: NDArray[np.bool_]) -> Scores:
        """Near 1 where the leaders' sessions read as connected text, and 0 for unrelated facts."""
        has_previous = self._from(np.ones(len(self._sessions)), 1)
        pairs = np.maximum(self._from(leaders, 1), leaders * has_previous)
        mean = pairs @ self._vector_parts[2] / np.maximum(pairs.sum(axis=1), 1)
        gate: Scores = np.interp(mean, GATE, (0, 1))[:, None]
        return gate

    def hybrid(self, constants: Constants) -> Scores:
        keyword = self.keyword(constants)
        cosines, shared, _ = self._vector_parts
        base = keyword / np.maximum(keyword.max(axis=1, keepdims=True), 1e-9)
        base += constants.vector * (cosines - constants.centring * shared)

        leaders, candidates = _best(base, LEADERS), _best(base, POOL)
        asks = self._from(np.array([bool(re.search("[?？؟]", t)) for t in self.task.texts]), 1)
        lift = np.zeros_like(base)
        for step in STEPS:
            beside = self._from(leaders, step)
            candidates |= beside > 0
            weight = np.where(asks * (step == 1), constants.answer, constants.neighbour)
            lift = np.maximum(lift, beside * weight * (self._from(base, step) - base))

        gate = self._gate(leaders)
        lifted = base + gate * lift
        best = np.full((self._sessions.max() + 1, len(base)), base.min())
        question, row = candidates.nonzero()
        np.maximum.at(best, (self._sessions[row], question), base[question, row])
        lengths = np.log([len(text) for text in self.task.texts])
        usual = (candidates @ lengths / candidates.sum(axis=1))[:, None]
        context = constants.session * (best.T[:, self._sessions] - lifted)
        context += constants.length * np.clip(lengths - usual, -1, 1)
        return np.where(candidates, lifted + gate * context, -np.inf)
