"""Sorted lists of the k least (value, key) pairs, which every search fills.

A list is a column of `found` and of `keys`, so a warp's lists are adjacent. Where the blocks of a
grid's second axis split the candidates, each split has lists of its own, side by side.
"""

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel

THREADS = 32  # small blocks, so that a few thousand lists still reach every multiprocessor
_AHEAD = 8  # loads that a thread has in flight


@device_function
def list_of(row: int, rows: int) -> uint32:
    """The list that this block keeps for one of the rows."""
    return uint32(cuda.blockIdx.y * rows + row)


@device_function
def worst_of(found: ndarray, keys: ndarray, own: int) -> tuple[float, int32]:
    last = uint32(found.shape[0] - 1)
    return found[last, own], keys[last, own]


@device_function
def insert(value: float, key: int, found: ndarray, keys: ndarray, own: int) -> tuple[float, int32]:
    """In place of the worst, which must not precede it. Returns the new worst."""
    at = uint32(found.shape[0] - 1)
    while at:
        before = uint32(at - 1)
        if not precedes(value, key, found[before, own], keys[before, own]):
            break
        found[at, own], keys[at, own] = found[before, own], keys[before, own]
        at = before
    found[at, own] = value
    keys[at, own] = key
    return worst_of(found, keys, own)


@kernel("real[:,:] int32[:,:] real[:,:] int32[:,:]")
def merge_lists(parts: ndarray, part_keys: ndarray, found: ndarray, keys: ndarray) -> None:
    """Join the lists of all splits. A thread owns one row."""
    own = uint32(cuda.grid(1))
    rows = uint32(found.shape[1])
    if own >= rows:
        return
    for at in range(found.shape[0]):
        found[at, own], keys[at, own] = parts[at, own], part_keys[at, own]
    worst, worst_key = worst_of(found, keys, own)
    other = uint32(own + rows)
    while other < parts.shape[1]:
        for at in range(found.shape[0]):
            value, key = parts[at, other], part_keys[at, other]
            if not precedes(value, key, worst, worst_key):
                break
            worst, worst_key = insert(value, key, found, keys, own)
        other = uint32(other + rows)


@kernel("real[:,:] real[:,:] int32[:,:]")
def keep_nearest(matrix: ndarray, found: ndarray, keys: ndarray) -> None:
    """The nearest rows in a symmetric matrix, with their numbers as keys.

    A thread owns one column, so a warp reads adjacent cells, and the splits take 8 rows in turn.
    The worst of a list stays in registers, and soon nearly every candidate fails against it.
    """
    ahead = cuda.local.array(_AHEAD, matrix.dtype)
    column = uint32(cuda.grid(1))
    n = uint32(matrix.shape[0])
    if column >= n:
        return
    own = list_of(column, n)
    worst, worst_key = worst_of(found, keys, own)
    start = uint32(cuda.blockIdx.y * _AHEAD)
    while start < n:
        for j in range(_AHEAD):
            ahead[j] = matrix[min(uint32(start + j), uint32(n - 1)), column]
        least = ahead[0]
        for j in range(1, _AHEAD):
            least = min(least, ahead[j])
        if least <= worst:
            for row in range(start, min(uint32(start + _AHEAD), n)):
                value = matrix[uint32(row), column]
                if row != column and precedes(value, int32(row), worst, worst_key):
                    worst, worst_key = insert(value, int32(row), found, keys, own)
        start = uint32(start + cuda.gridDim.y * _AHEAD)
