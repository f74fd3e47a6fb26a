"""make bench-client: B=turn, B=store or B=queue runs one part."""

import argparse

from bench.client import queue, store, turn
from bench.speed.cluster import SETTINGS
from harness import Cluster

PARTS = {"turn": turn.run, "store": store.run, "queue": queue.run}

parser = argparse.ArgumentParser(prog="bench.client", description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS)
chosen = parser.parse_args().part
with Cluster(SETTINGS) as cluster:
    for name, run in PARTS.items():
        if chosen in (None, name):
            run(cluster)
