"""Searching and merging in a condensed matrix.

Row i stores its cells j > i side by side; its cells j < i lie one in each earlier row.
"""

from numpy import int32, ndarray, uint32, uint64

from gpuclust.kernels.cuda import queue
from gpuclust.kernels.cuda.formulas import cell, lance_williams, merged_size, precedes
from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.lists import list_of
from gpuclust.kernels.cuda.minimum import nothing_found, warp_min
from gpuclust.kernels.cuda.queue import WARPS as QUEUE_WARPS
from gpuclust.kernels.formulas import GONE

THREADS = 256
WARPS = 8
ROWS = 32  # of a `row_min` block
PARTIALS = (WARPS + 1, ROWS)  # a minimum from each warp before the diagonal, and one after it
IN_FLIGHT = 4  # loads that a thread issues before it looks at any


@device_function
def _read(cells: ndarray, n: int, i: int, j: int) -> float:
    return cells[uint64(cell(n, i, j))]


@device_function
def _origin(n: int, i: int) -> int:
    """Cell (i, j) is at `_origin(n, i) + j` for j > i."""
    return cell(n, i, i + 1) - i - 1


@device_function
def _row_and_column(width: int) -> tuple[uint32, uint32]:
    """This thread's place, when each row of `width` items takes whole blocks of a flat grid."""
    block = uint32(cuda.blockIdx.x)
    across = uint32((width + THREADS - 1) >> 8)
    return uint32(block // across), uint32(block % across * THREADS + cuda.threadIdx.x)


@kernel("real[:] int64 int32 real[:,:] int32 int32")
def condense(cells: ndarray, n: int, method: int, block: ndarray, first: int, pairs: int) -> None:
    """Fill rows from a block of distances (see `Ops.condense`). A thread owns one cell."""
    g, e = _row_and_column(n - first)
    if (g < e) & (e < n - first):
        one = cells.dtype.type(1)
        top = uint32(g + min(g, pairs))
        left = uint32(e + min(e, pairs))
        value = block[top, left]
        if g < pairs:  # and if not, e is no pair either
            value = lance_williams(method, value, block[top + 1, left], one, one, one, one)
        if e < pairs:
            upper = block[top, left + 1]
            lower = block[top + 1, left + 1]
            right = lance_williams(method, upper, lower, one, one, one, one)
            value = lance_williams(method, value, right, one, one, one, one)
        cells[uint64(cell(n, first + g, first + e))] = value


@device_function
def _min_before(
    cells: ndarray, n: int, row: int, columns: ndarray, start: int, stop: int, found: ndarray
) -> tuple[float, int32]:
    """Over the columns before a lane's row; the warps take turns. Lanes read adjacent cells."""
    best, key = nothing_found(cells)
    at = start + (cuda.threadIdx.x >> 5) * IN_FLIGHT
    while at < stop:
        for k in range(IN_FLIGHT):
            column = columns[uint32(min(at + k, stop - 1))]
            found[k] = (
                cells[uint64(_origin(n, column) + row)] if column < row else nothing_found(cells)[0]
            )
        for k in range(IN_FLIGHT):
            if found[k] <= best:
                tie = int32(row ^ columns[uint32(min(at + k, stop - 1))])
                if precedes(found[k], tie, best, key):
                    best = found[k]
                    key = tie
        at += WARPS * IN_FLIGHT
    return best, key


@device_function
def _min_after(
    cells: ndarray, n: int, row: int, columns: ndarray, start: int, stop: int, found: ndarray
) -> tuple[float, int]:
    """Over the columns after a warp's row; the lanes take turns, and so read adjacent cells."""
    best, key = nothing_found(cells)
    origin = _origin(n, row)
    at = start + (cuda.threadIdx.x & 31)
    while at < stop:
        for k in range(IN_FLIGHT):
            column = columns[uint32(min(at + 32 * k, stop - 1))]
            found[k] = cells[uint64(origin + column)] if column > row else nothing_found(cells)[0]
        for k in range(IN_FLIGHT):
            if found[k] <= best:
                tie = int32(row ^ columns[uint32(min(at + 32 * k, stop - 1))])
                if precedes(found[k], tie, best, key):
                    best = found[k]
                    key = tie
        at += 32 * IN_FLIGHT
    return warp_min(best, key, 5)


@kernel("real[:] int64 int32[:] int32[:] int32[:] int32 real[:,:] int32[:,:]")
def row_min(
    cells: ndarray,
    n: int,
    rows: ndarray,
    columns: ndarray,
    positions: ndarray,
    share: int,
    out_values: ndarray,
    out_keys: ndarray,
) -> None:
    """Block (b, s) reduces 32 rows over the s-th `share` of the columns, into lists of one.

    The rows are at `positions` among the columns. Both halves of a row are read coalesced: before
    the diagonal a lane owns a row, and after it a warp does.
    """
    values = cuda.shared.array(PARTIALS, cells.dtype)
    keys = cuda.shared.array(PARTIALS, int32)
    found = cuda.local.array(IN_FLIGHT, cells.dtype)
    lane = uint32(cuda.threadIdx.x & 31)
    warp = uint32(cuda.threadIdx.x >> 5)
    top = cuda.blockIdx.x * ROWS
    last = rows.shape[0] - 1
    start = cuda.blockIdx.y * share
    stop = min(start + share, columns.shape[0])

    row = rows[uint32(min(top + lane, last))]
    end = positions[uint32(min(top + ROWS - 1, last))]
    best, key = _min_before(cells, n, row, columns, start, min(stop, end), found)
    values[warp, lane] = best
    keys[warp, lane] = key
    for turn in range(ROWS // WARPS):
        own = uint32(warp + WARPS * turn)
        at = uint32(min(top + own, last))
        best, key = _min_after(cells, n, rows[at], columns, max(start, positions[at]), stop, found)
        if lane == 0:
            values[WARPS, own] = best
            keys[WARPS, own] = key
    cuda.syncthreads()

    if (warp == 0) & (top + lane <= last):
        best, key = nothing_found(cells)
        for part in range(WARPS + 1):
            if precedes(values[part, lane], keys[part, lane], best, key):
                best, key = values[part, lane], keys[part, lane]
        own = list_of(top + lane, rows.shape[0])
        out_values[0, own] = best
        out_keys[0, own] = key


@device_function
def _to_union(
    method: int, cells: ndarray, n: int, sizes: ndarray, k: int, a: int, b: int, height: float
) -> float:
    to_a, to_b = _read(cells, n, k, a), _read(cells, n, k, b)
    size_a = sizes[uint32(a)]
    size_b = sizes[uint32(b)]
    size = sizes[uint32(k)]
    return lance_williams(method, to_a, to_b, height, size_a, size_b, size)


@kernel("real[:] int64 int32 real[:] real[:] int32[:] int32[:] real[:]")
def merge_rows(
    cells: ndarray,
    n: int,
    method: int,
    sizes: ndarray,
    new_sizes: ndarray,
    survivors: ndarray,
    drop: ndarray,
    heights: ndarray,
) -> None:
    """The Lance-Williams update. `survivors` are the kept slots of the pairs, then the rest.

    A thread owns the cell between one pair and one later survivor. It reads only cells between
    those two, so no two threads meet; the sizes go to a second array for the same reason.
    """
    pair, other = _row_and_column(survivors.shape[0])
    if (other < pair) | (other >= survivors.shape[0]):
        return
    a = survivors[pair]
    b = drop[pair]
    height = heights[pair]
    k = survivors[other]
    size = merged_size(method, sizes[uint32(a)], sizes[uint32(b)])
    if other == pair:
        new_sizes[uint32(a)] = size
        return
    value = _to_union(method, cells, n, sizes, k, a, b, height)
    if other < drop.shape[0]:
        e = drop[other]
        to_e = _to_union(method, cells, n, sizes, e, a, b, height)
        size_k, size_e = sizes[uint32(k)], sizes[uint32(e)]
        value = lance_williams(method, value, to_e, heights[other], size_k, size_e, size)
    cells[uint64(cell(n, a, k))] = value


@kernel("real[:] int64 real[:] int32 int32[:] int32[:] int32[:] real[:] int32 int32[:,:] real[:]")
def merge_closest_rows(
    cells: ndarray,
    n: int,
    sizes: ndarray,
    method: int,
    live: ndarray,
    ages: ndarray,
    neighbours: ndarray,
    bounds: ndarray,
    clock: int,
    pairs: ndarray,
    heights: ndarray,
) -> None:
    """Fill `pairs` (2, count) and `heights` with the closest pair, again and again."""
    least = cuda.shared.array(QUEUE_WARPS, cells.dtype)
    keys = cuda.shared.array(QUEUE_WARPS, int32)
    thread = cuda.threadIdx.x
    step = 0
    while step < heights.shape[0]:
        i, j, bound, current = queue.front(ages, neighbours, bounds, least, keys)
        if current:
            keep, drop = min(i, j), max(i, j)
            a, b = live[keep], live[drop]
            for at in range(thread, live.shape[0], queue.THREADS):
                if ages[at] != GONE and at != keep and at != drop:
                    value = _to_union(method, cells, n, sizes, live[at], a, b, bound)
                    cells[uint64(cell(n, a, live[at]))] = value
            cuda.syncthreads()
            if thread == 0:
                sizes[a] = merged_size(method, sizes[a], sizes[b])
                pairs[0, step] = a
                pairs[1, step] = b
                heights[step] = bound
                queue.retire(ages, neighbours, bounds, keep, drop, clock + step + 1)
            step += 1
        else:
            row, age = live[i], ages[i]
            best, nearest = nothing_found(cells)
            for at in range(thread, live.shape[0], queue.THREADS):
                if ages[at] <= age and at != i:
                    value = _read(cells, n, row, live[at])
                    if value < best:
                        best = value
                        nearest = int32(at)
            queue.settle(neighbours, bounds, i, best, nearest, least, keys)
        cuda.syncthreads()
