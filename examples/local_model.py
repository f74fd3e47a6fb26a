"""all-MiniLM-L6-v2 on the CPU. The first run downloads it (90 MB) from huggingface.co."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)


def embed(texts: list[str]) -> list[list[float]]:
    """The mean of each text's token vectors. The database scales it to length 1."""
    vectors = []
    for encoding in tokenizer.encode_batch(texts):
        ids = np.array([encoding.ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vectors.append(model.run(None, inputs)[0][0].mean(axis=0).tolist())
    return vectors
