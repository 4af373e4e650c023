"""`select_k` by likelihood, and on the spectral embedding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import norm

from gpuclust.mixture.gaussian import GaussianMixture
from gpuclust.mixture.latent_class import LatentClassMixture
from gpuclust.mixture.markov import MarkovMixture
from gpuclust.mixture.multinomial import MultinomialMixture
from gpuclust.mixture.rates import ExponentialMixture, PoissonMixture
from gpuclust.sampling.clustering import SampledClustering
from gpuclust.selection.search import select_k
from gpuclust.spectral.estimator import SpectralClustering
from tests.hard_inputs import THIRDS
from tests.scores.oracle import silhouettes
from tests.spectral.test_estimator import communities

RNG, HALVES = np.random.default_rng(0), np.arange(300) % 2
X = THIRDS[:, None] * [10, 0] + RNG.normal(size=(300, 2))


def test_bic_picks_three_tied_components_on_old_faithful(data_dir):
    geyser = pd.read_csv(data_dir / "classic" / "faithful.csv")
    found = select_k(GaussianMixture(), geyser, range(1, 7), covariance_types="all", random_state=0)
    assert (found.best_k, found.best_estimator.covariance_type) == (3, "tied")
    assert found.table["bic"].min() == pytest.approx(2314.3, abs=0.05)
    assert (found.criterion, len(found.table)) == ("bic", 24)
    assert found.message.startswith("k = 3 with tied covariances stands out")


@pytest.mark.parametrize("criterion", ["bic", "cv", "silhouette", "knee", "gap", "stability"])
def test_the_criteria_find_three_gaussians(criterion):
    model = GaussianMixture(covariance_type="tied", n_init=2)
    assert select_k(model, X, range(1, 6), criterion, n_resamples=4, random_state=0).best_k == 3


@pytest.mark.parametrize("criterion", ["bic", "aic", "cv", "gap"])
def test_one_gaussian_is_one_cluster(criterion):
    found = select_k(GaussianMixture(n_init=2), X[:100], [1, 2, 3], criterion, random_state=0)
    assert (found.best_k, found.clear) == (1, False)


def test_the_scores_of_one_gaussian():
    """With as many folds as rows, each row is scored by the mean and spread of the others."""
    x = X[:20, 0]
    found = select_k(
        GaussianMixture(n_init=2), x[:, None], [1], ["bic", "aic", "cv"], n_resamples=20
    )
    deviance = -2 * norm.logpdf(x, x.mean(), x.std()).sum()
    others = np.array([np.delete(x, row) for row in range(20)])
    held_out = norm.logpdf(x, others.mean(axis=1), others.std(axis=1)).mean()
    expected = [deviance + 2 * np.log(20), deviance + 4, held_out]
    assert_allclose(found.table[["bic", "aic", "cv"]].iloc[0], expected, rtol=1e-4)


@pytest.mark.parametrize("sampled", [False, True])
def test_the_verdict_names_the_covariances_that_won(sampled):
    model = GaussianMixture(n_init=2)
    model = SampledClustering(model, 150) if sampled else model
    kinds = ["full", "tied_spherical"]
    found = select_k(model, X, [2, 3, 4], covariance_types=kinds, random_state=0)
    assert found.message.startswith("k = 3 with tied_spherical covariances stands out")


def test_a_collapsed_component_never_wins():
    rows = np.vstack([X[:200], np.tile([40.0, 40.0], (12, 1))])
    found = select_k(GaussianMixture(), rows, range(1, 5), covariance_types="all", random_state=0)
    table = found.table
    assert table["degenerate"][table["bic"].idxmin()]
    assert table["rank"][table["degenerate"]].isna().all()
    assert not found.best_estimator.degenerate_
    assert found.best_estimator.bic(rows) == pytest.approx(table["bic"][~table["degenerate"]].min())


def test_every_route_gives_the_same_bic(backend):
    options, rows = {"covariance_types": ["diag", "tied"], "random_state": 0}, X[50:150:2]
    model = GaussianMixture(n_init=2)
    expected = select_k(model, rows, [1, 2], **options)
    model.set_params(device=backend.device)
    found = select_k(model, backend.asarray(rows), [1, 2], **options)
    assert_allclose(found.table["bic"], expected.table["bic"])


FAMILIES = {
    "poisson": (PoissonMixture(), RNG.poisson(2 + 20 * HALVES)[:, None]),
    "exponential": (ExponentialMixture(), RNG.exponential(1 + 99 * HALVES)[:, None]),
    "multinomial": (
        MultinomialMixture(),
        RNG.multinomial(20, np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])[HALVES]),
    ),
    "latent classes": (
        LatentClassMixture(),
        pd.DataFrame(np.where((RNG.random((300, 5)) < 0.1) ^ HALVES[:, None], "yes", "no")),
    ),
    "markov": (
        MarkovMixture(),
        [(np.cumsum(RNG.random(20) < 0.1 + 0.8 * half) % 2).tolist() for half in HALVES],
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_other_families(name):
    model, rows = FAMILIES[name]
    criteria = ["bic", "cv", "stability"]
    found = select_k(
        model.set_params(n_init=2), rows, [1, 2, 3], criteria, n_resamples=2, random_state=0
    )
    assert (found.best_k, found.clear) == (2, True)
    assert found.table["cv"][1] > found.table["cv"][0]


def test_spectral_clusters_are_judged_in_their_embedding():
    circle = np.concatenate([r * np.exp(2j * np.pi * np.arange(150) / 150) for r in (1, 3, 5)])
    rings = np.column_stack([circle.real, circle.imag])
    found = select_k(SpectralClustering(), rings, range(2, 6), random_state=0)
    assert (found.best_k, found.clear) == (3, True)
    assert_array_equal(found.best_estimator.labels_, np.arange(450) // 150)
    noise = np.random.default_rng(0).random((300, 2))
    found = select_k(SpectralClustering(), noise, range(2, 6), random_state=0)
    embedding, labels = found.best_estimator.embedding_, found.best_estimator.labels_
    expected = silhouettes(cdist(embedding, embedding), labels).mean()
    assert found.table["silhouette"].max() == pytest.approx(expected)
    assert not found.clear


@pytest.mark.parametrize("criterion", ["silhouette", "stability"])
def test_the_communities_of_a_graph(criterion):
    graph, model = communities([80, 80, 80])[0], SpectralClustering(affinity="precomputed")
    assert select_k(model, graph, range(2, 6), criterion, random_state=0).best_k == 3
