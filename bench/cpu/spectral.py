"""Spectral clustering beside the fastest of scikit-learn's solvers, on 10 neighbours each."""

import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score

from bench.labelled import labelled_blobs
from bench.measure import beside, measured, median_seconds
from gpuclust.ops.host import thread_count
from gpuclust.spectral.estimator import SpectralClustering

_K = 8


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    """Separate blobs are the graph's components, which spares us most of the eigenvectors."""
    shrink, repeats = (20, 1) if quick else (1, 3)
    for n, d in (20_000, 16), (100_000, 2):
        for kind in "separate", "touching":
            yield _compare(kind, n // shrink, d, repeats)


def _compare(kind: str, n: int, d: int, repeats: int) -> dict[str, Any]:
    X, truth = labelled_blobs(kind, n, d, _K)
    ours = SpectralClustering(_K, n_neighbors=10, random_state=0, device="cpu")
    ours.fit(labelled_blobs(kind, 3000, d, _K)[0])  # loads or compiles the kernels
    row, labels = measured(partial(ours.fit_predict, X), repeats)
    default = SpectralClustering(_K, random_state=0, device="cpu")
    default_seconds, default_labels = median_seconds(partial(default.fit_predict, X), repeats)
    # ARPACK factorises the graph, which takes minutes with many columns.
    solvers = ["lobpcg"] + ["arpack"] * (d <= 3) + ["amg"] * bool(find_spec("pyamg"))
    peers = {solver: _peer(solver, X) for solver in solvers}
    fastest = min(peers, key=lambda solver: peers[solver][0])
    ari, peer_ari = (adjusted_rand_score(truth, found) for found in (labels, peers[fastest][1]))
    default_ari = adjusted_rand_score(truth, default_labels)
    return beside(row, f"scikit-learn {fastest}", peers[fastest][0]) | {
        "work": f"spectral, {kind} blobs, {n:,} x {d}, k = {_K}",
        "ARI": f"{ari:.4f}",
        "peer ARI": f"{peer_ari:.4f}",
        "default graph's seconds": default_seconds,
        "its ARI": f"{default_ari:.4f}",
        "agrees": min(ari, default_ari) >= peer_ari - 0.01,
    }


def _peer(solver: str, X: np.ndarray) -> tuple[float, np.ndarray]:
    model = sklearn.cluster.SpectralClustering(
        _K, affinity="nearest_neighbors", eigen_solver=solver, n_jobs=thread_count(), random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about components, and solvers that stop short
        model.fit(X[:500])
        return median_seconds(partial(model.fit_predict, X), 1)
