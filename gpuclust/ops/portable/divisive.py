"""What splitting needs. Every primitive serves all clusters of one depth of the tree at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

LOPSIDED = 16  # times as many rows on one side of a split as on the other


@dataclass(frozen=True)
class Level:
    """Disjoint clusters of two rows or more, on the host. A position is an index into `rows`."""

    rows: np.ndarray  # int32: one cluster after the other, ascending within each
    sizes: np.ndarray

    @cached_property
    def edges(self) -> np.ndarray:
        """Cluster c has the positions from edges[c] up to edges[c + 1]."""
        return np.append(0, np.cumsum(self.sizes)).astype(np.int32)

    @cached_property
    def owners(self) -> np.ndarray:
        """The cluster of each position."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def reduce(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Values by position to one for each cluster."""
        return function.reduceat(values, self.edges[:-1], axis=0)

    def first(self, mask: np.ndarray) -> np.ndarray:
        """The first position of each cluster where the mask is true, or else the cluster's last."""
        positions = np.where(mask, np.arange(len(mask)), len(mask))
        return np.minimum(self.reduce(np.minimum, positions), self.edges[1:] - 1)


class Peeling(NamedTuple):
    """Successive splits, each of what the one before left of a cluster."""

    turns: np.ndarray  # by position, the split at which it leaves, or the number of splits
    heights: np.ndarray  # of the cluster before each split


class Profiles(NamedTuple):
    """The rows of a level as points: its numbers, and an indicator for each level of a category."""

    deviations: Array  # (positions, numbers) float64: from the cluster's mean
    codes: Array  # (positions, categories) int32
    shares: Array  # (positions,) the sum over categories of weight x the share of the row's level
    weights: np.ndarray  # (categories,) float64, on the host
    levels: int  # above every code


class Splits:
    """Arrays that are not called `Array` are on the host."""

    run = 1 << 16  # the most rows that `right_sums` should add up in one go

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def survey(self, matrix: Array, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """By position, the sum and the largest of the distances to the rows of its own cluster."""
        ops = self.ops
        xp = ops.xp
        totals = []
        farthest = []
        step = max(1, self.ops.block_cells // matrix.shape[0])
        for start, stop in pairwise(level.edges):
            rows = level.rows[start:stop]
            for first in range(0, len(rows), step):
                block = ops.take(ops.take(matrix, rows[first : first + step]), rows, axis=1)
                totals.append(xp.sum(block, axis=1))
                farthest.append(xp.max(block, axis=1))
        sums, largest = self.ops.download(xp.concat(totals), xp.concat(farthest))
        return sums, largest

    def splinter(
        self, matrix: Array, level: Level, totals: np.ndarray, clusters: np.ndarray
    ) -> np.ndarray:
        """Mark the positions that leave each of `clusters`, given the sums of `survey`.

        The row with the largest sum leaves first. Then, while more than one stays, the row leaves
        whose mean distance to those that stay most exceeds that to those that left, if any does.
        The first position wins a tie.
        """
        totals = totals.astype(np.float64)
        for cluster in clusters:
            span = slice(*level.edges[cluster : cluster + 2])
            rows = level.rows[span]
            own = totals[span]
            to_gone = np.zeros(len(rows))
            excess = own
            for gone in range(1, len(rows)):
                leaver = np.argmax(excess)
                if excess[leaver] <= 0:
                    break
                own[leaver] = -np.inf
                to_gone += self.ops.download(self.ops.take(matrix[int(rows[leaver]), :], rows))[0]
                excess = (own - to_gone) * gone - to_gone * (len(rows) - gone - 1)
        return totals == -np.inf

    def peel(self, matrix: Array, rows: np.ndarray) -> Peeling | None:
        """Split a cluster again and again, for as long as the splits are lopsided.

        A back end does so if that is quicker than a survey for each split. It may stop at any time.
        """
        return None

    def less_centres(self, values: Array, level: Level, centres: Array) -> Array:
        """By position, its row of `values` minus its cluster's row of `centres`."""
        points = self.ops.take(values, level.rows)
        points -= self.ops.take(centres, level.owners)
        return points

    def squared_gaps(self, points: Array, level: Level, centres: Array) -> np.ndarray:
        """From the point at each position to its cluster's row of `centres`."""
        xp = self.ops.xp
        gaps = self.ops.take(centres, level.owners)
        gaps -= points
        gaps *= gaps
        return self.ops.download(xp.sum(gaps, axis=1))[0]

    def right_sums(
        self, points: Array, runs: np.ndarray, planes: np.ndarray, sides: Array
    ) -> np.ndarray:
        """For each run, the sum and then the count of its points on the right of its plane.

        A run is (start, stop, plane), in int32. A plane is a normal and then an offset, and x is on
        its right if normal . x > offset. The int32 `sides` of the runs' points become 1 or 0.
        """
        xp = self.ops.xp
        sums = []
        known = xp.astype(self.ops.upload(planes), points.dtype)
        for start, stop, plane in runs.tolist():
            block = points[start:stop, :]
            right = xp.sum(block * known[plane, :-1], axis=1) > known[plane, -1]
            sides[start:stop] = xp.astype(right, xp.int32)
            counted = xp.astype(right, points.dtype)[:, None]
            sums.append(xp.sum(xp.concat([block * counted, counted], axis=1), axis=0))
        return self.ops.download(xp.stack(sums))[0].astype(np.float64)

    def sweep(self, profiles: Profiles, order: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """Running sums over the positions `order`, in runs that begin at `firsts`.

        For each entry, with t rows so far: the squared norm of their summed deviations, plus the
        weighted sum of the squared counts of each level, minus 2 t times their summed shares.
        """
        ops = self.ops
        xp = self.ops.xp
        starts = ops.upload(np.repeat(firsts, np.diff(firsts, append=len(order))).astype(np.int64))
        index = ops.upload(order)
        steps = xp.arange(len(order), device=ops.device)

        def running(terms: Array) -> Array:
            totals = xp.cumulative_sum(terms, axis=0)
            return totals - xp.take(totals - terms, starts, axis=0)

        counts = xp.astype(steps - starts + 1, xp.float64)
        norms = xp.sum(running(xp.take(profiles.deviations, index, axis=0)) ** 2, axis=1)
        norms -= 2 * counts * running(xp.take(profiles.shares, index))
        for column, weight in enumerate(profiles.weights.tolist()):
            # A row raises its level's squared count by 2 r + 1, if r of that level came before it.
            codes = xp.astype(xp.take(profiles.codes[:, column], index), xp.int64)
            keys = starts * profiles.levels + codes
            by_level = xp.argsort(keys, stable=True)
            earlier = xp.argsort(by_level) - xp.searchsorted(xp.take(keys, by_level), keys)
            norms += weight * xp.astype(running(2 * earlier + 1), xp.float64)
        return ops.download(norms)[0]
