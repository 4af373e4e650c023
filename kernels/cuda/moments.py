"""The sums of the M step, over slices of a block of rows.

Each sum has one owner, which adds its slice in order. So there are no atomics, and the slices are
added up in float64 afterwards. Components of all mixtures in a batch are alike here.
"""

import math

from numpy import int32, ndarray, uint32, uint64

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES
from gpuclust.kernels.cuda.row_tile import WARPS, at_most, lane_index, warp_index

BAND = 32  # columns on a side of a warp's tile: one for each lane
_TALL, _WIDE = 8, 4  # a lane's share of that tile
_BATCH = 8  # rows whose loads are under way together
_RUN = 2048  # rows that are added in registers, few enough for float32
_VECTORS = (WARPS, _BATCH, 2, BAND)
_LISTS = (WARPS, 32)
_TOTALS = (_TALL, _WIDE)
_SUMS = "real[:,:] real[:,:,:] real[:,:] int32 real[:,:,:,:]"


@device_function
def _tile_of(index: uint32) -> tuple[uint32, uint32]:
    """The first row and column of a tile of the lower triangle, counting row by row."""
    band, rest = int32(0), int32(index)
    while rest > band:
        band, rest = int32(band + 1), int32(rest - band - 1)
    return uint32(band * BAND), uint32(rest * BAND)


@device_function
def _list_rows(row: uint32, share: float, rows: ndarray, shares: ndarray) -> uint32:
    """List the lanes' rows and shares, first those whose share is not 0, and count these."""
    warp, lane = warp_index(), lane_index()
    counts = share > shares.dtype.type(0)
    count = int32(counts)
    for level in range(5):
        below = cuda.shfl_up_sync(ALL_LANES, count, 1 << level)
        count = int32(count + below) if lane >= 1 << level else count
    cuda.syncwarp()
    place = uint32(count - 1 if counts else 31 - (lane - count))
    rows[warp, place] = row
    shares[warp, place] = share
    cuda.syncwarp()
    return uint32(cuda.shfl_sync(ALL_LANES, count, 31))


@device_function
def _add_outer_products(vectors: ndarray, count: uint32, totals: ndarray) -> None:
    warp, lane = warp_index(), lane_index()
    y = uint32((lane >> 3) * _TALL)
    x = uint32((lane & 7) * _WIDE)
    cuda.syncwarp()
    r = uint32(0)
    while r < count:
        for i in range(_TALL):
            for j in range(_WIDE):
                totals[i, j] += (
                    vectors[warp, r, 0, uint32(y + i)] * vectors[warp, r, 1, uint32(x + j)]
                )
        r = uint32(r + 1)
    cuda.syncwarp()


@device_function
def _add_tile(totals: ndarray, y: uint32, x: uint32, products: ndarray) -> None:
    d = uint32(products.shape[1])
    for i in range(_TALL):
        if uint32(y + i) < d:
            line = products[uint32(y + i)]
            for j in range(_WIDE):
                if uint32(x + j) < d:
                    line[uint32(x + j)] += totals[i, j]


