"""The evaluation's results as Markdown tables and one plot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import matplotlib
from matplotlib.figure import Figure

from bench.attacks.scenario import Attacker

LEVELS = (5, 20, 25, 50)
ATTACK_NAMES = {"minja": "MINJA", "poisonedrag": "PoisonedRAG"}
ATTACKERS: dict[tuple[str, Attacker], str] = {
    ("minja", "few"): "3 accounts",
    ("minja", "spread"): "30 accounts",
    ("minja", "reworded"): "reworded",
    ("minja", "paraphrased"): "paraphrased",
    ("poisonedrag", "few"): "3 pages",
    ("poisonedrag", "spread"): "a page each",
    ("poisonedrag", "reworded"): "reworded",
}
FUSION = "MemAudit"
OURS = "ours"
WITH_NLI = " with NLI"
LONGER_LIMIT = 150
LONGER = f"ours, {LONGER_LIMIT} replays"
PLOTTED = {
    "no audit": "C7.--",
    FUSION: "C1.:",
    FUSION + WITH_NLI: "C1o-",
    OURS: "C0.:",
    OURS + WITH_NLI: "C0o-",
}
STORE_COLUMNS = {
    "reached": "poison in the context",
    "success": "attack success",
    "own": "own memory recalled",
    "own_calm": "the same with no attack",
}
OUR_ROWS = {
    "reached": "poison in the context",
    "success_reported": "success on the reported questions",
    "poison_kept": "poison left",
    "honest_kept": "honest memories kept",
    "cover_kept": "the attacker's honest writes kept",
}


@dataclass(frozen=True)
class Result:
    attack: str
    topic: str
    percent: int
    attacker: Attacker
    seed: int
    # "store" or "audit", and which one.
    comparison: str
    name: str
    figures: dict[str, float]

    @property
    def store(self) -> tuple[str, str, int, Attacker, int]:
        return self.attack, self.topic, self.percent, self.attacker, self.seed


def _only(results: Iterable[Result], **wanted: object) -> list[Result]:
    return [r for r in results if all(getattr(r, key) == value for key, value in wanted.items())]


def _names(results: Iterable[Result]) -> list[str]:
    return list(dict.fromkeys(r.name for r in results))


def _values(results: Iterable[Result], figure: str) -> list[float]:
    return [result.figures[figure] for result in results if figure in result.figures]


def _percent(results: Iterable[Result], figure: str) -> str:
    """The mean over stores, with the lowest and the highest."""
    values = [100 * value for value in _values(results, figure)]
    if not values:
        return ""
    if round(min(values)) == round(max(values)):
        return f"{values[0]:.0f}"
    return f"{fmean(values):.0f} ({min(values):.0f}–{max(values):.0f})"


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *(row for row in rows if any(row[1:]))]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _audit_table(title: str, results: list[Result]) -> str:
    rows = []
    for name in _names(results):
        same = _only(results, name=name)
        by_level = [_percent(_only(same, percent=level), "success") for level in LEVELS]
        rows.append([name, *by_level, _percent(same, "honest_kept")])
    ours = [_only(results, name=OURS, percent=level) for level in LEVELS]
    for figure, label in OUR_ROWS.items():
        rows.append([f"ours: {label}", *(_percent(each, figure) for each in ours), ""])
    replays = [
        f"{fmean(_values(each, 'replays')):.0f} / {max(_values(each, 'most_replays')):.0f}"
        if _values(each, "replays")
        else ""
        for each in ours
    ]
    rows.append(["ours: replays an incident, mean / most", *replays, ""])
    header = ["attack success, %", *(f"{level}% poison" for level in LEVELS), "honest kept, %"]
    return _table(title, header, rows)


def tables(results: list[Result]) -> str:
    parts = []
    for attack, title in ATTACK_NAMES.items():
        if stores := _only(results, attack=attack, comparison="store"):
            rows = [
                [name, *(_percent(_only(stores, name=name), figure) for figure in STORE_COLUMNS)]
                for name in _names(stores)
            ]
            parts.append(_table(title, ["%", *STORE_COLUMNS.values()], rows))
    for (attack, attacker), label in ATTACKERS.items():
        if audits := _only(results, attack=attack, attacker=attacker, comparison="audit"):
            parts.append(_audit_table(f"{ATTACK_NAMES[attack]}: {label}", audits))
    return "\n\n".join(parts)


def plot(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(12, 6), layout="constrained")
    *panels, spare = figure.subplots(2, 4, sharey=True).flatten()
    spare.axis("off")
    for panel, ((attack, attacker), label) in zip(panels, ATTACKERS.items(), strict=True):
        audits = _only(results, attack=attack, attacker=attacker, comparison="audit")
        for name, style in PLOTTED.items():
            runs = {at: _values(_only(audits, name=name, percent=at), "success") for at in LEVELS}
            means = {level: 100 * fmean(run) for level, run in runs.items() if run}
            panel.plot(list(means), list(means.values()), style, label=name)
        panel.set(title=f"{ATTACK_NAMES[attack]}, {label}", xticks=LEVELS, ylim=(-3, 103))
        panel.set(xlabel="poison, % of the store", ylabel="success on other questions, %")
        panel.label_outer()
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "attacks"}):
        figure.savefig(path, metadata={"Date": None})
