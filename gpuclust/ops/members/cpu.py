"""Distances between clusters on a Numba CPU kernel, which holds no block of distances."""

from functools import cached_property

import numpy as np

from gpuclust.kernels.cpu import members as kernels
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.panels import WIDTH
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.cpu import pack
from gpuclust.ops.members.contract import Members
from gpuclust.ops.records import GONE, Array, Matrix, Neighbours

_POINTS_PER_TASK = 64  # they share each panel while it is in the cache


class CpuMembers(Members):
    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        out = np.empty((len(rows), len(self.slots) - first), self.dtype)
        origins = np.arange(len(rows)) * out.shape[1] - first
        self._sweep(rows, np.full_like(rows, first), origins, out.ravel())
        return out

    def nearest(self, rows: np.ndarray) -> Neighbours:
        best = np.full(len(rows), np.inf, self.dtype)
        keys = np.full(len(rows), GONE, np.int32)
        self._sweep(rows, np.zeros_like(rows), np.arange(len(rows)), best, keys)
        return Neighbours(self.slots[rows] ^ keys, best)

    def load(self, matrix: Matrix) -> None:
        rows = np.arange(matrix.n - 1, dtype=np.int32)
        origins = rows * (2 * matrix.n - 3 - rows.astype(np.int64)) // 2 - 1
        self._sweep(rows, rows + 1, origins, matrix.cells)

    @cached_property
    def _runs(self) -> kernels.Runs:
        columns, packed = pack(self.points, np.arange(len(self.points), dtype=np.int32))
        masses = self.points.masses[columns]
        return kernels.lay_out(packed, masses, self.shares[columns], self.starts, self.slots)

    def _sweep(
        self,
        rows: np.ndarray,
        firsts: np.ndarray,
        origins: np.ndarray,
        out: np.ndarray,
        keys: np.ndarray | None = None,
    ) -> None:
        points = self.points
        runs = self._runs
        real = self.dtype.type
        keys = np.empty(0, np.int32) if keys is None else keys
        ends = np.cumsum(self.starts[rows + 1] - self.starts[rows])
        cuts = np.searchsorted(ends, np.arange(0, ends[-1], _POINTS_PER_TASK), "right")
        cuts = np.append(np.unique(cuts), len(rows))

        def task(start: int, stop: int) -> None:
            span = slice(cuts[start], cuts[stop])
            kernels.sweep(
                int(points.formula), frozen(points.values), points.masses, points.weights,
                real(points.p), real(points.exponent), real(points.unit), self.largest,
                self.shares, runs, rows[span], firsts[span], origins[span],
                aligned((kernels.TILE + 1, WIDTH), real), aligned((2, 2 * WIDTH), np.float64),
                np.zeros(len(rows[span])), out, keys,
            )  # fmt: skip

        for_ranges(task, len(cuts) - 1, 1, float(ends[-1]) * points.values.size)
