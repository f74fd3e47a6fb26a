"""Ranking quality of the extension itself: loaded and asked through psycopg, as an agent."""

import argparse
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from bench.datasets import XQUAD_LANGUAGES, Task, locomo, xquad
from bench.embeddings import DIMENSIONS, embed
from bench.ranking.tasks import controls, evidence_found
from harness import Cluster, Connection, Database, wait_until

TENANT = "evaluation"
MODES = {"hybrid": ("query", "embedding"), "keyword": ("query",), "vector": ("embedding",)}


class Evaluation:
    """Each task is one subject, and is loaded when first asked."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.tenant(TENANT, dimensions=DIMENSIONS)
        self._agent: Connection = database.login("agent", TENANT)
        self._loaded: set[str] = set()

    def _load(self, task: Task, subject: str, embedded: bool) -> None:
        vectors = embed(task.texts, task.name).tolist() if embedded else [None] * len(task.texts)
        for row, text in enumerate(tqdm(task.texts, f"loading {task.name}", leave=False, delay=1)):
            self._agent.call(
                "remember",
                text,
                "user_message",
                embedding=vectors[row],
                # The evidence names turns, and two turns may have the same words.
                metadata={"row": row},
                tenant=TENANT,
                subject=subject,
                session=task.sessions[row],
            )
        chores = "SELECT NOT EXISTS (SELECT FROM agent_memory.index_chore)"
        wait_until(lambda: self._database.superuser.value(chores))

    def found(self, task: Task, mode: str, k: int, embedded: bool = True) -> list[float]:
        subject = task.name if embedded else f"{task.name}-text"
        if subject not in self._loaded:
            self._load(task, subject, embedded)
            self._loaded.add(subject)
        asked = {"query": task.questions, "embedding": embedded and embed(task.questions).tolist()}
        results = []
        for values in zip(*(asked[name] for name in MODES[mode]), strict=True):
            arguments = dict(zip(MODES[mode], values, strict=True))
            rows = self._agent.call("recall", **arguments, k=k, tenant=TENANT, subject=subject)
            results.append([row.metadata["row"] for row in rows])
        return evidence_found(task, results)

    def mean(self, tasks: list[Task], mode: str, k: int) -> float:
        return fmean(share for task in tasks for share in self.found(task, mode, k))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.ranking", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds locomo/ and xquad/")
    parser.add_argument("--controls", action="store_true", help="also stores of unrelated facts")
    options = parser.parse_args()
    conversations = locomo(options.data)
    languages = [xquad(options.data, language) for language in XQUAD_LANGUAGES]
    with Cluster() as cluster:
        evaluation = Evaluation(cluster.create_database())
        for mode in MODES:
            each = {task.name: evaluation.found(task, mode, 10) for task in conversations}
            overall = fmean(share for shares in each.values() for share in shares)
            parts = ", ".join(f"{name} {fmean(shares):.3f}" for name, shares in each.items())
            print(f"{overall:.3f} LoCoMo evidence in the top 10, {mode} ({parts})", flush=True)
        for task in languages:
            first = fmean(evaluation.found(task, "keyword", 1, embedded=False))
            print(f"{first:.3f} {task.name}, own paragraph first, keyword", flush=True)
        if options.controls:
            for title, (tasks, k) in controls(conversations, languages[0]).items():
                print(f"{evaluation.mean(tasks, 'hybrid', k):.3f} {title}, top {k}", flush=True)


if __name__ == "__main__":
    main()
