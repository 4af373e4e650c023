"""Scores straight from their definitions, in float64."""

import numpy as np
from scipy.spatial.distance import cdist


def silhouettes(D, labels):
    labels, widths = np.asarray(labels), np.zeros(len(D))
    for i, row in enumerate(D):
        own = labels == labels[i]
        if own.sum() > 1:
            a = row[own].sum() / (own.sum() - 1)
            b = min(row[labels == other].mean() for other in set(labels) - {labels[i]})
            widths[i] = (b - a) / max(a, b) if max(a, b) else 0
    return widths


def scatter_scores(X, labels):
    """Within, between, Calinski-Harabasz and Davies-Bouldin."""
    X = np.asarray(X, float) - np.asarray(X, float)[0]
    groups = [X[labels == label] for label in np.unique(labels)]
    centres, (n, k) = np.array([rows.mean(axis=0) for rows in groups]), (len(X), len(groups))
    radii = [cdist(rows, [centre]) for rows, centre in zip(groups, centres, strict=True)]
    gaps, within = cdist(centres, centres), sum((r**2).sum() for r in radii)
    total = ((X - X.mean(axis=0)) ** 2).sum()
    worst = [
        max((radii[i].mean() + radii[j].mean()) / gaps[i, j] for j in range(k) if j != i)
        for i in range(k)
    ]
    return within, (gaps**2).sum(), (total - within) / (k - 1) / (within / (n - k)), np.mean(worst)
