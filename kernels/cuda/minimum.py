"""Minima of (value, key) pairs: by warp shuffles, and across a block."""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import cuda, device_function
from gpuclust.kernels.formulas import GONE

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
            value = other
            key = other_key
    return value, key


@device_function
def warp_or(bits: int) -> int:
    """The bits that any lane has set, in all of them."""
    for level in range(5):
        bits |= cuda.shfl_xor_sync(ALL_LANES, bits, 1 << level)
    return bits


@device_function
def block_min(
    value: float, key: int, values: ndarray, keys: ndarray, levels: int
) -> tuple[float, int]:
    """The least pair of a block of 2^levels warps, in every thread. Shared arrays hold one each."""
    thread = uint32(cuda.threadIdx.x)
    value, key = warp_min(value, key, 5)
    if thread & 31 == 0:
        values[thread >> 5] = value
        keys[thread >> 5] = key
    cuda.syncthreads()
    warp = uint32(thread & ((1 << levels) - 1))
    value, key = warp_min(values[warp], keys[warp], levels)
    cuda.syncthreads()
    return value, key
