"""Minima of (value, key) pairs: by warp shuffles, across a block, and across blocks."""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.formulas import GONE

THREADS = 256
ALL_LANES = 0xFFFFFFFF


@device_function
def nothing_found(like: ndarray) -> tuple[float, int32]:
    return like.dtype.type(math.inf), int32(GONE)


@device_function
def warp_min(value: float, key: int, levels: int) -> tuple[float, int]:
    """The least pair among each 2^levels adjacent lanes, in all of them."""
    for level in range(levels):
        other = cuda.shfl_xor_sync(ALL_LANES, value, 1 << level)
        other_key = cuda.shfl_xor_sync(ALL_LANES, key, 1 << level)
        if precedes(other, other_key, value, key):
            value, key = other, other_key
    return value, key


@device_function
def block_min(
    value: float, key: int, values: ndarray, keys: ndarray, levels: int
) -> tuple[float, int]:
    """The least pair of a block of 2^levels warps, in every thread. Shared arrays hold one each."""
    thread = uint32(cuda.threadIdx.x)
    value, key = warp_min(value, key, 5)
    if thread & 31 == 0:
        values[thread >> 5], keys[thread >> 5] = value, key
    cuda.syncthreads()
    warp = uint32(thread & ((1 << levels) - 1))
    value, key = warp_min(values[warp], keys[warp], levels)
    cuda.syncthreads()
    return value, key


@kernel("real[:,:] int32[:,:] real[:] int32[:]")
def combine_splits(values: ndarray, keys: ndarray, best: ndarray, best_keys: ndarray) -> None:
    """Reduce the results (splits, rows) of blocks that shared a row. A thread owns one row."""
    row = uint32(cuda.grid(1))
    if row < len(best):
        value, key = nothing_found(best)
        for split in range(len(values)):
            if precedes(values[split, row], keys[split, row], value, key):
                value, key = values[split, row], keys[split, row]
        best[row], best_keys[row] = value, key
