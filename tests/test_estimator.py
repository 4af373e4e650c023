"""What a model answers about itself is true of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.base import clone

from gpuclust.estimator import abilities, cut, findings, membership
from tests.persistence.cases import DISTANCES, POINTS, cases

# These wrap another estimator, and have tests of their own.
CASES = {name: case for name, case in cases().items() if not name.startswith(("Table", "Sampled"))}
CASES["foreign means"] = cluster.KMeans(3, n_init=1, random_state=0), POINTS
CASES["foreign mixture"] = mixture.GaussianMixture(3, random_state=0), POINTS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_the_answers_agree_with_the_fit(name):
    estimator, X = CASES[name]
    can = abilities(estimator)
    model = clone(estimator)
    weights = {"sample_weight": np.ones(len(X))} if can.takes_weights else {}
    labels = model.fit(X, **weights).predict(X) if can.predicts else model.fit_predict(X)
    found = findings(model)
    assert found.n_clusters == (estimator.get_params()[can.k_name] if can.k_name else 3)
    assert (found.labels is None) == can.has_likelihood
    assert (found.tree is not None) == can.cuts
    if can.predicts:
        columns = membership(model, X)
        assert list(columns) == ["cluster", *filter(None, [can.membership])]
        assert_array_equal(columns["cluster"], labels)
        assert (found.layout is not None) >= (can.input == "table")
    if can.membership == "distance":
        squared = "Means" in type(model).__name__ or can.metric == "k-prototypes"
        power = 2 if squared and can.metric != "cosine" else 1
        assert_allclose(np.sum(columns["distance"] ** power), found.cost)
    if can.cuts:
        direct = clone(estimator).set_params(n_clusters=2)
        assert_array_equal(cut(model, 2).labels_, direct.fit_predict(X))
        assert_array_equal(model.labels_, labels)


def test_a_foreign_estimator_is_read_by_scikit_learns_conventions():
    can = abilities(cluster.DBSCAN(metric="cityblock"))
    assert (can.k_name, can.predicts, can.takes_weights) == (None, False, True)
    assert (can.input, can.metric, can.device) == ("numbers", "cityblock", None)
    assert abilities(cluster.SpectralClustering(affinity="precomputed")).input == "affinities"
    given = cluster.AgglomerativeClustering(3, metric="precomputed", linkage="average")
    assert abilities(given).input == "distances"
    assert findings(given.fit(DISTANCES)).n_clusters == 3
