"""The margins of numeric rows on a GPU, and the two filters; see `kernels.cuda.bounded`."""

import math

import numpy as np

from gpuclust.kernels.cuda import bounded, row_tile
from gpuclust.kernels.cuda.sketch import product_slack
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.partition import plan
from gpuclust.ops.partition.contract import Table, margin_losses
from gpuclust.ops.records import Array
from gpuclust.ops.sketch import SAMPLED_ROWS, frame_of, sketch_of


class Bounds:
    def __init__(self, table: Table, scales: Array, means: np.ndarray, ops: CudaOps) -> None:
        self.table = table
        self.scales = scales
        self.means = means
        self.ops = ops
        self.margins = ops.full(len(table), -math.inf, table.numbers)
        # A sketch has one scale for all columns.
        half = plan.takes_half_products(*means.shape[::-1]) and (table.scales == 1).all()
        self.filter = (HalfFilter if half else SingleFilter)(self)

    def relabel(self, means: np.ndarray, on_device: Array, labels: Array) -> None:
        ops = self.ops
        xp = self.ops.xp
        steps = np.subtract(means, self.means, dtype=np.float64)
        wear = margin_losses(np.sqrt(np.einsum("kd,kd,d->k", steps, steps, self.table.scales)))
        with np.errstate(over="ignore"):
            wear = np.nextafter((wear * (1 + 2.0**-20)).astype(means.dtype), np.inf)
        self.means = means
        queue = xp.empty_like(labels)
        count = xp.zeros(1, dtype=xp.int32, device=ops.device)
        ops.gpu.launch(
            bounded.queue_worn, (-(-len(self.table) // bounded.QUEUEING_THREADS),),
            bounded.QUEUEING_THREADS, self.margins, labels, ops.upload(wear), queue, count,
        )  # fmt: skip
        self.filter.search(self, on_device, queue, count, labels)

    def own_costs(self, means: Array, labels: Array) -> Array:
        out = self.ops.xp.empty_like(self.margins)
        grid = (-(-len(self.table) * bounded.LANES // row_tile.THREADS),)
        self.ops.gpu.launch(
            bounded.own_costs, grid, row_tile.THREADS, self.table.numbers, means, self.scales,
            labels, out,
        )  # fmt: skip
        return out


class SingleFilter:
    """Float32 products in our own kernel, which learns on the device how many rows are queued."""

    def __init__(self, bounds: Bounds) -> None:
        table = bounds.table
        means = bounds.means
        self.origin = np.sort(_some(means), axis=0)[len(_some(means)) // 2].astype(np.float64)
        # Rows and means are stretched to about 2^30, whose square suits float32.
        peak = max(table.peak, float(np.abs(means).max())) * math.sqrt(table.scales.max())
        self.unit = math.ldexp(1, math.frexp(peak)[1] - 30)
        self.stretch = np.sqrt(table.scales) / self.unit
        frame = np.array([self.origin, self.stretch, table.scales], means.dtype)
        self.frame = bounds.ops.upload(frame)

    def search(
        self, bounds: Bounds, means: Array, queue: Array, count: Array, labels: Array
    ) -> None:
        ops = bounds.ops
        (k, d) = bounds.means.shape
        centres = (bounds.means - self.origin) * self.stretch
        sketched = np.zeros((k + -k % bounded.GROUP, d), np.float32)
        norms = np.full(len(sketched), np.inf, np.float32)
        slack = float(product_slack.py_func(d))  # type: ignore[attr-defined]
        sketched[:k] = -2 * centres
        norms[:k] = np.einsum("kd,kd->k", centres, centres) * (1 - slack)
        ops.gpu.launch(
            bounded.search_centres, (-(-len(bounds.table) // row_tile.ROWS),), row_tile.THREADS,
            bounds.table.numbers, self.frame, self.unit, ops.upload(sketched), ops.upload(norms),
            ops.upload(means.T), queue, count, labels, bounds.margins,
        )  # fmt: skip


class HalfFilter:
    """Float16 products on tensor cores. The host has to wait for the number of queued rows."""

    def __init__(self, bounds: Bounds) -> None:
        self.frame = frame_of(bounds.ops.gpu, _some(bounds.means))

    def search(
        self, bounds: Bounds, means: Array, queue: Array, count: Array, labels: Array
    ) -> None:
        gpu = bounds.ops.gpu
        xp = bounds.ops.xp
        numbers = bounds.table.numbers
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
                numbers, means, bounds.scales, 1 / self.frame.scale, products, sketch.facts,
                centres.facts, sketch.stretch, rows, labels, bounds.margins,
            )  # fmt: skip
            del sketch, products  # before the next are allocated


def _some(means: np.ndarray) -> np.ndarray:
    """Enough for a median, which outliers cannot drag away."""
    return means[:: -(-len(means) // SAMPLED_ROWS)]
