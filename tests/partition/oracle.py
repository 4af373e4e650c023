"""Lloyd's algorithm as the textbook has it, in float64."""

import numpy as np


def costs(numbers, codes, means, modes, gamma=0.0, scales=1.0):
    """Eq. 6 for each row and prototype. A missing number costs nothing."""
    gaps = numbers.astype("f8")[:, None] - means.astype("f8")
    return np.nansum(scales * gaps**2, axis=2) + gamma * (codes[:, None] != modes).sum(axis=2)


def lloyd(numbers, codes, start, *, weights=None, gamma=0.0, scales=1.0, max_iter=300):
    """From the rows `start`: labels, means, modes and cost. No cluster may run empty."""
    means, modes, labels = numbers[start].astype("f8"), codes[start], None
    weights = np.ones(len(numbers)) if weights is None else weights
    for iteration in range(max_iter + 1):
        table = costs(numbers, codes, means, modes, gamma, scales)
        before, labels = labels, table.argmin(axis=1)
        if iteration == max_iter or np.array_equal(before, labels):
            return labels, means, modes, weights @ table.min(axis=1)
        for k in range(len(start)):
            own, w = labels == k, weights[labels == k]
            assert w.any()
            means[k] = np.nansum(w[:, None] * numbers[own], axis=0) / (w @ ~np.isnan(numbers[own]))
            modes[k] = [np.bincount(column, w).argmax() for column in codes[own].T]
    raise AssertionError


def k_means(X, start, **options):
    labels, means, _, cost = lloyd(X, np.empty((len(X), 0), int), start, **options)
    return labels, means, cost


def nearest(X, centres):
    return ((X.astype("f8")[:, None] - np.asarray(centres, "f8")) ** 2).sum(axis=2).argmin(axis=1)


def spherical(X, start, weights=None, scales=None):
    """From the rows `start`: labels, centres of length 1, and the sum of 1 - cos."""
    weights = np.ones(len(X)) if weights is None else weights
    scales = np.ones(X.shape[1]) if scales is None else scales

    def unit(rows):
        return rows * (scales > 0) / np.sqrt(rows**2 @ scales)[:, None]

    rows = unit(X.astype("f8"))
    centres = rows[start]
    labels = None
    while True:
        cosines = rows * scales @ centres.T
        before, labels = labels, cosines.argmax(axis=1)
        if np.array_equal(before, labels):
            return labels, centres, weights @ (1 - cosines.max(axis=1))
        centres = unit(np.eye(len(start))[labels].T * weights @ rows)
