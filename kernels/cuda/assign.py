"""Costs between rows and prototypes by direct differences, with scales, gaps and categories.

A block of 256 threads owns 256 rows, one each, and meets up to 32 prototypes at a time, in groups
of 8, with the totals in registers. Rows and prototypes pass through shared memory 16 columns at a
time: the rows so that their loads coalesce, the prototypes so that they are broadcast.

Kernels take the rows as (numbers, codes, d, categories, scales), and then the prototypes as
(means, modes, gammas). One gamma can stand for all, and one cell for absent means or modes.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.row_tile import at_most

THREADS = 256
SLAB = 16
CENTRES = 32
_GROUP = 8
ROW_TILE = (SLAB, THREADS + 2)
CENTRE_TILE = (SLAB, CENTRES + 4)
ARGUMENTS = "real[:,:] int32[:,:] int32 int32 real[:] real[:,:] int32[:,:] real[:]"

Columns = tuple[ndarray, ndarray, int, int, ndarray]
Targets = tuple[ndarray, ndarray, ndarray]


@device_function
def _stage(source: ndarray, top: int, count: int, start: int, width: int, tile: ndarray) -> None:
    """Transpose `count` rows into a tile. Beyond an edge the last row or column repeats."""
    y = uint32(cuda.threadIdx.x >> 4)
    x = uint32(cuda.threadIdx.x & 15)
    column = at_most(start + x, width - 1)
    for i in range(count // SLAB):
        tile[x, y + SLAB * i] = source[at_most(top + y + SLAB * i, source.shape[0] - 1), column]


@device_function
def fill_totals(
    table: Columns, prototypes: Targets, top: int, first: int, tiles: tuple[ndarray, ndarray],
    totals: ndarray,
) -> None:  # fmt: skip
    """The costs of row `top` + thread to up to 32 prototypes, from `first` on."""
    numbers, codes, d, categories, scales = table
    means, modes, gammas = prototypes
    rows, centres = tiles
    thread = uint32(cuda.threadIdx.x)
    remaining = int32(max(means.shape[0], modes.shape[0]) - first)
    zero, one = totals.dtype.type(0), totals.dtype.type(1)
    for j in range(CENTRES):
        totals[j] = zero
    for start in range(0, categories, SLAB):
        cuda.syncthreads()
        _stage(codes, top, THREADS, start, categories, rows)
        _stage(modes, first, CENTRES, start, categories, centres)
        cuda.syncthreads()
        c = uint32(0)
        while c < at_most(categories - start, SLAB):
            for group in range(0, CENTRES, _GROUP):
                if group < remaining:
                    for j in range(_GROUP):
                        differs = rows[c, thread] != centres[c, group + j]
                        totals[group + j] += one if differs else zero
            c = uint32(c + 1)
    for j in range(CENTRES):
        if (categories > 0) & (j < remaining):
            totals[j] *= gammas[at_most(first + j, gammas.shape[0] - 1)]
    for start in range(0, d, SLAB):
        cuda.syncthreads()
        _stage(numbers, top, THREADS, start, d, rows)
        _stage(means, first, CENTRES, start, d, centres)
        cuda.syncthreads()
        c = uint32(0)
        while c < at_most(d - start, SLAB):
            x = rows[c, thread]
            scale = scales[uint32(start + c)]
            if math.isnan(x):  # a missing number costs nothing
                x = scale = zero
            for group in range(0, CENTRES, _GROUP):
                if group < remaining:
                    for j in range(_GROUP):
                        gap = x - centres[c, group + j]
                        totals[group + j] += scale * gap * gap
            c = uint32(c + 1)


@kernel(f"{ARGUMENTS} int32[:] real[:]")
def nearest_centre(
    numbers: ndarray, codes: ndarray, d: int, categories: int, scales: ndarray, means: ndarray,
    modes: ndarray, gammas: ndarray, labels: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """Label each row with the first prototype of least cost, and write that cost."""
    rows = cuda.shared.array(ROW_TILE, numbers.dtype)
    centres = cuda.shared.array(CENTRE_TILE, numbers.dtype, alignment=16)
    totals = cuda.local.array(CENTRES, numbers.dtype)
    table = (numbers, codes, d, categories, scales)
    top = cuda.blockIdx.x * THREADS
    best = numbers.dtype.type(math.inf)
    label = int32(0)
    for first in range(0, gammas.shape[0], CENTRES):
        fill_totals(table, (means, modes, gammas), top, first, (rows, centres), totals)
        for j in range(CENTRES):
            if (j < int32(gammas.shape[0] - first)) & (totals[j] < best):
                best = totals[j]
                label = int32(first + j)
    row = uint32(cuda.grid(1))
    if row < labels.shape[0]:
        labels[row] = label
        out[row] = best


@kernel(f"{ARGUMENTS} real[:,:]")
def centre_costs(
    numbers: ndarray, codes: ndarray, d: int, categories: int, scales: ndarray, means: ndarray,
    modes: ndarray, gammas: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """Fill `out`, of shape (k, n)."""
    rows = cuda.shared.array(ROW_TILE, numbers.dtype)
    centres = cuda.shared.array(CENTRE_TILE, numbers.dtype, alignment=16)
    totals = cuda.local.array(CENTRES, numbers.dtype)
    table = (numbers, codes, d, categories, scales)
    top = cuda.blockIdx.x * THREADS
    row = uint32(cuda.grid(1))
    for first in range(0, out.shape[0], CENTRES):
        fill_totals(table, (means, modes, gammas), top, first, (rows, centres), totals)
        for j in range(CENTRES):
            if (first + j < out.shape[0]) & (row < out.shape[1]):
                out[uint32(first + j), row] = totals[j]
