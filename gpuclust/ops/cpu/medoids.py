"""The search for swaps on a Numba CPU kernel."""

import numpy as np

from gpuclust.kernels.cpu.medoids import swap_sums
from gpuclust.kernels.cpu.threads import for_ranges, thread_count
from gpuclust.ops.portable.medoids import NearestMedoids, SwapSearch
from gpuclust.ops.records import Array

# Candidates of one task. Longer pieces of a row come from memory faster, while the sums fit the
# cache. Each candidate is summed by one thread, in the order of the rows, whatever the split.
_NARROWEST = 64
_WIDEST = 1024


class CpuSwapSearch(SwapSearch):
    def assign(self, assignment: NearestMedoids) -> None:
        self.assignment = assignment

    def changes(self, start: int, stop: int) -> Array:
        changes = np.empty(stop - start)
        (k, *state) = self.assignment
        matrix = self.matrix.view()
        matrix.flags.writeable = False  # one compiled kernel for writable and read-only input

        def task(first: int, last: int) -> None:
            gains = np.zeros(last - first)
            losses = np.zeros((k, last - first))
            swap_sums(matrix, start + first, *state, gains, losses)
            changes[first:last] = losses.min(axis=0) - gains

        step = min(max(-(-len(changes) // thread_count()), _NARROWEST), _WIDEST)
        for_ranges(task, len(changes), step, len(changes) * self.n)
        return changes
