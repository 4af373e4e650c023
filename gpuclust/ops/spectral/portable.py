"""The k nearest neighbours of every row. `PortableSearch` is the specification.

Neighbours come nearest first, and of equally near rows the first. No row is its own neighbour.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Neighbours, Points
from gpuclust.progress import Advance


class PortableSearch:
    """Results are on the host, of shape (n, k), with distances in float64. Both advance n steps."""

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        n = len(points)
        parts = []
        for start, stop in self._spans(n, advance):
            block = self.ops.empty((stop - start, n), points.values)
            self.ops.pairwise(points.rows(start, stop), points, block)
            parts.append(self.in_block(block, start, k))
        return joined(parts)

    def in_matrix(self, matrix: Array, k: int, advance: Advance) -> Neighbours:
        """For a square, symmetric matrix of distances."""
        spans = self._spans(matrix.shape[0], advance)
        return joined([self.in_block(matrix[start:stop, :], start, k) for start, stop in spans])

    def in_block(self, block: Array, start: int, k: int) -> Neighbours:
        """For the rows of such a matrix from `start` on."""
        ops = self.ops
        xp = self.ops.xp
        (count, n) = block.shape
        rows = xp.arange(start, start + count, device=ops.device)
        own = rows[:, None] == xp.arange(n, device=ops.device)
        block = xp.where(own, ops.full(1, math.inf, block), block)
        order = xp.argsort(block, axis=1, stable=True)
        indices, values = ops.download(order[:, :k], xp.sort(block, axis=1)[:, :k])
        return Neighbours(indices.astype(np.int32), values.astype(np.float64))

    def _spans(self, n: int, advance: Advance) -> Iterator[tuple[int, int]]:
        step = max(1, self.ops.block_cells // n)
        for start in range(0, n, step):
            yield start, min(start + step, n)
            advance(min(step, n - start))


def joined(parts: list[Neighbours]) -> Neighbours:
    return Neighbours(*(np.concatenate(field) for field in zip(*parts, strict=True)))
