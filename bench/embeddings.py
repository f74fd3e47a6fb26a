"""Real sentence embeddings: all-MiniLM-L6-v2, mean-pooled and of unit length."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tqdm import tqdm

from bench.cache import cached_array

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
MAX_TOKENS = 256
BATCH = 32
# Texts to a cache file: an interrupted run loses at most this many.
CHUNK = 4096

Vectors = NDArray[np.float32]


@cache
def _model() -> tuple[Tokenizer, onnxruntime.InferenceSession]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    weights = hf_hub_download(MODEL, "onnx/model.onnx")
    return tokenizer, onnxruntime.InferenceSession(weights, options)


def _embed_batch(texts: list[str]) -> Vectors:
    tokenizer, session = _model()
    encodings = tokenizer.encode_batch(texts)
    ids = np.array([each.ids for each in encodings], dtype=np.int64)
    mask = np.array([each.attention_mask for each in encodings], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    return unit((session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1))


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Scale each row to length 1, so that a dot product is a cosine."""
    scaled: Vectors = (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)
    return scaled


def embed_uncached(texts: Sequence[str]) -> Vectors:
    """One row a text, straight from the model."""
    vectors = np.empty((len(texts), DIMENSIONS), dtype=np.float32)
    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts])
    for start in range(0, len(texts), BATCH):
        rows = order[start : start + BATCH]
        vectors[rows] = _embed_batch([texts[row] for row in rows])
    return vectors


def embed(texts: Sequence[str], label: str = "texts") -> Vectors:
    """One row a text. The same list of texts is embedded only once on a machine."""
    vectors = np.empty((len(texts), DIMENSIONS), dtype=np.float32)
    with tqdm(total=len(texts), desc=f"embedding {label}", delay=1, leave=False) as progress:
        for start in range(0, len(texts), CHUNK):
            chunk = list(texts[start : start + CHUNK])
            digest = hashlib.sha256(json.dumps([MODEL, MAX_TOKENS, chunk]).encode()).hexdigest()
            vectors[start : start + CHUNK] = cached_array(
                f"embeddings/{digest[:32]}", partial(embed_uncached, chunk)
            )
            progress.update(len(chunk))
    return vectors
