"""DBSCAN and HDBSCAN* from their definitions, on a full matrix of float64 distances."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from tests.hard_inputs import blobs


def in_noise(n, d=2, seed=0):
    """Four blobs, and a tenth of the rows uniform among them."""
    X = blobs(n, d, seed)
    X[::10] = np.random.default_rng(seed).uniform(X.min(axis=0), X.max(axis=0), X[::10].shape)
    return X


def numbered(labels):
    """In the order of each cluster's first row, so that equal partitions are equal arrays."""
    numbers = {-1: -1}
    return np.array([numbers.setdefault(own, len(numbers) - 1) for own in np.asarray(labels)])


def reachabilities(distances, min_samples, alpha=1):
    """The core distances, and the mutual reachability of each pair."""
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    return cores, np.maximum(distances / alpha, np.maximum(cores[:, None], cores))


def tree_lengths(lengths):
    """The sorted lengths, which all minimum spanning trees share, by Prim's algorithm."""
    outside = np.arange(1, len(lengths))
    nearest = lengths[0, 1:]
    taken = []
    while len(outside):
        best = nearest.argmin()
        taken.append(nearest[best])
        nearest = np.delete(np.minimum(nearest, lengths[outside[best], outside]), best)
        outside = np.delete(outside, best)
    return np.sort(taken)


def hdbscan(lengths, min_size):
    """Labels by excess of mass. At each level, all edges of that length are cut at once."""
    levels = np.unique(tree_lengths(lengths))[::-1]

    def best_within(rows, birth):
        """The stability of the best clusters among these rows, and those clusters."""
        members = rows
        stability = 0
        for level in levels[levels < birth]:
            parts = connected_components(lengths[np.ix_(rows, rows)] < level)[1]
            large = [rows[parts == part] for part in np.flatnonzero(np.bincount(parts) >= min_size)]
            leaving = len(rows) - len(large[0]) if len(large) == 1 else len(rows)
            stability += leaving * (1 / level - 1 / birth) if level else np.inf
            if len(large) != 1:
                break
            (rows,) = large
        below = [best_within(part, level) for part in large]
        total = sum(own for own, _ in below)
        if birth < np.inf and stability >= total:
            return stability, [members]
        return total, [cluster for _, clusters in below for cluster in clusters]

    labels = np.full(len(lengths), -1)
    for label, rows in enumerate(best_within(np.arange(len(lengths)), np.inf)[1]):
        labels[rows] = label
    return numbered(labels)


def assert_is_dbscan(labels, cores, distances, eps, min_samples, weights=None):
    """A border row may have the label of any of its nearest core rows."""
    weights = np.ones(len(labels)) if weights is None else weights
    near = distances <= eps
    np.testing.assert_array_equal(cores, np.flatnonzero(near @ weights >= min_samples))
    cores = cores[weights[cores] != 0]
    components = connected_components(near[np.ix_(cores, cores)])[1]
    np.testing.assert_array_equal(labels[cores], numbered(components))
    to_cores = distances[:, cores]
    least = to_cores.min(axis=1, keepdims=True)
    np.testing.assert_array_equal(labels >= 0, least[:, 0] <= eps)
    is_nearest = (to_cores <= least * (1 + 1e-6)) & (labels[:, None] == labels[cores])
    np.testing.assert_array_equal(is_nearest.any(axis=1), labels >= 0)
