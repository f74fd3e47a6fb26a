"""Chooses the ranking's constants, leaving one LoCoMo conversation out at a time."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from bench.datasets import XQUAD_LANGUAGES, Task, locomo, xquad
from bench.ranking.bm25 import Scores
from bench.ranking.model import Constants, Model
from bench.ranking.tasks import controls, evidence_found

# The search starts from textbook BM25 and no use of sessions, not from the extension's values.
START = Constants(k1=1.2, b=0.75, vector=1, centring=0, answer=0, neighbour=0, session=0, length=0)
CHOICES = {
    "answer": (0, 0.4, 0.6, 0.8),
    "session": (0, 0.3, 0.5, 0.7),
    "neighbour": (0, 0.15, 0.3, 0.5),
    # Above 0.1, long memories displace the best match in other kinds of store.
    "length": (0, 0.05, 0.1),
    "vector": (1, 1.5, 2),
    "centring": (0, 0.5, 1),
    "b": (0.25, 0.4, 0.75),
    "k1": (0.6, 0.9, 1.2),
}
ROUNDS = 2


def _found(task: Task, scores: Scores, k: int) -> list[float]:
    return evidence_found(task, np.argpartition(-scores, k)[:, :k].tolist())


@cache
def _hybrid(model: Model, constants: Constants, k: int) -> list[float]:
    return _found(model.task, model.hybrid(constants), k)


def _mean(models: Iterable[Model], constants: Constants, k: int = 10) -> float:
    return fmean(share for model in models for share in _hybrid(model, constants, k))


def choose(models: list[Model]) -> Constants:
    """Coordinate ascent on the share of evidence in the top 10."""
    best = START
    for name, values in list(CHOICES.items()) * ROUNDS:
        trials = [replace(best, **{name: value}) for value in values]
        best = max(trials, key=lambda constants: _mean(models, constants))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds locomo/ and xquad/")
    data = parser.parse_args().data
    conversations = locomo(data)
    models = [Model(task) for task in conversations]
    held_out = []
    for model in tqdm(models, "leaving one out", leave=False):
        constants = choose([other for other in models if other is not model])
        held_out += _hybrid(model, constants, 10)
        tqdm.write(f"{model.task.name} left out: {_mean([model], constants):.3f} with {constants}")
    print(f"mean over the questions of the conversations left out: {fmean(held_out):.3f}")
    print(f"best on all: {_mean(models, choose(models)):.3f} with {choose(models)}")

    shipped = Constants()
    print(f"\nthe extension's {shipped}\n{_mean(models, shipped):.3f} LoCoMo")
    for title, (tasks, k) in controls(conversations, xquad(data, "en")).items():
        print(f"{_mean(map(Model, tasks), shipped, k):.3f} {title}")
    for language in XQUAD_LANGUAGES:
        task = xquad(data, language)
        print(f"{fmean(_found(task, Model(task).keyword(shipped), 1)):.3f} {task.name}, keywords")


if __name__ == "__main__":
    main()
