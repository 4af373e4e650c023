"""The search for neighbours on Numba CPU kernels."""

import numpy as np

from gpuclust.kernels.cpu import neighbours as kernels
from gpuclust.kernels.cpu import panels, sketch, sketched_neighbours
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.records import GONE, Array, Formula, Neighbours, Points
from gpuclust.ops.spectral.portable import PortableSearch
from gpuclust.progress import Advance

_PANELS_PER_TASK = 8
_QUERIES = 32
_FEWEST_SKETCHED_COLUMNS = 8


class CpuSearch(PortableSearch):
    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        """Panels are the leaves of a k-d tree, and those that are out of reach are skipped."""
        n, d = points.values.shape
        indices, found = _unsearched(n, k, points.values)
        sketched = points.formula == Formula.SQUARES and d >= _FEWEST_SKETCHED_COLUMNS
        order = (_search_sketch if sketched else _search_panels)(points, indices, found, advance)
        places = np.empty(n, np.intp)
        places[order] = np.arange(n)
        return Neighbours(indices[places], points.distances(found[places]))

    def in_block(self, block: Array, start: int, k: int) -> Neighbours:
        indices, found = _unsearched(len(block), k, block)

        def task(first: int, last: int) -> None:
            span = slice(first, last)
            kernels.select(frozen(block[span]), start + first, indices[span], found[span])

        for_ranges(task, len(block), -(-len(block) // 8), block.size)
        return Neighbours(indices, found.astype(np.float64))


def _unsearched(n: int, k: int, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.full((n, k), GONE, np.int32), np.full((n, k), np.inf, like.dtype)


def _search_panels(
    points: Points, indices: np.ndarray, found: np.ndarray, advance: Advance
) -> np.ndarray:
    """Fills the lists in the order that it returns."""
    values = frozen(points.values)
    (n, d) = points.values.shape
    boxed = points.formula not in (Formula.MISMATCHES, Formula.GOWER)
    order = _leaf_order(values, panels.WIDTH) if boxed else np.arange(n, dtype=np.int32)
    columns = panels.padded(order, panels.WIDTH)
    packed = aligned((len(columns), d, panels.WIDTH), values.dtype)
    panels.pack(values, columns, packed)
    corners = np.stack([packed.min(axis=2), packed.max(axis=2)], axis=1)
    leaves = kernels.Leaves(columns, packed, points.masses[columns], corners)
    formula = int(points.formula)
    real = values.dtype.type

    def task(first: int, last: int) -> None:
        gaps = np.zeros((last - first, len(columns)))
        scratch = aligned((panels.WIDTH,), real)
        if boxed:
            kernels.box_gaps(formula, corners, first, points.weights, real(points.p), gaps)
        kernels.search(
            formula, values, points.masses, leaves, first, gaps, np.argsort(gaps), boxed,
            points.weights, real(points.p), scratch, indices, found,
        )  # fmt: skip
        advance(min(last * panels.WIDTH, n) - first * panels.WIDTH)

    for_ranges(task, len(columns), _PANELS_PER_TASK, n * values.size)
    return order


def _search_sketch(
    points: Points, indices: np.ndarray, found: np.ndarray, advance: Advance
) -> np.ndarray:
    values = frozen(points.values)
    formula = int(points.formula)
    n = len(points)
    order = _leaf_order(values, sketch.WIDTH)
    sketched = sketch.build(formula, values, points.masses, order)
    leaves = (values[rows] for rows in sketched.columns)
    corners = np.array([(leaf.min(axis=0), leaf.max(axis=0)) for leaf in leaves])

    def task(start: int, stop: int) -> None:
        gaps = np.empty((1, len(corners)))
        p = values.dtype.type(points.p)
        kernels.box_gaps(formula, corners, start // sketch.WIDTH, points.weights, p, gaps)
        queries = sketched.new_queries(_QUERIES)
        sketched_neighbours.search(
            values, points.masses, sketched, start, gaps[0], np.argsort(gaps[0]), queries,
            aligned((_QUERIES * sketch.WIDTH,), np.float32), indices[start:stop], found[start:stop],
        )  # fmt: skip
        advance(stop - start)

    for_ranges(task, n, _QUERIES, n * values.size / 4)
    return order


def _leaf_order(values: np.ndarray, width: int) -> np.ndarray:
    """The rows, halved again and again along their widest column, between whole panels."""
    order = np.arange(len(values), dtype=np.int32)
    waiting = [(0, len(values))]
    while waiting:
        start, stop = waiting.pop()
        if stop - start > width:
            rows = order[start:stop]
            half = -(-(stop - start) // (2 * width)) * width
            sample = values[rows[:: len(rows) // 64]]
            widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
            rows[:] = rows[np.argpartition(values[rows, widest], half)]
            waiting += [(start, start + half), (start + half, stop)]
    return order
