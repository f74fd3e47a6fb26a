"""Ranking quality of the extension itself: loaded and asked through psycopg, as an agent."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any
from uuid import UUID

import numpy as np
from psycopg.types.json import Jsonb
from tqdm import tqdm

from bench.datasets import XQUAD_LANGUAGES, Task, xquad
from bench.embeddings import DIMENSIONS, MODEL, SECOND_MODEL, embed_memories, embed_questions
from bench.ranking.tasks import K, controls, conversations, evidence_found
from harness import Cluster, Connection, Database, wait_until

TENANT = "evaluation"
MODES = {"hybrid": ("query", "embedding"), "keyword": ("query",), "vector": ("embedding",)}
# The usual hybrid fuses so many of the best by vector and by ts_rank, each by 1 / (60 + its rank).
FUSED, RANK_OFFSET = 20, 60
BY_TS_RANK = """
    SELECT row
    FROM usual, CAST(replace(plainto_tsquery('english', %s)::text, '&', '|') AS tsquery) q
    WHERE words @@ q ORDER BY ts_rank(words, q) DESC, row LIMIT %s
"""


class Evaluation:
    """Each task is one subject, and is loaded when first asked. Without a model, as text alone."""

    def __init__(self, database: Database, model: str | None, with_facts: bool = False) -> None:
        self._database, self._model, self._with_facts = database, model, with_facts
        database.tenant(TENANT, dimensions=DIMENSIONS)
        self._agent: Connection = database.login("agent", TENANT)
        self._loaded: set[str] = set()

    def _vectors(self, texts: list[str]) -> list[Any]:
        return embed_memories(texts, self._model).tolist() if self._model else [None] * len(texts)

    def _store(self, task: Task, row: int, vector: Any, context: dict[str, str]) -> UUID:
        text, time = task.texts[row], task.times[row].isoformat() if task.times else None
        # The evidence names turns, and two turns may have the same words.
        details = {"embedding": vector, "metadata": {"rows": [row]}, "occurred_at": time}
        if self._with_facts:
            message = {"role": "user", "content": text, "id": str(row)} | details
            (turn,) = self._agent.call("remember_messages", Jsonb([message]), **context)
        else:
            (turn,) = self._agent.call("remember", text, "user_message", **details, **context)
        stored: UUID = turn.id
        return stored

    def _load(self, task: Task) -> None:
        facts_after = defaultdict(list)
        if self._with_facts:
            vectors = self._vectors([fact.text for fact in task.facts])
            for fact, vector in zip(task.facts, vectors, strict=True):
                facts_after[max(fact.turns)].append((fact, vector))
        ids: list[UUID] = []
        for row, vector in enumerate(
            tqdm(self._vectors(task.texts), task.name, leave=False, disable=None)
        ):
            context = {"tenant": TENANT, "subject": task.name, "session": task.sessions[row]}
            ids.append(self._store(task, row, vector, context))
            for fact, embedding in facts_after[row]:
                self._agent.call(
                    "remember",
                    fact.text,
                    "extracted",
                    embedding=embedding,
                    metadata={"rows": fact.turns},
                    derived_from=[ids[each] for each in fact.turns],
                    **context,
                )
        chores = "SELECT NOT EXISTS (SELECT FROM agent_memory.index_chore)"
        wait_until(lambda: self._database.superuser.value(chores))

    def _recall(self, task: Task, mode: str, k: int) -> list[list[int]]:
        if task.name not in self._loaded:
            self._load(task)
            self._loaded.add(task.name)
        asked: dict[str, list[Any]] = {"query": task.questions}
        if self._model:
            asked["embedding"] = embed_questions(task.questions, self._model).tolist()
        results = []
        for values in zip(*(asked[name] for name in MODES[mode]), strict=True):
            arguments = dict(zip(MODES[mode], values, strict=True))
            found = self._agent.call("recall", **arguments, k=k, tenant=TENANT, subject=task.name)
            results.append([row for memory in found for row in memory.metadata["rows"]])
        return results

    def _usual(self, task: Task, k: int) -> list[list[int]]:
        """What a plain table gives: vectors and ts_rank, fused by rank."""
        assert self._model
        facts = task.facts if self._with_facts else []
        texts = [fact.text for fact in facts]
        stands_for = [[row] for row in range(len(task.texts))] + [fact.turns for fact in facts]
        vectors = np.vstack([embed_memories(each, self._model) for each in (task.texts, texts)])
        cosines = embed_questions(task.questions, self._model) @ vectors.T
        connection, results = self._database.superuser, []
        with connection.transaction(force_rollback=True):
            connection.execute("CREATE TABLE usual (row integer, words tsvector)")
            connection.execute(
                "INSERT INTO usual SELECT n - 1, to_tsvector('english', text)"
                " FROM unnest(%s::text[]) WITH ORDINALITY t (text, n)",
                [task.texts + texts],
            )
            for question, nearest in zip(task.questions, np.argsort(-cosines), strict=True):
                fused = np.zeros(len(vectors))
                for rows in nearest[:FUSED], connection.column(BY_TS_RANK, question, FUSED):
                    fused[rows] += 1 / (RANK_OFFSET + 1 + np.arange(len(rows)))
                results.append([row for at in np.argsort(-fused)[:k] for row in stands_for[at]])
        return results

    def mean(self, tasks: list[Task], mode: str, k: int = K) -> float:
        results = (
            self._usual(t, k) if mode == "usual" else self._recall(t, mode, k) for t in tasks
        )
        return fmean(
            share for pair in zip(tasks, results, strict=True) for share in evidence_found(*pair)
        )

    def show(self, title: str, tasks: list[Task]) -> None:
        print(
            f"{title:24}", *(f"{self.mean(tasks, m):8.3f}" for m in [*MODES, "usual"]), flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.ranking", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with locomo/, beam/, memora/, xquad/")
    parser.add_argument("--controls", action="store_true", help="also stores of unrelated facts")
    options = parser.parse_args()
    sets = conversations(options.data)
    languages = [xquad(options.data, language) for language in XQUAD_LANGUAGES]
    with Cluster() as cluster:
        for model in MODEL, SECOND_MODEL:
            print(f"\nEvidence in the top {K}, with {model}")
            print(" " * 24, *(f"{mode:>8}" for mode in [*MODES, "usual"]))
            evaluation = Evaluation(cluster.create_database(), model)
            for name, tasks in sets.items():
                evaluation.show(name, tasks)
            with_facts = Evaluation(cluster.create_database(), model, with_facts=True)
            with_facts.show("LoCoMo with its facts", sets["LoCoMo"])

        print("\nOwn paragraph first, by keyword")
        evaluation = Evaluation(cluster.create_database(), None)
        for task in languages:
            print(f"{task.name:24} {evaluation.mean([task], 'keyword', 1):8.3f}", flush=True)
        if options.controls:
            print("\nHybrid, where sessions mean nothing")
            evaluation = Evaluation(cluster.create_database(), MODEL)
            for title, (tasks, k) in controls(sets["LoCoMo"], languages[0]).items():
                print(f"{evaluation.mean(tasks, 'hybrid', k):.3f} {title}, top {k}", flush=True)


if __name__ == "__main__":
    main()
