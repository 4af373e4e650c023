"""The data of the benchmarks, and the calls that are compared on it."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np


def table(kind: str, n: int, d: int, dtype: str = "float64", k: int = 20) -> np.ndarray:
    rng = np.random.default_rng(0)
    if kind == "blobs":  # k centres with standard deviation 4, and unit noise
        X = rng.normal(0, 4, (k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    elif kind == "uniform":
        X = rng.random((n, d))
    elif kind == "equal":
        X = np.ones((n, d))
    elif kind == "chain":  # a line with growing gaps
        X = np.arange(n)[:, None] ** 1.5 * rng.random(d)
    else:
        raise ValueError(f"no data of the kind {kind!r}")
    return X.astype(dtype)


def peers(method: str) -> list[str]:
    """The peers of a linkage: fastcluster's two entry points, or SciPy where it is missing."""
    if find_spec("fastcluster") is None:
        return ["scipy.linkage"]
    vector = method in ("single", "ward", "centroid", "median")
    return ["fastcluster.linkage", *["fastcluster.linkage_vector"] * vector]


def linkage_of(
    contender: str, method: str, max_memory: float | None
) -> Callable[[np.ndarray], np.ndarray]:
    """Imports the one library only, so that a process's memory is that library's."""
    if contender == "gpuclust":
        import gpuclust

        return partial(gpuclust.linkage, method=method, max_memory=max_memory, device="cpu")
    if contender == "scipy.linkage":
        from scipy.cluster.hierarchy import linkage

        return partial(linkage, method=method)
    import fastcluster

    return partial(getattr(fastcluster, contender.removeprefix("fastcluster.")), method=method)


def height_error(tree: np.ndarray, expected: np.ndarray) -> float:
    """The largest relative difference between the sorted heights of two trees."""
    ours, theirs = np.sort(tree[:, 2]), np.sort(expected[:, 2])
    return float(np.max(np.abs(ours - theirs) / np.maximum(theirs, np.finfo(float).tiny)))
