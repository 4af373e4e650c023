"""The k nearest by Euclidean distances, from a block of products that tensor cores have made.

The arguments are those of `nearest.py`, and the test of a pair is that of `filtered.py`. A warp
owns one row and its list. It reads 256 products at a time, and measures the most promising pair
until the limit rules out the rest.
"""

import math

from numpy import float32, int32, ndarray, uint32

from gpuclust.kernels.cuda.filtered import Points, gap_of
from gpuclust.kernels.cuda.formulas import normalise, precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.lists import insert, list_of, worst_of
from gpuclust.kernels.cuda.minimum import ALL_LANES, warp_min
from gpuclust.kernels.cuda.sketch import FLOOR, MASS
from gpuclust.kernels.cuda.tile import clamped
from gpuclust.kernels.formulas import CENTROIDS, GONE

THREADS = 128
WARPS = THREADS // 32
_AHEAD = 8  # loads that a lane has in flight
_STEP = 32 * _AHEAD


@device_function
def _exact(points: Points, a: uint32, b: uint32) -> float:
    """By direct differences. The lanes read 32 coordinates at once, and all add them in order."""
    formula, values, masses, cores = points
    width = uint32(values.shape[1] >> 1 if formula >= CENTROIDS else values.shape[1])
    lane = uint32(cuda.threadIdx.x & 31)
    total = zero = values.dtype.type(0)
    coming = gap_of(formula, values, a, b, lane) if lane < width else zero
    for start in range(32, width + 32, 32):
        gaps = coming
        coming = gap_of(formula, values, a, b, start + lane) if start + lane < width else zero
        for source in range(32):
            gap = cuda.shfl_sync(ALL_LANES, gaps, source)
            total += gap * gap
    return max(normalise(formula, total, masses[a], masses[b], zero), cores[b])


@device_function
def _take_least(lowers: ndarray, masses: ndarray, limit: float) -> int:
    """Strike off and return the pair with the least bound within the limit, or GONE."""
    lane = int32(cuda.threadIdx.x & 31)
    least = float32(math.inf)
    at = int32(GONE)
    for turn in range(_AHEAD):
        if (lowers[turn] <= limit * masses[turn]) & (lowers[turn] <= least):
            least = lowers[turn]
            at = int32(32 * turn + lane)
    at = warp_min(least, at, 5)[1]
    for turn in range(_AHEAD):
        lowers[turn] = float32(math.nan) if at == 32 * turn + lane else lowers[turn]
    return at


@device_function
def _strike_later_keys(
    lowers: ndarray, slots: ndarray, first: int, masked_slot: int, worst_key: int
) -> None:
    """Only a lesser key precedes a distance of 0. So most equal rows cost no turn of their own."""
    lane = uint32(cuda.threadIdx.x & 31)
    for turn in range(_AHEAD):
        key = int32(masked_slot ^ slots[clamped(first + 32 * turn + lane, slots.shape[0])])
        lowers[turn] = lowers[turn] if key < worst_key else float32(math.nan)


@kernel(
    "real[:,:] real[:] real[:] int32 int32[:] int32[:] int32[:] int32 "
    "float32[:,:] int32 int32 float32[:,:] real real[:,:] int32[:,:]"
)
def sift_products(
    values: ndarray,
    masses: ndarray,
    cores: ndarray,
    formula: int,
    slots: ndarray,
    groups: ndarray,
    rows: ndarray,
    tie_mask: int,
    products: ndarray,
    top: int,
    side: int,
    facts: ndarray,
    unit: float,
    found: ndarray,
    keys: ndarray,
) -> None:
    """`products` are of `rows` from `top` on, and the columns from `side` on.

    The splits take steps in turn, and the lists carry over from one block of columns to the next.
    """
    lowers = cuda.local.array(_AHEAD, float32)
    pair_masses = cuda.local.array(_AHEAD, float32)
    lane = uint32(cuda.threadIdx.x & 31)
    row = uint32(cuda.grid(1) >> 5)
    if row >= products.shape[0]:
        return
    position = uint32(rows[uint32(top + row)])
    slot = uint32(slots[position])
    floor = facts[FLOOR, position]
    mass = facts[MASS, position]
    group = groups[position]
    own = list_of(top + row, rows.shape[0])
    worst, worst_key = worst_of(found, keys, own)
    cuda.syncwarp()  # from here on, only the first lane touches the list

    width = uint32(min(products.shape[1], slots.shape[0] - side))
    start = uint32(cuda.blockIdx.y * _STEP)
    while start < width:
        for turn in range(_AHEAD):
            at = clamped(start + 32 * turn + lane, width)
            column = uint32(side + at)
            lower = floor + facts[FLOOR, column] - float32(2) * products[row, at]
            allowed = (start + 32 * turn + lane < width) & (groups[column] != group)
            lowers[turn] = lower if allowed else float32(math.nan)
            pair_masses[turn] = mass + facts[MASS, column]

        while True:
            if worst == values.dtype.type(0):
                _strike_later_keys(lowers, slots, side + start, slot & tie_mask, worst_key)
            chosen = _take_least(lowers, pair_masses, float32(worst * unit))
            if chosen == GONE:
                break
            other = uint32(slots[uint32(side + start + chosen)])
            key = int32((slot & tie_mask) ^ other)
            value = _exact((formula, values, masses, cores), slot, other)
            if (lane == 0) & precedes(value, key, worst, worst_key):
                worst, worst_key = insert(value, key, found, keys, own)
            worst = cuda.shfl_sync(ALL_LANES, worst, 0)
            worst_key = cuda.shfl_sync(ALL_LANES, worst_key, 0)
        start = uint32(start + cuda.gridDim.y * _STEP)
