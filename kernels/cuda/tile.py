"""The distance tile, and the kernel that writes it out.

A block of 256 threads, seen as 16 x 16, owns 128 rows x 64 columns of the distance matrix.
Thread (y, x) keeps the totals of rows y + 16 i (i < 8) and columns x + 16 j (j < 4) in registers,
so that a half warp writes adjacent columns. The points pass through shared memory, 16 coordinates
at a time, transposed and ordered so that a thread's 8 rows and 4 columns are 128-bit loads.
A ratio of two sums keeps as many denominators beside the totals; other variants compile them away.
"""

from numpy import int32, ndarray, uint32

from gpuclust.kernels import formulas
from gpuclust.kernels.cuda.formulas import accumulate, normalise
from gpuclust.kernels.cuda.launch import Function, cuda, device_function, kernel
from gpuclust.kernels.formulas import GOWER, MISMATCHES, POINT_METRICS, POWERS

THREADS = 256
SIDE = 16
OWN_ROWS = 8
OWN_COLUMNS = 4
ROWS, COLUMNS = SIDE * OWN_ROWS, SIDE * OWN_COLUMNS
# Four floats of padding keep the alignment and spread the transposed stores over the banks.
LEFT, RIGHT = (SIDE, ROWS + 4), (SIDE, COLUMNS + 4)
OWN = (OWN_ROWS, OWN_COLUMNS)

_accumulate_ratio = device_function(formulas.accumulate_ratio)
_ratio = device_function(formulas.ratio)
rooted = device_function(formulas.rooted)


@device_function
def place() -> tuple[uint32, uint32]:
    thread = uint32(cuda.threadIdx.x)
    return uint32(thread >> 4 & 15), uint32(thread & 15)


@device_function
def clamped(index: int, count: int) -> uint32:
    """Beyond the edge the last item repeats, which spares the loads their guards."""
    return uint32(min(int32(index), int32(count - 1)))


@device_function
def rotate(totals: ndarray, j: int, last: float) -> None:
    """Drop the first total of a column and append one.

    A loop around a power is too long to unroll, and a total picked at run time would have to live
    in memory. Taking the totals in turn from the front keeps them in registers.
    """
    for i in range(OWN_ROWS - 1):
        totals[i, j] = totals[i + 1, j]
    totals[OWN_ROWS - 1, j] = last


@device_function
def next_column(totals: ndarray) -> None:
    """The same for a loop over a thread's columns, which reads column 0."""
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS - 1):
            totals[i, j] = totals[i, j + 1]


@device_function
def _add_coordinate(
    metric: int, left: ndarray, right: ndarray, c: int, weight: float, p: float, totals: ndarray
) -> None:
    y, x = place()
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            row = y * OWN_ROWS + i
            column = x * OWN_COLUMNS + j
            if metric >= POWERS and metric < MISMATCHES:
                total = accumulate(metric, totals[0, j], left[c, row], right[c, column], weight, p)
                rotate(totals, j, total)
            else:
                totals[i, j] = accumulate(
                    metric, totals[i, j], left[c, row], right[c, column], weight, p
                )


@device_function
def _add_ratio_coordinate(
    metric: int, left: ndarray, right: ndarray, c: int, column: int, weights: ndarray, width: int,
    totals: ndarray, counted: ndarray,
) -> None:  # fmt: skip
    y, x = place()
    weight = weights[column]
    slope = weights[uint32(column + width)] if metric == GOWER else weight
    cap = weights[uint32(column + 2 * width)] if metric == GOWER else weight
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            a = left[c, y * OWN_ROWS + i]
            b = right[c, x * OWN_COLUMNS + j]
            totals[i, j], counted[i, j] = _accumulate_ratio(
                metric, totals[i, j], counted[i, j], a, b, weight, slope, cap
            )


@device_function
def stage(
    x_values: ndarray, x_rows: ndarray, y_values: ndarray, y_rows: ndarray, start: int,
    left: ndarray, right: ndarray,
) -> None:  # fmt: skip
    """Thread (y, x) copies coordinate `start + x` of its points to shared memory.

    Its `x_rows` become the rows of the threads (y, any), and its `y_rows` the columns of the
    threads (any, y).
    """
    y, x = place()
    coordinate = clamped(start + x, x_values.shape[1])
    cuda.syncthreads()
    for i in range(OWN_ROWS):
        left[x, y * OWN_ROWS + i] = x_values[x_rows[i], coordinate]
    for j in range(OWN_COLUMNS):
        right[x, y * OWN_COLUMNS + j] = y_values[y_rows[j], coordinate]
    cuda.syncthreads()


@device_function
def fill_totals(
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
    """Sum a tile over all coordinates."""
    width = uint32(x_values.shape[1])
    for i in range(OWN_ROWS):
        for j in range(OWN_COLUMNS):
            totals[i, j] = counted[i, j] = 0
    start = uint32(0)
    while start < width:
        stage(x_values, x_rows, y_values, y_rows, start, left, right)
        c = uint32(0)
        depth = min(uint32(width - start), uint32(SIDE))
        while c < depth:
            column = uint32(start + c)
            if metric >= GOWER:
                _add_ratio_coordinate(
                    metric, left, right, c, column, weights, width, totals, counted
                )
            else:
                _add_coordinate(metric, left, right, c, weights[column], p, totals)
            c = uint32(c + 1)
        start = uint32(start + SIDE)


@device_function
def dissimilarity(
    metric: int, total: float, counted: float, mass_x: float, mass_y: float, p: float
) -> float:
    if metric >= GOWER:
        return _ratio(metric, total, counted, mass_x, mass_y, p)
    return normalise(metric, total, mass_x, mass_y, p)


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
        (y, x) = place()
        (n, m) = out.shape
        block = uint32(cuda.blockIdx.x)
        across = uint32((m + COLUMNS - 1) >> 6)
        top = uint32(block // across * ROWS)
        side = uint32(block % across * COLUMNS)
        for i in range(OWN_ROWS):
            x_rows[i] = clamped(top + y + SIDE * i, n)
        for j in range(OWN_COLUMNS):
            y_rows[j] = clamped(side + y + SIDE * j, m)

        fill_totals(
            metric, x_values, x_rows, y_values, y_rows, weights, p, left, right, totals, counted
        )

        for i in range(OWN_ROWS):
            for j in range(OWN_COLUMNS):
                row = uint32(top + y + SIDE * i)
                column = uint32(side + x + SIDE * j)
                value, share = totals[0, j], counted[0, j]
                rotate(totals, j, value)
                if metric >= GOWER:
                    rotate(counted, j, share)
                if (row < n) & (column < m):
                    value = dissimilarity(metric, value, share, x_masses[row], y_masses[column], p)
                    out[row, column] = unit * rooted(metric, value, exponent)

    return pairwise
