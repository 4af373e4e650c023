"""The mean distances from some rows to each cluster, of which two are kept.

A thread owns one scored row, which is a column of the block. So a warp reads adjacent cells, all
its threads reach the end of a cluster together, and every sum has a fixed order.
"""

from numpy import ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, kernel

THREADS = 64  # small blocks, so that a few thousand scored rows still reach every multiprocessor
AHEAD = 8  # loads that a thread has in flight


@kernel("real[:,:] real[:] int32[:] int32[:] real[:,:]")
def tally_block(
    block: ndarray, shares: ndarray, closes: ndarray, clusters: ndarray, state: ndarray
) -> None:
    """The rows of `state` are the running mean, its error, the own mean and the nearest.

    Sums are compensated (Kahan), because float32 would lose digits over a large cluster.
    """
    j, count = uint32(cuda.grid(1)), uint32(block.shape[0])
    if j >= block.shape[1]:
        return
    loaded, zero = cuda.local.array(AHEAD, block.dtype), block.dtype.type(0)
    running, error, own, nearest = state[0, j], state[1, j], state[2, j], state[3, j]
    cluster, start = clusters[j], uint32(0)
    while start < count:
        for step in range(AHEAD):
            loaded[step] = block[min(uint32(start + step), uint32(count - 1)), j]
        for step in range(AHEAD):
            i = uint32(start + step)
            if i < count:
                term = shares[i] * loaded[step] - error
                total = running + term
                running, error = total, (total - running) - term
                if closes[i] >= 0:
                    if closes[i] == cluster:
                        own = running
                    else:
                        nearest = min(nearest, running)
                    running, error = zero, zero
        start = uint32(start + AHEAD)
    state[0, j], state[1, j], state[2, j], state[3, j] = running, error, own, nearest
