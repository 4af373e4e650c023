"""The swap search and FasterPAM against the definition, on every back end."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from gpuclust import KMedoids, pairwise_distances
from gpuclust.medoids.fasterpam import Medoids
from gpuclust.ops.choice import back_end
from tests import hard_inputs
from tests.hard_inputs import blobs
from tests.medoids.oracle import assert_no_swap_helps, cost, costs_after_swaps


@pytest.fixture
def fit(backend):
    def run(X, k, weights=None, **arguments):
        model = KMedoids(k, device=backend.device, **{"random_state": 0} | arguments)
        model.fit(backend.asarray(X), sample_weight=weights)
        return model, backend.to_numpy(model.medoid_indices_), backend.to_numpy(model.labels_)

    return run


@pytest.mark.parametrize("medoids", [[7], [0, 1, 2], [3, 9, 299, 5]])
@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-13), ("float32", 1e-5)])
def test_the_changes_of_a_batch(backend, medoids, dtype, atol):
    X, weights = blobs(300), np.random.default_rng(0).random(300) / 300
    X[1] = X[0]  # so one of the cases has an empty cluster
    D, medoids = cdist(X, X).astype(dtype), np.array(medoids)
    expected = costs_after_swaps(D, medoids, weights).min(axis=0) - cost(D, medoids, weights)
    with back_end(backend.asarray(D), backend.device) as ops:
        search = ops.swap_search(ops.upload(D))
        search.assign(Medoids(medoids, D[medoids], weights).assignment)
        assert_allclose(ops.download(search.changes(31, 300))[0], expected[31:], atol=atol)
        rows, changes, distances = search.propose(31, 300, 4)
    assert_allclose(changes, [expected[at : at + 68].min() for at in range(31, 300, 68)], atol=atol)
    assert_allclose(changes, expected[rows], atol=atol)
    assert_array_equal(distances, D[rows])


@pytest.mark.parametrize("init", ["k-medoids++", "random", "build"])
def test_ruspini_as_in_r(data_dir, fit, init):
    X = pd.read_csv(data_dir / "classic" / "ruspini.csv").to_numpy()
    model, medoids, _ = fit(X, 4, init=init)
    assert_array_equal(medoids + 1, [10, 32, 52, 70])
    assert_allclose(model.inertia_, 861.478111093)


def test_build_is_rs(data_dir, fit):
    X = pd.read_csv(data_dir / "classic" / "ruspini.csv").to_numpy()
    assert_allclose(fit(X, 4, init="build", max_iter=0)[0].inertia_, 1292.173829940)


@pytest.mark.parametrize(
    ("metric", "params", "k"),
    [
        ("euclidean", {}, 1),
        ("sqeuclidean", {"w": [1, 5, 0.5]}, 7),
        ("minkowski", {"p": 3}, 2),
        ("cosine", {}, 4),
        ("gower", {"ordinal": [0]}, 5),
        ("precomputed", {}, 6),
    ],
)
def test_no_swap_helps(fit, metric, params, k):
    X = blobs(270 if metric == "precomputed" else 70)  # two batches, or one
    if metric == "precomputed":
        X = D = cdist(X, X, "cityblock")
    else:
        D = pairwise_distances(X, metric=metric, **params)
    model, medoids, labels = fit(X, k, metric=metric, metric_params=params)
    assert_no_swap_helps(D, medoids)
    assert_array_equal(labels, D[:, medoids].argmin(axis=1))
    assert_allclose(model.inertia_, cost(D, medoids))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.filterwarnings("ignore:n_clusters is")
def test_no_swap_helps_with_ties_blanks_and_weights(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(20, 700))
    X = rng.integers(rng.integers(2, 30), size=(n, 3)).astype(float)
    X[rng.random(X.shape) < 0.1 * (seed % 2)] = np.nan
    metric, weights = ["manhattan", "gower"][seed % 2], rng.integers(1, 9, n) ** 3.0
    model = KMedoids(int(rng.integers(1, 20)), metric=metric, init="random", random_state=seed)
    model.fit(X, sample_weight=weights)
    assert_no_swap_helps(pairwise_distances(X, metric=metric), model.medoid_indices_, weights)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(np.unique(model.labels_), np.arange(len(model.medoid_indices_)))


@pytest.mark.parametrize("k", [200, 399, 400])
def test_many_clusters(k):
    X = blobs(400)
    model = KMedoids(k, random_state=0).fit(X)
    assert len(model.medoid_indices_) == k
    assert_no_swap_helps(cdist(X, X), model.medoid_indices_)


def test_each_pass_lowers_the_cost():
    X = np.random.default_rng(0).random((600, 4))
    final = KMedoids(12, init=np.arange(12)).fit(X)
    start = KMedoids(12, init=np.arange(12), max_iter=0).fit(X)
    assert_array_equal(start.medoid_indices_, np.arange(12))
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        early = KMedoids(12, init=np.arange(12), max_iter=1).fit(X)
    assert start.inertia_ > early.inertia_ > final.inertia_
    assert (start.n_iter_, early.n_iter_) == (0, 1)


def test_more_starts_keep_the_best():
    X = np.random.default_rng(0).random((300, 2))
    rng = np.random.default_rng(1)
    singles = [KMedoids(15, random_state=rng).fit(X).inertia_ for _ in range(5)]
    assert KMedoids(15, n_init=5, random_state=1).fit(X).inertia_ == min(singles) < max(singles)


@pytest.mark.parametrize(("name", "k"), [("gps", 3), ("timestamps", 3), ("two_cities", 4)])
def test_data_far_from_the_origin(backend, fit, name, k):
    X = getattr(hard_inputs, name)()[::5]
    D = cdist(X.astype("f8"), X.astype("f8"))
    model, medoids, labels = fit(X, k)
    assert_no_swap_helps(D, medoids, rtol=1e-6)
    assert_array_equal(labels, np.repeat(np.arange(k), 60 // k))
    assert_array_equal(backend.to_numpy(model.predict(backend.asarray(X))), labels)


@pytest.mark.parametrize("unit", [2.0**-80, 2.0**60])
def test_units_do_not_matter(unit):
    X, model = blobs(80).astype("f4"), KMedoids(4, metric="sqeuclidean", random_state=0)
    if unit < 1:
        model.set_params(metric="euclidean")
    medoids, inertia = model.fit(X).medoid_indices_, model.inertia_
    assert_array_equal(model.fit(X * np.float32(unit)).medoid_indices_, medoids)
    assert_allclose(model.inertia_, inertia * (unit if unit < 1 else unit**2))


def test_the_same_bits_for_any_number_of_threads(monkeypatch):
    X, results = np.random.default_rng(0).random((900, 3)), []
    monkeypatch.setattr("gpuclust.kernels.cpu.threads._WORK_PER_THREAD", 1)
    for threads in (1, 3):
        for home in ("gpuclust.kernels.cpu.threads", "gpuclust.ops.cpu.medoids"):
            monkeypatch.setattr(f"{home}.thread_count", lambda threads=threads: threads)
        model = KMedoids(9, random_state=0).fit(X)
        results.append((model.inertia_, model.n_iter_, model.medoid_indices_.tolist()))
    assert results[0] == results[1]


def test_a_gpu_waits_once_a_batch_and_keeps_the_matrix(emulated):
    X, gpu = blobs(520), emulated.gpu
    model = KMedoids(4, init=[0, 1, 2, 3], device="cuda").fit(X)
    batches = gpu.launches["swap_sums", None]
    assert batches == gpu.launches["swap_changes", None] <= 3 * model.n_iter_
    assert gpu.waits <= batches + 6
    assert gpu.downloaded_bytes <= (batches + 1) * 33 * len(X) * 8
    expected = KMedoids(4, init=[0, 1, 2, 3], device="cpu").fit(X)
    assert_array_equal(model.medoid_indices_, expected.medoid_indices_)
