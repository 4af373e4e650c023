"""How a pass of EM is cut up on a GPU, and the memory that it takes.

The cuts depend on shapes alone, because they decide the rounding of the sums.
"""

from dataclasses import dataclass

from gpuclust.ops.extent import BUSY_THREADS, SMALL_ARRAYS, Extent, run_length, shares_of
from gpuclust.ops.partition.plan import LloydSpace

BLOCK_CELLS = 1 << 26  # responsibilities that are held at a time, unless the table is larger still
BAND = 32  # columns on a side of the tile of products that a warp owns
_FULL_THREADS = 1 << 19  # fill the largest GPUs twice
_LONGEST_SLICE = 4096  # rows, few enough for a sum in float32
_LONGEST_SEGMENT = 256  # entries of one outcome that a thread adds up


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
