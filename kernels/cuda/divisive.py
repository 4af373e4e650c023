"""Splitting many clusters at once; `ops/portable/divisive.py` defines each kernel's result.

Every sum has a fixed order.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES, block_min, nothing_found
from gpuclust.kernels.cuda.shuffles import lane_sum

THREADS = 256  # of `splinter`
WARPS = THREADS // 32
SURVEYED = 2  # positions of a block of `survey`
LANES = 8  # that read one row together, and so a whole sector
SIDED = 8  # rows that a block of `plane_sides` takes at a time
RUN = 256  # rows that one warp adds up: few enough for float32, and for a full GPU at the root


@kernel("real[:,:] int32[:] int32[:] int32[:] real[:,:]")
def survey(matrix: ndarray, rows: ndarray, edges: ndarray, owners: ndarray, out: ndarray) -> None:
    """A warp owns one position. Its cluster's rows ascend, so the lanes read nearby cells."""
    at = uint32(cuda.grid(1) >> 5)
    lane = uint32(cuda.threadIdx.x & 31)
    if at < rows.shape[0]:
        row, owner = uint32(rows[at]), uint32(owners[at])
        total = farthest = matrix.dtype.type(0)
        j = uint32(edges[owner] + lane)
        stop = uint32(edges[uint32(owner + 1)])
        while j < stop:
            distance = matrix[row, uint32(rows[j])]
            total = total + distance
            farthest = max(farthest, distance)
            j = uint32(j + 32)
        for level in range(5):
            total += cuda.shfl_xor_sync(ALL_LANES, total, 1 << level)
            farthest = max(farthest, cuda.shfl_xor_sync(ALL_LANES, farthest, 1 << level))
        if lane == 0:
            out[0, at] = total
            out[1, at] = farthest


@kernel("real[:,:] int32[:] int32[:] int32[:] real[:,:]")
def splinter(
    matrix: ndarray, rows: ndarray, edges: ndarray, clusters: ndarray, state: ndarray
) -> None:
    """A block owns one cluster, and a thread every 256th of its positions.

    `state` holds the totals, of which a leaver's becomes minus infinity, and then the sums of the
    distances to the leavers, which start as zeros.
    """
    values = cuda.shared.array(WARPS, matrix.dtype)
    keys = cuda.shared.array(WARPS, int32)
    real = matrix.dtype.type
    cluster = uint32(clusters[cuda.blockIdx.x])
    start = uint32(edges[cluster])
    stop = uint32(edges[uint32(cluster + 1)])
    gone = int32(0)
    leaver = uint32(start)
    while True:
        row = uint32(rows[leaver])
        others = real(int32(stop - start - 1) - gone)
        least, key = nothing_found(matrix)
        j = uint32(start + cuda.threadIdx.x)
        while j < stop:
            shortfall = -state[0, j]
            if gone:
                part = state[1, j] + matrix[row, uint32(rows[j])]
                state[1, j], shortfall = part, part * others + (shortfall + part) * real(gone)
            if shortfall < least:
                least = shortfall
                key = int32(j)
            j = uint32(j + THREADS)
        least, key = block_min(least, key, values, keys, 3)
        if not least < real(0):
            return
        gone = int32(gone + 1)
        leaver = uint32(key)
        if (leaver - start) & (THREADS - 1) == cuda.threadIdx.x:
            state[0, leaver] = real(-math.inf)
        if gone == int32(stop - start - 1):
            return


@kernel("real[:,:] int32[:,:] real[:,:] int32[:]")
def plane_sides(points: ndarray, runs: ndarray, planes: ndarray, sides: ndarray) -> None:
    """The blocks (r, any) take the rows of run r in turn, and eight lanes own a row."""
    run, thread = uint32(cuda.blockIdx.x), uint32(cuda.threadIdx.x)
    stop, plane = uint32(runs[run, 1]), uint32(runs[run, 2])
    d = uint32(points.shape[1])
    top = uint32(runs[run, 0] + cuda.blockIdx.y * SIDED)
    while top < stop:
        row = uint32(top + (thread >> 3))
        total = points.dtype.type(0)
        if row < stop:
            for c in range(thread & 7, d, LANES):
                total += points[row, uint32(c)] * planes[plane, uint32(c)]
        total = lane_sum(total, 0, 3)
        if (row < stop) & (thread & 7 == 0):
            sides[row] = total > planes[plane, d]
        top = uint32(top + cuda.gridDim.y * SIDED)


@kernel("real[:,:] int32[:,:] int32[:] real[:,:]")
def right_sums(points: ndarray, runs: ndarray, sides: ndarray, sums: ndarray) -> None:
    """The blocks (r, any) take the columns of run r in turn. Each is a warp: 4 rows x 8 columns."""
    real = points.dtype.type
    run, lane = uint32(cuda.blockIdx.x), uint32(cuda.threadIdx.x)
    d = uint32(points.shape[1])
    first = uint32(cuda.blockIdx.y * LANES)
    while first <= d:
        column = uint32(first + (lane & 7))
        total = real(0)
        for row in range(runs[run, 0] + int32(lane >> 3), runs[run, 1], 32 // LANES):
            term = points[uint32(row), column] if column < d else real(1)
            total += term if sides[uint32(row)] else real(0)
        total = lane_sum(total, 3, 5)
        if (lane < LANES) & (column <= d):
            sums[run, column] = total
        first = uint32(first + cuda.gridDim.y * LANES)
