"""What this installation has, and whether its GPU agrees with its CPU."""

import platform
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np

import gpuclust
from gpuclust.ops import gpu
from gpuclust.ops.host import thread_count
from gpuclust.ops.records import Method

_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "pandas", "array-api-compat", "numba-cuda")
_CUPY_PACKAGES = ("cupy-cuda13x", "cupy-cuda12x", "cupy")
_METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "hamming", "gower")
_TOLERANCES = {"float64": 1e-9, "float32": 1e-4}


class Comparison(NamedTuple):
    name: str
    error: float  # the largest relative difference
    ok: bool


def versions() -> dict[str, str | None]:
    """Of gpuclust and what it runs on; None where a package is not installed."""
    found: dict[str, str | None] = {
        "gpuclust": gpuclust.__version__,
        "python": platform.python_version(),
    }
    found |= {name: _version(name) for name in _PACKAGES}
    return found | {"cupy": next(filter(None, map(_version, _CUPY_PACKAGES)), None)}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def cpu_threads() -> int:
    return thread_count()


def gpus() -> list[str]:
    """A line about each GPU. Raises `GpuUnavailableError` to say why there is none."""
    return [f"cuda:{index}: {gpu.open_gpu(index).describe()}" for index in range(gpu.count_gpus())]


def compare_with_cpu(device: str) -> list[Comparison]:
    """Run each algorithm on a small table, on `device` and on the CPU."""
    table = np.random.default_rng(0).normal(size=(300, 5))
    comparisons = []
    for dtype, tolerance in _TOLERANCES.items():
        for name, compute in _jobs(table.astype(dtype)):
            result, expected = compute(device=device), compute(device="cpu")
            error = float(np.max(np.abs(result - expected) / np.maximum(np.abs(expected), 1e-3)))
            comparisons.append(Comparison(f"{name}, {dtype}", error, error <= tolerance))
    return comparisons


def _jobs(X: np.ndarray) -> Iterator[tuple[str, Callable[..., np.ndarray]]]:
    for metric in _METRICS:
        rows = np.round(X) if metric == "hamming" else X
        yield f"{metric} distances", partial(gpuclust.pairwise_distances, rows, metric=metric)
    yield "closest pair", lambda device: np.array(gpuclust.closest_pair(X, device=device))
    for method in Method:
        yield f"{method.name.lower()} linkage", partial(gpuclust.linkage, X, method.name.lower())
    no_matrix = partial(gpuclust.linkage, X[:100], "average", max_memory=10_000)
    yield "linkage without a matrix", no_matrix
    mixed = np.column_stack([X, X[:, 0] > 0]).astype(X.dtype)
    groups = np.arange(len(X)) % 3
    apart = (X + 8 * np.eye(X.shape[1])[groups]).astype(X.dtype)  # so that no silhouette is near 0
    mixture = partial(gpuclust.GaussianMixture, 3, init_params=groups, tol=0, max_iter=3)
    bisecting = gpuclust.DivisiveClustering(method="bisecting", random_state=0)
    for name, model, rows, result in (
        ("k-means", gpuclust.KMeans(4, init=X[:4]), X, "inertia_"),
        (
            "k-prototypes",
            gpuclust.KPrototypes(4, categorical=[5], init=mixed[:4]),
            mixed,
            "inertia_",
        ),
        ("k-medoids", gpuclust.KMedoids(4, init="build"), X, "inertia_"),
        ("DIANA", gpuclust.DivisiveClustering(), X[:40], "linkage_matrix_"),
        ("bisecting k-means", bisecting, apart[:40], "linkage_matrix_"),
        ("full Gaussian mixture", mixture(), X, "lower_bounds_"),
        ("diagonal Gaussian mixture", mixture(covariance_type="diag"), X, "lower_bounds_"),
    ):
        yield name, partial(_fitted, model, rows, result)
    yield "spectral clustering", partial(_spectrum, X.dtype)
    yield "silhouette", partial(gpuclust.metrics.silhouette_samples, apart, groups)


def _fitted(model: Any, X: np.ndarray, result: str, device: str) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning  # which `gpuclust info` need not wait for

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # EM is cut short
        return np.asarray(getattr(model.set_params(device=device).fit(X), result))


def _spectrum(dtype: np.dtype, device: str) -> np.ndarray:
    """Of a graph that is large and wide enough for Lanczos' method, which runs on the GPU."""
    X = np.random.default_rng(0).normal(size=(400, 16)).astype(dtype)
    return _fitted(gpuclust.SpectralClustering(3, random_state=0), X, "eigenvalues_", device)[:3]
