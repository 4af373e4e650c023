"""Distances given as affinities get a warning, and true affinities none."""

import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

from tests.spectral.test_estimator import B, communities, spectral

each_table = pytest.mark.parametrize(
    "X",
    [B, scale(load_wine().data), np.random.default_rng(0).normal(size=(150, 5))],
    ids=["blobs", "wine", "noise"],
)


def neighbour_distances(X):
    graph = csr_array(kneighbors_graph(X, 10, mode="distance"))
    return graph.maximum(graph.T)


def complaints(affinities):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        spectral(3, affinity="precomputed").fit(affinities)
    return [warning for warning in caught if "looks like distances" in str(warning.message)]


@each_table
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
def test_a_matrix_of_distances(X, metric):
    (warning,) = complaints(cdist(X, X, metric))
    assert 'metric="precomputed"' in str(warning.message)
    assert warning.filename == __file__


@each_table
def test_a_graph_of_distances_and_its_way_out(X):
    graph = neighbour_distances(X)
    (warning,) = complaints(graph)
    assert "X.data = np.exp(-X.data / X.data.mean())" in str(warning.message)
    graph.data = np.exp(-graph.data / graph.data.mean())
    assert not complaints(graph)


@each_table
def test_affinities_with_no_diagonal(X):
    distances = cdist(X, X)
    for kernel in np.exp(-(distances**2)), 1 / (1 + distances), distances.max() - distances:
        assert not complaints(kernel * (1 - np.eye(len(X))))
    assert not complaints(neighbour_distances(X) != 0)
    assert not complaints(spectral(3).fit(X).affinity_matrix_)


def test_networks():
    edges = communities([40, 30, 50])[0]
    weights = np.random.default_rng(0).random(edges.shape)
    for graph in edges, edges * (weights + weights.T), 1 - np.eye(5), np.zeros((4, 4)):
        assert not complaints(graph)


def test_absent_distances_are_not_taken_for_zeros():
    graph = neighbour_distances(B)
    affinity = spectral(3, metric="precomputed").fit(graph).affinity_matrix_.toarray()
    assert affinity.any()
    assert not affinity[(graph + graph.T).toarray() == 0].any()
