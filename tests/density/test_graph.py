"""`neighbors_graph`, and sparse graphs as given distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from gpuclust import SpectralClustering, neighbors_graph
from gpuclust.ops.cpu.neighbours import pruning_kd_tree
from gpuclust.ops.records import Formula, Points
from tests.density.oracle import in_noise
from tests.density.tables import each_route, table_of
from tests.hard_inputs import THIRDS, blobs, gps
from tests.spectral.oracle import neighbours


def lists_of(graph):
    return graph.indices.reshape(graph.shape[0], -1), graph.data.reshape(graph.shape[0], -1)


@pytest.fixture(params=[0, 10**9], ids=["k-d tree", "no tree"])
def either_search(request, monkeypatch):
    monkeypatch.setattr("gpuclust.ops.cpu.neighbours.FEWEST_ROWS_FOR_A_TREE", request.param)


@each_route
def test_the_nearest_by_each_metric(route, either_search):
    X, options, distances = table_of(route)
    indices, values = lists_of(neighbors_graph(X, 7, **options))
    assert_allclose(values, neighbours(distances, 7)[1], atol=1e-12)
    assert_allclose(values, np.take_along_axis(distances, indices, 1), atol=1e-12)


def test_a_tree_of_many_columns_is_taken_only_where_it_prunes():
    def tree_of(X):
        return pruning_kd_tree(Points(Formula.SQUARES, X, X[:, 0], X[0], 2, 0.5, 1, boxes=True))

    assert tree_of(blobs(5000, 20, k=40))
    assert not tree_of(blobs(5000, 20, k=1))
    flat = blobs(41_000, 2) @ np.random.default_rng(0).normal(size=(2, 40))
    assert tree_of(flat)
    assert not tree_of(flat[:5000])  # which would not repay a trial that fails


@pytest.mark.parametrize("k", [3, 60, 499])
def test_equal_rows_are_stored_zeros_and_ties_go_to_the_first(k, either_search):
    X = 1e6 + np.random.default_rng(0).integers(9, size=(500, 2))
    found = lists_of(neighbors_graph(X, k))
    assert_array_equal(found, neighbours(cdist(X, X), k))
    assert (found[1] == 0).any()


def test_each_back_end_gives_scikit_learns_graph(backend):
    X = in_noise(90, 3)
    graph = neighbors_graph(backend.asarray(X), 4, device=backend.device)
    assert_allclose(graph.toarray(), kneighbors_graph(X, 4, mode="distance").toarray())


def test_a_pair_is_known_from_either_cell_and_absent_ones_stay_absent():
    graph = csr_array(([0.0, 2, np.inf], ([0, 2, 3], [1, 1, 0])), shape=(4, 4))
    found = neighbors_graph(graph, 2, "precomputed")
    assert found.indptr.tolist() == [0, 1, 3, 4, 4]
    assert found.indices.tolist() == [1, 0, 2, 1]
    assert found.data.tolist() == [0, 0, 2, 2]
    assert graph.data.tolist() == [0, 2, np.inf]


def test_spectral_clustering_of_a_graph_is_that_of_its_rows():
    X = gps()
    model = SpectralClustering(3, n_neighbors=10, random_state=0)
    expected = model.fit(X).affinity_matrix_.toarray()
    model.set_params(metric="precomputed").fit(neighbors_graph(X, 10))
    assert_allclose(model.affinity_matrix_.toarray(), expected, rtol=1e-6)
    assert adjusted_rand_score(model.labels_, THIRDS) == 1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0, -1], [0, 0]], r"cell \[0, 1\] is -1.0, which is negative"),
        ([[0, 0], [np.nan, 0]], r"cell \[1, 0\] is nan, which is not a number"),
        ([[0, 1], [2, 0]], r"not symmetric: cell \[0, 1\] is 1.0 and cell \[1, 0\] is 2.0"),
        ([[1, 0.5], [0.5, 1]], r"cell \[0, 0\] is 1.0, on the diagonal"),
        ([[0, 1, 2], [1, 0, 2]], "square"),
    ],
)
def test_a_faulty_graph_is_refused_by_its_cell(cells, message):
    with pytest.raises(ValueError, match=message):
        neighbors_graph(csr_array(np.array(cells, float)), 1, "precomputed")


@pytest.mark.parametrize("index", [-1, 3])
def test_a_neighbour_that_is_no_row_is_refused(index):
    graph = csr_array(([1.0, 1, 1], [1, 0, index], [0, 1, 2, 3]), shape=(3, 3))
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        neighbors_graph(graph, 1, "precomputed")


def test_too_many_neighbours_are_refused():
    with pytest.raises(ValueError, match="a row has only 2 others"):
        neighbors_graph(np.eye(3), 3)
    with pytest.raises(MemoryError, match="900,000 nearest neighbours of 1,000,000 rows"):
        neighbors_graph(np.zeros((1_000_000, 1)), 900_000)
