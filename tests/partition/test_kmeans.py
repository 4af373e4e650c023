"""`KMeans` against a naive Lloyd, and on hard inputs."""

import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import KMeans, KPrototypes, MiniBatchKMeans
from gpuclust.ops.cpu.partition import CpuAssignment, CpuBounds
from tests import hard_inputs
from tests.hard_inputs import THIRDS, blobs
from tests.partition import oracle
from tests.support.cache import CHECKOUT

REPEATS = "a random start depends on the order and the number of the rows"


@parametrize_with_checks(
    [KMeans(3), MiniBatchKMeans(3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": REPEATS for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore:X has too few distinct rows")
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("dtype", "rtol"), [("f8", 1e-11), ("f4", 1e-4)])
@pytest.mark.parametrize(("n", "d", "k"), [(300, 1, 3), (530, 19, 35)])
@pytest.mark.parametrize("weighted", [False, True])
def test_lloyds_labels_from_the_same_start(backend, dtype, rtol, n, d, k, weighted):
    rng = np.random.default_rng(n)
    X, start = blobs(n, d, k=6).astype(dtype), np.arange(k)
    weights, scales = (rng.uniform(0.5, 2, size) if weighted else None for size in (n, d))
    model = KMeans(k, init=X[start], feature_weights=scales, device=backend.device)
    given = backend.asarray(X)
    model.fit(given, sample_weight=weights)
    scales = np.ones(d) if scales is None else scales
    labels, means, cost = oracle.k_means(X, start, weights=weights, scales=scales)

    assert type(model.labels_) is type(model.cluster_centers_) is type(given)
    assert_array_equal(backend.to_numpy(model.labels_), labels)
    assert_array_equal(backend.to_numpy(model.predict(given)), labels)
    assert_allclose(backend.to_numpy(model.cluster_centers_), means, atol=rtol)
    assert_allclose([model.inertia_, -model.score(given, sample_weight=weights)], cost, rtol)
    distances = backend.to_numpy(model.transform(given))
    assert distances.dtype == dtype
    assert_allclose(distances, cdist(X, means, w=scales), rtol, rtol)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), labels)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@mock.patch("gpuclust.ops.cpu.partition._FEWEST_CELLS_FOR_BOUNDS", 0)
def test_every_remainder_of_the_columns_and_the_rows(dtype):
    """The CPU takes four columns, 16 rows and four centres at a time."""
    for d in range(2, 10):
        X, start = blobs(250 + 37 * d, d, k=6).astype(dtype), np.arange(d + 3)
        model = KMeans(len(start), init=X[start], tol=1e-30, device="cpu").fit(X)
        labels, means, _ = oracle.k_means(X, start, scales=np.ones(d))
        assert_array_equal(model.labels_, labels)
        assert_allclose(model.cluster_centers_, means, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-110, 1e-25, 1, 1e100])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_small_table_gets_the_same_bits_without_bounds(monkeypatch, unit, offset):
    X = unit * (np.round(blobs(200, 5)) + offset)
    model = KMeans(6, tol=1e-9, random_state=0, device="cpu")
    bounded = clone(model).fit(X)
    monkeypatch.setattr("gpuclust.ops.cpu.partition._FEWEST_CELLS_FOR_BOUNDS", np.inf)
    assert_array_equal(model.fit_predict(X), bounded.labels_)
    assert_array_equal(model.cluster_centers_, bounded.cluster_centers_)


