"""K-medoids by its definition, in float64."""

import numpy as np


def cost(D, medoids, weights=None):
    nearest = D[:, medoids].min(axis=1)
    return nearest.sum() if weights is None else nearest @ weights


def costs_after_swaps(D, medoids, weights=None):
    """Of shape (k, n): the cost if medoid i gives way to row j."""
    weights = np.ones(len(D)) if weights is None else weights
    others = (np.delete(medoids, i) for i in range(len(medoids)))
    rests = (D[:, rest].min(axis=1, initial=np.inf) for rest in others)
    return np.array([weights @ np.minimum(D, rest[:, None]) for rest in rests])


def assert_no_swap_helps(D, medoids, weights=None, rtol=1e-10):
    allowed = slice(None) if weights is None else weights > 0
    best = costs_after_swaps(D, medoids, weights)[:, allowed].min()
    assert best >= cost(D, medoids, weights) * (1 - rtol)
