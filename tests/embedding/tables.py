"""Rows that resemble embeddings."""

import numpy as np


def topics(sizes, d=32, noise=0.6, seed=0):
    """Groups around random directions, shuffled, in float32; and the group of each row."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(sizes), d))[groups] + rng.normal(0, noise, (len(groups), d))
    return X.astype(np.float32), groups


def sheet(n, d=32, dimensions=6):
    """A cloud with no gaps, so that many neighbours lie across the borders of any cells."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=(n, dimensions)) @ rng.normal(size=(dimensions, d))).astype(np.float32)


def quantised(X):
    return np.round(X * (127 / np.abs(X).max())).astype(np.int8)
