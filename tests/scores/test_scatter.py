"""The scores from scatter against their definitions."""

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose

from gpuclust import metrics
from gpuclust.ops.portable import Ops
from tests import hard_inputs
from tests.hard_inputs import THIRDS, blobs
from tests.scores.oracle import scatter_scores

SCORES = [
    metrics.within_cluster_score,
    metrics.between_cluster_score,
    metrics.calinski_harabasz_score,
    metrics.davies_bouldin_score,
]
X, LABELS = blobs(90, 5), np.append(np.random.default_rng(0).integers(6, size=89), -1)


def scores(X, labels, **options):
    return [score(X, labels, **options) for score in SCORES]


@pytest.mark.parametrize("name", ["blobs", "gps", "timestamps", "two_cities"])
def test_every_route_equals_the_definitions(backend, name):
    rows, labels = (X, LABELS) if name == "blobs" else (getattr(hard_inputs, name)(), THIRDS)
    found = scores(backend.asarray(rows), backend.asarray(labels), device=backend.device)
    assert_allclose(found, scatter_scores(rows, labels), rtol=1e-9)


def test_scikit_learn_agrees_and_blocks_do_not_matter(backend, monkeypatch):
    monkeypatch.setattr(Ops, "block_cells", 1 << 8)
    for score in SCORES[2:]:
        found = score(backend.asarray(X), LABELS, device=backend.device)
        assert found == pytest.approx(getattr(sklearn.metrics, score.__name__)(X, LABELS))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_ratios_do_not_depend_on_units(unit):
    assert_allclose(scores(X * unit, LABELS)[2:], scores(X, LABELS)[2:])


def test_a_wide_cluster_costs_a_tight_one_no_digits(backend):
    wide, tight = 1e12 * X[:40, :1], 1e-6 * X[40:, :1]
    rows = np.vstack([np.zeros((1, 1)), wide, tight[:25], tight[25:] + 1e-7])
    labels = np.repeat([0, 1, 2], [41, 25, 25])
    found = SCORES[3](backend.asarray(rows), labels, device=backend.device)
    assert found == pytest.approx(scatter_scores(rows, labels)[3], rel=1e-9)


def test_clusters_without_spread_or_distance():
    assert scores([[0.1], [0.1], [0.1], [2.1]], [0, 0, 0, 1]) == [0, 8, np.inf, 0]
    assert scores([[-1], [1], [-2], [2]], [0, 0, 1, 1]) == [10, 0, 0, np.inf]
    assert [score([[1], [3]], [0, 0]) for score in SCORES[:2]] == [2, 0]


@pytest.mark.parametrize("score", SCORES)
def test_bad_input(score):
    with pytest.raises(ValueError, match="NaN at row 1"):
        score([[0], [np.nan], [1]], [0, 0, 1])
    with pytest.raises(ValueError, match="90 rows, but there are 2 labels"):
        score(X, [0, 1])
    if score in SCORES[2:]:
        with pytest.raises(ValueError, match="from 2 to n - 1 clusters"):
            score(X, 0 * LABELS)
