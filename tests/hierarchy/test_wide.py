"""With many columns the CPU's filter gives up on far rows early, which must never show."""

import numpy as np
import pytest
import scipy.cluster.hierarchy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import linkage
from tests.spectral import oracle
from tests.spectral.test_neighbours import search


def table(seed):
    """Groups that differ in the first columns, in the last, in all or in none."""
    rng = np.random.default_rng(seed)
    n, d, k = 1100, [96, 130, 401][seed % 3], 12
    spreads = [np.arange(d) < 20, np.arange(d) >= d - 20, np.ones(d), np.zeros(d)][seed % 4]
    centres = rng.normal(size=(k, d)) * 8 * spreads
    return centres[rng.integers(k, size=n)] + rng.normal(size=(n, d)) + rng.choice([0, 1e3])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("method", "metric"),
    [("ward", "euclidean"), ("single", "euclidean"), ("average", "sqeuclidean")],
)
def test_scipys_tree(seed, method, metric):
    X = table(seed)
    expected = scipy.cluster.hierarchy.linkage(X, method, metric)
    assert_allclose(linkage(X, method, metric, device="cpu"), expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_the_nearest_neighbours(seed):
    X = table(seed)
    assert_array_equal(search(X, 7).indices, oracle.neighbours(cdist(X, X), 7)[0])
