"""Starting prototypes. Each is a row of the table, and rows of weight 0 play no part."""

import math
from collections.abc import Callable

import numpy as np

from gpuclust.ops.plan import trial_count
from gpuclust.ops.portable.partition import Assignment, Prototypes
from gpuclust.ops.records import Array, joined

Seeding = Callable[[Assignment, np.ndarray, np.random.Generator], Prototypes]


def random_rows(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Rows drawn by weight, without replacement. Equal ones are re-seeded when they stay empty."""
    (weights,) = rows.ops.download(rows.weights())
    usable = np.flatnonzero(weights)
    shares = weights[usable] / weights[usable].sum(dtype=np.float64)
    drawn = rng.choice(usable, min(len(gammas), len(usable)), replace=False, p=shares)
    return rows.prototypes_at(np.resize(drawn, len(gammas)), gammas)


def greedy_plus_plus(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """k-means++ (Arthur and Vassilvitskii, 2007), keeping the best of 2 + ln k draws each time."""
    k = len(gammas)
    first = rows.draw(rows.weights(), rng.random(1))
    return rows.spread_out(first, gammas, rng.random((k - 1, trial_count(k))))


def huang(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Huang (1998): draw each category by its frequency, then take the nearest free row."""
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


def cao(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Cao, Liang and Bai (2009): the densest row, then the greatest density times cost. No draws.

    A row's density is the summed frequency of its categories, or 1 if there are none.
    """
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


def reseed(rows: Assignment, prototypes: Prototypes, empty: np.ndarray) -> Prototypes:
    """Move each empty prototype to the row that costs most in the last assignment.

    Returns `prototypes` itself if none is empty, or if every row already costs nothing.
    """
    if not empty.any():
        return prototypes
    result = prototypes
    least = counted_costs(rows)
    for i in np.flatnonzero(empty):
        seed, cost = costliest(rows, least, prototypes.gammas[[i]])
        if cost == 0:
            break
        result = result.with_row(i, seed)
        least = rows.ops.xp.minimum(least, rows.costs(seed)[0, :])
    return result


def counted_costs(rows: Assignment) -> Array:
    """Of each row in the last assignment; 0 if it has no weight."""
    return rows.row_costs() * rows.ops.xp.sign(rows.weights())


def costliest(rows: Assignment, costs: Array, gamma: np.ndarray) -> tuple[Prototypes, float]:
    xp = rows.ops.xp
    row, cost = rows.ops.download(xp.argmax(costs), xp.max(costs))
    return rows.prototypes_at(np.atleast_1d(row), gamma), float(cost)


def _frequencies(rows: Assignment) -> tuple[np.ndarray, list[np.ndarray]]:
    """The codes on the host, and the weight of each level of each category."""
    codes, weights = rows.ops.download(rows.table.codes, rows.weights())
    return codes, [np.bincount(column, weights) for column in codes.T]
