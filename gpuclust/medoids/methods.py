"""FasterPAM on all rows, and CLARA (Kaufman and Rousseeuw, 1990), which runs it on samples."""

from dataclasses import dataclass, replace

import numpy as np

from gpuclust.medoids.dissimilarities import Dissimilarities
from gpuclust.medoids.fasterpam import Solution, fasterpam
from gpuclust.medoids.seeding import Seeding
from gpuclust.ops.medoids.choice import swap_search
from gpuclust.progress import Advance


@dataclass(frozen=True)
class Plan:
    k: int
    init: Seeding | np.ndarray  # or the first medoids' row numbers, all of positive weight
    n_init: int
    max_iter: int
    sample_size: int | None  # None for no sampling
    n_samplings: int


def find_medoids(
    space: Dissimilarities,
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    advance: Advance,
) -> Solution:
    """Among the rows of positive weight. The medoids ascend; the cost is only for comparing."""
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # exact, so ties stay ties
    rows = np.flatnonzero(weights)
    if plan.sample_size is None:
        return _pam(space, rows, weights[rows], plan, rng, advance)
    return _clara(space, rows, weights, plan, plan.sample_size, rng, advance)


def _pam(
    space: Dissimilarities,
    rows: np.ndarray,
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    advance: Advance,
) -> Solution:
    """The best of the starts, on the matrix of `rows`."""
    search = swap_search(space.matrix(rows), space.ops)
    solutions = []
    weights = np.ldexp(weights, -np.frexp(weights.sum())[1])
    for _ in range(plan.n_init):
        if isinstance(plan.init, np.ndarray):
            start = np.searchsorted(rows, plan.init)
        else:
            start = plan.init(search, plan.k, weights, rng)
        solutions.append(fasterpam(search, start, weights, plan.max_iter))
        advance(1)
    best = min(solutions, key=lambda solution: solution.cost)
    return best._replace(medoids=np.sort(rows[best.medoids]))


def _clara(
    space: Dissimilarities,
    rows: np.ndarray,
    weights: np.ndarray,
    plan: Plan,
    size: int,
    rng: np.random.Generator,
    advance: Advance,
) -> Solution:
    """Each sample holds the best medoids so far, and its own are judged on all rows."""
    solutions: list[Solution] = []
    kept = plan.init if isinstance(plan.init, np.ndarray) else rows[:0]
    for _ in range(plan.n_samplings):
        if isinstance(plan.init, np.ndarray):
            plan = replace(plan, init=kept)
        found = _pam(space, *_sample(weights, kept, size, rng), plan, rng, advance)
        solutions.append(_on_all_rows(space, found, weights))
        best = min(solutions, key=lambda solution: solution.cost)
        kept = best.medoids
    return best


def _sample(
    weights: np.ndarray, kept: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Ascending rows, and the weights that they stand for. More than `size` rows have weight.

    By priority sampling (Duffield, Lund and Thorup, 2007), which never misses a very heavy row.
    """
    rows = np.flatnonzero(weights)  # so that rows without weight use up no random numbers
    priorities = weights[rows] / (1 - rng.random(len(rows)))
    priorities[np.searchsorted(rows, kept)] = np.inf
    order = np.argpartition(-priorities, size)
    sample = rows[np.sort(order[:size])]
    threshold = priorities[order[size]]
    own = weights[sample]
    return sample, np.where(np.isin(sample, kept), own, np.maximum(own, threshold))


def _on_all_rows(space: Dissimilarities, found: Solution, weights: np.ndarray) -> Solution:
    """The true cost. A sample of too few distinct rows leaves medoids idle; they get work here."""
    medoids = found.medoids.copy()
    for attempts_left in range(len(medoids), -1, -1):
        labels, distances = space.nearest(medoids)
        costs = weights * distances
        idle = np.flatnonzero(np.bincount(labels, weights, len(medoids)) == 0)
        worst = np.argmax(costs)
        if not (len(idle) and costs[worst] > 0 and attempts_left) or worst in medoids:
            break
        medoids[idle[0]] = worst
        medoids.sort()
    return found._replace(medoids=medoids, cost=float(costs.sum()))
