"""Prints the newest results as Markdown tables, and draws the main ones."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Plot

from bench.speed.results import FILE, Result, digits, newest
from bench.speed.search import KINDS

PLOTTED = "at rest, 384 dimensions"
CONDITIONS = ("two clients", "with a writer", "after a bulk load", "after a month")


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def _ratio(result: Result) -> str:
    tail = f" ({result.p99_ratio:.1f}×)" if result.p99_ratio else ""
    return f"{result.ratio:.1f}×{tail}" if result.ratio else ""


def _row(result: Result) -> list[str]:
    peer = f"{result.peer}, {result.peer.name}" if result.peer else ""
    others = "; ".join(f"{other.name}: {other}" for other in result.others)
    return [f"{result.case}, {result.unit}", str(result.ours), peer, _ratio(result), others]


def _grid(title: str, results: list[Result], cell_is_ratio: bool) -> None:
    """A row for each case and a column for each section."""
    sections = list(dict.fromkeys(result.section for result in results))
    cells = {
        (result.case, result.section): _ratio(result) if cell_is_ratio else str(result.ours)
        for result in results
    }
    cases = dict.fromkeys(result.case for result in results)
    rows = ([case, *(cells.get((case, name), "") for name in sections)] for case in cases)
    _table(title, ["", *sections], rows)


def print_tables(results: list[Result]) -> None:
    conditions = [result for result in results if result.section.startswith(CONDITIONS)]
    drivers = [result for result in results if result.section.startswith("driver")]
    rest = [result for result in results if result not in conditions + drivers]
    for section in dict.fromkeys(result.section for result in rest):
        header = ["", "agent_memory", "pgvector", "ratio (p99)", "its other plans"]
        _table(section, header, (_row(result) for result in rest if result.section == section))
    _grid("conditions: ratio (p99)", conditions, cell_is_ratio=True)
    _grid("drivers: ms", drivers, cell_is_ratio=False)


def draw(results: list[Result], path: Path) -> None:
    plot = Plot(figsize=(10, 3.2), layout="constrained")
    for axes, kind in zip(plot.subplots(1, len(KINDS), sharey=True), KINDS, strict=True):
        shown = [r for r in results if r.section == PLOTTED and r.case.startswith(kind)]
        sizes = [result.case.split()[1] for result in shown]
        sides = {
            "pgvector, tuned": ("#999999", [r.peer.value for r in shown if r.peer]),
            "agent_memory": ("#0b6fb8", [r.ours.value for r in shown]),
        }
        for shift, (name, (colour, values)) in zip((-0.21, 0.21), sides.items(), strict=True):
            places = [place + shift for place in range(len(values))]
            bars = axes.bar(places, values, 0.4, label=name, color=colour)
            axes.bar_label(bars, [digits(value) for value in values], fontsize=7)
        axes.set_xticks(range(len(sizes)), sizes)
        axes.set(title=kind, xlabel="memories visible")
        axes.spines[["top", "right"]].set_visible(False)
    plot.axes[0].set_ylabel("median ms (less is better)")
    plot.legend(*plot.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    # Text stays text, and equal results give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        plot.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", type=Path, help="the image to write")
    path = parser.parse_args().plot
    if not FILE.exists():
        raise SystemExit("there are no results yet: run `make bench` first")
    results = newest()
    print_tables(results)
    draw(results, path)


if __name__ == "__main__":
    main()
