"""A BERT encoder in numpy, so that a model without an ONNX file needs no PyTorch."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

Array = NDArray[np.float32]


def _gelu(x: Array) -> Array:
    """By the usual approximation with tanh, since numpy has no erf."""
    result: Array = 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
    return result


class Bert:
    def __init__(self, model: str) -> None:
        self._config = json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())
        self._weights: dict[str, Array] = load_file(hf_hub_download(model, "model.safetensors"))

    def _dense(self, name: str, x: Array) -> Array:
        flat = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        return (flat + self._weights[f"{name}.bias"]).reshape(*x.shape[:-1], -1)

    def _norm(self, name: str, x: Array) -> Array:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        spread = np.sqrt(x.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        result: Array = (x - x.mean(axis=-1, keepdims=True)) / spread * weight + bias
        return result

    def _attend(self, name: str, x: Array, padding: Array) -> Array:
        by_head = (*x.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._dense(f"{name}.{part}", x).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5 + padding
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed: Array = shares @ value / shares.sum(axis=-1, keepdims=True)
        return mixed.swapaxes(1, 2).reshape(x.shape)

    def __call__(self, ids: NDArray[np.int64], mask: NDArray[np.int64]) -> Array:
        word, position, kind = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        x = self._norm("embeddings", word[ids] + position[: ids.shape[1]] + kind[0])
        padding = np.where(mask, 0, -np.inf).astype(np.float32)[:, None, None, :]
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            mixed = self._attend(f"{layer}.attention.self", x, padding)
            x += self._dense(f"{layer}.attention.output.dense", mixed)
            x = self._norm(f"{layer}.attention.output", x)
            x += self._dense(
                f"{layer}.output.dense", _gelu(self._dense(f"{layer}.intermediate.dense", x))
            )
            x = self._norm(f"{layer}.output", x)
        return x
