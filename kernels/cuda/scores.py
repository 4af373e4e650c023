"""The mean distances from some rows to each cluster, of which two are kept.

The other rows are sorted by cluster, so all threads reach the end of a cluster together, and every
sum has a fixed order. Sums are compensated (Kahan): float32 would lose digits over a large cluster.
"""

import math

from numpy import int32, ndarray, uint32

from gpuclust.kernels.cuda.launch import Function, cuda, device_function, kernel
from gpuclust.kernels.cuda.minimum import ALL_LANES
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
    place,
    rooted,
    rotate,
)
from gpuclust.kernels.formulas import GOWER, POINT_METRICS

THREADS = 64  # small blocks, so that a few thousand scored rows still reach every multiprocessor
AHEAD = 8  # loads that a thread has in flight


@device_function
def _add(running: float, error: float, term: float) -> tuple[float, float]:
    term -= error
    total = running + term
    return total, (total - running) - term


@kernel("real[:,:] real[:] int32[:] real[:,:]")
def sum_runs(block: ndarray, shares: ndarray, edges: ndarray, sums: ndarray) -> None:
    """Of given distances, times the rows' shares. Block (r, t) owns run r of 64 columns."""
    run = uint32(cuda.blockIdx.x)
    column = uint32(cuda.blockIdx.y * THREADS + cuda.threadIdx.x)
    if column >= block.shape[1]:
        return
    running = error = block.dtype.type(0)
    for row in range(edges[run], edges[uint32(run + 1)]):
        running, error = _add(running, error, shares[uint32(row)] * block[uint32(row), column])
    sums[run, column] = running


@kernel("real[:,:] int32[:] int32[:] real[:,:]")
def tally_runs(block: ndarray, closes: ndarray, clusters: ndarray, state: ndarray) -> None:
    """From those sums. A thread owns one scored row, which is a column of the block.

    The rows of `state` are the running mean, its error, the own mean and the nearest.
    """
    j = uint32(cuda.grid(1))
    count = uint32(block.shape[0])
    if j >= block.shape[1]:
        return
    loaded = cuda.local.array(AHEAD, block.dtype)
    zero = block.dtype.type(0)
    running = state[0, j]
    error = state[1, j]
    own = state[2, j]
    nearest = state[3, j]
    cluster = clusters[j]
    start = uint32(0)
    while start < count:
        for step in range(AHEAD):
            loaded[step] = block[min(uint32(start + step), uint32(count - 1)), j]
        for step in range(AHEAD):
            i = uint32(start + step)
            if i < count:
                running, error = _add(running, error, loaded[step])
                if closes[i] >= 0:
                    if closes[i] == cluster:
                        own = running
                    else:
                        nearest = min(nearest, running)
                    running = zero
                    error = zero
        start = uint32(start + AHEAD)
    state[0, j] = running
    state[1, j] = error
    state[2, j] = own
    state[3, j] = nearest


@device_function
def _to_distances(
    metric: int, totals: ndarray, counted: ndarray, x_masses: ndarray, top: int, y_masses: ndarray,
    side: int, p: float, exponent: float,
) -> None:  # fmt: skip
    """In place, for a thread's rows from `top` on, and the tile's columns from `side` on."""
    _, x = place()
    for i in range(OWN_ROWS):
        mass = x_masses[clamped(top + i, x_masses.shape[0])]
        for j in range(OWN_COLUMNS):
            other = y_masses[clamped(side + x + SIDE * j, y_masses.shape[0])]
            value = dissimilarity(metric, totals[0, j], counted[0, j], mass, other, p)
            rotate(totals, j, rooted(metric, value, exponent))
            if metric >= GOWER:
                rotate(counted, j, counted[0, j])


