"""Cluster labels, among which one stands for no cluster."""

import numpy as np

NOISE = -1


def count_labels(labels: np.ndarray, k: int = 0) -> np.ndarray:
    """The rows of noise, and then those of each of at least k clusters."""
    return np.bincount(labels - NOISE, minlength=k + 1)
