"""Plain EM beside scikit-learn, daal4py and StepMix, from the same start; a large fit's memory."""

import tracemalloc
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin

from bench.ceiling import share
from bench.measure import beside, measured, median_seconds
from gpuclust import BayesianGaussianMixture, GaussianMixture, LatentClassMixture
from gpuclust.ops.host import thread_count

Row = dict[str, Any]

ITERATIONS = 20
# The covariance type, the spread of the centres under unit noise, n, d and k.
_GAUSSIANS = (
    ("full", 4, 200_000, 16, 16),
    ("diag", 4, 200_000, 16, 16),
    ("full", 4, 50_000, 128, 8),
    ("full", 0.3, 200_000, 16, 16),
    ("full", 0.1, 50_000, 128, 8),
)


def rows(quick: bool) -> Iterator[Row]:
    shrink, repeats = (50, 1) if quick else (1, 3)
    for kind, spread, n, d, k in _GAUSSIANS:
        yield from _gaussians(kind, spread, n // shrink, d, k, repeats)
    for n, d, k in (200_000, 16, 16), (1_000_000, 1, 10):
        yield _variational(n // shrink, d, k, repeats)
    yield _latent_classes(100_000 // shrink, 10, 5, 8, repeats)
    yield _memory(5_000_000 // shrink**2, 16, 64)


def blobs(n: int, d: int, k: int, spread: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.normal(0, spread, (k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def plain_em(X: np.ndarray, k: int, kind: str) -> dict[str, Any]:
    """The arguments of both libraries: random rows as means, and unit covariances."""
    n, d = X.shape
    unit = np.eye(d, dtype=X.dtype) if kind == "full" else np.ones(d, X.dtype)
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k, X.dtype),
        "means_init": X[np.random.default_rng(1).choice(n, k, replace=False)],
        "precisions_init": np.array([unit] * k),
        "init_params": "random_from_data",  # the cheapest, should a library make an unused start
        "reg_covar": 1e-6,
        "max_iter": ITERATIONS,
        "tol": 0,
    }


def timed_fit(model: Any, X: Any, repeats: int) -> Row:
    """After a warm-up on a few rows, which loads or compiles the kernels."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X[: min(4000, X.shape[0]), :])
        return measured(lambda: model.fit(X), repeats)[0]


def _gaussians(kind: str, spread: float, n: int, d: int, k: int, repeats: int) -> Iterator[Row]:
    X = blobs(n, d, k, spread)
    ours = GaussianMixture(**plain_em(X, k, kind), accelerate=False, device="cpu")
    peer = sklearn.mixture.GaussianMixture(**plain_em(X, k, kind))
    textbook = ITERATIONS * n * k * d * (d + 1 if kind == "full" else 4)
    row = share(timed_fit(ours, X, repeats), textbook)
    row["work"] = f"EM, {kind}, {n:,} x {d}, k = {k}, {'apart' if spread > 1 else 'overlapping'}"
    yield beside(row, "scikit-learn", timed_fit(peer, X, 1)["seconds"]) | _agreement(ours, peer)
    if kind == "full" and find_spec("daal4py"):
        yield _beside_daal(row, ours, X, repeats)


def _beside_daal(row: Row, ours: GaussianMixture, X: np.ndarray, repeats: int) -> Row:
    """It adds nothing to the diagonals, so the means agree only to a few digits."""
    import daal4py

    daal4py.daalinit(thread_count())
    k, d = ours.means_.shape
    start = ours.weights_init[None], ours.means_init, [np.eye(d)] * k
    peer = daal4py.em_gmm(k, maxIterations=ITERATIONS, accuracyThreshold=1e-300)
    seconds, result = median_seconds(lambda: peer.compute(X, *start), repeats)
    error = np.abs(result.means - ours.means_).max()
    agrees = error < 1e-2 and result.nIterations.item() == ours.n_iter_
    return beside(row, "daal4py", seconds) | {"parameter error": error, "agrees": bool(agrees)}


def _variational(n: int, d: int, k: int, repeats: int) -> Row:
    """Both start from the rows nearest to k random ones."""
    X = blobs(n, d, k, 4)
    labels = pairwise_distances_argmin(X, plain_em(X, k, "full")["means_init"])

    class FromLabels(sklearn.mixture.BayesianGaussianMixture):
        def _initialize_parameters(self, X: np.ndarray, random_state: Any, xp: Any = None) -> None:
            self._initialize(X, np.eye(k)[labels[: len(X)]])

    class Ours(BayesianGaussianMixture):
        def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
            self.init_params = labels[: len(X)]  # the warm-up has fewer rows
            return super().fit(X)

    options: Row = {"n_components": k, "reg_covar": 1e-6, "max_iter": ITERATIONS, "tol": 0}
    ours = Ours(**options, accelerate=False, device="cpu")
    peer = FromLabels(**options)
    row = beside(timed_fit(ours, X, repeats), "scikit-learn", timed_fit(peer, X, 1)["seconds"])
    work = f"Bayesian mixture, full, {n:,} x {d}, k = {k}"
    return row | {"work": work} | _agreement(ours, peer)


def _agreement(ours: Any, peer: Any) -> Row:
    error = max(
        np.abs(getattr(ours, name) - getattr(peer, name)).max()
        for name in ("weights_", "means_", "covariances_")
    )
    return {"parameter error": error, "agrees": bool(error < 1e-5 and ours.n_iter_ == peer.n_iter_)}


def _latent_classes(n: int, d: int, levels: int, k: int, repeats: int) -> Row:
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(levels), (k, d))[rng.integers(k, size=n)]
    X = (rng.random((n, d, 1)) > chances.cumsum(axis=2)[:, :, :-1]).sum(axis=2)
    options: Row = {"n_components": k, "n_init": 1, "init_params": "random", "random_state": 0}
    ours = LatentClassMixture(
        **options, categorical="all", max_iter=ITERATIONS, tol=0, accelerate=False, device="cpu"
    )
    row = timed_fit(ours, X, repeats)
    row["work"] = f"EM, latent class, {n:,} x {d}, {levels} levels, k = {k}"
    if find_spec("stepmix") is None:
        return row | {"peer": "none; pip install stepmix"}
    from stepmix import StepMix

    first = LatentClassMixture(**ours.get_params() | {"max_iter": 0}).fit(X)

    class FromOurStart(StepMix):
        def _initialize_parameters(self, X: np.ndarray, random_state: Any) -> None:
            super()._initialize_parameters(X, random_state)
            self.weights_ = first.weights_.copy()
            self._mm.parameters["pis"] = np.hstack([*first.probabilities_.values()])

    quiet = {"progress_bar": 0, "verbose": 0}
    peer = FromOurStart(
        **options, **quiet, measurement="categorical", max_iter=ITERATIONS, abs_tol=0, rel_tol=0
    )
    row = beside(row, "StepMix", timed_fit(peer, X, repeats)["seconds"])
    error = np.abs(ours.predict_proba(X) - peer.predict_proba(X)).max()
    return row | {
        "probability error": error,
        "agrees": bool(error < 1e-6),
    }


def _memory(n: int, d: int, k: int) -> Row:
    """Of a fit with its k-means start. NumPy and Numba both report their arrays to tracemalloc."""
    X = blobs(n, d, k, 4)
    model = GaussianMixture(k, max_iter=5, random_state=0, device="cpu")  # reaches SQUAREM
    tracemalloc.start()
    seconds = timed_fit(model, X, 1)["seconds"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {
        "work": f"Gaussian mixture from k-means, {n:,} x {d}, k = {k}",
        "seconds": seconds,
        "passes": model.n_iter_,
        "data MB": X.nbytes / 1e6,
        "MB": f"+{peak / 1e6:,.0f}",
    }
