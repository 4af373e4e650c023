"""What follows from a job's shapes alone: its work, its cuts on a GPU and its memory there.

The cuts ignore the free memory, because they decide the rounding of the sums.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

_SEARCHES = (
    *("closest pair", "single linkage", "ward linkage", "spectral clustering", "k-means"),
    *("neighbours", "DBSCAN", "HDBSCAN"),
)
_MEANS = ("average linkage", "weighted linkage")  # which search centroids, if the metric is squared
_MOST_TREE_COLUMNS = 6
MOST_KD_COLUMNS = 15  # for the searches whose leaves go through the tree together

BUSY_THREADS = 1 << 14  # give each multiprocessor a block, and the host few results to add
SMALL_ARRAYS = 32 * 512  # bytes, as CuPy's pool rounds each up to 512
_LEAST_TERMS = 4  # of a thread's sum

# Lloyd's algorithm
HALF_COLUMNS = 64
# The float32 filter meets 32 centres in one reading of the rows. A sketch alone moves more memory.
HALF_CENTRES = 33
PRODUCT_BYTES = 1 << 29  # of the rows that meet the centres on tensor cores at a time
_LEAST_DENSE = 1 << 18  # counts by cluster and level that are never worth keeping sparse
_LONGEST_RUN = 256  # rows, few enough for a sum in float32
_LEAST_THREADS = 1 << 12  # that count many levels: a warp for each multiprocessor
_SPARE_CELLS = 1 << 23  # of sums, that may be spent on reaching that many

# EM
BLOCK_CELLS = 1 << 26  # responsibilities that are held at a time, unless the table is larger still
BAND = 32  # columns on a side of the tile of products that a warp owns
_FULL_THREADS = 1 << 19  # fill the largest GPUs twice
_LONGEST_SLICE = 4096  # rows, few enough for a sum in float32
_LONGEST_SEGMENT = 256  # entries of one outcome that a thread adds up


class Job(NamedTuple):
    """A computation on a table, as `device="auto"` needs to know it."""

    name: str | None  # of the trial that covers its kernels; None if it launches none of ours
    rows: int
    columns: int
    itemsize: int
    work: float = 0  # multiply-adds
    memory: float = 0  # bytes that it needs on a GPU
    metric: str = "euclidean"
    weighted: bool = False  # whether the metric weighs the columns
    suits_cpu: bool = False  # the CPU has a better algorithm, or the work is sequential
    euclidean: bool = True  # whether the metric allows the Euclidean filters
    fixed_columns: bool = False  # whether it takes no other number of columns

    @property
    def inner_itemsize(self) -> int:
        """Of the floats in the inner loop. A Euclidean search filters in float32."""
        searches = self.name in _SEARCHES or (self.name in _MEANS and self.metric != "euclidean")
        filtered = searches and self.euclidean and not self.weighted
        return 4 if filtered else self.itemsize


def kd_tree_pays(n: int, d: int) -> bool:
    """Whether a k-d tree beats the search of all pairs, by enough to repay compiling it."""
    return d <= _MOST_TREE_COLUMNS and n >= 2048 << d


def blocks(count: int, per_block: int) -> int:
    return -(-count // per_block)


def spans(count: int, step: int) -> list[slice]:
    """Consecutive ranges of `step` items, or of one at least."""
    step = max(1, int(step))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


class Extent(NamedTuple):
    """The size of a table."""

    rows: int
    numbers: int  # columns
    itemsize: int
    categories: int = 0  # columns
    levels: int = 0  # of all categories, or the outcomes of counts
    entries: int = 0  # counts that are not 0
    gaps: bool = False  # whether any number may be missing


# The bytes that some work needs on a GPU, beside the table.
Workspace = Callable[[Extent], int]


def shares_of(terms: int, sums: int) -> int:
    """Among how many threads to share the terms of each of some sums."""
    return max(1, min(-(-BUSY_THREADS // sums), terms // _LEAST_TERMS))


def run_length(terms: int, longest: int) -> int:
    """How many of all the terms one thread adds in the data's type, in a first stage."""
    return max(_LEAST_TERMS, min(terms // BUSY_THREADS, longest))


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


def block_rows(n: int, d: int, components: int) -> int:
    """At least a third of the rows, for 12 launches a pass, unless that outweighs the table."""
    third = min(-(-n // 3), n * d // components)
    return max(1, min(n, max(BLOCK_CELLS // components, third)))


def threads_of_a_slice(d: int, components: int, correlated: bool) -> int:
    bands = -(-d // BAND)
    return components * (32 * bands * (bands + 1) // 2 if correlated else d)


def slice_count(rows: int, d: int, components: int, correlated: bool) -> int:
    """Of a block, for its moments. Their sums take no more than its rows and responsibilities."""
    threads = threads_of_a_slice(d, components, correlated)
    busy = min(-(-BUSY_THREADS // threads), rows // 4)
    full = min(_FULL_THREADS // threads, rows // 128)
    room = min(rows * (d + components), BLOCK_CELLS) // _moments(d, components, correlated)
    return max(1, min(max(busy, full, rows // _LONGEST_SLICE), room))


def segment_length(entries: int) -> int:
    return run_length(entries, _LONGEST_SEGMENT)


def _moments(d: int, components: int, correlated: bool) -> int:
    return components * d * (d + 1 if correlated else 3)


@dataclass(frozen=True)
class EmSpace:
    """A `Workspace` for mixtures that share their passes, and for the k-means that starts them."""

    k: int
    mixtures: int = 1
    correlated: bool = False
    starting_rows: int = 0  # at most so many are copied for the starts

    def __call__(self, table: Extent) -> int:
        n, d, size = table[:3]
        held = n * (2 * size + 24) + self._counts(table)  # with weights and results by row
        rows = min(n, self.starting_rows)
        if not rows:
            return held + self._pass(table)
        sample = table._replace(rows=rows, entries=table.entries * rows // n)
        held += rows * (d * size + 8) if rows < n else 0
        # A start from counts holds them twice more, and one from categories holds their codes.
        held += 2 * self._counts(sample) + (rows * d * size if table.levels else 0)
        codes = sample._replace(categories=min(table.levels, table.entries // n))
        return held + max(LloydSpace(self.k)(codes), self._pass(table))

    def _counts(self, table: Extent) -> int:
        """By row, by segment of an outcome, and the segments by outcome."""
        if not table.levels:
            return 0
        return 2 * table.entries * (table.itemsize + 4) + 8 * table.rows + 32 * _segments(table)

    def _pass(self, table: Extent) -> int:
        n, d, size = table[:3]
        m = self.mixtures
        components = self.mixtures * self.k
        # A smaller batch, as when some starts have ended, has longer blocks.
        shares = min(n * components, max(BLOCK_CELLS, components * block_rows(n, d, components)))
        cells = shares * (2 if table.levels else 1) + 2 * min(n * m, shares)
        totals = (components + m) * shares_of(n, components + m)
        if d:
            moments = _moments(d, components, self.correlated)
            rows = block_rows(n, d, components)
            slices = max(slice_count(rows, d, c, self.correlated) * c for c in {self.k, components})
            cells += slices * moments // components + 2 * moments
            totals += moments * shares_of(slices, moments)
        if table.levels:
            cells += components * (2 * _segments(table) + table.levels)
            totals += components * table.levels + min(BUSY_THREADS, components * _segments(table))
        return cells * size + 8 * totals + SMALL_ARRAYS


def _segments(table: Extent) -> int:
    return table.entries // segment_length(table.entries) + table.levels + 1
