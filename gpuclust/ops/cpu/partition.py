"""Assignment on Numba CPU kernels. Work follows the rows that can move, not all rows."""

import math
from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from gpuclust.kernels.cpu import assign as direct
from gpuclust.kernels.cpu import bounded, group_sum, seeding, steps
from gpuclust.kernels.cpu.byte_filter import MOST_COLUMNS, ByteQueries
from gpuclust.kernels.cpu.cells import build_cells
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges, thread_count
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.partition import (
    Assignment,
    DeviceTable,
    Prototypes,
    Statistics,
    margin_losses,
)
from gpuclust.ops.records import Array

_CELLS_PER_TASK = 1 << 24  # of rows x prototypes x columns
_MOST_SLICES = 24
_CELLS_OF_A_SMALL_STEP = 1 << 20  # which take about as long as a step's Python
_CELLS_OF_A_SMALL_DRAW = 1 << 17  # the same for the candidates of a seed
_FEWEST_CELLS_FOR_BOUNDS = 1 << 15  # which repay their Python, and compiling their kernel
_MOST_STEPS = 100  # in one kernel, so that Ctrl-C is prompt
# Below this share of |x|^2 + |c|^2, a cost has lost too many digits to be taken from the product.
_CANCELLED = 1e-5
# What repays the 8-bit filter in k-means++: so many seeds, and so many rows x seeds x columns.
_FILTERED_SEEDS = 64
_FILTERED_WORK = 1 << 25
_CELL_ROWS = 512, 8192  # the least and the most
_MOST_CELLS_PER_SEED = 16  # each takes as long to make as a candidate to try
_FILTER_BYTES_PER_ROW = 64  # beside a byte for each cell


