"""Ellipses, curves, silhouettes and the heat map."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gpuclust.plot import heatmap, k_curve, scatter, silhouette

RNG = np.random.default_rng(0)


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=40).subplots()


@pytest.mark.parametrize("d", [2, 4])
def test_an_ellipse_holds_95_percent_of_its_component(ax, d):
    root = RNG.normal(size=(d, d))
    X = 100 + RNG.normal(size=(8000, d)) @ root
    scatter(X, mixture=(np.full((1, d), 100), (root.T @ root)[None]), ax=ax)
    (ellipse,) = ax.patches
    points = np.concatenate([line.get_xydata() for line in ax.lines])
    radii = np.linalg.norm(ellipse.get_patch_transform().inverted().transform(points), axis=1)
    assert (radii < 1).mean() == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "covariances"), [("tied", 4 * np.eye(2)), ("diag", [[4, 4]]), ("spherical", [4])]
)
def test_every_covariance_type_is_drawn(ax, kind, covariances):
    mixture = SimpleNamespace(means_=[[0, 0]], covariances_=covariances, covariance_type=kind)
    (ellipse,) = scatter(RNG.normal(size=(9, 2)), mixture=mixture, ax=ax).patches
    assert (ellipse.width, ellipse.height) == pytest.approx((9.79, 9.79), abs=0.01)


def test_far_rows_are_drawn_at_the_edge_with_a_note(ax):
    scatter(np.vstack([RNG.normal(size=(2000, 2)), [1e6, 0]]), ax=ax)
    assert ax.get_xlim()[1] < 10
    assert ax.get_title("right") == "1 far row is drawn at the edge"


def test_a_curve_marks_the_winner_and_the_degenerate(ax):
    table = pd.DataFrame(
        {"k": [3, 1, 2], "bic": [1.0, 9, 5], "degenerate": [True, False, False], "rank": [3, 2, 1]}
    )
    k_curve(table, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 9], [2, 5], [3, 1]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["degenerate", "k = 2"]
    with pytest.raises(ValueError, match="column must be among"):
        k_curve(table, "gap", ax=ax)


def test_silhouettes_descend_within_each_cluster(ax):
    silhouette([0.1, -0.2, 0.9, 0.5], [*"abab"], ax=ax)
    assert [band.get_data().values.tolist() for band in ax.patches] == [[0.9, 0.1], [0.5, -0.2]]
    with pytest.raises(ValueError, match="silhouette_samples"):
        silhouette([[1, 2], [3, 4]], [0, 1], ax=ax)


def test_the_heat_map_keeps_the_telling_columns_in_their_units(ax):
    labels = np.repeat([0, 1], 50)
    frame = pd.DataFrame(RNG.normal(size=(100, 5))).assign(**{"$pay$": 1000 + 4000 * labels})
    heatmap(frame, labels, max_traits=1, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1,000", "5,000", "3,000"]
    assert ax.get_yticklabels()[0].get_text() == r"\$pay\$, median"
