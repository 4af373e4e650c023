"""The nearest centre of numeric rows, with most distances skipped (Hamerly, 2010).

A row's margin is a lower bound on how much further its second centre is than its first. It falls
by the drift of the centres, and only rows with none left are searched. A search bounds the
distances by products, and direct differences decide any row whose first two centres it cannot tell
apart. So the labels are those of plain Lloyd, in whatever order the rows are queued.
"""

import math

from numpy import float32, int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES
from gpuclust.kernels.cuda.row_tile import (
    OWN_ROWS,
    ROWS,
    SLAB,
    TILE,
    WARPS,
    at_most,
    lane_index,
    stage_rows,
    warp_index,
)
from gpuclust.kernels.cuda.sketch import CEILING, FLOOR, TINY, product_slack

QUEUEING_THREADS = 256
GROUP = 8  # centres that a warp meets at a time in the float32 filter
LANES = 8  # that share the columns of one direct distance
_SCALES = 2  # the row of a frame that follows the origin and the stretch
_UNDERFLOW = 1e-30  # more than the float32 filter can lose near zero
_WINDOW = 256  # centres whose candidates are listed at a time
_CENTRES = (WARPS, SLAB, GROUP + 4)
_SCORES = (OWN_ROWS, GROUP)
_BY_WARP, _CANDIDATES = (WARPS, ROWS), (WARPS, _WINDOW)

# The least of some values, its centre, and the second least.
Ranking = tuple[float, int32, float]


@kernel("real[:] int32[:] real[:] int32[:] int32[:]")
def queue_rows(
    margins: ndarray, labels: ndarray, drift: ndarray, queue: ndarray, count: ndarray
) -> None:
    """Take each cluster's `drift` off its rows' margins, and queue the rows that have none left."""
    tally = cuda.shared.array(2, int32)  # of the block's rows, and their place in the queue
    real = margins.dtype.type
    row = uint32(cuda.grid(1))
    place = int32(-1)
    if cuda.threadIdx.x == 0:
        tally[0] = 0
    cuda.syncthreads()
    if row < margins.shape[0]:
        margin = (margins[row] - drift[uint32(labels[row])]) * real(1 - 2**-22)  # rounded down
        margins[row] = margin
        if not margin > real(0):
            place = int32(cuda.atomic.add(tally, 0, 1))
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        tally[1] = cuda.atomic.add(count, 0, tally[0])
    cuda.syncthreads()
    if place >= 0:
        queue[uint32(tally[1] + place)] = row


@device_function
def _unranked(infinity: float) -> Ranking:
    return infinity, int32(0), infinity


@device_function
def _with_later(ranking: Ranking, value: float, centre: int) -> Ranking:
    """With a centre that comes after all those so far, and so loses a tie."""
    best, winner, second = ranking
    winner = int32(centre) if value < best else winner
    return min(best, value), winner, min(second, max(best, value))


@device_function
def _merged(one: Ranking, other: Ranking) -> Ranking:
    winner = other[1] if precedes(other[0], other[1], one[0], one[1]) else one[1]
    second = min(min(one[2], other[2]), max(one[0], other[0]))
    return min(one[0], other[0]), int32(winner), second


@device_function
def _across_warp(ranking: Ranking, alike: int) -> Ranking:
    """Merge the lanes' rankings, of which each `alike` adjacent ones are the same."""
    for level in range(5):
        if 1 << level >= alike:
            best = cuda.shfl_xor_sync(ALL_LANES, ranking[0], 1 << level)
            winner = cuda.shfl_xor_sync(ALL_LANES, ranking[1], 1 << level)
            second = cuda.shfl_xor_sync(ALL_LANES, ranking[2], 1 << level)
            ranking = _merged(ranking, (best, winner, second))
    return ranking


@device_function
def _margin(near: float, far: float, d: int, margins: ndarray) -> float:
    """From two distances. What it gives away is more than direct differences can err by."""
    real = margins.dtype.type
    return real(far - near) - real(product_slack(d)) * real(far + near)


