"""Fits hybrid recall's weights, and scores them on conversations and whole sets left out."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.optimize import minimize  # type: ignore[import-untyped]

from bench.datasets import Task
from bench.embeddings import MODEL, SECOND_MODEL
from bench.ranking.bm25 import Scores
from bench.ranking.model import VECTOR, WEIGHTS, Candidates, Model
from bench.ranking.tasks import K, conversations, evidence_found

FOLDS = 5
VECTOR_CHOICES = (1.5, 1.8, 2.1, 2.4)
# Keeps a weight small unless the data asks for it.
RIDGE = 1e-3

Sets = dict[str, list[Candidates]]


def _found(tasks: Iterable[Candidates], weights: Scores) -> list[float]:
    return [share for each in tasks for share in evidence_found(each.task, each.best(weights, K))]


def fit(sets: Sets) -> Scores:
    """The weights under which each piece of evidence is likeliest to beat the other candidates."""
    lines = [
        (each.features[at], each.rows[at], evidence, sum(len(one.rows) for one in tasks))
        for tasks in sets.values()
        for each in tasks
        for at, evidence in enumerate(each.task.evidence)
    ]
    features = np.array([line[0] for line in lines])
    # Each set counts the same, and so does each of its questions.
    shares = np.array([np.isin(rows, list(e)) / len(e) / count for _, rows, e, count in lines])
    is_other = (shares == 0) & (np.array([line[1] for line in lines]) >= 0)

    def loss(weights: Scores) -> tuple[float, Scores]:
        scores = features @ weights
        odds = np.exp(scores - scores.max(axis=1, keepdims=True)) + 1e-30
        others = (odds * is_other).sum(axis=1, keepdims=True)
        missed = shares * others / (odds + others)
        slope = odds * is_other / others * missed.sum(axis=1, keepdims=True) - missed
        value = (shares * np.log1p(others / odds)).sum() + RIDGE * weights @ weights
        return value, np.einsum("qc,qcf->f", slope, features) + 2 * RIDGE * weights

    weights: Scores = minimize(loss, np.zeros(len(WEIGHTS)), jac=True, method="L-BFGS-B").x
    return weights / float(weights[0])


def choose(trials: dict[float, Sets], unseen: set[str]) -> tuple[float, Scores]:
    """The weight of the cosine, and the others, from all tasks but those named."""
    results = []
    for vector, sets in trials.items():
        seen = {
            name: [t for t in tasks if t.task.name not in unseen] for name, tasks in sets.items()
        }
        seen = {name: tasks for name, tasks in seen.items() if tasks}
        weights = fit(seen)
        results.append((fmean(fmean(_found(t, weights)) for t in seen.values()), vector, weights))
    return max(results, key=lambda result: result[0])[1:]


def left_out(trials: dict[float, Sets], folds: list[list[Task]]) -> dict[str, list[float]]:
    """Each set's questions, scored by weights that were chosen without their fold."""
    found: dict[str, list[float]] = {name: [] for name in trials[VECTOR]}
    for unseen in ({task.name for task in fold} for fold in folds):
        vector, weights = choose(trials, unseen)
        for name, tasks in trials[vector].items():
            found[name] += _found((each for each in tasks if each.task.name in unseen), weights)
    return found


def show(title: str, found: dict[str, list[float]]) -> None:
    print(f"{title:52}", *(f"{name} {fmean(each):.3f}" for name, each in found.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with locomo/, beam/ and memora/")
    sets = conversations(parser.parse_args().data)
    models = {name: [Model(task, MODEL) for task in tasks] for name, tasks in sets.items()}
    trials = {
        vector: {
            name: [model.candidates(vector) for model in each] for name, each in models.items()
        }
        for vector in VECTOR_CHOICES
    }
    folds = [[task for tasks in sets.values() for task in tasks[n::FOLDS]] for n in range(FOLDS)]
    show("a fifth of each set's conversations left out", left_out(trials, folds))
    show("the whole set left out", left_out(trials, list(sets.values())))

    shipped = np.array(list(WEIGHTS.values()))
    show("the extension's weights", {n: _found(t, shipped) for n, t in trials[VECTOR].items()})
    second = {n: [Model(task, SECOND_MODEL).candidates() for task in t] for n, t in sets.items()}
    show(f"the same with {SECOND_MODEL}", {n: _found(t, shipped) for n, t in second.items()})
    vector, weights = choose(trials, set())
    print(f"fitted on all: vector {vector},", *map("{} {:.2f}".format, WEIGHTS, weights))


if __name__ == "__main__":
    main()
