"""The order in which micro-clusters merge, and the clusters after some of the merges."""

import numpy as np
from scipy.sparse import csr_array

from gpuclust.distances.lazy import squared_distances
from gpuclust.embedding.microclusters import Microclusters, odds
from gpuclust.ops.portable import Ops
from gpuclust.ops.sequential import Groups, greedy_merges

# Each row also links its micro-cluster to the next nearest, which see farther than its neighbours.
_RIVAL_WEIGHT = 1.0  # where they are as near as its own
_RIVALS = 2
_LEAST_LINK = 0.01  # between any two halves of the graph, so that islands merge by Ward's rule
_LAST = 2.0**-400  # a factor that outweighs any ratio of costs and densities


def merge_order(
    micro: Microclusters, links: csr_array, ops: Ops, clusters: np.ndarray | None = None
) -> np.ndarray:
    """First those that are densely linked, and that add little to the sum of squares.

    Each merge is the micro-cluster that stands for the union, and the one that ceases to stand.
    If the micro-clusters have `clusters`, those are completed before any two of them merge.
    """
    densities = links.toarray().astype(np.float64)
    for rivals, squares in zip(*(field.T[1 : 1 + _RIVALS] for field in micro.near), strict=True):
        weights = _RIVAL_WEIGHT * odds(micro.near.values[:, 0], squares)
        np.add.at(densities, (micro.labels, rivals), weights)
        np.add.at(densities, (rivals, micro.labels), weights)
    volumes = np.maximum(densities.sum(axis=1), 1)
    densities /= volumes
    densities /= volumes[:, None]
    densities += _LEAST_LINK / volumes.sum() ** 2
    if clusters is not None:
        np.multiply(densities, _LAST, out=densities, where=clusters[:, None] != clusters)
    sizes = micro.sizes.astype(np.float64)
    costs = 1 / sizes[:, None] + 1 / sizes
    np.divide(squared_distances(micro.means, micro.means, ops), costs, out=costs)
    return greedy_merges(Groups(densities, costs, volumes, sizes))


def clusters_at(merges: np.ndarray, k: int, sizes: np.ndarray) -> np.ndarray:
    """The cluster of each micro-cluster when k are left. The one with most rows is 0."""
    roots = np.arange(len(sizes))
    for keep, drop in merges[: len(sizes) - k][::-1].tolist():
        roots[drop] = roots[keep]
    by_size = np.argsort(-np.bincount(roots, sizes), kind="stable")
    return np.argsort(by_size).astype(np.int32)[roots]
