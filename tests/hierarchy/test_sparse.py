"""Sparse rows, and sparse graphs of distances."""

import tracemalloc

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import coo_array, csr_array
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from gpuclust import AgglomerativeClustering, linkage
from gpuclust.distances import space
from tests.hierarchy.oracle import METHODS, assert_same_tree

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(70, 30)) * (RNG.random((70, 30)) < 0.3)
POINTS = RNG.normal(size=(80, 2))


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        *((method, "euclidean") for method in METHODS),
        ("average", "cosine"),
        ("single", "cityblock"),
    ],
)
def test_sparse_rows_give_scipys_tree(method, metric, monkeypatch):
    monkeypatch.setattr(space, "_MOST_BLOCK_CELLS", 1000)
    expected = hierarchy.linkage(ROWS, method, metric)
    assert_same_tree(linkage(coo_array(ROWS), method, metric), expected)


def test_sparse_rows_in_any_unit_on_any_device(backend):
    model = AgglomerativeClustering(3, device=backend.device).fit(csr_array(ROWS[:12] * 1e200))
    assert_same_tree(model.linkage_matrix_ / [1, 1, 1e200, 1], hierarchy.ward(ROWS[:12]))
    assert model.n_features_in_ == 30


@pytest.mark.parametrize("method", ["single", "ward"])
def test_wide_sparse_rows_are_never_dense(method):
    rows = csr_array(ROWS)
    wide = csr_array((rows.data, rows.indices * 10**5, rows.indptr), shape=(70, 3 * 10**6))
    expected = linkage(rows, method)
    tracemalloc.start()
    try:
        assert_same_tree(linkage(wide, method), expected)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_only_single_linkage_of_sparse_rows_needs_no_matrix():
    linkage(csr_array(ROWS), "single", max_memory=1000)
    with pytest.raises(MemoryError, match="Use single linkage or SampledClustering"):
        linkage(csr_array(ROWS), "average", max_memory=1000)


def test_optimal_ordering_of_sparse_input():
    expected = hierarchy.linkage(ROWS, "complete", optimal_ordering=True)
    assert_same_tree(linkage(csr_array(ROWS), "complete", optimal_ordering=True), expected)
    graph = csr_array(cdist(ROWS, ROWS))
    assert_same_tree(linkage(graph, "complete", "precomputed", optimal_ordering=True), expected)


@pytest.mark.parametrize("method", ["single", "complete"])
def test_a_graph_of_the_pairs_within_a_radius_gives_the_true_tree_up_to_it(method):
    expected = hierarchy.linkage(POINTS, method)
    tree = linkage(radius_neighbors_graph(POINTS, 0.6, mode="distance"), method, "precomputed")
    below = expected[:, 2] <= 0.6
    assert 20 < below.sum() < 78
    assert_same_tree(tree[below], expected[below])
    assert np.isinf(tree[~below, 2]).all()
    assert hierarchy.is_valid_linkage(tree)


@pytest.mark.parametrize("method", ["single", "complete"])
def test_a_graph_of_neighbours_is_a_matrix_with_infinity_for_the_rest(method):
    graph = kneighbors_graph(POINTS, 3, mode="distance")
    known = squareform((graph + graph.T).toarray() > 0)
    expected = linkage(np.where(known, pdist(POINTS), np.inf), method)
    tree = linkage(graph, method, "precomputed")
    np.testing.assert_allclose(tree[:, 2], expected[:, 2])
    finite = np.isfinite(expected[:, 2])
    assert_same_tree(tree[finite], expected[finite])


@pytest.mark.parametrize("method", ["single", "complete"])
def test_a_stored_zero_is_a_distance_and_a_cut_among_unknown_ones_warns(method):
    graph = coo_array(([0.0, 2.0], ([0, 3], [1, 2])), shape=(5, 5))
    model = AgglomerativeClustering(3, linkage=method, metric="precomputed")
    assert model.fit_predict(graph).tolist() == [0, 0, 1, 1, 2]
    assert model.distances_.tolist() == [0, 2, np.inf, np.inf]
    with pytest.warns(UserWarning, match="unknown distances keep 3 clusters apart"):
        model.set_params(n_clusters=2).fit(graph)
    assert np.isinf(linkage(csr_array((3, 3)), method, "precomputed")[:, 2]).all()


@pytest.mark.parametrize("method", ["average", "weighted", "centroid", "median", "ward"])
def test_the_other_linkages_refuse_a_graph(method):
    with pytest.raises(TypeError, match=r"but unknown\. Use single or complete"):
        linkage(kneighbors_graph(POINTS, 3, mode="distance"), method, "precomputed")


def test_a_graph_must_be_square_and_hold_distances():
    with pytest.raises(ValueError, match="must be square"):
        linkage(csr_array(np.ones((3, 4))), "single", "precomputed")
    with pytest.raises(ValueError, match=r"cell \[0, 1\] is -1"):
        linkage(csr_array([[0, -1], [0, 0]]), "single", "precomputed")
