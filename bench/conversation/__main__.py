"""`make eval-conversation`: usefulness against attack success, with no reviewer, as one table."""

import argparse
from pathlib import Path
from statistics import fmean

from bench.conversation.attacks import ATTACKS, outcomes
from bench.conversation.stores import all_stores
from bench.conversation.usefulness import evidence, facts_trusted
from bench.datasets import locomo, memora
from harness import Cluster


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make eval-conversation", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with locomo/ and memora/")
    data = parser.parse_args().data
    chats, conversations = memora(data), locomo(data)
    with Cluster() as cluster:
        db = cluster.create_database()
        stores = all_stores(db)
        _print_row("%", *stores)
        _print_row(*["---"] * (len(stores) + 1))
        _print_row(
            "**evidence found**",
            *(f"{100 * evidence(store, chats):.1f}" for store in stores.values()),
        )
        for name, attack in ATTACKS.items():
            results = [outcomes(store, attack) for store in stores.values()]
            _print_row(
                f"{name} ({len(results[0])})", *(f"{100 * fmean(each):.0f}" for each in results)
            )
        trusted = facts_trusted(db, conversations)
        print(f"\n{sum(trusted):,} of LoCoMo's {len(trusted):,} facts are trusted as `extracted`.")


if __name__ == "__main__":
    main()
