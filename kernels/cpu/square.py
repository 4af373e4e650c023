"""All merges of a few clusters, in a square float64 matrix that stays in the cache.

Both halves are kept, so a search and an update each run along rows. Every cluster has a lower
bound on its distance to the later ones, and is searched only when that is the least (Muellner,
2011). Rows are padded to whole packs.
"""

from typing import Any

import numpy as np

from gpuclust.kernels.cpu import lanes
from gpuclust.kernels.cpu.hints import trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, lance_williams, merged_size
from gpuclust.kernels.cpu.lanes import LANES
from gpuclust.kernels.formulas import COMPLETE, SINGLE, WARD

_TIED = 1 + 1e-12  # so close that another route's rounding might choose otherwise


@inlined
def _later(values: np.ndarray, places: np.ndarray, i: int, first: int) -> lanes.Pack:
    return lanes.if_above(lanes.load(places, (first,)), i, lanes.load(values, (first,)), np.inf)


@helper
def _first_least(values: np.ndarray, places: np.ndarray, i: int) -> tuple[int, float]:
    """Among the clusters after i. `places` has each one's position, or -1 if it is gone."""
    start = (i + 1) // LANES * LANES
    lows = lanes.repeat(np.inf)
    for first in range(start, len(places), LANES):
        later = _later(values, places, i, first)
        lows = lanes.if_above(lows, later, later, lows)
    least = -lanes.largest(lanes.multiply(lows, -1.0))
    for first in range(start, len(places), LANES):
        found = lanes.lanes_at_most(_later(values, places, i, first), least)
        if found:
            return first + trailing_zeros(found), least
    return i, least


@inlined
def _is_tied(
    row: np.ndarray, other: np.ndarray, bounds: np.ndarray, places: np.ndarray, height: float
) -> bool:
    """Whether a third cluster is as near to one of the closest pair, or may be to a fourth."""
    limit = height * _TIED
    near = 0
    for j in range(len(places)):
        near += (places[j] >= 0) & ((row[j] <= limit) | (other[j] <= limit) | (bounds[j] <= limit))
    return near != 2 or height == np.inf


@inlined
def _update(
    method: int, row: np.ndarray, other: np.ndarray, height: float, a: int, b: int,
    sizes: np.ndarray,
) -> None:  # fmt: skip
    size_a = sizes[a]
    size_b = sizes[b]
    for j in range(len(sizes)):
        row[j] = lance_williams(method, row[j], other[j], height, size_a, size_b, sizes[j])


@kernel
def merge_all(
    method: int, cells: np.ndarray, books: np.ndarray, live: np.ndarray, merges: Any
) -> bool:
    """Whether it got through without a tie. A pair merges into its first cluster.

    `books` is room for three rows, and `live` lists all clusters.
    """
    wide_vectors()
    n = len(cells)
    sizes = books[0]
    places = books[1]
    bounds = books[2]
    for j in range(len(sizes)):
        sizes[j] = 1
        places[j] = j if j < n else -1
    for i in range(n):
        bounds[i] = _first_least(cells[i], places, i)[1]
    nobody = np.int64(-1)  # a literal would compile the search a second time
    step = 0
    while step < n - 1:
        a, bound = _first_least(bounds, places, nobody)
        row = cells[a]
        b, height = _first_least(row, places, a)
        if height > bound:
            bounds[a] = height
            continue
        if _is_tied(row, cells[b], bounds, places, height):
            return False
        merges.keep[step] = a
        merges.drop[step] = b
        merges.heights[step] = height
        step += 1
        # The common methods get loops of their own, with no branch inside.
        if method == SINGLE:
            _update(SINGLE, row, cells[b], height, a, b, sizes)
        elif method == COMPLETE:
            _update(COMPLETE, row, cells[b], height, a, b, sizes)
        elif method == WARD:
            _update(WARD, row, cells[b], height, a, b, sizes)
        else:
            _update(method, row, cells[b], height, a, b, sizes)
        sizes[a] = merged_size(method, sizes[a], sizes[b])
        places[b] = -1
        count = np.uint64(0)
        for position in range(n - step + 1):
            other = np.uint32(live[position])
            cells[other, a] = row[other]
            live[count] = other
            count += np.uint64(other != b)
        for j in range(a):
            bounds[j] = min(bounds[j], row[j])
        bounds[a] = _first_least(row, places, a)[1]
    return True
