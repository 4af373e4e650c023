"""The primitives of splitting on Numba CPU kernels."""

import numpy as np

from gpuclust.kernels.cpu import divisive as kernels
from gpuclust.kernels.cpu.memory import frozen
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.portable.divisive import LOPSIDED, Level, Peeling, Profiles, Splits
from gpuclust.ops.records import Array

_TASKS = 16  # enough to even out the load; each costs a call from Python
_PEELED_CELLS = 1 << 25  # rows x splits in one kernel, so that Ctrl-C is prompt
_WORN = 1 / 16  # a sum that subtraction has left so small is made afresh


class CpuSplits(Splits):
    run = 2048

    def survey(self, matrix: Array, level: Level) -> tuple[np.ndarray, np.ndarray]:
        totals, farthest = np.empty((2, len(level.rows)))

        def task(start: int, stop: int) -> None:
            kernels.survey(
                frozen(matrix), level.rows, level.edges, level.owners, start, stop, totals, farthest
            )

        for_ranges(task, len(totals), -(-len(totals) // _TASKS), _pairs(level.sizes))
        return totals, farthest

    def splinter(
        self, matrix: Array, level: Level, totals: np.ndarray, clusters: np.ndarray
    ) -> np.ndarray:
        totals, to_gone = totals.copy(), np.zeros(len(totals))

        def task(start: int, stop: int) -> None:
            some = clusters[start:stop]
            kernels.splinter(frozen(matrix), level.rows, level.edges, some, totals, to_gone)

        for_ranges(task, len(clusters), -(-len(clusters) // _TASKS), _pairs(level.sizes[clusters]))
        return totals == -np.inf

    def peel(self, matrix: Array, rows: np.ndarray) -> Peeling | None:
        sums, farthest = self.survey(matrix, Level(rows, np.array([len(rows)])))
        diameters = np.empty(min(len(rows), _PEELED_CELLS // len(rows)))
        turns = np.full(len(matrix), len(diameters))
        count = kernels.peel(
            frozen(matrix), rows.copy(), sums, farthest, _WORN * sums, np.empty_like(sums),
            LOPSIDED, turns, diameters,
        )  # fmt: skip
        return Peeling(np.minimum(turns[rows], count), diameters[:count]) if count else None

    def less_centres(self, values: Array, level: Level, centres: Array) -> Array:
        points = np.empty((len(level.rows), values.shape[1]), values.dtype)
        rows = level.rows
        owners = level.owners

        def task(start: int, stop: int) -> None:
            span = slice(start, stop)
            kernels.less_centres(frozen(values), rows[span], owners[span], centres, points[span])

        for_ranges(task, len(points), -(-len(points) // _TASKS), 4 * points.size)
        return points

    def squared_gaps(self, points: Array, level: Level, centres: Array) -> np.ndarray:
        gaps = np.empty(len(points))
        owners = level.owners

        def task(start: int, stop: int) -> None:
            span = slice(start, stop)
            kernels.squared_gaps(points[span], owners[span], centres, gaps[span])

        for_ranges(task, len(points), -(-len(points) // _TASKS), 2 * points.size)
        return gaps

    def right_sums(
        self, points: Array, runs: np.ndarray, planes: np.ndarray, sides: Array
    ) -> np.ndarray:
        sums = np.zeros((len(runs), planes.shape[1]))

        def task(start: int, stop: int) -> None:
            kernels.right_sums(points, runs[start:stop], planes, sides, sums[start:stop])

        work = float((runs[:, 1] - runs[:, 0]).sum()) * planes.shape[1]
        for_ranges(task, len(runs), -(-len(runs) // _TASKS), work)
        return sums

    def sweep(self, profiles: Profiles, order: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        norms = np.empty(len(order))
        edges = np.append(firsts, len(order))
        numbers = profiles.deviations.shape[1]
        categories = len(profiles.weights)

        def task(start: int, stop: int) -> None:
            sums = np.empty(numbers)
            counts = np.zeros((categories, profiles.levels), np.int32)
            kernels.sweep(*profiles[:4], order, edges[start : stop + 1], sums, counts, norms)

        work = len(order) * (numbers + categories)
        for_ranges(task, len(firsts), max(-(-len(firsts) // 4), 1), work)
        return norms


def _pairs(sizes: np.ndarray) -> float:
    return float((sizes.astype(np.float64) ** 2).sum())
