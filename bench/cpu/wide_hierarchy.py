"""Linkage of real sentence embeddings, beside a BLAS product and then fastcluster."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy.spatial.distance import squareform

import gpuclust
from bench.embeddings import cache_file
from bench.measure import Row, beside, median_seconds
from bench.trees import height_error
from bench.workloads import table

_PEER = "fastcluster" if find_spec("fastcluster") else "scipy.cluster.hierarchy"


def rows(quick: bool) -> Iterator[Row]:
    """The embeddings need `python -m bench.embeddings` first."""
    n = 600 if quick else 20_000
    files = [cache_file(name) for name in ("clinc150", "banking77")]
    if all(file.exists() for file in files):
        real = np.vstack([np.load(file) for file in files])[:n]
        yield _compare("embeddings", real, "ward", "euclidean")
        yield _compare("embeddings", real, "average", "cosine")
    yield _compare("blobs", table("blobs", n, 384, "float32"), "ward", "euclidean")


def _compare(kind: str, X: np.ndarray, method: str, metric: str) -> Row:
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    gpuclust.linkage(X[:5000], method, metric)  # loads the kernels
    seconds, tree = median_seconds(partial(gpuclust.linkage, X, method, metric), 3)
    theirs, expected = median_seconds(partial(_by_a_product, X, method), 1)
    work = f"{method} of {metric}, {kind}, {len(X):,} x 384 float32"
    row = beside({"work": work, "seconds": seconds}, f"BLAS and {_PEER}", theirs)
    upper = slice(len(X) // 2, None)  # the product has too few digits for near duplicates
    return row | {"agrees": height_error(tree[upper], expected[upper]) <= 1e-2}


def _by_a_product(X: np.ndarray, method: str) -> np.ndarray:
    distances = squareform(X @ X.T, checks=False)
    np.maximum(np.subtract(1, distances, out=distances), 0, out=distances)
    if method == "ward":
        np.sqrt(np.multiply(2, distances, out=distances), out=distances)
    return np.asarray(import_module(_PEER).linkage(distances, method))
