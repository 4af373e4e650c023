"""The nearest row or centroid of another group, through the 8-bit filter.

Each Euclidean formula is D^2 / (w_x + w_y) + s_x + s_y, for a distance D. Ward's linkage has masses
as w, and a mean of squared distances has spreads as s. Otherwise w is 1/2, and s is 0. So bounds on
D bound the dissimilarity. What the bytes leave in doubt is bounded again in float32, and what is
still in doubt is measured by `sketch.exact`.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.byte_filter import (
    ByteCells,
    ByteQueries,
    estimate,
    multiply,
    rough_distance,
    round_query,
    rounding_share,
)
from gpuclust.kernels.cpu.byte_products import QUERIES, WIDTH, not_positive
from gpuclust.kernels.cpu.cells import build_cells
from gpuclust.kernels.cpu.hints import trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import helper, inlined, kernel, precedes
from gpuclust.kernels.cpu.sketch import exact
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.kernels.formulas import CENTROIDS, SPREADS

_CELL_SIZE = 512
_ROWS_PER_TASK = 128
# A row's allowance, counted in float32 bounds. Beyond it, as among many equal rows, the float32
# sketch is the quicker filter.
_LEAST_ALLOWANCE = 100
_COLUMNS_PER_BOUND = 24
_COST_OF_EXACT = 8  # whose sum cannot be vectorised


class Positions(NamedTuple):
    """What is at each position of the cells."""

    places: np.ndarray  # in the coordinates
    rows: np.ndarray
    groups: np.ndarray
    weights: np.ndarray  # w
    spreads: np.ndarray  # s
    slack: np.ndarray  # how far the coordinates may be from the row, as `exact` sees it
    heaviest: np.ndarray  # by cell, the largest w


class Found(NamedTuple):
    """For each query."""

    best: np.ndarray
    keys: np.ndarray
    reach: np.ndarray  # float32, and above the final `best`


def nearest(
    metric: int,
    values: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> np.ndarray:
    """Fill `best` and `keys` as `Search.nearest` defines them, unless 8 bits prove too few.

    Returns a mask of the rows that it gave up on.
    """
    coordinates, slack = _coordinates(metric, values, columns)
    cells = build_cells(coordinates.__getitem__, len(columns), _CELL_SIZE)
    own = columns[cells.rows]
    weights = masses[own] if metric == CENTROIDS else np.full(len(own), 0.5)
    spreads = masses[own] if metric == SPREADS else np.zeros(len(own))
    stored = Positions(
        cells.rows, own, groups[own], weights.astype(np.float32), spreads.astype(np.float32),
        slack[cells.rows], np.maximum.reduceat(weights, cells.starts).astype(np.float32),
    )  # fmt: skip
    cells.errors[:] += stored.slack
    cells.radii[:] += np.maximum.reduceat(stored.slack, cells.starts)

    asked = np.full(len(columns) + 1, -1)  # the last is for the positions between cells
    asked[np.searchsorted(columns, rows)] = np.arange(len(rows))
    positions = np.flatnonzero(asked[cells.rows] >= 0)
    homes = np.searchsorted(cells.starts, positions, "right") - 1
    allowance = _LEAST_ALLOWANCE + len(columns) // _COLUMNS_PER_BOUND
    left = np.ones(len(rows), bool)
    failures = list[int]()

    def task(start: int, stop: int) -> None:
        if len(failures) > 1 + len(rows) // (16 * _ROWS_PER_TASK):
            return
        span = asked[cells.rows[positions[start:stop]]]
        found = Found(best[span], keys[span], np.full(len(span), np.inf, np.float32))
        if _search(
            metric, values, masses, coordinates, cells, stored, positions[start:stop],
            homes[start:stop], allowance * len(span), ByteQueries.for_cells(cells), found,
        ):  # fmt: skip
            best[span] = found.best
            keys[span] = found.keys
            left[span] = False
        else:
            failures.append(start)

    for_ranges(task, len(rows), _ROWS_PER_TASK, len(rows) * coordinates.size / 16)
    return left


def _coordinates(
    metric: int, values: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In float32, about a median; and their `Positions.slack`."""
    stride = 2 if metric >= CENTROIDS else 1
    sample = np.sort(values[columns[:: len(columns) // 16 + 1], ::stride], axis=0)
    coordinates = np.empty((len(columns), sample.shape[1]), np.float32)
    slack = np.empty(len(columns), np.float32)

    def task(start: int, stop: int) -> None:
        span = slice(start, stop)
        _centre(values, columns[span], sample[len(sample) // 2], coordinates[span], slack[span])

    for_ranges(task, len(columns), 1024, 2 * coordinates.size)
    return coordinates, slack


def _unordered_centre(row: np.ndarray, centre: np.ndarray, out: np.ndarray) -> float:
    """Returns |out|^2, and the same of a centroid's offset from its anchor."""
    wide_vectors()
    total = np.float32(0)
    if len(row) == len(centre):
        for c in range(len(centre)):
            out[c] = row[c] - centre[c]
            total += out[c] * out[c]
    else:
        for c in range(len(centre)):
            offset = np.float32(row[2 * c + 1])
            out[c] = _shifted(row[2 * c], centre[c], row[2 * c + 1])
            total += out[c] * out[c] + offset * offset
    return total  # type: ignore[return-value]


@inlined
def _shifted(anchor: float, centre: float, offset: float) -> float:
    """Apart from its caller, whose sums the compiler may reorder."""
    return (anchor - centre) + offset


_centre_row = helper(_unordered_centre, fastmath={"contract", "reassoc"})


@kernel
def _centre(
    values: np.ndarray, rows: np.ndarray, centre: np.ndarray, out: np.ndarray, slack: np.ndarray
) -> None:
    """Here and in `exact` a cell takes four roundings, of under 2^-24 (|out| + 2 |offset|) each.

    2^-50 is more than underflow can lose.
    """
    for i in range(len(rows)):
        slack[i] = 2.0**-20 * math.sqrt(_centre_row(values[rows[i]], centre, out[i])) + 2.0**-50


@inlined
def _raised(value: float) -> float:
    """In float32, by more than the bounds lose to rounding and to underflow."""
    return np.float32(value * (1 + 2.0**-19) + 2.0**-100)  # type: ignore[return-value]


@inlined
def _bound(stored: Positions, a: int, b: int, distance: float) -> float:
    """The dissimilarity of two positions, if their D were this."""
    weight = stored.weights[a] + stored.weights[b]
    return distance * distance / weight + (stored.spreads[a] + stored.spreads[b])


@helper
def _shortlist(
    cells: ByteCells, stored: Positions, cell: int, work: ByteQueries, slot: int, position: int,
    found: Found, i: int,
) -> int:  # fmt: skip
    """List the members that the i-th query cannot rule out, with lower bounds, and count them."""
    wide_vectors()
    first = cells.starts[cell]
    width = (cells.sizes[cell] + WIDTH - 1) // WIDTH * WIDTH
    margins = work.margins[:width]
    estimate(cells, cell, work, slot, margins)
    errors = cells.errors[first:]
    weights = stored.weights[first:]
    spreads = stored.spreads[first:]
    groups = stored.groups[first:]

    error = work.terms[slot, 2] + stored.slack[position]
    weight = stored.weights[position]
    group = stored.groups[position]
    room = found.reach[i] - stored.spreads[position]
    # With D at most R, which is at most `widest`, t^2 <= (R + e)^2 <= R^2 + e (2 widest + e).
    twice_widest = np.float32(2) * np.sqrt(room * (weight + stored.heaviest[cell]))
    squares = work.totals[slot].view(np.float32)  # the products have served
    for j in range(width):
        both = errors[j] + error
        limit = (room - spreads[j]) * (weight + weights[j]) + both * (twice_widest + both)
        squares[j] = margins[j]
        margins[j] = margins[j] - limit if groups[j] != group else np.float32(1)

    count = 0
    reach = found.reach[i]
    for start in range(0, width, WIDTH):
        word = not_positive(margins, start)
        while word:
            j = start + trailing_zeros(word)
            word &= word - 1
            distance = np.sqrt(max(squares[j], np.float32(0)))
            both = errors[j] + error
            lower = _bound(stored, position, first + j, max(distance - both, np.float32(0)))
            if lower <= reach:
                work.pairs[count, 0] = first + j
                work.bounds[count, 0] = lower
                count += 1
                reach = min(reach, _raised(_bound(stored, position, first + j, distance + both)))
    found.reach[i] = reach
    return count


@helper
def _tighten(
    coordinates: np.ndarray, stored: Positions, position: int, work: ByteQueries, count: int,
    found: Found, i: int,
) -> int:  # fmt: skip
    """Replace the shortlist's bounds that are still in reach by float32 ones. Returns how many."""
    query = coordinates[stored.places[position]]
    share = rounding_share(len(query))
    cost = 0
    for at in range(count - 1, -1, -1):  # the last are the likeliest
        if work.bounds[at, 0] <= found.reach[i]:
            other = work.pairs[at, 0]
            distance = rough_distance(query, coordinates[stored.places[other]])
            error = share * distance + (stored.slack[position] + stored.slack[other])
            work.bounds[at, 0] = _bound(stored, position, other, max(distance - error, 0.0))
            upper = _raised(_bound(stored, position, other, distance + error))
            found.reach[i] = min(found.reach[i], upper)
            cost += 1
    return cost


@helper
def _measure(
    metric: int, values: np.ndarray, masses: np.ndarray, rows: np.ndarray, position: int,
    work: ByteQueries, count: int, found: Found, i: int,
) -> int:  # fmt: skip
    """The shortlist's rows that are still in reach. Returns the cost."""
    row = rows[position]
    cost = 0
    for at in range(count):
        if work.bounds[at, 0] <= found.reach[i]:
            other = rows[work.pairs[at, 0]]
            value = exact(metric, values, masses, row, other)
            cost += _COST_OF_EXACT
            if precedes(value, row ^ other, found.best[i], found.keys[i]):
                found.best[i] = value
                found.keys[i] = row ^ other
                found.reach[i] = min(found.reach[i], _raised(value))
    return cost


@kernel
def _search(
    metric: int, values: np.ndarray, masses: np.ndarray, coordinates: np.ndarray, cells: ByteCells,
    stored: Positions, positions: np.ndarray, homes: np.ndarray, allowance: int, work: ByteQueries,
    found: Found,
) -> bool:  # fmt: skip
    """Whether it finished within its allowance. `homes` ascend.

    Each query visits its own cell first, since that tightens its reach most.
    """
    cell_count = len(cells.sizes)
    for visit in range(homes[0] - homes[-1] - 1, cell_count):
        is_home = visit < 0
        cell = homes[-1] + 1 + visit if is_home else visit
        i = 0
        while i < len(positions):
            count = 0
            while i < len(positions) and count < QUERIES:
                position = positions[i]
                if (homes[i] == cell) == is_home:
                    query = coordinates[stored.places[position]]
                    round_query(query, cells.centres[cell], work, count)
                    error = work.terms[count, 2] + stored.slack[position]
                    gap = max(np.sqrt(work.terms[count, 1]) - error - cells.radii[cell], 0.0)
                    lower = gap * gap / (stored.weights[position] + stored.heaviest[cell])
                    if lower + stored.spreads[position] <= found.reach[i]:
                        work.chosen[count] = i
                        count += 1
                i += 1
            if count:
                multiply(cells, cell, work)
            for slot in range(count):
                own = np.intp(work.chosen[slot])
                position = positions[own]
                listed = _shortlist(cells, stored, cell, work, slot, position, found, own)
                if listed:
                    allowance -= _tighten(coordinates, stored, position, work, listed, found, own)
                    allowance -= _measure(
                        metric, values, masses, stored.rows, position, work, listed, found, own
                    )
            if allowance < 0:
                return False
    return True
