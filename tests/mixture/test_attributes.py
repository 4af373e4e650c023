"""Parameters that users set by hand, against SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, poisson
from sklearn.exceptions import NotFittedError

from gpuclust import GaussianMixture, LatentClassMixture, PoissonMixture
from tests.hard_inputs import blobs

X = blobs(60, 2)
WEIGHTS = np.array([0.25, 0.75])
MEANS = np.array([[-1.0, 0], [3, 2]])
COVARIANCES = np.array([[[2, 0.5], [0.5, 1]], [[4, -1], [-1, 3]]])
FORMS = {
    "covariances_": COVARIANCES,
    "precisions_": np.linalg.inv(COVARIANCES),
    "precisions_cholesky_": np.linalg.inv(np.linalg.cholesky(COVARIANCES)).mT,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("after_a_fit", [True, False])
def test_gaussians_follow_any_form_of_their_covariances(form, after_a_fit):
    model = GaussianMixture(2, random_state=0)
    if after_a_fit:
        model.fit(X)
    vars(model).update({"weights_": WEIGHTS, "means_": MEANS, form: FORMS[form]})
    parts = [multivariate_normal(*own).pdf(X) for own in zip(MEANS, COVARIANCES, strict=True)]
    assert_allclose(model.score_samples(X), np.log(WEIGHTS @ parts))
    rows, labels = model.sample(8000)
    assert_allclose(labels.mean(), WEIGHTS[1], atol=0.02)
    assert_allclose(rows[labels == 1].mean(axis=0), MEANS[1], atol=0.1)
    assert_allclose(np.cov(rows[labels == 1].T), COVARIANCES[1], atol=0.3)


def test_means_alone_make_no_model():
    model = GaussianMixture(2)
    model.means_ = MEANS
    with pytest.raises(NotFittedError, match="needs weights_, means_ and covariances_"):
        model.predict(X)


def test_an_edit_in_place_is_followed_and_starts_a_warm_fit():
    model = GaussianMixture(2, random_state=0, warm_start=True).fit(X)
    labels = model.predict(X)
    for array in (model.weights_, model.means_, model.covariances_):
        array[:] = array[::-1].copy()
    assert_array_equal(model.predict(X), 1 - labels)
    assert_array_equal(model.fit_predict(X), 1 - labels)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("covariances_", -COVARIANCES, "positive definite"),
        ("precisions_", np.ones((2, 2, 2)) * [1, 2], "symmetric"),
        ("weights_", [1, 0], "above 0"),
    ],
)
def test_what_is_no_gaussian_mixture_is_refused(name, value, message):
    model = GaussianMixture(2, random_state=0).fit(X)
    setattr(model, name, value)
    with pytest.raises(ValueError, match=f"{name} must be .*{message}"):
        model.predict(X)


def test_rates_are_followed():
    counts = np.random.default_rng(0).poisson([[2], [20]] * 20)
    model = PoissonMixture(2, random_state=0).fit(counts)
    model.weights_ = WEIGHTS
    model.means_ = [[1], [7]]
    assert_allclose(model.score_samples(counts), np.log(poisson.pmf(counts, [1, 7]) @ WEIGHTS))
    model.means_ = [[-1], [7]]
    with pytest.raises(ValueError, match="means_ must be between"):
        model.predict(counts)


def test_the_chances_of_levels_are_matched_by_name():
    table = pd.DataFrame({"plan": [*"aaabbc"]})
    model = LatentClassMixture(1, random_state=0).fit(table)
    model.probabilities_["plan"] = pd.DataFrame({"c": [0.7], "a": [0.1], "b": [0.2]})
    assert_allclose(np.exp(model.score_samples(table)), [0.1, 0.1, 0.1, 0.2, 0.2, 0.7])
    model.probabilities_["plan"] *= 2
    with pytest.raises(ValueError, match="shares that add up to 1"):
        model.predict(table)
