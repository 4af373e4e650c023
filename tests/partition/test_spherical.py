"""`KMeans(metric="cosine")` against spherical k-means as the textbook has it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, silhouette_score

from gpuclust import KMeans, TableClustering, load, save, select_k
from gpuclust.rows.host import HostBlocks
from tests.partition import oracle

RNG = np.random.default_rng(0)
GROUPS = np.arange(240) % 3
LENGTHS = 10 ** RNG.uniform(-2, 2, (240, 1))
RAYS = (np.eye(6)[GROUPS] + RNG.normal(0, 0.1, (240, 6))) * LENGTHS
WEIGHTS = RNG.integers(4, size=240).astype(float)
SCALES = np.array([1, 2, 0.5, 4, 0, 3])


def cosine(k, **options):
    return KMeans(k, metric="cosine", **options)


def assert_is_the_textbooks(model, given, X, weights, scales, rtol, to_numpy=np.asarray):
    labels, centres, cost = oracle.spherical(X, np.arange(7), weights, scales)
    assert_array_equal(to_numpy(model.labels_), labels)
    assert_array_equal(to_numpy(model.predict(given)), labels)
    assert_allclose(to_numpy(model.cluster_centers_), centres, atol=rtol)
    assert_allclose([model.inertia_, -model.score(given, sample_weight=weights)], cost, rtol)
    assert_allclose(to_numpy(model.transform(given)), cdist(X, centres, "cos", w=scales), 0, rtol)


@pytest.mark.parametrize(
    ("dtype", "rtol", "weights", "scales"),
    [("f8", 1e-11, WEIGHTS, SCALES), ("f4", 1e-5, None, None)],
)
def test_the_textbooks_result_from_the_same_start(backend, dtype, rtol, weights, scales):
    X = RAYS.astype(dtype)
    given = backend.asarray(X.copy())
    model = cosine(7, init=X[:7], feature_weights=scales, device=backend.device)
    model.fit(given, sample_weight=weights)
    assert backend.to_numpy(model.cluster_centers_).dtype == dtype
    assert_is_the_textbooks(model, given, X, weights, scales, rtol, backend.to_numpy)
    assert_array_equal(backend.to_numpy(given), X)


@pytest.mark.parametrize(
    "form", [scipy.sparse.csr_array, lambda X: HostBlocks.of_table(X, 70, "cpu", WEIGHTS)]
)
def test_sparse_rows_and_blocks(form):
    X = np.where(np.abs(RAYS) > 0.05 * LENGTHS, RAYS, 0)
    given = form(X)
    model = cosine(7, init=X[:7], feature_weights=SCALES).fit(given, sample_weight=WEIGHTS)
    assert_is_the_textbooks(model, given, X, WEIGHTS, SCALES, 1e-9)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("dtype", "power"), [("f4", 100), ("f8", 900)])
def test_the_length_of_a_row_changes_no_bit(form, dtype, power):
    X = RAYS.astype(dtype)
    stretched = np.ldexp(X, np.resize([power, 0, -power, 3], (240, 1)))
    plain, found = (cosine(5, random_state=0).fit(form(rows)) for rows in (X, stretched))
    assert_array_equal(found.cluster_centers_, plain.cluster_centers_)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_row_of_zeros_is_named(form):
    X = RAYS.copy()
    X[17] = [0, 0, 0, 0, 5, 0]
    with pytest.raises(ValueError, match="row 17 of X is zero in every column that has weight"):
        cosine(3, feature_weights=SCALES).fit(form(X))
    model = cosine(3).fit(form(X))
    X[17] = 0
    for method in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match="row 17 of X is all zero"):
            method(form(X))
    with pytest.raises(ValueError, match="row 1 of init is all zero"):
        cosine(2, init=X[16:18]).fit(form(RAYS))


def test_opposite_rows_keep_their_centre():
    model = cosine(1, init=[[0, 3]]).fit([[1, 0], [-2, 0]])
    assert model.cluster_centers_.tolist() == [[0, 1]]
    assert model.inertia_ == 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_multiples_of_a_row_are_one_row(dtype):
    X = np.array([[1, 3, 7], [5, 1, 1], [2, 9, 1]])[GROUPS] * np.arange(1, 241)[:, None]
    with pytest.warns(ConvergenceWarning, match="so there are 3"):
        model = cosine(5, random_state=0).fit(X.astype(dtype))
    assert (model.inertia_, model.n_iter_) == (0, 2)


def test_edited_centres_count_by_their_direction_and_are_saved(tmp_path):
    model = cosine(3, random_state=0).fit(RAYS)
    distances = model.transform(RAYS)
    model.cluster_centers_ *= [[1], [50], [0.01]]
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model").transform(RAYS), distances, atol=1e-14)


def test_tol_is_a_share_of_the_cost():
    X = RNG.normal(size=(2000, 4))
    rough, full = (cosine(9, init=X[:9], tol=tol).fit(X) for tol in (1e-3, 0))
    assert 3 < rough.n_iter_ < full.n_iter_
    assert full.inertia_ < rough.inertia_ < 1.03 * full.inertia_


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_k_is_chosen_by_cosine_distances(form):
    found = select_k(cosine(2, n_init=2), form(RAYS), range(2, 5), random_state=0)
    assert found.best_k == 3
    expected = silhouette_score(RAYS, GROUPS, metric="cosine")
    assert found.table["silhouette"].max() == pytest.approx(expected)


def test_a_table_gets_it_by_naming_the_method():
    frame = pd.DataFrame(RAYS, columns=[*"abcdef"])
    model = TableClustering(3, method="kmeans", metric="cosine").fit(frame)
    assert (model.estimator_.metric, model.summary_["metric"]) == ("cosine", "cosine")
    assert adjusted_rand_score(model.predict(frame), GROUPS) == 1
    assert TableClustering(3, metric="cosine").fit(frame).summary_["method"] == "kmedoids"
    with pytest.raises(ValueError, match="kmeans takes only euclidean or cosine"):
        TableClustering(3, method="kmeans", metric="manhattan").fit(frame)
