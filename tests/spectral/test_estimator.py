import doctest
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import pairwise_distances, read_table
from gpuclust.spectral.estimator import SpectralClustering
from tests.hard_inputs import THIRDS, blobs, gps, timestamps, two_cities
from tests.spectral import oracle

B = THIRDS[:, None] * [10, 0] + np.random.default_rng(0).normal(size=(300, 2))
each_affinity = pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])


def spectral(k, **arguments):
    return SpectralClustering(k, random_state=0, **arguments)


def communities(sizes, seed=0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    chances = np.where(truth[:, None] == truth, 0.3, 0.01)
    edges = np.triu(np.random.default_rng(seed).random(chances.shape) < chances, 1)
    return edges | edges.T, truth


@parametrize_with_checks([SpectralClustering(3), SpectralClustering(3, affinity="rbf")])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_the_example_runs():
    (example,) = doctest.DocTestFinder(recurse=False).find(SpectralClustering)
    assert doctest.DocTestRunner().run(example) == (0, 5)


@pytest.mark.parametrize("name", ["jain", "spiral", "3-spiral", "smile1", "flame", "Aggregation"])
def test_one_setting_finds_every_shape_in_any_unit(data_dir, name):
    table = read_table(data_dir / "shapes" / f"{name}.arff")
    X, truth = table.iloc[:, :2].to_numpy(), table.iloc[:, 2].astype(str)
    labels = spectral(truth.nunique()).fit_predict(X)
    assert adjusted_rand_score(truth, labels) >= 0.94
    assert_array_equal(spectral(truth.nunique()).fit_predict(1000 * X), labels)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_every_route_builds_the_same_graph(backend, metric):
    X = blobs(70, 2)
    weights, rows = oracle.neighbour_graph(cdist(X, X)), cdist(X, X) if metric[0] == "p" else X
    given = backend.asarray(rows.copy())
    model = spectral(4, metric=metric, device=backend.device).fit(given)
    assert_allclose(model.affinity_matrix_.toarray(), weights, rtol=1e-9)
    assert_allclose(model.eigenvalues_, oracle.spectrum(weights)[0][:11], atol=1e-10)
    assert_array_equal(backend.to_numpy(model.labels_), spectral(4).fit_predict(X))
    for result in model.labels_, model.embedding_:
        assert (type(result), result.device) == (type(given), given.device)
    assert_array_equal(backend.to_numpy(given), rows)
    assert model.device_.startswith("cuda:") == (backend.device == "cuda")
    assert type(pickle.loads(pickle.dumps(model)).labels_) is np.ndarray


@pytest.mark.parametrize("gamma", [None, 0.3])
def test_the_rbf_kernel(backend, gamma):
    X = blobs(60, 2)
    model = spectral(4, affinity="rbf", gamma=gamma, device=backend.device).fit(backend.asarray(X))
    scale = np.quantile(oracle.neighbours(cdist(X, X), 10)[1][:, 6], 0.9)
    assert model.gamma_ == pytest.approx(gamma or scale**-2)
    kernel = np.exp(-model.gamma_ * cdist(X, X) ** 2) - np.eye(60)
    assert_allclose(model.affinity_matrix_.toarray(), kernel, atol=2e-10)


def test_a_graph_is_clustered_directly(backend):
    edges, truth = communities([40, 30, 50])
    model = spectral("auto", affinity="precomputed", device=backend.device)
    model.fit(backend.asarray(edges + 5 * np.eye(120)))  # loops are ignored
    assert_array_equal(backend.to_numpy(model.labels_), truth)
    assert_array_equal(model.fit_predict(scipy.sparse.csr_array(edges)), truth)


@pytest.mark.parametrize("assign_labels", ["kmeans", "cluster_qr"])
@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "lil_array"])
def test_sparse_formats_and_scales(kind, assign_labels):
    edges, truth = communities([150, 100, 80])
    model = spectral(3, affinity="precomputed", assign_labels=assign_labels)
    for scale in 1, 1e-200, 1e200:
        graph = getattr(scipy.sparse, kind)(edges * scale)
        assert_array_equal(model.fit_predict(graph), truth)
        assert_array_equal(graph.toarray(), edges * scale)


def test_mixed_rows():
    table = pd.DataFrame({"x": B[:, 0], "y": B[:, 1], "kind": np.array(list("abc"))[THIRDS]})
    table.loc[::17, "y"] = np.nan
    assert_array_equal(spectral(3, metric="gower").fit_predict(table), THIRDS)
    model = spectral(3, metric="gower", n_neighbors=10).fit(table)
    expected = oracle.neighbour_graph(pairwise_distances(table, metric="gower"))
    assert_allclose(model.affinity_matrix_.toarray(), expected, rtol=1e-9)
    assert_array_equal(model.labels_, THIRDS)
    assert list(model.feature_names_in_) == ["x", "y", "kind"]


