"""The primitives of splitting in the array API alone."""

from itertools import pairwise

import numpy as np

from gpuclust.ops.divisive.contract import Level, Profiles, Splits
from gpuclust.ops.records import Array


class PortableSplits(Splits):
    run = 1 << 16

    def survey(self, matrix: Array, level: Level) -> tuple[np.ndarray, np.ndarray]:
        xp = self.ops.xp
        totals = []
        farthest = []
        step = max(1, self.ops.block_cells // matrix.shape[0])
        for start, stop in pairwise(level.edges):
            rows = level.rows[start:stop]
            for first in range(0, len(rows), step):
                block = self._cells(matrix, rows[first : first + step], rows)
                totals.append(xp.sum(block, axis=1))
                farthest.append(xp.max(block, axis=1))
        sums, largest = self.ops.download(xp.concat(totals), xp.concat(farthest))
        return sums, largest

    def splinter(
        self, matrix: Array, level: Level, totals: np.ndarray, clusters: np.ndarray
    ) -> np.ndarray:
        totals = totals.astype(np.float64)
        for cluster in clusters:
            span = slice(*level.edges[cluster : cluster + 2])
            rows = level.rows[span]
            own = totals[span]
            to_gone = np.zeros(len(rows))
            urges = own
            for gone in range(1, len(rows)):
                leaver = np.argmax(urges)
                if urges[leaver] <= 0:
                    break
                own[leaver] = -np.inf
                to_gone += self.ops.download(self._cells(matrix, rows[[leaver]], rows))[0][0]
                urges = (own - to_gone) * gone - to_gone * (len(rows) - gone - 1)
        return totals == -np.inf

    def less_centres(self, values: Array, level: Level, centres: Array) -> Array:
        xp = self.ops.xp
        upload = self.ops.upload
        points = xp.take(values, upload(level.rows), axis=0)
        points -= xp.take(centres, upload(level.owners), axis=0)
        return points

    def squared_gaps(self, points: Array, level: Level, centres: Array) -> np.ndarray:
        xp = self.ops.xp
        gaps = xp.take(centres, self.ops.upload(level.owners), axis=0)
        gaps -= points
        gaps *= gaps
        return self.ops.download(xp.sum(gaps, axis=1))[0]

    def right_sums(
        self, points: Array, runs: np.ndarray, planes: np.ndarray, sides: Array
    ) -> np.ndarray:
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

    def _cells(self, matrix: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
        xp = self.ops.xp
        upload = self.ops.upload
        return xp.take(xp.take(matrix, upload(rows), axis=0), upload(columns), axis=1)