@device_function
def _close(
    total: float, piece: uint32, edges: ndarray, owners: ndarray, cluster: int, row: uint32,
    means: ndarray, sums: ndarray,
) -> None:  # fmt: skip
    """Record one row's sum over a piece."""
    split = uint32(cuda.blockIdx.y)
    owner = owners[piece]
    mean = total / sums.dtype.type(int32(edges[uint32(piece + 1)] - edges[piece]))
    if owner < 0:
        sums[uint32(~owner), row] = total
    elif owner == cluster:
        means[split, 0, row] = mean
    else:
        means[split, 1, row] = min(means[split, 1, row], mean)


@device_function
def _sum_between(distances: ndarray, low: int, high: int) -> float:
    """Over the tile's columns from `low` up to `high`. Lane i of a half warp gets its row i's."""
    _, x = place()
    own = zero = distances.dtype.type(0)
    for i in range(OWN_ROWS):
        total = zero
        for j in range(OWN_COLUMNS):
            column = int32(x + SIDE * j)
            total += distances[i, j] if (low <= column) & (column < high) else zero
        for level in range(4):
            total += cuda.shfl_xor_sync(ALL_LANES, total, 1 << level)
        own = total if x == i else own
    return own


@kernel(
    "real[:,:] real[:] real[:,:] real[:] real[:] real real "
    "int32[:] int32[:] int32[:] int32[:] real[:,:,:] real[:,:]",
    POINT_METRICS,
)
def tally_points(metric: int) -> Function:
    def tally_points(
        x_values: ndarray,
        x_masses: ndarray,
        y_values: ndarray,
        y_masses: ndarray,
        weights: ndarray,
        p: float,
        exponent: float,
        clusters: ndarray,
        edges: ndarray,
        owners: ndarray,
        firsts: ndarray,
        means: ndarray,
        sums: ndarray,
    ) -> None:
        """Block (b, s) scores tile b of x, whose `clusters` are given, against split s of y.

        That split has the pieces from `firsts[s]` on, which lie between `edges`. Where a piece is
        a whole cluster, it counts towards `means[s]`: the own mean and the nearest. Any other has
        the owner `~i`, and its sum goes to `sums[i]`. Lane i of a half warp keeps its row i's sums.
        """
        real = x_values.dtype.type
        left = cuda.shared.array(LEFT, sums.dtype, alignment=16)
        right = cuda.shared.array(RIGHT, sums.dtype, alignment=16)
        totals, counted = cuda.local.array(OWN, sums.dtype), cuda.local.array(OWN, sums.dtype)
        x_rows, y_rows = cuda.local.array(OWN_ROWS, uint32), cuda.local.array(OWN_COLUMNS, uint32)

        y, x = place()
        top = uint32(cuda.blockIdx.x * ROWS + y * OWN_ROWS)
        for i in range(OWN_ROWS):
            x_rows[i] = clamped(top + i, clusters.shape[0])
        row = uint32(top + x)
        keeper = (x < OWN_ROWS) & (row < clusters.shape[0])
        split = uint32(cuda.blockIdx.y)
        if keeper:
            means[split, 0, row] = 0
            means[split, 1, row] = math.inf

        running = error = real(0)
        piece = uint32(firsts[split])
        side = edges[piece]
        stop = edges[uint32(firsts[uint32(split + 1)])]
        while side < stop:
            for j in range(OWN_COLUMNS):
                y_rows[j] = clamped(side + y + SIDE * j, stop)
            fill_totals(
                metric, x_values, x_rows, y_values, y_rows, weights, p, left, right, totals, counted
            )
            _to_distances(metric, totals, counted, x_masses, top, y_masses, side, p, exponent)

            low = int32(0)
            while low < min(int32(COLUMNS), int32(stop - side)):
                high = int32(edges[uint32(piece + 1)] - side)
                running, error = _add(running, error, _sum_between(totals, low, high))
                if high <= COLUMNS:
                    if keeper:
                        _close(running, piece, edges, owners, clusters[row], row, means, sums)
                    running = error = real(0)
                    piece = uint32(piece + 1)
                low = high
            side = int32(side + COLUMNS)

    return tally_points
