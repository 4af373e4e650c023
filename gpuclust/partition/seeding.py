"""Starting prototypes. Each is a row of the table, and rows of weight 0 play no part."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arguments import as_count
from gpuclust.ops.plan import trial_count
from gpuclust.ops.portable.partition import Assignment, Prototypes
from gpuclust.ops.records import joined
from gpuclust.partition.lloyd import Start, best_of
from gpuclust.rows.assignment import Assigner, BlockAssignment, at_hand, in_precision

# From rows on the host and a source of random numbers, as scikit-learn calls a function as `init`.
SeedFunction = Callable[[Any, np.random.RandomState], Prototypes]

_ROUNDS = 5  # of k-means||, and the next too is as its authors advise
_OVERSAMPLING = 2
_POLISHING_ITERATIONS = 20
_TRIES = 5


def as_starts(
    init: str | Prototypes | SeedFunction,
    n_init: Any,
    usual: Mapping[str, int],
    gammas: np.ndarray,
    rng: np.random.Generator,
    few_passes: bool = False,
) -> list[Start]:
    """From an estimator's arguments. `usual` has the names it takes, and their n_init="auto"."""
    asked = None if n_init == "auto" else as_count(n_init, 'n_init, unless "auto",')
    if isinstance(init, Prototypes):
        return [partial(in_precision, _counted(init, len(gammas)))]
    if not isinstance(init, str):
        return [partial(by_function, init, len(gammas), rng)] * (asked or usual["random"])
    name = init.lower()
    if name not in usual:
        names = ", ".join(f'"{each}"' for each in usual)
        raise ValueError(f"init must be {names} or the starting centres, not {init!r}")
    seeding = parallel_plus_plus if few_passes and name == "k-means++" else SEEDINGS[name]
    count = 1 if name == "cao" else asked or usual[name]
    return [partial(seeding, gammas=gammas, rng=rng)] * count


def by_function(
    function: SeedFunction, k: int, rng: np.random.Generator, rows: Assigner
) -> Prototypes:
    """The function sees the rows that have weight, and cannot change them."""
    rows = at_hand(rows, k, rng)
    numbers = rows.table.numbers
    (weights,) = rows.ops.download(rows.weights())
    if scipy.sparse.issparse(numbers):
        numbers = numbers[np.flatnonzero(weights)]
    else:
        (numbers,) = rows.ops.download(numbers)
        numbers = numbers.view() if weights.all() else numbers[weights > 0]
        numbers.flags.writeable = False
    seeds = function(numbers, np.random.RandomState(rng.integers(2**32)))
    return in_precision(_counted(seeds, k), rows)


def random_rows(rows: Assigner, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Rows drawn by weight, without replacement. Equal ones are re-seeded when they stay empty."""
    rows = at_hand(rows, len(gammas), rng)
    (weights,) = rows.ops.download(rows.weights())
    usable = np.flatnonzero(weights)
    shares = weights[usable] / weights[usable].sum(dtype=np.float64)
    drawn = rng.choice(usable, min(len(gammas), len(usable)), replace=False, p=shares)
    return rows.prototypes_at(np.resize(drawn, len(gammas)), gammas)


def greedy_plus_plus(rows: Assigner, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """k-means++ (Arthur and Vassilvitskii, 2007), keeping the best of 2 + ln k draws each time."""
    return rows.spread_out(gammas, trial_count(len(gammas)), rng)


def parallel_plus_plus(
    rows: BlockAssignment, gammas: np.ndarray, rng: np.random.Generator
) -> Prototypes:
    """k-means|| (Bahmani et al., 2012): a few passes draw many candidates, to be clustered."""
    k = len(gammas)
    seeds = rows.candidates(None, 1, gammas.mean(), rng)
    for _ in range(_ROUNDS):
        total = rows.potential(seeds).by_block.sum()
        if not total:
            break
        seeds = rows.oversample(seeds, _OVERSAMPLING * k / total, int(rng.integers(2**63)))
    nearest = rows.renewed()
    nearest.assign(seeds)
    weights = nearest.statistics().weights
    candidates = rows.on_host(seeds, weights / weights.max())
    starts = [partial(greedy_plus_plus, gammas=gammas, rng=rng)] * _TRIES
    best = best_of(candidates, starts, _POLISHING_ITERATIONS, 0).prototypes
    # Copies stand in for those that found no distinct row, and are re-seeded from the whole table.
    return best.take(np.arange(k) % len(best.gammas))._replace(gammas=gammas)


def huang(rows: Assigner, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Huang (1998): draw each category by its frequency, then take the nearest free row."""
    rows = at_hand(rows, len(gammas), rng)
    xp = rows.ops.xp
    k = len(gammas)
    weights = rows.weights()
    wanted = rows.prototypes_at(rows.draw(weights, rng.random(k)), gammas)
    for column, counts in enumerate(_frequencies(rows)[1]):
        wanted.modes[:, column] = rng.choice(len(counts), k, p=counts / counts.sum())
    chosen = []
    free = weights > 0
    for i in range(k):
        costs = rows.costs(wanted.take([i]))[0, :]
        nearest = xp.argmin(xp.where(free, costs, xp.full_like(costs, math.inf)))
        chosen.append(rows.prototypes_at(nearest, gammas[i : i + 1]))
        free = free & (rows.costs(chosen[-1])[0, :] > 0)
    return joined(chosen)


def cao(rows: Assigner, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Cao, Liang and Bai (2009): the densest row, then the greatest density times cost. No draws.

    A row's density is the summed frequency of its categories, or 1 if there are none.
    """
    rows = at_hand(rows, len(gammas), None)
    xp = rows.ops.xp
    (codes, frequencies) = _frequencies(rows)
    weights = rows.weights()
    density = np.zeros(len(codes)) if frequencies else np.ones(len(codes))
    for column, counts in enumerate(frequencies):
        density += counts[codes[:, column]]
    density = xp.astype(rows.ops.upload(density / density.max()), weights.dtype) * xp.sign(weights)
    chosen = [rows.prototypes_at(xp.argmax(density), gammas[:1])]
    least = None
    for i in range(1, len(gammas)):
        costs = rows.costs(chosen[-1])[0, :]
        least = costs if least is None else xp.minimum(least, costs)
        chosen.append(rows.prototypes_at(xp.argmax(density * least), gammas[i : i + 1]))
    return joined(chosen)


SEEDINGS: dict[str, Callable[..., Prototypes]] = {
    "k-means++": greedy_plus_plus,
    "random": random_rows,
    "huang": huang,
    "cao": cao,
}


def _counted(init: Prototypes, k: int) -> Prototypes:
    if len(init.means) != k:
        raise ValueError(f"init has {len(init.means)} rows, but n_clusters is {k}")
    return init


def _frequencies(rows: Assignment) -> tuple[np.ndarray, list[np.ndarray]]:
    """The codes on the host, and the weight of each level of each category."""
    codes, weights = rows.ops.download(rows.table.codes, rows.weights())
    return codes, [np.bincount(column, weights) for column in codes.T]
