"""The k nearest by Euclidean distances: products of sketches filter, and direct differences decide.

The tile, its keepers and the arguments are those of `nearest.py`. A limit is in the sketch's terms:
a pair is ruled out if `floor[x] + floor[y] - 2 x.y > limit * (mass[x] + mass[y])`. Each column tile
also has a ball around it, and the same test against 64 centres at once rules out whole tiles.
"""

import math

from numpy import float32, int32, int64, ndarray, uint32

from gpuclust.kernels.cuda.formulas import centroid_gap, normalise, precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.lists import insert, list_of, worst_of
from gpuclust.kernels.cuda.minimum import block_min, warp_or
from gpuclust.kernels.cuda.nearest import OFFERS, kept_row, next_offer, side_of
from gpuclust.kernels.cuda.sketch import ERROR, FLOOR, MASS, product_slack
from gpuclust.kernels.cuda.tile import (
    COLUMNS,
    LEFT,
    OWN,
    OWN_COLUMNS,
    OWN_ROWS,
    RIGHT,
    ROWS,
    SIDE,
    THREADS,
    clamped,
    next_column,
    place,
    stage,
)
from gpuclust.kernels.formulas import CENTROIDS, SQUARES

_WARPS = THREADS // 32
_LIMIT = 1  # a block's facts about its rows hold this in place of the ceiling
_ROW_FACTS = (4, ROWS)

Points = tuple[int, ndarray, ndarray, ndarray]  # a formula, values, masses and cores


@device_function
def gap_of(formula: int, values: ndarray, a: uint32, b: uint32, c: int) -> float:
    """The difference of two rows in one coordinate."""
    if formula < CENTROIDS:
        return values[a, uint32(c)] - values[b, uint32(c)]
    anchor = uint32(2 * c)
    offset = uint32(2 * c + 1)
    return centroid_gap(values[a, anchor], values[a, offset], values[b, anchor], values[b, offset])


@device_function
def _exact(points: Points, a: uint32, b: uint32) -> float:
    """The dissimilarity of two rows by direct differences, or the core of b if that is more."""
    formula, values, masses, cores = points
    total = zero = values.dtype.type(0)
    if formula < CENTROIDS:  # a loop for each, so that a loop's loads can be issued together
        for c in range(values.shape[1]):
            gap = gap_of(SQUARES, values, a, b, c)
            total += gap * gap
    else:
        for c in range(values.shape[1] >> 1):
            gap = gap_of(CENTROIDS, values, a, b, c)
            total += gap * gap
    return max(normalise(formula, total, masses[a], masses[b], zero), cores[b])


@kernel("float32[:,:] float32[:,:] float32 float32[:,:] float32[:,:]")
def enclose_tiles(
    sketch: ndarray, facts: ndarray, stretch: float, centres: ndarray, balls: ndarray
) -> None:
    """A block of 64 owns one column tile. Its threads take a coordinate each, and then a row each.

    A ball has the facts of a row: its centre's floor, its radius as the error, and the most mass.
    """
    values, ties = cuda.shared.array(2, float32), cuda.shared.array(2, int32)
    tile, thread = uint32(cuda.blockIdx.x), uint32(cuda.threadIdx.x)
    depth = sketch.shape[1]
    for c in range(thread, depth, COLUMNS):
        total = float32(0)
        for at in range(COLUMNS):
            total += sketch[clamped(tile * COLUMNS + at, sketch.shape[0]), uint32(c)]
        centres[tile, uint32(c)] = total * float32(1 / COLUMNS)
    cuda.syncthreads()

    row = clamped(tile * COLUMNS + thread, sketch.shape[0])
    norm = float32(0)
    squares = float32(0)
    for c in range(depth):
        centre = centres[tile, uint32(c)]
        gap = sketch[row, uint32(c)] - centre
        norm += centre * centre
        squares += gap * gap
    radius = -block_min(-(math.sqrt(squares) + facts[ERROR, row]), int32(0), values, ties, 1)[0]
    mass = -block_min(-facts[MASS, row], int32(0), values, ties, 1)[0]
    if thread == 0:
        balls[FLOOR, tile] = norm - product_slack(depth) * norm
        balls[ERROR, tile] = radius * stretch
        balls[MASS, tile] = mass


@device_function
def _add_terms(left: ndarray, right: ndarray, c: int, totals: ndarray) -> None:
    y, x = place()
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            totals[i, j] += left[c, y * OWN_ROWS + i] * right[c, x * OWN_COLUMNS + j]


