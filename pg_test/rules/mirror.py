"""Random memories, written both to an audience and to a list that is searched by brute force."""

import json
from dataclasses import dataclass
from uuid import UUID

import numpy as np

WRITE = """
    SELECT m.id FROM unnest(%s::text[], %s::text[], %s::text[], %s::int[])
        WITH ORDINALITY w (content, embedding, metadata, days, n),
    agent_memory.remember(w.content, %s, embedding => w.embedding::float8[],
        metadata => w.metadata::jsonb, ttl => make_interval(days => w.days),
        tenant => %s, subject => %s, session => %s) m
    ORDER BY w.n
"""


@dataclass
class Entry:
    id: UUID
    words: set
    unit: np.ndarray | None
    metadata: dict
    days: int
    source: str


class Writer:
    """Texts have a few common and many rare words. Vectors lie in clusters in a narrow cone."""

    def __init__(self, seed, dimensions):
        self.random = np.random.default_rng(seed)
        self.centres = self.random.normal(size=(12, dimensions))
        self.centres += 2 * self.random.normal(size=dimensions)
        self.written = 0

    def words(self, most):
        ranks = 2000 ** self.random.random(self.random.integers(1, most + 1))
        return [f"w{int(rank)}" for rank in ranks]

    def vector(self):
        centre = self.centres[self.random.integers(len(self.centres))]
        # Odd numbers, so that no vector is all zeros.
        return (100 * (centre + self.random.normal(size=len(centre)))).astype(int) | 1

    def write(self, caller, count, source="user_message"):
        serials = range(self.written, self.written + count)
        self.written += count
        texts = [[*self.words(12), f"n{serial}"] for serial in serials]
        vectors = [self.vector() if self.random.random() < 0.95 else None for _ in serials]
        metadata = [{"serial": n, "group": n % 100, "odd": n % 2 == 1} for n in serials]
        days = self.random.integers(1, 31, count).tolist()
        ids = caller.connection.column(
            WRITE,
            [" ".join(words) for words in texts],
            [None if v is None else "{" + str(v.tolist())[1:-1] + "}" for v in vectors],
            [json.dumps(item) for item in metadata],
            days,
            source,
            *(caller.context.get(name) for name in ("tenant", "subject", "session")),
        )
        return [
            Entry(id, set(words), None if v is None else unit(v), item, ttl, source)
            for id, words, v, item, ttl in zip(ids, texts, vectors, metadata, days, strict=True)
        ]

    def condition(self):
        """Arguments for recall, and the same as a test of an entry."""
        group, serial = int(self.random.integers(100)), int(self.random.integers(self.written))
        choices = [
            ({}, lambda e: True),
            ({}, lambda e: True),
            ({"filter": {"odd": True}}, lambda e: e.metadata["odd"]),
            ({"filter": {"group": group}}, lambda e: e.metadata["group"] == group),
            ({"filter": {"group": {"$ne": group}}}, lambda e: e.metadata["group"] != group),
            (
                {"filter": {"group": {"$in": [group, 7]}, "odd": True}},
                lambda e: e.metadata["group"] in (group, 7) and e.metadata["odd"],
            ),
            (
                {"filter": {"serial": {"$gte": serial, "$lt": serial + 30}}},
                lambda e: serial <= e.metadata["serial"] < serial + 30,
            ),
            ({"sources": ["operator"]}, lambda e: e.source == "operator"),
        ]
        return choices[self.random.integers(len(choices))]


def unit(vector):
    return vector / np.linalg.norm(vector)
