"""Merges along a graph, against scikit-learn and against a replay from the definitions."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import gpuclust
from gpuclust import AgglomerativeClustering, pairwise_distances
from gpuclust.hierarchy import connectivity, rounds
from gpuclust.ops.portable import agglomeration
from tests.hierarchy.oracle import METHODS, assert_same_tree

SHARED = ["ward", "single", "complete", "average"]
X = np.random.default_rng(0).normal(size=(120, 3))
GRID = grid_to_graph(10, 12)
COMPLETED = "connected components of the connectivity matrix"


def tree_of(X, graph, method="ward", **arguments):
    model = AgglomerativeClustering(1, linkage=method, connectivity=graph, **arguments)
    return model.fit(X).linkage_matrix_


def assert_as_scikit_learn(X, **arguments):
    ours = AgglomerativeClustering(**arguments).fit(X)
    theirs = cluster.AgglomerativeClustering(compute_distances=True, **arguments).fit(X)
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_, axis=1))
    np.testing.assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert ours.n_clusters_ == theirs.n_clusters_
    assert ours.n_connected_components_ == theirs.n_connected_components_
    return ours


@pytest.mark.parametrize("method", SHARED)
def test_the_tree_is_scikit_learns(method):
    for graph in (GRID, GRID.toarray(), partial(kneighbors_graph, n_neighbors=6)):
        assert_as_scikit_learn(X, n_clusters=7, linkage=method, connectivity=graph)


@pytest.mark.parametrize("method", SHARED)
@pytest.mark.parametrize("fewest_searched", [1, 1000])
def test_components_are_joined_as_in_scikit_learn(method, fewest_searched, monkeypatch):
    monkeypatch.setattr(connectivity, "_FEWEST_SEARCHED", fewest_searched)
    graph = kneighbors_graph(X[:40], 1)
    with pytest.warns(UserWarning, match=COMPLETED):
        model = assert_as_scikit_learn(X[:40], n_clusters=3, linkage=method, connectivity=graph)
    assert model.n_connected_components_ > 5


def test_a_threshold_counts_the_lower_merges_where_heights_fall():
    heights = tree_of(X, GRID)[:, 2]
    falls = np.flatnonzero(np.diff(heights) < 0)
    assert len(falls) > 3
    for at in falls[-3:]:
        threshold = heights[at : at + 2].mean()
        assert_as_scikit_learn(X, n_clusters=None, distance_threshold=threshold, connectivity=GRID)


@pytest.mark.parametrize("method", METHODS)
def test_a_full_graph_or_an_empty_one_is_no_constraint(method):
    expected = hierarchy.linkage(X[:30], method)
    assert_same_tree(tree_of(X[:30], np.ones((30, 30), bool), method), expected)
    with pytest.warns(UserWarning, match=f"{COMPLETED} is 30"):
        assert_same_tree(tree_of(X[:30], np.eye(30), method), expected)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", ["ward", "single", "complete"])
def test_with_ties_each_merge_is_of_the_closest_neighbours(method, seed):
    rng = np.random.default_rng(seed)
    n = 24
    rows = rng.integers(3, size=(n, 2)).astype(float)
    graph = (rng.random((n, n)) < 0.05) | np.eye(n, k=1, dtype=bool)
    graph |= graph.T
    distances = cdist(rows, rows)

    def apart(a, b):
        lengths = distances[np.ix_(a, b)][graph[np.ix_(a, b)]]
        if not len(lengths):
            return np.inf
        if method != "ward":
            return lengths.min() if method == "single" else lengths.max()
        gap = np.linalg.norm(rows[a].mean(axis=0) - rows[b].mean(axis=0))
        return gap * np.sqrt(2 * len(a) * len(b) / (len(a) + len(b)))

    live = {row: [row] for row in range(n)}
    for step, (a, b, height, _) in enumerate(tree_of(rows, graph, method)):
        least = min(apart(live[i], live[j]) for i in live for j in live if i < j)
        assert height == pytest.approx(least, abs=1e-12)
        assert height == pytest.approx(apart(live[a], live[b]), abs=1e-12)
        live[n + step] = live.pop(a) + live.pop(b)


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "chebyshev", "canberra", "gower"])
def test_edges_are_measured_as_all_pairs_are(metric):
    expected = tree_of(pairwise_distances(X, metric=metric), GRID, "average", metric="precomputed")
    assert_same_tree(tree_of(X, GRID, "average", metric=metric), expected)


def test_sparse_rows_a_graph_of_distances_and_a_function_of_two_rows():
    calls = []

    def counted(a, b):
        calls.append(None)
        return np.linalg.norm(a - b)

    expected = tree_of(X, GRID, "average")
    given = scipy.sparse.csr_array(GRID.toarray() * cdist(X, X))
    assert_same_tree(tree_of(scipy.sparse.csr_array(X), GRID, "average"), expected)
    assert_same_tree(tree_of(given, given, "average", metric="precomputed"), expected)
    assert_same_tree(tree_of(X, GRID, "average", metric=counted), expected)
    assert len(calls) == 9 * 12 + 10 * 11


@pytest.mark.parametrize("method", ["ward", "average"])
def test_offsets_units_and_column_weights(method):
    exact = np.round(X * 2**8)
    expected = tree_of(exact, GRID, method)
    assert_same_tree(tree_of(exact + 2.0**42, GRID, method), expected)
    assert_same_tree(tree_of((exact + 2**22).astype("f4"), GRID, method), expected, rtol=1e-6)
    for unit in (2.0**-600, 2.0**600):
        assert_same_tree(tree_of(exact * unit, GRID, method) / [1, 1, unit, 1], expected)
    weighted = tree_of(X, GRID, method, metric_params={"w": [4, 0, 9]})
    assert_same_tree(weighted, tree_of(X * [2, 0, 3], GRID, method))


@pytest.mark.parametrize("method", ["ward", "average"])
def test_every_back_end_gives_the_tree_and_labels_of_its_kind(backend, method):
    graph = kneighbors_graph(X[:24], 1).toarray()
    given = backend.asarray(X[:24])
    with pytest.warns(UserWarning, match=COMPLETED):
        expected = tree_of(X[:24], graph, method)
    model = AgglomerativeClustering(
        3, linkage=method, connectivity=backend.asarray(graph), device=backend.device
    )
    with pytest.warns(UserWarning, match=COMPLETED):
        model.fit(given)
    assert_same_tree(model.linkage_matrix_, expected)
    assert type(model.labels_) is type(given)


@pytest.mark.parametrize(("method", "shape"), [("ward", "flat"), ("average", "star")])
def test_memory_and_work_stay_linear_where_one_cluster_could_take_all(method, shape, monkeypatch):
    n = 200**2
    rows = np.zeros((n, 1))
    graph = grid_to_graph(200, 200)
    if shape == "star":
        rows[:, 0] = np.arange(n)
        graph = scipy.sparse.coo_array((np.ones(n), (np.zeros(n, int), np.arange(n))))
        graph.resize(n, n)
    tree_of(X, GRID, method)  # compiles
    calls = []
    contract = agglomeration._contract
    monkeypatch.setattr(
        agglomeration, "_contract", lambda run, heap, n, _: contract(run, heap, n, calls.append)
    )
    tracemalloc.start()
    try:
        tree_of(rows, graph, method)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 480 * n
    assert sum(calls) == n - 1
    assert len(calls) <= 2  # of a million visits to edges each


@pytest.mark.parametrize("seed", range(3))
def test_ward_of_one_column_goes_on_along_the_line_when_rounds_stall(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    column = rng.permutation(np.append(np.arange(500) ** 2.1, -rng.random(100 * seed)))[:, None]
    monkeypatch.setattr(rounds, "_FEWEST_FOR_A_SHORTCUT", 2)
    monkeypatch.delattr(rounds, "_one_at_a_time")
    assert_same_tree(gpuclust.ward(column), hierarchy.ward(column))
    repeated = np.repeat(column, 3, axis=0)
    np.testing.assert_allclose(gpuclust.ward(repeated)[:, 2], hierarchy.ward(repeated)[:, 2])


def test_the_graph_is_left_alone_and_stored_zeros_are_no_edges():
    graph = scipy.sparse.csr_array(([0.0, 1, 1, 1], [1, 2, 2, 2], [0, 3, 4, 4]), shape=(3, 3))
    for part in (graph.data, graph.indices, graph.indptr):
        part.flags.writeable = False
    tree = tree_of([[0], [1], [9]], graph, "single")
    np.testing.assert_array_equal(tree, [[1, 2, 8, 2], [0, 3, 9, 3]])


@pytest.mark.parametrize("method", SHARED)
def test_the_equal_rows_of_a_graph_of_distances_are_neighbours(method):
    twice = np.vstack([X, X])
    graph = gpuclust.neighbors_graph(twice, 15)
    marked = graph.copy()
    marked.data[:] = 1
    heights = tree_of(twice, graph, method)[:, 2]
    assert np.count_nonzero(heights == 0) == len(X)
    np.testing.assert_allclose(np.sort(heights), np.sort(tree_of(twice, marked, method)[:, 2]))


def test_an_edge_that_is_set_to_zero_between_equal_rows_stays_cut():
    ring = scipy.sparse.csr_array(([0.0, 1, 1, 1], [1, 2, 3, 0], [0, 1, 2, 3, 4]))
    np.testing.assert_array_equal(tree_of([[0], [0], [5], [5]], ring, "single")[:, 2], [0, 5, 5])


def test_one_row_and_a_model_file(tmp_path):
    assert AgglomerativeClustering(1, connectivity=[[1]]).fit_predict([[5]]).tolist() == [0]
    model = AgglomerativeClustering(4, connectivity=GRID).fit(X)
    gpuclust.save(model, tmp_path / "model")
    np.testing.assert_array_equal(gpuclust.load(tmp_path / "model").fit_predict(X), model.labels_)


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (X[:9], {}, r"each of the 9 rows of X, but has the shape \(120, 120\)"),
        (X, {"connectivity": "knn"}, "must be a matrix, or a function"),
        (X, {"connectivity": GRID * np.nan}, "connectivity contains NaN"),
        (X, {"metric": "cosine"}, "euclidean metric only"),
        (cdist(X, X), {"metric": "precomputed"}, "must hold dense rows"),
        (scipy.sparse.csr_array(X), {}, "must hold dense rows"),
        (
            scipy.sparse.eye_array(120, k=1),
            {"metric": "precomputed", "linkage": "average"},
            "distance of rows 0 and 12",
        ),
    ],
)
def test_refusals(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**{"connectivity": GRID} | arguments).fit(data)


def test_too_many_components_are_refused_before_the_work():
    n = 300_000
    with pytest.raises(MemoryError, match="300,000 components"):
        tree_of(np.zeros((n, 1)), scipy.sparse.eye_array(n))
