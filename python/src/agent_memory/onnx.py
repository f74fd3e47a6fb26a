"""A ready embedding model that runs on the CPU. It needs the extra `local`."""

import sys
import threading
from importlib.util import find_spec
from typing import Any

from agent_memory.errors import Error

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DIMENSIONS = 384

# The same weights, exported to ONNX.
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# The model was trained on texts up to this length.
_MAX_TOKENS = 256
_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


def installed() -> bool:
    return all(find_spec(package) for package in _PACKAGES)


class LocalEmbedder:
    """all-MiniLM-L6-v2, for English. Its first use on a machine downloads it (90 MB)."""

    model = MODEL
    dimensions = DIMENSIONS

    def __init__(self) -> None:
        if not installed():
            hint = "Run pip install 'agent-memory-pg[local]'."
            raise Error("the local embedding model is not installed", hint)
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def __call__(self, texts: list[str]) -> list[list[float]]:
        """The mean of each text's token vectors. The database scales it to length 1."""
        import numpy as np

        with self._lock:
            tokenizer, session = self._loaded = self._loaded or _load()
        vectors = []
        # One at a time: on a CPU, padding a batch costs more than batching saves.
        for text in texts:
            ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0).tolist())
        return vectors


def _load() -> tuple[Any, Any]:
    import onnxruntime  # type: ignore[import-untyped]
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(_file("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Idle threads would otherwise spin, and take the cores that PostgreSQL needs next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    weights = _file("onnx/model.onnx")
    return tokenizer, onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


def _file(name: str) -> str:
    """Its path. Only a file that is not cached needs the network, and shows a progress bar."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(_REPOSITORY, name), str):
        return cached
    print(f"Downloading {name} of {_REPOSITORY}, once", file=sys.stderr)
    try:
        return hf_hub_download(_REPOSITORY, name)
    except Exception as error:
        raise Error(
            f"cannot download {name} of {_REPOSITORY}: {error}",
            "Check that huggingface.co can be reached, or copy its cache to HF_HOME.",
        ) from error
