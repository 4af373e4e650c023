"""The nearest cluster by all pairs of points, where centroids rule out most clusters.

The mean Euclidean distance between two clusters is at least that of their centroids. The largest
squared distance is at least the mean one, which is the centroids' plus the two clusters' spreads.
A sketch of the centroids bounds both from below, and only clusters within reach are measured.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, precedes
from gpuclust.kernels.cpu.sketch import (
    LIMIT,
    WIDTH,
    Sketch,
    bound_many,
    load_query,
    rounding_slack,
)


class PointLists(NamedTuple):
    """The fields of `Members`. If `largest`, its distances are squared, and otherwise not."""

    values: np.ndarray
    shares: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    largest: bool
    unit: float


@kernel
def summarise(clusters: PointLists, centroids: np.ndarray, spreads: np.ndarray) -> None:
    """Fill float64 zeros with the centroids as anchor and offset, and if `largest` the spreads."""
    for cluster in range(len(spreads)):
        start = clusters.starts[cluster]
        points = clusters.values[start : clusters.starts[cluster + 1]]
        shares = clusters.shares[start:]
        centroid = centroids[cluster]
        total = 0.0
        for i in range(len(points)):
            total += shares[i]
        for c in range(points.shape[1]):
            anchor = np.float64(points[0, c])
            offset = 0.0
            for i in range(1, len(points)):
                offset += shares[i] * (points[i, c] - anchor)
            offset /= total
            centroid[2 * c] = anchor
            centroid[2 * c + 1] = offset
            for i in range(len(points) if clusters.largest else 0):
                spreads[cluster] += (points[i, c] - anchor - offset) ** 2 / total


def _unordered_squares(x: np.ndarray, y: np.ndarray) -> float:
    total = x.dtype.type(0)
    for c in range(len(x)):
        total += (x[c] - y[c]) * (x[c] - y[c])
    return total


_squares = helper(_unordered_squares, fastmath={"contract", "reassoc"})  # so that it vectorises


@helper
def _between(clusters: PointLists, a: int, b: int, limit: float) -> float:
    """The distance of two clusters, or any value above `limit` if it is."""
    values = clusters.values
    shares = clusters.shares
    starts = clusters.starts
    if clusters.slots[a] > clusters.slots[b]:  # the same bits from either side
        a, b = b, a
    total = 0.0
    for i in range(np.uint32(starts[a]), np.uint32(starts[a + 1])):
        for j in range(np.uint32(starts[b]), np.uint32(starts[b + 1])):
            squares = _squares(values[i], values[j])
            if clusters.largest:
                total = max(total, squares)
            else:
                total += np.float64(shares[i]) * shares[j] * math.sqrt(squares)
        if values.dtype.type(clusters.unit * total) > limit:
            break
    return values.dtype.type(clusters.unit * total)


@inlined
def _reach(clusters: PointLists, distance: float) -> float:
    """No cluster whose sketched bound is above this is as near."""
    plain = distance / clusters.unit
    squared = plain if clusters.largest else plain * plain
    return np.float32(squared * (1 + rounding_slack(clusters.values.shape[1])))  # type: ignore[return-value]


@kernel
def nearest(
    clusters: PointLists, sketch: Sketch, rows: np.ndarray, queries: np.ndarray,
    bounds: np.ndarray, best: np.ndarray, keys: np.ndarray,
) -> None:  # fmt: skip
    """Lower `best` and `keys` of the clusters `rows` to those of their nearest.

    `queries` has room for the rows, rounded up to four, and `bounds` for four panels.
    """
    wide_vectors()
    slots = clusters.slots
    for i in range(len(rows)):
        load_query(sketch, rows[i], queries[i])
        queries[i, LIMIT] = np.inf
    panels = len(sketch.columns)
    for step in range(panels):
        panel = (rows[0] // WIDTH + step) % panels
        first = panel * WIDTH
        for i in range(len(rows)):
            if i % 4 == 0:
                bound_many(sketch, panel, queries[i : i + 4], bounds)
            own = bounds[i % 4 * WIDTH :]
            reach = queries[i, LIMIT]
            found = False
            for j in range(WIDTH):
                found |= own[j] <= reach
            for j in range(min(WIDTH, len(slots) - first) if found else 0):
                if own[j] <= reach and first + j != rows[i]:
                    tie = slots[rows[i]] ^ slots[first + j]
                    if not precedes(0, tie, best[i], keys[i]):  # as among equal rows
                        continue
                    distance = _between(clusters, rows[i], first + j, best[i])
                    if precedes(distance, tie, best[i], keys[i]):
                        best[i] = distance
                        keys[i] = tie
                        reach = _reach(clusters, distance)
            queries[i, LIMIT] = reach
