"""The data of the benchmarks."""

import os
from pathlib import Path

import numpy as np

_SPREADS = {"blobs": 4, "close blobs": 2, "one blob": 0}  # the standard deviation of the centres


def data_folder() -> Path:
    """Of the public data sets, whose licences keep them out of the repository."""
    beside_the_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    return Path(os.environ.get("GPUCLUST_DATA", beside_the_checkout)).resolve()


def table(kind: str, n: int, d: int, dtype: str = "float64", k: int = 20) -> np.ndarray:
    rng = np.random.default_rng(0)
    if kind in _SPREADS:  # k centres, and unit noise
        X = rng.normal(0, _SPREADS[kind], (k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    elif kind == "blobs in noise":  # a tenth of the rows are uniform in the blobs' box
        X = table("blobs", n, d, k=k)
        X[::10] = np.random.default_rng(1).uniform(X.min(axis=0), X.max(axis=0), X[::10].shape)
    elif kind == "uniform":
        X = rng.random((n, d))
    elif kind == "shells":  # at varied distances from one centre
        X = rng.normal(size=(n, d)) * rng.uniform(0.1, 3, (n, 1))
    elif kind == "equal":
        X = np.ones((n, d))
    elif kind == "chain":  # a line with growing gaps
        X = np.arange(n)[:, None] ** 1.5 * rng.random(d)
    elif kind == "squares":
        X = np.arange(n)[:, None] ** 2 * np.ones(d)
    else:
        raise ValueError(f"no data of the kind {kind!r}")
    return X.astype(dtype)
