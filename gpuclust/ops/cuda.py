"""The primitives on Numba CUDA kernels. Only searches wait for the GPU, once each."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpuclust.kernels.cuda import centroids as centroid_kernels
from gpuclust.kernels.cuda import matrix as matrix_kernels
from gpuclust.kernels.cuda import minimum, tile
from gpuclust.kernels.cuda import queue as queue_kernels
from gpuclust.kernels.cuda.launch import Kernel
from gpuclust.ops.contract import Ops
from gpuclust.ops.gpu import Gpu
from gpuclust.ops.records import Array, Centroids, Matrix, Merges, Neighbours, Points, Queue

_FULL_GRID = 2048  # blocks that fill the largest GPUs several times over
_LEAST_SHARE = 256  # columns below which splitting a search further costs more than it gains


def _blocks(count: int, per_block: int) -> int:
    return -(-count // per_block)


class CudaOps(Ops):
    block_cells = 1 << 26

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.xp, self.device = gpu, gpu.xp, gpu.device
        self.name = f"cuda:{gpu.index}"

    def upload(self, array: Array) -> Array:
        return self.gpu.upload(array)

    def download(self, *arrays: Array) -> list[np.ndarray]:
        return self.gpu.download(*arrays)

    def free_memory(self) -> float:
        return self.gpu.free_memory()

    def activate(self) -> AbstractContextManager[None]:
        return self.gpu.activate()

    def second_stream(self) -> Callable[[], AbstractContextManager[None]]:
        return self.gpu.beside

    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        tiles = _blocks(len(x), tile.ROWS) * _blocks(len(y), tile.COLUMNS)
        self.gpu.launch(
            tile.pairwise, (tiles,), tile.THREADS, x.values, x.masses, y.values, y.masses,
            x.weights, x.p, x.exponent, x.unit, out, variant=int(x.formula),
        )  # fmt: skip

    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        def search(grid: tuple[int, int], values: Array, keys: Array) -> None:
            self.gpu.launch(
                tile.nearest, grid, tile.THREADS, points.values, points.masses,
                *map(self.upload, (groups, rows, columns)), points.weights, points.p, values, keys,
                variant=int(points.formula),
            )  # fmt: skip

        return self._search(search, rows, tile.ROWS, len(columns), points.values)

    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        grid = (_blocks(len(merges.keep), centroid_kernels.PAIRS_PER_BLOCK),)
        self.gpu.launch(
            centroid_kernels.merge_centroids, grid, centroid_kernels.THREADS,
            *_centroid_arguments(centroids), *map(self.upload, merges),
        )  # fmt: skip

    def merge_closest_centroids(self, centroids: Centroids, queue: Queue, count: int) -> Merges:
        kernel = centroid_kernels.merge_closest_centroids
        arguments = *_centroid_arguments(centroids), centroids.points.formula
        return self._merge_closest(kernel, arguments, queue, count)

    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        grid = (count * _blocks(matrix.n - first, matrix_kernels.THREADS),)
        self.gpu.launch(
            matrix_kernels.condense, grid, matrix_kernels.THREADS,
            matrix.cells, matrix.n, matrix.method, block, first, pairs,
        )  # fmt: skip

    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        positions = np.searchsorted(live, rows).astype(np.int32)

        def search(grid: tuple[int, int], values: Array, keys: Array) -> None:
            self.gpu.launch(
                matrix_kernels.row_min, grid, matrix_kernels.THREADS, matrix.cells, matrix.n,
                *map(self.upload, (rows, live, positions)), _blocks(len(live), grid[1]),
                values, keys,
            )  # fmt: skip

        return self._search(search, rows, matrix_kernels.ROWS, len(live), matrix.cells)

    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        untouched = np.delete(live, np.searchsorted(live, merges.keep))
        survivors = np.concatenate([merges.keep, untouched])
        new_sizes = self.xp.asarray(matrix.sizes, copy=True)
        grid = (len(merges.keep) * _blocks(len(survivors), matrix_kernels.THREADS),)
        self.gpu.launch(
            matrix_kernels.merge_rows, grid, matrix_kernels.THREADS, matrix.cells, matrix.n,
            matrix.method, matrix.sizes, new_sizes,
            *map(self.upload, (survivors, merges.drop, merges.heights)),
        )  # fmt: skip
        matrix.sizes = new_sizes
        return self.row_min(matrix, rows, live)

    def merge_closest_rows(self, matrix: Matrix, queue: Queue, count: int) -> Merges:
        arguments = matrix.cells, matrix.n, matrix.sizes, matrix.method
        return self._merge_closest(matrix_kernels.merge_closest_rows, arguments, queue, count)

    def _integers(self, shape: int | tuple[int, int]) -> Array:
        return self.xp.empty(shape, dtype=self.xp.int32, device=self.device)

    def _search(
        self,
        search: Callable[[tuple[int, int], Array, Array], None],
        rows: np.ndarray,
        rows_per_block: int,
        columns: int,
        like: Array,
    ) -> Neighbours:
        """Run a search kernel, splitting the columns among blocks if the rows are too few."""
        row_blocks = _blocks(len(rows), rows_per_block)
        splits = min(_blocks(_FULL_GRID, row_blocks), _blocks(columns, _LEAST_SHARE))
        values, keys = self.empty((splits, len(rows)), like), self._integers((splits, len(rows)))
        search((row_blocks, splits), values, keys)
        if splits > 1:
            parts, values, keys = (
                (values, keys),
                self.empty(len(rows), like),
                self._integers(len(rows)),
            )
            grid = (_blocks(len(rows), minimum.THREADS),)
            self.gpu.launch(minimum.combine_splits, grid, minimum.THREADS, *parts, values, keys)
        values, keys = self.download(values, keys)
        return Neighbours(rows ^ keys.ravel(), values.ravel())

    def _merge_closest(
        self, kernel: Kernel, clusters: tuple[Any, ...], queue: Queue, count: int
    ) -> Merges:
        live, *state = map(self.upload, queue[:4])
        pairs, heights = self._integers((2, count)), self.empty(count, clusters[0])
        self.gpu.launch(
            kernel,
            (1,),
            queue_kernels.THREADS,
            *clusters,
            live,
            *state,
            queue.clock,
            pairs,
            heights,
        )
        pairs, heights, *state = self.download(pairs, heights, *state)
        queue.ages[:], queue.neighbours[:], queue.bounds[:] = state
        return Merges(pairs[0], pairs[1], heights)


def _centroid_arguments(centroids: Centroids) -> tuple[Any, ...]:
    return centroids.points.values, centroids.points.masses, centroids.sizes, centroids.method
