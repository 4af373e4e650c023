"""Scores from the Euclidean scatter within and between clusters, in time linear in the rows."""

from typing import Any

import numpy as np

from gpuclust.data.arrays import as_source
from gpuclust.data.memory import require_gpu_memory
from gpuclust.distances.scaling import safe_scale
from gpuclust.metrics.labels import as_codes, require_labels
from gpuclust.ops.choice import back_end
from gpuclust.ops.portable.scores import Scatter

_BYTES_PER_CENTRE_CELL = 32  # an anchor and an offset in float64, and a copy of both


def within_cluster_score(X: Any, labels: Any, *, device: str = "auto") -> float:
    """The sum of the squared distances from the rows to the means of their clusters.

    This is the cost that k-means lowers. It tends to fall as clusters are added.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    labels : array-like of shape (n,), of any type
    device : {"auto", "cpu", "cuda", "cuda:N"}

    Examples
    --------
    >>> within_cluster_score([[0], [2], [10], [14]], [0, 0, 1, 1])
    10.0
    """
    scatter, _, scale = _scatter(X, labels, device)
    return float(scatter.squares.sum()) / scale / scale


def between_cluster_score(X: Any, labels: Any, *, device: str = "auto") -> float:
    """The sum, over all i and all j, of the squared distance between the means of clusters i and j.

    So each pair counts twice, and the sizes of the clusters do not count. Higher is better.

    Parameters
    ----------
    X, labels, device
        As for `within_cluster_score`.

    Examples
    --------
    >>> between_cluster_score([[0], [2], [10], [14]], [0, 0, 1, 1])
    242.0
    """
    scatter, _, scale = _scatter(X, labels, device)
    k = len(scatter.sizes)
    return 2 * k * _between(scatter, np.ones(k)) / scale / scale


def calinski_harabasz_score(X: Any, labels: Any, *, device: str = "auto") -> float:
    """The variance between clusters over that within them. Higher is better.

    It is infinite if distinct clusters have no spread, and 0 if all their means are equal.

    Parameters
    ----------
    X, labels, device
        As for `within_cluster_score`, with from 2 to n - 1 clusters.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [2], [10], [14]], [0, 0, 1, 1])
    24.2
    """
    scatter, codes, _ = _scatter(X, labels, device, "the Calinski-Harabasz score")
    n = len(codes)
    k = len(scatter.sizes)
    within = float(scatter.squares.sum())
    between = _between(scatter, scatter.sizes)
    if not within:
        return np.inf if between else 0.0
    return between * (n - k) / (within * (k - 1))


def davies_bouldin_score(X: Any, labels: Any, *, device: str = "auto") -> float:
    """The mean, over clusters, of the worst (spread + another's spread) / distance of their means.

    A spread is the mean distance from the cluster's mean. Lower is better. The score is infinite
    if two clusters have the same mean.

    Parameters
    ----------
    X, labels, device
        As for `within_cluster_score`, with from 2 to n - 1 clusters.

    Examples
    --------
    >>> davies_bouldin_score([[0], [2], [11], [15]], [0, 0, 1, 1])
    0.25
    """
    scatter, codes, _ = _scatter(X, labels, device, "the Davies-Bouldin score")
    spreads = np.bincount(codes, np.sqrt(scatter.squares)) / scatter.sizes
    worst = []
    for cluster, spread in enumerate(spreads):
        gaps = np.linalg.norm(scatter.from_centre(cluster), axis=1)
        gaps[cluster] = np.inf
        if not gaps.all():
            return np.inf
        worst.append(np.max((spread + spreads) / gaps))
    return float(np.mean(worst))


def _between(scatter: Scatter, weights: np.ndarray) -> float:
    """The weighted sum of squares of the centres about their weighted mean."""
    centres = scatter.from_centre(0)
    gaps = centres - np.average(centres, axis=0, weights=weights)
    return float(weights @ np.sum(gaps * gaps, axis=1))


def _scatter(
    X: Any, labels: Any, device: str, score: str | None = None
) -> tuple[Scatter, np.ndarray, float]:
    """Also the labels as codes, and the factor on lengths that keeps their squares in range."""
    source = as_source(X, "X")
    codes = as_codes(labels, "labels")
    source.require_rows(1)
    require_labels(codes, source.shape[0], score)
    with back_end(source.array, device, source.job("scatter")) as ops:
        n, d = source.shape
        centres = _BYTES_PER_CENTRE_CELL * (int(codes.max()) + 1) * d
        needed = source.copied_cells(ops) * source.itemsize + centres + ops.scratch_bytes(n, 8)
        require_gpu_memory(needed, ops, f"Scoring {n:,} rows", 'Use device="cpu".')
        values = source.floats_on(ops)
        scale = safe_scale(source.largest_magnitude(values, ops))
        return ops.scoring().scatter(values, codes, scale), codes, scale
