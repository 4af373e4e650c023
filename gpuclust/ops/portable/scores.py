"""The primitives of scores: mean distances to clusters, and scatter about their centres."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Points, joined

_LEAST_ROWS = 256  # of a block, to repay packing its columns

# The contiguous distances from each span of sorted rows, in turn, to the same scored rows.
DistanceBlocks = Iterable[tuple[slice, Array]]


class Means(NamedTuple):
    """For each scored row, float64 on the host."""

    own: np.ndarray  # the mean distance to the rows of its cluster, itself among them
    nearest: np.ndarray  # the least mean distance to another cluster; infinite if there is none


class Scatter(NamedTuple):
    """Float64 on the host.

    A centre is an anchor, which is one of its rows, plus an offset, so that its precision follows
    the size of the cluster and not its distance from the origin.
    """

    sizes: np.ndarray  # (k,)
    anchors: np.ndarray  # (k, d)
    offsets: np.ndarray  # (k, d)
    squares: np.ndarray  # (n,) from each row to its centre

    def from_centre(self, cluster: int) -> np.ndarray:
        """All centres, less that one."""
        return (self.anchors - self.anchors[cluster]) + (self.offsets - self.offsets[cluster])


def shares_and_closes(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each sorted row: its share in its cluster's mean, and the cluster that it ends, or -1."""
    shares = np.repeat(1 / sizes, sizes)
    closes = np.full(len(shares), -1, np.int32)
    closes[np.cumsum(sizes) - 1] = np.arange(len(sizes))
    return shares, closes


class Scoring:
    """Mean distances are from all rows, sorted by cluster, to some scored rows.

    `sizes` are those of all clusters, none 0. `clusters` are those of the scored rows. Only one
    cluster is open at a time, so the memory does not grow with the number of clusters.
    """

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def means_of_blocks(
        self, between: Callable[[slice, slice], Array], sizes: np.ndarray, clusters: np.ndarray,
        least_rows: int = _LEAST_ROWS,
    ) -> Means:  # fmt: skip
        """`between` gives the distances from a span of sorted rows to a span of scored rows."""
        cells = self.ops.block_cells // 4  # a block is read again at once, and best from a cache
        shares, closes = shares_and_closes(sizes)
        parts = []
        for columns in spans(len(clusters), cells // least_rows):
            own = clusters[columns].astype(np.int32)
            given = (
                (span, between(span, columns)) for span in spans(len(shares), cells // len(own))
            )
            parts.append(self._tally(given, shares, closes, own))
        return joined(parts)

    def means_of_points(
        self, rows: Points, scored: Points, sizes: np.ndarray, clusters: np.ndarray
    ) -> Means:
        """`scored` may be the sorted `rows` themselves."""

        def between(span: slice, columns: slice) -> Array:
            x = rows.rows(span.start, span.stop)
            y = scored.rows(columns.start, columns.stop)
            block = self.ops.empty((len(x), len(y)), x.values)
            self.ops.pairwise(x, y, block)
            return block

        return self.means_of_blocks(between, sizes, clusters)

    def scatter(self, values: Array, codes: np.ndarray, scale: float) -> Scatter:
        """Of `scale * values`, some columns at a time. The codes run from 0 with no gaps."""
        ops = self.ops
        xp = ops.xp
        (n, d) = values.shape
        sizes = np.bincount(codes)
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
        edges = np.append(0, np.cumsum(sizes))
        rows, clusters, bounds, counts = map(ops.upload, (order, codes[order], edges, 1.0 * sizes))

        squares = xp.zeros(n, dtype=xp.float64, device=ops.device)
        step = max(1, ops.block_cells // 4 // n)
        centres = []
        for start in range(0, d, step):
            columns = xp.take(values[:, start : min(start + step, d)].T, rows, axis=1)
            columns = xp.astype(columns, xp.float64, copy=False) * scale
            anchors = xp.take(columns, bounds[:-1], axis=1)
            columns -= xp.take(anchors, clusters, axis=1)
            offsets = xp.zeros_like(anchors)
            # In the second pass each cluster sums to about 0, and so costs the next one no digits.
            for _ in range(2):
                shifts = self._sum_segments(columns, edges) / counts
                columns -= xp.take(shifts, clusters, axis=1)
                offsets += shifts
            squares += xp.sum(columns * columns, axis=0)
            centres.append(xp.stack([anchors.T, offsets.T]))
        by_row = np.empty(n)
        (anchors, offsets), by_row[order] = ops.download(xp.concat(centres, axis=2), squares)
        return Scatter(sizes, anchors, offsets, by_row)

    def _tally(
        self, given: DistanceBlocks, shares: np.ndarray, closes: np.ndarray, clusters: np.ndarray
    ) -> Means:
        """In one wait."""
        ops = self.ops
        xp = ops.xp
        on_device = ops.upload(clusters)
        for span, block in given:
            if span.start == 0:
                running, own, nearest = (
                    ops.full(len(clusters), value, block) for value in (0, 0, math.inf)
                )
            ends = closes[span]
            edges = np.union1d([0, len(ends)], np.flatnonzero(ends >= 0) + 1).tolist()
            for start, stop in pairwise(edges):
                share = float(shares[span][start])
                closed = int(ends[stop - 1])
                running = running + xp.sum(share * block[start:stop, :], axis=0)
                if closed >= 0:
                    inside = on_device == closed
                    own = xp.where(inside, running, own)
                    nearest = xp.where(inside, nearest, xp.minimum(nearest, running))
                    running = xp.zeros_like(running)
            del block  # before the next is allocated
        return Means(*(part.astype(float) for part in ops.download(own, nearest)))

    def _sum_segments(self, values: Array, edges: np.ndarray) -> Array:
        """For each row, the sums of its columns from each edge up to the next."""
        running = self.ops.xp.cumulative_sum(values, axis=1, include_initial=True)
        sums = self.ops.take(running, edges, axis=1)
        return sums[:, 1:] - sums[:, :-1]
