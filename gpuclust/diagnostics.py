"""What this installation has, and whether its GPU agrees with its CPU."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from typing import NamedTuple

import numpy as np

import gpuclust
from gpuclust.ops import gpu
from gpuclust.ops.host import thread_count
from gpuclust.ops.records import Method

_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "pandas", "array-api-compat", "numba-cuda")
_CUPY_PACKAGES = ("cupy-cuda13x", "cupy-cuda12x", "cupy")
_METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "hamming")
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
