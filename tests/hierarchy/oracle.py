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
    between_points = cdist(X, X, metric)
    shares = {i: np.eye(1, n, i)[0] for i in range(n)}  # of each point in each cluster
    apart = np.full((2 * n - 1, 2 * n - 1), np.inf)
    apart[:n, :n] = between_points + np.diag(np.full(n, np.inf))
    slack = 1e-12 * np.ptp(X, axis=0).max() if rtol <= 1e-9 else 0

    for step, (a, b, height, size) in enumerate(tree):
        a, b = int(a), int(b)
        assert abs(apart[a, b] - height) <= rtol * height + slack, f"height of merge {step}"
        assert apart[a, b] <= apart.min() * (1 + rtol) + slack, f"merge {step} is no minimum"
        union = shares.pop(a) + shares.pop(b)
        assert size == np.count_nonzero(union)
        union = union / 2 if method in ("weighted", "median") else (union > 0) / size
        apart[[a, b], :] = apart[:, [a, b]] = np.inf
        if shares:
            others = np.array(list(shares.values()))
            distances = _distances(union, others, X, between_points, method)
            apart[n + step, list(shares)] = apart[list(shares), n + step] = distances
        shares[n + step] = union


def _distances(cluster, others, X, between_points, method):
    inside, members = cluster > 0, others > 0
    if method == "single":
        return np.where(members, between_points[inside].min(axis=0), np.inf).min(axis=1)
    if method == "complete":
        return np.where(members, between_points[inside].max(axis=0), 0).max(axis=1)
    if method in ("average", "weighted"):
        return others @ (cluster @ between_points)
    local = X - X[np.argmax(inside)]
    gaps = np.linalg.norm(others @ local - cluster @ local, axis=1)
    sizes, size = members.sum(axis=1), inside.sum()
    return gaps * np.sqrt(2 * sizes * size / (sizes + size)) if method == "ward" else gaps
