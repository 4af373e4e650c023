"""Linkages from their definitions, in float64, with no Lance-Williams formula and no shortcuts."""

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import cdist

METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]


def assert_same_tree(tree, expected, rtol=1e-9):
    assert tree.dtype == np.float64
    np.testing.assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(tree[:, 2], expected[:, 2], rtol=rtol)


def assert_each_merge_is_a_minimum(tree, X, method, metric="euclidean", rtol=1e-9):
    """Replay the tree: each merge joins a closest pair, at their distance."""
    X, n = np.asarray(X, np.float64), len(X)
    assert is_valid_linkage(tree)
    apart = _distances_while_both_exist(tree, X, method, metric)
    slack = 1e-12 * np.ptp(X, axis=0).max() if rtol <= 1e-9 else 0
    nearest = apart[:, :n].argmin(axis=1)
    exists = np.arange(len(apart)) < n
    least = np.where(exists, apart[np.arange(len(apart)), nearest], np.inf)

    for step, (a, b, height, _) in enumerate(tree):
        a, b = int(a), int(b)
        assert abs(apart[a, b] - height) <= rtol * height + slack, f"height of merge {step}"
        assert apart[a, b] <= least.min() * (1 + rtol) + slack, f"merge {step} is no minimum"
        exists[[a, b, n + step]] = False, False, True
        least[[a, b]] = np.inf
        stale = np.union1d(np.flatnonzero(exists & ~exists[nearest]), n + step)
        rows = np.where(exists, apart[stale], np.inf)
        nearest[stale], least[stale] = rows.argmin(axis=1), rows.min(axis=1)


def _distances_while_both_exist(tree, X, method, metric):
    """Between all 2 n - 1 clusters, and infinite for two that never exist together."""
    n = len(X)
    between_points = cdist(X, X, metric)
    apart = np.full((2 * n - 1, 2 * n - 1), np.inf)
    apart[:n, :n] = between_points + np.diag(np.full(n, np.inf))
    owners = np.arange(n)
    shares = np.ones(n)  # of each point in its cluster
    for union, (a, b, _, size) in enumerate(tree, n):
        inside = (owners == a) | (owners == b)
        assert size == inside.sum()
        owners[inside] = union
        shares[inside] = shares[inside] / 2 if method in ("weighted", "median") else 1 / size
        others = np.unique(owners[~inside])
        distances = _distances(inside, owners, shares, X, between_points, method)[others]
        apart[union, others] = apart[others, union] = distances
    return apart


def _distances(inside, owners, shares, X, between_points, method):
    """From the cluster of the points `inside` to each cluster, by its number."""
    if method in ("single", "complete"):
        fold, start = (np.minimum, np.inf) if method == "single" else (np.maximum, 0.0)
        found = np.full(owners.max() + 1, start)
        fold.at(found, owners, fold.reduce(between_points[inside]))
        return found
    if method in ("average", "weighted"):
        return np.bincount(owners, shares * (shares[inside] @ between_points[inside]))
    local = X - X[np.argmax(inside)]
    centres = np.column_stack([np.bincount(owners, shares * column) for column in local.T])
    gaps = np.linalg.norm(centres - centres[-1], axis=1)
    sizes, size = np.bincount(owners), inside.sum()
    return gaps * np.sqrt(2 * sizes * size / (sizes + size)) if method == "ward" else gaps
