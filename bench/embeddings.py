"""Real sentence embeddings, mean-pooled and of unit length."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tqdm import tqdm

from bench.bert import Bert
from bench.cache import cached_array

MODEL = "Xenova/all-MiniLM-L6-v2"
# Its vectors lie in a narrow cone, and it is told whether a text asks or answers.
SECOND_MODEL = "intfloat/e5-small-v2"
QUESTION_PREFIX = {MODEL: "", SECOND_MODEL: "query: "}
MEMORY_PREFIX = {MODEL: "", SECOND_MODEL: "passage: "}
DIMENSIONS = 384
MAX_TOKENS = 256
BATCH = 32
# Texts to a cache file: an interrupted run loses at most this many.
CHUNK = 4096

Vectors = NDArray[np.float32]


@cache
def _tokenizer(model: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    return tokenizer


@cache
def _network(model: str) -> Callable[[NDArray[np.int64], NDArray[np.int64]], Vectors]:
    """From token ids and their mask to a vector for each token."""
    if model != MODEL:
        return Bert(model)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"), options)
    return lambda ids, mask: session.run(
        None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )[0]


def _embed_batch(texts: list[str], model: str) -> Vectors:
    encodings = _tokenizer(model).encode_batch(texts)
    ids = np.array([each.ids for each in encodings], dtype=np.int64)
    mask = np.array([each.attention_mask for each in encodings], dtype=np.int64)
    return unit((_network(model)(ids, mask) * mask[:, :, None]).sum(axis=1))


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Scale each row to length 1, so that a dot product is a cosine."""
    scaled: Vectors = (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)
    return scaled


def embed_uncached(texts: Sequence[str], model: str = MODEL) -> Vectors:
    """One row a text, straight from the model."""
    vectors = np.empty((len(texts), DIMENSIONS), dtype=np.float32)
    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts])
    for start in range(0, len(texts), BATCH):
        rows = order[start : start + BATCH]
        vectors[rows] = _embed_batch([texts[row] for row in rows], model)
    return vectors


def embed(texts: Sequence[str], label: str = "texts", model: str = MODEL) -> Vectors:
    """One row a text. The same list of texts is embedded only once on a machine."""
    vectors = np.empty((len(texts), DIMENSIONS), dtype=np.float32)
    with tqdm(total=len(texts), desc=f"embedding {label}", delay=1, leave=False) as progress:
        for start in range(0, len(texts), CHUNK):
            chunk = list(texts[start : start + CHUNK])
            digest = hashlib.sha256(json.dumps([model, MAX_TOKENS, chunk]).encode()).hexdigest()
            vectors[start : start + CHUNK] = cached_array(
                f"embeddings/{digest[:32]}", partial(embed_uncached, chunk, model)
            )
            progress.update(len(chunk))
    return vectors


def embed_memories(texts: Sequence[str], model: str = MODEL) -> Vectors:
    return embed([MEMORY_PREFIX[model] + text for text in texts], "memories", model)


def embed_questions(texts: Sequence[str], model: str = MODEL) -> Vectors:
    return embed([QUESTION_PREFIX[model] + text for text in texts], "questions", model)
