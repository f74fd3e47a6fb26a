"""The options of a run, and the comparison that most of its sections are made of."""

from dataclasses import dataclass, field, replace

from bench.speed.corpus import QUERIES
from bench.speed.peer_plans import Rivals, rivals
from bench.speed.results import Figure, Result
from bench.speed.search import Search
from bench.speed.store import Store
from bench.speed.timing import Plan, Sample, race
from harness import Cluster


@dataclass
class Run:
    cluster: Cluster
    quick: bool
    # The corpus of 100,000 glosses, at 384 or at 1,536 dimensions.
    corpus: str
    keep: bool = False
    _stores: dict[str, Store] = field(default_factory=dict)

    def store(self, name: str | None = None) -> Store:
        name = name or self.corpus
        if name not in self._stores:
            self._stores[name] = Store.open(self.cluster, name)
        return self._stores[name]

    def close(self) -> None:
        for store in self._stores.values():
            store.database.close()

    def section(self, name: str) -> str:
        return f"{name}, {self.store().corpus.dimensions:,} dimensions"

    @property
    def queries(self) -> int:
        return 300 if self.quick else QUERIES

    @property
    def seconds(self) -> float:
        """How long one plan may take over its queries; a slow plan gets fewer."""
        return 0.4 if self.quick else 1.5

    def compare(
        self,
        section: str,
        case: str,
        search: Search,
        peer: Rivals | None = None,
        check_keywords: bool = False,
    ) -> Result:
        """Ours against the fastest of the peer's usual plans."""
        peer = peer or rivals(search)
        plans = [search.ours(), *peer.usual, *peer.others]
        samples = race(plans, self.queries, self.seconds)
        ours, *figures = (figure(search, *each) for each in zip(plans, samples, strict=True))
        if check_keywords and search.kind == "keyword":
            ours = replace(ours, recall=search.keyword_recall(samples[0]))
        best = min(figures[: len(peer.usual)], key=lambda each: each.value, default=None)
        return Result(section, case, "ms", ours, best, [f for f in figures if f is not best])


def figure(search: Search, plan: Plan, sample: Sample) -> Figure:
    return Figure(plan.name, sample.median, sample.p99, search.recall(sample))
