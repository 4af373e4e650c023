"""Mean distances to clusters. `portable` is the specification; `cpu` and `cuda` are fast."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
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
        self.ops, self.clusters = ops, clusters.astype(np.int32)
        self.shares = np.repeat(1 / sizes, sizes)  # of each sorted row in the mean of its cluster
        self.closes = np.full(len(self.shares), -1, np.int32)  # the cluster that ends with the row
        self.closes[np.cumsum(sizes) - 1] = np.arange(len(sizes))

    def spans(self) -> Iterator[slice]:
        """The sorted rows, in blocks of a good size."""
        n, step = len(self.shares), max(1, self.block_cells(self.ops) // len(self.clusters))
        return (slice(start, min(start + step, n)) for start in range(0, n, step))

    @staticmethod
    def block_cells(ops: Ops) -> int:
        return ops.block_cells

    @classmethod
    def width(cls, ops: Ops) -> int:
        """How many rows to score at a time."""
        return max(1, cls.block_cells(ops) // _LEAST_ROWS)

    @abstractmethod
    def add(self, block: Array, span: slice) -> None:
        """The contiguous distances from the next `span` of sorted rows to the scored ones."""

    def add_points(self, rows: Points, scored: Points) -> None:
        """`add` all the sorted rows."""
        for span in self.spans():
            block = self.ops.empty((span.stop - span.start, len(scored)), rows.values)
            self.ops.pairwise(rows.rows(span.start, span.stop), scored, block)
            self.add(block, span)

    @abstractmethod
    def means(self) -> Means:
        """After the last row, in one wait."""