@device_function
def _add_products(
    sketch: ndarray, x_rows: ndarray, others: ndarray, y_rows: ndarray, left: ndarray,
    right: ndarray, totals: ndarray,
) -> None:  # fmt: skip
    """One multiply-add a term. The compiler would not unroll a loop over the four coordinates."""
    depth = uint32(sketch.shape[1])
    start = uint32(0)
    while start < depth:
        stage(sketch, x_rows, others, y_rows, start, left, right)
        c = uint32(0)
        while c < min(uint32(depth - start), uint32(SIDE)):
            _add_terms(left, right, c, totals)
            _add_terms(left, right, uint32(c + 1), totals)
            _add_terms(left, right, uint32(c + 2), totals)
            _add_terms(left, right, uint32(c + 3), totals)
            c = uint32(c + 4)
        start = uint32(start + SIDE)


@device_function
def _first_limit(
    points: Points, slots: ndarray, groups: ndarray, position: int, k: int,
    count: int,
) -> float:  # fmt: skip
    """The k columns on either side of a row bound its k-th nearest, before any tile is seen."""
    real = points[1].dtype.type
    slot = uint32(slots[position])
    limit = real(math.inf)
    step = int32(-1)
    while step <= 1:
        farthest = real(0)
        for offset in range(1, k + 1):
            other = uint32(position + step * offset)  # below zero it wraps, and fails the test too
            if other >= count or groups[other] == groups[position]:
                farthest = real(math.inf)
                break
            farthest = max(farthest, _exact(points, slot, uint32(slots[other])))
        limit = min(limit, farthest)
        step = int32(step + 2)
    return limit


@device_function
def _tile_of(first: int, later: int, rows: ndarray, tiles: int) -> uint32:
    """The tile that this block visits `later` turns after its turn `first`, or else the last."""
    turn = clamped(first + later * cuda.gridDim.y, tiles)
    return uint32(side_of(turn, rows, tiles) >> 6)


@device_function
def _balls_within_reach(
    totals: ndarray, radii: ndarray, masses: ndarray, row_facts: ndarray, by_warp: ndarray
) -> int64:
    """A bit for each of 64 balls that any row of the block may reach, in every thread."""
    y, x = place()
    bits = int64(0)
    for j in range(OWN_COLUMNS):
        within = False
        for i in range(OWN_ROWS):
            r = y * OWN_ROWS + i
            reach = math.sqrt(row_facts[_LIMIT, r] * (row_facts[MASS, r] + masses[j])) + radii[j]
            within |= row_facts[FLOOR, r] - float32(2) * totals[i, j] <= reach * reach
        bits |= int64(1) << int64(x + SIDE * j) if within else int64(0)
    bits = warp_or(bits)
    if cuda.threadIdx.x & 31 == 0:
        by_warp[y >> 1] = bits
    cuda.syncthreads()
    for warp in range(_WARPS):
        bits |= by_warp[warp]
    return bits


@device_function
def _columns_within_reach(totals: ndarray, masses: ndarray, row_facts: ndarray) -> int:
    """Bit j tells whether any thread of the warp has a pair within the limit in its column j."""
    y, _ = place()
    half = float32(0.5)
    bits = 0
    for j in range(OWN_COLUMNS):
        within = False
        for i in range(OWN_ROWS):
            r = y * OWN_ROWS + i
            limit = half * row_facts[_LIMIT, r]
            needed = half * row_facts[FLOOR, r] - limit * row_facts[MASS, r]
            within |= totals[i, j] + limit * masses[j] >= needed
        bits |= 1 << j if within else 0
    return warp_or(int32(bits))


@device_function
def _offer(
    totals: ndarray, side: int, count: int, facts: ndarray, groups: ndarray, row_facts: ndarray,
    row_groups: ndarray, offers: ndarray,
) -> None:  # fmt: skip
    """The least limit at which each pair of a thread's column 0 is not ruled out."""
    y, x = place()
    column = clamped(side + x, count)
    for i in range(OWN_ROWS):
        r = y * OWN_ROWS + i
        lower = row_facts[FLOOR, r] - float32(2) * totals[i, 0]
        lower /= row_facts[MASS, r] + facts[MASS, column]
        allowed = (column == uint32(side + x)) & (row_groups[r] != groups[column])
        offers[r, x] = lower if allowed else float32(math.nan)


@device_function
def _keep(
    points: Points, slots: ndarray, rows: ndarray, tie_mask: int, side: int, offers: ndarray,
    unit: float, row_facts: ndarray, lists: tuple[ndarray, ndarray],
) -> None:  # fmt: skip
    """Keepers measure the offers within their limits. They seek first, so they measure together."""
    local, row, keeper = kept_row(rows)
    if not keeper:
        return
    cores = points[3]
    found, keys = lists
    slot = uint32(slots[uint32(rows[row])])
    own = list_of(row, rows.shape[0])
    worst, worst_key = worst_of(found, keys, own)
    limit = row_facts[_LIMIT, local]
    at = next_offer(offers, local, 0, limit)
    while at < SIDE:
        other = uint32(slots[uint32(side + at)])
        key = int32((slot & tie_mask) ^ other)
        if precedes(cores[other], key, worst, worst_key):  # which spares most equal rows
            value = _exact(points, slot, other)
            if precedes(value, key, worst, worst_key):
                worst, worst_key = insert(value, key, found, keys, own)
                limit = min(limit, float32(worst * unit))
        at = next_offer(offers, local, at + 1, limit)
    row_facts[_LIMIT, local] = limit


