"""Distances between clusters on Numba CUDA kernels: the distance tile, then a fold of its block."""

from functools import cached_property

import numpy as np

from gpuclust.kernels.cuda import members as kernels
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.members.contract import Members
from gpuclust.ops.records import Array, Neighbours


class CudaMembers(Members):
    ops: CudaOps

    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        ops, (shares, starts, _) = self.ops, self._uploaded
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
        ops, (shares, _, slots), done = self.ops, self._uploaded, 0
        own, best = ops.upload(self.slots[rows]), ops.empty(len(rows), shares)
        keys = ops.empty(len(rows), slots)
        for some in self.batches(rows):
            span, done = slice(done, done + len(some)), done + len(some)
            ops.gpu.launch(
                kernels.block_nearest, (len(some),), kernels.SEARCH_THREADS, self.between(some),
                own[span], slots, best[span], keys[span],
            )  # fmt: skip
        best, keys = ops.download(best, keys)
        return Neighbours(self.slots[rows] ^ keys, best)

    @cached_property
    def _uploaded(self) -> list[Array]:
        return [self.ops.upload(part) for part in (self.shares, self.starts, self.slots)]
