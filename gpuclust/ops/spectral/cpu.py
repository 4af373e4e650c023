"""The search for neighbours on Numba CPU kernels."""

import numpy as np

from gpuclust.kernels.cpu import neighbours as kernels
from gpuclust.kernels.cpu import panels
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.records import GONE, Array, Formula, Neighbours, Points
from gpuclust.ops.spectral.portable import PortableSearch
from gpuclust.progress import Advance

_PANELS_PER_TASK = 8


class CpuSearch(PortableSearch):
    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        """Panels are the leaves of a k-d tree, and those that are out of reach are skipped."""
        values, (n, d) = frozen(points.values), points.values.shape
        boxed = points.formula not in (Formula.MISMATCHES, Formula.GOWER)
        order = _leaf_order(values) if boxed else np.arange(n, dtype=np.int32)
        columns = panels.padded(order, panels.WIDTH)
        packed = aligned((len(columns), d, panels.WIDTH), values.dtype)
        panels.pack(values, columns, packed)
        corners = np.stack([packed.min(axis=2), packed.max(axis=2)], axis=1)
        leaves = kernels.Leaves(columns, packed, points.masses[columns], corners)
        indices, found = _unsearched(n, k, values)

        def task(first: int, last: int) -> None:
            gaps, scratch = np.zeros((last - first, len(columns))), aligned((panels.WIDTH,), real)
            if boxed:
                kernels.box_gaps(formula, corners, first, points.weights, real(points.p), gaps)
            kernels.search(
                formula, values, points.masses, leaves, first, gaps, np.argsort(gaps), boxed,
                points.weights, real(points.p), scratch, indices, found,
            )  # fmt: skip
            advance(min(last * panels.WIDTH, n) - first * panels.WIDTH)

        formula, real = int(points.formula), values.dtype.type
        for_ranges(task, len(columns), _PANELS_PER_TASK, n * values.size)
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


def _leaf_order(values: np.ndarray) -> np.ndarray:
    """The rows, halved again and again along their widest column, between whole panels."""
    order, waiting = np.arange(len(values), dtype=np.int32), [(0, len(values))]
    while waiting:
        start, stop = waiting.pop()
        if stop - start > panels.WIDTH:
            rows, half = order[start:stop], -(-(stop - start) // (2 * panels.WIDTH)) * panels.WIDTH
            sample = values[rows[:: len(rows) // 64]]
            widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
            rows[:] = rows[np.argpartition(values[rows, widest], half)]
            waiting += [(start, start + half), (start + half, stop)]
    return order
