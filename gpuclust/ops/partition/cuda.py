"""Assignment on Numba CUDA kernels: two launches and one wait an iteration."""

from typing import Any

import numpy as np

from gpuclust.kernels.cuda import assign as kernels
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.partition.contract import Assignment, Prototypes, Statistics, Table
from gpuclust.ops.records import Array

_ROWS_PER_SLICE = 256  # short enough to sum in float32, and to keep the GPU full


class CudaAssignment(Assignment):
    ops: CudaOps

    def __init__(self, table: Table, ops: Any) -> None:
        super().__init__(table, ops)
        self._real = np.dtype("f4" if table.numbers.dtype == ops.xp.float32 else "f8")
        self._grid = (-(-len(table) // kernels.THREADS),)
        self._columns = (
            table.numbers if len(table.scales) else self._upload(np.empty((0, 0)), self._real),
            table.codes if len(table.levels) else self._upload(np.empty((0, 0)), np.int32),
            len(table.scales),
            len(table.levels),
        )
        self._scales = self._upload(table.scales, self._real)
        self._starts = self._upload(table.sum_columns, np.int32)
        self._weights = self.weighted(ops.full(len(table), 1, table.numbers))
        self._summed: Array | None = None  # the labels at the last `statistics`

    def assign(self, prototypes: Prototypes) -> None:
        ops, table = self.ops, self.table
        plain = not (table.gaps or len(table.levels)) and (table.scales == 1).all()
        self._prototypes = self._upload_prototypes(prototypes)
        self.labels = ops.xp.empty(len(table), dtype=ops.xp.int32, device=ops.device)
        self._least = ops.empty(len(table), table.numbers)
        ops.gpu.launch(
            kernels.nearest_centre, self._grid, kernels.THREADS, *self._columns, self._scales,
            *self._prototypes, self.labels, self._least,
            variant=kernels.PLAIN if plain else kernels.GENERAL,
        )  # fmt: skip

    def row_costs(self) -> Array:
        return self._least

    def costs(self, prototypes: Prototypes) -> Array:
        out = self.ops.empty((len(prototypes.gammas), len(self.table)), self.table.numbers)
        self.ops.gpu.launch(
            kernels.centre_costs, self._grid, kernels.THREADS, *self._columns, self._scales,
            *self._upload_prototypes(prototypes), out,
        )  # fmt: skip
        return out

    def statistics(self) -> Statistics:
        ops, xp, table = self.ops, self.ops.xp, self.table
        means, k, width = self._prototypes[0], self._prototypes[-1], int(table.sum_columns[-1]) + 1
        across = len(table.scales) + len(table.levels) + 1
        # The slices' sums take at most half the room of the table.
        slices = max(1, min(len(table) // _ROWS_PER_SLICE, len(table) * across // (2 * k * width)))
        parts = xp.zeros((slices, k, width), dtype=means.dtype, device=ops.device)
        ops.gpu.launch(
            kernels.group_sum, (-(-slices * across // kernels.THREADS),), kernels.THREADS,
            *self._columns, self._weights, table.gaps, self._starts, self.labels, means, parts,
        )  # fmt: skip
        moved, self._summed = self.count_moved(self._summed), self.labels
        sums, count = ops.download(xp.sum(parts, axis=0, dtype=xp.float64), moved)
        return Statistics.unpack(table, sums, int(count))

    def _upload(self, array: np.ndarray, dtype: Any) -> Array:
        """A kernel takes no empty array, so one element stands in for it."""
        return self.ops.upload((array if array.size else np.zeros((1,) * array.ndim)).astype(dtype))

    def _upload_prototypes(self, prototypes: Prototypes) -> tuple[Any, ...]:
        types = self._real, np.int32, self._real
        return *map(self._upload, prototypes, types), len(prototypes.gammas)
