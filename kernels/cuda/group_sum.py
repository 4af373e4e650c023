"""Sums by cluster: a stable counting sort of the rows, and then sums in registers.

The sorted rows are cut into pieces at each multiple of a run, and where the cluster changes. The
piece of cluster c in run r has the number r + c, which no other has. So each sum has one owner and
a fixed order, and a large cluster takes no thread longer than a small one.

`offsets` (k slices + 1) says where the rows of each cluster from each slice start in that order.
"""

import math

from numpy import float64, int32, ndarray, uint32, uint64

from gpuclust.kernels.cuda.launch import cuda, device_function, kernel
from gpuclust.kernels.cuda.row_tile import at_most

THREADS = 128
WARP = 32
_FEW_LEVELS = 16  # of a category, that are counted in shared memory
_TALLIES = (_FEW_LEVELS, THREADS)


@device_function
def weight_of(weights: ndarray, row: int) -> float:
    """Rows without weights share one."""
    return weights[at_most(row, weights.shape[0] - 1)]


@kernel("real[:] int32[:] int32 int32[:] int32[:] int32[:] int32[:]")
def rank_rows(
    weights: ndarray, labels: ndarray, step: int, before: ndarray, moved: ndarray, ranks: ndarray,
    counts: ndarray,
) -> None:  # fmt: skip
    """A block of one warp owns a slice of `step` rows, and numbers those of each cluster in order.

    It counts them in `counts`, whose running sum is `offsets`. It also brings the labels `before`
    up to date, and counts the rows with a weight that have `moved`.
    """
    seen = cuda.shared.array(WARP, int32, alignment=16)
    lane = int32(cuda.threadIdx.x)
    part = uint32(cuda.blockIdx.x)
    end = min((int(part) + 1) * step, labels.shape[0])
    changes = int32(0)
    for first in range(part * step, end, WARP):
        row = uint32(first + lane)
        is_row = first + lane < end
        label = labels[row] if is_row else int32(-1)
        seen[uint32(lane)] = label
        cuda.syncwarp()
        earlier = alike = int32(0)
        for other in range(WARP):
            alike = int32(alike + (seen[other] == label))
            earlier = alike if int32(other) < lane else earlier
        at = uint64(1 + uint64(max(label, 0)) * uint64(cuda.gridDim.x) + part)
        so_far = counts[at]
        cuda.syncwarp()
        if is_row:
            ranks[row] = so_far + earlier
            if earlier == 0:
                counts[at] = so_far + alike
            if before[row] != label:
                before[row] = label
                changes = int32(changes + (weight_of(weights, row) > weights.dtype.type(0)))
    if changes:
        cuda.atomic.add(moved, 0, changes)


