"""Splits on one column at a time, each chosen to leave the least sum of squares in all columns.

Every column has variance 1 over the table, times its weight. A category counts as the indicators
of its levels. A missing number counts as its cluster's mean, and a missing category is a level.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust.data.memory import require_memory
from gpuclust.data.mixed import Encoded, Layout
from gpuclust.hierarchy.division import ClusterSplitter
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.divisive import Level, Profiles
from gpuclust.ops.records import Array

_TIE = 1 + 1e-9  # a later split must gain this much more, so that rounding does not choose
_BYTES_PER_CELL = 56
_BYTES_PER_ROW = 300


class MonotheticSplitter(ClusterSplitter):
    """A `ClusterSplitter`. A height is the root of twice the cluster's sum of squares.

    A test is a column's position and three numbers. For a category: the code that goes right. For
    a numeric column: the last value on the left and the first on the right, of which one is NaN
    if that side has only blanks, and how many rows are on the right beyond those on the left,
    which is infinite, towards the side that took them, if the cluster had blanks.
    """

    def __init__(self, layout: Layout, table: Encoded, weights: np.ndarray, ops: Ops) -> None:
        self.layout = layout
        self.codes = table.codes
        self.ops = ops
        self.splits = ops.splits()
        self.numbers = table.numbers.astype(np.float64)
        self.levels = int(self.codes.max(initial=0)) + 1
        n = len(self.codes)
        whole = Level(np.arange(n, dtype=np.int32), np.array([n]))
        # A power of two is exact, and keeps the squares in range.
        self.exponents = -np.frexp(np.fmax.reduce(np.abs(self.numbers), axis=0, initial=0))[1]
        present = np.count_nonzero(~np.isnan(self.numbers), axis=0)
        variances = (self._deviations(whole) ** 2).sum(axis=0) / np.maximum(present, 1)
        impurities = np.array([1 - ((np.bincount(c) / n) ** 2).sum() for c in self.codes.T])
        self.factors = np.sqrt(_ratio(weights[layout.numeric], variances))
        self.weights = _ratio(weights[layout.categorical], impurities)

        # For each column that counts, in the table's order: its values, and the rows by value.
        values = dict(zip(layout.numeric, self.numbers.T, strict=True))
        values |= dict(zip(layout.categorical, self.codes.T, strict=True))
        self.columns: list[tuple[int, np.ndarray, np.ndarray, np.ndarray]] = []
        for position in np.flatnonzero(weights).tolist():
            column = np.ascontiguousarray(values[position])
            order = np.argsort(column, kind="stable")
            blanks = np.count_nonzero(np.isnan(column))
            for rows in [order, np.roll(order, blanks)] if blanks else [order]:
                self.columns.append((position, column, rows, np.argsort(rows)))

    def measure(self, level: Level) -> np.ndarray:
        deviations = self._deviations(level) * self.factors
        codes = self.codes[level.rows]
        sizes = level.sizes[level.owners]
        shares = np.zeros(len(codes))
        costs = np.vecdot(deviations, deviations)
        for column, weight in zip(codes.T, self.weights, strict=True):
            keys = level.owners.astype(np.int64) * self.levels + column
            _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
            share = counts[groups] / sizes
            shares += weight * share
            costs += weight * (1 - share)
        self.mean_shares = (level.reduce(np.add, shares) / level.sizes)[level.owners]
        deviations, codes, shares = map(self.ops.upload, (deviations, codes, shares))
        self.profiles = Profiles(deviations, codes, shares, self.weights, self.levels)
        return np.sqrt(2 * level.reduce(np.add, costs))

    def split(self, level: Level, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n = len(self.codes)
        steps = np.arange(len(level.rows))
        positions = np.empty(n, np.int32)
        offsets = level.owners.astype(np.int64) * n
        positions[level.rows] = steps
        best = np.full(len(level.sizes), -1.0)
        tests = np.zeros((len(level.sizes), 4))
        right = np.zeros(len(steps), bool)
        for position, column, by_value, ranks in self.columns:
            rows = by_value[np.sort(offsets + ranks[level.rows]) - offsets]
            order, values = positions[rows], column[rows]
            gains = self._gains(level, order, values)
            peaks = level.reduce(np.maximum, gains)
            better = peaks > np.where(best < 0, best, best * _TIE)
            if not better.any():
                continue
            last = level.first(gains * _TIE >= peaks[level.owners])
            if values.dtype.kind == "f":
                sides = steps > last[level.owners]
                test = _numeric_test(level, values, last)
            else:
                sides = values == values[last][level.owners]
                test = values[last, None]
            best[better] = peaks[better]
            tests[better, 0], tests[better, 1:] = position, test[better]
            right[order] = np.where(better[level.owners], sides, right[order])
        return right, tests

    def _gains(self, level: Level, order: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How far the sum of squares falls, at the last of each value; -1 where nothing splits.

        That row and those before it part from the rest: in a category, only those of its level.
        """
        ends = np.append(values[1:] != values[:-1], True)
        if values.dtype.kind == "f":
            ends[:-1] &= ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
            firsts = level.edges[:-1].astype(np.intp)
        else:
            ends[level.edges[1:] - 1] = True
            firsts = np.flatnonzero(np.append(True, ends[:-1]))
        counts = np.arange(1.0, len(order) + 1)
        counts -= np.repeat(firsts, np.diff(firsts, append=len(order)))
        norms = self.splits.sweep(self.profiles, order, firsts) + counts**2 * self.mean_shares
        sizes = level.sizes[level.owners]
        gains = np.maximum(norms, 0) * sizes / (counts * np.maximum(sizes - counts, 1))
        return np.where(ends & (counts < sizes), gains, -1)

    def _deviations(self, level: Level) -> np.ndarray:
        """From the clusters' means, by way of their least values: equal numbers give exactly 0."""
        numbers = np.ldexp(self.numbers[level.rows], self.exponents)
        numbers -= level.reduce(np.fmin, numbers)[level.owners]
        present = ~np.isnan(numbers)
        numbers[~present] = 0
        means = level.reduce(np.add, numbers) / np.maximum(level.reduce(np.add, present * 1), 1)
        return (numbers - means[level.owners]) * present


@contextmanager
def monothetic_splitter(
    layout: Layout, table: Encoded, weights: Any, kind: Array, max_memory: float | None, device: str
) -> Iterator[MonotheticSplitter]:
    """On the chosen device. Sorting keeps the host busy, so "auto" leaves host data there."""
    n = len(table.codes)
    d = len(layout.columns)
    with back_end(kind, device, Job("monothetic splits", n, d, 8)) as ops:
        title = f"Monothetic splitting of {n:,} rows"
        way_out = "Use SampledClustering."
        needed = n * (d * _BYTES_PER_CELL + _BYTES_PER_ROW)
        require_memory(needed, ops.free_memory(), title, way_out, max_memory)
        yield MonotheticSplitter(layout, table, np.ones(d) if weights is None else weights, ops)


def _numeric_test(level: Level, values: np.ndarray, last: np.ndarray) -> np.ndarray:
    starts = level.edges[:-1]
    stops = level.edges[1:]
    excess = np.where(np.isnan(values[stops - 1]), np.inf, stops + starts - 2 * (last + 1))
    excess[np.isnan(values[starts])] = -np.inf
    return np.column_stack([values[last], values[np.minimum(last + 1, stops - 1)], excess])


def _ratio(weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.divide(weights, variances, out=np.zeros(len(weights)), where=variances > 0)
