"""Distances between clusters on Numba CUDA kernels: the distance tile, then a fold of its block."""

from functools import cached_property

import numpy as np

from gpuclust.kernels.cuda import members as kernels
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.members.contract import Members
from gpuclust.ops.records import Array, Neighbours
from gpuclust.ops.search import Lists, splits_for


class CudaMembers(Members):
    ops: CudaOps

    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        ops = self.ops
        (shares, starts, _) = self._uploaded
        width = len(self.slots) - first
        out = ops.xp.zeros((len(rows), width), dtype=shares.dtype, device=ops.device)
        for span, edges, some in self.pieces(rows):
            grid = (-(-width // kernels.THREADS), span.stop - span.start)
            ops.gpu.launch(
                kernels.fold_block, grid, kernels.THREADS, self.block(some, first),
                *map(ops.upload, (self.shares[some], edges)), shares, starts[first:],
                self.largest, out[span, :],
            )  # fmt: skip
        return out

    def nearest(self, rows: np.ndarray) -> Neighbours:
        gpu = self.ops.gpu
        shares, _, slots = self._uploaded
        own = gpu.upload(self.slots[rows])
        height = min(len(rows), self.block_rows)
        splits = splits_for(height, len(self.slots), kernels.SEARCH_THREADS)
        found = Lists.empty(gpu, 1, len(rows), splits, shares)
        top = 0
        for some in self.batches(rows):
            gpu.launch(
                kernels.block_nearest, (len(some), splits), kernels.SEARCH_THREADS,
                self.between(some), top, own, slots, found.values, found.keys,
            )  # fmt: skip
            top += len(some)
        values, keys = found.fetch(gpu)
        return Neighbours(self.slots[rows] ^ keys[0], values[0])

    @cached_property
    def _uploaded(self) -> list[Array]:
        return [self.ops.upload(part) for part in (self.shares, self.starts, self.slots)]
