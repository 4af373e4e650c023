"""The search for swaps on Numba CUDA kernels: two launches a batch, and no wait."""

import numpy as np

from gpuclust.kernels.cuda.medoids import CANDIDATES, RUN, THREADS, swap_changes, swap_sums
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.plan import blocks
from gpuclust.ops.portable.medoids import NearestMedoids, SwapSearch
from gpuclust.ops.records import Array

_RUNS = 128  # a small matrix has shorter runs, so that it still fills a GPU
_SHORTEST_RUN = 16


class CudaSwapSearch(SwapSearch):
    ops: CudaOps

    def assign(self, assignment: NearestMedoids) -> None:
        k, labels, *state = assignment
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
        sizes = np.bincount(labels, minlength=k)
        run = min(max(self.n // _RUNS, _SHORTEST_RUN), RUN)
        runs = -(-sizes // run)
        first_rows = np.cumsum(sizes) - sizes
        first_runs = np.append(0, np.cumsum(runs))
        edges = np.repeat(first_rows - run * first_runs[:-1], runs) + run * np.arange(runs.sum())
        self.order, self.edges, self.first_runs = (
            self.ops.upload(part.astype(np.int32))
            for part in (order, np.append(edges, self.n), first_runs)
        )
        real = self.ops.float_type(self.matrix)
        self.state = self.ops.upload(np.stack([part[order] for part in state], dtype=real))

    def changes(self, start: int, stop: int) -> Array:
        ops = self.ops
        runs = self.edges.shape[0] - 1
        width = stop - start
        gains, losses = ops.empty((runs, width), self.matrix), ops.empty((runs, width), self.matrix)
        changes = ops.empty(width, self.matrix)
        ops.gpu.launch(
            swap_sums, (runs, blocks(width, THREADS)), THREADS,
            self.matrix, start, self.order, self.edges, self.state, gains, losses,
        )  # fmt: skip
        ops.gpu.launch(
            swap_changes, (blocks(width, CANDIDATES),), 32 * CANDIDATES,
            gains, losses, self.first_runs, changes,
        )  # fmt: skip
        return changes