class CpuAssignment(Assignment):
    def __init__(self, table: DeviceTable, ops: Ops) -> None:
        super().__init__(table, ops)
        self.labels = np.zeros(len(table), np.int32)
        self._columns = frozen(table.numbers), frozen(table.codes)
        self._bounds: CpuBounds | None = None
        self._scratch: dict[int, tuple[np.ndarray, ...]] = {}
        self._running: RunningSums | None = None

    def assign(self, prototypes: Prototypes) -> None:
        table = self.table
        self._prototypes = prototypes
        cells = len(prototypes.gammas) * table.numbers.size
        if not table.has_distances or cells < _FEWEST_CELLS_FOR_BOUNDS:
            self._by_panels(direct.nearest, prototypes, self.labels)
            return
        self._bounds = self._bounds or CpuBounds(table, prototypes.means)
        self._bounds.relabel(prototypes.means, self.labels)

    def _sums(self, table: DeviceTable) -> Statistics:
        k = len(self._prototypes.gammas)
        self._running = self._running or RunningSums(table, k, _slice_rows(self.table, k))
        return self._running.update(self.labels, self._prototypes.means)

    def row_costs(self) -> Array:
        out = self.ops.empty(len(self.table), self.table.numbers)
        arguments = self._with(self._prototypes)
        _for_rows(
            self.table, 8, lambda *span: direct.own_costs(*arguments, *span, self.labels, out)
        )
        return out

    def costs(self, prototypes: Prototypes) -> Array:
        out = self.ops.empty((len(prototypes.gammas), len(self.table)), self.table.numbers)
        self._by_panels(direct.costs, prototypes, out)
        return out

    def lloyd_steps(self, prototypes: Prototypes, most: int) -> tuple[Prototypes, int]:
        table = self.table
        sums = self._running
        k = len(prototypes.gammas)
        cells = k * (table.numbers.size + table.codes.size)
        suits = table.weights is None and not table.spherical and cells <= _CELLS_OF_A_SMALL_STEP
        if not (suits and sums and sums.table is table and len(sums.sums) == 1) or sums.empty.any():
            return prototypes, 0
        arguments = self._with(prototypes)
        means = np.array(prototypes.means, order="C")
        running = (
            sums.weights, table.sum_columns, sums.labels, sums.anchors, sums.sums[0], sums.errors[0]
        )  # fmt: skip
        scratch = np.empty_like(self.labels), np.empty(k, np.int8), means
        most = min(most, _MOST_STEPS)
        taken = steps.lloyd_steps(arguments, self._panels(), running, table.gaps, scratch, most)
        return Prototypes(means, arguments[-2], prototypes.gammas), taken

    def spread_out(self, gammas: np.ndarray, trials: int, rng: np.random.Generator) -> Prototypes:
        if not self._filters_seeds(len(gammas)):
            if trials * (self.table.numbers.size + self.table.codes.size) <= _CELLS_OF_A_SMALL_DRAW:
                return self._spread_out_few(gammas, trials, rng)
            return super().spread_out(gammas, trials, rng)
        seeds = list(self.draw(self.weights(), rng.random(1)))
        least = self.costs(self.prototypes_at(seeds[0], gammas[:1]))[0]
        search = SeedSearch(self.table.numbers, self.weights(), least, len(gammas))
        seeds += [search.next_seed(rng.random(trials)) for _ in gammas[1:]]
        return self.prototypes_at(np.array(seeds), gammas)

    def _spread_out_few(
        self, gammas: np.ndarray, trials: int, rng: np.random.Generator
    ) -> Prototypes:
        """The same seeds with less Python for each, since all rows become prototypes at once."""
        n = len(self.table)
        everyone = self.prototypes_at(np.arange(n), gammas)
        *table, means, modes, _ = self._with(everyone)
        panels = self._panels()
        sizes = self.weights()
        least = np.full_like(sizes, np.inf)
        seeds = list[int]()
        for gamma in gammas:
            running = sizes.cumsum(dtype=np.float64)
            drawn = running.searchsorted((1 - rng.random(trials if seeds else 1)) * running[-1])
            candidates = means[drawn], modes[drawn], np.full(len(drawn), gamma)
            costs = np.empty((len(drawn), n), least.dtype)
            direct.costs(*table, *candidates, 0, n, *panels, costs)
            outcomes = self.weighted(np.minimum(costs, least, out=costs))
            best = outcomes.sum(axis=1, dtype=np.float64).argmin()
            seeds.append(drawn[best])
            least = costs[best]
            sizes = outcomes[best]
        return Prototypes(everyone.means[seeds], everyone.modes[seeds], np.array(gammas))

    def _filters_seeds(self, k: int) -> bool:
        """The filter takes plain distances whose squares suit float32."""
        table = self.table
        n, d = table.numbers.shape
        repays = k >= _FILTERED_SEEDS and n * k * d >= _FILTERED_WORK
        if not repays or n > k * _MOST_CELLS_PER_SEED * _CELL_ROWS[1]:
            return False
        is_plain = table.has_distances and bool((table.scales == 1).all())
        in_range = d <= MOST_COLUMNS and 2.0**-24 < table.peak < 2.0**40
        return (
            is_plain and in_range and 2 * n * (d + _FILTER_BYTES_PER_ROW) < self.ops.free_memory()
        )

    def _with(self, prototypes: Prototypes) -> tuple[np.ndarray, ...]:
        means = np.array(prototypes.means, "f8", order="C")
        modes = np.array(prototypes.modes, order="C")
        return *self._columns, self.table.scales, means, modes, np.array(prototypes.gammas)

    def _by_panels(self, kernel: Any, prototypes: Prototypes, out: np.ndarray) -> None:
        arguments = self._with(prototypes)

        def task(start: int, stop: int) -> None:
            kernel(*arguments, start, stop, *self._panels(), out)

        _for_rows(self.table, len(prototypes.gammas) + 4, task)

    def _panels(self) -> tuple[np.ndarray, ...]:
        """This thread's own."""
        if (thread := get_ident()) not in self._scratch:
            # Padded, or the numbers of one row would share a cache set.
            panels = (aligned((c.shape[1], direct.WIDTH + 16), c.dtype) for c in self._columns)
            self._scratch[thread] = *panels, aligned((direct.WIDTH,), np.float64)
        return self._scratch[thread]