def test_a_processor_with_narrow_vectors_gives_those_labels_too(tmp_path):
    code = (
        f"import {__name__} as t; t.test_every_remainder_of_the_columns_and_the_rows('f4');"
        "import tests.partition.test_filter as f;"
        "f.test_labels_and_margins('bisectors', 'f4', True);"
        "import tests.hierarchy.test_few_rows as h;"
        "h.test_every_size_around_a_pack_or_a_panel('ward')"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, env=os.environ | generic, check=True)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_change_no_label_and_the_cost_never_rises(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(1500, 3000), rng.choice([1, 2, 5, 40]), rng.integers(2, 70)
    X = blobs(n, d, seed, k=9) if seed % 2 else rng.random((n, d))
    X, costs = (X + rng.choice([0, 1e7])) * rng.choice([1, 1e-30, 1e30]), []
    for max_iter in (1, 2, 5, 12):
        model = KMeans(k, init=X[:k], max_iter=max_iter).fit(X)
        assert_array_equal(model.labels_, oracle.nearest(X, model.cluster_centers_))
        costs.append(model.inertia_)
    assert costs == sorted(costs, reverse=True)


@pytest.mark.parametrize("seed", range(12))
def test_steps_taken_in_one_kernel_change_no_bit(monkeypatch, seed):
    rng, lloyd_steps, taken = np.random.default_rng(seed), CpuAssignment.lloyd_steps, []
    X = (rng.random((600, 5)) * 6).astype(rng.choice(["f4", "f8"]))
    options = {"n_init": 2, "max_iter": rng.choice([1, 3, 300]) if seed > 1 else 300}
    model = KMeans(int(rng.integers(2, 40)), init="random", random_state=seed, **options)
    if seed % 2:
        X[:, 3:], X[rng.random(600) < 0.1, 0] = X[:, 3:].round(), np.nan
        model = KPrototypes(model.n_clusters, categorical=[3, 4], random_state=seed, **options)

    def counted(*arguments):
        taken.append((result := lloyd_steps(*arguments))[1])
        return result

    monkeypatch.setattr(CpuAssignment, "lloyd_steps", counted)
    found = clone(model).fit(X)
    monkeypatch.delattr(CpuAssignment, "lloyd_steps")
    model.fit(X)
    assert (sum(taken) > 0) == (model.max_iter > 1)
    for name in ("labels_", "cluster_centers_", "inertia_", "n_iter_"):
        assert_array_equal(getattr(found, name), getattr(model, name))


@pytest.mark.parametrize("seed", range(12))
def test_a_small_table_draws_the_seeds_of_the_general_loop(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((rng.integers(30, 400), 5)) * 4).astype(rng.choice(["f4", "f8"]))
    weights = rng.integers(3, size=len(X)) if seed % 3 else None
    options = {"n_init": 2, "max_iter": 1, "random_state": seed}
    model = KMeans(int(rng.integers(1, 15)), **options)
    if seed % 2:
        X[:, 3:] = X[:, 3:].round()
        X[rng.random(len(X)) < 0.2, 0] = np.nan
        model = KPrototypes(model.n_clusters, categorical=[3, 4], init="k-means++", **options)
    found = clone(model).fit(X, sample_weight=weights)
    monkeypatch.delattr(CpuAssignment, "spread_out")
    model.fit(X, sample_weight=weights)
    assert_array_equal(found.cluster_centers_, model.cluster_centers_)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_does_not_choose_among_starts_that_find_the_same_clusters(seed):
    X = blobs(300, 4, seed, k=3) + 100 * np.eye(4)[np.arange(300) % 3]
    first, best = (KMeans(3, n_init=count, random_state=0).fit_predict(X) for count in (1, 10))
    assert_array_equal(best, first)


@pytest.mark.parametrize(("unit", "weight"), [(1e110, 1e90), (1e-110, 1e-102)])
def test_weighted_squares_out_of_range_are_refused(unit, weight):
    with pytest.raises(ValueError, match="out of range"):
        KMeans(3, feature_weights=[weight] * 2).fit(blobs(50, 2) * unit)


def test_bounds_skip_most_searches(monkeypatch):
    made = []
    monkeypatch.setattr(
        "gpuclust.ops.cpu.partition.CpuBounds",
        lambda *arguments: made.append(CpuBounds(*arguments)) or made[-1],
    )
    X = blobs(5000, 8, k=10)
    model = KMeans(12, init=X[:12]).fit(X)
    assert model.n_iter_ > 10
    assert made[0].searched < 0.4 * len(X) * model.n_iter_


@pytest.mark.parametrize("name", ["gps", "timestamps", "two_cities"])
def test_data_far_from_the_origin(backend, name):
    X = getattr(hard_inputs, name)()
    truth = np.repeat(range(4), 75) if name == "two_cities" else THIRDS
    model = KMeans(truth[-1] + 1, random_state=0, device=backend.device).fit(backend.asarray(X))
    labels, centres = map(backend.to_numpy, (model.labels_, model.cluster_centers_))
    assert adjusted_rand_score(labels, truth) == 1
    assert_array_equal(labels, oracle.nearest(X, centres))
    assert_array_equal(model.predict(X), labels)
    assert_allclose(model.transform(X), cdist(X, centres), 1e-5)


@pytest.mark.parametrize("tol", [0, 1e-6])
def test_an_outlier_does_not_end_the_fit_and_weight_zero_deletes_it(tol):
    X = np.random.default_rng(0).random((3000, 2))
    wider, weights = np.vstack([X, [9999, 9999]]), np.append(np.ones(3000), 0)
    plain = KMeans(5, tol=tol, random_state=0).fit(X)
    weighted = KMeans(5, tol=tol, random_state=0).fit(wider, sample_weight=weights)
    assert plain.n_iter_ == weighted.n_iter_ > 5
    assert_allclose(weighted.cluster_centers_, plain.cluster_centers_)
    counted = KMeans(6, init=wider[-6:], tol=tol).fit(wider)
    assert_allclose(counted.inertia_, oracle.k_means(wider, np.arange(-6, 0))[2], 1e-4)


def test_integer_weights_are_repeated_rows():
    X, counts = blobs(200), np.random.default_rng(0).integers(4, size=200)
    weighted = KMeans(5, init=X[:5]).fit(X, sample_weight=counts)
    repeated = KMeans(5, init=X[:5]).fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_allclose(weighted.inertia_, repeated.inertia_)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(backend, kind, init):
    X = np.array([[0.1, 7], [0.2, 3], [0.3, 1e-3]])[THIRDS[::5]]
    model = kind(5, init=init, n_init=1, max_iter=3, random_state=0, device=backend.device)
    with pytest.warns(ConvergenceWarning, match="too few distinct rows for 5 clusters"):
        model.fit(backend.asarray(X))
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(backend.to_numpy(model.labels_), THIRDS[::5]) == 1


def test_empty_clusters_are_reseeded(backend):
    X = blobs(200)
    start = np.vstack([X[:1], X[:1], np.full((2, 3), 1e3)])
    model = KMeans(4, init=start, device=backend.device).fit(backend.asarray(X))
    assert np.bincount(backend.to_numpy(model.labels_), minlength=4).all()
    assert model.inertia_ < 1.2 * KMeans(4, n_init=5, random_state=0).fit(X).inertia_


def test_a_function_gives_each_start_from_the_rows_that_have_weight(backend):
    X = blobs(120)
    weights = np.arange(120) % 2
    starts = []

    def drawn(rows, k, random_state):
        assert_array_equal(rows, X[1::2])
        starts.append(2 * random_state.permutation(60)[:k] + 1)
        return X[starts[-1]]

    model = KMeans(4, init=drawn, n_init=3, random_state=0, device=backend.device)
    model.fit(backend.asarray(X), sample_weight=weights)
    assert len(np.unique(starts, axis=0)) == 3
    costs = [oracle.k_means(X, start, weights=weights)[2] for start in starts]
    assert model.inertia_ == pytest.approx(min(costs))


def test_scikit_learns_routes_and_positional_weights_change_nothing():
    X = scipy.sparse.csr_array(blobs(60))
    weights = np.arange(1, 61)
    plain = KMeans(4, init=X[:4].toarray()).fit(X, sample_weight=weights)
    other = KMeans(4, init=lambda X, k, random_state: X[:k], algorithm="elkan", copy_x=False)
    assert_array_equal(other.fit_predict(X, None, weights), plain.labels_)
    assert_array_equal(other.fit_transform(X, None, weights), plain.transform(X))


def test_a_seed_starts_alike_on_every_back_end(backend):
    X = blobs(400, k=9)
    found = KMeans(7, random_state=3, device=backend.device).fit(backend.asarray(X))
    expected = KMeans(7, random_state=3, device="cpu").fit(X)
    assert_array_equal(backend.to_numpy(found.labels_), expected.labels_)


def test_greedy_starts_find_separate_blobs_and_restarts_help():
    rng = np.random.default_rng(0)
    truth = np.repeat(range(25), 20)
    X = 30 * np.column_stack(divmod(truth, 5)) + rng.normal(size=(500, 2))
    found = [KMeans(25, random_state=seed).fit_predict(X) for seed in range(10)]
    assert sum(adjusted_rand_score(labels, truth) == 1 for labels in found) >= 9
    one, many = (KMeans(25, init="random", n_init=n, random_state=0).fit(X) for n in (1, 20))
    assert many.inertia_ < one.inertia_


def test_the_same_bits_on_any_number_of_threads(monkeypatch):
    X, models = blobs(60_000, 8).astype("f4"), []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        models.append(KMeans(9, max_iter=10, random_state=0).fit(X))
    assert_array_equal(models[0].cluster_centers_, models[1].cluster_centers_)
    assert models[0].inertia_ == models[1].inertia_


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_rows_give_the_dense_result(kind):
    X = np.where(blobs(300, 30) > 3, blobs(300, 30), 0)
    X[:, 0] += 1e9
    model = KMeans(4, init=X[:4]).fit(kind(X))
    labels, means, cost = oracle.k_means(X, np.arange(4))
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, means, atol=1e-5)
    assert_allclose(model.inertia_, cost, 1e-7)
    assert_array_equal(model.predict(kind(X)), labels)


