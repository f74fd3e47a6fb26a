"""Times the reviewer's, auditor's and admin's calls in a large tenant."""

import argparse
import shutil
from pathlib import Path

from bench.review import measures, page
from bench.review.tenant import fill, open_tenant
from harness import Cluster
from harness.server import unprivileged

SECTIONS = {
    "reads": measures.reads,
    "page": page.responses,
    "changes": measures.changes,
    "recording": measures.recording,
    "export": measures.export,
    "import": measures.import_tenant,
    "rows": measures.import_memories,
}
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "2GB",
    "max_wal_size": "8GB",
    "agent_memory.reap_interval": "1h",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.review", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}; import reads export's lines"
    )
    parser.add_argument("--memories", type=int, default=1_000_000, help="100,000 or more")
    parser.add_argument("--keep", type=Path, help="a directory that keeps the data between runs")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    cluster = Cluster(SETTINGS)
    if options.keep:
        cluster.data = options.keep.resolve()
        if not cluster.data.exists():
            cluster.data.mkdir(mode=0o700, parents=True)
            if owner := unprivileged():
                shutil.chown(cluster.data, owner["user"], owner["group"])
    with cluster:
        db = open_tenant(cluster)
        fill(db, options.memories)
        for name in options.sections or SECTIONS:
            for label, figure in SECTIONS[name](db):
                print(f"| {label} | {figure} |", flush=True)
        cluster.stop()


if __name__ == "__main__":
    main()