@each_affinity
@pytest.mark.parametrize(
    "X",
    [5 * B, 1e-100 * B, 1e100 * B, gps(), timestamps(), two_cities()],
    ids=["5", "tiny", "huge", "gps", "times", "cities"],
)
def test_units_and_offsets_do_not_matter(X, affinity):
    k = 4 if X.dtype == np.float32 and X.min() < 0 else 3
    assert_array_equal(spectral(k, affinity=affinity).fit_predict(X), np.arange(300) * k // 300)


@each_affinity
def test_an_outlier_takes_no_cluster(affinity):
    X = np.vstack([B * [0.6, 1], [9999, 0]])
    assert adjusted_rand_score(THIRDS, spectral(3, affinity=affinity).fit_predict(X)[:-1]) > 0.95


def test_twelve_separate_blobs_in_three_clusters(backend):
    """The three largest are clusters, and each other joins the nearest, whatever the seed."""
    sizes = [12, 20, 12, 12, 12, 12, 19, 12, 12, 12, 12, 18]
    blob = np.repeat(np.arange(12), sizes)
    X = backend.asarray(100 * blob[:, None] + np.random.default_rng(0).normal(size=(len(blob), 2)))
    for seed in range(2):
        with pytest.warns(UserWarning, match="12 connected components, more than the 3 clusters"):
            model = SpectralClustering(3, random_state=seed, device=backend.device).fit(X)
        assert_array_equal(backend.to_numpy(model.labels_), np.digitize(blob, [4, 9]))
        assert model.n_connected_components_ == model.suggested_n_clusters_ == 12


def test_spare_components_of_a_given_graph_join_the_smallest_cluster():
    part = np.repeat(np.arange(5), [2, 5, 1, 4, 1])
    with pytest.warns(UserWarning, match="5 connected components.*joins the smallest"):
        labels = spectral(2, affinity="precomputed").fit_predict(part[:, None] == part)
    assert_array_equal(labels, part == 1)


@each_affinity
@pytest.mark.parametrize("distinct", [1, 3])
def test_too_few_distinct_rows(backend, affinity, distinct):
    X = backend.asarray(np.array([[0.1, 0.7], [0.3, 0.7], [0.3, 9]])[np.arange(30) % distinct])
    with pytest.warns(ConvergenceWarning, match="too few distinct rows for 5 clusters"):
        model = spectral(5, affinity=affinity, device=backend.device).fit(X)
    assert_array_equal(backend.to_numpy(model.labels_), np.arange(30) % distinct)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_equal_rows_neither_crowd_out_neighbours_nor_part(metric):
    rows = np.repeat(np.arange(300), np.where(np.arange(300) % 20, 1, 15))
    X = B[rows] if metric == "euclidean" else cdist(B[rows], B[rows])
    model = spectral(3, metric=metric).fit(X)
    assert_array_equal(model.labels_, THIRDS[rows])
    assert model.affinity_matrix_.shape == (len(rows), len(rows))


@pytest.mark.parametrize("d", [2, 16])
def test_threads_do_not_change_a_bit(d, monkeypatch):
    monkeypatch.setattr("gpuclust.kernels.cpu.threads._WORK_PER_THREAD", 1000)
    fits = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(spectral(5).fit(blobs(2500, d, k=2)))
    assert_array_equal(fits[0].embedding_, fits[1].embedding_)
    assert_array_equal(fits[0].labels_, fits[1].labels_)


def test_memory_is_linear_and_within_the_estimate():
    X = np.random.default_rng(0).random((20_000, 2))
    spectral(4).fit(X[:500])
    tracemalloc.start()
    spectral(4, max_memory=20_000 * 3000).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with pytest.raises(MemoryError, match="Spectral clustering of 20,000 rows"):
        spectral(4, max_memory=peak).fit(X)
    with pytest.raises(MemoryError, match='Use affinity="nearest_neighbors"'):
        spectral(4, affinity="rbf").fit(np.zeros((10**6, 1)))


def test_a_distance_matrix_as_rows_warns_at_the_caller():
    with pytest.warns(UserWarning, match='metric="precomputed"') as warned:
        spectral(3).fit(cdist(B, B))
    assert warned[0].filename == __file__


GRAPH = {"affinity": "precomputed"}


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (blobs(3), {"n_clusters": 4}, "only 3 rows"),
        (blobs(1), {"n_clusters": 1}, "minimum of 2"),
        (B, {"n_clusters": "many"}, 'a number or "auto"'),
        (B, {"affinity": "gaussian"}, "affinity must be one of"),
        (B, {"assign_labels": "rotate"}, "assign_labels must be one of"),
        (B, {"n_neighbors": 0}, "n_neighbors"),
        (B, {"affinity": "rbf", "gamma": -1}, "gamma must be a positive"),
        ([[1, 2], [3, np.nan]], {}, "NaN at row 1, column 1"),
        ([[1, 2], [0, 0]], {"metric": "cosine"}, "row 1"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, r"not symmetric: cell \[0, 1\]"),
        (B, GRAPH, "must be square"),
        (np.ones((3, 3)), GRAPH | {"metric": "cosine"}, "takes no metric"),
        ([[0, 1], [2, 0]], GRAPH, r"cell \[0, 1\] is 1.0 and cell \[1, 0\] is 2.0"),
        ([[0, -1], [-1, 0]], GRAPH, r"cell \[0, 1\] is -1"),
        (scipy.sparse.csr_array([[0, 1], [np.nan, 0]]), GRAPH, r"cell \[1, 0\] is NaN"),
    ],
)
def test_mistakes_are_named(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        spectral(2).set_params(**arguments).fit(X)


@each_affinity
def test_progress_reaches_the_end(capsys, affinity):
    spectral(3, affinity=affinity, verbose=True).fit(np.round(B))
    assert "100%" in capsys.readouterr().err
