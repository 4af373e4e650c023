"""Costs between rows and prototypes, and sums by cluster.

A block of 256 threads owns 256 rows, one each, and meets the prototypes 32 at a time, with the 32
totals in registers. Rows and prototypes pass through shared memory 16 columns at a time: the rows
so that their loads coalesce, the prototypes so that they are broadcast as 128-bit loads.
"""

import math

from numpy import int32, ndarray, uint32, uint64

from gpuclust.kernels.cuda.launch import Function, cuda, device_function, kernel

THREADS, SLAB, CENTRES = 256, 16, 32
ROW_TILE, CENTRE_TILE = (SLAB, THREADS + 2), (SLAB, CENTRES + 4)
PLAIN, GENERAL = range(2)  # GENERAL adds column scales, missing numbers and categories
_TABLE = "real[:,:] int32[:,:] int32 int32 real[:] real[:,:] int32[:,:] real[:] int32"


@device_function
def _stage(source: ndarray, top: int, count: int, start: int, width: int, tile: ndarray) -> None:
    """Transpose `count` rows into a tile. Beyond an edge the last row or column repeats."""
    y, x = uint32(cuda.threadIdx.x >> 4), uint32(cuda.threadIdx.x & 15)
    column = uint32(min(int32(start + x), int32(width - 1)))
    for i in range(count // SLAB):
        row = uint32(min(int32(top + y + SLAB * i), int32(len(source) - 1)))
        tile[x, y + SLAB * i] = source[row, column]


@device_function
def _fill_totals(
    variant: int, numbers: ndarray, codes: ndarray, d: int, categories: int, scales: ndarray,
    means: ndarray, modes: ndarray, gammas: ndarray, first: int, rows: ndarray, centres: ndarray,
    totals: ndarray,
) -> None:  # fmt: skip
    """The costs of this thread's row to the 32 prototypes from `first` on."""
    thread, top = uint32(cuda.threadIdx.x), cuda.blockIdx.x * THREADS
    zero, one = totals.dtype.type(0), totals.dtype.type(1)
    for j in range(CENTRES):
        totals[j] = zero
    if variant == GENERAL:
        for start in range(0, categories, SLAB):
            cuda.syncthreads()
            _stage(codes, top, THREADS, start, categories, rows)
            _stage(modes, first, CENTRES, start, categories, centres)
            cuda.syncthreads()
            for c in range(uint32(min(SLAB, categories - start))):
                for j in range(CENTRES):
                    totals[j] += one if rows[c, thread] != centres[c, j] else zero
        for j in range(CENTRES):
            totals[j] *= gammas[uint32(min(int32(first + j), int32(len(gammas) - 1)))]
    for start in range(0, d, SLAB):
        cuda.syncthreads()
        _stage(numbers, top, THREADS, start, d, rows)
        _stage(means, first, CENTRES, start, d, centres)
        cuda.syncthreads()
        for c in range(uint32(min(SLAB, d - start))):
            x, scale = rows[c, thread], one
            if variant == GENERAL:  # a missing number costs nothing
                x, scale = (zero, zero) if math.isnan(x) else (x, scales[uint32(start + c)])
            for j in range(CENTRES):
                gap = x - centres[c, j]
                totals[j] += (scale * gap if variant == GENERAL else gap) * gap


@kernel(f"{_TABLE} int32[:] real[:]", (PLAIN, GENERAL))
def nearest_centre(variant: int) -> Function:
    def nearest_centre(
        numbers: ndarray, codes: ndarray, d: int, categories: int, scales: ndarray, means: ndarray,
        modes: ndarray, gammas: ndarray, k: int, labels: ndarray, out: ndarray,
    ) -> None:  # fmt: skip
        """Label each row with the first prototype of least cost, and write that cost."""
        rows = cuda.shared.array(ROW_TILE, numbers.dtype)
        centres = cuda.shared.array(CENTRE_TILE, numbers.dtype, alignment=16)
        totals = cuda.local.array(CENTRES, numbers.dtype)
        best, label = numbers.dtype.type(math.inf), int32(0)
        for first in range(0, k, CENTRES):
            _fill_totals(
                variant, numbers, codes, d, categories, scales, means, modes, gammas, first, rows,
                centres, totals,
            )  # fmt: skip
            for j in range(CENTRES):  # the repeats of the last prototype tie with it, and lose
                if totals[j] < best:
                    best, label = totals[j], int32(first + j)
        row = uint32(cuda.grid(1))
        if row < len(labels):
            labels[row], out[row] = label, best

    return nearest_centre


@kernel(f"{_TABLE} real[:,:]")
def centre_costs(
    numbers: ndarray, codes: ndarray, d: int, categories: int, scales: ndarray, means: ndarray,
    modes: ndarray, gammas: ndarray, k: int, out: ndarray,
) -> None:  # fmt: skip
    """Fill `out`, of shape (k, n)."""
    rows = cuda.shared.array(ROW_TILE, numbers.dtype)
    centres = cuda.shared.array(CENTRE_TILE, numbers.dtype, alignment=16)
    totals = cuda.local.array(CENTRES, numbers.dtype)
    row = uint32(cuda.grid(1))
    for first in range(0, k, CENTRES):
        _fill_totals(
            GENERAL, numbers, codes, d, categories, scales, means, modes, gammas, first, rows,
            centres, totals,
        )  # fmt: skip
        for j in range(CENTRES):
            if (first + j < k) & (row < out.shape[1]):
                out[uint32(first + j), row] = totals[j]


@kernel("real[:,:] int32[:,:] int32 int32 real[:] int32 int32[:] int32[:] real[:,:] real[:,:,:]")
def group_sum(
    numbers: ndarray, codes: ndarray, d: int, categories: int, weights: ndarray, gaps: int,
    starts: ndarray, labels: ndarray, means: ndarray, parts: ndarray,
) -> None:  # fmt: skip
    """Add the rows to `parts` (slices, k, `Table.sum_columns`), which start as zeros.

    Slice s takes rows s, s + slices, and so on. A thread owns one column of the table, or the
    weights, in one slice. So it alone writes its sums, in a fixed order and with no atomics.
    """
    thread, across = uint64(cuda.grid(1)), uint64(d + categories + 1)
    part, column = uint32(thread // across), uint32(thread % across)
    if part >= len(parts):
        return
    for row in range(part, len(labels), len(parts)):
        weight, label = weights[row], uint32(labels[row])
        if column < d:
            shift = numbers[row, column] - means[label, column]
            if not math.isnan(shift):
                parts[part, label, column] += weight * shift
                if gaps:
                    parts[part, label, uint32(d + column)] += weight
        elif column < d + categories:
            category = uint32(column - d)
            parts[part, label, uint32(starts[category] + codes[row, category])] += weight
        else:
            parts[part, label, uint32(parts.shape[2] - 1)] += weight
