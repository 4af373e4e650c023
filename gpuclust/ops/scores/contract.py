"""Mean distances to clusters. `portable` is the specification; `cpu` and `cuda` are fast."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Points

_LEAST_ROWS = 256  # of a block, to repay packing its columns


class Means(NamedTuple):
    """For each scored row, float64 on the host."""

    own: np.ndarray  # the mean distance to the rows of its cluster, itself among them
    nearest: np.ndarray  # the least mean distance to another cluster; infinite if there is none


class Tally(ABC):
    """Takes the distances from all rows, sorted by cluster, to some scored rows.

    Only one cluster is open at a time, so the memory does not grow with the number of clusters.
    """

    def __init__(self, sizes: np.ndarray, clusters: np.ndarray, ops: Ops) -> None:
        """`sizes` are those of all clusters, none 0. `clusters` are those of the scored rows."""
        self.ops = ops
        self.clusters = clusters.astype(np.int32)
        self.shares = np.repeat(1 / sizes, sizes)  # of each sorted row in the mean of its cluster
        self.closes = np.full(len(self.shares), -1, np.int32)  # the cluster that ends with the row
        self.closes[np.cumsum(sizes) - 1] = np.arange(len(sizes))

    @abstractmethod
    def add(self, block: Array, span: slice) -> None:
        """The contiguous distances from the next `span` of sorted rows to the scored ones."""

    @abstractmethod
    def means(self) -> Means:
        """After the last row, in one wait."""

    @classmethod
    def of_blocks(
        cls, between: Callable[[slice, slice], Array], sizes: np.ndarray, clusters: np.ndarray,
        ops: Ops, least_rows: int = _LEAST_ROWS,
    ) -> Means:  # fmt: skip
        """`between` gives the distances from a span of sorted rows to a span of scored rows."""
        # A block is read again at once, and best from a cache.
        cells = ops.block_cells // 4
        parts = []
        for columns in _spans(len(clusters), cells // least_rows):
            tally = cls(sizes, clusters[columns], ops)
            for span in _spans(len(tally.shares), cells // len(tally.clusters)):
                tally.add(between(span, columns), span)
            parts.append(tally.means())
        return Means(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    @classmethod
    def of_points(
        cls, rows: Points, scored: Points, sizes: np.ndarray, clusters: np.ndarray, ops: Ops
    ) -> Means:
        """`scored` may be the sorted `rows` themselves."""

        def between(span: slice, columns: slice) -> Array:
            x = rows.rows(span.start, span.stop)
            y = scored.rows(columns.start, columns.stop)
            block = ops.empty((len(x), len(y)), x.values)
            ops.pairwise(x, y, block)
            return block

        return cls.of_blocks(between, sizes, clusters, ops)

    @staticmethod
    def sum_segments(values: Array, edges: np.ndarray, ops: Ops) -> Array:
        """For each row, the sums of its columns from each edge up to the next."""
        running = ops.xp.cumulative_sum(values, axis=1, include_initial=True)
        sums = ops.xp.take(running, ops.upload(edges), axis=1)
        return sums[:, 1:] - sums[:, :-1]


def _spans(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
