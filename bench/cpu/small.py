"""200 rows, where the overhead of a call rules."""

import warnings
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.metrics
import sklearn.mixture

import gpuclust
from bench.measure import Row, beside, median_seconds
from bench.workloads import table


def rows(quick: bool) -> Iterator[Row]:
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    X = table("blobs", 200, 16, k=4)
    repeats = 1 if quick else 31
    compare = partial(_compare, repeats)
    peer: Any = import_module(
        "fastcluster" if find_spec("fastcluster") else "scipy.cluster.hierarchy"
    )
    for method in ("ward", "average", "single"):
        calls = (partial(module.linkage, X, method) for module in (gpuclust, peer))
        yield compare(method, peer.__name__, np.allclose, *calls)

    def same(a: np.ndarray, b: np.ndarray) -> bool:
        return bool(sklearn.metrics.adjusted_rand_score(a, b) == 1)

    graph = {"affinity": "nearest_neighbors"}
    for name, ours, theirs in (
        ("k-means", gpuclust.KMeans, sklearn.cluster.KMeans),
        ("Gaussian mixture", gpuclust.GaussianMixture, sklearn.mixture.GaussianMixture),
        (
            "spectral",
            gpuclust.SpectralClustering,
            partial(sklearn.cluster.SpectralClustering, **graph),
        ),
    ):
        fits = (partial(kind(4, random_state=0).fit_predict, X) for kind in (ours, theirs))
        yield compare(name, "scikit-learn", same, *fits)
    labels = np.arange(len(X)) % 4
    scores = (partial(m.silhouette_score, X, labels) for m in (gpuclust.metrics, sklearn.metrics))
    yield compare("silhouette", "scikit-learn", np.allclose, *scores)


def _compare(repeats: int, name: str, peer: str, same: Any, *calls: Any) -> Row:
    agrees = same(*(call() for call in calls))  # which also loads the kernels
    ours, theirs = (median_seconds(call, repeats)[0] for call in calls)
    row = beside({"work": f"{name}, 200 x 16", "seconds": ours}, peer, theirs)
    return row | {"agrees": agrees}
