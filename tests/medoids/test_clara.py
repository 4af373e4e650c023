import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import KMedoids
from gpuclust.medoids.methods import _sample
from tests.hard_inputs import blobs
from tests.medoids.oracle import cost


def clara(k, **arguments):
    return KMedoids(k, method="clara", **{"random_state": 0} | arguments)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_all_rows_are_judged_in_blocks(backend, monkeypatch, metric):
    for ops in ("cpu.CpuOps", "portable.Ops", "cuda.CudaOps")[: 2 + bool(backend.gpu)]:
        monkeypatch.setattr(f"gpuclust.ops.{ops}.block_cells", 400)
    X = blobs(150)
    D = cdist(X, X)
    model = clara(4, metric=metric, sample_size=50, n_samplings=2, device=backend.device)
    model.fit(backend.asarray(X if metric == "euclidean" else D))
    medoids = backend.to_numpy(model.medoid_indices_)
    assert_array_equal(medoids, clara(4, sample_size=50, n_samplings=2).fit(X).medoid_indices_)
    assert_array_equal(backend.to_numpy(model.labels_), D[:, medoids].argmin(axis=1))
    assert_allclose(model.inertia_, cost(D, medoids))


def test_more_samples_never_cost_more_and_come_close_to_fasterpam():
    X = blobs(1500, k=6)
    costs = [clara(6, sample_size=300, n_samplings=count).fit(X).inertia_ for count in (1, 2, 8)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < 1.05 * KMedoids(6, random_state=0).fit(X).inertia_


def test_a_sample_of_everything_is_fasterpam():
    X = blobs(200)
    assert clara(5).fit(X).inertia_ == KMedoids(5, random_state=0).fit(X).inertia_


def test_a_given_start_is_in_the_sample():
    model = clara(2, init=[90, 7], max_iter=0, sample_size=5).fit(blobs(100))
    assert_array_equal(model.medoid_indices_, [7, 90])


def test_rare_rows_that_the_samples_miss_still_get_the_spare_medoids():
    X = np.zeros((2000, 1))
    X[[5, 900], 0] = 1, 2
    model = clara(3, sample_size=10, n_samplings=1).fit(X)
    assert_array_equal(np.sort(model.cluster_centers_.ravel()), [0, 1, 2])


def test_a_sample_stands_for_the_weights():
    weights, rng, totals = (
        np.array([0, 1, 1, 2, 2, 3, 5, 1e6]),
        np.random.default_rng(0),
        np.zeros(8),
    )
    for _ in range(4000):
        rows, own = _sample(weights, np.array([1]), 5, rng)
        assert {1, 7} <= set(rows)
        totals[rows] += own
    assert_allclose(totals / 4000, weights, 0.06)


def test_a_matrix_that_cannot_fit_is_refused_and_clara_is_named():
    with pytest.raises(MemoryError, match=r'3,000,000 rows needs 72\.\d TB.*method="clara"'):
        KMedoids(2, device="cpu").fit(np.zeros((3_000_000, 1)))
    X = blobs(5000)
    with pytest.raises(MemoryError, match=r"max_memory is 20\.0 MB"):
        KMedoids(4, max_memory=2e7).fit(X)
    assert len(clara(4, max_memory=2e7).fit(X).labels_) == len(X)
    with pytest.raises(MemoryError, match="smaller sample_size"):
        clara(4, max_memory=2e7, sample_size=4000).fit(X)


def test_a_small_gpu_refuses_before_any_launch(emulated):
    emulated.gpu.free_bytes = 100_000
    with pytest.raises(MemoryError, match='method="clara"'):
        KMedoids(device="cuda").fit(blobs(200))
    assert not emulated.gpu.launches
