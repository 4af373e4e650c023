"""Balanced sampling by the cube method (Deville and Tille, 2004; Chauvet and Tille, 2006)."""

from itertools import combinations
from typing import Any

import numpy as np

from gpuclust.data.arguments import as_generator
from gpuclust.ops.records import Array
from gpuclust.ops.sequential import Variables, Walk, block_size, fly, pivotal_sample
from gpuclust.ops.transfer import to_kind_of
from gpuclust.sampling.indicators import Indicators, for_balancing
from gpuclust.sampling.population import LEVEL_HEIGHT, Population, as_population
from gpuclust.sampling.probabilities import as_probabilities

_MOST_FOR_BEST = 18  # variables; two more units than that can be left, so 2^20 samples


def cube_sample(
    X: Any,
    probabilities: Any,
    *,
    categorical: Any = None,
    landing: str = "drop",
    random_state: Any = None,
) -> Array:
    """Draw rows with given probabilities, so that weights of 1 / probability reproduce X's totals.

    The flight runs on the CPU, wherever X is.

    Parameters
    ----------
    X : array or data frame of shape (rows, columns)
        The balancing columns, the most important first. The number of rows is balanced too. A
        missing number counts as its column's mean, and a missing category as a level. At most 256
        variables are balanced: numeric columns, then the levels expected most often.
    probabilities : array of shape (rows,)
        From 0 to 1, with a whole number n as their sum; see `inclusion_probabilities`.
    categorical : names, positions, mask or "all", optional
        Columns whose levels are to be counted, besides a frame's text, category and boolean ones.
    landing : {"drop", "best"}
        How to decide the last few rows. "drop" gives up variables one by one, and keeps the
        probabilities exactly. "best" tries every way and takes the best balanced, which alters
        the probabilities a little; it takes at most 18 variables.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    array of shape (n,), of X's kind
        Row numbers, ascending.

    Examples
    --------
    >>> X = np.arange(1000.0)[:, None]
    >>> rows = cube_sample(X, np.full(1000, 0.1), random_state=0)
    >>> len(rows), bool(abs(X[rows].mean() - X.mean()) < 10)
    (100, True)
    """
    check_landing(landing)
    rng = as_generator(random_state)
    population = as_population(X, categorical)
    rows = draw_balanced(population, as_probabilities(probabilities, len(population)), landing, rng)
    return to_kind_of(X, rows)


def check_landing(landing: Any) -> None:
    if not isinstance(landing, str) or landing not in ("drop", "best"):
        raise ValueError(f'landing must be "drop" or "best", not {landing!r}')


def draw_balanced(
    population: Population, probabilities: np.ndarray, landing: str, rng: np.random.Generator
) -> np.ndarray:
    indicators = for_balancing(population, population.level_totals(probabilities))
    return fly_and_land(indicators, probabilities, probabilities.copy(), landing, rng)


def fly_and_land(
    indicators: Indicators,
    probabilities: np.ndarray,
    state: np.ndarray,
    landing: str,
    rng: np.random.Generator,
) -> np.ndarray:
    """The chosen rows, from any `state` of the walk, which is overwritten."""
    if landing == "best" and indicators.width > _MOST_FOR_BEST:
        raise ValueError(
            f'landing="best" would compare up to 2^{indicators.width + 2} samples: it takes at '
            f"most {_MOST_FOR_BEST} numeric columns and levels, not {indicators.width}; "
            'use landing="drop"'
        )
    walk = flight(indicators, probabilities, state, rng, land=landing == "drop")
    if landing == "best":
        state[_best_completion(walk, indicators, probabilities)] = 1
    else:
        state[walk.units[pivotal_sample(walk.state, rng)]] = 1  # whatever rounding has left
    return np.flatnonzero(state == 1)


def flight(
    indicators: Indicators,
    probabilities: np.ndarray,
    state: np.ndarray,
    rng: np.random.Generator,
    land: bool,
) -> Walk:
    """Fly in blocks and pool their leftovers until one block remains. Returns its leftovers.

    `state` becomes 1 for the chosen units, and 0 for all others.
    """
    variables = Variables(indicators.width, indicators.sparse)
    units = np.flatnonzero((state > 0) & (state < 1))
    rng.shuffle(units)
    walk = Walk(units, state[units])
    np.floor(state, out=state)
    while count := len(walk.units):
        last = count <= block_size(variables)
        fly(walk, variables, probabilities, rng, land=last and land)
        state[walk.units[walk.state == 1]] = 1
        undecided = (walk.state > 0) & (walk.state < 1)
        walk = Walk(walk.units[undecided], walk.state[undecided])
        if last or len(walk.units) == count:
            break
    return walk


def _best_completion(walk: Walk, indicators: Indicators, probabilities: np.ndarray) -> np.ndarray:
    """Of the subsets that complete the sample, the one with the least squared error in totals."""
    count = len(walk.units)
    subsets = np.array(list(combinations(range(count), round(walk.state.sum()))), np.int8)
    variables = np.column_stack([np.ones(count), indicators.dense(walk.units, LEVEL_HEIGHT)])
    costs = np.zeros(len(subsets))
    for weighted in variables.T / probabilities[walk.units]:
        costs += (weighted[subsets].sum(axis=1) - (weighted * walk.state).sum()) ** 2
    return walk.units[subsets[np.argmin(costs)]]
