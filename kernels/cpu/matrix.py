"""Searching and merging in a triangular matrix.

Row i stores its cells j > i side by side. Its other cells lie one in each earlier row, and to
fetch those is to miss the cache every time. So a round is one sweep along all stored rows, which
merges, closes the gaps and takes minima for rows and columns alike. Each row starts where it does
in SciPy's condensed form, and shrinks in place.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.kernels.cpu.hints import prefetch, wide_vectors
from gpuclust.kernels.cpu.jit import (
    cell,
    helper,
    inlined,
    kernel,
    lance_williams,
    merged_size,
    precedes,
)
from gpuclust.kernels.cpu.queue import front, record_merge, set_neighbour
from gpuclust.kernels.formulas import AVERAGE, COMPLETE, GONE

_RUN = 128  # cells that are compared with the minima in one go
BAND = 16  # rows whose cells in a dropped row are fetched together, as each is on another page


class Slots(NamedTuple):
    """Some clusters. The cell between one and a later one is at its origin plus that one's rank."""

    slots: np.ndarray
    ranks: np.ndarray  # among the clusters whose cells are stored
    origins: np.ndarray
    sizes: np.ndarray


def rows_of(slots: np.ndarray, stored: np.ndarray, n: int, sizes: np.ndarray) -> Slots:
    ranks = np.searchsorted(stored, slots)
    wide = slots.astype(np.int64)
    return Slots(slots, ranks, wide * (2 * n - wide - 1) // 2 - ranks - 1, sizes[slots])


@inlined
def _at(index: int) -> np.uint64:
    """An unsigned index needs no code for wrapping around."""
    return np.uint64(index)


@inlined
def _halfway(method: int, a: float, b: float) -> float:
    """The distance to the union of two single points, for complete or any averaging linkage."""
    one = type(a)(1)
    if method == COMPLETE:
        return lance_williams(COMPLETE, a, b, one, one, one, one)
    return lance_williams(AVERAGE, a, b, one, one, one, one)


@kernel
def condense(
    method: int, cells: np.ndarray, n: int, block: np.ndarray, rows: tuple[int, int],
    columns: tuple[int, int], pairs: int,
) -> None:  # fmt: skip
    """Fill the cells between two ranges of clusters from the distances between their points.

    The first `pairs` of all clusters have two points, and the rest one.
    """
    top_edge = rows[0] + min(rows[0], pairs)
    left_edge = columns[0] + min(columns[0], pairs)
    for g in range(*rows):
        at = g + min(g, pairs) - top_edge
        top = block[at]
        bottom = block[at + (g < pairs)]
        origin = cell(n, g, g + 1) - g - 1
        first = max(g + 1, columns[0])
        for e in range(first, min(pairs, columns[1])):
            left = _at(2 * e - left_edge)
            right = _at(2 * e - left_edge + 1)
            cells[_at(origin + e)] = _halfway(
                method,
                _halfway(method, top[left], bottom[left]),
                _halfway(method, top[right], bottom[right]),
            )
        for e in range(max(first, pairs), columns[1]):
            only = _at(e + pairs - left_edge)
            cells[_at(origin + e)] = _halfway(method, top[only], bottom[only])


@inlined
def _between(origin: int, rank: int, other_origin: int, other_rank: int) -> np.uint64:
    return _at(origin + other_rank if rank < other_rank else other_origin + rank)


@inlined
def _fetch_band(
    cells: np.ndarray, ranks: np.ndarray, dropped: Slots, first: int, band: np.ndarray
) -> None:
    """Copy the cells of the rows of these ranks out of earlier dropped rows, from `first` on."""
    for q in range(_at(first), _at(len(dropped.ranks))):
        origin, rank = dropped.origins[q], dropped.ranks[q]
        for i in range(len(ranks) if rank < ranks[-1] else 0):
            band[i, q] = cells[_at(origin + max(ranks[i], rank + 1))]


@inlined
def _merge_columns(
    method: int, cells: np.ndarray, rows: Slots, s: int, kept: Slots, dropped: Slots,
    heights: np.ndarray, first: int, fetched: np.ndarray,
) -> None:  # fmt: skip
    """Update row s, which is in no pair, for the pairs from `first` on."""
    origin = rows.origins[s]
    rank = rows.ranks[s]
    size = rows.sizes[s]
    for q in range(_at(first), _at(len(heights))):
        own = cells[_at(origin + max(dropped.ranks[q], rank + 1))]
        far = fetched[q]
        to_dropped = own if rank < dropped.ranks[q] else far
        at = _at(origin + kept.ranks[q])
        cells[at] = lance_williams(
            method, cells[at], to_dropped, heights[q], kept.sizes[q], dropped.sizes[q], size
        )


@inlined
def _merge_row(
    method: int, cells: np.ndarray, stored: Slots, kept: Slots, dropped: Slots, heights: np.ndarray,
    p: int,
) -> None:  # fmt: skip
    """Make the row of pair p that of its union, and update it for the later pairs."""
    origin = kept.origins[p]
    rank = kept.ranks[p]
    size = kept.sizes[p]
    other_origin = dropped.origins[p]
    other_rank = dropped.ranks[p]
    other_size = dropped.sizes[p]
    height = heights[p]
    sizes = stored.sizes[rank + 1 :]
    row, other = cells[origin + rank + 1 :], cells[other_origin + rank + 1 :]
    for j in range(len(sizes)):
        row[j] = lance_williams(method, row[j], other[j], height, size, other_size, sizes[j])

    union = merged_size(method, size, other_size)
    for q in range(_at(p + 1), _at(len(heights))):
        far_origin = dropped.origins[q]
        far_rank = dropped.ranks[q]
        far_size = dropped.sizes[q]
        to_dropped = cells[_between(origin, rank, far_origin, far_rank)]
        if far_rank < rank:  # not in this row, so not merged above
            rest = cells[_between(other_origin, other_rank, far_origin, far_rank)]
            to_dropped = lance_williams(
                method, to_dropped, rest, height, size, other_size, far_size
            )
        at = _at(origin + kept.ranks[q])
        cells[at] = lance_williams(
            method, cells[at], to_dropped, heights[q], kept.sizes[q], far_size, union
        )


@inlined
def _update(
    method: int, cells: np.ndarray, stored: Slots, rows: Slots, s: int, kept: Slots, dropped: Slots,
    heights: np.ndarray, pair: int, fetched: np.ndarray,
) -> None:  # fmt: skip
    if pair < len(heights) and kept.slots[pair] == rows.slots[s]:
        _merge_row(method, cells, stored, kept, dropped, heights, pair)
    else:
        _merge_columns(method, cells, rows, s, kept, dropped, heights, pair, fetched)


@inlined
def _offer(
    row: np.ndarray, rows: Slots, s: int, start: int, stop: int, best: np.ndarray, keys: np.ndarray
) -> None:
    """Offer some cells of row s to both of their clusters."""
    for j in range(start, stop):
        value = row[j]
        other = s + 1 + j
        if value <= best[s] or value <= best[other]:
            key = rows.slots[s] ^ rows.slots[other]
            if precedes(value, key, best[s], keys[s]):
                best[s] = value
                keys[s] = key
            if precedes(value, key, best[other], keys[other]):
                best[other] = value
                keys[other] = key


@inlined
def _close_gaps(cells: np.ndarray, rows: Slots, s: int, best: np.ndarray, keys: np.ndarray) -> None:
    """Keep the cells of row s that belong to `rows`, and take minima. Fetches the row above."""
    origin = rows.origins[s]
    ranks = rows.ranks[s + 1 :]
    their_best = best[s + 1 :]
    row = cells[origin + rows.ranks[s] + 1 :]
    following = rows.origins[max(s - 1, 0)]
    for start in range(0, len(ranks), _RUN):
        run = row[start : min(start + _RUN, len(ranks))]
        limits = their_best[start:]
        sources = ranks[start:]
        for line in range(0, _RUN + _RUN // 4, 8):
            prefetch(cells, following + sources[0] + line)
        if sources[len(run) - 1] != rows.ranks[s] + start + len(run):  # or nothing is to move
            for j in range(len(run)):
                run[j] = cells[_at(origin + sources[j])]
        own_best = best[s]
        found = 0
        for j in range(len(run)):
            found += (run[j] <= own_best) | (run[j] <= limits[j])
        if found:
            _offer(row, rows, s, start, start + len(run), best, keys)


@kernel
def sweep(
    method: int, cells: np.ndarray, stored: Slots, rows: Slots, kept: Slots, dropped: Slots,
    heights: np.ndarray, start: int, stop: int, band: np.ndarray, best: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Take `rows[start:stop]` through a round, and lower `best` and `keys` of all `rows`.

    Of a pair the later row is kept. Then whatever a row needs is in itself or in a dropped row,
    which nothing writes, so rows are independent. They go from last to first, since in sorted
    data each row would otherwise lower the minima of all later ones.
    """
    wide_vectors()
    pair = first = len(heights)
    for s in range(stop - 1, start - 1, -1):
        top = s - (s - start) % BAND
        if s == stop - 1 or s == top + BAND - 1:
            while first and kept.slots[first - 1] >= rows.slots[top]:
                first -= 1
            _fetch_band(cells, rows.ranks[top : s + 1], dropped, first, band)
        while pair and kept.slots[pair - 1] >= rows.slots[s]:
            pair -= 1
        fetched = band[s - top]
        # The common methods get loops of their own, with no branch inside.
        if method == COMPLETE:
            _update(COMPLETE, cells, stored, rows, s, kept, dropped, heights, pair, fetched)
        elif method == AVERAGE:
            _update(AVERAGE, cells, stored, rows, s, kept, dropped, heights, pair, fetched)
        else:
            _update(method, cells, stored, rows, s, kept, dropped, heights, pair, fetched)
        _close_gaps(cells, rows, s, best, keys)


@kernel
def merge_sizes(method: int, sizes: np.ndarray, keep: np.ndarray, drop: np.ndarray) -> None:
    for pair in range(len(keep)):
        sizes[keep[pair]] = merged_size(method, sizes[keep[pair]], sizes[drop[pair]])


@inlined
def _cell_of(rows: Slots, i: int, j: int) -> np.uint64:
    return _between(rows.origins[i], rows.ranks[i], rows.origins[j], rows.ranks[j])


@helper
def _nearest_older(cells: np.ndarray, rows: Slots, ages: np.ndarray, i: int) -> tuple[int, float]:
    neighbour = i
    best = cells.dtype.type(np.inf)
    for j in range(len(ages)):
        if ages[j] <= ages[i] and j != i:
            candidate = cells[_cell_of(rows, i, j)]
            if candidate < best:
                neighbour = j
                best = candidate
    return neighbour, best


@inlined
def _unite(
    method: int, cells: np.ndarray, rows: Slots, ages: np.ndarray, a: int, b: int, height: float
) -> tuple[np.int64, float]:
    """Make the cells of a those of its union with b, and return the union's nearest."""
    sizes = rows.sizes
    origins = rows.origins
    ranks = rows.ranks
    size_a = sizes[a]
    size_b = sizes[b]
    rank_a = ranks[a]
    rank_b = ranks[b]
    origin_a, origin_b = origins[a], origins[b]
    neighbour = _at(a)
    best = cells.dtype.type(np.inf)
    for k in range(_at(len(ages))):
        if ages[k] == GONE or k == _at(a):
            continue
        if k > _at(b):
            at, other = _at(origin_a + ranks[k]), _at(origin_b + ranks[k])
        else:
            at = _between(origin_a, rank_a, origins[k], ranks[k])
            other = _at(origins[k] + rank_b)
        union = lance_williams(method, cells[at], cells[other], height, size_a, size_b, sizes[k])
        cells[at] = union
        if union < best:
            neighbour = k
            best = union
    sizes[a] = merged_size(method, size_a, size_b)
    return np.int64(neighbour), best


@kernel
def merge_closest(
    method: int, cells: np.ndarray, rows: Slots, queue: Any, lows: np.ndarray, merges: Any
) -> None:
    """Fill `merges` with the closest pair, again and again. `rows` are of `queue.live`."""
    step = 0
    while step < len(merges.keep):
        i, current = front(queue, lows)
        if not current:
            neighbour, bound = _nearest_older(cells, rows, queue.ages, i)
            set_neighbour(queue, lows, i, neighbour, bound)
            continue
        a, b = record_merge(queue, lows, i, merges, step)
        if method == AVERAGE:
            nearest = _unite(AVERAGE, cells, rows, queue.ages, a, b, merges.heights[step])
        else:
            nearest = _unite(method, cells, rows, queue.ages, a, b, merges.heights[step])
        set_neighbour(queue, lows, a, nearest[0], nearest[1])
        step += 1
