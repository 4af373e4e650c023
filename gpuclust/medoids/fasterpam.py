"""FasterPAM (Schubert and Rousseeuw, 2021), with candidates priced a batch at a time.

The paper visits rows in turn and makes each one's best swap at once if it lowers the cost. Here
the device prices a whole batch against the same medoids and proposes a few rows. The host prices
those again, in float64 and against the medoids as they then are, so every swap is a true gain.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable.medoids import NearestMedoids, SwapSearch

# Neither depends on the device or the threads, so all take the same path.
_BATCHES = 16
_LEAST_BATCH = 256
_PROPOSALS = 32  # of one batch
_ROUNDING = 1e-12  # a swap whose gain and loss are closer than this is a tie


class Solution(NamedTuple):
    medoids: np.ndarray
    cost: float
    passes: int
    converged: bool


class Medoids:
    """The current medoids, their distances to all rows, and each row's nearest two."""

    def __init__(self, rows: np.ndarray, distances: np.ndarray, weights: np.ndarray) -> None:
        k, n = distances.shape
        self.rows = rows.copy()
        self.distances = distances
        self.assignment = NearestMedoids(
            k, np.empty(n, np.int32), np.empty(n), np.empty(n), weights
        )
        self._assign(np.arange(n))

    @property
    def cost(self) -> float:
        return float(np.sum(self.assignment.weights * self.assignment.nearest))

    def swap_if_better(self, row: int, distances: np.ndarray) -> bool:
        """Let `row` replace the medoid that is missed least, if that lowers the cost."""
        k, labels, nearest, second, weights = self.assignment
        changes = weights * (np.minimum(distances, second) - nearest)
        gain = -np.minimum(changes, 0).sum()
        losses = np.bincount(labels, np.maximum(changes, 0), k)
        leaving = int(np.argmin(losses))
        if not losses[leaving] < gain * (1 - _ROUNDING):
            return False
        touched = np.flatnonzero(np.minimum(self.distances[leaving], distances) <= second)
        self.rows[leaving] = row
        self.distances[leaving] = distances
        self._assign(touched)
        return True

    def _assign(self, rows: np.ndarray) -> None:
        _, labels, nearest, second, _ = self.assignment
        block = self.distances.take(rows, axis=1)
        columns = np.arange(len(rows))
        labels[rows] = own = block.argmin(axis=0)
        nearest[rows] = block[own, columns]
        block[own, columns] = np.inf
        second[rows] = block.min(axis=0)


def batches(n: int) -> list[tuple[int, int]]:
    size = max(_LEAST_BATCH, 64 * -(-n // (64 * _BATCHES)))
    return [(start, min(start + size, n)) for start in range(0, n, size)]


def swap_changes(search: SwapSearch, assignment: NearestMedoids) -> np.ndarray:
    """For each row, the change in cost of the best swap that makes it a medoid."""
    search.assign(assignment)
    parts = [search.changes(*batch) for batch in batches(search.n)]
    return np.concatenate(search.ops.download(*parts))


def fasterpam(
    search: SwapSearch, start: np.ndarray, weights: np.ndarray, max_iter: int
) -> Solution:
    """Swap until a whole round of the batches changes nothing, or for `max_iter` passes."""
    medoids = Medoids(start, search.distances(start), weights)
    ranges = batches(search.n)
    visits = quiet = 0
    while quiet < len(ranges) and visits < max_iter * len(ranges):
        if not quiet:
            search.assign(medoids.assignment)
        rows, changes, distances = search.propose(*ranges[visits % len(ranges)], _PROPOSALS)
        visits, quiet = visits + 1, quiet + 1
        for best in np.argsort(changes, kind="stable")[: np.count_nonzero(changes < 0)]:
            if medoids.swap_if_better(rows[best], distances[best]):
                quiet = 0
    return Solution(medoids.rows, medoids.cost, -(-visits // len(ranges)), quiet == len(ranges))
