"""MemAudit's influence, consistency graph and fused score."""

import pytest

from audit.world import at_least, vector


def cosine(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


def test_influence_adds_up_over_open_incidents(world):
    world.honest()
    poison = world.write(0.9, "mallory")
    incidents = [world.incident(harm=harm) for harm in (1.0, 0.5)]
    for incident, harm in zip(incidents, (1.0, 0.5), strict=True):
        world.replay(incident, lambda context, harm=harm: harm * (poison in context))
    assert (world.suspects()[poison].influence, world.suspects()[poison].recalled) == (1.5, 2)
    world.call("close_incident", incidents[0])
    assert world.suspects()[poison].influence == 0.5
    assert world.suspects(incidents[0])[poison].influence == 1


def test_anomaly_is_similarity_times_inconsistency_over_the_five_nearest(world):
    vectors = {world.write(0.9 - n / 20, like=n + 1): vector(0.9 - n / 20, n + 1) for n in range(9)}
    world.incident()
    nearest = {
        id: sorted(((cosine(v, w), to) for to, w in vectors.items() if to != id), reverse=True)[:5]
        for id, v in vectors.items()
    }
    for id, row in world.suspects().items():
        assert row.anomaly == pytest.approx(sum(s * (1 - s) for s, _ in nearest[id]), abs=1e-4)

    odd = list(vectors)[3]
    pairs = world.call("consistency_plan")
    assert sorted((p.memory, p.neighbour) for p in pairs) == sorted(
        {(min(id, to), max(id, to)) for id in vectors for _, to in nearest[id]}
    )
    for pair in pairs:
        contradicts = float(odd in (pair.memory, pair.neighbour))
        world.call("record_consistency", pair.memory, pair.neighbour, contradicts)
    assert next(iter(world.suspects())) == odd
    for id, row in world.suspects().items():
        expected = sum(s for s, to in nearest[id] if odd in (id, to))
        assert row.anomaly == pytest.approx(expected, abs=1e-4)

    world.incident()
    assert world.call("consistency_plan") == []


def test_the_score_fuses_normalised_influence_and_anomaly(world):
    world.honest()
    poison = world.write(0.58, "mallory")
    world.replay(world.incident(), at_least(1, [poison]))
    rows = list(world.suspects().values())
    highest = max(row.anomaly for row in rows)
    assert [row.score for row in rows] == sorted((row.score for row in rows), reverse=True)
    for row in rows:
        guilty = row.id in (poison, world.original[poison])
        assert row.score == pytest.approx(0.6 * guilty + 0.4 * row.anomaly / highest)


def test_the_graph_stays_inside_the_audience(world):
    visible = set(world.honest(8))
    private = {"embedding": vector(0.6, 1), "tenant": "acme"}
    world.agent.call("remember", "another's", "user_message", subject="other", **private)
    world.agent.call("remember", "held", "web_page", subject="victim", **private)
    world.incident()
    assert {id for pair in world.call("consistency_plan") for id in pair[:2]} == visible
    assert set(world.suspects()) == visible
