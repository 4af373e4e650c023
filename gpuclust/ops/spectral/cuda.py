"""The search for neighbours on Numba CUDA kernels: two launches a block, and one wait in all."""

import numpy as np

from gpuclust.kernels.cuda.neighbours import THREADS, keep_nearest
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.records import GONE, Array, Neighbours, Points
from gpuclust.ops.spectral.portable import PortableSearch
from gpuclust.progress import Advance

_LEAST_HEIGHT = 256  # of a block. The wider it is, the more threads share it.


class CudaSearch(PortableSearch):
    ops: CudaOps

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        ops, n = self.ops, len(points)
        width = min(n, max(1, ops.block_cells // _LEAST_HEIGHT))
        height = min(n, ops.block_cells // width)
        lists, buffer = self._lists(n, k, points.values), ops.empty(height * width, points.values)
        # In sorted data, each block in turn would bring nearer rows than the one before.
        tops = np.random.default_rng(0).permutation(np.arange(0, n, height)).tolist()
        for side in range(0, n, width):
            across = points.rows(side, side + width)
            for top in tops:
                along = points.rows(top, top + height)
                shape = len(along), len(across)
                block = ops.xp.reshape(buffer[: shape[0] * shape[1]], shape)
                ops.pairwise(along, across, block)
                self._offer(block, top, side, lists)
            advance(len(across))
        return self._fetch(lists)

    def in_matrix(self, matrix: Array, k: int, advance: Advance) -> Neighbours:
        lists = self._lists(matrix.shape[0], k, matrix)
        self._offer(matrix, 0, 0, lists)
        advance(matrix.shape[0])
        return self._fetch(lists)

    def _lists(self, n: int, k: int, like: Array) -> tuple[Array, Array]:
        xp, device = self.ops.xp, self.ops.device
        indices = xp.full((k, n), GONE, dtype=xp.int32, device=device)
        return indices, xp.full((k, n), xp.inf, dtype=like.dtype, device=device)

    def _offer(self, block: Array, top: int, side: int, lists: tuple[Array, Array]) -> None:
        grid = (-(-block.shape[1] // THREADS),)
        self.ops.gpu.launch(keep_nearest, grid, THREADS, block, top, side, *lists)

    def _fetch(self, lists: tuple[Array, Array]) -> Neighbours:
        indices, values = self.ops.download(*lists)
        return Neighbours(indices.T, values.T.astype(np.float64))
