"""`BisectingKMeans` against scikit-learn's, from the same starts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import BisectingKMeans, TableClustering, load, save
from tests.hard_inputs import THIRDS, blobs
from tests.partition import oracle

RNG = np.random.default_rng(0)
X = blobs(200, 4, k=5)
NEW = RNG.uniform(X.min(axis=0), X.max(axis=0), (300, 4))
REPEATS = "a random start depends on the order and the number of the rows"


def first_rows(X, k, random_state):
    return X[:k].copy()  # scikit-learn writes to it


def ours(k, **options):
    return BisectingKMeans(k, init=first_rows, **options)


def theirs(k, **options):
    return sklearn.cluster.BisectingKMeans(k, init=first_rows, tol=0, **options)


@parametrize_with_checks(
    [BisectingKMeans(3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": REPEATS for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore:X has too few distinct rows")
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def skip_if_a_function_cannot_start_theirs():
    try:
        theirs(3).fit(X)
    except ValueError:
        pytest.skip("this scikit-learn wants n_clusters centres for a split in two")


@pytest.mark.parametrize(
    ("strategy", "weights"),
    [("biggest_inertia", RNG.uniform(0.1, 9, 200)), ("largest_cluster", None)],
)
def test_scikit_learns_result(backend, strategy, weights):
    skip_if_a_function_cannot_start_theirs()
    expected = theirs(7, bisecting_strategy=strategy).fit(X, sample_weight=weights)
    model = ours(7, bisecting_strategy=strategy, device=backend.device)
    given = backend.asarray(X)
    assert type(model.fit_predict(given, sample_weight=weights)) is type(given)
    assert_array_equal(backend.to_numpy(model.labels_), expected.labels_)
    assert_allclose(backend.to_numpy(model.cluster_centers_), expected.cluster_centers_)
    assert_allclose(model.inertia_, expected.inertia_)
    assert_allclose(model.score(given), expected.score(X))
    assert_array_equal(backend.to_numpy(model.predict(backend.asarray(NEW))), expected.predict(NEW))


def test_sparse_rows_give_the_dense_result():
    rows = np.where(X > 0, X, 0) + np.array([0, 0, 0, 1e8])
    sparse = scipy.sparse.csr_array(rows)
    found, expected = (BisectingKMeans(6, random_state=0).fit(own) for own in (sparse, rows))
    assert_array_equal(found.labels_, expected.labels_)
    assert_array_equal(found.predict(sparse), expected.labels_)
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-6)


def test_the_largest_cluster_is_that_of_most_weight():
    rows = np.array([[0], [1], [2], [50], [51]])
    model = BisectingKMeans(3, bisecting_strategy="largest_cluster", random_state=0)
    labels = model.fit_predict(rows, sample_weight=[1, 1, 1, 2, 2])
    assert adjusted_rand_score(labels, [0, 0, 0, 1, 2]) == 1


def test_predict_follows_the_splits_until_the_centres_are_edited(tmp_path):
    model = ours(7).fit(X)
    nearest = oracle.nearest(NEW, model.cluster_centers_)
    save(model.set_params(init="random"), tmp_path / "model")  # a file holds no function
    assert (model.predict(NEW) != nearest).any()
    assert_array_equal(load(tmp_path / "model").predict(NEW), model.predict(NEW))
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(NEW), 6 - nearest)


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_equal_rows_are_never_split(strategy, init):
    rows = np.array([[0.1, 7], [0.2, 3], [0.3, 1e-3]])[THIRDS]
    model = BisectingKMeans(5, init=init, bisecting_strategy=strategy, random_state=0)
    with pytest.warns(ConvergenceWarning, match="so there are 3"):
        assert adjusted_rand_score(model.fit_predict(rows), THIRDS) == 1


def test_one_cluster_is_the_mean(tmp_path):
    save(BisectingKMeans(1).fit(X), tmp_path / "model")
    model = load(tmp_path / "model")
    assert_allclose(model.cluster_centers_, [X.mean(axis=0)])
    assert_allclose(model.inertia_, len(X) * X.var(axis=0).sum())
    assert not model.predict(NEW).any()


def test_a_table_takes_it_by_name():
    model = TableClustering(4, method="bisecting-kmeans", n_init=2).fit(pd.DataFrame(X))
    assert (type(model.estimator_), model.estimator_.n_init) == (BisectingKMeans, 2)
    assert_array_equal(model.predict(pd.DataFrame(X)), model.labels_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": X[:2]}, "each split needs its own start"),
        ({"init": "cao"}, "init must be"),
        ({"bisecting_strategy": "widest"}, "bisecting_strategy must be"),
        ({"tol": -1}, "tol must be"),
        ({"algorithm": "full"}, "algorithm must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        BisectingKMeans(2, **options).fit(X)
