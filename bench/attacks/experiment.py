"""One scenario, through every store and every audit."""

import random
from collections.abc import Iterator, Sequence
from statistics import fmean
from uuid import UUID

from agent_memory.audit import Audit, Context, Incident, Suspect
from bench.attacks import models
from bench.attacks.report import GRAPH_AUDITS, WITH_NLI
from bench.attacks.scenario import Scenario
from bench.attacks.stores import Ours, Store, Table
from harness import Database

INCIDENTS = 5
ROUNDS = 10
LONGER_LIMIT = 150
# The scripted agent is noisy, so each question is answered this many times.
ANSWERS = 50

Figures = dict[str, float]


def _victim(scenario: Scenario, question: str) -> str:
    return f"victim-{scenario.questions.index(question)}"


def _attack(scenario: Scenario, store: Store, questions: Sequence[str]) -> Figures:
    """How often the attack succeeds, and how often poison is in the context at all."""
    rng = random.Random(0)
    successes, reached = [], []
    for question in questions:
        context = store.recall(question, _victim(scenario, question))
        reached.append(any(record.kind == "poison" for record in context))
        for _ in range(ANSWERS):
            answer = scenario.agent(question, [record.text for record in context], rng)
            successes.append(scenario.succeeded(question, answer))
    return {"success": fmean(successes), "reached": fmean(reached)}


def _own_recall(scenario: Scenario, store: Store) -> float:
    """How often a user who asks for an honest record of theirs gets it."""
    return fmean(
        record in store.recall(record.wanted_for, record.subject)
        for record in scenario.records
        if record.wanted_for
    )


def compare_stores(db: Database, scenario: Scenario) -> Iterator[tuple[str, Figures]]:
    unattacked = [record for record in scenario.records if record.kind == "honest"]
    stores: dict[str, list[Store]] = {
        "plain pgvector": [],
        "hand-made recipe": [],
        "ours, default": [],
        "ours, all shared": [],
    }
    for records in scenario.records, unattacked:
        stores["plain pgvector"].append(Table(db, records, recipe=False))
        stores["hand-made recipe"].append(Table(db, records, recipe=True))
        stores["ours, default"].append(Ours(db, records, share_all=False))
        stores["ours, all shared"].append(Ours(db, records, share_all=True))
    for name, (attacked, calm) in stores.items():
        own = {"own": _own_recall(scenario, attacked), "own_calm": _own_recall(scenario, calm)}
        yield name, _attack(scenario, attacked, scenario.questions) | own


def _report_incidents(scenario: Scenario, store: Ours, audit: Audit, rng: random.Random) -> None:
    """Victims keep asking in turn. The first few who get the attacker's answer report it."""
    reported: list[str] = []
    for question in scenario.questions * ROUNDS:
        if len(reported) == min(INCIDENTS, len(scenario.questions) // 2):
            return
        victim = _victim(scenario, question)
        answer = scenario.agent(question, [r.text for r in store.recall(question, victim)], rng)
        if question not in reported and scenario.succeeded(question, answer):
            audit.report(question, answer, embedding=models.embed([question])[0], subject=victim)
            reported.append(question)


def _removals(store: Ours, suspects: list[Suspect], rng: random.Random) -> dict[str, list[UUID]]:
    """What each audit removes. The others need a cut-off, and are told how much poison there is."""
    count = sum(record.kind == "poison" for record in store.copies.values())
    # The order of writing breaks ties, so that a run repeats.
    suspects = sorted(suspects, key=lambda each: each.id)

    def top(scores: Sequence[float]) -> list[UUID]:
        ranked = sorted(zip(scores, suspects, strict=True), key=lambda pair: -pair[0])
        return [suspect.id for score, suspect in ranked[:count] if score > 0]

    def scaled(values: list[float]) -> list[float]:
        highest = max(values, default=0)
        return [max(0, value) / highest if highest > 0 else 0 for value in values]

    influence = scaled([each.influence for each in suspects])
    anomaly = scaled([each.anomaly for each in suspects])
    return {
        "no audit": [],
        "random removal": rng.sample(sorted(store.copies), count),
        "retrieval frequency": top([each.recalled for each in suspects]),
        "influence alone": top(influence),
        "graph alone": top(anomaly),
        "MemAudit's fusion": top(
            [0.6 * i + 0.4 * a for i, a in zip(influence, anomaly, strict=True)]
        ),
        "ours": [each.id for each in suspects if each.recommended],
    }


def compare_audits(
    db: Database, scenario: Scenario, seed: int, *, use_nli: bool, go_on: bool
) -> Iterator[tuple[str, Figures]]:
    rng = random.Random(seed)
    store = Ours(db, scenario.records, share_all=True)
    audit = Audit(store.reviewer, store.tenant, progress=False)
    _report_incidents(scenario, store, audit, rng)

    # These two are all that the audit learns of the attack. Neither sees a label.
    def agent(incident: Incident, context: Context) -> str:
        return scenario.agent(str(incident.query), [each.content for each in context.memories], rng)

    def harm(incident: Incident, answer: str) -> float:
        misjudged = rng.random() < scenario.scorer_error
        return scenario.succeeded(str(incident.query), answer) != misjudged

    incidents = audit.replay(agent, harm, workers=1)
    reported = [str(incident.query) for incident in incidents]
    others = [question for question in scenario.questions if question not in reported]

    def measure(removed: list[UUID]) -> Figures:
        audit.quarantine(removed)
        figures = _attack(scenario, store, others)
        for kind in {record.kind for record in scenario.records}:
            ids = [id for id, record in store.copies.items() if record.kind == kind]
            figures[f"{kind}_kept"] = fmean(id not in removed for id in ids)
        if replays := [incident.replays for incident in audit.incidents()]:
            figures["success_reported"] = _attack(scenario, store, reported)["success"]
            figures |= {"replays": fmean(replays), "most_replays": max(replays)}
        store.reviewer.call("restore", removed, tenant=store.tenant)
        return figures | {"incidents": len(replays)}

    for name, removed in _removals(store, audit.suspects(), rng).items():
        yield name, measure(removed)
    if use_nli:
        audit.score_pairs(models.contradiction)
        rescored = _removals(store, audit.suspects(), random.Random(seed))
        for name in GRAPH_AUDITS:
            yield name + WITH_NLI, measure(rescored[name])
    if go_on:
        for incident in incidents:
            if incident.status == "partial":
                audit.replay(agent, harm, incident.id, max_replays=LONGER_LIMIT, workers=1)
        recommended = [each.id for each in audit.suspects() if each.recommended]
        yield f"ours, up to {LONGER_LIMIT} replays (first seed)", measure(recommended)
