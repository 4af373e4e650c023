"""The searches before FasterPAM, which other packages offer. They are slower, or end worse."""

import numpy as np

from gpuclust.medoids.fasterpam import Medoids, Solution, swap_changes
from gpuclust.ops.portable.medoids import SwapSearch

_ROWS_AT_ONCE = 32
_ROUNDING = 1e-12  # a cost that falls by less than this share is a tie


def pam(search: SwapSearch, start: np.ndarray, weights: np.ndarray, max_iter: int) -> Solution:
    """Make the best of all swaps, once in each pass (Kaufman and Rousseeuw, 1990)."""
    medoids = Medoids(start, search.distances(start), weights)
    passes = 0
    converged = False
    while passes < max_iter and not converged:
        best = np.argmin(swap_changes(search, medoids.assignment), keepdims=True)
        converged = not medoids.swap_if_better(int(best[0]), search.distances(best)[0])
        passes += 1
    return Solution(medoids.rows, medoids.cost, passes, converged)


def alternate(
    search: SwapSearch, start: np.ndarray, weights: np.ndarray, max_iter: int
) -> Solution:
    """Assign the rows, and move each medoid to the member that serves its cluster best."""
    medoids = Medoids(start, search.distances(start), weights)
    passes = 0
    converged = False
    while passes < max_iter and not converged:
        rows = medoids.rows.copy()
        for cluster in range(len(rows)):
            members = np.flatnonzero(medoids.assignment.labels == cluster)
            candidates = np.append(rows[cluster], np.setdiff1d(members, medoids.rows))
            costs = _costs(search, candidates, members, weights[members])
            if costs.min() < costs[0] * (1 - _ROUNDING):
                rows[cluster] = candidates[np.argmin(costs)]
        converged = np.array_equal(rows, medoids.rows)
        medoids = Medoids(rows, search.distances(rows), weights)
        passes += 1
    return Solution(medoids.rows, medoids.cost, passes, converged)


def _costs(
    search: SwapSearch, candidates: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Of serving the members from each candidate, in float64."""
    ops = search.ops
    columns = ops.upload(members)
    shares = ops.upload(weights)
    costs = []
    for start in range(0, len(candidates), _ROWS_AT_ONCE):
        rows = ops.take(search.matrix, candidates[start : start + _ROWS_AT_ONCE])
        costs.append(ops.xp.sum(ops.xp.take(rows, columns, axis=1) * shares, axis=1))
    return ops.download(ops.xp.concat(costs))[0]
