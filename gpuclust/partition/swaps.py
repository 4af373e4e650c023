"""Moving centres from where they are spare to where they are lacking.

Lloyd's loop cannot carry a centre across other clusters. So a round of swaps adds centres where
rows cost most, lets all of them settle, merges as many where that costs least, and runs Lloyd's
loop again. The result is kept only if it is cheaper. Adding and removing in turn is the idea of
breathing k-means (Fritzke, 2020).
"""

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.ops.portable.partition import DeviceTable, Prototypes
from gpuclust.ops.records import joined
from gpuclust.partition.lloyd import Partition, is_cheaper, lloyd
from gpuclust.progress import Advance
from gpuclust.rows.assignment import Assigner
from gpuclust.rows.sphere import unit_means

MOST_AUTO_ROUNDS = 30
_PATIENCE = 3  # idle rounds in a row, after which "auto" stops
_IDLE_GAIN = 0.05  # as a share of one cluster's mean cost; curing a misplaced centre gains far more
_SETTLING_ITERATIONS = 5


def most_added(k: int) -> int:
    """A centre that was not needed is merged back, so many can be tried at once."""
    return -(-k // 2)


def with_swaps(
    rows: Assigner,
    best: Partition,
    rounds: int | None,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
    advance: Advance,
) -> Partition:
    """So many rounds or, with None, until they stop paying.

    After an idle round the next adds half as many centres, which disturbs fewer clusters.
    """
    k = len(best.sizes)
    added = most_added(k)
    idle = 0
    for _ in range(rounds or MOST_AUTO_ROUNDS):
        if k == 1 or best.cost == 0 or (rounds is None and idle == _PATIENCE):
            break
        start = _swapped(rows, best.prototypes, added, rng)
        fit = lloyd(rows.renewed(), start, max_iter, tol)
        idle = 0 if best.cost - fit.cost > _IDLE_GAIN * best.cost / k else idle + 1
        if idle:
            added = added // 2 or most_added(k)
        if is_cheaper(fit, best):
            best = fit
        advance(1)
    return best


def _swapped(
    rows: Assigner, prototypes: Prototypes, added: int, rng: np.random.Generator
) -> Prototypes:
    drawn = rows.candidates(rows.potential(prototypes), added, 1.0, rng)
    _, distinct = np.unique(drawn.means, axis=0, return_index=True)
    start = joined([prototypes, drawn.take(np.sort(distinct))])
    grown = lloyd(rows.renewed(), start, _SETTLING_ITERATIONS, 0)
    means = merged(grown.prototypes.means, grown.sizes, len(prototypes.means), rows.table)
    return Prototypes.of_means(means)


def merged(means: np.ndarray, sizes: np.ndarray, k: int, table: DeviceTable) -> np.ndarray:
    """The k means that are left by Ward's rule: each merge raises the cost by the least.

    A merge brings no cluster nearer to a third, so a stored cost stays a lower bound, and is
    measured again only when it is the least.
    """
    exact = means.astype(np.float64)
    stretch = np.sqrt(table.scales)
    points = exact * stretch
    sizes = sizes / sizes.max()
    gone = np.zeros(len(means), bool)

    def cheapest_partner(i: int) -> tuple[int, float]:
        squares = cdist(points[i : i + 1], points, "sqeuclidean")[0]
        costs = np.where(gone, np.inf, sizes[i] * sizes / (sizes[i] + sizes) * squares)
        costs[i] = np.inf
        partner = int(costs.argmin())
        return partner, costs[partner]

    bounds = np.array([cheapest_partner(i)[1] for i in range(len(means))])
    surplus = len(means) - k
    while surplus > 0:
        i = int(bounds.argmin())
        partner, cost = cheapest_partner(i)
        if cost > bounds[i]:
            bounds[i] = cost
            continue
        sizes[i] += sizes[partner]
        exact[i] += (exact[partner] - exact[i]) * (sizes[partner] / sizes[i])
        points[i] = exact[i] * stretch
        gone[partner] = True
        bounds[partner] = np.inf
        surplus -= 1
    left = exact[~gone].astype(means.dtype)
    return unit_means(left, table.scales, means[~gone]) if table.spherical else left
