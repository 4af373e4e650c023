"""What it costs to swap a row in for a medoid.

The rows are sorted by cluster and cut into runs that lie within one cluster. A thread owns one
candidate, so a warp reads adjacent cells of the matrix, and all sums have a fixed order.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, kernel
from gpuclust.kernels.cuda.shuffles import lane_sum

THREADS = 128
RUN = THREADS  # the most rows in a run: each thread stages one
CANDIDATES = 2  # of a block of `swap_changes`


@kernel("real[:,:] int32 int32[:] int32[:] real[:,:] real[:,:] real[:,:]")
def swap_sums(
    matrix: ndarray,
    start: int,
    order: ndarray,
    edges: ndarray,
    state: ndarray,
    gains: ndarray,
    losses: ndarray,
) -> None:
    """Block (r, t) sums run r for the 128 candidates of tile t, into row r of the outputs.

    `state` holds the nearest distances, the second nearest and the weights, as sorted by `order`.
    """
    rows = cuda.shared.array(RUN, uint32)
    staged = cuda.shared.array((3, RUN), matrix.dtype)
    thread, run = uint32(cuda.threadIdx.x), uint32(cuda.blockIdx.x)
    count = uint32(edges[uint32(run + 1)] - edges[run])
    if thread < count:
        at = uint32(edges[run] + thread)
        rows[thread] = order[at]
        for part in range(3):
            staged[part, thread] = state[part, at]
    cuda.syncthreads()

    candidate = uint32(cuda.blockIdx.y * THREADS + thread)
    if candidate < gains.shape[1]:
        column = uint32(start + candidate)
        zero = matrix.dtype.type(0)
        gain = zero
        loss = zero
        for step in range(count):
            i = uint32(step)
            change = staged[2, i] * (min(matrix[rows[i], column], staged[1, i]) - staged[0, i])
            gain -= min(change, zero)
            loss += max(change, zero)
        gains[run, candidate] = gain
        losses[run, candidate] = loss


@kernel("real[:,:] real[:,:] int32[:] real[:]")
def swap_changes(gains: ndarray, losses: ndarray, first_runs: ndarray, changes: ndarray) -> None:
    """A warp adds up the runs of one candidate, and keeps the cluster that loses least."""
    candidate = uint32(cuda.grid(1) >> 5)
    lane = int32(cuda.threadIdx.x & 31)
    if candidate >= changes.shape[0]:
        return
    gain = changes.dtype.type(0)
    least = changes.dtype.type(math.inf)
    for cluster in range(int32(first_runs.shape[0] - 1)):
        loss = changes.dtype.type(0)
        for run in range(first_runs[uint32(cluster)] + lane, first_runs[uint32(cluster + 1)], 32):
            gain += gains[uint32(run), candidate]
            loss += losses[uint32(run), candidate]
        least = min(least, lane_sum(loss, 0, 5))
    gain = lane_sum(gain, 0, 5)
    if lane == 0:
        changes[candidate] = least - gain
