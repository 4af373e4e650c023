"""From a spanning tree to its condensed tree, and from that to flat clusters.

This is the HDBSCAN* of Campello, Moulavi, Zimek and Sander (2015). A level is a distance, and its
inverse is their density lambda.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.fitted import require_shape
from gpuclust.data.labels import NOISE
from gpuclust.ops.sequential import ClusterTable, condense, join, linkage_matrix

_RECORD = np.dtype(
    [("parent", np.intp), ("child", np.intp), ("lambda_val", np.float64), ("child_size", np.intp)]
)


class CondensedTree(NamedTuple):
    clusters: ClusterTable
    homes: np.ndarray  # (n,) the cluster that each row falls out of
    levels: np.ndarray  # (n,) where it does

    def records(self) -> np.ndarray:
        """A record for each cluster but the root, which is number n, and then one for each row."""
        n = len(self.homes)
        clusters = self.clusters
        records = np.empty(len(clusters.parents) - 1 + n, _RECORD)
        records["parent"] = n + np.concatenate([clusters.parents[1:], self.homes])
        records["child"] = np.concatenate(
            [np.arange(n + 1, n + len(clusters.parents)), np.arange(n)]
        )
        with np.errstate(divide="ignore"):
            records["lambda_val"] = 1 / np.concatenate([clusters.births[1:], self.levels])
        records["child_size"] = np.concatenate([clusters.sizes[1:], np.ones(n, np.intp)])
        return records

    def floors(self) -> np.ndarray:
        """Each cluster's lowest level above 0, beside which all rows would look sparse."""
        lowest = self.clusters.births.copy()
        apart = self.levels > 0
        np.minimum.at(lowest, self.homes[apart], self.levels[apart])
        return np.where(self.clusters.deaths > 0, self.clusters.deaths, lowest)


class SelectionRule(NamedTuple):
    """How clusters are chosen."""

    min_size: int
    max_size: float
    method: str
    epsilon: float
    allows_root: bool


class FlatClusters(NamedTuple):
    labels: np.ndarray  # (n,)
    reaches: np.ndarray  # (k,) the highest level at which a row is in each cluster
    floors: np.ndarray  # (k,) the level at and under which a row belongs to it fully


def condensed_tree(edges: np.ndarray, min_size: int) -> CondensedTree:
    """From the sorted edges (n - 1, 3) of a spanning tree."""
    tree = linkage_matrix(*_ends(edges), edges[:, 2])
    return CondensedTree(*condense(tree, min(min_size, len(edges) + 1)))


def as_spanning_tree(value: Any, n: int) -> np.ndarray:
    """A model's `spanning_tree_`, which users may edit. The kernels check no bounds."""
    edges = np.asarray(value, np.float64)
    require_shape(edges, "spanning_tree_", (n - 1, 3))
    ends = edges[:, :2]
    is_sound = ((ends >= 0) & (ends < n) & (ends == np.floor(ends))).all()
    is_sound = is_sound and edges[0, 2] >= 0 and (edges[1:, 2] >= edges[:-1, 2]).all()
    if not (is_sound and join(np.arange(n, dtype=np.int32), *_ends(edges)).all()):
        raise ValueError(f"spanning_tree_ must connect the {n} rows by edges in ascending order")
    return edges


def flat_clusters(tree: CondensedTree, selection: SelectionRule) -> FlatClusters:
    clusters = tree.clusters
    chosen = _leaves(clusters) if selection.method == "leaf" else _most_stable(clusters, selection)
    chosen[0] &= selection.allows_root
    if selection.epsilon:
        chosen = _at_least_as_wide(clusters, _topmost(clusters, chosen), selection)
    owners = _topmost(clusters, chosen)[tree.homes]

    reaches = np.nextafter(clusters.births, 0)
    reaches[0] = min(selection.epsilon or clusters.deaths[0], reaches[0])
    owners[tree.levels > reaches[owners]] = NOISE
    labels, kept = by_first_row(owners)
    return FlatClusters(labels, reaches[kept], tree.floors()[kept])