@kernel("real[:] int32[:] int32 int32[:] int32[:] int32[:]")
def sort_rows(
    weights: ndarray, labels: ndarray, step: int, ranks: ndarray, offsets: ndarray, order: ndarray
) -> None:
    """A thread puts one row in its place. The weights only give the launcher a type."""
    row = uint32(cuda.grid(1))
    if row < labels.shape[0]:
        slices = uint32(uint32(labels.shape[0] + step - 1) // uint32(step))
        start = offsets[uint64(labels[row]) * uint64(slices) + uint64(row // uint32(step))]
        order[uint32(start + ranks[row])] = row


@device_function
def _start_of(cluster: int, offsets: ndarray, k: int) -> uint32:
    return uint32(offsets[uint64(cluster) * uint64(uint32(offsets.shape[0] - 1) // uint32(k))])


@device_function
def _find_piece(piece: uint32, offsets: ndarray, k: int, run: uint32) -> tuple[uint32, ...]:
    """Its cluster, and its start and end in the order. It may be empty."""
    low, high = uint32(0), uint32(k)
    while uint32(high - low) > 1:
        middle = uint32((low + high) >> 1)
        if uint32(_start_of(middle, offsets, k) // run + middle) <= piece:
            low = middle
        else:
            high = middle
    first = uint32(uint32(piece - low) * run)
    start = _start_of(low, offsets, k)
    end = _start_of(low + 1, offsets, k)
    return low, max(start, first), min(end, uint32(first + run))


@device_function
def _sum_column(
    numbers: ndarray, column: uint32, mean: float, weights: ndarray, rows: ndarray
) -> tuple[float, float, float]:
    """The weighted shifts from the mean, the weight of the rows that have one, and that of all."""
    shifts = present = total = numbers.dtype.type(0)
    at = uint32(0)
    while at < uint32(rows.shape[0]):
        weight = weight_of(weights, rows[at])
        shift = numbers[at_most(rows[at], numbers.shape[0] - 1), column] - mean
        total += weight
        if not math.isnan(shift):
            shifts += weight * shift
            present += weight
        at = uint32(at + 1)
    return shifts, present, total


@device_function
def _count_levels(
    codes: ndarray, category: uint32, weights: ndarray, rows: ndarray, tallies: ndarray,
    counts: ndarray,
) -> None:  # fmt: skip
    own = uint32(cuda.threadIdx.x)
    few = at_most(counts.shape[0], _FEW_LEVELS)
    for level in range(few):
        tallies[level, own] = 0
    for at in range(rows.shape[0]):
        code = uint32(codes[uint32(rows[at]), category])
        if code < few:
            tallies[code, own] += weight_of(weights, rows[at])
        else:
            counts[code] += weight_of(weights, rows[at])
    for level in range(few):
        counts[level] = tallies[level, own]


@kernel(
    "real[:,:] int32[:,:] int32[:] real[:] real[:,:] int32[:] int32[:] int32 int32 int32 real[:,:]"
)
def sum_pieces(
    numbers: ndarray, codes: ndarray, starts: ndarray, weights: ndarray, means: ndarray,
    order: ndarray, offsets: ndarray, k: int, run: int, gaps: int, parts: ndarray,
) -> None:  # fmt: skip
    """Fill `parts` (pieces, `Table.sum_columns`, which are the `starts`), which start as zeros.

    A thread owns one column of the table, or the weights, in one piece.
    """
    tallies = cuda.shared.array(_TALLIES, numbers.dtype)
    d = uint32(starts[0] >> gaps)
    categories = uint32(starts.shape[0] - 1)
    thread = uint64(cuda.grid(1))
    across = uint64(d + categories + 1)
    piece = uint32(thread // across)
    column = uint32(thread % across)
    if piece >= parts.shape[0]:
        return
    cluster, start, end = _find_piece(piece, offsets, k, uint32(run))
    rows = order[start:end]
    sums = parts[piece]
    if (column >= d) & (column < uint32(d + categories)):
        category = uint32(column - d)
        counts = sums[starts[category] : starts[uint32(category + 1)]]
        _count_levels(codes, category, weights, rows, tallies, counts)
        return
    # The thread of the weights keeps step with those of the numbers, so that it costs no time.
    source = at_most(column, numbers.shape[1] - 1)
    mean = means[at_most(cluster, means.shape[0] - 1), source]
    shifts, present, weight = _sum_column(numbers, source, mean, weights, rows)
    if column >= d:
        sums[uint32(sums.shape[0] - 1)] = weight
    else:
        sums[column] = shifts
        if gaps:
            sums[uint32(d + column)] = present


@kernel("real[:,:] int32[:] int32 float64[:,:,:]")
def add_pieces(parts: ndarray, offsets: ndarray, run: int, totals: ndarray) -> None:
    """Fill `totals` (k, shares, width) in float64. A thread adds a share of a cluster's pieces."""
    k = uint32(totals.shape[0])
    shares = uint32(totals.shape[1])
    width = uint64(totals.shape[2])
    thread = uint64(cuda.grid(1))
    column = uint32(thread % width)
    rest = uint32(thread // width)
    share = uint32(rest % shares)
    cluster = uint32(rest // shares)
    if cluster < k:
        piece = uint32(_start_of(cluster, offsets, k) // uint32(run) + cluster + share)
        last = uint32(_start_of(cluster + 1, offsets, k) // uint32(run) + cluster)
        total = float64(0)
        while piece <= last:
            total += float64(parts[piece, column])
            piece = uint32(piece + shares)
        totals[cluster, share, column] = total
