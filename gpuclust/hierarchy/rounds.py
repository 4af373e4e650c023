"""Agglomeration: many mutual nearest pairs a round, then the closest pair one at a time."""

from collections.abc import Callable

import numpy as np

from gpuclust.hierarchy.clusters import Clusters
from gpuclust.ops.records import GONE, Merges, Method, Neighbours, Queue, joined
from gpuclust.progress import Advance

# Rounds go on while they have credit, counted in searched rows. A chain merges one pair a round,
# and a star searches every row again in each; both run out. As only merges earn credit, all
# rounds together search O(n) rows.
_CREDIT_PER_MERGE = 64
_COST_PER_ROUND = 512
_MOST_CREDIT_PER_CLUSTER = 2
_FEWEST_FOR_A_ROUND = 256
_FEWEST_SEARCHES = 64
_FEWEST_FOR_A_SHORTCUT = 4096  # fewer would not repay loading its kernel
_LEAST_SHARE = 1 / 32  # of the clusters, that a round merges away unless it has stalled


def agglomerate(
    clusters: Clusters,
    n: int,
    method: Method,
    advance: Advance,
    until: int = 1,
    rounds_until: int = 1,
    shortcut: Callable[[np.ndarray, Advance], Merges] | None = None,
) -> Merges:
    """The merges that leave at most `until` clusters, or `rounds_until` if rounds get so far.

    Children come before parents, and all are in order if the method is not reducible. If the
    rounds stall early, a `shortcut` merges all the live clusters.
    """
    live = np.arange(n, dtype=np.int32)
    found = clusters.nearest(live)  # by slot
    done = [Merges.empty(0, found.values.dtype)]
    credit = _MOST_CREDIT_PER_CLUSTER * n if clusters.searches_apart else 0  # a sweep is dear
    while method.reducible and len(live) >= _FEWEST_FOR_A_ROUND:
        merges = mutual_pairs(found, live)
        has_stalled = len(merges.keep) < _LEAST_SHARE * len(live)
        if shortcut and has_stalled and len(live) >= _FEWEST_FOR_A_SHORTCUT:
            return joined([*done, shortcut(live, advance)])
        survivors = np.delete(live, np.searchsorted(live, merges.drop))
        merged = np.zeros(n, bool)
        merged[merges.keep] = merged[merges.drop] = True
        # No union is nearer than its parts. So a row whose neighbour did not merge keeps it, and
        # the others keep a lower bound. One that is put off counts as its own neighbour.
        partners = found.indices[survivors]
        lost = merged[partners] | (partners == survivors)
        stale = survivors[lost]
        if clusters.searches_apart:
            stale = _likely_to_merge(stale, merges.keep, partners[~lost], found.values)

        cost = _COST_PER_ROUND + int(clusters.cost(merges, stale, live))
        credit += _CREDIT_PER_MERGE * len(merges.keep) - cost
        credit = min(credit, _MOST_CREDIT_PER_CLUSTER * len(live))
        if credit < 0 or not len(stale):  # rounding can leave a cycle of near ties, and no pair
            break
        found.indices[survivors[lost]] = survivors[lost]
        live = survivors
        done.append(merges)
        advance(len(merges.keep))
        if len(live) <= rounds_until:
            return joined(done)
        found.indices[stale], found.values[stale] = clusters.merge(merges, stale, live)
    return joined(done + _one_at_a_time(clusters, live, found, until, advance))


def mutual_pairs(found: Neighbours, live: np.ndarray) -> Merges:
    """The pairs that are each other's nearest. A reducible linkage merges each sooner or later."""
    partners = found.indices[live]
    keep = live[(found.indices[partners] == live) & (live > partners)]
    return Merges(keep, found.indices[keep], found.values[keep])


def _likely_to_merge(
    lost: np.ndarray, unions: np.ndarray, wanted: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Of the rows that lack a neighbour, those likely to be in the next pairs.

    They are the unions, the rows that others have as their neighbour, and some with low bounds.
    With many columns, most of the rest would lose a new neighbour again before they merge.
    """
    chosen = np.zeros(len(bounds), bool)
    chosen[unions] = chosen[wanted] = True
    others = lost[~chosen[lost]]
    count = max(len(unions), _FEWEST_SEARCHES)
    if count >= len(others):
        return lost
    chosen[others[bounds[others] <= np.partition(bounds[others], count)[count]]] = True
    return lost[chosen[lost]]


def _one_at_a_time(
    clusters: Clusters, live: np.ndarray, found: Neighbours, until: int, advance: Advance
) -> list[Merges]:
    """Merge the closest pair until `until` clusters are left, closing the gaps between batches."""
    neighbours = np.searchsorted(live, found.indices[live]).astype(np.int32)
    queue = Queue(live, np.zeros_like(live), neighbours, found.values[live], 0)
    done = []
    while len(queue.live) > until:
        count = min(len(queue.live) - until, 512)  # few enough for Ctrl-C to be prompt
        done.append(clusters.merge_closest(queue, count))
        advance(count)

        alive = queue.ages != GONE
        positions = np.cumsum(alive, dtype=np.int32) - 1
        neighbours = np.where(alive[queue.neighbours], positions[queue.neighbours], positions)
        queue = Queue(
            queue.live[alive],
            queue.ages[alive],
            neighbours[alive],
            queue.bounds[alive],
            queue.clock + count,
        )
    return done
