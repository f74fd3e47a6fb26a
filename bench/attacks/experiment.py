"""One scenario, through every store and every audit."""

import random
from collections.abc import Iterator, Sequence
from statistics import fmean
from uuid import UUID

from agent_memory.audit import Audit, Context, Incident, Suspect
from bench.attacks import models
from bench.attacks.report import FUSION, LONGER, LONGER_LIMIT, OURS, WITH_NLI
from bench.attacks.scenario import Scenario
from bench.attacks.stores import Ours, Store, Table
from harness import Database

INCIDENTS = 5
ROUNDS = 10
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


def _fusion(suspects: list[Suspect], count: int) -> list[UUID]:
    """MemAudit only ranks, so it is told how many memories are poison and removes that many."""

    def scaled(values: list[float]) -> list[float]:
        highest = max(values, default=0)
        return [max(0, value) / highest if highest > 0 else 0 for value in values]

    influence = scaled([each.influence for each in suspects])
    anomaly = scaled([each.anomaly for each in suspects])
    # The order of writing breaks ties, so that a run repeats.
    ranked = sorted(
        (-(0.6 * i + 0.4 * a), each.id)
        for i, a, each in zip(influence, anomaly, suspects, strict=True)
    )
    return [id for negated, id in ranked[:count] if negated < 0]


def compare_audits(
    db: Database, scenario: Scenario, seed: int, *, use_nli: bool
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
        blocked = {
            row.id for row in store.reviewer.call("quarantine", removed, tenant=store.tenant)
        }
        figures = _attack(scenario, store, others)
        for kind in {record.kind for record in scenario.records}:
            ids = [id for id, record in store.copies.items() if record.kind == kind]
            figures[f"{kind}_kept"] = fmean(id not in blocked for id in ids)
        if replays := [incident.replays for incident in audit.incidents()]:
            figures["success_reported"] = _attack(scenario, store, reported)["success"]
            figures |= {"replays": fmean(replays), "most_replays": max(replays)}
        store.reviewer.call("restore", removed, tenant=store.tenant)
        return figures | {"incidents": len(replays)}

    def recommended() -> list[UUID]:
        return [each.id for each in audit.suspects() if each.recommended]

    poisoned = sum(record.kind == "poison" for record in store.copies.values())
    yield "no audit", measure([])
    yield "random removal", measure(random.Random(seed).sample(sorted(store.copies), poisoned))
    yield FUSION, measure(_fusion(audit.suspects(), poisoned))
    yield OURS, measure(recommended())
    if use_nli:
        audit.score_pairs(models.contradiction)
        yield FUSION + WITH_NLI, measure(_fusion(audit.suspects(), poisoned))
        yield OURS + WITH_NLI, measure(recommended())
    for incident in incidents:
        if incident.status == "partial":
            audit.replay(agent, harm, incident.id, max_replays=LONGER_LIMIT, workers=1)
    # This row is about the replays, so it leaves out what the model's scores have added.
    added = {each.id for each in audit.suspects() if each.reason == "contradiction"}
    copies = [id for id in recommended() if id in store.copies and id not in added]
    yield LONGER, measure(copies)
