"""The CPU's silhouette of a few rows, which needs no kernel of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gpuclust.metrics import silhouette_samples
from tests.hard_inputs import blobs
from tests.scores.oracle import silhouettes


@pytest.fixture(autouse=True)
def routes_for_many_rows(monkeypatch):
    """Unlike the common fixture, this rules them out."""
    monkeypatch.delattr("gpuclust.kernels.cpu.scores.add_points")


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("n", [9, 129, 511])
def test_it_equals_the_definition(n, metric):
    X = blobs(n, 5)
    labels = np.random.default_rng(n).integers(4, size=n)
    expected = silhouettes(cdist(X, X, metric), labels)
    assert_allclose(silhouette_samples(X, labels, metric=metric), expected, atol=1e-12)
