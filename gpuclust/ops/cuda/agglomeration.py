"""Agglomeration on Numba CUDA kernels. Only searches wait for the GPU, once each."""

from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.kernels.cuda import centroids as centroid_kernels
from gpuclust.kernels.cuda import matrix as matrix_kernels
from gpuclust.kernels.cuda import members
from gpuclust.kernels.cuda import queue as queue_kernels
from gpuclust.kernels.cuda.launch import Kernel
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.cuda.neighbours import Lists, splits_for
from gpuclust.ops.plan import blocks
from gpuclust.ops.portable.agglomeration import Agglomeration, Members
from gpuclust.ops.records import Array, Centroids, Matrix, Merges, Neighbours, Queue


class CudaAgglomeration(Agglomeration):
    ops: CudaOps
    condensed = True

    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        grid = (blocks(len(merges.keep), centroid_kernels.PAIRS_PER_BLOCK),)
        self.ops.gpu.launch(
            centroid_kernels.merge_centroids, grid, centroid_kernels.THREADS,
            *_centroid_arguments(centroids), *map(self.ops.upload, merges),
        )  # fmt: skip

    def merge_closest_centroids(self, centroids: Centroids, queue: Queue, count: int) -> Merges:
        kernel = centroid_kernels.merge_closest_centroids
        arguments = *_centroid_arguments(centroids), centroids.points.formula
        return self._merge_closest(kernel, arguments, queue, count)

    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        grid = (count * blocks(matrix.n - first, matrix_kernels.THREADS),)
        self.ops.gpu.launch(
            matrix_kernels.condense, grid, matrix_kernels.THREADS,
            matrix.cells, matrix.n, matrix.method, block, first, pairs,
        )  # fmt: skip

    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        positions = np.searchsorted(live, rows).astype(np.int32)
        row_blocks = blocks(len(rows), matrix_kernels.ROWS)
        splits = splits_for(row_blocks, len(live))
        shape = 1, splits * len(rows)
        found = Lists(self.ops.empty(shape, matrix.cells), self._integers(shape), splits)
        self.ops.gpu.launch(
            matrix_kernels.row_min, (row_blocks, splits), matrix_kernels.THREADS,
            matrix.cells, matrix.n, *map(self.ops.upload, (rows, live, positions)),
            blocks(len(live), splits), found.values, found.keys,
        )  # fmt: skip
        values, keys = found.fetch(self.ops.gpu)
        return Neighbours(rows ^ keys[0], values[0])

    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        untouched = np.delete(live, np.searchsorted(live, merges.keep))
        survivors = np.concatenate([merges.keep, untouched])
        new_sizes = self.ops.xp.asarray(matrix.sizes, copy=True)
        grid = (len(merges.keep) * blocks(len(survivors), matrix_kernels.THREADS),)
        self.ops.gpu.launch(
            matrix_kernels.merge_rows, grid, matrix_kernels.THREADS, matrix.cells, matrix.n,
            matrix.method, matrix.sizes, new_sizes,
            *map(self.ops.upload, (survivors, merges.drop, merges.heights)),
        )  # fmt: skip
        matrix.sizes = new_sizes
        return self.row_min(matrix, rows, live)

    def merge_closest_rows(self, matrix: Matrix, queue: Queue, count: int) -> Merges:
        arguments = matrix.cells, matrix.n, matrix.sizes, matrix.method
        return self._merge_closest(matrix_kernels.merge_closest_rows, arguments, queue, count)

    def _integers(self, shape: int | tuple[int, int]) -> Array:
        return self.ops.xp.empty(shape, dtype=self.ops.xp.int32, device=self.ops.device)

    def _merge_closest(
        self, kernel: Kernel, clusters: tuple[Any, ...], queue: Queue, count: int
    ) -> Merges:
        live, *state = map(self.ops.upload, queue[:4])
        pairs = self._integers((2, count))
        heights = self.ops.empty(count, clusters[0])
        self.ops.gpu.launch(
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
        pairs, heights, *state = self.ops.download(pairs, heights, *state)
        queue.ages[:], queue.neighbours[:], queue.bounds[:] = state
        return Merges(pairs[0], pairs[1], heights)


def _centroid_arguments(centroids: Centroids) -> tuple[Any, ...]:
    return centroids.points.values, centroids.points.masses, centroids.sizes, centroids.method


class CudaMembers(Members):
    """The tile of distances, and then a fold of its block."""

    ops: CudaOps

    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        ops = self.ops
        (shares, starts, _) = self._uploaded
        width = len(self.slots) - first
        out = ops.xp.zeros((len(rows), width), dtype=shares.dtype, device=ops.device)
        for span, edges, some in self.pieces(rows):
            grid = (-(-width // members.THREADS), span.stop - span.start)
            ops.gpu.launch(
                members.fold_block, grid, members.THREADS, self.block(some, first),
                *map(ops.upload, (self.shares[some], edges)), shares, starts[first:],
                self.largest, out[span, :],
            )  # fmt: skip
        return out

    def nearest(self, rows: np.ndarray) -> Neighbours:
        gpu = self.ops.gpu
        shares, _, slots = self._uploaded
        own = gpu.upload(self.slots[rows])
        height = min(len(rows), self.block_rows)
        splits = splits_for(height, len(self.slots), members.SEARCH_THREADS)
        found = Lists.empty(gpu, 1, len(rows), splits, shares)
        top = 0
        for some in self.batches(rows):
            gpu.launch(
                members.block_nearest, (len(some), splits), members.SEARCH_THREADS,
                self.between(some), top, own, slots, found.values, found.keys,
            )  # fmt: skip
            top += len(some)
        values, keys = found.fetch(gpu)
        return Neighbours(self.slots[rows] ^ keys[0], values[0])

    @cached_property
    def _uploaded(self) -> list[Array]:
        return [self.ops.upload(part) for part in (self.shares, self.starts, self.slots)]
