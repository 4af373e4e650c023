"""Starting prototypes. Each is a row of the table, and rows of weight 0 play no part."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse

from gpuclust.ops.partition.contract import Assignment, Prototypes
from gpuclust.ops.records import Array

Seeding = Callable[[Assignment, np.ndarray, np.random.Generator], Prototypes]


def random_rows(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Rows drawn by weight, without replacement. Equal ones are re-seeded when they stay empty."""
    (weights,) = rows.ops.download(_weights(rows))
    usable = np.flatnonzero(weights)
    shares = weights[usable] / weights[usable].sum(dtype=np.float64)
    drawn = rng.choice(usable, min(len(gammas), len(usable)), replace=False, p=shares)
    return as_prototypes(rows, np.resize(drawn, len(gammas)), gammas)


def greedy_plus_plus(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """k-means++ (Arthur and Vassilvitskii, 2007), keeping the best of 2 + ln k draws each time."""
    xp, trials = rows.ops.xp, 2 + int(math.log(len(gammas)))
    chosen = [as_prototypes(rows, _draw(rows, _weights(rows), rng.random(1)), gammas[:1])]
    least = rows.costs(chosen[0])[0, :]
    for gamma in gammas[1:]:
        drawn = _draw(rows, rows.weighted(least), rng.random(trials))
        candidates = as_prototypes(rows, drawn, np.full(trials, gamma))
        costs = xp.minimum(rows.costs(candidates), least)
        (totals,) = rows.ops.download(xp.sum(rows.weighted(costs), axis=1, dtype=xp.float64))
        best = int(np.argmin(totals))
        chosen.append(candidates.take([best]))
        least = xp.asarray(costs[best, :], copy=True)
    return joined(chosen)


def huang(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Huang (1998): draw each category by its frequency, then take the nearest free row."""
    xp, k, weights = rows.ops.xp, len(gammas), _weights(rows)
    wanted = as_prototypes(rows, _draw(rows, weights, rng.random(k)), gammas)
    for column, counts in enumerate(_frequencies(rows)[1]):
        wanted.modes[:, column] = rng.choice(len(counts), k, p=counts / counts.sum())
    chosen, free = [], weights > 0
    for i in range(k):
        costs = rows.costs(wanted.take([i]))[0, :]
        nearest = xp.argmin(xp.where(free, costs, xp.full_like(costs, math.inf)))
        chosen.append(as_prototypes(rows, nearest, gammas[i : i + 1]))
        free = free & (rows.costs(chosen[-1])[0, :] > 0)
    return joined(chosen)


def cao(rows: Assignment, gammas: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Cao, Liang and Bai (2009): the densest row, then the greatest density times cost. No draws.

    A row's density is the summed frequency of its categories, or 1 if there are none.
    """
    xp, (codes, frequencies), weights = rows.ops.xp, _frequencies(rows), _weights(rows)
    density = np.zeros(len(codes)) if frequencies else np.ones(len(codes))
    for column, counts in enumerate(frequencies):
        density += counts[codes[:, column]]
    density = xp.astype(rows.ops.upload(density / density.max()), weights.dtype) * xp.sign(weights)
    chosen, least = [as_prototypes(rows, xp.argmax(density), gammas[:1])], None
    for i in range(1, len(gammas)):
        costs = rows.costs(chosen[-1])[0, :]
        least = costs if least is None else xp.minimum(least, costs)
        chosen.append(as_prototypes(rows, xp.argmax(density * least), gammas[i : i + 1]))
    return joined(chosen)


def reseed(rows: Assignment, prototypes: Prototypes, empty: np.ndarray) -> Prototypes:
    """Move each empty prototype to the row that costs most in the last assignment.

    Returns `prototypes` itself if none is empty, or if every row already costs nothing.
    """
    if not empty.any():
        return prototypes
    result, least = prototypes, counted_costs(rows)
    for i in np.flatnonzero(empty):
        seed, cost = costliest(rows, least, prototypes.gammas[[i]])
        if cost == 0:
            break
        result = result.with_row(i, seed)
        least = rows.ops.xp.minimum(least, rows.costs(seed)[0, :])
    return result


def counted_costs(rows: Assignment) -> Array:
    """Of each row in the last assignment; 0 if it has no weight."""
    return rows.row_costs() * rows.ops.xp.sign(_weights(rows))


def costliest(rows: Assignment, costs: Array, gamma: np.ndarray) -> tuple[Prototypes, float]:
    xp = rows.ops.xp
    row, cost = rows.ops.download(xp.argmax(costs), xp.max(costs))
    return as_prototypes(rows, np.atleast_1d(row), gamma), float(cost)


def _weights(rows: Assignment) -> Array:
    return rows.weighted(rows.ops.full(len(rows.table), 1, rows.table.numbers))


def _draw(rows: Assignment, sizes: Array, uniforms: np.ndarray) -> Array:
    """Rows in proportion to `sizes`, or the first if all are 0."""
    xp = rows.ops.xp
    running = xp.cumulative_sum(sizes, dtype=xp.float64)
    return xp.searchsorted(running, rows.ops.upload(1 - uniforms) * running[-1])


def _frequencies(rows: Assignment) -> tuple[np.ndarray, list[np.ndarray]]:
    """The codes on the host, and the weight of each level of each category."""
    codes, weights = rows.ops.download(rows.table.codes, _weights(rows))
    return codes, [np.bincount(column, weights) for column in codes.T]


def as_prototypes(rows: Assignment, which: Array, gammas: np.ndarray) -> Prototypes:
    """Rows as prototypes. A missing number becomes its column's mean."""
    ops, fill = rows.ops, rows.table.fill
    taken = rows.table.take(ops.xp.reshape(ops.upload(which), (-1,)), ops)
    numbers = taken.numbers.toarray() if scipy.sparse.issparse(taken.numbers) else taken.numbers
    means, modes = ops.download(numbers, taken.codes)
    if fill is not None:
        means = np.where(np.isnan(means), fill, means).astype(means.dtype)
    return Prototypes(means, modes, gammas)


def joined(parts: Sequence[Prototypes]) -> Prototypes:
    return Prototypes(*(np.concatenate(field) for field in zip(*parts, strict=True)))
