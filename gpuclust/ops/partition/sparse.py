"""Assignment of sparse rows, on SciPy's products."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.partition.contract import Assignment, Prototypes, Statistics, Table
from gpuclust.ops.records import Array

# Below this share of |x|^2 + |c|^2, a cost has lost too many digits to be taken from the product.
_CANCELLED = 1e-5


class SparseAssignment(Assignment):
    _summed: Array | None = None  # the labels at the last `statistics`

    def assign(self, prototypes: Prototypes) -> None:
        n = len(self.table)
        self._prototypes = prototypes
        self.labels = np.empty(n, np.int32)
        self._least = np.empty(n, prototypes.means.dtype)

        def keep(span: slice, block: np.ndarray) -> None:
            self.labels[span], self._least[span] = block.argmin(axis=1), block.min(axis=1)

        self._for_blocks(prototypes, keep)

    def row_costs(self) -> Array:
        return self._least

    def costs(self, prototypes: Prototypes) -> Array:
        out = np.empty((len(self.table), len(prototypes.gammas)), prototypes.means.dtype)
        self._for_blocks(prototypes, out.__setitem__)
        return out.T

    def _sums(self, table: Table) -> Statistics:
        means = self._prototypes.means
        n, k = len(table), len(means)
        weights = self.weighted(np.ones(n))
        members = scipy.sparse.csr_array((weights, (self.labels, np.arange(n))), shape=(k, n))
        totals = np.bincount(self.labels, weights, k)[:, None]
        shifts = (members @ table.numbers).toarray() - totals * means
        # What is left of the sum of equal rows is rounding.
        shifts[np.abs(shifts) < 1e-13 * totals * np.abs(means)] = 0
        moved = self.count_moved(self._summed)
        self._summed = self.labels
        return Statistics.unpack(table, np.hstack([shifts, totals]), moved)

    def _for_blocks(
        self, prototypes: Prototypes, take: Callable[[slice, np.ndarray], None]
    ) -> None:
        """Give `take` the costs (rows, k) of each block of rows."""
        table = self.table
        means = prototypes.means.astype(np.float64)
        (k, d) = means.shape
        scaled = np.ascontiguousarray((means * table.scales).T)
        norms = np.einsum("kd,dk->k", means, scaled)

        def task(start: int, stop: int) -> None:
            rows = table.numbers[start:stop].astype(np.float64)
            sizes = (rows.power(2) @ table.scales)[:, None] + norms
            block = sizes - 2 * (rows @ scaled)
            doubtful = np.flatnonzero((block < _CANCELLED * sizes).any(axis=1))
            step = max(1, self.ops.block_cells // (8 * d))
            for first in range(0, len(doubtful), step):
                some = doubtful[first : first + step]
                block[some] = cdist(rows[some].toarray(), means, "sqeuclidean", w=table.scales)
            take(slice(start, stop), block)

        step = max(64, min(4096, self.ops.block_cells // (8 * k)))
        for_ranges(task, len(table), step, table.numbers.nnz * k)
