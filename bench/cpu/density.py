"""HDBSCAN and DBSCAN beside their fastest peers. Each fit has a process of its own.

The rows of embeddings need `python -m bench.embeddings` first.
"""

import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from bench.embeddings import cache_file
from bench.measure import Row, beside, in_new_process, median_seconds, peak_mb
from bench.workloads import table

_SENTENCES = ("banking77", "clinc150")
_MIN_SAMPLES = 10
_MIN_CLUSTER_SIZE = 10
_BLOCK = 2048  # rows on a side of a product


class Fit(NamedTuple):
    kind: str
    n: int
    d: int
    eps: float | None = None  # None for HDBSCAN
    metric: str = "euclidean"
    min_samples: int = _MIN_SAMPLES

    def __str__(self) -> str:
        method = f"DBSCAN, eps {self.eps:g}" if self.eps else "HDBSCAN"
        return f"{method}, {self.metric}, {self.kind}, {self.n:,} x {self.d}"

    def table(self) -> np.ndarray:
        if "embeddings" not in self.kind:
            return table(self.kind, self.n, self.d)
        real = np.vstack([np.load(cache_file(name)) for name in _SENTENCES])
        X = np.resize(real, (self.n, self.d))
        copies = X[len(real) :]  # which become near duplicates of the real rows
        copies += np.random.default_rng(0).standard_normal(copies.shape, np.float32) / 60
        return X


def rows(quick: bool) -> Iterator[Row]:
    shrink = 200 if quick else 1
    fits = [
        (Fit("blobs in noise", 200_000 // shrink, 2), ["hdbscan_rs", "fast_plscan"]),
        (Fit("blobs in noise", 100_000 // shrink, 8), ["hdbscan_rs", "fast_plscan"]),
        (Fit("blobs in noise", 1_000_000 // shrink, 2, 0.05), ["sklearn"]),
        (Fit("blobs in noise", 100_000 // shrink, 8, 2.0), ["sklearn"]),
    ]
    if all(cache_file(name).exists() for name in _SENTENCES):
        duplicates = Fit("embeddings and noisy copies", 100_000 // shrink, 384, 0.1, "cosine", 1)
        fits.append((Fit("embeddings", 20_000 // shrink, 384), ["hdbscan_rs"]))
        fits.append((duplicates, ["numpy"]))
    for fit, peers in fits[:: 2 if quick else 1]:
        seconds, peak, ours = in_new_process(_measure, "gpuclust", fit, 3)
        row = {"work": str(fit), "seconds": seconds, "MB": round(peak)}
        for peer in filter(find_spec, peers):
            seconds, peak, theirs = in_new_process(_measure, peer, fit, 3)
            found = {"peer MB": round(peak), **_agreement(ours, theirs)}
            yield beside(row, "BLAS blocks" if peer == "numpy" else peer, seconds) | found


def _agreement(ours: Row, theirs: Row) -> Row:
    """By the weight of the tree, by the labels of the core rows, or else by all labels."""
    from sklearn.metrics import adjusted_rand_score

    if "weight" in theirs:
        error = abs(ours["weight"] / theirs["weight"] - 1)
        return {"weight error": error, "agrees": bool(error < 1e-6)}
    if "cores" in theirs:
        cores = theirs["cores"]
        same = np.array_equal(ours["labels"][cores], theirs["labels"][cores])
        return {"agrees": same and np.array_equal(ours["cores"], cores)}
    score = adjusted_rand_score(ours["labels"], theirs["labels"])
    # One tie can change which of two levels of a tree is selected, so that is no verdict.
    return {"ARI": score} | ({"agrees": bool(score > 0.999)} if "exact" in theirs else {})


def _measure(contender: str, fit: Fit, repeats: int) -> tuple[float, float, Row]:
    os.environ["RAYON_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", "0")
    X = fit.table()
    call = _CONTENDERS[contender]
    call(X[: 5000 if contender == "gpuclust" else 100], fit)  # loads or compiles the kernels
    seconds, result = median_seconds(lambda: call(X, fit), repeats)
    return seconds, peak_mb(), result


def _dbscan(kind: Any, X: np.ndarray, fit: Fit, **options: Any) -> Row:
    model = kind(fit.eps, min_samples=fit.min_samples, metric=fit.metric, **options).fit(X)
    return {"labels": model.labels_, "cores": model.core_sample_indices_}


def _ours(X: np.ndarray, fit: Fit) -> Row:
    import warnings

    from gpuclust import DBSCAN, HDBSCAN

    warnings.filterwarnings("ignore", "every row is noise")  # of the first few rows
    if fit.eps:
        return _dbscan(DBSCAN, X, fit, device="cpu")
    model = HDBSCAN(_MIN_CLUSTER_SIZE, fit.min_samples, device="cpu").fit(X)
    return {"labels": model.labels_, "weight": model.spanning_tree_[:, 2].sum()}


def _scikit_learn(X: np.ndarray, fit: Fit) -> Row:
    from sklearn.cluster import DBSCAN

    return _dbscan(DBSCAN, X, fit, n_jobs=int(os.environ.get("OMP_NUM_THREADS", -1)))


def _hdbscan_rs(X: np.ndarray, fit: Fit) -> Row:
    from hdbscan_rs import HDBSCAN

    model = HDBSCAN(_MIN_CLUSTER_SIZE, fit.min_samples)
    return {"labels": model.fit_predict(X.astype(np.float64, copy=False))}


def _plscan(X: np.ndarray, fit: Fit) -> Row:
    """It does not count a row among its own neighbours."""
    from fast_plscan import PLSCAN

    model = PLSCAN(min_samples=fit.min_samples - 1).fit(X)
    return {"weight": model._minimum_spanning_tree.distance.sum(dtype=np.float64)}


def _blas_blocks(X: np.ndarray, fit: Fit) -> Row:
    """The upper triangle of the float32 product of unit rows, and then connected components."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    assert fit.eps
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    pairs = []
    for top in range(0, len(X), _BLOCK):
        for side in range(top, len(X), _BLOCK):
            block = X[top : top + _BLOCK] @ X[side : side + _BLOCK].T
            i, j = np.divmod(np.flatnonzero(block >= 1 - fit.eps), block.shape[1])
            pairs.append(np.stack([top + i, side + j]))
    first, second = np.hstack(pairs)
    graph = coo_array((np.ones(len(first), bool), (first, second)), (len(X), len(X)))
    return {"labels": connected_components(graph, directed=False)[1], "exact": True}


_CONTENDERS: dict[str, Callable[[np.ndarray, Fit], Row]] = {
    "gpuclust": _ours,
    "sklearn": _scikit_learn,
    "hdbscan_rs": _hdbscan_rs,
    "fast_plscan": _plscan,
    "numpy": _blas_blocks,
}
