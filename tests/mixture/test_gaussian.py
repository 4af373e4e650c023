"""GaussianMixture against scikit-learn, k-means, mclust's figures and the hard inputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from gpuclust import GaussianMixture
from tests.hard_inputs import THIRDS, blobs, gps, timestamps, two_cities
from tests.mixture.samples import peak_bytes, stopping_early

KINDS = ["full", "tied", "diag", "spherical"]
B = THIRDS[:, None] * [10, 0] + np.random.default_rng(0).normal(size=(300, 2))


def given_start(X, kind, k=3):
    d = X.shape[1]
    one = {"diag": np.arange(1.0, d + 1), "spherical": 0.5}.get(kind, np.eye(d) / 2 + 0.1)
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k],
        "precisions_init": one if kind == "tied" else np.array([one] * k),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_start_gives_scikit_learns_fit(backend, kind):
    X = blobs(200, k=3) / 2
    options = given_start(X, kind) | {"tol": 0, "max_iter": 4, "reg_covar": 1e-3}
    on_device = backend.asarray(X)
    with stopping_early():
        theirs = mixture.GaussianMixture(**options).fit(X)
        ours = GaussianMixture(**options, accelerate=False, device=backend.device).fit(on_device)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        found = getattr(ours, name)
        assert type(found) is type(on_device)
        assert_allclose(backend.to_numpy(found), getattr(theirs, name), atol=1e-9, strict=True)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        found = backend.to_numpy(getattr(ours, name)(on_device))
        assert_allclose(found, getattr(theirs, name)(X), atol=1e-8)
    assert (ours.n_iter_, ours.converged_) == (4, False)
    assert ours.lower_bound_ == pytest.approx(theirs.lower_bound_)


def test_hard_em_with_one_variance_and_equal_weights_is_k_means():
    X = blobs(500, k=7)
    theirs = cluster.KMeans(5, init=X[:5], n_init=1, tol=0).fit(X)
    options = {"covariance_type": "tied_spherical", "hard": True, "equal_weights": True}
    ours = GaussianMixture(5, means_init=X[:5], **options).fit(X)
    assert ours.converged_
    assert_array_equal(ours.predict(X), theirs.labels_)
    assert_allclose(ours.means_, theirs.cluster_centers_)
    assert ours.covariances_ == pytest.approx(theirs.inertia_ / X.size)


@pytest.mark.parametrize("seed", range(3))
def test_old_faithful(data_dir, seed):
    X = pd.read_csv(data_dir / "classic/faithful.csv")
    full = GaussianMixture(2, random_state=seed).fit(X)
    assert full.score(X) * len(X) == pytest.approx(-1130.26, abs=0.005)
    tied = GaussianMixture(3, covariance_type="tied", random_state=seed).fit(X)
    assert tied.bic(X) == pytest.approx(2314.3, abs=0.05)


HARD = {
    "gps": (gps(), THIRDS),
    "timestamps": (timestamps(), THIRDS),
    "two cities": (two_cities(), np.arange(300) // 75),
    "small": ((B * 1e-4).astype("f4"), THIRDS),
    "a, b, a + b": (np.c_[B, B.sum(axis=1)].astype("f4"), THIRDS),
    "constant column": (np.c_[B, np.full(300, 0.1)].astype("f4"), THIRDS),
    "far apart units": ((B * [1e-20, 1e5]).astype("f4"), THIRDS),
}


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("name", HARD)
def test_hard_inputs(backend, name, kind):
    X, truth = HARD[name]
    k, on_device = truth.max() + 1, backend.asarray(X)
    model = GaussianMixture(k, covariance_type=kind, random_state=0, device=backend.device)
    labels = backend.to_numpy(model.fit_predict(on_device))
    assert adjusted_rand_score(truth, labels) == 1
    assert model.converged_
    assert not model.degenerate_
    found = backend.to_numpy(model.covariances_)
    found = found[:, 0, 0] if kind == "full" else found[:, 0]
    assert_allclose(found, [X[labels == c, 0].astype("f8").var() for c in range(k)], rtol=1e-3)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_fit_follows_each_columns_offset_and_unit(kind):
    X, unit, offset = blobs(400, k=3) / 3, np.array([1e-7, 1, 1e9]), np.array([0, 1e6, 0])
    plain, moved = (
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(rows)
        for rows in (X, X * unit + offset)
    )
    assert_allclose((moved.means_ - offset) / unit, plain.means_, atol=1e-3)
    assert_allclose(moved.predict_proba(X * unit + offset), plain.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_small_overlapping_component_is_found_at_default_settings(backend, dtype):
    if backend.name == "emulated":
        pytest.skip("too many rows for the emulator; the next test has fewer")
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(0, 1, 9000), rng.normal(3, 1, 1000)].astype(dtype)[:, None]
    model = GaussianMixture(2, random_state=0, device=backend.device).fit(backend.asarray(X))
    assert model.converged_
    assert backend.to_numpy(model.weights_).min() == pytest.approx(0.1, abs=0.01)


def test_float32_converges_on_every_back_end(backend):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(0, 1, 360), rng.normal(3, 1, 40)].astype("f4")[:, None]
    options = {"n_components": 2, "covariance_type": "diag", "random_state": 0}
    model = GaussianMixture(**options, device=backend.device).fit(backend.asarray(X))
    exact = GaussianMixture(**options, tol=1e-12, device="cpu").fit(X)
    assert model.converged_
    assert_allclose(backend.to_numpy(model.weights_), exact.weights_, atol=0.005)
    assert backend.to_numpy(model.predict_proba(backend.asarray(X))).dtype == np.float32


@pytest.mark.parametrize("weight", [1e-60, 1e45])
def test_the_scale_of_the_weights_does_not_matter_in_float32(backend, weight):
    X, options = backend.asarray(B.astype("f4")), {"init_params": THIRDS, "device": backend.device}
    model = GaussianMixture(3, **options).fit(X, sample_weight=np.full(300, weight))
    assert not model.degenerate_
    expected = [rows.mean(axis=0) for rows in np.split(B, 3)]
    assert_allclose(backend.to_numpy(model.means_), expected, atol=1e-5)
    assert model.score(X, sample_weight=np.full(300, weight)) == pytest.approx(model.lower_bound_)


def test_a_distant_row_gets_probabilities_that_add_up_to_one(backend):
    model = GaussianMixture(3, init_params=THIRDS, device=backend.device)
    model.fit(backend.asarray(B.astype("f4")))
    far = backend.asarray(np.array([[1e4, 0], [-1e12, 1e12], [3e37, 0]], "f4"))
    assert_allclose(backend.to_numpy(model.predict_proba(far)).sum(axis=1), 1, rtol=1e-6)
    assert (backend.to_numpy(model.score_samples(far)) < -1e6).all()


def test_no_matrix_of_rows_by_components_is_held():
    X, k = blobs(100_000, 2), 200
    model = GaussianMixture(k, means_init=X[:k], max_iter=2, device="cpu")
    with stopping_early():
        GaussianMixture(2, means_init=X[:2], device="cpu").fit(X[:300])  # loads the kernels
        assert peak_bytes(lambda: (model.fit(X).predict(X), model.bic(X))) < len(X) * k


def test_an_outlier_of_weight_zero_is_as_if_deleted():
    X = np.r_[B, [[1e100, 0]]]
    weighted = GaussianMixture(3, random_state=0).fit(X, sample_weight=np.r_[np.ones(300), 0])
    assert_allclose(weighted.means_, GaussianMixture(3, random_state=0).fit(B).means_)
    assert weighted.predict_proba(X).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("reg_covar", ["auto", 0, 1e-6])
@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_a_collapse_is_reported_and_spares_the_other_components(kind, reg_covar):
    X = np.r_[B, [[1e9, 1e9]]]
    with pytest.warns(ConvergenceWarning, match=r"component \d has collapsed"):
        model = GaussianMixture(4, covariance_type=kind, reg_covar=reg_covar, random_state=0).fit(X)
    assert model.degenerate_
    assert np.isfinite(model.score_samples(X)).all()
    assert adjusted_rand_score(THIRDS, model.predict(B)) == 1


def test_a_large_ridge_is_a_prior_and_not_a_collapse():
    X = np.c_[B, THIRDS == 0]
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        GaussianMixture(3, reg_covar=1e-6, init_params=THIRDS).fit(X)
    model = GaussianMixture(3, reg_covar=0.05, init_params=THIRDS).fit(X)
    assert not model.degenerate_
    assert_allclose(model.covariances_[:, 2, 2], 0.05)


def test_too_few_distinct_rows_leave_components_empty():
    X = np.repeat([[0.0, 1], [1, 0], [5, 5]], 10, axis=0)
    with pytest.warns(ConvergenceWarning) as caught:
        model = GaussianMixture(5, random_state=0).fit(X)
    assert any("components 3, 4 have emptied" in str(warning.message) for warning in caught)
    assert len(set(model.predict(X))) == 3


def test_more_columns_than_rows():
    X = blobs(6, 20)
    model = GaussianMixture().fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), atol=1e-3)
    assert np.isfinite(model.sample(3)[0]).all()


def test_floored_covariances_have_the_same_bits_on_any_number_of_threads(monkeypatch):
    X, found = blobs(100, 300), []
    for threads in (1, 2):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        with threadpool_limits(threads):
            model = GaussianMixture(device="cpu", random_state=0, max_iter=0).fit(X)
            found.append(np.r_[model.precisions_[0], model.sample(300)[0]])
    assert_array_equal(*found)


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(B, columns=["x", "y"])
    model = GaussianMixture(3, random_state=0).fit(frame)
    assert_array_equal(model.predict(frame[["y", "x"]]), model.predict(B))
    with pytest.raises(ValueError, match="lacks column 'y'"):
        model.predict(frame[["x"]])


def test_a_pass_on_a_gpu_is_four_launches_and_one_wait_for_all_starts(emulated):
    X, gpu, counts = emulated.asarray(B.astype("f4")), emulated.gpu, []
    for passes in (2, 5):
        before = np.array([gpu.launches.total(), gpu.waits])
        options = {"n_init": 3, "init_params": "random", "tol": 0, "max_iter": passes}
        with stopping_early():
            model = GaussianMixture(3, **options, random_state=0).fit(X)
        counts.append([gpu.launches.total(), gpu.waits] - before)
    assert (counts[1] - counts[0]).tolist() == [12, 3]
    assert model.device_ == "cuda:0"
    restored = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert isinstance(restored.means_, np.ndarray)
    assert restored.score(B) == pytest.approx(model.score(X), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 301}, "n_components is 301"),
        ({"n_components": 0}, "n_components"),
        ({"covariance_type": "round"}, "covariance_type"),
        ({"reg_covar": -1}, "reg_covar"),
        ({"tol": np.nan}, "tol"),
        ({"init_params": "best"}, "init_params"),
        ({"init_params": np.full(300, 2)}, "from 0 to 1"),
        ({"weights_init": [0.5, 0.6]}, "add up to 1"),
        ({"means_init": [[0, 0]]}, r"means_init must have the shape \(2, 2\)"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "positive definite"),
    ],
)
def test_bad_arguments_are_named_and_the_last_fit_survives(options, message):
    model = GaussianMixture(2, random_state=0).fit(B[:, :1])
    before = model.score(B[:, :1])
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(B)
    assert model.score(B[:, :1]) == before
