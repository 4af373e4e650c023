"""Euclidean nearest neighbours: a float32 filter, then direct differences.

A sketch holds the centred rows in float32 panels. `|x|^2 - 2xy + |y|^2` on it takes one
multiply-add a column, and with the norms shrunk by its worst rounding error it is a lower bound.
The few rows that the bound cannot rule out are measured exactly, so the filter never shows in
a result. Values must be within 2^40, so that their squares fit float32.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.kernels import formulas
from gpuclust.kernels.cpu.hints import wide_vectors
from gpuclust.kernels.cpu.jit import centroid_gap, helper, inlined, kernel, normalise, precedes
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.panels import padded
from gpuclust.kernels.cpu.products import WIDTH, add_four_products
from gpuclust.kernels.cpu.threads import for_ranges

UNDERFLOW = 1e-30  # more than float32 can lose near zero
_SLAB = 24  # columns of a panel that fit the first cache


class Sketch(NamedTuple):
    columns: np.ndarray  # (panels, WIDTH) row numbers
    centre: np.ndarray  # (d,) float64
    coordinates: np.ndarray  # (panels, d rounded up to 4, WIDTH)
    norms: np.ndarray  # (panels, WIDTH)
    masses: np.ndarray  # (panels, WIDTH)


def build(metric: int, values: np.ndarray, masses: np.ndarray, columns: np.ndarray) -> Sketch:
    """Sketch the rows `columns`, about a median, which outliers cannot drag away."""
    stride = 2 if metric >= formulas.CENTROIDS else 1
    sample = np.sort(values[columns[:: len(columns) // 64 + 1], ::stride], axis=0)
    centre = sample[len(sample) // 2].astype(np.float64)
    columns = padded(columns, WIDTH)
    sketch = Sketch(
        columns,
        centre,
        aligned((len(columns), len(centre) + -len(centre) % 4, WIDTH), np.float32),
        np.empty(columns.shape, np.float32),
        np.empty(columns.shape, np.float32),
    )
    fill = partial(_place_all, metric, values, masses, sketch)
    for_ranges(fill, columns.size, 8 * WIDTH, 4 * sketch.coordinates.size)
    return sketch


@inlined
def rounding_slack(d: int) -> float:
    """The error of a sketched squared distance is within this share of the two squared norms."""
    return (4 * d + 32) * 2.0**-24


@helper
def place(metric: int, values: np.ndarray, masses: np.ndarray, sketch: Sketch, at: int) -> None:
    """Write one position of the sketch from its row."""
    panel, j = at // WIDTH, at % WIDTH
    row, d = sketch.columns[panel, j], len(sketch.centre)
    norm = np.float64(masses[row] if metric == formulas.SPREADS else 0)
    for c in range(d):
        if metric >= formulas.CENTROIDS:
            value = (values[row, 2 * c] - sketch.centre[c]) + values[row, 2 * c + 1]
        else:
            value = values[row, c] - sketch.centre[c]
        sketch.coordinates[panel, c, j] = value
        norm += value * value
    sketch.norms[panel, j] = norm * (1 - rounding_slack(d)) - UNDERFLOW
    sketch.masses[panel, j] = masses[row] if metric == formulas.CENTROIDS else 0.5


@kernel
def _place_all(
    metric: int, values: np.ndarray, masses: np.ndarray, sketch: Sketch, start: int, stop: int
) -> None:
    for at in range(start, stop):
        place(metric, values, masses, sketch, at)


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
    """Set `query` to -2 times a position's coordinates, then its norm and its mass."""
    panel, j = at // WIDTH, at % WIDTH
    depth = len(query) - 2
    for c in range(depth):
        query[c] = -2 * sketch.coordinates[panel, c, j]
    query[depth], query[depth + 1] = sketch.norms[panel, j], sketch.masses[panel, j]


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
    norms, norm = sketch.norms[panel], query[-2]
    for j in range(WIDTH):
        bounds[j] = norms[j] + norm
    for c in range(0, len(query) - 2, 4):
        x, y = _four(query, c), sketch.coordinates[panel, c : c + 4]
        for j in range(WIDTH):
            bounds[j] = _dot(bounds[j], x, (y[0, j], y[1, j], y[2, j], y[3, j]))


@inlined
def bound_many(sketch: Sketch, panel: int, queries: np.ndarray, bounds: np.ndarray) -> None:
    """`bound_one` for a multiple of four queries, which share each slab while it is cached."""
    norms, coordinates = sketch.norms[panel], sketch.coordinates[panel]
    for i in range(len(queries)):
        norm, own = queries[i, -2], bounds[i * WIDTH :]
        for j in range(WIDTH):
            own[j] = norms[j] + norm
    for c in range(0, len(coordinates), _SLAB):
        for i in range(0, len(queries), 4):
            add_four_products(
                queries[i : i + 4], c, coordinates[c : c + _SLAB], bounds[i * WIDTH :]
            )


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
    queries: np.ndarray,
    scratch: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Lower `best` and `keys` of each of `rows` over the sketched rows of other groups.

    The rows are at `positions` in the sketch. `queries` and `scratch` have room for the same
    power of two of them.
    """
    wide_vectors()
    for i in range(len(rows)):
        load_query(sketch, positions[i], queries[i])
    panels, filled = len(sketch.columns), len(rows) + -len(rows) % 4
    batch = 4 if queries.shape[1] <= _SLAB + 2 else len(queries)
    for step in range(panels):
        # In sorted data the neighbours are in the rows' own panel, which tightens `best` at once.
        panel = (positions[0] // WIDTH + step) % panels
        columns, others, other_masses = (
            sketch.columns[panel],
            panel_groups[panel],
            sketch.masses[panel],
        )
        for i in range(len(rows)):
            if i & (batch - 1) == 0:
                bound_many(sketch, panel, queries[i : min(i + batch, filled)], scratch)
            bounds = scratch[(i & (batch - 1)) * WIDTH :]
            row, value, key, mass = rows[i], best[i], keys[i], queries[i, -1]
            # Among equal rows only the key can improve, and it is at least the gap in row numbers.
            if value == 0 and max(columns[0] - row, row - columns[-1]) > key:
                continue
            group, found = groups[row], False
            for j in range(WIDTH):
                found |= within_reach(bounds[j], value, mass, other_masses[j]) & (
                    others[j] != group
                )
            if not found:
                continue
            for j in range(WIDTH):
                if within_reach(bounds[j], value, mass, other_masses[j]) and others[j] != group:
                    tie = row ^ columns[j]
                    if value > 0 or tie < key:
                        distance = exact(metric, values, masses, row, columns[j])
                        if precedes(distance, tie, value, key):
                            value, key = distance, tie
            best[i], keys[i] = value, key
