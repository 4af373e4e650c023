"""The k nearest neighbours of each row, from blocks of distances."""

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel

THREADS = 128
_AHEAD = 8  # loads that a thread has in flight


@device_function
def _insert(value: float, index: int, own: int, indices: ndarray, found: ndarray) -> None:
    """In place of the last of a sorted list."""
    at = uint32(len(found) - 1)
    while at:
        before = uint32(at - 1)
        if not precedes(value, index, found[before, own], indices[before, own]):
            break
        found[at, own], indices[at, own], at = found[before, own], indices[before, own], before
    found[at, own], indices[at, own] = value, index


@kernel("real[:,:] int32 int32 int32[:,:] real[:,:]")
def keep_nearest(block: ndarray, top: int, side: int, indices: ndarray, found: ndarray) -> None:
    """Offer rows `top` on as neighbours to rows `side` on, which lie along and across the block.

    A thread owns one column of the block and that row's sorted list, a column of the (k, n)
    outputs, so all of a warp's accesses are adjacent. The worst of a list stays in registers, and
    after the first blocks nearly every candidate fails against it.
    """
    ahead, column = cuda.local.array(_AHEAD, block.dtype), uint32(cuda.grid(1))
    if column < block.shape[1]:
        own, last, count = uint32(side + column), uint32(len(found) - 1), uint32(len(block))
        worst, worst_index, start = found[last, own], indices[last, own], uint32(0)
        while start < count:
            for j in range(_AHEAD):
                ahead[j] = block[min(uint32(start + j), uint32(count - 1)), column]
            least = ahead[0]
            for j in range(1, _AHEAD):
                least = min(least, ahead[j])
            if least <= worst:
                for row in range(start, min(uint32(start + _AHEAD), count)):
                    value, index = block[uint32(row), column], int32(top + row)
                    if index != own and precedes(value, index, worst, worst_index):
                        _insert(value, index, own, indices, found)
                        worst, worst_index = found[last, own], indices[last, own]
            start = uint32(start + _AHEAD)
