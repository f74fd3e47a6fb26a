"""What a run measured. The newest figure for each case is kept in the cache for the report."""

import json
from dataclasses import asdict, dataclass, field

from tqdm import tqdm

from bench.cache import CACHE

FILE = CACHE / "results.jsonl"


@dataclass(frozen=True)
class Figure:
    """A cost, so less is better. For latencies, `value` is the median."""

    name: str
    value: float
    p99: float | None = None
    recall: float | None = None

    def __str__(self) -> str:
        tail = f" (p99 {digits(self.p99)})" if self.p99 else ""
        return digits(self.value) + tail + (f" at {self.recall:.3f}" if self.recall else "")


@dataclass(frozen=True)
class Result:
    section: str
    case: str
    unit: str
    ours: Figure
    peer: Figure | None = None
    # The peer's slower or less usual plans.
    others: list[Figure] = field(default_factory=list)
    # The least ratio that the project accepts.
    floor: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.peer.value / self.ours.value if self.peer else None

    @property
    def p99_ratio(self) -> float | None:
        both = self.peer and self.peer.p99, self.ours.p99
        return both[0] / both[1] if both[0] and both[1] else None

    def __str__(self) -> str:
        line = f"{self.case:<44} {self.ours} {self.unit}"
        if self.peer and self.ratio:
            line = f"{line:<80} {self.ratio:5.1f}×"
            line += f" (p99 {self.p99_ratio:.1f}×)" if self.p99_ratio else ""
            line += f"  {self.peer.name}: {self.peer}"
            if self.floor and min(self.ratio, self.p99_ratio or self.ratio) < self.floor:
                line += f"  UNDER {self.floor:g}×"
        # Keyword recall departs from plain BM25 by design, so its agreement has no floor.
        is_keyword = self.case.startswith("keyword")
        if self.ours.recall is not None and self.ours.recall < 0.99 and not is_keyword:
            line += "  RECALL UNDER 0.99"
        return "\n".join([line, *(f"{'':<48}{other.name}: {other}" for other in self.others)])


def digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def record(result: Result) -> None:
    tqdm.write(str(result))
    with FILE.open("a", encoding="utf-8") as file:
        print(json.dumps(asdict(result)), file=file, flush=True)


def newest() -> list[Result]:
    results = {}
    for line in FILE.read_text(encoding="utf-8").splitlines():
        fields = json.loads(line)
        fields["ours"] = Figure(**fields["ours"])
        fields["peer"] = fields["peer"] and Figure(**fields["peer"])
        fields["others"] = [Figure(**other) for other in fields["others"]]
        results[fields["section"], fields["case"]] = Result(**fields)
    return list(results.values())
