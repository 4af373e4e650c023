"""Splitting many clusters at once; `ops/divisive/contract.py` defines each kernel's result.

Blocks have 256 threads. Every sum has a fixed order.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES, block_min, nothing_found

THREADS = 256
WARPS = THREADS // 32
RUN = 256  # rows that one warp adds up: few enough for float32, and for a full GPU at the root


@device_function
def _warp_and_lane() -> tuple[uint32, uint32]:
    thread = uint32(cuda.threadIdx.x)
    return uint32(uint32(cuda.blockIdx.x) * WARPS + (thread >> 5)), uint32(thread & 31)


@kernel("real[:,:] int32[:] int32[:] int32[:] real[:,:]")
def survey(matrix: ndarray, rows: ndarray, edges: ndarray, owners: ndarray, out: ndarray) -> None:
    """A warp owns one position. Its cluster's rows ascend, so the lanes read nearby cells."""
    at, lane = _warp_and_lane()
    if at < len(rows):
        row, owner = uint32(rows[at]), uint32(owners[at])
        total = farthest = matrix.dtype.type(0)
        j, stop = uint32(edges[owner] + lane), uint32(edges[uint32(owner + 1)])
        while j < stop:
            distance = matrix[row, uint32(rows[j])]
            total, farthest, j = total + distance, max(farthest, distance), uint32(j + 32)
        for level in range(5):
            total += cuda.shfl_xor_sync(ALL_LANES, total, 1 << level)
            farthest = max(farthest, cuda.shfl_xor_sync(ALL_LANES, farthest, 1 << level))
        if lane == 0:
            out[0, at], out[1, at] = total, farthest


@kernel("real[:,:] int32[:] int32[:] int32[:] real[:,:]")
def splinter(
    matrix: ndarray, rows: ndarray, edges: ndarray, clusters: ndarray, state: ndarray
) -> None:
    """A block owns one cluster, and a thread every 256th of its positions.

    `state` holds the totals, of which a leaver's becomes minus infinity, and then the sums of the
    distances to the leavers, which start as zeros.
    """
    values, keys = cuda.shared.array(WARPS, matrix.dtype), cuda.shared.array(WARPS, int32)
    real, cluster = matrix.dtype.type, uint32(clusters[cuda.blockIdx.x])
    start, stop = uint32(edges[cluster]), uint32(edges[uint32(cluster + 1)])
    gone, leaver = int32(0), uint32(start)
    while True:
        row, others = uint32(rows[leaver]), real(int32(stop - start - 1) - gone)
        least, key = nothing_found(matrix)
        j = uint32(start + cuda.threadIdx.x)
        while j < stop:
            shortfall = -state[0, j]
            if gone:
                part = state[1, j] + matrix[row, uint32(rows[j])]
                state[1, j], shortfall = part, part * others + (shortfall + part) * real(gone)
            if shortfall < least:
                least, key = shortfall, int32(j)
            j = uint32(j + THREADS)
        least, key = block_min(least, key, values, keys, 3)
        if not least < real(0):
            return
        gone, leaver = int32(gone + 1), uint32(key)
        if (leaver - start) & (THREADS - 1) == cuda.threadIdx.x:
            state[0, leaver] = real(-math.inf)
        if gone == int32(stop - start - 1):
            return


@kernel("real[:,:] int32[:,:] real[:,:] int32[:] real[:,:]")
def right_sums(
    points: ndarray, runs: ndarray, planes: ndarray, sides: ndarray, sums: ndarray
) -> None:
    """A warp owns one run. Its lanes take a row each for the sides, and then a column each."""
    run, lane = _warp_and_lane()
    if run < len(runs):
        start, stop, plane = uint32(runs[run, 0]), uint32(runs[run, 1]), uint32(runs[run, 2])
        real, d, i = points.dtype.type, uint32(points.shape[1]), uint32(start + lane)
        while i < stop:
            total = real(0)
            for c in range(d):
                total += points[i, uint32(c)] * planes[plane, uint32(c)]
            sides[i], i = total > planes[plane, d], uint32(i + 32)
        cuda.syncwarp()
        column = lane
        while column <= d:
            total = real(0)
            for row in range(start, stop):
                if sides[uint32(row)]:
                    total += points[uint32(row), column] if column < d else real(1)
            sums[run, column], column = total, uint32(column + 32)
