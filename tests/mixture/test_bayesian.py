"""The variational mixture, against scikit-learn's from the same start."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust import BayesianGaussianMixture, GaussianMixture, TableClustering
from tests.mixture.oracle import variational_fit

pytestmark = pytest.mark.filterwarnings("ignore:EM has not converged")

RNG = np.random.default_rng(0)
GROUP = np.arange(150) % 3
X = (8 * np.eye(3)[GROUP] + RNG.normal(size=(150, 3))) @ [[1, 0.5, 0], [0, 1, 0], [0, 0, 2]]
START = np.where(RNG.random(150) < 0.3, 3, GROUP)
PLAIN = {"n_components": 4, "reg_covar": 1e-3, "max_iter": 6, "tol": 0}
KINDS = {"full": np.eye(3) + 1, "tied": np.eye(3) + 1, "diag": [1, 2, 3], "spherical": 2.0}
WEIGHT_PRIORS = ("dirichlet_process", "dirichlet_distribution")
POSTERIOR = ("weight_concentration_", "mean_precision_", "degrees_of_freedom_")


def ours(**options):
    return BayesianGaussianMixture(**PLAIN | options, init_params=START, accelerate=False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight_prior", WEIGHT_PRIORS)
@pytest.mark.parametrize("given", [False, True])
def test_every_attribute_and_answer_is_scikit_learns(kind, weight_prior, given):
    options = {"covariance_type": kind, "weight_concentration_prior_type": weight_prior}
    if given:
        options |= {"weight_concentration_prior": 3.0, "mean_precision_prior": 0.2}
        options |= {"mean_prior": [1, 2, 3], "degrees_of_freedom_prior": 7.5}
        options |= {"covariance_prior": KINDS[kind]}
    model = ours(**options).fit(X)
    expected = variational_fit(X, START, **PLAIN, **options)
    for name in {name for name in vars(expected) if name.endswith("_") and "bound" not in name}:
        assert np.shape(getattr(model, name)) == np.shape(getattr(expected, name)), name
        assert_allclose(getattr(model, name), getattr(expected, name), 1e-8, 1e-11, err_msg=name)
    assert_allclose(model.score_samples(X), expected.score_samples(X))
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight_prior", WEIGHT_PRIORS)
def test_the_bound_rises_to_scikit_learns(kind, weight_prior):
    options = PLAIN | {"covariance_type": kind, "weight_concentration_prior_type": weight_prior}
    options |= {"reg_covar": 0, "max_iter": 1000, "tol": 1e-7}
    model = BayesianGaussianMixture(**options, init_params=START).fit(X)
    assert model.converged_
    assert not model.degenerate_
    assert np.diff(model.lower_bounds_).min() > -1e-9
    assert model.lower_bound_ == pytest.approx(variational_fit(X, START, **options).lower_bound_)


def test_warm_steps_are_the_steps_of_one_fit():
    model = ours(max_iter=2, warm_start=True).fit(X).fit(X).fit(X)
    whole = ours().fit(X)
    assert_allclose(model.covariances_, whole.covariances_)
    assert_allclose(model.lower_bound_, whole.lower_bound_)


def test_weights_and_blocks_reach_the_priors():
    weights = np.arange(150) % 4
    expected = variational_fit(X.repeat(weights, axis=0), START.repeat(weights), **PLAIN)
    assert_allclose(ours().fit(X, sample_weight=weights).covariances_, expected.covariances_)
    blocks = pytest.importorskip("dask.array").from_array(X, (40, -1))
    streamed = ours(max_iter=1, warm_start=True).fit(X).set_params(max_iter=5).fit(blocks)
    expected = variational_fit(X, START, **PLAIN)
    assert_allclose(streamed.covariance_prior_, expected.covariance_prior_)
    assert_allclose(streamed.covariances_, expected.covariances_)


@pytest.mark.parametrize(
    "rows",
    [X * [1e-9, 1, 1e9], X + 1e9, np.c_[X, X[:, 0] + X[:, 1]], np.c_[X, np.ones(150)]],
    ids=["units", "offset", "collinear", "constant"],
)
@pytest.mark.filterwarnings("error")
def test_spare_components_empty_without_a_warning(rows):
    model = BayesianGaussianMixture(6, random_state=0)
    assert adjusted_rand_score(model.fit_predict(rows), GROUP) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_stored_parameters_make_a_model(kind, tmp_path):
    expected = variational_fit(X, START, **PLAIN, covariance_type=kind)
    model = BayesianGaussianMixture(covariance_type=kind)
    for name in (*POSTERIOR, "means_", "precisions_cholesky_"):
        setattr(model, name, getattr(expected, name))
    gpuclust.save(model, tmp_path / "model")
    for built in (model, gpuclust.load(tmp_path / "model")):
        assert_allclose(built.score_samples(X), expected.score_samples(X))
        assert_allclose(built.weights_, expected.weights_)


def test_edited_weights_leave_a_plain_mixture():
    model = ours(warm_start=True).fit(X)
    plain = GaussianMixture()
    for name in ("weights_", "means_", "covariances_"):
        setattr(model, name, getattr(model, name)[[2, 1, 0]])
        setattr(plain, name, getattr(model, name))
    assert_array_equal(model.score_samples(X), plain.score_samples(X))
    assert_array_equal(model.set_params(n_components=3).fit_predict(X), 2 - GROUP)


def test_a_series_as_the_mean_is_matched_by_name():
    frame = pd.DataFrame(X, columns=[*"abc"])
    model = ours(mean_prior=pd.Series({"c": 3.0, "a": 1.0, "b": 2.0})).fit(frame)
    assert_array_equal(model.mean_prior_, [1, 2, 3])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("weight_concentration_prior_type", "dirichlet"),
        ("weight_concentration_prior", 0),
        ("mean_precision_prior", np.inf),
        ("mean_prior", [0, 0]),
        ("degrees_of_freedom_prior", 2),
        ("covariance_prior", np.ones((3, 3))),
        ("covariance_prior", 1.0),
        ("verbose_interval", 0),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        ours(**{name: value}).fit(X)


@parametrize_with_checks([BayesianGaussianMixture()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_table_needs_no_k():
    model = TableClustering(method="bayesian-gmm", n_init=2).fit(X)
    assert adjusted_rand_score(model.labels_, GROUP) == 1
    assert_array_equal(np.unique(model.predict(X)), [0, 1, 2])
