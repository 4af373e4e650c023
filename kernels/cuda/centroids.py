"""Merging clusters that are held as centroids."""

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda import queue
from gpuclust.kernels.cuda.formulas import centroid_gap, merged_size, merged_spread, normalise
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES, nothing_found
from gpuclust.kernels.cuda.queue import WARPS as QUEUE_WARPS
from gpuclust.kernels.formulas import AVERAGE, WARD, WEIGHTED

THREADS = 256
PAIRS_PER_BLOCK = THREADS // 32


@device_function
def _gap(values: ndarray, a: uint32, b: uint32, c: int) -> float:
    anchor = uint32(2 * c)
    offset = uint32(2 * c + 1)
    return centroid_gap(values[a, anchor], values[a, offset], values[b, anchor], values[b, offset])


@device_function
def _merge(
    method: int, values: ndarray, masses: ndarray, sizes: ndarray, a: int, b: int, height: float
) -> None:
    """Move centroid a to the union with b. A whole warp calls this, and shares the columns."""
    lane = cuda.threadIdx.x & 31
    keep = uint32(a)
    drop = uint32(b)
    share = sizes.dtype.type(0)
    if lane == 0:
        share = sizes[drop] / (sizes[keep] + sizes[drop])
        if AVERAGE <= method <= WEIGHTED:
            masses[keep] = merged_spread(
                sizes[keep], sizes[drop], masses[keep], masses[drop], height
            )
        sizes[keep] = merged_size(method, sizes[keep], sizes[drop])
        if method == WARD:
            masses[keep] = masses.dtype.type(0.5) / sizes[keep]
    share = cuda.shfl_sync(ALL_LANES, share, 0)
    for c in range(lane, values.shape[1] >> 1, 32):
        values[keep, uint32(2 * c + 1)] += share * _gap(values, drop, keep, c)


@kernel("real[:,:] real[:] real[:] int32 int32[:] int32[:] real[:]")
def merge_centroids(
    values: ndarray, masses: ndarray, sizes: ndarray, method: int, keep: ndarray, drop: ndarray,
    heights: ndarray,
) -> None:  # fmt: skip
    """A warp owns one pair."""
    pair = uint32(cuda.grid(1) >> 5)
    if pair < keep.shape[0]:
        _merge(method, values, masses, sizes, keep[pair], drop[pair], heights[pair])


@device_function
def _dissimilarity(metric: int, values: ndarray, masses: ndarray, a: uint32, b: uint32) -> float:
    total = zero = values.dtype.type(0)
    for c in range(values.shape[1] >> 1):
        gap = _gap(values, a, b, c)
        total += gap * gap
    return normalise(metric, total, masses[a], masses[b], zero)


@kernel(
    "real[:,:] real[:] real[:] int32 int32 "
    "int32[:] int32[:] int32[:] real[:] int32 int32[:,:] real[:]"
)
def merge_closest_centroids(
    values: ndarray,
    masses: ndarray,
    sizes: ndarray,
    method: int,
    metric: int,
    live: ndarray,
    ages: ndarray,
    neighbours: ndarray,
    bounds: ndarray,
    clock: int,
    pairs: ndarray,
    heights: ndarray,
) -> None:
    """Fill `pairs` (2, count) and `heights` with the closest pair, again and again."""
    least = cuda.shared.array(QUEUE_WARPS, values.dtype)
    keys = cuda.shared.array(QUEUE_WARPS, int32)
    thread = cuda.threadIdx.x
    step = 0
    while step < heights.shape[0]:
        i, j, bound, current = queue.front(ages, neighbours, bounds, least, keys)
        if current:
            keep, drop = min(i, j), max(i, j)
            if thread < 32:
                _merge(method, values, masses, sizes, live[keep], live[drop], bound)
            if thread == 0:
                pairs[0, step], pairs[1, step], heights[step] = live[keep], live[drop], bound
                queue.retire(ages, neighbours, bounds, keep, drop, clock + step + 1)
            step += 1
        else:
            row = uint32(live[i])
            age = ages[i]
            best, nearest = nothing_found(values)
            for at in range(thread, live.shape[0], queue.THREADS):
                if ages[at] <= age and at != i:
                    value = _dissimilarity(metric, values, masses, row, uint32(live[at]))
                    if value < best:
                        best = value
                        nearest = int32(at)
            queue.settle(neighbours, bounds, i, best, nearest, least, keys)
        cuda.syncthreads()
