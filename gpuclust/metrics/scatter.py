"""Scores from the Euclidean scatter within and between clusters, in time linear in the rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.data.arrays import as_source
from gpuclust.data.metric import safe_scale
from gpuclust.metrics.labels import as_codes, require_labels
from gpuclust.ops.choice import back_end
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array

_CENTRE_CELLS = 1 << 22  # distances between centres that are held at a time


class Scatter(NamedTuple):
    """Float64 on the host. Lengths are the data's times `scale`, so that squares stay in range."""

    sizes: np.ndarray  # (k,)
    centres: np.ndarray  # (k, d), from one of the rows, so that an offset costs no digits
    codes: np.ndarray  # (n,) ascending
    squares: np.ndarray  # (n,) from each row to its centre, in the order of `codes`
    scale: float

    def between(self, weights: np.ndarray) -> float:
        """The weighted sum of squares of the centres about their weighted mean."""
        gaps = self.centres - np.average(self.centres, axis=0, weights=weights)
        return float(weights @ np.sum(gaps * gaps, axis=1))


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
    scatter = _scatter(X, labels, device)
    return float(scatter.squares.sum()) / scatter.scale / scatter.scale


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
    scatter = _scatter(X, labels, device)
    k = len(scatter.sizes)
    return 2 * k * scatter.between(np.ones(k)) / scatter.scale / scatter.scale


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
    scatter = _scatter(X, labels, device, "the Calinski-Harabasz score")
    n, k = len(scatter.codes), len(scatter.sizes)
    within, between = float(scatter.squares.sum()), scatter.between(scatter.sizes)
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
    sizes, centres, codes, squares, _ = _scatter(X, labels, device, "the Davies-Bouldin score")
    spreads, k = np.bincount(codes, np.sqrt(squares)) / sizes, len(sizes)
    step, worst = max(1, _CENTRE_CELLS // k), np.empty(k)
    for start in range(0, k, step):
        span = slice(start, start + step)
        gaps = cdist(centres[span], centres)
        ratios = np.full(gaps.shape, np.inf)
        np.divide(spreads[span, None] + spreads, gaps, out=ratios, where=gaps > 0)
        np.fill_diagonal(ratios[:, start:], 0)
        worst[span] = ratios.max(axis=1)
    return float(worst.mean())


def _scatter(X: Any, labels: Any, device: str, score: str | None = None) -> Scatter:
    source, codes = as_source(X, "X"), as_codes(labels, "labels")
    source.require_rows(1)
    require_labels(codes, source.shape[0], score)
    with back_end(source.array, device) as ops:
        values = source.floats_on(ops)
        return scatter_of(values, codes, safe_scale(source.largest_magnitude(values, ops)), ops)


def scatter_of(values: Array, codes: np.ndarray, scale: float, ops: Ops) -> Scatter:
    """The codes run from 0 with no gaps. Rows are sorted by them, a few columns at a time."""
    xp, (n, d), sizes = ops.xp, values.shape, np.bincount(codes)
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    codes, edges = codes[order], np.append(0, np.cumsum(sizes))
    rows, clusters, bounds, firsts, counts = map(
        ops.upload, (order, codes, edges, edges[:-1], sizes.astype(np.float64))
    )

    def means(columns: Array) -> Array:
        sums = xp.take(xp.cumulative_sum(columns, axis=1, include_initial=True), bounds, axis=1)
        return (sums[:, 1:] - sums[:, :-1]) / counts

    squares = xp.zeros(n, dtype=xp.float64, device=ops.device)
    step, centres = max(1, ops.block_cells // 16 // n), []
    for start in range(0, d, step):
        columns = xp.take(values[:, start : min(start + step, d)].T, rows, axis=1)
        columns = xp.astype(columns, xp.float64, copy=False) * scale
        anchors = xp.take(columns, firsts, axis=1)
        columns -= xp.take(anchors, clusters, axis=1)
        centre = anchors - anchors[:, :1]
        # In the second pass each cluster sums to about 0, and so costs the next one no digits.
        for _ in range(2):
            shifts = means(columns)
            columns -= xp.take(shifts, clusters, axis=1)
            centre += shifts
        squares += xp.sum(columns * columns, axis=0)
        centres.append(centre)
    found, squares = ops.download(xp.concat(centres), squares)
    return Scatter(sizes, np.ascontiguousarray(found.T), codes, squares, scale)
