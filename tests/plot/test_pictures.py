import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

from gpuclust import GaussianMixture
from gpuclust.plot import dendrogram, scatter

RNG = np.random.default_rng(0)
LABELS = np.repeat([2, 0, 1], 40)
BLOBS = LABELS[:, None] * [10, 4, 0] + RNG.normal(size=(120, 3))


@pytest.fixture
def ax():
    figure = Figure(figsize=(4, 3), dpi=40)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")


def chain(n, heights):
    merged = np.r_[0, n + np.arange(n - 2)]
    return np.column_stack([merged, np.arange(1, n), heights, np.arange(2, n + 1)])


def drawn_points(ax):
    return np.concatenate([line.get_xydata() for line in ax.lines])


@pytest.mark.parametrize("X", [BLOBS[:, 0], BLOBS[:, :1], BLOBS[:, :2], BLOBS, np.ones((120, 4))])
def test_scatter_draws_every_row(ax, X):
    assert scatter(X, LABELS, ax=ax) is ax
    assert len(drawn_points(ax)) == 120


def test_scatter_draws_many_rows_and_clusters_with_few_artists(ax):
    scatter(RNG.normal(size=(20_001, 2)), np.arange(20_001) % 5000, ax=ax)
    assert len(drawn_points(ax)) == 20_001
    assert len(ax.lines) < 500
    assert not ax.texts


def test_the_projection_ignores_an_offset(ax):
    plain = scatter(BLOBS, ax=Figure().subplots())
    scatter(BLOBS + 1.7e9, ax=ax)
    np.testing.assert_allclose(drawn_points(ax), drawn_points(plain), atol=1e-5)
    assert ax.get_xlabel().startswith("principal component 1 (9")


def test_names_are_not_mathtext(ax):
    frame = pd.DataFrame(BLOBS[:2, :2], columns=[r"$\nope$", "a\x1b_b"])
    scatter(frame, [r"$\frac$", None], ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$\nope\$", "a _b")


def test_leaves_are_in_scipys_order_and_the_scatters_colours(ax):
    Z = hierarchy.linkage(BLOBS[::4], "average")
    dendrogram(Z, LABELS[::4], ax=ax)
    order = hierarchy.leaves_list(Z)
    assert [int(mark.get_text()) for mark in ax.get_xticklabels()] == order.tolist()
    points = scatter(BLOBS, LABELS, ax=Figure().subplots())
    colours = np.array([line.get_color() for line in points.lines])
    np.testing.assert_allclose(
        ax.collections[1].get_facecolor()[:, :3], colours[LABELS[::4][order]]
    )


def test_a_large_tree_is_truncated_and_cut_between_the_right_merges(ax):
    Z = hierarchy.linkage(BLOBS, "ward")
    assert dendrogram(Z, LABELS, max_leaves=12, ax=ax) is ax
    sizes = [int(mark.get_text()) for mark in ax.get_xticklabels()]
    assert (len(sizes), sum(sizes)) == (12, 120)
    assert Z[-3, 2] < ax.lines[0].get_ydata()[0] < Z[-2, 2]


def test_labels_that_are_no_cut_get_no_line(ax):
    dendrogram(hierarchy.linkage(BLOBS, "ward"), np.arange(120) % 3, ax=ax)
    assert not ax.lines


@pytest.mark.parametrize(
    ("Z", "max_leaves"),
    [(chain(1000, np.zeros(999)), 1000), (chain(20_000, np.arange(19_999)), None)],
    ids=["equal rows", "chain"],
)
def test_deep_trees_need_no_recursion(ax, Z, max_leaves):
    dendrogram(Z, np.arange(len(Z) + 1) == len(Z), max_leaves=max_leaves, ax=ax)


def test_inversions_are_levelled(ax):
    dendrogram(chain(4, [2.0, 1.8, 5.0]), [0, 0, 0, 1], ax=ax)
    assert all(start[1] <= end[1] for start, end in ax.collections[0].get_segments())
    assert "inversions" in ax.get_ylabel()


def test_bad_input_is_named(ax):
    with pytest.raises(ValueError, match="nan in row 1, column 0"):
        scatter([[0, 1], [np.nan, 1]], ax=ax)
    with pytest.raises(ValueError, match="each of 120 rows"):
        scatter(BLOBS, [0, 1], ax=ax)
    with pytest.raises(ValueError, match="shape"):
        dendrogram(BLOBS, ax=ax)
    with pytest.raises(ValueError, match="each cluster once"):
        dendrogram([[0, 1, 1, 2], [0, 3, 2, 3]], ax=ax)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical", "tied_spherical"])
def test_every_kind_of_covariance_has_its_ellipses(kind):
    mixture = GaussianMixture(3, covariance_type=kind, random_state=0).fit(BLOBS)
    assert len(scatter(BLOBS, mixture=mixture, ax=Figure().subplots()).patches) == 3
