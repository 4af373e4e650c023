"""DBSCAN against its definition and against scikit-learn's."""

import tracemalloc

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.neighbors import radius_neighbors_graph

from gpuclust import DBSCAN
from tests import hard_inputs
from tests.density.oracle import assert_is_dbscan, in_noise, numbered
from tests.density.tables import each_route, table_of

X = in_noise(400)


def radius_for(distances, k):
    """One at which about half of the rows have k near them, and no pair is on the edge."""
    lengths = np.unique(distances)
    above = np.searchsorted(lengths, np.median(np.sort(distances, axis=1)[:, k - 1]))
    above += np.diff(lengths[above : above + 20]).argmax()
    return float(lengths[above : above + 2].mean())


def assert_exact(model, distances, weights=None, to_numpy=np.asarray):
    found = to_numpy(model.labels_), to_numpy(model.core_sample_indices_)
    assert_is_dbscan(*found, distances, model.eps, model.min_samples, weights)


@each_route
@pytest.mark.parametrize("min_samples", [1, 5, 45])
def test_each_metric(route, min_samples):
    X, options, distances = table_of(route)
    eps = radius_for(distances, max(min_samples, 2))
    model = DBSCAN(eps, min_samples=min_samples, **options).fit(X)
    assert_exact(model, distances)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    ("d", "metric", "min_samples"),
    [(3, "euclidean", 4), (2, "euclidean", 70), (67, "euclidean", 12), (3, "cityblock", 12)],
)
def test_each_back_end(backend, d, metric, min_samples):
    X = in_noise(160, d).astype("float32")
    distances = cdist(X, X, metric)
    options = {"min_samples": min_samples, "metric": metric, "device": backend.device}
    given = backend.asarray(X)
    model = DBSCAN(radius_for(distances, min_samples), **options).fit(given)
    assert type(model.labels_) is type(given)
    assert_exact(model, distances, to_numpy=backend.to_numpy)
    assert_array_equal(backend.to_numpy(model.predict(given)), backend.to_numpy(model.labels_))


def test_dense_clumps_that_touch_are_joined(backend):
    """Each row's nearest are all in its own clump."""
    X = np.repeat([0, 1, 2, 3, 5, 6], 20) + np.random.default_rng(0).uniform(0, 0.1, 120)
    given = backend.asarray(X[:, None].astype("float32"))
    labels = DBSCAN(0.95, device=backend.device).fit_predict(given)
    assert_array_equal(backend.to_numpy(labels), np.repeat([0, 1], [80, 40]))


@pytest.mark.parametrize("route", ["tree", "bytes", "panels"])
@pytest.mark.parametrize("least", [-1, 0, 1])
def test_weights_give_scikit_learns_core_rows(route, least):
    X, options, distances = table_of(route)
    weights = np.random.default_rng(0).integers(least, 5, len(X)) / 4
    options = options | {"eps": radius_for(distances, 12), "min_samples": 5}
    model = DBSCAN(**options).fit(X, sample_weight=weights)
    expected = sklearn.cluster.DBSCAN(**options).fit(X, sample_weight=weights)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(model.components_, expected.components_)
    assert_exact(model, distances, weights)


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("seed", range(3))
def test_rows_at_eps_are_near_and_the_order_decides_nothing(seed, d):
    rng = np.random.default_rng(seed)
    X = np.pad(rng.integers(36, size=(700, 2)), ((0, 0), (0, d - 2)))
    model = DBSCAN(1, min_samples=4).fit(X)
    assert_exact(model, cdist(X, X))
    expected = sklearn.cluster.DBSCAN(1, min_samples=4).fit(X)
    cores = expected.core_sample_indices_
    assert_array_equal(model.labels_[cores], expected.labels_[cores])
    order = rng.permutation(len(X))
    shuffled = DBSCAN(1, min_samples=4).fit_predict(X[order])
    assert_array_equal(numbered(shuffled), numbered(model.labels_[order]))


