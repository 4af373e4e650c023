"""Searching and merging in a triangular matrix.

Row i stores its cells j > i side by side. Its other cells lie one in each earlier row, and to
fetch those is to miss the cache every time. So a round is one sweep along all stored rows, which
merges, closes the gaps and takes minima for rows and columns alike. Each row starts where it does
in SciPy's condensed form, and shrinks in place.
"""

from typing import Any, NamedTuple

import numpy as np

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
from gpuclust.kernels.formulas import GONE


class Rows(NamedTuple):
    """Some clusters. The cell between one and a later one is at its origin plus that one's rank."""

    slots: np.ndarray
    ranks: np.ndarray  # among the clusters whose cells are stored
    origins: np.ndarray
    sizes: np.ndarray


def rows_of(slots: np.ndarray, stored: np.ndarray, n: int, sizes: np.ndarray) -> Rows:
    ranks, wide = np.searchsorted(stored, slots), slots.astype(np.int64)
    return Rows(slots, ranks, wide * (2 * n - wide - 1) // 2 - ranks - 1, sizes[slots])


@inlined
def _at(index: int) -> np.uint64:
    """An unsigned index needs no code for wrapping around."""
    return np.uint64(index)


@kernel
def condense(
    method: int, cells: np.ndarray, n: int, block: np.ndarray, first: int, pairs: int, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Fill the rows `first + start` to `first + stop` from a block; see `Ops.condense`."""
    one = cells.dtype.type(1)
    for g in range(start, stop):
        top = block[g + min(g, pairs)]
        bottom = block[g + min(g, pairs) + (g < pairs)]
        origin = cell(n, first + g, first + g + 1) - g - 1
        for e in range(g + 1, pairs):
            left = lance_williams(method, top[_at(2 * e)], bottom[_at(2 * e)], one, one, one, one)
            right = lance_williams(
                method, top[_at(2 * e + 1)], bottom[_at(2 * e + 1)], one, one, one, one
            )
            cells[_at(origin + e)] = lance_williams(method, left, right, one, one, one, one)
        singles = max(g + 1, pairs)
        target = cells[origin + singles : origin + n - first]
        top, bottom = top[singles + pairs :], bottom[singles + pairs :]
        if g < pairs:
            for e in range(len(target)):
                target[e] = lance_williams(method, top[e], bottom[e], one, one, one, one)
        else:
            for e in range(len(target)):
                target[e] = top[e]


@inlined
def _between(origin: int, rank: int, other_origin: int, other_rank: int) -> np.uint64:
    return _at(origin + other_rank if rank < other_rank else other_origin + rank)


@inlined
def _merge_columns(
    method: int, cells: np.ndarray, rows: Rows, s: int, kept: Rows, dropped: Rows,
    heights: np.ndarray, first: int,
) -> None:  # fmt: skip
    """Update row s, which is in no pair, for the pairs from `first` on."""
    origin, rank, size = rows.origins[s], rows.ranks[s], rows.sizes[s]
    for q in range(_at(first), _at(len(heights))):
        to_dropped = cells[_between(origin, rank, dropped.origins[q], dropped.ranks[q])]
        at = _at(origin + kept.ranks[q])
        cells[at] = lance_williams(
            method, cells[at], to_dropped, heights[q], kept.sizes[q], dropped.sizes[q], size
        )


@inlined
def _merge_row(
    method: int, cells: np.ndarray, stored: Rows, kept: Rows, dropped: Rows, heights: np.ndarray,
    p: int,
) -> None:  # fmt: skip
    """Make the row of pair p that of its union, and update it for the later pairs."""
    origin, rank, size = kept.origins[p], kept.ranks[p], kept.sizes[p]
    other_origin, other_rank, other_size = dropped.origins[p], dropped.ranks[p], dropped.sizes[p]
    height, sizes = heights[p], stored.sizes[rank + 1 :]
    row, other = cells[origin + rank + 1 :], cells[other_origin + rank + 1 :]
    for j in range(len(sizes)):
        row[j] = lance_williams(method, row[j], other[j], height, size, other_size, sizes[j])

    union = merged_size(method, size, other_size)
    for q in range(_at(p + 1), _at(len(heights))):
        far_origin, far_rank, far_size = dropped.origins[q], dropped.ranks[q], dropped.sizes[q]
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
def _close_gaps(cells: np.ndarray, rows: Rows, s: int, best: np.ndarray, keys: np.ndarray) -> None:
    """Keep the cells of row s that belong to `rows`, and offer each to both of its clusters."""
    origin, slot = rows.origins[s], rows.slots[s]
    ranks, slots = rows.ranks[s + 1 :], rows.slots[s + 1 :]
    row, their_best, their_keys = cells[origin + rows.ranks[s] + 1 :], best[s + 1 :], keys[s + 1 :]
    own_best, own_key = best[s], keys[s]
    for j in range(len(ranks)):
        row[j] = value = cells[_at(origin + ranks[j])]
        if value <= own_best or value <= their_best[j]:
            key = slot ^ slots[j]
            if precedes(value, key, own_best, own_key):
                own_best, own_key = value, key
            if precedes(value, key, their_best[j], their_keys[j]):
                their_best[j], their_keys[j] = value, key
    best[s], keys[s] = own_best, own_key


@kernel
def sweep(
    method: int, cells: np.ndarray, stored: Rows, rows: Rows, kept: Rows, dropped: Rows,
    heights: np.ndarray, start: int, stop: int, best: np.ndarray, keys: np.ndarray,
) -> None:  # fmt: skip
    """Take `rows[start:stop]` through a round, and lower `best` and `keys` of all `rows`.

    Of a pair the later row is kept. Then whatever a row needs is in itself or in a dropped row,
    which nothing writes, so rows are independent.
    """
    pair = 0
    for s in range(start, stop):
        while pair < len(heights) and kept.slots[pair] < rows.slots[s]:
            pair += 1
        if pair < len(heights) and kept.slots[pair] == rows.slots[s]:
            _merge_row(method, cells, stored, kept, dropped, heights, pair)
        else:
            _merge_columns(method, cells, rows, s, kept, dropped, heights, pair)
        _close_gaps(cells, rows, s, best, keys)


@kernel
def merge_sizes(method: int, sizes: np.ndarray, keep: np.ndarray, drop: np.ndarray) -> None:
    for pair in range(len(keep)):
        sizes[keep[pair]] = merged_size(method, sizes[keep[pair]], sizes[drop[pair]])


@inlined
def _cell_of(rows: Rows, i: int, j: int) -> np.uint64:
    return _between(rows.origins[i], rows.ranks[i], rows.origins[j], rows.ranks[j])


@helper
def _nearest_older(cells: np.ndarray, rows: Rows, ages: np.ndarray, i: int) -> tuple[int, float]:
    neighbour, best = i, cells.dtype.type(np.inf)
    for j in range(len(ages)):
        if ages[j] <= ages[i] and j != i:
            candidate = cells[_cell_of(rows, i, j)]
            if candidate < best:
                neighbour, best = j, candidate
    return neighbour, best


@kernel
def merge_closest(
    method: int, cells: np.ndarray, rows: Rows, queue: Any, lows: np.ndarray, merges: Any
) -> None:
    """Fill `merges` with the closest pair, again and again. `rows` are of `queue.live`."""
    step, sizes = 0, rows.sizes
    while step < len(merges.keep):
        i, current = front(queue, lows)
        if not current:
            neighbour, bound = _nearest_older(cells, rows, queue.ages, i)
            set_neighbour(queue, lows, i, neighbour, bound)
            continue
        a, b = record_merge(queue, lows, i, merges, step)
        height, size_a, size_b = merges.heights[step], sizes[a], sizes[b]
        for k in range(len(sizes)):
            if queue.ages[k] != GONE and k != a:
                at, to_b = _cell_of(rows, a, k), cells[_cell_of(rows, b, k)]
                cells[at] = lance_williams(
                    method, cells[at], to_b, height, size_a, size_b, sizes[k]
                )
        sizes[a] = merged_size(method, size_a, size_b)
        step += 1