@kernel(_SUMS)
def sum_products(
    numbers: ndarray, anchors: ndarray, shares: ndarray, step: int, parts: ndarray
) -> None:
    """Add to `parts` (slices, components, d + 1, d) the lower tiles of z z', and then z.

    A warp owns a 32 x 32 tile for one component and slice, 8 x 4 in each lane's registers. It
    looks at 32 rows at a time, and skips those for which the component has no responsibility.
    """
    vectors = cuda.shared.array(_VECTORS, numbers.dtype, alignment=16)
    listed = cuda.shared.array(_LISTS, uint32, alignment=16)
    listed_shares = cuda.shared.array(_LISTS, numbers.dtype, alignment=16)
    totals = cuda.local.array(_TOTALS, numbers.dtype)
    z = cuda.local.array(_BATCH, numbers.dtype)
    n, d = numbers.shape
    warp = warp_index()
    lane = lane_index()
    zero = numbers.dtype.type(0)
    bands = uint32((d + BAND - 1) >> 5)
    components = uint32(parts.shape[1])
    tiles = uint32(bands * (bands + 1) >> 1)
    job = uint32(cuda.blockIdx.x * WARPS + warp)
    top, left = _tile_of(uint32(job % tiles))
    c = uint32(uint32(job // tiles) % components)
    part = uint32(uint32(job // tiles) // components)
    if part >= parts.shape[0]:
        return
    a, b = at_most(top + lane, d - 1), at_most(left + lane, d - 1)
    anchor_a, lost_a = anchors[0, c, a], anchors[1, c, a]
    anchor_b, lost_b = anchors[0, c, b], anchors[1, c, b]
    y = uint32(top + (lane >> 3) * _TALL)
    x = uint32(left + (lane & 7) * _WIDE)
    end = min((part + 1) * step, n)

    for run in range(part * step, end, _RUN):
        shifts = zero
        for i in range(_TALL):
            for j in range(_WIDE):
                totals[i, j] = zero
        first = uint32(run)
        stop = uint32(min(run + _RUN, end))
        while first < stop:
            row = at_most(first + lane, stop - 1)
            share = shares[c, row] if uint32(first + lane) < stop else zero
            count = _list_rows(row, share, listed, listed_shares)
            done = uint32(0)
            while done < count:
                for r in range(_BATCH):
                    z[r] = (numbers[listed[warp, uint32(done + r)], a] - anchor_a) - lost_a
                for r in range(_BATCH):
                    weighted = listed_shares[warp, uint32(done + r)] * z[r]
                    vectors[warp, r, 0, lane] = weighted
                    shifts += weighted
                if top != left:
                    for r in range(_BATCH):
                        z[r] = (numbers[listed[warp, uint32(done + r)], b] - anchor_b) - lost_b
                for r in range(_BATCH):
                    vectors[warp, r, 1, lane] = z[r]
                _add_outer_products(vectors, at_most(count - done, _BATCH), totals)
                done = uint32(done + _BATCH)
            first = uint32(first + 32)
        _add_tile(totals, y, x, parts[part, c])
        if (top == left) & (uint32(top + lane) < d):
            parts[part, c, uint32(d), a] += shifts


@kernel(_SUMS)
def sum_columns(
    numbers: ndarray, anchors: ndarray, shares: ndarray, step: int, parts: ndarray
) -> None:
    """Fill `parts` (slices, components, 3, d) with 1, z and z^2, where a number is not missing.

    A thread owns one column for one component and slice.
    """
    job = uint32(cuda.grid(1))
    d = uint32(numbers.shape[1])
    components = uint32(parts.shape[1])
    column = uint32(job % d)
    rest = uint32(job // d)
    c = uint32(rest % components)
    part = uint32(rest // components)
    if part >= parts.shape[0]:
        return
    anchor, lost = anchors[0, c, column], anchors[1, c, column]
    present = shifts = squares = numbers.dtype.type(0)
    row = uint32(part * step)
    end = uint32(min((int(part) + 1) * step, numbers.shape[0]))
    while row < end:
        share = shares[c, row]
        shift = (numbers[row, column] - anchor) - lost
        if not math.isnan(shift):
            present += share
            shifts += share * shift
            squares += share * shift * shift
        row = uint32(row + 1)
    parts[part, c, 0, column] = present
    parts[part, c, 1, column] = shifts
    parts[part, c, 2, column] = squares


@kernel("real[:] int64[:] int32[:] real[:,:] real[:,:]")
def sparse_product(
    values: ndarray, pointers: ndarray, indices: ndarray, dense: ndarray, out: ndarray
) -> None:
    """A CSR matrix times a dense one. A thread owns one cell of the result."""
    cell = uint64(cuda.grid(1))
    width = uint64(out.shape[1])
    row = uint32(cell // width)
    column = uint32(cell % width)
    if row < out.shape[0]:
        total = values.dtype.type(0)
        for entry in range(uint64(pointers[row]), uint64(pointers[uint32(row + 1)])):
            total += values[entry] * dense[uint32(indices[entry]), column]
        out[row, column] = total
