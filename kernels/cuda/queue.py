"""The steps on a `Queue` (see `gpuclust.ops.records`) that both sequential kernels share.

Those kernels are one block of 512 threads, since only a block can wait for itself between two
merges. Thread t owns positions t, t + 512, and so on.
"""

from numpy import int32, ndarray

from gpuclust.kernels.cuda.launch import cuda, device_function
from gpuclust.kernels.cuda.minimum import block_min, nothing_found
from gpuclust.kernels.formulas import GONE

THREADS = 512
WARPS = THREADS // 32


@device_function
def front(
    ages: ndarray, neighbours: ndarray, bounds: ndarray, values: ndarray, keys: ndarray
) -> tuple[int, int, float, bool]:
    """The first cluster with the least bound, its neighbour, the bound, and whether it is exact."""
    bound, i = nothing_found(bounds)
    for at in range(cuda.threadIdx.x, bounds.shape[0], THREADS):
        if bounds[at] < bound:
            bound = bounds[at]
            i = int32(at)
    bound, i = block_min(bound, i, values, keys, 4)
    j = neighbours[i]
    current = j != i and ages[j] <= ages[i]
    cuda.syncthreads()  # every thread has decided before any changes the queue
    return i, j, bound, current


@device_function
def settle(
    neighbours: ndarray,
    bounds: ndarray,
    i: int,
    bound: float,
    j: int,
    values: ndarray,
    keys: ndarray,
) -> None:
    """Give cluster i the best of the neighbours j that the threads found."""
    bound, j = block_min(bound, j, values, keys, 4)
    if cuda.threadIdx.x == 0:
        neighbours[i] = i if j == GONE else j
        bounds[i] = bound


@device_function
def retire(
    ages: ndarray, neighbours: ndarray, bounds: ndarray, keep: int, drop: int, age: int
) -> None:
    """Mark a merge. The union goes to the front, which has it searched next."""
    ages[keep] = age
    neighbours[keep] = keep
    bounds[keep] = -1
    ages[drop], neighbours[drop], bounds[drop] = GONE, drop, nothing_found(bounds)[0]
