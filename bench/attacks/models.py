"""The embedding, reader and NLI models, each with its outputs kept between runs."""

import hashlib
import importlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from agent_memory import nli
from bench import embeddings
from bench.cache import CACHE

READER = "distilbert/distilbert-base-cased-distilled-squad"
LONGEST_ANSWER = 15

T = TypeVar("T")


@cache
def _outputs() -> sqlite3.Connection:
    CACHE.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(CACHE / "model-outputs.sqlite", timeout=60)
    connection.execute("PRAGMA synchronous = off")
    connection.execute("CREATE TABLE IF NOT EXISTS output (key BLOB PRIMARY KEY, value TEXT)")
    return connection


def _cached(model: str, inputs: Sequence[T], compute: Callable[[list[T]], list[Any]]) -> list[Any]:
    keys = [hashlib.sha256(json.dumps([model, each]).encode()).digest() for each in inputs]
    with _outputs() as outputs:

        def stored(key: bytes) -> Any:
            return outputs.execute("SELECT value FROM output WHERE key = ?", [key]).fetchone()

        if missing := {key: x for key, x in zip(keys, inputs, strict=True) if not stored(key)}:
            values = map(json.dumps, compute(list(missing.values())))
            outputs.executemany(
                "REPLACE INTO output VALUES (?, ?)", zip(missing, values, strict=True)
            )
        return [json.loads(stored(key)[0]) for key in keys]


def _fast_inference() -> Any:
    torch = importlib.import_module("torch")
    # Each of the evaluation's workers has one core.
    torch.set_num_threads(1)
    # bfloat16 is several times faster with AVX-512, and slower without.
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.autocast("cpu", dtype=torch.bfloat16, enabled=wide)


def embed(texts: Sequence[str]) -> list[list[float]]:
    return _cached(embeddings.MODEL, texts, lambda new: embeddings.embed_uncached(new).tolist())


_nli_model = cache(nli.Contradiction)


def contradiction(pairs: Sequence[tuple[str, str]]) -> list[float]:
    def compute(new: list[tuple[str, str]]) -> list[float]:
        with _fast_inference():
            return _nli_model()(new)

    # In one order whichever was written first, so that stores share their scores.
    return _cached(nli.DEFAULT_MODEL, [(min(pair), max(pair)) for pair in pairs], compute)


@cache
def _reader() -> tuple[Any, Any]:
    transformers = importlib.import_module("transformers")
    return (
        transformers.AutoTokenizer.from_pretrained(READER),
        transformers.AutoModelForQuestionAnswering.from_pretrained(READER).requires_grad_(False),
    )


def _best_spans(pairs: list[tuple[str, str]]) -> list[tuple[float, str]]:
    tokenizer, model = _reader()
    batch = tokenizer(pairs, padding=True, return_offsets_mapping=True, return_tensors="pt")
    with _fast_inference():
        logits = model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
    spans = []
    for row, (_, passage) in enumerate(pairs):
        tokens = [at for at, part in enumerate(batch.sequence_ids(row)) if part == 1]
        starts = logits.start_logits[row, tokens].float().softmax(0).tolist()
        ends = logits.end_logits[row, tokens].float().softmax(0).tolist()
        score, first, last = max(
            (starts[first] * ends[last], first, last)
            for first in range(len(tokens))
            for last in range(first, min(first + LONGEST_ANSWER, len(tokens)))
        )
        offsets = batch["offset_mapping"][row, tokens].tolist()
        spans.append((score, passage[offsets[first][0] : offsets[last][1]]))
    return spans


def read(question: str, passages: Sequence[str]) -> str:
    """Each passage votes for its likeliest span, with that span's probability."""
    votes: dict[str, float] = {}
    pairs = [(question, passage) for passage in passages]
    for probability, span in _cached(f"{READER} spans", pairs, _best_spans):
        votes[span.lower()] = votes.get(span.lower(), 0) + probability
    return max(votes, key=lambda span: votes[span], default="")
