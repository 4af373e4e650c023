"""The search for neighbours on Numba CUDA kernels. No distance is stored."""

import numpy as np

from gpuclust.kernels.cuda.lists import THREADS, keep_nearest
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.records import Array, Neighbours, Points
from gpuclust.ops.search import Lists, Search, batches, blocks, splits_for
from gpuclust.ops.spectral.portable import PortableSearch
from gpuclust.progress import Advance


class CudaSearch(PortableSearch):
    ops: CudaOps

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        n = len(points)
        search = Search(self.ops.gpu, points)
        found = Neighbours(np.empty((n, k), np.int32), np.empty((n, k)))
        for span in batches(n):
            rows = search.order[span]
            indices, values = search.k_nearest(points, span, k)
            found.indices[rows] = indices
            found.values[rows] = points.distances(values)
            advance(len(rows))
        return found

    def in_matrix(self, matrix: Array, k: int, advance: Advance) -> Neighbours:
        gpu = self.ops.gpu
        n = matrix.shape[0]
        grid = blocks(n, THREADS), splits_for(blocks(n, THREADS), n)
        lists = Lists.empty(gpu, k, n, grid[1], matrix)
        gpu.launch(keep_nearest, grid, THREADS, matrix, lists.values, lists.keys)
        values, indices = lists.fetch(gpu)
        advance(n)
        return Neighbours(indices.T, values.T.astype(np.float64))
