"""Clusters as runs of points, and the distances between them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Matrix, Neighbours, Points


class Members(ABC):
    """Cluster c has the points from `starts[c]` to `starts[c + 1]`, and the name `slots[c]`.

    The distance of two clusters is the largest over their pairs of points or, given `shares` that
    sum to 1 in each cluster, the weighted mean. It need not be symmetric to the bit. `rows` are
    ascending cluster numbers. About `block_cells` distances are held at a time.
    """

    def __init__(
        self,
        ops: Ops,
        points: Points,
        shares: np.ndarray | None,
        starts: np.ndarray,
        slots: np.ndarray,
        block_cells: int,
    ) -> None:
        self.ops = ops
        self.points = points
        self.starts = starts
        self.slots = slots
        self.largest = shares is None
        self.dtype = np.dtype("f4" if points.values.dtype == ops.xp.float32 else "f8")
        self.shares = (np.ones(len(points)) if shares is None else shares).astype(self.dtype)
        self.block_rows = min(max(block_cells // len(points), 8), 4096)

    @abstractmethod
    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        """The distances from each of `rows` to each cluster from `first` on."""

    @abstractmethod
    def nearest(self, rows: np.ndarray) -> Neighbours:
        """The slot of the nearest other cluster of each. Ties go to the least XOR of slots."""

    def load(self, matrix: Matrix) -> None:
        """Fill a new matrix of these clusters."""
        for rows in self.batches(np.arange(matrix.n - 1, dtype=np.int32)):
            first = int(rows[0])
            self.ops.condense(matrix, self.between(rows, first), first, len(rows), 0)

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """As many of `rows` at a time as `between` should be given."""
        return (rows[at : at + self.block_rows] for at in range(0, len(rows), self.block_rows))

    def pieces(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """The points of `rows`, a block at a time, so that a cluster may span several.

        Gives which of `rows` are in the block, where each starts in it, and its point numbers.
        """
        sizes = self.starts[rows + 1] - self.starts[rows]
        edges = np.concatenate([[0], np.cumsum(sizes)])
        points = np.arange(edges[-1]) + np.repeat(self.starts[rows] - edges[:-1], sizes)
        for start in range(0, len(points), self.block_rows):
            stop = min(start + self.block_rows, len(points))
            low = np.searchsorted(edges, start, "right") - 1
            high = np.searchsorted(edges, stop)
            inside = np.clip(edges[low : high + 1], start, stop) - start
            yield (
                slice(int(low), int(high)),
                inside.astype(np.int32),
                points[start:stop].astype(np.int32),
            )

    def block(self, some: np.ndarray, first: int) -> Array:
        """The distances from some points to the points of each cluster from `first` on."""
        ops = self.ops
        others = self.points.rows(int(self.starts[first]), len(self.points))
        out = ops.empty((len(some), len(others)), others.values)
        ops.pairwise(self.points.take(ops.xp, ops.upload(some)), others, out)
        return out