def test_frames_match_by_name():
    frame = pd.DataFrame(blobs(50), columns=["a", "b", "c"])
    model = KMeans(3, random_state=0).fit(frame)
    assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.labels_)
    with pytest.raises(ValueError, match="lacks column 'b'"):
        model.predict(frame[["a", "c"]])


def test_an_iteration_waits_for_the_gpu_once(emulated):
    X, waits = blobs(300, k=1), []
    for max_iter in (2, 6):
        before = emulated.gpu.waits
        model = KMeans(5, init=X[:5], max_iter=max_iter, device="cuda").fit(emulated.asarray(X))
        waits.append(emulated.gpu.waits - before)
    assert model.n_iter_ == 6
    assert waits[1] - waits[0] == 4


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_clusters": 5}, blobs(4), "n_clusters is 5, but there are only 4 rows"),
        ({}, [[1, 2], [3, np.nan], [0, 0]], "NaN at row 1, column 1"),
        ({}, scipy.sparse.csr_array([[1, 2], [np.inf, 0]]), "infinity at row 1, column 0"),
        ({}, np.empty((0, 2)), "0 sample"),
        ({}, blobs(9) * 1e200, "out of range"),
        ({"init": "forgy"}, blobs(9), "init must be"),
        ({"init": np.ones((3, 3))}, blobs(9), "init has 3 rows, but n_clusters is 2"),
        ({"n_init": 0}, blobs(9), "n_init"),
        ({"metric": "manhattan"}, blobs(9), 'metric must be "euclidean" or "cosine"'),
        ({"swaps": -1}, blobs(9), 'swaps, unless "auto", must be'),
        ({"algorithm": "full"}, blobs(9), "algorithm must be"),
        ({"copy_x": "no"}, blobs(9), "copy_x must be True or False"),
        ({"init": lambda X, k, random_state: X[:3]}, blobs(9), "init has 3 rows"),
        ({"init": lambda X, k, random_state: X.sort()}, blobs(9), "read-only"),
        ({"tol": -1}, blobs(9), "tol must be"),
        ({"feature_weights": [1, 2]}, blobs(9), "one weight for each of 3 columns"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**{"n_clusters": 2} | options).fit(X)


def test_feature_weights_are_refused_by_name():
    frame = pd.DataFrame(blobs(20), columns=[*"abc"])
    weights = pd.Series({"c": 0, "a": 1, "b": 2})
    with pytest.raises(ValueError, match="feature_weights must be finite"):
        KMeans(2, feature_weights=[1, -1, 1]).fit(frame)
    with pytest.raises(ValueError, match="feature_weights names the columns in another order"):
        KMeans(2, feature_weights=weights).fit(frame)
    assert KMeans(2, feature_weights=weights[frame.columns]).fit(frame).n_clusters_ == 2


def test_centres_may_be_set_with_no_fit():
    model = KMeans(2)
    model.cluster_centers_ = [[0, 0], [3, 4]]
    assert model.predict([[3, 3], [1, 0]]).tolist() == [1, 0]
    assert model.transform([[0, 0]]).tolist() == [[0, 5]]
