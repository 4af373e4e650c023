"""Inputs on which other tools go wrong, and ordinary blobs."""

import numpy as np

THIRDS = np.repeat([0, 1, 2], 100)


def blobs(n, d=3, seed=0, k=4):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 4, (k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def gps():
    """Three sites in one city, in float32, which resolves only a few digits of the differences."""
    noise = np.random.default_rng(1).normal(0, 1e-4, (300, 2))
    return (np.array([48.85, 2.35]) + THIRDS[:, None] * [0.002, 0] + noise).astype("float32")


def timestamps():
    return (1.7e9 + 10 * THIRDS + np.random.default_rng(2).normal(0, 0.5, 300))[:, None]


def two_cities():
    """Two sites 0.002 apart in each of two distant cities, which no centring brings near zero."""
    sites = np.array([[48.85, 2.35], [48.852, 2.35], [-33.87, 151.2], [-33.872, 151.2]])
    noise = np.random.default_rng(3).normal(0, 1e-4, (300, 2))
    return (np.repeat(sites, 75, axis=0) + noise).astype("float32")


def chain(n):
    """A line with growing gaps, which has one mutual nearest pair at a time."""
    return np.cumsum(1 + np.arange(n) / n)[:, None] ** 1.5


def star(n):
    """A centre that is the nearest neighbour of every other row."""
    return np.vstack([np.zeros(n - 1), np.diag(1 + np.arange(n - 1) / (100 * n))])
