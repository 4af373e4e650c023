"""The distance tile, and the two kernels built on it.

A block of 256 threads, seen as 16 x 16, owns 128 rows x 64 columns of the distance matrix.
Thread (y, x) keeps the totals of rows y + 16 i (i < 8) and columns x + 16 j (j < 4) in registers,
so that a half warp writes adjacent columns. The points pass through shared memory, 16 coordinates
at a time, transposed and ordered so that a thread's 8 rows and 4 columns are 128-bit loads.
Gower's metric keeps as many denominators beside the totals; other variants compile them away.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels import formulas
from gpuclust.kernels.cuda.formulas import accumulate, centroid_gap, normalise, precedes
from gpuclust.kernels.cuda.launch import Function, cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import nothing_found, warp_min
from gpuclust.kernels.formulas import CENTROIDS, GOWER, MISMATCHES, POINT_METRICS, POWERS, SPREADS

THREADS, SIDE = 256, 16
OWN_ROWS, OWN_COLUMNS = 8, 4
ROWS, COLUMNS = SIDE * OWN_ROWS, SIDE * OWN_COLUMNS
# Four floats of padding keep the alignment and spread the transposed stores over the banks.
LEFT, RIGHT = (SIDE, ROWS + 4), (SIDE, COLUMNS + 4)
OWN = (OWN_ROWS, OWN_COLUMNS)

_gower_accumulate = device_function(formulas.gower_accumulate)
_gower_ratio = device_function(formulas.gower_ratio)


@device_function
def _place() -> tuple[uint32, uint32]:
    thread = uint32(cuda.threadIdx.x)
    return uint32(thread >> 4 & 15), uint32(thread & 15)


@device_function
def _clamped(index: int, count: int) -> uint32:
    """Beyond the edge the last item repeats, which spares the loads their guards."""
    return uint32(min(int32(index), int32(count - 1)))


@device_function
def _rotate(totals: ndarray, j: int, last: float) -> None:
    """Drop the first total of a column and append one.

    A loop around a power is too long to unroll, and a total picked at run time would have to live
    in memory. Taking the totals in turn from the front keeps them in registers.
    """
    for i in range(OWN_ROWS - 1):
        totals[i, j] = totals[i + 1, j]
    totals[OWN_ROWS - 1, j] = last


@device_function
def _add_coordinate(
    metric: int, left: ndarray, right: ndarray, c: int, weight: float, p: float, totals: ndarray
) -> None:
    y, x = _place()
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            row, column = y * OWN_ROWS + i, x * OWN_COLUMNS + j
            if metric >= CENTROIDS:
                gap = centroid_gap(
                    left[c, row], left[c + 1, row], right[c, column], right[c + 1, column]
                )
                totals[i, j] += gap * gap
            elif metric == POWERS:
                total = accumulate(metric, totals[0, j], left[c, row], right[c, column], weight, p)
                _rotate(totals, j, total)
            else:
                totals[i, j] = accumulate(
                    metric, totals[i, j], left[c, row], right[c, column], weight, p
                )


@device_function
def _add_gower_coordinate(
    left: ndarray, right: ndarray, c: int, column: int, weights: ndarray, width: int,
    totals: ndarray, counted: ndarray,
) -> None:  # fmt: skip
    y, x = _place()
    weight, slope = weights[column], weights[uint32(column + width)]
    cap = weights[uint32(column + 2 * width)]
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            a, b = left[c, y * OWN_ROWS + i], right[c, x * OWN_COLUMNS + j]
            totals[i, j], counted[i, j] = _gower_accumulate(
                totals[i, j], counted[i, j], a, b, weight, slope, cap
            )


@device_function
def _fill_totals(
    metric: int,
    x_values: ndarray,
    x_rows: ndarray,
    y_values: ndarray,
    y_rows: ndarray,
    weights: ndarray,
    p: float,
    left: ndarray,
    right: ndarray,
    totals: ndarray,
    counted: ndarray,
) -> None:
    """Sum a tile. Thread (y, x) stages coordinate x of `x_rows` and `y_rows`: points y + 16 i."""
    y, x = _place()
    width, stride = uint32(x_values.shape[1]), uint32(2 if metric >= CENTROIDS else 1)
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            totals[i, j] = counted[i, j] = 0
    start = uint32(0)
    while start < width:
        coordinate = _clamped(start + x, width)
        cuda.syncthreads()
        for i in range(OWN_ROWS):
            left[x, y * OWN_ROWS + i] = x_values[x_rows[i], coordinate]
        for j in range(OWN_COLUMNS):
            right[x, y * OWN_COLUMNS + j] = y_values[y_rows[j], coordinate]
        cuda.syncthreads()
        c, depth = uint32(0), min(uint32(width - start), uint32(SIDE))
        while c < depth:
            column = uint32(start + c)
            if metric == GOWER:
                _add_gower_coordinate(left, right, c, column, weights, width, totals, counted)
            else:
                weight = p if metric >= CENTROIDS else weights[column]
                _add_coordinate(metric, left, right, c, weight, p, totals)
            c = uint32(c + stride)
        start = uint32(start + SIDE)


@kernel("real[:,:] real[:] real[:,:] real[:] real[:] real real real real[:,:]", POINT_METRICS)
def pairwise(metric: int) -> Function:
    def pairwise(
        x_values: ndarray,
        x_masses: ndarray,
        y_values: ndarray,
        y_masses: ndarray,
        weights: ndarray,
        p: float,
        exponent: float,
        unit: float,
        out: ndarray,
    ) -> None:
        """Write one tile of `unit * dissimilarity ** exponent`. Blocks count tiles row by row."""
        left = cuda.shared.array(LEFT, out.dtype, alignment=16)
        right = cuda.shared.array(RIGHT, out.dtype, alignment=16)
        totals, counted = cuda.local.array(OWN, out.dtype), cuda.local.array(OWN, out.dtype)
        x_rows, y_rows = cuda.local.array(OWN_ROWS, uint32), cuda.local.array(OWN_COLUMNS, uint32)
        (y, x), (n, m) = _place(), out.shape
        block, across = uint32(cuda.blockIdx.x), uint32((m + COLUMNS - 1) >> 6)
        top, side = uint32(block // across * ROWS), uint32(block % across * COLUMNS)
        for i in range(OWN_ROWS):
            x_rows[i] = _clamped(top + y + SIDE * i, n)
        for j in range(OWN_COLUMNS):
            y_rows[j] = _clamped(side + y + SIDE * j, m)

        _fill_totals(
            metric, x_values, x_rows, y_values, y_rows, weights, p, left, right, totals, counted
        )

        for i in range(OWN_ROWS):
            for j in range(OWN_COLUMNS):
                row, column = uint32(top + y + SIDE * i), uint32(side + x + SIDE * j)
                value, share = totals[0, j], counted[0, j]
                _rotate(totals, j, value)
                if metric == GOWER:
                    _rotate(counted, j, share)
                if (row < n) & (column < m):
                    if metric == MISMATCHES:
                        value = normalise(metric, value, x_masses[row], y_masses[column], p)
                    elif metric == GOWER:
                        value = _gower_ratio(value, share, x_masses[row], y_masses[column], p)
                    elif metric == POWERS:
                        value = value**exponent
                    elif exponent != out.dtype.type(1):
                        value = math.sqrt(value)
                    out[row, column] = unit * value

    return pairwise


@device_function
def _may_reach(metric: int, total: float, best: float, divisor: float, slack: float) -> bool:
    """Whether a total could give `best` or less, without the division that finds out."""
    if metric == CENTROIDS:
        return total * slack <= best * divisor
    if metric == SPREADS:
        return total + divisor <= best
    if metric == GOWER:  # infinity times a divisor of zero is NaN, which must pass
        return not total * slack > best * divisor
    return metric == MISMATCHES or total <= best


@kernel(
    "real[:,:] real[:] int32[:] int32[:] int32[:] real[:] real real[:,:] int32[:,:]",
    (*POINT_METRICS, CENTROIDS, SPREADS),
)
def nearest(metric: int) -> Function:
    def nearest(
        values: ndarray,
        masses: ndarray,
        groups: ndarray,
        rows: ndarray,
        columns: ndarray,
        weights: ndarray,
        p: float,
        out_values: ndarray,
        out_keys: ndarray,
    ) -> None:
        """Block (b, s) finds the nearest for row tile b over every `gridDim.y`-th column tile.

        Each thread keeps the best of its 8 rows over its own columns; half warps combine them once,
        at the end, into row s of the output.
        """
        left = cuda.shared.array(LEFT, values.dtype, alignment=16)
        right = cuda.shared.array(RIGHT, values.dtype, alignment=16)
        row_masses, row_groups = (
            cuda.shared.array(ROWS, values.dtype),
            cuda.shared.array(ROWS, int32),
        )
        totals, counted = cuda.local.array(OWN, values.dtype), cuda.local.array(OWN, values.dtype)
        x_rows, y_rows = cuda.local.array(OWN_ROWS, uint32), cuda.local.array(OWN_COLUMNS, uint32)
        best, keys = cuda.local.array(OWN_ROWS, values.dtype), cuda.local.array(OWN_ROWS, int32)
        (y, x), top = _place(), uint32(cuda.blockIdx.x * ROWS)
        slack = values.dtype.type(1 - 2**-20)
        for i in range(OWN_ROWS):
            x_rows[i] = rows[_clamped(top + y + SIDE * i, len(rows))]
            best[i], keys[i] = nothing_found(values)
            if x == 0:
                row_masses[y * OWN_ROWS + i] = masses[x_rows[i]]
                row_groups[y * OWN_ROWS + i] = groups[x_rows[i]]

        side = uint32(cuda.blockIdx.y * COLUMNS)
        while side < len(columns):
            for j in range(OWN_COLUMNS):
                y_rows[j] = columns[_clamped(side + y + SIDE * j, len(columns))]
            _fill_totals(
                metric, values, x_rows, values, y_rows, weights, p, left, right, totals, counted
            )
            for j in range(OWN_COLUMNS):
                column = uint32(columns[_clamped(side + x + SIDE * j, len(columns))])
                mass, group = masses[column], groups[column]
                for i in range(OWN_ROWS):
                    row_mass, row_group = row_masses[y * OWN_ROWS + i], row_groups[y * OWN_ROWS + i]
                    divisor = counted[i, j] if metric == GOWER else row_mass + mass
                    possible = _may_reach(metric, totals[i, j], best[i], divisor, slack)
                    if possible & (row_group != group):
                        if metric == GOWER:
                            value = _gower_ratio(totals[i, j], divisor, row_mass, mass, p)
                        else:
                            value = normalise(metric, totals[i, j], row_mass, mass, p)
                        key = int32(x_rows[i] ^ column)
                        if precedes(value, key, best[i], keys[i]):
                            best[i], keys[i] = value, key
            side = uint32(side + cuda.gridDim.y * COLUMNS)

        for i in range(OWN_ROWS):
            value, key = warp_min(best[i], keys[i], 4)
            at, split = uint32(top + y + SIDE * i), uint32(cuda.blockIdx.y)
            if (x == 0) & (at < len(rows)):
                out_values[split, at], out_keys[split, at] = value, key

    return nearest
