"""Scores the consistency graph with a natural language inference model. Needs the `nli` extra."""

import importlib
from collections.abc import Sequence

from agent_memory.errors import Error

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_MAX_TOKENS = 512


class Contradiction:
    """A pair scorer for `Audit.score_pairs`: the probability that two texts contradict each other.

    `model` is a name on the Hugging Face hub, or a folder.
    """

    def __init__(self, model: str = DEFAULT_MODEL, *, batch_size: int = 8) -> None:
        try:
            importlib.import_module("torch")
            transformers = importlib.import_module("transformers")
        except ModuleNotFoundError as error:
            raise Error(
                f"the NLI model needs {error.name}", "Run pip install 'agent-memory-pg[nli]'."
            ) from None
        self._classify = transformers.pipeline(
            "text-classification",
            model=model,
            top_k=None,
            truncation=True,
            max_length=_MAX_TOKENS,
            batch_size=batch_size,
        )
        labels = list(self._classify.model.config.id2label.values())
        if "contradiction" not in map(str.lower, labels):
            raise Error(
                f"model {model} has no label for contradiction, only {', '.join(labels)}",
                "Choose a model trained for natural language inference.",
            )

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        # Pairs of like length share a batch, so that little of it is padding.
        ordered = sorted(set(pairs), key=lambda pair: (sum(map(len, pair)), pair))
        results = self._classify([{"text": one, "text_pair": other} for one, other in ordered])
        scores = {
            pair: label["score"]
            for pair, labels in zip(ordered, results, strict=True)
            for label in labels
            if label["label"].lower() == "contradiction"
        }
        return [scores[pair] for pair in pairs]
