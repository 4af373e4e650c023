"""The sums of the M step, over slices of a block of rows.

Each sum has one owner, which adds its slice in order. So there are no atomics, and the slices are
added up in float64 afterwards. Components of all mixtures in a batch are alike here.
"""

import math

from numpy import int32, ndarray, uint32, uint64

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel

THREADS = 128
BAND = 32  # columns on a side of a warp's tile
_TALL, _WIDE = 8, 4  # a lane's share of that tile
_VECTORS, _TOTALS = (THREADS // 32, 2, BAND), (_TALL, _WIDE)
_SUMS = "real[:,:] real[:,:,:] real[:,:] int32 real[:,:,:,:]"


@device_function
def at_most(index: int, limit: int) -> uint32:
    """In 32 bits, since Numba would compare signed with unsigned 64-bit integers as float64."""
    return uint32(min(int32(index), int32(limit)))


@device_function
def _tile_of(index: uint32) -> tuple[uint32, uint32]:
    """The first row and column of a tile of the lower triangle, counting row by row."""
    band, rest = int32(0), int32(index)
    while rest > band:
        band, rest = int32(band + 1), int32(rest - band - 1)
    return uint32(band * BAND), uint32(rest * BAND)


@kernel(_SUMS)
def sum_products(
    numbers: ndarray, anchors: ndarray, shares: ndarray, step: int, parts: ndarray
) -> None:
    """Fill `parts` (slices, components, d + 1, d) with the lower tiles of z z', and then z.

    A warp owns a 32 x 32 tile for one component and slice, 8 x 4 in each lane's registers. It
    skips the rows for which the component has no responsibility.
    """
    vectors = cuda.shared.array(_VECTORS, numbers.dtype, alignment=16)
    totals = cuda.local.array(_TOTALS, numbers.dtype)
    (n, d), zero = numbers.shape, numbers.dtype.type(0)
    lane, warp = uint32(cuda.threadIdx.x & 31), uint32(cuda.threadIdx.x >> 5)
    bands, components = uint32((d + BAND - 1) >> 5), uint32(len(shares))
    tiles, job = uint32(bands * (bands + 1) >> 1), uint32(cuda.blockIdx.x * (THREADS // 32) + warp)
    top, left = _tile_of(uint32(job % tiles))
    c, part = uint32(uint32(job // tiles) % components), uint32(uint32(job // tiles) // components)
    if part >= len(parts):
        return
    a, b = at_most(top + lane, d - 1), at_most(left + lane, d - 1)
    anchor_a, lost_a = anchors[0, c, a], anchors[1, c, a]
    anchor_b, lost_b = anchors[0, c, b], anchors[1, c, b]
    y, x, shifts = uint32((lane >> 3) * _TALL), uint32((lane & 7) * _WIDE), zero
    for i in range(_TALL):
        for j in range(_WIDE):
            totals[i, j] = zero
    for row in range(uint32(part * step), at_most((part + 1) * step, n)):
        share = shares[c, row]
        if share > zero:
            weighted = share * ((numbers[row, a] - anchor_a) - lost_a)
            shifts += weighted
            vectors[warp, 0, lane] = weighted
            vectors[warp, 1, lane] = (numbers[row, b] - anchor_b) - lost_b
            cuda.syncwarp()
            for i in range(_TALL):
                for j in range(_WIDE):
                    totals[i, j] += (
                        vectors[warp, 0, uint32(y + i)] * vectors[warp, 1, uint32(x + j)]
                    )
            cuda.syncwarp()
    for i in range(_TALL):
        for j in range(_WIDE):
            if (top + y + i < d) & (left + x + j < d):
                parts[part, c, uint32(top + y + i), uint32(left + x + j)] = totals[i, j]
    if (top == left) & (uint32(top + lane) < d):
        parts[part, c, uint32(d), a] = shifts


@kernel(_SUMS)
def sum_columns(
    numbers: ndarray, anchors: ndarray, shares: ndarray, step: int, parts: ndarray
) -> None:
    """Fill `parts` (slices, components, 3, d) with 1, z and z^2, where a number is not missing.

    A thread owns one column for one component and slice.
    """
    job, d, components = uint32(cuda.grid(1)), uint32(numbers.shape[1]), uint32(len(shares))
    column, rest = uint32(job % d), uint32(job // d)
    c, part = uint32(rest % components), uint32(rest // components)
    if part >= len(parts):
        return
    anchor, lost = anchors[0, c, column], anchors[1, c, column]
    present = shifts = squares = numbers.dtype.type(0)
    for row in range(uint32(part * step), at_most((part + 1) * step, len(numbers))):
        share, shift = shares[c, row], (numbers[row, column] - anchor) - lost
        if not math.isnan(shift):
            present += share
            shifts += share * shift
            squares += share * shift * shift
    parts[part, c, 0, column], parts[part, c, 1, column] = present, shifts
    parts[part, c, 2, column] = squares


@kernel("real[:] int64[:] int32[:] real[:,:] real[:,:]")
def sparse_product(
    values: ndarray, pointers: ndarray, indices: ndarray, dense: ndarray, out: ndarray
) -> None:
    """A CSR matrix times a dense one. A thread owns one cell of the result."""
    cell, width = uint64(cuda.grid(1)), uint64(out.shape[1])
    row, column = uint32(cell // width), uint32(cell % width)
    if row < len(out):
        total = values.dtype.type(0)
        for entry in range(uint64(pointers[row]), uint64(pointers[uint32(row + 1)])):
            total += values[entry] * dense[uint32(indices[entry]), column]
        out[row, column] = total
