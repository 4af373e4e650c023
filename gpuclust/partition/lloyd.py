"""Lloyd's algorithm, for means, modes and both at once."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable.partition import Assignment, DeviceTable, Prototypes, Statistics
from gpuclust.ops.records import Array
from gpuclust.partition.blockwise import BlockAssignment
from gpuclust.partition.seeding import reseed
from gpuclust.progress import Advance

Rows = Assignment | BlockAssignment

_TIE = 1 - 1e-7


class Partition(NamedTuple):
    prototypes: Prototypes  # none of them without rows
    labels: Array  # None for blocks
    cost: float
    iterations: int


def lloyd(
    assignment: Rows, prototypes: Prototypes, max_iter: int, tol: float, advance: Advance
) -> Partition:
    """Alternate assignment and averaging until no row changes cluster.

    With `tol`, also stop when moving the means lowers the cost by less than that share.
    """
    assignment.assign(prototypes)
    statistics = assignment.statistics()
    cost = np.inf
    iterations = 0
    while iterations < max_iter:
        iterations += 1
        advance(1)
        if not statistics.moved:
            break
        before = prototypes
        prototypes = averaged(prototypes, statistics, assignment.table)
        if tol:
            gain = _gain(before, prototypes, statistics, assignment.table)
        elif isinstance(assignment, Assignment):
            prototypes, steps = assignment.lloyd_steps(prototypes, max_iter - iterations)
            iterations += steps
            advance(steps)
        prototypes, statistics = settle(assignment, prototypes)
        # The cost only falls, so an old one can rule out a stop without a pass over the rows.
        if tol and gain < tol * cost and gain < tol * (cost := assignment.total_cost()):
            break
    advance(max_iter - iterations)
    return finish(assignment, prototypes, statistics, iterations)


def cheapest(fits: Iterable[Partition]) -> Partition:
    """The first of those that differ by rounding, which would otherwise number the clusters."""
    return reduce(lambda best, fit: fit if fit.cost < _TIE * best.cost else best, fits)


def averaged(prototypes: Prototypes, statistics: Statistics, table: DeviceTable) -> Prototypes:
    """The means and modes of the clusters. Where there is nothing to average, the old one stays."""
    present = statistics.present
    modes = prototypes.modes
    steps = np.divide(statistics.shifts, present, out=np.zeros(present.shape), where=present > 0)
    if modes.size:
        modes = np.where(statistics.weights[:, None] > 0, table.modes(statistics.counts), modes)
    means = (prototypes.means + steps).astype(prototypes.means.dtype)
    return Prototypes(means, modes, prototypes.gammas)


def settle(assignment: Rows, prototypes: Prototypes) -> tuple[Prototypes, Statistics]:
    """Assign the rows, and move prototypes that get none to the rows that cost most."""
    moved = 0
    for _ in prototypes.gammas:  # a new prototype can take all rows of another
        assignment.assign(prototypes)
        statistics = assignment.statistics()
        moved += statistics.moved
        settled = prototypes
        empty = statistics.weights == 0
        if isinstance(assignment, BlockAssignment):
            prototypes = assignment.reseed(prototypes, empty)
        else:
            prototypes = reseed(assignment, prototypes, empty)
        if prototypes is settled:
            break
    return settled, statistics._replace(moved=moved)


def finish(
    assignment: Rows, prototypes: Prototypes, statistics: Statistics, iterations: int
) -> Partition:
    """The result of the last assignment, less any prototypes for which no distinct row is left."""
    if not statistics.weights.all():
        prototypes = prototypes.take(statistics.weights > 0)
        assignment = assignment.renewed()
        assignment.assign(prototypes)
    return Partition(prototypes, assignment.labels, assignment.total_cost(), iterations)


def _gain(
    before: Prototypes, after: Prototypes, statistics: Statistics, table: DeviceTable
) -> float:
    """How much the cost falls by moving the means; without bound if a mode changes."""
    if (before.modes != after.modes).any():
        return np.inf
    steps = after.means.astype(np.float64) - before.means
    return float((statistics.present * steps**2 * table.scales).sum())
