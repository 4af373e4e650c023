"""What holds for every family."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import (
    ExponentialMixture,
    GaussianMixture,
    LatentClassMixture,
    MultinomialMixture,
    PoissonMixture,
)
from gpuclust.mixture.independent import Independent
from tests.mixture import oracle, samples
from tests.mixture.samples import ALL, drawn, stopping_early, take


@pytest.mark.parametrize("family", ALL[1:])
def test_plain_steps_equal_a_naive_em(backend, family, monkeypatch):
    monkeypatch.setattr(Independent, "start", Independent.update)  # the oracle softens no start
    (make, X, _), labels = drawn(family, 150), np.arange(150) % 3
    if family == "markov":
        step = oracle.markov_step(X, 3, 0.1)
    elif family == "multinomial":
        step = oracle.multinomial_step(X, 0.1)
    else:
        families = samples.FAMILIES if family == "latent" else {0: family, 1: family}
        step = oracle.columns_step(pd.DataFrame(X), families)
    weights, expected, shares, history = oracle.em(step, np.eye(3)[labels], 4)

    X = backend.asarray(X) if isinstance(X, np.ndarray) else X
    options = {"init_params": labels, "tol": 0, "max_iter": 4, "accelerate": False}
    with stopping_early():
        model = make(n_components=3, device=backend.device, **options).fit(X)
    assert_allclose(backend.to_numpy(model.weights_), weights)
    assert_allclose(backend.to_numpy(model.predict_proba(X)), shares, atol=1e-10)
    assert model.score(X) == pytest.approx(history[-1], rel=1e-10)
    assert backend.to_numpy(model.score_samples(X)).mean() == pytest.approx(history[-1], rel=1e-10)
    if family == "markov":
        assert_allclose(model.initial_, expected[0])
        assert_allclose(model.transitions_, expected[1])
    elif family == "multinomial":
        assert_allclose(backend.to_numpy(model.probabilities_), expected)
    else:
        assert_allclose(model.lower_bounds_, history[:-1])
        if family == "latent":
            assert_allclose(model.probabilities_["plan"], expected.pop("plan"))
        assert_allclose(backend.to_numpy(model.means_).T, list(expected.values()))


def check_recovery(model, family):
    order, means, chances = np.argsort(model.weights_), samples.MEANS, samples.CHANCES
    assert_allclose(model.weights_[order], samples.WEIGHTS, atol=0.03)
    if family == "markov":
        assert_allclose(model.initial_[order], chances, atol=0.04)
        assert_allclose(model.transitions_[order], samples.MOVES, atol=0.04)
    elif family == "multinomial":
        assert_allclose(model.probabilities_[order], chances, atol=0.02)
    elif family == "latent":
        expected = np.c_[means, means[:, 0], chances[:, 0]]
        assert_allclose(model.means_[order], expected, rtol=0.05, atol=0.03)
        assert_allclose(model.variances_[:, 0], 1, rtol=0.1)
        assert_allclose(model.probabilities_["plan"].iloc[order], chances, atol=0.03)
    else:
        assert_allclose(model.means_[order], means, rtol=0.1)
    if family == "gaussian":
        assert_allclose(model.covariances_[order], samples.COVARIANCES, atol=0.12)


@pytest.mark.parametrize("family", ALL)
def test_parameters_are_recovered_from_known_rows_and_from_the_models_own(family):
    make, X, _ = drawn(family, 12_000)
    model = make(random_state=0, n_init=1).fit(X)
    assert model.converged_
    assert not model.degenerate_
    check_recovery(model, family)
    assert model.bic(X) < make(n_components=1).fit(X).bic(X)
    rows, labels = model.sample(30_000)
    assert (model.predict(rows) == labels).mean() > 0.8
    check_recovery(make(random_state=0, n_init=1).fit(rows), family)


@pytest.mark.parametrize(("family", "count"), [*zip(ALL, [11, 5, 5, 5, 17, 15], strict=True)])
def test_criteria_count_the_free_parameters(family, count):
    make, X, _ = drawn(family, 100)
    model = make(random_state=0).fit(X)
    assert model.aic(X) == pytest.approx(2 * count - 200 * model.score(X))
    assert model.bic(X) == pytest.approx(count * np.log(100) - 200 * model.score(X))
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("family", ALL)
@pytest.mark.parametrize("options", [{}, {"hard": True}, {"init_params": "random"}], ids=str)
def test_the_likelihood_never_falls(family, options):
    for seed in range(3):
        make, X, _ = drawn(family, 120, seed)
        model = make(n_components=4, n_init=1, max_iter=60, random_state=seed, **options).fit(X)
        assert np.diff(model.lower_bounds_).min() > -1e-10
        assert model.score(X) >= model.lower_bound_ - 1e-10


@pytest.mark.parametrize("family", ALL)
def test_integer_weights_equal_repeated_rows(family):
    (make, X, labels), weights = drawn(family, 200), np.arange(200) % 4
    rows = np.repeat(np.arange(200), weights)
    weighted = make(init_params=labels).fit(X, sample_weight=weights)
    repeated = make(init_params=labels[rows]).fit(take(X, rows))
    assert_allclose(weighted.lower_bounds_, repeated.lower_bounds_, rtol=1e-9)
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-7)
    assert weighted.bic(X, weights) == pytest.approx(repeated.bic(take(X, rows)))


@pytest.mark.parametrize("family", ALL)
def test_warm_starts_go_on_and_an_unfinished_fit_warns(family):
    make, X, labels = drawn(family, 100)
    options = {"init_params": labels, "accelerate": False}
    with pytest.warns(ConvergenceWarning, match="max_iter=4"):
        whole = make(max_iter=4, **options).fit(X)
    with stopping_early():
        halves = make(max_iter=2, warm_start=True, **options).fit(X).fit(X)
    assert_array_equal(halves.predict_proba(X), whole.predict_proba(X))
    with pytest.raises(ValueError, match="warm_start"):
        halves.set_params(n_components=3).fit(X)


@pytest.mark.parametrize("family", ALL)
@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random_from_data"])
def test_starts_that_share_passes_end_as_they_do_alone(family, method, monkeypatch):
    make, X, _ = drawn(family, 150)
    options = {"n_init": 3, "init_params": method, "random_state": 1, "tol": 1e-4}
    together = make(**options).fit(X)
    monkeypatch.setattr("gpuclust.mixture.em.BATCH", 1)
    assert make(**options).fit(X).lower_bounds_ == together.lower_bounds_


@pytest.mark.parametrize("family", ALL)
def test_default_starts_run_on_every_back_end(backend, family):
    make, X, _ = drawn(family, 100)
    options = {"random_state": 0, "tol": 1e-2, "n_init": 2}
    expected = make(device="cpu", **options).fit(X).score(X)
    X = backend.asarray(X) if isinstance(X, np.ndarray) else X
    assert make(device=backend.device, **options).fit(X).score(X) == pytest.approx(expected)


@pytest.mark.parametrize("family", ALL)
def test_a_converged_fit_has_little_left_to_gain(family):
    """With a component too many, where the likelihood is flattest."""
    make, X, _ = drawn(family, 500, seed=1)
    model = make(n_components=3, n_init=1, random_state=1).fit(X)
    assert model.converged_
    reached = model.lower_bound_
    with stopping_early():
        model.set_params(warm_start=True, tol=0, max_iter=300).fit(X)
    assert model.lower_bound_ - reached < 1e-6


@pytest.mark.parametrize("family", ALL)
def test_a_grid_search_prefers_the_true_number_to_one(family):
    make, X, _ = drawn(family, 600)
    search = GridSearchCV(make(n_init=1, tol=1e-4, random_state=0), {"n_components": [1, 2]}, cv=2)
    assert search.fit(X).best_params_ == {"n_components": 2}


class WholeNumbers:
    """scikit-learn's checks round their data for estimators of categories."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


class CheckedPoisson(WholeNumbers, PoissonMixture): ...


class CheckedMultinomial(WholeNumbers, MultinomialMixture): ...


def checks_that_cannot_apply(estimator):
    reasons = {}
    if isinstance(estimator, WholeNumbers):
        reasons["check_sample_weight_equivalence_on_dense_data"] = "fractional counts"
    if isinstance(estimator, PoissonMixture):
        reasons["check_positive_only_tag_during_fit"] = "fractional counts"
    elif isinstance(estimator, WholeNumbers) and sklearn.__version__.startswith("1.6."):
        reasons["check_positive_only_tag_during_fit"] = "this version centres integers in place"
    if isinstance(estimator, MultinomialMixture):
        reasons["check_sample_weight_equivalence_on_sparse_data"] = "fractional counts"
        for kind in ("array", "matrix"):
            reasons[f"check_estimator_sparse_{kind}"] = "takes predict_proba to mean a classifier"
    return reasons


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        GaussianMixture(), LatentClassMixture(), ExponentialMixture(), CheckedPoisson(),
        CheckedMultinomial(),
    ],
    expected_failed_checks=checks_that_cannot_apply,
)  # fmt: skip
def test_scikit_learns_checks(estimator, check):
    check(estimator)
