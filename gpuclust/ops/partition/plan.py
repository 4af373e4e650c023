"""How a step of Lloyd's algorithm is cut up on a GPU, and the memory that it takes."""

import math
from dataclasses import dataclass

from gpuclust.ops.extent import BUSY_THREADS, SMALL_ARRAYS, Extent, run_length, shares_of

HALF_COLUMNS = 64
# The float32 filter meets 32 centres in one reading of the rows. A sketch alone moves more memory.
HALF_CENTRES = 33
PRODUCT_BYTES = 1 << 29  # of the rows that meet the centres on tensor cores at a time
_LEAST_DENSE = 1 << 18  # counts by cluster and level that are never worth keeping sparse
_LONGEST_RUN = 256  # rows, few enough for a sum in float32
_LEAST_THREADS = 1 << 12  # that count many levels: a warp for each multiprocessor
_SPARE_CELLS = 1 << 23  # of sums, that may be spent on reaching that many


def trial_count(k: int) -> int:
    """The rows that greedy k-means++ tries for each prototype."""
    return 2 + int(math.log(k))


def counts_are_sparse(n: int, categories: int, levels: int, k: int) -> bool:
    """Whether a count for each cluster and level would take longer than listing the codes."""
    return k * levels > most_dense_counts(n, categories)


def most_dense_counts(n: int, categories: int) -> int:
    return max(_LEAST_DENSE, 2 * n * categories)


def takes_half_products(d: int, k: int) -> bool:
    return d >= HALF_COLUMNS and k >= HALF_CENTRES


def product_rows(d: int, k: int) -> int:
    return max(8, PRODUCT_BYTES // _product_bytes(d, k) // 8 * 8)


def ranked_rows(n: int, k: int) -> int:
    """That one warp ranks. Each keeps k counts, which so take about 4 bytes a row."""
    return max(256, min(k, n // 128))


def run_rows(n: int, across: int, width: int) -> int:
    """That one thread sums, in a table `across` columns wide whose sums have `width` cells."""
    lean = 2 * width // across  # at which the sums of the runs take half as much as the table
    busy = max(n * across // _LEAST_THREADS, n * width // _SPARE_CELLS, 8)
    return max(run_length(n * across, _LONGEST_RUN), min(lean, busy))


def _sketch_bytes(d: int) -> int:
    """For one row or centre: its padded sketch in both precisions, and its facts."""
    return 6 * (d + 7) + 16


def _product_bytes(d: int, k: int) -> int:
    """For one row: its sketch and its padded products."""
    return _sketch_bytes(d) + 4 * (k + 7)


@dataclass(frozen=True)
class LloydSpace:
    """A `Workspace` for any start of k prototypes, and for Lloyd's loop."""

    k: int
    copied_rows: int = 0  # at most so many rows are taken out of the table, as a batch

    def __call__(self, table: Extent) -> int:
        n, d, size = table[:3]
        row_bytes = (d + table.categories) * size
        held = n * (size + 8)  # the weights, and the labels of two earlier starts
        held += min(n, self.copied_rows) * (row_bytes + 16)
        held += 3 * (self.k + 8) * (row_bytes + 4 * size)  # the prototypes, in three forms
        held += 8 * min(n, BUSY_THREADS) + SMALL_ARRAYS
        state = n * (size + 8)  # margins or costs, and the labels now and at the last sums
        reseeding = 5 * n * size
        step = max(self._search(table), self._sums(table), reseeding)
        return held + max(self._start(table), state + step)

    def _start(self, table: Extent) -> int:
        trials = trial_count(self.k)
        candidates = 3 * trials * (table.numbers + table.categories) * table.itemsize
        return table.rows * ((trials + 2) * table.itemsize + 16) + 16 * self.k * trials + candidates

    def _search(self, table: Extent) -> int:
        n = table.rows
        d = table.numbers
        k = self.k
        if not takes_half_products(d, k):
            return 4 * n
        rows = min(n + 7, product_rows(d, k))
        return 4 * n + rows * _product_bytes(d, k) + (k + 7) * (_sketch_bytes(d) + 4)

    def _sums(self, table: Extent) -> int:
        n = table.rows
        d = table.numbers
        k = self.k
        categories = table.categories
        levels = table.levels
        if counts_are_sparse(n, categories, levels, k):
            categories = levels = 0
        sorting = 8 * n + 12 * k * -(-n // ranked_rows(n, k))
        width = d * (1 + table.gaps) + levels + 1
        pieces = n // run_rows(n, d + categories + 1, width) + k
        totals = k * shares_of(pieces // k, k * width)
        return sorting + width * (pieces * table.itemsize + 8 * totals)