class SeedSearch:
    """Greedy k-means++ after its first seed; see `kernels.cpu.seeding`."""

    def __init__(self, values: np.ndarray, weights: np.ndarray, least: np.ndarray, k: int) -> None:
        n = len(values)
        self.values = frozen(values)
        self.cells = build_cells(values.__getitem__, n, int(np.clip(n // k, *_CELL_ROWS)))
        rows = self.cells.rows
        placed = np.where(rows >= 0, least[rows], 0)
        self.costs = seeding.SeedCosts(
            least=placed,
            reach=seeding.reach_of(placed),
            weights=weights[rows],
            takers=np.zeros(len(rows), np.uint32),
            sizes=(weights * least).astype(np.float64),
            totals=np.full(-(-n // seeding.RUN), seeding.STALE),
            waiting=np.empty(n + 1, np.int32),
        )
        count = len(self.cells.sizes)
        self.step = -(-count // (3 * thread_count() - 2))
        self.scratch = [ByteQueries.for_cells(self.cells) for _ in range(0, count, self.step)]

    def next_seed(self, uniforms: np.ndarray) -> int:
        """The row that lowers the cost most, of those that the uniforms draw."""
        cells = self.cells
        costs = self.costs
        candidates = np.empty(len(uniforms), np.int32)
        nowhere = np.zeros(len(uniforms), np.float32)
        gains = np.empty((2, len(uniforms), len(cells.sizes)))

        def task(start: int, stop: int) -> None:
            work = self.scratch[start // self.step]
            seeding.bound_gains(
                cells, start, stop, self.values, candidates, nowhere, costs, work, gains
            )

        seeding.draw(costs.sizes, costs.totals, uniforms, candidates)
        for_ranges(task, len(cells.sizes), self.step, self.values.size)
        return int(seeding.accept_best(cells, self.values, candidates, gains, costs))


class CpuBounds:
    """The margins of numeric rows; see `kernels.cpu.bounded`."""

    def __init__(self, table: DeviceTable, means: np.ndarray) -> None:
        self.table = table
        self.means = means
        self.origin = np.sort(means, axis=0)[len(means) // 2]  # outliers cannot drag a median
        # Rows and means are stretched to about 2^30, whose square suits float32.
        peak = max(table.peak, float(np.abs(means).max())) * math.sqrt(table.scales.max())
        self.factors = table.scales * 4.0 ** -math.frexp(peak)[1] * 4.0**30
        self.margins = np.full(len(table), -np.inf)
        self.drift = np.zeros(len(means))
        self.searched = 0

    def relabel(self, means: np.ndarray, labels: np.ndarray) -> None:
        exact = means.astype(np.float64)
        (k, d) = means.shape
        numbers = frozen(self.table.numbers)
        steps = np.sqrt(((exact - self.means) ** 2 * self.factors).sum(axis=1))
        self.drift += margin_losses(steps)
        self.drift *= 1 + 2.0**-40  # more than its rounding
        self.means = means
        stretch = np.sqrt(self.factors)
        targets = bounded.Targets(
            np.array(exact.T, order="C"), self.origin, stretch.astype(means.dtype), self.factors,
            *bounded.sketch_centres((exact - self.origin) * stretch), self.drift,
        )  # fmt: skip
        searched = []
        scratches: dict[int, bounded.Scratch] = {}

        def task(start: int, stop: int) -> None:
            if (thread := get_ident()) not in scratches:
                scratches[thread] = bounded.new_scratch(k, d)
            scratch = scratches[thread]
            searched.append(
                bounded.nearest(numbers, targets, scratch, start, stop, labels, self.margins)
            )

        _for_rows(self.table, k // 8 + 2, task)
        self.searched += sum(searched)


class RunningSums:
    """Sums by cluster about fixed anchors, which only rows that move have to touch.

    Each slice of rows has its own, and the slices do not depend on the number of threads.
    """

    def __init__(self, table: DeviceTable, k: int, step: int) -> None:
        n = len(table)
        width = int(table.sum_columns[-1]) + 1
        self.step = step
        self.table = table
        self.labels = np.full(n, -1, np.int32)
        # The gap keeps two threads off one cache line.
        self.sums, self.errors = np.zeros((2, -(-n // self.step), k + 16 // width + 1, width))
        self.anchors = np.zeros((k, len(table.scales)))
        self.empty = np.ones(k, bool)
        self.weights = np.empty(0) if table.weights is None else table.weights.astype(np.float64)
        self.lightest = self.weights.min(where=self.weights > 0, initial=1)

    def update(self, labels: np.ndarray, means: np.ndarray) -> Statistics:
        table = self.table
        empty = self.empty
        arrived = []
        if empty.any():
            empty = np.flatnonzero(empty)
            self.anchors[empty] = means[empty]
            self.sums[:, empty] = 0
            self.errors[:, empty] = 0
        numbers = frozen(table.numbers)
        codes = frozen(table.codes)
        starts = table.sum_columns

        def task(start: int, stop: int) -> None:
            rows = slice(start, stop)
            part = start // self.step
            arrived.append(
                group_sum.regroup(
                    numbers[rows], codes[rows], self.weights[rows], table.gaps, starts,
                    self.labels[rows], labels[rows], self.anchors, self.sums[part],
                    self.errors[part],
                )
            )  # fmt: skip

        for_ranges(task, len(table), self.step, 8 * len(table))
        sums = (self.sums + self.errors).sum(axis=0)[: len(means)]
        tallies = sums[:, means.shape[1] :]
        if len(self.weights):  # what rounding leaves of rows that have gone; counts are exact
            tallies[tallies < self.lightest / 2] = 0
        statistics = Statistics.unpack(table, sums, sum(arrived))
        statistics.shifts[:] += statistics.present * (self.anchors - means)
        self.empty = statistics.weights == 0
        return statistics


def _slice_rows(table: DeviceTable, k: int) -> int:
    width = int(table.sum_columns[-1]) + 1
    across = len(table.scales) + len(table.levels)
    return max(-(-len(table) // _MOST_SLICES), 8192, 64 * k * width // across)


def _for_rows(table: DeviceTable, passes: int, task: Callable[[int, int], None]) -> None:
    """Spread the rows over the cores, for work of `passes` operations on each cell."""
    cells = passes * (len(table.scales) + len(table.levels))
    if len(table) * cells < _CELLS_PER_TASK // 8:
        task(0, len(table))
        return
    step = min(_CELLS_PER_TASK // cells, len(table) // (2 * thread_count())) // 1024 * 1024
    for_ranges(task, len(table), max(step, 1024), len(table) * cells)


class CpuSparseAssignment(Assignment):
    """Of sparse rows, on SciPy's products."""

    def assign(self, prototypes: Prototypes) -> None:
        n = len(self.table)
        self._prototypes = prototypes
        self.labels = np.empty(n, np.int32)
        self._least = np.empty(n, prototypes.means.dtype)

        def keep(span: slice, block: np.ndarray) -> None:
            self.labels[span], self._least[span] = block.argmin(axis=1), block.min(axis=1)

        self._for_blocks(prototypes, keep)

    def costs(self, prototypes: Prototypes) -> Array:
        out = np.empty((len(self.table), len(prototypes.gammas)), prototypes.means.dtype)
        self._for_blocks(prototypes, out.__setitem__)
        return out.T

    def _sums(self, table: DeviceTable) -> Statistics:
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
