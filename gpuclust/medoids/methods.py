"""FasterPAM on all rows, and CLARA (Kaufman and Rousseeuw, 1990), which runs it on samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuclust.distances.space import Space
from gpuclust.medoids.fasterpam import Solution, fasterpam
from gpuclust.medoids.seeding import Seeding
from gpuclust.ops.portable.medoids import SwapSearch
from gpuclust.progress import Advance


@dataclass(frozen=True)
class PamOptions:
    k: int
    init: Seeding | np.ndarray  # or the first medoids' row numbers, all of positive weight
    n_init: int
    max_iter: int
    sample_size: int | None  # None for no sampling
    n_samplings: int
    improve: Callable[[SwapSearch, np.ndarray, np.ndarray, int], Solution] = fasterpam


def find_medoids(
    space: Space,
    weights: np.ndarray,
    options: PamOptions,
    rng: np.random.Generator,
    advance: Advance,
) -> Solution:
    """Among the rows of positive weight. The medoids ascend; the cost is only for comparing."""
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # exact, so ties stay ties
    rows = np.flatnonzero(weights)
    if options.sample_size is None:
        return _pam(space, rows, weights[rows], options, rng, advance)
    return _clara(space, rows, weights, options, options.sample_size, rng, advance)


def _pam(
    space: Space,
    rows: np.ndarray,
    weights: np.ndarray,
    options: PamOptions,
    rng: np.random.Generator,
    advance: Advance,
) -> Solution:
    """The best of the starts, on the matrix of `rows`."""
    chosen = space if len(rows) == space.n else space.take(rows)
    search = space.ops.swap_search(chosen.matrix())
    solutions = []
    weights = np.ldexp(weights, -np.frexp(weights.sum())[1])
    for _ in range(options.n_init):
        if isinstance(options.init, np.ndarray):
            start = np.searchsorted(rows, options.init)
        else:
            start = options.init(search, options.k, weights, rng)
        solutions.append(options.improve(search, start, weights, options.max_iter))
        advance(1)
    best = min(solutions, key=lambda solution: solution.cost)
    return best._replace(medoids=np.sort(rows[best.medoids]))


def _clara(
    space: Space,
    rows: np.ndarray,
    weights: np.ndarray,
    options: PamOptions,
    size: int,
    rng: np.random.Generator,
    advance: Advance,
) -> Solution:
    """Each sample holds the best medoids so far, and its own are judged on all rows."""
    solutions: list[Solution] = []
    kept = options.init if isinstance(options.init, np.ndarray) else rows[:0]
    for _ in range(options.n_samplings):
        if isinstance(options.init, np.ndarray):
            options = replace(options, init=kept)
        found = _pam(space, *_sample(weights, kept, size, rng), options, rng, advance)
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


def _on_all_rows(space: Space, found: Solution, weights: np.ndarray) -> Solution:
    """The true cost. A sample of too few distinct rows leaves medoids idle; they get work here."""
    medoids = found.medoids.copy()
    for attempts_left in range(len(medoids), -1, -1):
        labels, distances = space.nearest(space.take(medoids))
        costs = weights * distances
        idle = np.flatnonzero(np.bincount(labels, weights, len(medoids)) == 0)
        worst = np.argmax(costs)
        if not (len(idle) and costs[worst] > 0 and attempts_left) or worst in medoids:
            break
        medoids[idle[0]] = worst
        medoids.sort()
    return found._replace(medoids=medoids, cost=float(costs.sum()))
