"""The online update."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import KMeans, MiniBatchKMeans, load, save
from tests.hard_inputs import blobs, timestamps
from tests.partition import oracle


def test_single_rows_follow_the_textbook_update(backend):
    X = blobs(25)
    model = MiniBatchKMeans(3, init=X[:3], device=backend.device)
    model.partial_fit(backend.asarray(X[:3]))
    centres, counts = X[:3].copy(), np.ones(3)
    for row in X[3:]:
        model.partial_fit(backend.asarray(row[None]))
        (k,) = oracle.nearest(row[None], centres)
        counts[k] += 1
        centres[k] += (row - centres[k]) / counts[k]
    assert_allclose(backend.to_numpy(model.cluster_centers_), centres)


def test_each_centre_is_the_weighted_mean_of_all_that_it_took():
    X, weights = timestamps()[np.random.default_rng(0).permutation(300)], np.arange(300) % 3
    model = MiniBatchKMeans(3, init=1.7e9 + np.array([[0], [10], [20]]))
    for rows in np.split(np.arange(300), 5):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    labels = model.predict(X)
    means = [np.average(X[labels == k, 0] - 1.7e9, weights=weights[labels == k]) for k in range(3)]
    assert_allclose(model.cluster_centers_[:, 0] - 1.7e9, means, atol=1e-6)


def test_a_fit_costs_little_more_than_lloyds_and_stops_early():
    X = blobs(20_000, 5, k=8)
    model = MiniBatchKMeans(8, n_init=3, random_state=0).fit(X)
    assert model.inertia_ < 1.01 * KMeans(8, n_init=3, random_state=0).fit(X).inertia_
    assert model.n_iter_ < 20
    assert_array_equal(model.labels_, oracle.nearest(X, model.cluster_centers_))


@pytest.mark.parametrize("seed", range(4))
def test_three_heavy_rows_count_as_their_copies_would(seed):
    X = np.vstack([np.random.default_rng(0).normal(size=(20_000, 3)), 50 * np.eye(3)])
    weights = np.append(np.ones(20_000), [20_000] * 3)
    least = np.sum((X[:-3] - X[:-3].mean(axis=0)) ** 2)
    model = MiniBatchKMeans(4, random_state=seed).fit(X, sample_weight=weights)
    assert model.inertia_ < 1.01 * least


def test_weighted_batches_have_no_bias(backend):
    rng = np.random.default_rng(0)
    X = rng.random((400, 1))
    weights = np.where(X[:, 0] > 0.9, 50, rng.integers(3, size=400))
    model = MiniBatchKMeans(1, batch_size=100, max_iter=5, random_state=0, device=backend.device)
    model.fit(backend.asarray(X), sample_weight=weights)
    centre = backend.to_numpy(model.cluster_centers_)[0]
    assert_allclose(centre, np.average(X, axis=0, weights=weights), atol=0.02)


def test_max_iter_bounds_the_passes():
    model = MiniBatchKMeans(3, max_iter=10, batch_size=64, max_no_improvement=None, random_state=0)
    assert model.fit(blobs(300)).n_iter_ == 10


def test_centres_set_with_no_fit_are_saved_and_start_the_batches(tmp_path):
    model = MiniBatchKMeans(2)
    model.cluster_centers_ = np.array([[0.0], [10.0]])
    save(model, tmp_path / "model")
    for own in (load(tmp_path / "model"), model):
        assert own.partial_fit([[12], [1], [3], [8]]).cluster_centers_.tolist() == [[2], [10]]


@pytest.mark.parametrize("unit", [1, 1e6])
def test_tol_stops_at_the_first_small_move_in_any_unit(unit):
    """Each batch is the whole table, so `partial_fit` retraces the fit."""
    X = unit * np.random.default_rng(0).random((300, 3))
    model = MiniBatchKMeans(5, init=X[:5], tol=1e-4, max_no_improvement=None).fit(X)
    stepped = MiniBatchKMeans(5, init=X[:5])
    path = [stepped.partial_fit(X).cluster_centers_ for _ in range(model.n_steps_)]
    moves = (np.diff(path, axis=0) ** 2).sum(axis=(1, 2)) / X.var(axis=0).mean()
    assert moves[-1] <= 1e-4 < moves[:-1].min()


def test_no_patience_stops_at_the_second_batch():
    assert MiniBatchKMeans(3, max_no_improvement=0).fit(blobs(300)).n_steps_ == 2


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_reassignment_gives_up_a_light_centre_only_if_asked(backend, method):
    X = np.append(np.random.default_rng(0).random(299), 9)[:, None]

    def farthest(**options):
        model = MiniBatchKMeans(3, init=[[0], [1], [9]], max_iter=2, random_state=0, **options)
        getattr(model.set_params(device=backend.device), method)(backend.asarray(X))
        return backend.to_numpy(model.cluster_centers_).max()

    assert farthest() == farthest(reassignment_ratio=0.001) == 9
    assert farthest(reassignment_ratio=0.01) < 2
    assert farthest(reassignment_ratio=5) < 2


def test_without_labels_the_centres_are_the_same_and_the_cost_is_estimated():
    X = blobs(5000, k=4)
    model = MiniBatchKMeans(4, random_state=0).fit(X, sample_weight=3)
    labels, centres, cost = model.labels_, model.cluster_centers_, model.inertia_
    model.set_params(compute_labels=False)
    assert_array_equal(model.fit_predict(X, sample_weight=3), labels)
    assert_array_equal(model.cluster_centers_, centres)
    assert model.inertia_ == pytest.approx(cost, 0.05)
    assert not hasattr(model, "labels_")
    assert not hasattr(model.partial_fit(X), "labels_")


def test_a_sample_too_small_for_the_start_is_enlarged():
    sizes = []

    def first_rows(X, k, random_state):
        sizes.append(len(X))
        return X[:k]

    with pytest.warns(RuntimeWarning, match="init_size=2 should be larger"):
        MiniBatchKMeans(4, init=first_rows, init_size=2).fit(blobs(50))
    assert sizes == [12] * 3


@pytest.mark.parametrize("name", ["tol", "reassignment_ratio", "compute_labels", "init_size"])
def test_bad_arguments(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        MiniBatchKMeans(2, **{name: -1}).fit(blobs(9))
