"""Lloyd's algorithm, for means, modes and both at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable.partition import Assignment, DeviceTable, Prototypes, Statistics
from gpuclust.ops.records import Array
from gpuclust.progress import Advance
from gpuclust.rows.assignment import Assigner
from gpuclust.rows.sphere import unit_means

Start = Callable[[Assigner], Prototypes]
# The cost of the last assignment, give or take a constant of the table.
Gauge = Callable[[Assigner, Prototypes, Statistics], float]

_TIE = 1 - 1e-7


class Partition(NamedTuple):
    prototypes: Prototypes  # none of them without rows
    labels: Array  # None unless the rows keep theirs
    cost: float
    iterations: int
    sizes: np.ndarray  # the weight of each cluster
    epoch_costs: tuple[float, ...] = ()  # at the start and after each iteration, if gauged


def is_cheaper(fit: Partition, other: Partition) -> bool:
    """By more than rounding, which would otherwise number the clusters."""
    return fit.cost < _TIE * other.cost


def best_of(
    rows: Assigner,
    starts: Sequence[Start],
    max_iter: int,
    tol: float,
    advance: Advance = lambda steps: None,
    gauge: Gauge | None = None,
) -> Partition:
    """The cheapest end of Lloyd's loop from each start; the first, if several tie."""
    best_seeds = starts[0](rows)
    best = lloyd(rows.renewed(), best_seeds, max_iter, tol, advance, gauge)
    for start in starts[1:]:
        seeds = start(rows)
        fit = lloyd(rows.renewed(), seeds, max_iter, tol, advance, gauge)
        if is_cheaper(fit, best):
            best = fit
            best_seeds = seeds
    if gauge and len(best.epoch_costs) <= best.iterations:  # a kernel took a small table's steps
        again = lloyd(rows.renewed(), best_seeds, max_iter, tol, gauge=gauge, one_by_one=True)
        best = best._replace(epoch_costs=(*again.epoch_costs[:-1], best.cost))
    return best


def lloyd(
    rows: Assigner,
    prototypes: Prototypes,
    max_iter: int,
    tol: float,
    advance: Advance = lambda steps: None,
    gauge: Gauge | None = None,
    one_by_one: bool = False,
) -> Partition:
    """Alternate assignment and averaging until no row changes cluster.

    With `tol`, also stop when moving the means lowers the cost by less than that share.
    """
    rows.assign(prototypes)
    statistics = rows.statistics()
    readings = [gauge(rows, prototypes, statistics)] if gauge else []
    cost = np.inf
    iterations = 0
    while iterations < max_iter:
        iterations += 1
        advance(1)
        if not statistics.moved:
            readings += readings[-1:]
            break
        before = prototypes
        prototypes = averaged(prototypes, statistics, rows.table)
        if tol:
            gain = _gain(before, prototypes, statistics, rows.table)
        elif not one_by_one:
            prototypes, steps = rows.lloyd_steps(prototypes, max_iter - iterations)
            iterations += steps
            advance(steps)
        prototypes, statistics = settle(rows, prototypes)
        if gauge:
            readings.append(gauge(rows, prototypes, statistics))
        # The cost only falls, so an old one can rule out a stop without a pass over the rows.
        if tol and gain < tol * cost:
            cost = rows.total_cost()
            if gain < tol * cost:
                break
    advance(max_iter - iterations)
    fit = finish(rows, prototypes, statistics, iterations)
    return fit._replace(epoch_costs=tuple(fit.cost + (own - readings[-1]) for own in readings))


def cost_from_sums(
    origin: np.ndarray, rows: Assigner, prototypes: Prototypes, statistics: Statistics
) -> float:
    """A gauge that needs no pass: the cost, less the rows' squared distances from `origin`."""
    table = rows.table
    offsets = prototypes.means - origin
    nearer = offsets * (2 * statistics.shifts + statistics.present * offsets) @ table.scales
    k, width = prototypes.modes.shape
    mismatches = width * statistics.weights
    if width:
        places = prototypes.modes + (table.sum_columns[:-1] - table.sum_columns[0])
        matches = statistics.counts[np.arange(k).repeat(width), places.ravel()]
        mismatches -= matches.reshape(k, width).sum(axis=1)
    return float(prototypes.gammas @ mismatches - nearer.sum())


def one_cluster(rows: Assignment) -> Partition:
    """The mean of all rows, and their cost about it."""
    heaviest = rows.prototypes_at(rows.ops.xp.argmax(rows.weights()), np.ones(1))
    return lloyd(rows.renewed(), heaviest, 1, 0)


def averaged(prototypes: Prototypes, statistics: Statistics, table: DeviceTable) -> Prototypes:
    """The means and modes of the clusters. Where there is nothing to average, the old one stays."""
    present = statistics.present
    modes = prototypes.modes
    steps = np.divide(statistics.shifts, present, out=np.zeros(present.shape), where=present > 0)
    if modes.size:
        modes = np.where(statistics.weights[:, None] > 0, table.modes(statistics.counts), modes)
    means = (prototypes.means + steps).astype(prototypes.means.dtype)
    if table.spherical:
        means = unit_means(means, table.scales, prototypes.means)
    return Prototypes(means, modes, prototypes.gammas)


def settle(rows: Assigner, prototypes: Prototypes) -> tuple[Prototypes, Statistics]:
    """Assign the rows, and move prototypes that get none to the rows that cost most."""
    moved = 0
    for _ in prototypes.gammas:  # a new prototype can take all rows of another
        rows.assign(prototypes)
        statistics = rows.statistics()
        moved += statistics.moved
        settled = prototypes
        prototypes = reseed(rows, prototypes, statistics.weights == 0)
        if prototypes is settled:
            break
    return settled, statistics._replace(moved=moved)


def reseed(rows: Assigner, prototypes: Prototypes, empty: np.ndarray) -> Prototypes:
    """Move each empty prototype to the row that costs most in the last assignment.

    Returns `prototypes` itself if none is empty, or if every row already costs nothing.
    """
    if not empty.any():
        return prototypes
    costs = rows.counted_costs()
    for i in np.flatnonzero(empty):
        seed, cost = rows.costliest(costs, prototypes.gammas[[i]])
        if cost == 0:
            break
        prototypes = prototypes.with_row(i, seed)
        costs = rows.lowered(costs, seed)
    return prototypes


def finish(
    rows: Assigner, prototypes: Prototypes, statistics: Statistics, iterations: int
) -> Partition:
    """The result of the last assignment, less any prototypes for which no distinct row is left."""
    filled = statistics.weights > 0
    if not filled.all():
        prototypes = prototypes.take(filled)
        rows = rows.renewed()
        rows.assign(prototypes)
    sizes = statistics.weights[filled]
    return Partition(prototypes, rows.labels, rows.total_cost(), iterations, sizes)


def _gain(
    before: Prototypes, after: Prototypes, statistics: Statistics, table: DeviceTable
) -> float:
    """How much the cost falls by moving the means; without bound if a mode changes."""
    if (before.modes != after.modes).any():
        return np.inf
    steps = after.means.astype(np.float64) - before.means
    return float(
        (steps * (2 * statistics.shifts - statistics.present * steps) * table.scales).sum()
    )
