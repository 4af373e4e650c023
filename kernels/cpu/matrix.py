"""Searching and merging in a condensed matrix.

Row i stores its cells j > i side by side; its cells j < i lie one in each earlier row. The batched
kernels therefore walk stored rows and serve many clusters from each.
"""

from typing import Any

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


@inlined
def _origin(n: int, i: int) -> int:
    """Cell (i, j) is at `_origin(n, i) + j` for j > i."""
    return cell(n, i, i + 1) - i - 1  # type: ignore[no-any-return]


@inlined
def _at(index: int) -> np.uint64:
    """An unsigned index needs no code for wrapping around."""
    return np.uint64(index)


@inlined
def _count_below(ascending: np.ndarray, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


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
        origin = _origin(n, first + g) + first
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


@kernel
def row_min(
    cells: np.ndarray, n: int, rows: np.ndarray, columns: np.ndarray, best: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Lower `best` and `keys` of each of `rows` over `columns`. Both ascend."""
    for i in range(len(rows)):
        row, value, key = rows[i], best[i], keys[i]
        origin = _origin(n, row)
        for column in columns[_count_below(columns, row + 1) :]:
            candidate = cells[_at(origin + column)]
            if candidate <= value and precedes(candidate, row ^ column, value, key):
                value, key = candidate, row ^ column
        best[i], keys[i] = value, key
    later = 0
    for column in columns[: _count_below(columns, rows[-1])]:
        while rows[later] <= column:
            later += 1
        origin = _origin(n, column)
        for i in range(_at(later), _at(len(rows))):
            candidate = cells[_at(origin + rows[i])]
            if candidate <= best[i] and precedes(candidate, rows[i] ^ column, best[i], keys[i]):
                best[i], keys[i] = candidate, rows[i] ^ column


@inlined
def _to_union(
    method: int, cells: np.ndarray, n: int, sizes: np.ndarray, k: int, a: int, b: int, height: float
) -> float:
    to_a, to_b = cells[_at(cell(n, k, a))], cells[_at(cell(n, k, b))]
    size_a, size_b, size = sizes[_at(a)], sizes[_at(b)], sizes[_at(k)]
    return lance_williams(method, to_a, to_b, height, size_a, size_b, size)  # type: ignore[no-any-return]


@kernel
def merge_rows(
    method: int,
    cells: np.ndarray,
    n: int,
    sizes: np.ndarray,
    merges: Any,
    untouched: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Update the stored part of each of `rows`, which survive `merges`. `sizes` are the old ones.

    `untouched` are the live clusters in no pair. They, and `merges.keep`, ascend.
    """
    keep, drop, heights = merges
    for a in rows:
        pair = _count_below(keep, a)
        if pair == len(keep) or keep[pair] != a:
            for q in range(_at(pair), _at(len(keep))):
                merged = _to_union(method, cells, n, sizes, a, keep[q], drop[q], heights[q])
                cells[_at(cell(n, a, keep[q]))] = merged
            continue
        b, height = drop[pair], heights[pair]
        for k in untouched[_count_below(untouched, a) :]:
            cells[_at(cell(n, a, k))] = _to_union(method, cells, n, sizes, k, a, b, height)
        size = merged_size(method, sizes[a], sizes[b])
        for q in range(_at(pair + 1), _at(len(keep))):
            c, e = keep[q], drop[q]
            to_c = _to_union(method, cells, n, sizes, c, a, b, height)
            to_e = _to_union(method, cells, n, sizes, e, a, b, height)
            merged = lance_williams(method, to_c, to_e, heights[q], sizes[c], sizes[e], size)
            cells[_at(cell(n, a, c))] = merged


@kernel
def merge_sizes(method: int, sizes: np.ndarray, keep: np.ndarray, drop: np.ndarray) -> None:
    for pair in range(len(keep)):
        sizes[keep[pair]] = merged_size(method, sizes[keep[pair]], sizes[drop[pair]])


@helper
def _nearest_older(cells: np.ndarray, n: int, queue: Any, i: int) -> tuple[int, float]:
    row, age = queue.live[i], queue.ages[i]
    neighbour, best = i, cells.dtype.type(np.inf)
    for j in range(len(queue.live)):
        if queue.ages[j] <= age and j != i:
            candidate = cells[_at(cell(n, row, queue.live[j]))]
            if candidate < best:
                neighbour, best = j, candidate
    return neighbour, best


@kernel
def merge_closest(
    method: int, cells: np.ndarray, n: int, sizes: np.ndarray, queue: Any, lows: np.ndarray,
    merges: Any,
) -> None:  # fmt: skip
    """Fill `merges` with the closest pair, again and again."""
    step = 0
    while step < len(merges.keep):
        i, current = front(queue, lows)
        if not current:
            neighbour, bound = _nearest_older(cells, n, queue, i)
            set_neighbour(queue, lows, i, neighbour, bound)
            continue
        keep, drop = record_merge(queue, lows, i, merges, step)
        a, b, height = queue.live[keep], queue.live[drop], merges.heights[step]
        for j in range(len(queue.live)):
            if queue.ages[j] != GONE and j != keep:
                k = queue.live[j]
                cells[_at(cell(n, a, k))] = _to_union(method, cells, n, sizes, k, a, b, height)
        sizes[a] = merged_size(method, sizes[a], sizes[b])
        step += 1
