"""The primitives on Numba CUDA kernels. Only searches wait for the GPU, once each."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.kernels.cuda import centroids as centroid_kernels
from gpuclust.kernels.cuda import matrix as matrix_kernels
from gpuclust.kernels.cuda import queue as queue_kernels
from gpuclust.kernels.cuda import tile
from gpuclust.kernels.cuda.launch import Kernel
from gpuclust.ops.contract import Ops, Searcher
from gpuclust.ops.gpu import Gpu
from gpuclust.ops.records import Array, Centroids, Matrix, Merges, Neighbours, Points, Queue
from gpuclust.ops.search import Lists, Search, blocks, search_bytes, splits_for

_MOST_BLOCK_CELLS = 1 << 26
_LEAST_BLOCK_CELLS = 1 << 12
_BYTES_PER_BLOCK_CELL = 32  # with the temporary arrays around a block
_BYTES_PER_ROW = 128


class CudaOps(Ops):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.xp = gpu.xp
        self.device = gpu.device
        self.name = f"cuda:{gpu.index}"

    @cached_property
    def block_cells(self) -> int:  # type: ignore[override]
        """Fewer on a GPU that is nearly full when the first block is wanted."""
        fitting = self.gpu.free_memory() // _BYTES_PER_BLOCK_CELL
        return min(max(fitting, _LEAST_BLOCK_CELLS), _MOST_BLOCK_CELLS)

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
        tiles = blocks(len(x), tile.ROWS) * blocks(len(y), tile.COLUMNS)
        self.gpu.launch(
            tile.pairwise, (tiles,), tile.THREADS, x.values, x.masses, y.values, y.masses,
            x.weights, x.p, x.exponent, x.unit, out, variant=int(x.formula),
        )  # fmt: skip

    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        return self.searcher(points)(points, rows, columns, groups)

    def searcher(self, points: Points) -> Searcher:
        return Search(self.gpu, points).nearest

    def scratch_bytes(self, n: int, itemsize: int, searched_columns: int = 0, k: int = 1) -> int:
        least_blocks = _LEAST_BLOCK_CELLS * _BYTES_PER_BLOCK_CELL
        return least_blocks + n * _BYTES_PER_ROW + search_bytes(n, searched_columns, k, itemsize)

    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        grid = (blocks(len(merges.keep), centroid_kernels.PAIRS_PER_BLOCK),)
        self.gpu.launch(
            centroid_kernels.merge_centroids, grid, centroid_kernels.THREADS,
            *_centroid_arguments(centroids), *map(self.upload, merges),
        )  # fmt: skip

    def merge_closest_centroids(self, centroids: Centroids, queue: Queue, count: int) -> Merges:
        kernel = centroid_kernels.merge_closest_centroids
        arguments = *_centroid_arguments(centroids), centroids.points.formula
        return self._merge_closest(kernel, arguments, queue, count)

    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        grid = (count * blocks(matrix.n - first, matrix_kernels.THREADS),)
        self.gpu.launch(
            matrix_kernels.condense, grid, matrix_kernels.THREADS,
            matrix.cells, matrix.n, matrix.method, block, first, pairs,
        )  # fmt: skip

    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        positions = np.searchsorted(live, rows).astype(np.int32)
        row_blocks = blocks(len(rows), matrix_kernels.ROWS)
        splits = splits_for(row_blocks, len(live))
        shape = 1, splits * len(rows)
        found = Lists(self.empty(shape, matrix.cells), self._integers(shape), splits)
        self.gpu.launch(
            matrix_kernels.row_min, (row_blocks, splits), matrix_kernels.THREADS,
            matrix.cells, matrix.n, *map(self.upload, (rows, live, positions)),
            blocks(len(live), splits), found.values, found.keys,
        )  # fmt: skip
        values, keys = found.fetch(self.gpu)
        return Neighbours(rows ^ keys[0], values[0])

    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        untouched = np.delete(live, np.searchsorted(live, merges.keep))
        survivors = np.concatenate([merges.keep, untouched])
        new_sizes = self.xp.asarray(matrix.sizes, copy=True)
        grid = (len(merges.keep) * blocks(len(survivors), matrix_kernels.THREADS),)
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

    def _merge_closest(
        self, kernel: Kernel, clusters: tuple[Any, ...], queue: Queue, count: int
    ) -> Merges:
        live, *state = map(self.upload, queue[:4])
        pairs = self._integers((2, count))
        heights = self.empty(count, clusters[0])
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