@pytest.mark.parametrize(("n", "d", "eps"), [(20_000, 2, 0.08), (2500, 24, 4.8)])
def test_threads_that_share_a_forest(n, d, eps):
    X = in_noise(n, d)
    model = DBSCAN(eps).fit(X)
    expected = sklearn.cluster.DBSCAN(eps).fit(X)
    cores = expected.core_sample_indices_
    assert_array_equal(model.core_sample_indices_, cores)
    assert_array_equal(model.labels_[cores], expected.labels_[cores])
    assert_array_equal(model.labels_ < 0, expected.labels_ < 0)


def test_near_duplicates_are_connected_components():
    X = np.repeat(in_noise(100, 30), 3, axis=0) + np.random.default_rng(0).normal(0, 0.1, (300, 30))
    labels = DBSCAN(8e-4, min_samples=1, metric="cosine").fit_predict(X)
    assert_array_equal(labels, connected_components(cdist(X, X, "cosine") <= 8e-4)[1])
    assert 100 <= labels.max() < 299


def test_a_graph_gives_the_labels_of_its_rows():
    graph = radius_neighbors_graph(X, 0.6, mode="distance")
    model = DBSCAN(0.5, metric="precomputed").fit(graph)
    assert_array_equal(model.labels_, DBSCAN(0.5).fit_predict(X))
    assert_array_equal(model.predict(graph), model.labels_)


def test_new_rows_take_the_nearest_core_row_within_eps():
    model = DBSCAN(0.5).fit(X)
    distances = cdist(X + 0.3, model.components_)
    nearest = model.labels_[model.core_sample_indices_[distances.argmin(axis=1)]]
    assert_array_equal(model.predict(X + 0.3), np.where(distances.min(axis=1) <= 0.5, nearest, -1))


@pytest.mark.parametrize(
    ("table", "eps", "k"),
    [(hard_inputs.gps, 4e-4, 3), (hard_inputs.timestamps, 1, 3), (hard_inputs.two_cities, 4e-4, 4)],
)
def test_far_from_the_origin(table, eps, k):
    model = DBSCAN(eps).fit(table())
    assert_array_equal(model.labels_, np.arange(300) * k // 300)
    assert_array_equal(model.predict(table()), model.labels_)


@pytest.mark.parametrize("d", [2, 20])
def test_memory_does_not_follow_eps(d):
    X = in_noise(6000, d)
    DBSCAN(1e9).fit(X[:100])  # which loads the kernels
    tracemalloc.start()
    labels = DBSCAN(1e9).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < len(X) ** 2 / 3


def test_all_noise_brings_an_eps_that_works():
    with pytest.warns(UserWarning, match="every row is noise.*half of the rows need") as caught:
        model = DBSCAN(1e-3).fit(X)
    assert caught[0].filename == __file__
    assert_array_equal(model.predict(X), -1)
    eps = float(str(caught[0].message).split()[-1])
    assert 160 < len(DBSCAN(eps).fit(X).core_sample_indices_) < 240


@pytest.mark.parametrize(
    "params", [{"eps": 0}, {"eps": "1"}, {"eps": np.nan}, {"min_samples": 0}, {"algorithm": "x"}]
)
def test_bad_arguments_are_named(params):
    with pytest.raises(ValueError, match=f"^{next(iter(params))} must"):
        DBSCAN(**params).fit(X)


def test_p_is_minkowskis_alone():
    assert_exact(DBSCAN(metric="minkowski", p=1).fit(X), cdist(X, X, "cityblock"))
    with pytest.warns(UserWarning, match="p=1 has no effect"):
        DBSCAN(p=1).fit(X)


def test_rows_of_weight_zero_do_not_move_an_automatic_radius():
    more = np.vstack([X, 100 * X[:200]])
    model = DBSCAN("auto").fit(more, sample_weight=np.arange(len(more)) < len(X))
    expected = DBSCAN("auto").fit(X)
    assert model.eps_ == expected.eps_
    assert_array_equal(model.labels_[: len(X)], expected.labels_)


def test_a_huge_count_and_an_edited_radius():
    with pytest.warns(UserWarning, match="every row is noise"):
        model = DBSCAN(min_samples=10**30).fit(X)
    model.eps_ = -1.0
    with pytest.raises(ValueError, match="eps_ must be a finite positive number"):
        model.predict(X)
