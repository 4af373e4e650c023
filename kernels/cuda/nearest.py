"""The k nearest on the distance tile, for the metrics that have no product form.

All searches take the same arguments. `slots` are the rows of `values` that take part, and the rest
counts by position among them: `rows` are searched for, and nobody is a neighbour within its own of
`groups`. A tie key is `(row & tie_mask) ^ column`, in slots. No row counts as nearer than its
entry in `cores`. The results are lists (`lists.py`), whose first values are the first limits.

A block owns 128 rows, and half warp y the rows 8 y + i. Its first 8 lanes each keep one row's list,
and the row's limit in shared memory. Most tiles hold nothing within the limits, which one
comparison a pair shows. From the others, the half warp offers its keepers 16 columns at a time.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.formulas import precedes
from gpuclust.kernels.cuda.launch import Function, cuda, device_function, kernel
from gpuclust.kernels.cuda.lists import insert, list_of, worst_of
from gpuclust.kernels.cuda.minimum import warp_or
from gpuclust.kernels.cuda.tile import (
    COLUMNS,
    LEFT,
    OWN,
    OWN_COLUMNS,
    OWN_ROWS,
    RIGHT,
    ROWS,
    SIDE,
    clamped,
    dissimilarity,
    fill_totals,
    next_column,
    place,
)
from gpuclust.kernels.formulas import EUCLIDEAN, GOWER, MISMATCHES, POINT_METRICS

OFFERS = (ROWS, SIDE + 1)  # padded, so that keepers read from different banks
DIRECT_METRICS = tuple(metric for metric in POINT_METRICS if metric not in EUCLIDEAN)


@device_function
def kept_row(rows: ndarray) -> tuple[uint32, uint32, bool]:
    """A keeper's row within the block and within `rows`, and whether this thread keeps a list."""
    y, x = place()
    local = uint32(y * OWN_ROWS + (x & 7))
    row = uint32(cuda.blockIdx.x * ROWS + local)
    return local, clamped(row, rows.shape[0]), (x < OWN_ROWS) & (row < rows.shape[0])


@device_function
def side_of(turn: int, rows: ndarray, tiles: int) -> uint32:
    """The first column of the tile that is visited in a turn.

    The first is the tile of the block's own rows, where near neighbours are the most likely.
    """
    home = uint32(rows[uint32(cuda.blockIdx.x * ROWS)]) >> 6
    tile = uint32(min(uint32(home), uint32(tiles)) + turn)
    return uint32((tile if tile < tiles else uint32(tile - tiles)) * COLUMNS)


@device_function
def next_offer(offers: ndarray, local: int, start: int, limit: float) -> uint32:
    """The first within the limit, or SIDE. NaN stands where there is no offer."""
    at = uint32(start)
    while at < SIDE and not offers[local, at] <= limit:
        at = uint32(at + 1)
    return at


@device_function
def _may_reach(
    metric: int, total: float, counted: float, masses: float, p: float, limit: float, slack: float
) -> bool:
    """Whether a total could give `limit` or less, without the division that finds out."""
    if metric < MISMATCHES:
        return total <= limit
    divisor = counted if metric >= GOWER else masses + p * total
    return not total * slack > limit * divisor  # infinity times zero is NaN, which must pass


@device_function
def _keep(
    cores: ndarray, slots: ndarray, rows: ndarray, tie_mask: int, side: int, offers: ndarray,
    limits: ndarray, found: ndarray, keys: ndarray,
) -> None:  # fmt: skip
    """Keepers take the offers that belong in their lists."""
    local, row, keeper = kept_row(rows)
    if not keeper:
        return
    slot = slots[uint32(rows[row])]
    own = list_of(row, rows.shape[0])
    worst, worst_key = worst_of(found, keys, own)
    at = next_offer(offers, local, 0, worst)
    while at < SIDE:
        other = uint32(slots[uint32(side + at)])
        key = int32((slot & tie_mask) ^ other)
        value = max(offers[local, at], cores[other])
        if precedes(value, key, worst, worst_key):
            worst, worst_key = insert(value, key, found, keys, own)
        at = next_offer(offers, local, at + 1, worst)
    limits[local] = worst


