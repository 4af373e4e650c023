"""Small groups of rows, each around a prototype, of which all clusters are made."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.distances.lazy import LazyRows, squared_points
from gpuclust.embedding.communities import louvain, without_gaps
from gpuclust.ops.plan import spans
from gpuclust.ops.records import Neighbours, joined

_ROWS_PER_RESOLUTION = 100  # which gives communities of about 20 rows
_LEAST_RESOLUTION = 16
_MOST_RESOLUTION = 128
_MOST_PROTOTYPES = 2048  # unless the clusters that are asked for need more
_PROTOTYPES_PER_CLUSTER = 3
_RIVALS = 4  # the nearest prototypes, among which a row's membership is shared
_SHARPNESS = 4  # of memberships: the power of the ratio of squared distances
_SUMMED_CELLS = 1 << 18


class Microclusters(NamedTuple):
    """Each holds the rows that are nearest to its prototype, and at least one."""

    prototypes: np.ndarray  # (m, d)
    near: Neighbours  # (n, rivals) of each row, with squared distances
    sizes: np.ndarray  # (m,)
    means: np.ndarray  # (m, d)
    spreads: np.ndarray  # (m,) the mean squared distance of the rows from their mean

    @property
    def labels(self) -> np.ndarray:
        return self.near.indices[:, 0]


def most_prototypes(n: int, k: int) -> int:
    return min(n, max(_MOST_PROTOTYPES, _PROTOTYPES_PER_CLUSTER * k))


def find_microclusters(
    rows: LazyRows, graph: csr_array, k: int, spherical: bool, rng: np.random.Generator
) -> Microclusters:
    """At least k, if so many rows can be told apart."""
    n = len(rows)
    resolution = float(np.clip(n / _ROWS_PER_RESOLUTION, _LEAST_RESOLUTION, _MOST_RESOLUTION))
    resolution = max(resolution, k)
    while True:
        communities = louvain(graph, resolution, rng)
        sizes = np.bincount(communities)
        # Near copies form many islands. The largest get prototypes, and the others join them.
        kept = np.argsort(np.argsort(-sizes, kind="stable")) < most_prototypes(n, k)
        found, _ = microclusters_around(kept_means(rows, communities, kept), rows, spherical)
        if len(found.sizes) >= k or len(sizes) == n:
            return found
        resolution *= 2


def kept_means(rows: LazyRows, groups: np.ndarray, kept: np.ndarray) -> np.ndarray:
    members = np.flatnonzero(kept[groups])
    return group_means(rows.take(members), without_gaps(groups[members]))


def microclusters_around(
    centres: np.ndarray, rows: LazyRows, spherical: bool
) -> tuple[Microclusters, np.ndarray]:
    """With a mask of the centres that have rows, which alone become prototypes."""
    prototypes = unit_rows(centres) if spherical else centres
    near = nearest_prototypes(rows, prototypes)
    used = np.bincount(near.indices[:, 0], minlength=len(prototypes)) > 0
    if not used.all():
        prototypes = prototypes[used]
        near = _among_the_used(near, used, rows, prototypes)
    labels = near.indices[:, 0]
    sizes = np.bincount(labels)
    means = group_means(rows, labels)
    shifts = np.square(means - prototypes, dtype=np.float64).sum(axis=1)
    spreads = np.bincount(labels, near.values[:, 0]) / sizes - shifts
    return Microclusters(prototypes, near, sizes, means, spreads.clip(min=0)), used


def _among_the_used(
    near: Neighbours, used: np.ndarray, rows: LazyRows, prototypes: np.ndarray
) -> Neighbours:
    """Only the rows that list an unused prototype search again."""
    count = min(_RIVALS, len(prototypes))
    numbers = np.cumsum(used, dtype=np.int32) - 1
    renewed = Neighbours(numbers[near.indices[:, :count]], near.values[:, :count])
    stale = np.flatnonzero(~used[near.indices].all(axis=1))
    if len(stale):
        renewed.indices[stale], renewed.values[stale] = nearest_prototypes(
            rows.take(stale), prototypes
        )
    return renewed


def unit_rows(values: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    return values / np.where(lengths > 0, lengths, 1)


def group_means(rows: LazyRows, labels: np.ndarray) -> np.ndarray:
    """The labels have no gaps."""
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    means = np.zeros((len(sizes), rows.width))
    for span in spans(len(order), _SUMMED_CELLS // rows.width):
        own = labels[order[span]].astype(np.intp)
        groups = slice(own[0], own[-1] + 1)
        part = rows.ops.scoring().scatter(rows.floats(order[span]), own - own[0], 1.0)
        means[groups] += (part.sizes / sizes[groups])[:, None] * (part.anchors + part.offsets)
    return means.astype(rows.divisors.dtype)


def nearest_prototypes(rows: LazyRows, prototypes: np.ndarray) -> Neighbours:
    """A few for each row, with their squared distances."""
    ops = rows.ops
    stored = squared_points(ops.upload(prototypes.astype(rows.divisors.dtype)), ops)
    count = min(_RIVALS, len(prototypes))
    search = ops.search()
    parts = spans(len(rows), ops.block_cells // (2 * rows.width))
    return joined(
        [search.between(rows.points(span), stored, count, lambda steps: None) for span in parts]
    )


def memberships(near: Neighbours, clusters: np.ndarray) -> np.ndarray:
    """How firmly each row is in the cluster of its nearest prototype rather than in the next.

    `clusters` has one for each prototype. A row is at 1 if all its near prototypes are in its own
    cluster, and at 0.5 on the border with another.
    """
    owners = clusters[near.indices]
    rival = np.where(owners == owners[:, :1], np.inf, near.values).min(axis=1)
    return 1 / (1 + odds(near.values[:, 0], rival))


def odds(own: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """From 0 to 1, that rows belong to a rival prototype, by their squared distances to both."""
    return np.divide(own, rival, out=np.ones(len(rival)), where=rival > 0) ** _SHARPNESS
