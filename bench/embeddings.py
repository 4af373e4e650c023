"""Sentence embeddings of the public sets of texts, made once and kept in a cache.

python -m bench.embeddings    # needs: pip install ".[embed]"
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from bench.workloads import data_folder
from gpuclust.table.topics.pretrained import USUAL_MODEL, open_model

FILES = {
    "banking77": "text/banking77.csv.gz",
    "clinc150": "text/clinc150.csv.gz",
    "reuters_r8": "classic/reuters_r8.csv.gz",
}


def cache_file(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuclust-bench")
    return Path(os.environ.get("GPUCLUST_EMBEDDINGS", cache), f"{name}.npy")


def read_sentences(name: str) -> pd.DataFrame:
    """The columns `text` and `label`."""
    frame = pd.read_csv(data_folder() / FILES[name], keep_default_na=False)
    return frame.rename(columns={"intent": "label", "topic": "label"})


def main() -> None:
    for name in FILES:
        path = cache_file(name)
        if not path.exists():
            texts = read_sentences(name)["text"].tolist()
            vectors = open_model(USUAL_MODEL, "auto").embed(texts, "auto", verbose=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, vectors)
        print(path)


if __name__ == "__main__":
    main()
