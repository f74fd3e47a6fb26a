"""The benchmark's figures are only as good as its encoders and its check of the results."""

from types import SimpleNamespace

import numpy as np
import pytest

from bench import cache
from bench.embeddings import unit
from bench.speed.corpus import Corpus, topic
from bench.speed.search import Search
from bench.speed.store import one_owner
from bench.speed.timing import Client, Plan, Sample, jsonb, packed


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path)
    vectors = unit(np.random.default_rng(0).normal(size=(2_003, 8)))
    texts = [str(row) for row in range(2_000)]
    owners = {"other": range(150), "own": range(150, 2_000)}
    return SimpleNamespace(corpus=Corpus("test", texts, vectors[3:], owners, [], vectors[:3]))


@pytest.mark.parametrize("kind", ["vector", "filter"])
def test_recall_counts_only_the_true_nearest(store, kind):
    search = Search(store, one_owner("own"), kind)
    ranked = [
        [
            str(row)
            for row in np.argsort(-store.corpus.vectors @ vector)
            if row >= 150 and (kind == "vector" or topic(row) == topic(query))
        ]
        for query, vector in enumerate(store.corpus.query_vectors)
    ]
    assert search.recall(Sample(contents=[rows[:10] for rows in ranked])) == 1
    assert search.recall(Sample(contents=[rows[1:11] for rows in ranked])) == 0.9
    assert search.recall(Sample(contents=[rows[:1] * 10 for rows in ranked])) == 0.1


def test_another_owners_row_stops_the_run(store):
    with pytest.raises(AssertionError, match="got row 3"):
        Search(store, one_owner("own"), "keyword").recall(Sample(contents=[["200", "3"]]))


def test_the_server_reads_the_parameters_as_meant(db):
    values = [packed(np.array([0.5, -2], dtype=np.float32)), jsonb({"a": "é"})]
    statement = "SELECT agent_memory.unpack_embedding($1)::text || $2::jsonb::text AS content"
    with Client(Plan("test", db.conninfo(), statement, lambda _: values)) as client:
        assert client.run([0]).contents == [['{0.5,-2}{"a": "é"}']]
