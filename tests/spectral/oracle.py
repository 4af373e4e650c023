"""The graph and its spectrum, computed densely in float64."""

import numpy as np
import scipy.linalg


def neighbours(distances, k):
    apart = distances + np.diag(np.full(len(distances), np.inf))
    indices = np.argsort(apart, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(apart, indices, axis=1)


def neighbour_graph(distances, count=10, scale_rank=7, steepness=4):
    """For rows that are all distinct."""
    indices, values = neighbours(distances, count)
    scales = values[:, scale_rank - 1]
    joined = np.zeros(distances.shape, bool)
    np.put_along_axis(joined, indices, True, axis=1)
    weights = np.exp(-steepness * distances**2 / np.outer(scales, scales))
    return np.maximum(weights, 1e-6) * (joined | joined.T)


def spectrum(weights):
    degrees = np.diag(weights.sum(axis=1))
    return scipy.linalg.eigh(degrees - weights, degrees)
