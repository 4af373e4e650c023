"""The primitives of splitting on Numba CUDA kernels, with one wait each.

`sweep` is scans and sorts, for which the array library has kernels of its own.
"""

import numpy as np

from gpuclust.kernels.cuda import divisive as kernels
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.plan import blocks
from gpuclust.ops.portable.divisive import Level, Splits
from gpuclust.ops.records import Array

_FULL_GRID = 4096  # of blocks that are a warp or two


class CudaSplits(Splits):
    ops: CudaOps
    run = kernels.RUN

    def survey(self, matrix: Array, level: Level) -> tuple[np.ndarray, np.ndarray]:
        ops = self.ops
        count = len(level.rows)
        found = ops.empty((2, count), matrix)
        ops.gpu.launch(
            kernels.survey, (blocks(count, kernels.SURVEYED),), 32 * kernels.SURVEYED,
            matrix, *map(ops.upload, (level.rows, level.edges, level.owners)), found,
        )  # fmt: skip
        totals, farthest = ops.download(found)[0]
        return totals, farthest

    def splinter(
        self, matrix: Array, level: Level, totals: np.ndarray, clusters: np.ndarray
    ) -> np.ndarray:
        ops = self.ops
        state = ops.upload(np.stack([totals, np.zeros_like(totals)]))
        ops.gpu.launch(
            kernels.splinter, (len(clusters),), kernels.THREADS,
            matrix, *map(ops.upload, (level.rows, level.edges, clusters.astype(np.int32))), state,
        )  # fmt: skip
        return ops.download(state[0, :])[0] == -np.inf

    def right_sums(
        self, points: Array, runs: np.ndarray, planes: np.ndarray, sides: Array
    ) -> np.ndarray:
        ops = self.ops
        real = self.ops.float_type(points)
        sums = ops.empty((len(runs), planes.shape[1]), points)
        on_device = ops.upload(runs)
        most_splits = blocks(_FULL_GRID, len(runs))
        grid = len(runs), min(most_splits, self.run // kernels.SIDED)
        ops.gpu.launch(
            kernels.plane_sides, grid, kernels.SIDED * kernels.LANES,
            points, on_device, ops.upload(planes.astype(real)), sides,
        )  # fmt: skip
        grid = len(runs), min(most_splits, blocks(planes.shape[1], kernels.LANES))
        ops.gpu.launch(kernels.right_sums, grid, 32, points, on_device, sides, sums)
        return ops.download(sums)[0].astype(np.float64)