def strengths(labels: np.ndarray, levels: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """A row's density as a share of its cluster's, and 0 for noise."""
    clustered = labels != NOISE
    shares = np.zeros(len(labels))
    shares[clustered] = _density_shares(levels[clustered], floors[labels[clustered]])
    return shares


def outlier_scores(tree: CondensedTree) -> np.ndarray:
    """GLOSH: 1 less a row's density as a share of the highest within the cluster that it leaves."""
    peaks = tree.floors().tolist()
    parents = tree.clusters.parents.tolist()
    for cluster in range(len(parents) - 1, 0, -1):
        peaks[parents[cluster]] = min(peaks[parents[cluster]], peaks[cluster])
    return 1 - _density_shares(tree.levels, np.array(peaks)[tree.homes])


def components_below(edges: np.ndarray, level: float, min_size: int) -> np.ndarray:
    """The labels of the groups that edges shorter than a level connect; small ones are noise."""
    roots = np.arange(len(edges) + 1, dtype=np.int32)
    join(roots, *_ends(edges[edges[:, 2] < level]))
    return by_first_row(np.where(np.bincount(roots)[roots] >= min_size, roots, NOISE))[0]


def by_first_row(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 0 in the order of each group's first row, and the group of each. Noise stays."""
    n = len(groups)
    firsts = np.full(groups.max(initial=0) + 2, n)  # the last is that of the noise
    np.minimum.at(firsts, groups, np.arange(n))
    present = np.flatnonzero(firsts[:-1] < n)
    present = present[np.argsort(firsts[present])]
    numbers = np.full(len(firsts), NOISE)
    numbers[present] = np.arange(len(present))
    return numbers[groups], present


def _ends(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return edges[:, 0].astype(np.int32), edges[:, 1].astype(np.int32)


def _density_shares(levels: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """A row that no known distance connects has no density."""
    shares = (levels < math.inf).astype(np.float64)
    return np.divide(floors, levels, out=shares, where=(levels > floors) & (levels < math.inf))


def _leaves(clusters: ClusterTable) -> np.ndarray:
    return np.bincount(clusters.parents[1:], minlength=len(clusters.parents)) == 0


def _most_stable(clusters: ClusterTable, selection: SelectionRule) -> np.ndarray:
    """Excess of mass: those that are as stable as the best choice among their descendants."""
    parents = clusters.parents.tolist()
    stabilities = clusters.stabilities.tolist()
    chosen = (clusters.sizes <= selection.max_size).tolist()
    below: list[list[float]] = [[] for _ in parents]
    for cluster in range(len(parents) - 1, -1, -1):
        descendants = math.fsum(below[cluster])  # which is the same in any order
        chosen[cluster] &= stabilities[cluster] >= descendants
        below[parents[cluster]].append(stabilities[cluster] if chosen[cluster] else descendants)
    return np.array(chosen)


def _topmost(clusters: ClusterTable, chosen: np.ndarray) -> np.ndarray:
    """For each cluster, the highest chosen one among itself and its ancestors, or NOISE."""
    owners = np.where(chosen, np.arange(len(chosen)), NOISE).tolist()
    for cluster, parent in enumerate(clusters.parents.tolist()):
        if owners[parent] != NOISE:
            owners[cluster] = owners[parent]
    return np.array(owners)


def _at_least_as_wide(
    clusters: ClusterTable, owners: np.ndarray, selection: SelectionRule
) -> np.ndarray:
    """Replace each owner that is born under epsilon with the first ancestor that is not."""
    chosen = (owners == np.arange(len(owners))).tolist()
    parents = clusters.parents.tolist()
    for cluster in np.flatnonzero(clusters.births < selection.epsilon)[::-1].tolist():
        if chosen[cluster] and (parents[cluster] or selection.allows_root):
            chosen[parents[cluster]] = True
    return np.array(chosen)