@kernel(
    "real[:,:] real[:] real[:] real real[:] int32[:] int32[:] int32[:] int32 real[:,:] int32[:,:]",
    DIRECT_METRICS,
)
def nearest(metric: int) -> Function:
    def nearest(
        values: ndarray,
        masses: ndarray,
        weights: ndarray,
        p: float,
        cores: ndarray,
        slots: ndarray,
        groups: ndarray,
        rows: ndarray,
        tie_mask: int,
        found: ndarray,
        keys: ndarray,
    ) -> None:
        """Block (b, s) searches for row tile b in every `gridDim.y`-th column tile."""
        real = values.dtype.type
        left = cuda.shared.array(LEFT, values.dtype, alignment=16)
        right = cuda.shared.array(RIGHT, values.dtype, alignment=16)
        offers = cuda.shared.array(OFFERS, values.dtype)
        limits = cuda.shared.array(ROWS, values.dtype, alignment=16)
        row_masses = cuda.shared.array(ROWS, values.dtype, alignment=16)
        row_groups = cuda.shared.array(ROWS, int32, alignment=16)
        totals, counted = cuda.local.array(OWN, values.dtype), cuda.local.array(OWN, values.dtype)
        x_rows, y_rows = cuda.local.array(OWN_ROWS, uint32), cuda.local.array(OWN_COLUMNS, uint32)

        y, x = place()
        local, row, keeper = kept_row(rows)
        if x < OWN_ROWS:
            first = (
                worst_of(found, keys, list_of(row, rows.shape[0]))[0] if keeper else real(-math.inf)
            )
            limits[local] = first
            row_masses[local] = masses[uint32(slots[uint32(rows[row])])]
            row_groups[local] = groups[uint32(rows[row])]
        for i in range(OWN_ROWS):
            position = rows[clamped(cuda.blockIdx.x * ROWS + y * OWN_ROWS + i, rows.shape[0])]
            x_rows[i] = slots[uint32(position)]

        tiles = uint32((slots.shape[0] + COLUMNS - 1) >> 6)
        turn = uint32(cuda.blockIdx.y)
        while turn < tiles:
            side = side_of(turn, rows, tiles)
            turn = uint32(turn + cuda.gridDim.y)
            for j in range(OWN_COLUMNS):
                y_rows[j] = slots[clamped(side + y + SIDE * j, slots.shape[0])]
            fill_totals(
                metric, values, x_rows, values, y_rows, weights, p, left, right, totals, counted
            )

            reached = 0
            for j in range(OWN_COLUMNS):
                mass = masses[uint32(slots[clamped(side + x + SIDE * j, slots.shape[0])])]
                within = False
                for i in range(OWN_ROWS):
                    r = y * OWN_ROWS + i
                    within |= _may_reach(
                        metric, totals[i, j], counted[i, j], row_masses[r] + mass, p, limits[r],
                        real(1 - 2**-20),
                    )  # fmt: skip
                reached |= 1 << j if within else 0
            reached = warp_or(int32(reached))

            while reached:
                if reached & 1:
                    column = clamped(side + x, slots.shape[0])
                    mass = masses[uint32(slots[column])]
                    for i in range(OWN_ROWS):
                        r = y * OWN_ROWS + i
                        value = dissimilarity(
                            metric, totals[i, 0], counted[i, 0], row_masses[r], mass, p
                        )
                        allowed = (column == uint32(side + x)) & (row_groups[r] != groups[column])
                        offers[r, x] = value if allowed else real(math.nan)
                    cuda.syncwarp()
                    _keep(cores, slots, rows, tie_mask, side, offers, limits, found, keys)
                    cuda.syncwarp()
                next_column(totals)
                next_column(counted)
                side = uint32(side + SIDE)
                reached >>= 1

    return nearest
