"""Sentence embeddings of the public sets of texts, made once and kept in a cache.

python -m bench.embeddings    # needs: pip install onnxruntime "tokenizers>=1" huggingface_hub
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from bench.workloads import data_folder

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, exported to ONNX
FILES = {
    "banking77": "text/banking77.csv.gz",
    "clinc150": "text/clinc150.csv.gz",
    "reuters_r8": "classic/reuters_r8.csv.gz",
}
_BATCH = 16
_LONGEST = 256  # tokens, as in the model's own pipeline


def cache_file(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuclust-bench")
    return Path(os.environ.get("GPUCLUST_EMBEDDINGS", cache), f"{name}.npy")


def read_sentences(name: str) -> pd.DataFrame:
    """The columns `text` and `label`."""
    frame = pd.read_csv(data_folder() / FILES[name], keep_default_na=False)
    return frame.rename(columns={"intent": "label", "topic": "label"})


def embed(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors, as a unit row of float32."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = Padding()
    tokenizer.truncation = Truncation(max_length=_LONGEST)
    encode = tokenizer.compile().encode_batch
    options = SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    lengths = [len(encode([text])[0].ids) for text in texts]
    by_length = np.argsort(lengths, kind="stable")  # for little padding
    sums = []
    for start in range(0, len(texts), _BATCH):
        batch = encode([texts[i] for i in by_length[start : start + _BATCH]])
        ids = np.array([each.ids for each in batch])
        mask = np.array([each.attention_mask for each in batch])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = session.run(None, inputs)[0]  # (batch, tokens, 384)
        sums.append((tokens * mask[:, :, None]).sum(axis=1))
    vectors = np.concatenate(sums)[np.argsort(by_length)]
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def main() -> None:
    for name in FILES:
        path = cache_file(name)
        if not path.exists():
            vectors = embed(read_sentences(name)["text"].tolist())
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, vectors)
        print(path)


if __name__ == "__main__":
    main()