@device_function
def _filtered_distance(bound: float32, unit: float, margins: ndarray) -> float:
    """From a bound on its square, in the filter's units."""
    return margins.dtype.type(math.sqrt(max(min(bound, float32(1e37)), float32(0)))) * unit


@device_function
def _direct_distances(ranking: Ranking, margins: ndarray) -> tuple[float, float]:
    """To the first two centres. The squares may have left the range at either end."""
    real = margins.dtype.type
    second = real(1e37) if math.isinf(ranking[2]) else ranking[2]
    return math.sqrt(ranking[0]) + real(1024 * TINY), math.sqrt(second)


@device_function
def _shared_cost(row: ndarray, mean: ndarray, scales: ndarray) -> float:
    """By direct differences, in each of eight adjacent lanes. The whole warp must call it."""
    cost = row.dtype.type(0)
    c = uint32(cuda.threadIdx.x & (LANES - 1))
    while c < uint32(row.shape[0]):
        gap = row[c] - mean[c]
        cost += scales[c] * gap * gap
        c = uint32(c + LANES)
    for level in range(3):
        cost += cuda.shfl_xor_sync(ALL_LANES, cost, 1 << level)
    return cost


@kernel("real[:,:] real[:,:] real[:] int32[:] real[:]")
def own_costs(
    numbers: ndarray, means: ndarray, scales: ndarray, labels: ndarray, out: ndarray
) -> None:
    """Eight lanes own one row, and find its cost to the centre that it is labelled with."""
    at = uint32(cuda.blockIdx.x * (cuda.blockDim.x // LANES) + cuda.threadIdx.x // LANES)
    row = at_most(at, out.shape[0] - 1)
    cost = _shared_cost(numbers[row], means[uint32(labels[row])], scales)
    if (at == row) & (cuda.threadIdx.x & (LANES - 1) == 0):
        out[row] = cost


@device_function
def _add_products(
    tile: ndarray, sketched: ndarray, first: uint32, start: uint32, centres: ndarray,
    scores: ndarray,
) -> None:  # fmt: skip
    """Of a lane's four rows with the eight centres from `first` on, over the tile's columns."""
    warp, lane = warp_index(), lane_index()
    width = at_most(sketched.shape[1] - start, SLAB)
    cuda.syncwarp()
    if lane < width:
        for j in range(GROUP):
            centres[warp, lane, j] = sketched[uint32(first + j), uint32(start + lane)]
    cuda.syncwarp()
    x = uint32(0)
    while x < width:
        for i in range(OWN_ROWS):
            for j in range(GROUP):
                scores[i, j] += tile[x, uint32(OWN_ROWS * lane + i)] * centres[warp, x, j]
        x = uint32(x + 1)


@device_function
def _decide(row: ndarray, columns: ndarray, scales: ndarray) -> Ranking:
    """Rank all centres by direct differences. Each lane of the warp takes every 32nd."""
    ranking = _unranked(row.dtype.type(math.inf))
    centre = lane_index()
    while centre < uint32(columns.shape[1]):
        cost = row.dtype.type(0)
        c = uint32(0)
        while c < uint32(row.shape[0]):
            gap = row[c] - columns[c, centre]
            cost += scales[c] * gap * gap
            c = uint32(c + 1)
        ranking = _with_later(ranking, cost, centre)
        centre = uint32(centre + 32)
    return _across_warp(ranking, 1)


@kernel(
    "real[:,:] real[:,:] real float32[:,:] float32[:] real[:,:] int32[:] int32[:] int32[:] real[:]"
)
def search_centres(
    numbers: ndarray, frame: ndarray, unit: float, sketched: ndarray, norms: ndarray,
    columns: ndarray, queue: ndarray, count: ndarray, labels: ndarray, margins: ndarray,
) -> None:  # fmt: skip
    """Label a tile of the queued rows (see `row_tile`), by `|x|^2 - 2xc + |c|^2` in float32.

    The centres are in the `frame`, in which 1 stands for a distance of `unit`. `sketched` (k, d) is
    -2 times them and `norms` their squares, shrunk by the slack; both are padded to whole groups,
    with infinite norms. `columns` (d, k) holds them as they are.

    With u = 2^-24 and N the two squared norms, the frame's four roundings move a squared distance
    by at most 16 u N, the sums by 2 d u N, and direct differences err by (2 d + 6) u N.
    """
    tile = cuda.shared.array(TILE, float32, alignment=16)
    centres = cuda.shared.array(_CENTRES, float32, alignment=16)
    rows, doubtful = cuda.shared.array(ROWS, uint32), cuda.shared.array(ROWS, uint32)
    doubts = cuda.shared.array(1, int32)
    bests = cuda.shared.array(_BY_WARP, float32, alignment=16)
    winners = cuda.shared.array(_BY_WARP, int32, alignment=16)
    seconds = cuda.shared.array(_BY_WARP, float32, alignment=16)
    scores = cuda.local.array(_SCORES, float32)
    best, second = cuda.local.array(OWN_ROWS, float32), cuda.local.array(OWN_ROWS, float32)
    winner = cuda.local.array(OWN_ROWS, int32)
    thread = uint32(cuda.threadIdx.x)
    warp = warp_index()
    lane = lane_index()
    d = uint32(numbers.shape[1])
    k = uint32(norms.shape[0])
    first_place = int32(cuda.blockIdx.x * ROWS)
    if first_place >= count[0]:
        return
    rows[thread] = queue[at_most(first_place + thread, count[0] - 1)]
    if thread == 0:
        doubts[0] = 0
    for i in range(OWN_ROWS):
        best[i], winner[i], second[i] = _unranked(float32(math.inf))

    norm, first = float32(0), uint32(0)
    while first < k:
        own = uint32(first + GROUP * warp)
        for j in range(GROUP):
            for i in range(OWN_ROWS):
                scores[i, j] = norms[uint32(at_most(own, k - GROUP) + j)]
        start = uint32(0)
        while start < d:
            if (first == 0) | (d > SLAB):  # up to 32 columns are loaded only once
                cuda.syncthreads()
                stage_rows(numbers, rows, start, frame, True, tile)
                cuda.syncthreads()
            if first == 0:
                for x in range(at_most(d - start, SLAB)):
                    norm += tile[x, thread] * tile[x, thread]
            if own < k:
                _add_products(tile, sketched, own, start, centres, scores)
            start = uint32(start + SLAB)
        if own < k:
            for i in range(OWN_ROWS):
                for j in range(GROUP):
                    ranking = best[i], winner[i], second[i]
                    best[i], winner[i], second[i] = _with_later(ranking, scores[i, j], own + j)
        first = uint32(first + GROUP * WARPS)

    for i in range(OWN_ROWS):
        at = warp, uint32(OWN_ROWS * lane + i)
        bests[at], winners[at], seconds[at] = best[i], winner[i], second[i]
    cuda.syncthreads()
    if int32(first_place + thread) < count[0]:
        ranking = _unranked(float32(math.inf))
        for other in range(WARPS):
            at = uint32(other), thread
            ranking = _merged(ranking, (bests[at], winners[at], seconds[at]))
        slack = product_slack(d)
        label = uint32(ranking[1])
        error = slack * norm + float32(_UNDERFLOW)
        upper = ranking[0] + norm + error + float32(3) * slack * norms[label]
        lower = ranking[2] + norm - error
        if upper < lower:
            near = _filtered_distance(upper, unit, margins)
            far = _filtered_distance(lower, unit, margins)
            labels[rows[thread]], margins[rows[thread]] = label, _margin(near, far, d, margins)
        else:
            doubtful[uint32(cuda.atomic.add(doubts, 0, 1))] = rows[thread]
    cuda.syncthreads()

    for place in range(warp, doubts[0], WARPS):
        row = doubtful[uint32(place)]
        direct = _decide(numbers[row], columns, frame[_SCALES])
        near, far = _direct_distances(direct, margins)
        if lane == 0:
            labels[row], margins[row] = direct[1], _margin(near, far, d, margins)


@device_function
def _rank_candidates(
    row: ndarray, means: ndarray, scales: ndarray, candidates: ndarray, count: int, ranking: Ranking
) -> Ranking:
    """Add the listed centres to the ranking of each eight lanes, by direct differences."""
    for first in range(0, count, 32 // LANES):
        place = first + (lane_index() >> 3)
        centre = int32(candidates[at_most(place, count - 1)])
        cost = _shared_cost(row, means[uint32(centre)], scales)
        if place < count:
            ranking = _merged(ranking, (cost, centre, row.dtype.type(math.inf)))
    return ranking


@kernel(
    "real[:,:] real[:,:] real[:] real float32[:,:] float32[:,:] float32[:,:] float32 int32[:] "
    "int32[:] real[:]"
)
def search_products(
    numbers: ndarray, means: ndarray, scales: ndarray, unit: float, products: ndarray,
    row_facts: ndarray, centre_facts: ndarray, stretch: float32, queue: ndarray, labels: ndarray,
    margins: ndarray,
) -> None:  # fmt: skip
    """Label the queued rows, from the products of their sketches with the centres' (see `sketch`).

    A warp owns one row. If the bounds leave a doubt, it measures the centres that they allow.
    """
    candidates = cuda.shared.array(_CANDIDATES, int32)
    counts = cuda.shared.array(WARPS, int32)
    warp, lane = warp_index(), lane_index()
    place = uint32(cuda.blockIdx.x * WARPS + warp)
    if place >= queue.shape[0]:
        return
    row = uint32(queue[place])
    k = uint32(means.shape[0])
    d = uint32(means.shape[1])
    own = products[place]
    floors = centre_facts[FLOOR]
    floor = row_facts[FLOOR, place]

    ranking = _unranked(float32(math.inf))
    centre = lane
    while centre < k:
        ranking = _with_later(ranking, floors[centre] - float32(2) * own[centre], centre)
        centre = uint32(centre + 32)
    _, label, second = _across_warp(ranking, 1)
    upper = row_facts[CEILING, place] + centre_facts[CEILING, uint32(label)]
    upper = (upper - float32(2) * own[uint32(label)]) * stretch
    near = _filtered_distance(upper, unit, margins)
    far = _filtered_distance((second + floor) / stretch, unit, margins)

    if not second + floor > upper * stretch:
        direct = _unranked(numbers.dtype.type(math.inf))
        ruled_out = float32(math.inf)
        for first in range(0, k, _WINDOW):
            cuda.syncwarp()
            if lane == 0:
                counts[warp] = 0
            cuda.syncwarp()
            centre = uint32(first + lane)
            while centre < at_most(first + _WINDOW, k):
                lower = floors[centre] - float32(2) * own[centre] + floor
                if lower > upper * stretch:
                    ruled_out = min(ruled_out, lower)
                else:
                    candidates[warp, uint32(cuda.atomic.add(counts, warp, 1))] = centre
                centre = uint32(centre + 32)
            cuda.syncwarp()
            direct = _rank_candidates(
                numbers[row], means, scales, candidates[warp], counts[warp], direct
            )
        direct = _across_warp(direct, LANES)
        ruled_out = _across_warp((ruled_out, label, ruled_out), 1)[0]
        label = direct[1]
        near, far = _direct_distances(direct, margins)
        far = min(far, _filtered_distance(ruled_out / stretch, unit, margins))
    if lane == 0:
        labels[row], margins[row] = label, _margin(near, far, d, margins)
