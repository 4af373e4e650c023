"""First medoids. Each start gives k distinct row numbers, although the rows may be equal."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpuclust.medoids.fasterpam import swap_changes
from gpuclust.ops.portable.medoids import NearestMedoids, SwapSearch

Seeding: TypeAlias = Callable[[SwapSearch, int, np.ndarray, np.random.Generator], np.ndarray]


def at_random(
    search: SwapSearch, k: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """In proportion to the weights, without replacement."""
    return np.argsort(-weights / rng.exponential(size=search.n), kind="stable")[:k]


def spread_out(
    search: SwapSearch, k: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """k-means++ for sums of distances: draw each in proportion to what it costs so far."""
    chosen = np.empty(k, np.int64)
    nearest = np.full(search.n, np.inf)
    odds = weights
    for i in range(k):
        if not odds.any():  # every row has an equal among the medoids
            chosen[i:] = np.delete(np.arange(search.n), chosen[:i])[: k - i]
            break
        chosen[i] = rng.choice(search.n, p=odds / odds.sum())
        nearest = np.minimum(nearest, search.distances(chosen[i : i + 1])[0])
        nearest[chosen[i]] = 0  # a given diagonal may hold rounding errors
        odds = weights * np.maximum(nearest, 0)
    return chosen


def build(search: SwapSearch, k: int, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """PAM's greedy start: add the row that lowers the cost most, k times."""
    chosen = np.empty(k, np.int64)
    labels = np.zeros(search.n, np.int32)
    # The first swap search has nothing to gain and loses each distance in full. After that, a
    # second medoid as near as the first means that nothing is lost.
    nearest = np.zeros(search.n)
    second = np.full(search.n, np.inf)
    for i in range(k):
        changes = swap_changes(search, NearestMedoids(1, labels, nearest, second, weights))
        changes[chosen[:i]] = np.inf
        chosen[i] = np.argmin(changes)
        nearest = second = np.minimum(second, search.distances(chosen[i : i + 1])[0])
    return chosen


def most_central(
    search: SwapSearch, k: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The rows that would each serve all others best alone, as in the first step of `build`."""
    n = search.n
    no_medoid = NearestMedoids(1, np.zeros(n, np.int32), np.zeros(n), np.full(n, np.inf), weights)
    return np.argsort(swap_changes(search, no_medoid), kind="stable")[:k]


def first_rows(
    search: SwapSearch, k: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    return np.arange(k)


RANDOM_SEEDINGS: dict[str, Seeding] = {"k-medoids++": spread_out, "random": at_random}
SEEDINGS = RANDOM_SEEDINGS | {"build": build, "heuristic": most_central, "first": first_rows}
