"""Euclidean nearest neighbours: a float32 filter, then direct differences.

A sketch holds the centred rows in float32 panels. `|x|^2 - 2xy + |y|^2` on it takes one
multiply-add a column, and with the norms shrunk by its worst rounding error it is a lower bound.
The few rows that the bound cannot rule out are measured exactly, so the filter never shows in
a result. Values must be within 2^40, so that their squares fit float32.

With many columns, the products pause at a few stops. The columns still to come add at most the
product of their norms (Cauchy-Schwarz), and where that rules out most rows, the few others are
finished one by one.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.kernels import formulas
from gpuclust.kernels.cpu.hints import on_stack, trailing_zeros, wide_vectors
from gpuclust.kernels.cpu.jit import centroid_gap, helper, inlined, kernel, normalise, precedes
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.panels import padded
from gpuclust.kernels.cpu.products import WIDTH, add_four_products
from gpuclust.kernels.cpu.threads import for_ranges

UNDERFLOW = 1e-30  # more than float32 can lose near zero
_SLAB = 24  # columns of a panel that fit the first cache
_STOPS, _DEEP = 3, 96  # the most stops, and the fewest columns that repay any
_TILE = 4 * WIDTH
_FEW = 160  # of the products of a tile, which cost about five times as much one by one
_LINE = 16  # floats

# A query holds -2 times a row, twice its tails, and then these.
LIMIT, NORM, MASS = -3, -2, -1  # the limit is the dissimilarity that is still of interest


class Sketch(NamedTuple):
    columns: np.ndarray  # (panels, WIDTH) row numbers
    centre: np.ndarray  # (d,) float64
    rows: np.ndarray  # (panels WIDTH, depth), which is d rounded up to 4
    coordinates: np.ndarray  # (panels, depth, WIDTH): the same, transposed
    norms: np.ndarray  # (panels, WIDTH)
    masses: np.ndarray  # (panels, WIDTH)
    stops: np.ndarray  # at most _STOPS numbers of columns, and then the depth
    tails: np.ndarray  # (panels, _STOPS, WIDTH): the length of a row from each stop on

    def new_queries(self, count: int) -> np.ndarray:
        return np.zeros((count, self.rows.shape[1] + _STOPS - LIMIT), np.float32)


def build(metric: int, values: np.ndarray, masses: np.ndarray, columns: np.ndarray) -> Sketch:
    """Sketch the rows `columns`, about a median, which outliers cannot drag away."""
    stride = 2 if metric >= formulas.CENTROIDS else 1
    sample = np.sort(values[columns[:: len(columns) // 64 + 1], ::stride], axis=0)
    centre = sample[len(sample) // 2].astype(np.float64)
    columns = padded(columns, WIDTH)
    depth = len(centre) + -len(centre) % 4
    first = _SLAB * -(-depth // (8 * _SLAB))
    stops = [first << i for i in range(_STOPS) if 2 * first << i <= depth and depth >= _DEEP]
    sketch = Sketch(
        columns,
        centre,
        aligned((columns.size, depth), np.float32, np.empty),
        aligned((len(columns), depth, WIDTH), np.float32, np.empty),
        np.empty(columns.shape, np.float32),
        np.empty(columns.shape, np.float32),
        np.array([*stops, depth], np.int64),
        np.zeros((len(columns), _STOPS, WIDTH), np.float32),
    )
    fill = partial(place, metric, values, masses, sketch)
    for_ranges(fill, columns.size, 8 * WIDTH, 4 * sketch.coordinates.size)
    return sketch


@inlined
def rounding_slack(d: int) -> float:
    """The error of a sketched squared distance is within this share of the two squared norms."""
    return (4 * d + 32) * 2.0**-24


def _unordered_dot(x: np.ndarray, y: np.ndarray, total: float) -> float:
    wide_vectors()
    for c in range(len(x)):
        total += type(total)(x[c]) * y[c]
    return total


_add_dot = helper(_unordered_dot, fastmath={"contract", "reassoc"})  # so that it vectorises


@inlined
def _place_row(
    metric: int, values: np.ndarray, masses: np.ndarray, sketch: Sketch, at: int
) -> None:
    panel = at // WIDTH
    j = at % WIDTH
    centre = sketch.centre
    own = sketch.rows[at]
    row, mass = values[sketch.columns[panel, j]], masses[sketch.columns[panel, j]]
    if metric >= formulas.CENTROIDS:
        for c in range(len(centre)):
            own[c] = (row[2 * c] - centre[c]) + row[2 * c + 1]
    else:
        for c in range(len(centre)):
            own[c] = row[c] - centre[c]
    for c in range(len(centre), len(own)):
        own[c] = 0
    norm = np.float64(0)
    for stop in range(len(sketch.stops) - 1, -1, -1):
        part = own[sketch.stops[stop - 1] if stop else 0 : sketch.stops[stop]]
        norm = _add_dot(part, part, norm)
        if stop:
            sketch.tails[panel, stop - 1, j] = math.sqrt(norm) * (1 + 2.0**-20)
    norm += mass if metric == formulas.SPREADS else 0
    sketch.norms[panel, j] = norm * (1 - rounding_slack(len(centre))) - UNDERFLOW
    sketch.masses[panel, j] = mass if metric == formulas.CENTROIDS else 0.5


@kernel
def place(
    metric: int, values: np.ndarray, masses: np.ndarray, sketch: Sketch, start: int, stop: int
) -> None:
    """Write one position of the sketch from its row, or whole panels."""
    for first in range(start, stop, _LINE):
        rows = sketch.rows[first : min(first + _LINE, stop)]
        panel = first // WIDTH
        for at in range(first, first + len(rows)):
            _place_row(metric, values, masses, sketch, at)
        for c in range(rows.shape[1]):
            line = sketch.coordinates[panel, c, first % WIDTH :]
            for j in range(len(rows)):
                line[j] = rows[j, c]


@inlined
def exact(metric: int, values: np.ndarray, masses: np.ndarray, a: int, b: int) -> float:
    """The dissimilarity of two rows, by direct differences."""
    x, y = values[a], values[b]
    total = zero = values.dtype.type(0)
    if metric >= formulas.CENTROIDS:
        for c in range(0, len(x), 2):
            gap = centroid_gap(x[c], x[c + 1], y[c], y[c + 1])
            total += gap * gap
    else:
        for c in range(len(x)):
            gap = x[c] - y[c]
            total += gap * gap
    return normalise(metric, total, masses[a], masses[b], zero)


@inlined
def load_query(sketch: Sketch, at: int, query: np.ndarray) -> None:
    """Fill one of `Sketch.new_queries` from a position, but for its limit."""
    panel = at // WIDTH
    j = at % WIDTH
    row = sketch.rows[at]
    for c in range(len(row)):
        query[c] = -2 * row[c]
    for stop in range(_STOPS):
        query[len(row) + stop] = 2 * sketch.tails[panel, stop, j]
    query[NORM], query[MASS] = sketch.norms[panel, j], sketch.masses[panel, j]


@inlined
def within_reach(bound: float, best: float, mass: float, other_mass: float) -> bool:
    """Whether a lower bound on the squared distance leaves room to equal `best`."""
    return bound <= np.float32(best) * (mass + other_mass)  # type: ignore[return-value]


@inlined
def _dot(total: float, x: tuple[float, ...], y: tuple[float, ...]) -> float:
    return total + x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]


@inlined
def _four(row: np.ndarray, c: int) -> tuple[float, ...]:
    return row[c], row[c + 1], row[c + 2], row[c + 3]


@inlined
def bound_one(sketch: Sketch, panel: int, query: np.ndarray, bounds: np.ndarray) -> None:
    """Lower bounds on the squared distances from one query to a panel."""
    norms = sketch.norms[panel]
    norm = query[NORM]
    for j in range(WIDTH):
        bounds[j] = norms[j] + norm
    for c in range(0, sketch.rows.shape[1], 4):
        x = _four(query, c)
        y = sketch.coordinates[panel, c : c + 4]
        for j in range(WIDTH):
            bounds[j] = _dot(bounds[j], x, (y[0, j], y[1, j], y[2, j], y[3, j]))


@helper
def _finish_few(
    sketch: Sketch, panel: int, stop: int, queries: np.ndarray, bounds: np.ndarray
) -> bool:
    """Finish the bounds of four queries at a stop, if only a few are within their limits."""
    wide_vectors()
    tails = sketch.tails[panel, stop]
    masses = sketch.masses[panel]
    done = sketch.stops[stop]
    depth = sketch.rows.shape[1]
    near = on_stack(sketch.columns, _TILE)
    count = 0
    for i in range(4):
        tail = queries[i, depth + stop]
        limit = queries[i, LIMIT]
        mass = queries[i, MASS]
        own = bounds[i * WIDTH :]
        for j in range(WIDTH):
            near[i * WIDTH + j] = within_reach(own[j] - tail * tails[j], limit, mass, masses[j])
            count += near[i * WIDTH + j]
        if count > _FEW:
            return False
    for at in range(_TILE):
        bounds[at] = bounds[at] if near[at] else np.inf
    for first in range(0, _TILE if count else 0, 64):
        word = np.uint64(0)
        query = queries[first // WIDTH, done:depth]
        for j in range(len(tails) // 4):  # 64; a constant would be unrolled, and not vectorised
            word |= np.uint64(near[first + j]) << np.uint64(j)
        while word:
            near_one = first + np.int64(trailing_zeros(word))
            word &= word - np.uint64(1)
            row = sketch.rows[panel * WIDTH + near_one % WIDTH, done:]
            bounds[near_one] = _add_dot(query, row, bounds[near_one])
    return True


@inlined
def bound_many(sketch: Sketch, panel: int, queries: np.ndarray, bounds: np.ndarray) -> None:
    """`bound_one` for up to 32 fours of queries, which share each slab while it is cached.

    A bound beyond the query's limit may come out infinite.
    """
    norms, coordinates = sketch.norms[panel], sketch.coordinates[panel]
    for i in range(len(queries)):
        norm = queries[i, NORM]
        own = bounds[i * WIDTH :]
        for j in range(WIDTH):
            own[j] = norms[j] + norm
    finished = stop = 0  # a bit for each four
    for c in range(0, len(coordinates), _SLAB):
        pauses = c == sketch.stops[stop]
        for i in range(0, len(queries), 4):
            four = queries[i : i + 4]
            own = bounds[i * WIDTH :]
            if finished >> i // 4 & 1:
                continue
            if pauses and _finish_few(sketch, panel, stop, four, own):
                finished |= 1 << i // 4
            else:
                add_four_products(four, c, coordinates[c : c + _SLAB], own)
        stop += pauses


@kernel
def nearest(
    metric: int,
    values: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    positions: np.ndarray,
    sketch: Sketch,
    panel_groups: np.ndarray,
    cores: np.ndarray,
    queries: np.ndarray,
    scratch: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Lower `best` and `keys` of each of `rows` over the sketched rows of other groups.

    The rows are at `positions` in the sketch. `queries` and `scratch` have room for the same
    power of two of them. No row counts as nearer than its entry in `cores`.
    """
    wide_vectors()
    for i in range(len(rows)):
        load_query(sketch, positions[i], queries[i])
        queries[i, LIMIT] = best[i]
    panels = len(sketch.columns)
    filled = len(rows) + -len(rows) % 4
    batch = 4 if sketch.rows.shape[1] <= _SLAB else len(queries)
    for step in range(panels):
        # In sorted data the neighbours are in the rows' own panel, which tightens `best` at once.
        panel = (positions[0] // WIDTH + step) % panels
        columns = sketch.columns[panel]
        others = panel_groups[panel]
        other_masses = sketch.masses[panel]
        for i in range(len(rows)):
            if i & (batch - 1) == 0:
                bound_many(sketch, panel, queries[i : min(i + batch, filled)], scratch)
            bounds = scratch[(i & (batch - 1)) * WIDTH :]
            row = rows[i]
            value = best[i]
            key = keys[i]
            mass = queries[i, MASS]
            # Among equal rows only the key can improve, and it is at least the gap in row numbers.
            if value == 0 and max(columns[0] - row, row - columns[-1]) > key:
                continue
            group = groups[row]
            found = False
            for j in range(WIDTH):
                found |= within_reach(bounds[j], value, mass, other_masses[j]) & (
                    others[j] != group
                )
            if not found:
                continue
            for j in range(WIDTH):
                if within_reach(bounds[j], value, mass, other_masses[j]) and others[j] != group:
                    tie = row ^ columns[j]
                    if precedes(cores[columns[j]], tie, value, key):
                        distance = exact(metric, values, masses, row, columns[j])
                        distance = max(distance, cores[columns[j]])
                        if precedes(distance, tie, value, key):
                            value = distance
                            key = tie
            best[i] = value
            keys[i] = key
            queries[i, LIMIT] = value
