"""From a block of distances between points to distances between their clusters."""

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.lists import list_of
from gpuclust.kernels.cuda.minimum import block_min, nothing_found

THREADS = 128
SEARCH_THREADS = 512
SEARCH_WARPS = SEARCH_THREADS // 32


@device_function
def _join(largest: int, a: float, b: float) -> float:
    return max(a, b) if largest else a + b


@kernel("real[:,:] real[:] int32[:] real[:] int32[:] int32 real[:,:]")
def fold_block(
    block: ndarray, row_shares: ndarray, edges: ndarray, shares: ndarray, starts: ndarray,
    largest: int, out: ndarray,
) -> None:  # fmt: skip
    """Block (b, a) adds the run of rows a, against 128 clusters of columns, to `out`.

    It passes over those clusters' columns 128 at a time. A thread first folds one column, so that
    a warp reads adjacent cells, and then gathers its own cluster's columns from shared memory.
    """
    folded = cuda.shared.array(THREADS, block.dtype)
    thread = uint32(cuda.threadIdx.x)
    run = uint32(cuda.blockIdx.y)
    count = uint32(out.shape[1])
    first = uint32(cuda.blockIdx.x * THREADS)
    cluster = uint32(first + thread)
    zero = block.dtype.type(0)
    low = starts[min(cluster, count)]
    high = starts[min(uint32(cluster + 1), count)]
    start = starts[first]
    stop = starts[min(uint32(first + THREADS), count)]
    top = edges[run]
    bottom = edges[uint32(run + 1)]
    total = zero
    while start < stop:
        point = int32(start + thread)
        if point < stop:
            column = uint32(point - starts[0])
            part = zero
            for i in range(top, bottom):
                part = _join(largest, part, row_shares[uint32(i)] * block[uint32(i), column])
            folded[thread] = shares[uint32(point)] * part
        cuda.syncthreads()
        part = zero
        for at in range(max(low - start, 0), min(high - start, THREADS)):
            part = _join(largest, part, folded[uint32(at)])
        total = _join(largest, total, part)
        start = int32(start + THREADS)
        cuda.syncthreads()
    if cluster < count:
        out[run, cluster] = _join(largest, out[run, cluster], total)


@kernel("real[:,:] int32 int32[:] int32[:] real[:,:] int32[:,:]")
def block_nearest(
    block: ndarray, top: int, row_slots: ndarray, slots: ndarray, best: ndarray, keys: ndarray
) -> None:
    """The least cell of each row in the column of another slot, as lists of one (`lists.py`).

    The block has the rows from `top` on. The blocks (r, any) take row r's columns in turn.
    """
    values = cuda.shared.array(SEARCH_WARPS, block.dtype)
    ties = cuda.shared.array(SEARCH_WARPS, int32)
    row = uint32(cuda.blockIdx.x)
    slot = row_slots[uint32(top + row)]
    least, key = nothing_found(block)
    first = cuda.blockIdx.y * SEARCH_THREADS + cuda.threadIdx.x
    for column in range(first, slots.shape[0], cuda.gridDim.y * SEARCH_THREADS):
        value = block[row, uint32(column)]
        tie = int32(slot ^ slots[uint32(column)])
        if tie != 0 and precedes(value, tie, least, key):
            least = value
            key = tie
    least, key = block_min(least, key, values, ties, 4)
    if cuda.threadIdx.x == 0:
        own = list_of(top + row, row_slots.shape[0])
        best[0, own] = least
        keys[0, own] = key
