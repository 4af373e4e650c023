"""The density methods in samples, tables and pictures."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import DBSCAN, HDBSCAN, SampledClustering, TableClustering, plot
from gpuclust.plot.canvas import NOISE_GREY, PALETTE
from tests.density.oracle import numbered

TRUTH = np.repeat([-1, 0, 1, 2], [12, 600, 400, 200])
X = np.array([[0, 0], [10, 0], [5, 8], [0, 0]])[TRUTH]
X = X + np.random.default_rng(0).uniform(-0.5, 0.5, X.shape)
X[:12] = [[-60 + 12 * i, 30] for i in range(12)]


@pytest.mark.parametrize("estimator", [DBSCAN(1), HDBSCAN(15)], ids=str)
def test_counts_are_of_an_even_sample(estimator):
    """With its weight of 6 rows, each sampled row of noise would be a cluster."""
    model = SampledClustering(estimator, 202, random_state=0).fit(X)
    assert_allclose(model.sample_weight_, 6)
    assert_array_equal(numbered(model.labels_), TRUTH)


def test_an_automatic_radius_makes_nine_tenths_core_rows():
    model = DBSCAN("auto").fit(X)
    assert len(model.core_sample_indices_) == pytest.approx(0.9 * len(X), abs=1)
    assert_array_equal(model.labels_, DBSCAN(model.eps_).fit_predict(X))
    assert_array_equal(DBSCAN("auto").fit_predict(np.repeat([[0], [1]], 5, 0)), [0] * 5 + [1] * 5)


def test_a_tables_counts_follow_its_rows_unless_they_are_given():
    def counts(rows, **options):
        summary = TableClustering(method="hdbscan", **options).fit(rows).summary_
        return summary["min_cluster_size"], summary["min_samples"]

    assert counts(X[::10]) == (11, 7)
    assert counts(X) == (34, 11)
    assert counts(X, min_size=0.1, min_samples=3) == (122, 3)
    assert counts(X, min_size=180, sample_size=202) == (30, 8)
    with pytest.raises(ValueError, match="min_size does not go with dbscan"):
        TableClustering(eps=1, min_size=9).fit(X)
    with pytest.raises(ValueError, match="eps must be finite and above 0"):
        TableClustering(eps=0).fit(X)


def test_the_unit_of_a_tables_weights_counts_only_beside_a_given_min_samples():
    def labels(weight, **options):
        model = TableClustering(eps=0.2, **options)
        return model.fit(X[::4], sample_weight=np.full(len(X) // 4, weight)).labels_

    assert_array_equal(labels(1000), TRUTH[::4])
    assert_array_equal(labels(0.001), TRUTH[::4])
    assert labels(1000, min_samples=1000).min() == 0


@pytest.mark.filterwarnings("error")
def test_a_table_of_noise_gets_advice_in_its_own_options():
    with pytest.raises(ValueError, match=r"are noise\. Try other values of min_size, min_samples"):
        TableClustering(method="hdbscan", min_size=200).fit(X[12:312])


def test_a_branch_is_as_wide_as_its_rows_and_has_their_colour():
    model = HDBSCAN(150, 5).fit(X)
    ax = plot.condensed_tree(model.condensed_tree_, model.labels_, ax=Figure().subplots())
    widths = {}
    for branch in ax.collections:
        colour = tuple(branch.get_facecolor()[0, :3])
        widths[colour] = max(widths.get(colour, 0), np.ptp(branch.get_paths()[0].vertices[:, 0]))
    colours = [NOISE_GREY, *map(tuple, PALETTE[:3])]
    assert widths == dict(zip(colours, [len(X), 600, 400, 200], strict=True))
    with pytest.raises(ValueError, match="condensed_tree_"):
        plot.condensed_tree(model)


def test_the_curve_holds_each_rows_core_distance():
    ax = plot.neighbor_distances(X[:99], 4, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), np.sort(np.sort(cdist(X[:99], X[:99]))[:, 3]))


def test_a_remote_row_does_not_flatten_the_curve():
    ax = plot.neighbor_distances(X[11:99], 4, ax=Figure().subplots())
    *usual, remote = ax.lines[0].get_ydata()
    assert max(usual) < ax.get_ylim()[1] < remote / 10
