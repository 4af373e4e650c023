"""The search for swaps on Numba CUDA kernels: two launches a batch, and no wait."""

import numpy as np

from gpuclust.kernels.cuda.medoids import RUN, THREADS, swap_changes, swap_sums
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.medoids.contract import Assignment, SwapSearch
from gpuclust.ops.records import Array


class CudaSwapSearch(SwapSearch):
    ops: CudaOps

    def assign(self, assignment: Assignment) -> None:
        k, labels, *state = assignment
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
        sizes = np.bincount(labels, minlength=k)
        runs = -(-sizes // RUN)
        first_rows, first_runs = np.cumsum(sizes) - sizes, np.append(0, np.cumsum(runs))
        edges = np.repeat(first_rows - RUN * first_runs[:-1], runs) + RUN * np.arange(runs.sum())
        self.order, self.edges, self.first_runs = (
            self.ops.upload(part.astype(np.int32))
            for part in (order, np.append(edges, self.n), first_runs)
        )
        real = "f4" if self.matrix.dtype == self.ops.xp.float32 else "f8"
        self.state = self.ops.upload(np.stack([part[order] for part in state], dtype=real))

    def changes(self, start: int, stop: int) -> Array:
        ops, runs, width = self.ops, self.edges.shape[0] - 1, stop - start
        gains, losses = ops.empty((runs, width), self.matrix), ops.empty((runs, width), self.matrix)
        changes, tiles = ops.empty(width, self.matrix), -(-width // THREADS)
        ops.gpu.launch(
            swap_sums, (runs, tiles), THREADS,
            self.matrix, start, self.order, self.edges, self.state, gains, losses,
        )  # fmt: skip
        ops.gpu.launch(swap_changes, (tiles,), THREADS, gains, losses, self.first_runs, changes)
        return changes
