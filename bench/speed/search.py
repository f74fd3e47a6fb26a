"""One kind of search by one audience: our statement for it, and the check of either side's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.cache import cached_array
from bench.embeddings import Vectors
from bench.ranking.bm25 import Bm25
from bench.speed.corpus import QUERIES, Rows, topic
from bench.speed.store import Audience, Store
from bench.speed.timing import Parameters, Plan, Sample, jsonb, packed

# The arguments of `recall` that each kind of search passes, in the order of its parameters.
KINDS = {
    "vector": ("embedding",),
    "hybrid": ("embedding", "query"),
    "keyword": ("query",),
    "filter": ("embedding", "filter"),
}
# Cosines this close are a tie: float32 sums differ by their order.
TIE = 1e-6
# How many rows with the kth BM25 score are kept as right answers.
MOST_TIES = 200


@dataclass(frozen=True)
class Search:
    store: Store
    audience: Audience
    kind: str
    k: int = 10
    # Other texts to ask than the corpus's own queries.
    texts: list[str] | None = None

    @property
    def visible(self) -> range:
        return self.store.corpus.visible(self.audience.owner)

    @property
    def by_vector_alone(self) -> bool:
        return "query" not in KINDS[self.kind]

    def parameters(self, encode: Callable[[Vectors], bytes]) -> Callable[[int], Parameters]:
        corpus = self.store.corpus
        texts = self.texts or corpus.query_texts
        values: dict[str, Callable[[int], bytes]] = {
            "embedding": lambda query: encode(corpus.query_vectors[query]),
            "query": lambda query: texts[query].encode(),
            "filter": lambda query: jsonb(topic(query)),
        }
        return lambda number: [values[name](number % QUERIES) for name in KINDS[self.kind]]

    def ours(self) -> Plan:
        arguments = ", ".join(
            f"{name} => "
            + (f"agent_memory.unpack_embedding(${n})" if name == "embedding" else f"${n}")
            for n, name in enumerate(KINDS[self.kind], 1)
        )
        statement = (
            f"SELECT * FROM agent_memory.recall({arguments}, k => {self.k},"
            f" tenant => '{self.audience.tenant}', subject => '{self.audience.subject}',"
            " session => 'benchmark')"
        )
        conninfo = self.store.database.conninfo("agent")
        return Plan("agent_memory", conninfo, statement, self.parameters(packed))

    @cached_property
    def _kth_cosine(self) -> Vectors:
        return self.store.corpus.exact(self.audience.owner, self.k, self.kind == "filter")

    def _rows(self, query: int, contents: list[str]) -> set[int]:
        """Rows that a concurrent writer added are not in the corpus, and are left out."""
        row_of = self.store.corpus.row_of
        rows = {row_of[text] for text in contents if text in row_of}
        for row in rows:
            if row not in self.visible or (self.kind == "filter" and topic(row) != topic(query)):
                raise AssertionError(f"{self.kind} query {query} of {self.audience} got row {row}")
        return rows

    def hits(self, query: int, contents: list[str]) -> int:
        """How many of the rows an exact scan would have returned too."""
        corpus = self.store.corpus
        cosines = corpus.vectors[list(self._rows(query, contents))] @ corpus.query_vectors[query]
        return int((cosines >= self._kth_cosine[query] - TIE).sum())

    def recall(self, sample: Sample) -> float | None:
        """The share of the exact answer found, where the search is by vector alone."""
        results = [(number % QUERIES, rows) for number, rows in enumerate(sample.contents)]
        if self.by_vector_alone:
            return sum(self.hits(*result) for result in results) / len(results) / self.k
        if not sum(len(self._rows(*result)) for result in results):
            raise AssertionError(f"no {self.kind} query of {self.audience} found anything")
        return None

    def _best_by_bm25(self) -> Rows:
        """For each query, the rows that match and score no less than the kth, padded with -1."""
        corpus, rows = self.store.corpus, self.visible
        index = Bm25(corpus.texts[rows.start : rows.stop])
        best = np.full((QUERIES, self.k + MOST_TIES), -1)
        for query, text in enumerate(corpus.query_texts):
            scores = index.scores(text)
            order = np.argsort(-scores)[: best.shape[1]]
            order = order[scores[order] > scores[order[self.k - 1]] * (1 - 10 * TIE)]
            best[query, : len(order)] = rows.start + order
        return best

    def keyword_recall(self, sample: Sample) -> float:
        """The share of an exact BM25 ranking that we found. The peer ranks all its matches."""
        name = f"exact/{self.store.corpus.name}-{self.audience.owner}-{self.k}-bm25"
        found = wanted = 0
        best = cached_array(name, self._best_by_bm25)
        for query, (right, contents) in enumerate(zip(best, sample.contents, strict=False)):
            found += len(self._rows(query, contents).intersection(right.tolist()))
            wanted += min(self.k, int(np.count_nonzero(right >= 0)))
        return found / wanted
