"""Assignment on Numba CUDA kernels, with one wait an iteration, or two on tensor cores."""

import math
from typing import Any

import numpy as np

from gpuclust.kernels.cuda import assign as direct
from gpuclust.kernels.cuda import bounded, group_sum, row_tile, seeding
from gpuclust.kernels.cuda.sketch import product_slack
from gpuclust.ops import plan
from gpuclust.ops.cuda import CudaOps, Total
from gpuclust.ops.cuda.neighbours import SAMPLED_ROWS, frame_of, sketch_of
from gpuclust.ops.plan import BUSY_THREADS, shares_of
from gpuclust.ops.portable.partition import (
    Assignment,
    DeviceTable,
    Prototypes,
    Statistics,
    margin_losses,
)
from gpuclust.ops.records import Array

_MOST_SEEDING_BLOCKS = 2048  # fill the largest GPUs, and leave one block few sums to draw from


class CudaAssignment(Assignment):
    ops: CudaOps
    labels: Array = None  # until `assign`, which k-means++ does not need

    def __init__(self, table: DeviceTable, ops: CudaOps) -> None:
        super().__init__(table, ops)
        self._real = ops.float_type(table.numbers)
        self._tiles = -(-len(table) // direct.THREADS)
        nothing = np.empty((0, 0))
        self._numbers = table.numbers if len(table.scales) else self._upload(nothing, self._real)
        self._codes = table.codes if len(table.levels) else self._upload(nothing, np.int32)
        self._scales = self._upload(table.scales, self._real)
        self._columns = (
            self._numbers, self._codes, len(table.scales), len(table.levels), self._scales,
        )  # fmt: skip
        self._weights = ops.full(1, 1, table.numbers) if table.weights is None else table.weights
        self._bounds: CudaBounds | None = None

    def assign(self, prototypes: Prototypes) -> None:
        ops = self.ops
        table = self.table
        if self.labels is None:
            self.labels = self._zeros(len(table))
        self._prototypes = prototypes
        self._means = self._upload(prototypes.means, self._real)
        if table.has_distances:
            self._bounds = self._bounds or CudaBounds(table, self._scales, prototypes.means, ops)
            self._bounds.relabel(prototypes.means, self._means, self.labels)
            return
        self._least = ops.empty(len(table), table.numbers)
        ops.gpu.launch(
            direct.nearest_centre, (self._tiles,), direct.THREADS, *self._columns, self._means,
            *self._modes_and_gammas(prototypes), self.labels, self._least,
        )  # fmt: skip

    def row_costs(self) -> Array:
        return self._bounds.own_costs(self._means, self.labels) if self._bounds else self._least

    def costs(self, prototypes: Prototypes) -> Array:
        out = self.ops.empty((len(prototypes.gammas), len(self.table)), self.table.numbers)
        self.ops.gpu.launch(
            direct.centre_costs, (self._tiles,), direct.THREADS, *self._columns,
            self._upload(prototypes.means, self._real), *self._modes_and_gammas(prototypes), out,
        )  # fmt: skip
        return out

    def totals(self, values: Array) -> np.ndarray:
        total = Total(self.ops)
        total.add(self.ops.xp.reshape(self.weighted(values), (-1, len(self.table))))
        return total.download()[0].reshape(values.shape[:-1])

    def spread_out(self, gammas: np.ndarray, trials: int, rng: np.random.Generator) -> Prototypes:
        """With no wait until the last has been chosen."""
        ops = self.ops
        xp = self.ops.xp
        table = self.table
        k = len(gammas)
        first = self.draw(self.weights(), rng.random(1))
        uniforms = rng.random((k - 1, trials))
        blocks = min(self._tiles, _MOST_SEEDING_BLOCKS)
        costs = xp.full(
            (trials, len(table)), math.inf, dtype=self._weights.dtype, device=ops.device
        )
        sums = [
            xp.empty((trials, count), dtype=xp.float64, device=ops.device)
            for count in (self._tiles, blocks)
        ]
        drawn, kept = self._zeros((k + 1, trials)), self._zeros(k + 1)  # kept[i + 1] of drawn[i]
        drawn[0, :1] = xp.astype(first, xp.int32)
        uniforms = ops.upload(np.vstack([uniforms, np.zeros(trials)]))  # the last draws are unused
        on_device = self._upload(gammas, self._real)
        fill = None if table.fill is None else self._upload(table.fill, self._real)
        for i in range(k):
            tried = trials if i else 1
            ops.gpu.launch(
                seeding.try_candidates, (blocks,), direct.THREADS, *self._columns,
                *self._candidates(drawn[i, :tried], fill), on_device[i : i + 1], self._weights,
                kept[i : i + 1], costs[:tried, :], *sums,
            )  # fmt: skip
            ops.gpu.launch(
                seeding.draw_candidates, (1,), direct.THREADS, costs, self._weights, *sums, tried,
                uniforms[i, :], kept[i + 1 : i + 2], drawn[i + 1, :],
            )  # fmt: skip
        drawn, kept = ops.download(drawn, kept)
        return self.prototypes_at(drawn[np.arange(k), kept[1:]], gammas)

    def _candidates(self, rows: Array, fill: Array | None) -> tuple[Array, Array]:
        """`prototypes_at`, on the device. What the table lacks stays a stand-in."""
        xp = self.ops.xp
        table = self.table
        means = xp.take(self._numbers, rows, axis=0) if len(table.scales) else self._numbers
        modes = xp.take(self._codes, rows, axis=0) if len(table.levels) else self._codes
        return means if fill is None else xp.where(xp.isnan(means), fill, means), modes

    def _sums(self, table: DeviceTable) -> Statistics:
        ops = self.ops
        xp = self.ops.xp
        n = len(table)
        k = len(self._prototypes.gammas)
        width = int(table.sum_columns[-1]) + 1
        across = len(table.scales) + len(table.levels) + 1
        order, offsets, moved = self._sorted_rows(k)
        run = plan.run_rows(n, across, width)
        pieces = n // run + k
        parts = xp.zeros((pieces, width), dtype=self._weights.dtype, device=ops.device)
        self._launch(
            group_sum.sum_pieces, pieces * across, self._numbers, self._codes,
            ops.upload(table.sum_columns), self._weights, self._means, order, offsets, k, run,
            table.gaps, parts,
        )  # fmt: skip
        shape = k, shares_of(pieces // k, k * width), width
        totals = xp.empty(shape, dtype=xp.float64, device=ops.device)
        self._launch(group_sum.add_pieces, math.prod(shape), parts, offsets, run, totals)
        totals, moved = ops.download(totals, moved)
        return Statistics.unpack(table, totals.sum(axis=1), moved[0])

    def _sorted_rows(self, k: int) -> tuple[Array, Array, Array]:
        """The rows in order of their labels, `offsets` (see `group_sum`), and how many moved."""
        ops = self.ops
        xp = self.ops.xp
        n = len(self.table)
        if self._summed is None:
            self._summed = xp.full(n, -1, dtype=xp.int32, device=ops.device)
        step = plan.ranked_rows(n, k)
        slices = -(-n // step)
        counts = self._zeros(k * slices + 1)
        moved = self._zeros(1)
        ranks, order = xp.empty_like(self.labels), xp.empty_like(self.labels)
        ops.gpu.launch(
            group_sum.rank_rows, (slices,), group_sum.WARP, self._weights, self.labels, step,
            self._summed, moved, ranks, counts,
        )  # fmt: skip
        offsets = xp.cumulative_sum(counts, dtype=xp.int32)
        self._launch(
            group_sum.sort_rows, n, self._weights, self.labels, step, ranks, offsets, order
        )
        return order, offsets, moved

    def _launch(self, kernel: Any, threads: int, *arguments: Any) -> None:
        """Few threads go in small blocks, so that they reach more multiprocessors."""
        block = group_sum.THREADS if threads >= BUSY_THREADS else group_sum.WARP
        self.ops.gpu.launch(kernel, (-(-threads // block),), block, *arguments)

    def _zeros(self, shape: int | tuple[int, int]) -> Array:
        return self.ops.xp.zeros(shape, dtype=self.ops.xp.int32, device=self.ops.device)

    def _upload(self, array: np.ndarray, dtype: Any) -> Array:
        """A kernel takes no empty array, so one element stands in for it."""
        array = array if array.size else np.zeros((1,) * array.ndim)
        return self.ops.upload(array.astype(dtype, copy=False))

    def _modes_and_gammas(self, prototypes: Prototypes) -> tuple[Array, Array]:
        return self._upload(prototypes.modes, np.int32), self._upload(prototypes.gammas, self._real)


class CudaBounds:
    """The margins of numeric rows; see `kernels.cuda.bounded`."""

    def __init__(self, table: DeviceTable, scales: Array, means: np.ndarray, ops: CudaOps) -> None:
        self.table = table
        self.scales = scales
        self.means = means
        self.ops = ops
        self.margins = ops.full(len(table), -math.inf, table.numbers)
        # A sketch has one scale for all columns.
        self.half = plan.takes_half_products(*means.shape[::-1]) and (table.scales == 1).all()
        some = means[:: plan.blocks(len(means), SAMPLED_ROWS)]  # enough for a median
        if self.half:
            self.frame = frame_of(ops.gpu, some)
            return
        self.origin = np.sort(some, axis=0)[len(some) // 2].astype(np.float64)
        # Rows and means are stretched to about 2^30, whose square suits float32.
        peak = max(table.peak, float(np.abs(means).max())) * math.sqrt(table.scales.max())
        self.unit = math.ldexp(1, math.frexp(peak)[1] - 30)
        self.stretch = np.sqrt(table.scales) / self.unit
        frame = np.array([self.origin, self.stretch, table.scales], means.dtype)
        self.origin_and_scales = ops.upload(frame)

    def relabel(self, means: np.ndarray, on_device: Array, labels: Array) -> None:
        ops = self.ops
        xp = self.ops.xp
        steps = np.subtract(means, self.means, dtype=np.float64)
        drift = margin_losses(np.sqrt(np.einsum("kd,kd,d->k", steps, steps, self.table.scales)))
        with np.errstate(over="ignore"):
            drift = np.nextafter((drift * (1 + 2.0**-20)).astype(means.dtype), np.inf)
        self.means = means
        queue = xp.empty_like(labels)
        count = xp.zeros(1, dtype=xp.int32, device=ops.device)
        ops.gpu.launch(
            bounded.queue_rows, (-(-len(self.table) // bounded.QUEUEING_THREADS),),
            bounded.QUEUEING_THREADS, self.margins, labels, ops.upload(drift), queue, count,
        )  # fmt: skip
        search = self._search_float16 if self.half else self._search_float32
        search(on_device, queue, count, labels)

    def own_costs(self, means: Array, labels: Array) -> Array:
        out = self.ops.xp.empty_like(self.margins)
        grid = (-(-len(self.table) * bounded.LANES // row_tile.THREADS),)
        self.ops.gpu.launch(
            bounded.own_costs, grid, row_tile.THREADS, self.table.numbers, means, self.scales,
            labels, out,
        )  # fmt: skip
        return out

    def _search_float32(self, means: Array, queue: Array, count: Array, labels: Array) -> None:
        """Products in our own kernel, which learns on the device how many rows are queued."""
        ops = self.ops
        (k, d) = self.means.shape
        centres = (self.means - self.origin) * self.stretch
        sketched = np.zeros((k + -k % bounded.GROUP, d), np.float32)
        norms = np.full(len(sketched), np.inf, np.float32)
        slack = float(product_slack.py_func(d))  # type: ignore[attr-defined]
        sketched[:k] = -2 * centres
        norms[:k] = np.einsum("kd,kd->k", centres, centres) * (1 - slack)
        ops.gpu.launch(
            bounded.search_centres, (-(-len(self.table) // row_tile.ROWS),), row_tile.THREADS,
            self.table.numbers, self.origin_and_scales, self.unit, ops.upload(sketched),
            ops.upload(norms), ops.upload(means.T), queue, count, labels, self.margins,
        )  # fmt: skip

    def _search_float16(self, means: Array, queue: Array, count: Array, labels: Array) -> None:
        """Products on tensor cores. The host has to wait for the number of queued rows."""
        gpu = self.ops.gpu
        xp = self.ops.xp
        numbers = self.table.numbers
        k, d = means.shape
        every = xp.arange(k, dtype=xp.int32, device=gpu.device)
        centres = sketch_of(gpu, means, every, self.frame, half=True)
        queued = int(gpu.download(count)[0][0])
        step = plan.product_rows(d, k)
        for start in range(0, queued, step):
            rows = queue[start : min(start + step, queued)]
            sketch = sketch_of(gpu, numbers, rows, self.frame, half=True)
            shape = sketch.rows.shape[0], centres.rows.shape[0]
            products = xp.empty(shape, dtype=xp.float32, device=gpu.device)
            gpu.half_product(sketch.rows, centres.rows, products)
            gpu.launch(
                bounded.search_products, (-(-rows.shape[0] // row_tile.WARPS),), row_tile.THREADS,
                numbers, means, self.scales, 1 / self.frame.scale, products, sketch.facts,
                centres.facts, sketch.stretch, rows, labels, self.margins,
            )  # fmt: skip
            del sketch, products  # before the next are allocated
