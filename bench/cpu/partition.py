"""K-means beside the fastest of scikit-learn, faiss and SuperKMeans."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

import numpy as np
import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin

from bench.ceiling import share
from bench.embeddings import cache_file
from bench.measure import beside, measured, median_seconds
from bench.workloads import table
from gpuclust import KMeans
from gpuclust.ops.host import thread_count

Row = dict[str, Any]

_SHAPES = ((1_000_000, 32, 64), (200_000, 128, 256), (2_000_000, 4, 8))
_ITERATIONS = 20
_COST_MARGIN = 1.001
_GRID_GAP = 5  # standard deviations between neighbouring blobs


def rows(quick: bool) -> Iterator[Row]:
    shrink, repeats = (100, 1) if quick else (1, 3)
    for kind in ("close blobs", "uniform"):
        ratios = []
        for n, d, k in _SHAPES:
            row = _k_means(kind, table(kind, n // shrink, d, "float32", k), k, repeats)
            ratios.append(row["ratio"])
            yield row
        yield {"work": f"k-means, {kind}, geometric mean", "ratio": geometric_mean(ratios)}
    if cache_file("clinc150").exists() and not quick:
        yield _k_means("clinc150", np.load(cache_file("clinc150")), 150, repeats)
    for kind in ("blobs", "uniform"):
        yield _plus_plus(kind, *((5000, 128) if quick else (100_000, 4096)))
    yield _swaps(*((20, 2) if quick else (100, 10)))


def _k_means(kind: str, X: np.ndarray, k: int, repeats: int) -> Row:
    n, d = X.shape
    start = X[np.random.default_rng(1).choice(n, k, replace=False)]

    def ours(X: np.ndarray) -> KMeans:
        return KMeans(k, init=start, max_iter=_ITERATIONS, device="cpu").fit(X)

    def scikit_learn(algorithm: str, X: np.ndarray) -> np.ndarray:
        options = {"init": start, "n_init": 1, "max_iter": _ITERATIONS, "tol": 0}
        return sklearn.cluster.KMeans(k, algorithm=algorithm, **options).fit(X).cluster_centers_

    def by_faiss(X: np.ndarray) -> np.ndarray:
        import faiss

        whole = {"max_points_per_centroid": n, "min_points_per_centroid": 1}
        model = faiss.Kmeans(d, k, niter=_ITERATIONS, **whole)
        model.train(X, init_centroids=start)
        return np.asarray(model.centroids)

    def by_superkmeans(X: np.ndarray) -> np.ndarray:
        """It takes no start, so it draws its own rows."""
        from superkmeans import SuperKMeans

        whole = {"sampling_fraction": 1.0, "max_points_per_cluster": n, "early_termination": False}
        model = SuperKMeans(k, d, False, iters=_ITERATIONS, n_threads=thread_count(), **whole)
        return np.asarray(model.train(X))

    peers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        f"scikit-learn {name}": partial(scikit_learn, name) for name in ("lloyd", "elkan")
    }
    optional = {"faiss": by_faiss, "superkmeans": by_superkmeans}
    peers |= {name: call for name, call in optional.items() if find_spec(name)}
    for call in (ours, *peers.values()):
        call(X[: 4 * k])
    row, model = measured(partial(ours, X), repeats)
    theirs = {name: median_seconds(partial(call, X), repeats) for name, call in peers.items()}
    peer = min(theirs, key=lambda name: theirs[name][0])
    cost = _cost(X, model.cluster_centers_) / _cost(X, theirs["scikit-learn lloyd"][1])
    row = share(row, n * d * k * model.n_iter_, "float32")
    return beside(row, peer, theirs[peer][0]) | {
        "work": f"k-means, {kind}, {n:,} x {d} float32, k = {k}",
        "iterations": model.n_iter_,
        "times faster than scikit-learn": theirs["scikit-learn lloyd"][0] / row["seconds"],
        "cost over its": f"{cost:.5f}",  # lower where empty clusters are re-seeded better
        "agrees": bool(cost <= _COST_MARGIN),
    }


def _plus_plus(kind: str, n: int, k: int) -> Row:
    X = table(kind, n, 64, "float32")

    def fit(init: str, rows: np.ndarray = X, k: int = k) -> KMeans:
        return KMeans(k, init=init, n_init=1, max_iter=10, random_state=0, device="cpu").fit(rows)

    fit("k-means++", X[:5000], 128)
    row, model = measured(partial(fit, "k-means++"), 1)
    seconds, plain = median_seconds(partial(fit, "random"), 1)
    return beside(row, "our random start", seconds) | {
        "work": f"k-means++ and 10 iterations, {kind}, {n:,} x 64 float32, k = {k:,}",
        "cost over peer's": f"{model.inertia_ / plain.inertia_:.5f}",
        "agrees": bool(model.inertia_ <= _COST_MARGIN * plain.inertia_),
    }


def _swaps(rows_each: int, seeds: int) -> Row:
    """A fit finds all blobs if each is the nearest blob of some centre."""
    centres = _GRID_GAP * np.column_stack(divmod(np.arange(100), 10))
    X = np.random.default_rng(0).normal(centres.repeat(rows_each, axis=0))

    def successes(**options: Any) -> int:
        fits = (KMeans(100, random_state=s, device="cpu", **options).fit(X) for s in range(seeds))
        nearest = (pairwise_distances_argmin(fit.cluster_centers_, centres) for fit in fits)
        return sum(len(set(blobs)) == 100 for blobs in nearest)

    KMeans(2, swaps=1, device="cpu").fit(X)
    row, found = measured(partial(successes, swaps="auto"), 1)
    seconds, restarted = median_seconds(partial(successes, n_init=10), 1)
    return beside(row, "our 10 restarts", seconds) | {
        "work": f"k-means with swaps, 10 x 10 blobs, {len(X):,} rows, {seeds} seeds",
        "seeds that find all": found,
        "seeds on which the peer does": restarted,
        "agrees": found >= 0.9 * seeds,
    }


def _cost(X: np.ndarray, centres: np.ndarray) -> float:
    _, distances = sklearn.metrics.pairwise_distances_argmin_min(X, centres)
    return float(np.sum(distances.astype(np.float64) ** 2))