@kernel(
    "real[:,:] real[:] real[:] int32 int32[:] int32[:] int32[:] int32 "
    "float32[:,:] float32[:,:] float32[:,:] float32[:,:] real real[:,:] int32[:,:]"
)
def nearest_filtered(
    values: ndarray,
    masses: ndarray,
    cores: ndarray,
    formula: int,
    slots: ndarray,
    groups: ndarray,
    rows: ndarray,
    tie_mask: int,
    sketch: ndarray,
    facts: ndarray,
    centres: ndarray,
    balls: ndarray,
    unit: float,
    found: ndarray,
    keys: ndarray,
) -> None:
    """Block (b, s) searches for row tile b in every `gridDim.y`-th tile that has a ball.

    `unit` turns a dissimilarity into a limit. A total is `x.y - floor[y] / 2`.
    """
    left = cuda.shared.array(LEFT, float32, alignment=16)
    right = cuda.shared.array(RIGHT, float32, alignment=16)
    offers = cuda.shared.array(OFFERS, float32)
    row_facts = cuda.shared.array(_ROW_FACTS, float32, alignment=16)
    row_groups = cuda.shared.array(ROWS, int32, alignment=16)
    by_warp = cuda.shared.array(_WARPS, int64)
    totals = cuda.local.array(OWN, float32)
    radii = cuda.local.array(OWN_COLUMNS, float32)
    column_masses = cuda.local.array(OWN_COLUMNS, float32)
    x_rows, y_rows = cuda.local.array(OWN_ROWS, uint32), cuda.local.array(OWN_COLUMNS, uint32)

    y, x = place()
    tiles = uint32(centres.shape[0])
    count = uint32(min(slots.shape[0], centres.shape[0] * COLUMNS))
    local, row, keeper = kept_row(rows)
    position = uint32(rows[row])
    points = formula, values, masses, cores
    lists = found, keys
    if x < OWN_ROWS:
        first = _first_limit(points, slots, groups, position, found.shape[0], count)
        if keeper:
            first = min(first, worst_of(found, keys, list_of(row, rows.shape[0]))[0])
        row_facts[_LIMIT, local] = float32(first * unit) if keeper else float32(math.nan)
        row_facts[FLOOR, local] = facts[FLOOR, position]
        row_facts[MASS, local] = facts[MASS, position]
        row_groups[local] = groups[position]
    for i in range(OWN_ROWS):
        x_rows[i] = rows[clamped(cuda.blockIdx.x * ROWS + y * OWN_ROWS + i, rows.shape[0])]

    batch = uint32(cuda.blockIdx.y)
    while batch < tiles:
        for j in range(OWN_COLUMNS):
            y_rows[j] = _tile_of(batch, y + SIDE * j, rows, tiles)
            ball = _tile_of(batch, x + SIDE * j, rows, tiles)
            radii[j], column_masses[j] = balls[ERROR, ball], balls[MASS, ball]
            for i in range(OWN_ROWS):
                totals[i, j] = float32(-0.5) * balls[FLOOR, ball]
        _add_products(sketch, x_rows, centres, y_rows, left, right, totals)
        waiting = _balls_within_reach(totals, radii, column_masses, row_facts, by_warp)

        turn = batch
        batch = uint32(batch + COLUMNS * cuda.gridDim.y)
        while (waiting != 0) & (turn < min(batch, tiles)):
            if waiting & 1:
                side = side_of(turn, rows, tiles)
                for j in range(OWN_COLUMNS):
                    y_rows[j] = clamped(side + y + SIDE * j, count)
                    column = clamped(side + x + SIDE * j, count)
                    column_masses[j] = facts[MASS, column]
                    for i in range(OWN_ROWS):
                        totals[i, j] = float32(-0.5) * facts[FLOOR, column]
                _add_products(sketch, x_rows, sketch, y_rows, left, right, totals)

                reached = _columns_within_reach(totals, column_masses, row_facts)
                while reached:
                    if reached & 1:
                        _offer(totals, side, count, facts, groups, row_facts, row_groups, offers)
                        cuda.syncwarp()
                        _keep(points, slots, rows, tie_mask, side, offers, unit, row_facts, lists)
                        cuda.syncwarp()
                    next_column(totals)
                    side = uint32(side + SIDE)
                    reached >>= 1
            waiting >>= 1
            turn = uint32(turn + cuda.gridDim.y)
