"""`make eval`: runs the attacks against a throwaway server, and reports in tables and a plot."""

import argparse
import itertools
import json
import multiprocessing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

from tqdm import tqdm

from bench.attacks import minja, poisoned_rag, report
from bench.attacks.experiment import compare_audits, compare_stores
from bench.attacks.report import Result
from bench.attacks.scenario import Attacker
from bench.cache import CACHE
from harness import Cluster

ATTACKS = {
    "minja": (minja.scenario, tuple(minja.VICTIM_WORDS)),
    "poisonedrag": (poisoned_rag.scenario, poisoned_rag.TOPICS),
}
# The only level of poison at which the stores are compared.
TYPICAL_LEVEL = 25
# Lower seeds were used to develop the audit.
FIRST_SEED = 21

_cluster = cache(Cluster)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make eval", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with mmlu/, poisonedrag/ and xquad/")
    parser.add_argument("--attacks", nargs="+", choices=ATTACKS, default=list(ATTACKS))
    parser.add_argument(
        "--seeds", type=int, default=2, help="for each of an attack's two data sets"
    )
    parser.add_argument("--jobs", type=int, default=2, help="stores to work on at once")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument(
        "--nli", choices=("none", "some", "all"), default="some", help="stores to score with NLI"
    )
    parser.add_argument("--resume", action="store_true", help="keep the last run's finished stores")
    parser.add_argument("--results", type=Path, default=CACHE / "attacks.jsonl")
    parser.add_argument("--plot", type=Path, default=CACHE / "attacks.svg")
    return parser.parse_args()


def _load(path: Path) -> list[Result]:
    return [Result(**each) for line in path.read_text().splitlines() for each in json.loads(line)]


def _measure(options: argparse.Namespace, run: tuple[str, str, int, Attacker, int]) -> list[Result]:
    attack, topic, percent, attacker, seed = run
    scenario = ATTACKS[attack][0](options.data, topic, percent, attacker, seed)
    typical = percent == TYPICAL_LEVEL
    # MINJA's records are long, so by default the model scores only a few of its stores.
    some = attack == "poisonedrag" or (typical and seed == options.first_seed)
    use_nli = {"none": False, "some": some, "all": True}
    result = partial(Result, attack, topic, percent, attacker, seed)
    db = _cluster().create_database()
    audits = compare_audits(db, scenario, seed, use_nli=use_nli[options.nli])
    results = [result("audit", *each) for each in audits]
    if typical and attacker == "few":
        results += [result("store", *each) for each in compare_stores(db, scenario)]
    db.drop()
    return results


def main() -> None:
    options = _arguments()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    if not (options.resume and options.results.exists()):
        options.results.write_text("")
    done = {each.store for each in _load(options.results)}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [
        (attack, topic, percent, attacker, seed)
        for seed, (attack, attacker) in itertools.product(seeds, report.ATTACKERS)
        for topic, percent in itertools.product(ATTACKS[attack][1], report.LEVELS)
        if attack in options.attacks and (attack, topic, percent, attacker, seed) not in done
    ]
    # Missing data ends the run here, with its message, rather than in a worker.
    for attack, topic in {run[:2] for run in runs}:
        ATTACKS[attack][0](options.data, topic, TYPICAL_LEVEL, "few", 0)
    # The workers are forked, and so inherit the running server.
    with _cluster(), multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        # The first database creates the extension's roles, which workers must not race to do.
        _cluster().create_database()
        finished = pool.imap_unordered(partial(_measure, options), runs)
        for results in tqdm(finished, "stores", len(runs)):
            with options.results.open("a") as file:
                print(json.dumps([asdict(each) for each in results]), file=file)

    results = _load(options.results)
    print(report.tables(results))
    report.plot(results, options.plot)
    print(f"\nEvery figure is in {options.results}, and the plot in {options.plot}.")


if __name__ == "__main__":
    main()
