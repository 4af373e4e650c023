"""Greedy k-means++ with no word from the host: candidates are tried and drawn in turn.

`costs` (trials, n) holds each row's least cost if each candidate were chosen. Their weighted sums
are kept in float64 by tile of 256 rows, and by block of adjacent tiles. A draw descends from
blocks to tiles to rows.
"""

from numpy import float64, int32, ndarray, uint32

from gpuclust.kernels.cuda.assign import (
    ARGUMENTS,
    CENTRE_TILE,
    CENTRES,
    ROW_TILE,
    THREADS,
    fill_totals,
)
from gpuclust.kernels.cuda.group_sum import weight_of
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES
from gpuclust.kernels.cuda.row_tile import lane_index, warp_index

_WARPS = THREADS // 32
_BY_LANE = (_WARPS, 32)

# Values, the rows' weights, and whether the values are by row, and so have yet to be weighted.
Terms = tuple[ndarray, ndarray, bool]


@device_function
def _term(terms: Terms, at: uint32) -> float64:
    values, weights, is_by_row = terms
    if is_by_row:
        return float64(values[at] * weight_of(weights, at))
    return float64(values[at])


@device_function
def _warp_sum(terms: Terms, start: int, stop: int) -> float64:
    total = float64(0)
    at = uint32(start + lane_index())
    while at < uint32(stop):
        total += _term(terms, at)
        at = uint32(at + 32)
    for level in range(5):
        total += cuda.shfl_xor_sync(ALL_LANES, total, 1 << level)
    return total


@kernel(f"{ARGUMENTS} real[:] int32[:] real[:,:] float64[:,:] float64[:,:]")
def try_candidates(
    numbers: ndarray, codes: ndarray, d: int, categories: int, scales: ndarray, means: ndarray,
    modes: ndarray, gammas: ndarray, weights: ndarray, kept: ndarray, costs: ndarray,
    by_tile: ndarray, by_block: ndarray,
) -> None:  # fmt: skip
    """Update `costs` and their sums for new candidates. `kept[0]` is the last trial that won."""
    rows = cuda.shared.array(ROW_TILE, numbers.dtype)
    centres = cuda.shared.array(CENTRE_TILE, numbers.dtype, alignment=16)
    totals = cuda.local.array(CENTRES, numbers.dtype)
    table = numbers, codes, d, categories, scales
    trials = int32(costs.shape[0])
    n = costs.shape[1]
    tiles = by_tile.shape[1]
    step = (tiles + cuda.gridDim.x - 1) // cuda.gridDim.x
    first = cuda.blockIdx.x * step
    end = min((cuda.blockIdx.x + 1) * step, tiles)
    for tile in range(first, end):
        top = tile * THREADS
        fill_totals(table, (means, modes, gammas), top, 0, (rows, centres), totals)
        row = uint32(top + cuda.threadIdx.x)
        if row < n:
            least = costs[uint32(kept[0]), row]
            for trial in range(CENTRES):
                if trial < trials:
                    costs[trial, row] = min(least, totals[trial])
        cuda.syncthreads()
        for own in range(warp_index(), trials, _WARPS):
            total = _warp_sum((costs[uint32(own)], weights, True), top, min(top + THREADS, n))
            if lane_index() == 0:
                by_tile[uint32(own), uint32(tile)] = total
    cuda.syncthreads()
    for own in range(warp_index(), trials, _WARPS):
        total = _warp_sum((by_tile[uint32(own)], weights, False), first, end)
        if lane_index() == 0:
            by_block[uint32(own), uint32(cuda.blockIdx.x)] = total


@device_function
def _locate(
    terms: Terms, start: int, stop: int, target: float64, sums: ndarray
) -> tuple[int, float64]:
    """The first term at which the running sum reaches `target`, and how much of it that takes.

    The warp cuts the range in 32 until one term is left. Whatever the rounding, that is not 0,
    unless all are: then it is the first.
    """
    lane = lane_index()
    while stop - start > 1:
        step = (stop - start + 31) >> 5
        total = float64(0)
        for at in range(start + lane * step, min(start + (lane + 1) * step, stop)):
            total += _term(terms, uint32(at))
        cuda.syncwarp()
        sums[lane] = total
        cuda.syncwarp()
        chosen = 0
        passed = float64(0)
        for part in range(32):
            if (sums[part] > 0) & (passed < target):
                chosen = part
                target = target - passed
                passed = sums[part]
        start, stop = start + chosen * step, min(start + (chosen + 1) * step, stop)
    return start, target


@kernel("real[:,:] real[:] float64[:,:] float64[:,:] int32 float64[:] int32[:] int32[:]")
def draw_candidates(
    costs: ndarray, weights: ndarray, by_tile: ndarray, by_block: ndarray, tried: int,
    uniforms: ndarray, kept: ndarray, drawn: ndarray,
) -> None:  # fmt: skip
    """One block keeps the first of the cheapest trials, and each warp draws a row by its costs."""
    totals = cuda.shared.array(CENTRES, float64)
    sums = cuda.shared.array(_BY_LANE, float64)
    warp = warp_index()
    tiles = by_tile.shape[1]
    blocks = by_block.shape[1]
    for trial in range(warp, tried, _WARPS):
        total = _warp_sum((by_block[uint32(trial)], weights, False), 0, blocks)
        if lane_index() == 0:
            totals[uint32(trial)] = total
    cuda.syncthreads()
    best = uint32(0)
    for trial in range(1, tried):
        best = uint32(trial) if totals[uint32(trial)] < totals[best] else best
    if cuda.threadIdx.x == 0:
        kept[0] = best

    step = (tiles + blocks - 1) // blocks
    for trial in range(warp, drawn.shape[0], _WARPS):
        target = (1 - uniforms[uint32(trial)]) * totals[best]
        block, target = _locate((by_block[best], weights, False), 0, blocks, target, sums[warp])
        end = min((block + 1) * step, tiles)
        tile, target = _locate(
            (by_tile[best], weights, False), block * step, end, target, sums[warp]
        )
        end = min((tile + 1) * THREADS, costs.shape[1])
        row, _ = _locate((costs[best], weights, True), tile * THREADS, end, target, sums[warp])
        if lane_index() == 0:
            drawn[uint32(trial)] = row
