import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from gpuclust.hierarchy.divisive import DivisiveClustering
from tests.divisive.oracle import splits_of, squares
from tests.hard_inputs import blobs


def bisecting(k=2, **arguments):
    return DivisiveClustering(k, **{"method": "bisecting", "random_state": 0} | arguments)


def test_each_split_is_two_means_at_the_height_of_its_sum_of_squares(backend):
    X = blobs(60 if backend.name == "portable" else 300, 35)  # more than a warp's run, and wider
    model = bisecting(4, device=backend.device).fit(backend.asarray(X))
    for a, b, height in splits_of(model.linkage_matrix_):
        assert height == pytest.approx(np.sqrt(2 * squares(X[a + b])))
        gaps = np.linalg.norm(X[a + b, None] - [X[a].mean(axis=0), X[b].mean(axis=0)], axis=2)
        assert np.mean(gaps.argmin(axis=1) == np.repeat([0, 1], [len(a), len(b)])) > 0.97
    assert_allclose(model.linkage_matrix_, bisecting(4).fit(X).linkage_matrix_)


def test_it_finds_groups_and_labels_new_rows():
    truth = np.arange(12_000) % 6
    X = 3.0 ** truth[:, None] * [10, 5] + np.random.default_rng(0).normal(size=(12_000, 2))
    model = bisecting(6).fit(X[:10_000])
    assert adjusted_rand_score(truth, np.append(model.labels_, model.predict(X[10_000:]))) == 1


def test_rows_midway_between_two_means_are_predicted_as_they_were_fitted():
    X = 0.1 * np.indices((5, 5, 3)).reshape(3, -1).T
    for seed in range(10):
        model = bisecting(40, random_state=seed).fit(X)
        assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("factor", [1, 1e-30, 1e30])
def test_weights_and_units(factor):
    X, w = blobs(80), np.array([9, 0, 0.25])
    expected = bisecting(5).fit(X * np.sqrt(w))
    for metric, power in ("euclidean", 1), ("sqeuclidean", 2):
        model = bisecting(5, metric=metric, metric_params={"w": w}).fit(X * factor)
        heights = (expected.linkage_matrix_[:, 2] * factor) ** power
        assert_allclose(model.linkage_matrix_[:, 2], heights)
        # A far row changes the scale at which the others are compared.
        new = np.vstack([X * factor, np.full(3, 1e9 * factor)])
        assert_array_equal(model.predict(new)[:-1], expected.labels_)


def test_cosine_sees_directions_alone():
    X = blobs(80)
    lengths = np.random.default_rng(0).uniform(1, 100, (80, 1))
    model = bisecting(5, metric="cosine").fit(X * lengths)
    expected = bisecting(5).fit_predict(X / np.linalg.norm(X, axis=1, keepdims=True))
    assert_array_equal(model.labels_, expected)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("metric", ["manhattan", "gower", "precomputed", "levenshtein", max])
def test_a_metric_without_means_is_refused(metric):
    with pytest.raises(ValueError, match='method="diana" takes'):
        bisecting(metric=metric).fit(blobs(9))
