"""Scores of a clustering beside scikit-learn's and SciPy's."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sklearn.metrics
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import pdist

from bench.ceiling import share
from bench.measure import beside, measured, median_seconds
from bench.workloads import table
from gpuclust import KMeans, linkage, metrics

_K = 20
_D = 16


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    n, repeats = (1000, 1) if quick else (20_000, 3)
    for dtype in "float64", "float32":
        row = _beside_sklearn("silhouette", n, dtype, repeats)
        yield share(row, n * n / 2 * _D, dtype)
    yield _beside_sklearn("calinski_harabasz", 50 * n, "float64", repeats)
    yield _beside_sklearn("davies_bouldin", 50 * n, "float64", repeats)

    X = table("blobs", n // 2, _D)
    Z = linkage(X, "ward", device="cpu")
    yield _compare(
        f"cophenetic correlation, {len(X):,} x {_D}",
        lambda: metrics.cophenetic_correlation(Z, X, device="cpu"),
        "scipy pdist + cophenet",
        lambda: cophenet(Z, pdist(X))[0],
        repeats,
    )


def _beside_sklearn(score: str, n: int, dtype: str, repeats: int) -> dict[str, Any]:
    X = table("blobs", n, _D, dtype)
    labels = KMeans(_K, max_iter=5, random_state=0, device="cpu").fit(X).labels_
    ours, theirs = (getattr(module, f"{score}_score") for module in (metrics, sklearn.metrics))
    ours(X[:1000], labels[:1000], device="cpu")  # loads or compiles the kernels
    return _compare(
        f"{score}, {n:,} x {_D} {dtype}, k = {_K}",
        lambda: ours(X, labels, device="cpu"),
        "scikit-learn",
        lambda: theirs(X, labels),
        repeats,
    )


def _compare(
    work: str, ours: Callable[[], float], peer: str, theirs: Callable[[], float], repeats: int
) -> dict[str, Any]:
    row, found = measured(ours, repeats)
    peer_seconds, expected = median_seconds(theirs, repeats)
    return beside(row, peer, peer_seconds) | {
        "work": work,
        "agrees": bool(np.isclose(found, expected, rtol=1e-6)),
    }
