"""Measures agent_memory beside pgvector. docs/performance.md gives the method."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from tqdm import tqdm

from bench.speed import breadth, drivers, growth, recall, service, writes
from bench.speed.cluster import KeptCluster
from bench.speed.results import Result, record
from bench.speed.run import Run
from bench.speed.search import KINDS
from bench.speed.store import prepare

Section = Callable[[Run], Iterator[Result]]

CORPUS_OF = {384: "glosses", 1536: "wide"}
# These run at each number of dimensions.
TARGETS: dict[str, Section] = {
    **{kind: partial(recall.at_rest, kind=kind) for kind in KINDS},
    "writes": writes.writes,
    "expiry": writes.expiry,
    "clients": recall.two_clients,
    "writer": recall.with_writer,
    "loaded": recall.after_load,
    "month": recall.after_month,
    "service": service.service,
}
OTHERS: dict[str, Section] = {
    "stores": breadth.other_stores,
    "queries": breadth.other_queries,
    "audiences": breadth.other_audiences,
    "drivers": lambda run: drivers.every_function(run, "hundred", "few"),
    "growth": lambda run: chain(
        growth.in_one_audience(run, "hundred", "few", "glosses"),
        growth.spread(run, "few", "glosses"),
    ),
    "million": lambda run: growth.in_one_audience(run, "million"),
    "million-spread": lambda run: growth.spread(run, "million"),
}
SECTIONS = TARGETS | OTHERS
QUICK = [*KINDS, "writes", "expiry"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument(
        "--full",
        action="store_true",
        help="1,000 queries a case and, unless some are named, all sections and dimensions",
    )
    parser.add_argument("--dimensions", type=int, choices=CORPUS_OF)
    parser.add_argument(
        "--keep", action="store_true", help="reuse the memories that the last run loaded"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    names = options.sections or (list(SECTIONS) if options.full else QUICK)
    everything = options.full and not options.sections and not options.dimensions
    sizes = list(CORPUS_OF) if everything else [options.dimensions or 384]
    work = [(name, size) for size in sizes for name in names if name in TARGETS or size == sizes[0]]

    with KeptCluster() as cluster:
        prepare(cluster, options.keep)
        for name, size in tqdm(work, "sections", leave=False, disable=None):
            tqdm.write(f"\n{name}" + (f", {size:,} dimensions" if name in TARGETS else ""))
            run = Run(cluster, not options.full, CORPUS_OF[size], options.keep)
            for result in SECTIONS[name](run):
                record(result)
            run.close()


if __name__ == "__main__":
    main()
