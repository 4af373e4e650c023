"""Density on Numba CUDA kernels: the searches for the nearest rows, cut off at the radius.

A row whose list of near rows has room left is done after the first search. The others are crowded,
and search for near rows of other components, in rounds that at least halve those components.
"""

import math

import numpy as np

from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.cuda.neighbours import ColumnOrder, batches
from gpuclust.ops.plan import spans
from gpuclust.ops.portable.density import DenseRows, Density, Threshold
from gpuclust.ops.records import GONE, Points
from gpuclust.ops.sequential import join
from gpuclust.progress import Advance

_FEWEST_LISTED = 8  # which join most rows of a cluster at once
_MOST_LISTED = 64


class CudaDensity(Density):
    ops: CudaOps

    def dense_rows(self, points: Points, threshold: Threshold, advance: Advance) -> DenseRows:
        n = len(points)
        weights = threshold.weights
        limit = self.limit(points, threshold.radius)
        points = points.raw()
        search = ColumnOrder(self.ops.gpu, points, limit=limit)
        k = min(max(math.ceil(threshold.enough) - 1, _FEWEST_LISTED), _MOST_LISTED)
        listed = np.empty((k, n), np.int32)
        for span in batches(n):
            listed[:, search.order[span]] = search.k_nearest(points, span, k).indices.T
            advance(span.stop - span.start)

        totals = weights.copy()
        for column in listed:
            totals[column != GONE] += weights[column[column != GONE]]
        crowded = listed[-1] != GONE
        undecided = np.flatnonzero(crowded & (totals < threshold.stop))
        totals[undecided] = self._weights_within(points, undecided, limit, weights)

        dense = totals >= threshold.enough
        roots = np.arange(n, dtype=np.int32)
        for column in listed:
            rows = np.flatnonzero(dense & (column != GONE)).astype(np.int32)
            rows = rows[dense[column[rows]]]
            join(roots, rows, column[rows])
        _join_crowded(search, points, np.flatnonzero(dense & crowded).astype(np.int32), roots)
        return DenseRows(totals, roots)

    def _weights_within(
        self, points: Points, rows: np.ndarray, limit: float, weights: np.ndarray
    ) -> np.ndarray:
        """Of all rows near some, from blocks of dissimilarities."""
        ops = self.ops
        xp = ops.xp
        totals = np.empty(len(rows))
        if not len(rows):
            return totals
        on_device = ops.upload(weights)
        for span in spans(len(rows), ops.block_cells // len(points)):
            block = ops.empty((span.stop - span.start, len(points)), points.values)
            ops.pairwise(points.take(xp, ops.upload(rows[span])), points, block)
            near = xp.where(block <= limit, on_device, xp.zeros_like(on_device))
            (totals[span],) = ops.download(xp.sum(near, axis=1))
        return totals


def _join_crowded(search: ColumnOrder, points: Points, rows: np.ndarray, roots: np.ndarray) -> None:
    """The largest component sits out, and a row that finds no other component retires."""
    while len(rows):
        asked = rows[roots[rows] != np.bincount(roots[rows]).argmax()]
        if not len(asked):
            return
        found = search.nearest(points, asked, rows, roots).indices
        reached = found != asked ^ GONE
        join(roots, asked[reached], found[reached])
        rows = np.setdiff1d(rows, asked[~reached], assume_unique=True)
