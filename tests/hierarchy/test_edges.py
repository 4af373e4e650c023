"""Infinite distances, cuts inside ties, and single rows."""

import warnings
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

from gpuclust import AgglomerativeClustering, DivisiveClustering, cut_tree, linkage, select_k

METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
PAIRS = np.array([[0], [1], [10], [11], [20], [21]])  # of which the three are evenly spaced


def finite_heights(matrix, method):
    """Lance and Williams' update in IEEE arithmetic, until only infinities are left."""
    power = 2 if method in METHODS[4:] else 1
    cells, sizes, heights = matrix**power, dict.fromkeys(range(len(matrix)), 1), []
    while len(sizes) > 1:
        i, j = min(combinations(sizes, 2), key=cells.__getitem__)
        if (between := cells[i, j]) == np.inf:
            break
        heights.append(between ** (1 / power))
        p, q = sizes[i], sizes.pop(j)
        for k, r in sizes.items():
            a, b = cells[i, k], cells[j, k]
            cells[i, k] = cells[k, i] = {
                "single": min(a, b),
                "complete": max(a, b),
                "average": (p * a + q * b) / (p + q),
                "weighted": (a + b) / 2,
                "centroid": (p * a + q * b) / (p + q) - p * q * between / (p + q) ** 2,
                "median": (a + b) / 2 - between / 4,
                "ward": ((p + r) * a + (q + r) * b - r * between) / (p + q + r),
            }[method]
        sizes[i] = p + q
    return heights


def with_forbidden_pairs(n=24):
    rng = np.random.default_rng(0)
    distances = pdist(rng.normal(size=(n, 3)))
    distances[rng.random(len(distances)) < 0.1] = np.inf
    matrix = squareform(distances)
    matrix[:3, 3:] = matrix[3:, :3] = np.inf
    return matrix


@pytest.mark.parametrize("method", METHODS)
def test_infinite_distances_give_infinite_heights(backend, method):
    matrix = with_forbidden_pairs()
    expected = finite_heights(matrix, method)
    expected += [np.inf] * (len(matrix) - 1 - len(expected))
    tree = linkage(backend.asarray(matrix), method, "precomputed", device=backend.device)
    assert_allclose(tree[:, 2], expected, rtol=1e-12)
    assert tree[-1, 2:].tolist() == [np.inf, len(matrix)]


@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_every_route_takes_infinite_distances(unit):
    matrix = with_forbidden_pairs() * unit
    tree = linkage(matrix, "weighted", "precomputed")
    assert_array_equal(linkage(squareform(matrix), "weighted"), tree)
    assert_array_equal(linkage(range(24), "weighted", lambda i, j: matrix[i, j]), tree)
    ordered = linkage(matrix / unit, "weighted", "precomputed", optimal_ordering=True)
    assert_allclose(ordered[:, 2] * unit, tree[:, 2])
    model = AgglomerativeClustering(None, linkage="weighted", metric="precomputed")
    labels = model.set_params(distance_threshold=np.inf).fit_predict(matrix)
    assert np.isfinite(matrix[labels[:, None] == labels]).all()


def test_an_infinity_on_one_side_only_is_refused():
    for cell in ((0, 1), (1, 0)):
        matrix = 1 - np.eye(3)
        matrix[cell] = np.inf
        with pytest.raises(ValueError, match="not symmetric"):
            linkage(matrix, metric="precomputed")


def test_an_infinity_that_a_deep_tree_would_halve_away_is_refused():
    matrix = np.maximum.outer(np.arange(1000.0), np.arange(1000.0)) * (1 - np.eye(1000))
    matrix[0, -1] = matrix[-1, 0] = np.inf
    assert linkage(matrix, "average", "precomputed")[-2:, 2].tolist() == [998, np.inf]
    with pytest.raises(ValueError, match="too deep for weighted linkage"):
        linkage(matrix, "weighted", "precomputed")


@pytest.mark.filterwarnings("error")
def test_a_cut_inside_a_tie_names_the_cuts_outside_it():
    tree = linkage(PAIRS / 10)  # whose heights are equal but for rounding
    for k, ways_out in ((2, "1 and 3"), (4, "3 and 6"), (5, "3 and 6")):
        with pytest.warns(UserWarning, match=f"inside a tie.* give {ways_out} clusters") as caught:
            assert cut_tree(tree, k).max() == k - 1
        assert caught[0].filename == __file__
    assert [cut_tree(tree, k).max() for k in (1, 3, 6)] == [0, 2, 5]
    assert cut_tree(tree, height=0.5).max() == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [AgglomerativeClustering, DivisiveClustering])
def test_estimators_warn_of_the_tie_at_their_own_cut(kind):
    with pytest.warns(UserWarning, match="into 4 clusters falls inside a tie") as caught:
        kind(4).fit_predict(PAIRS)
    assert caught[0].filename == __file__
    found = select_k(kind(), PAIRS, [3, 4, 5])
    assert found.best_k == 3
    assert [note[:14] for note in found.table.note] == ["", "the cut into 4", "the cut into 5"]


def test_a_part_as_wide_as_its_whole_is_no_tie():
    matrix = squareform([10.0, 5, 9, 6, 9, 9])
    with warnings.catch_warnings(action="error"):
        model = DivisiveClustering(2, metric="precomputed").fit(matrix)
    assert model.linkage_matrix_[-2:, 2].tolist() == [10, 10]


@pytest.mark.parametrize(
    ("model", "X"),
    [
        *((AgglomerativeClustering(linkage=method), [[1, 2]]) for method in ("ward", "average")),
        (AgglomerativeClustering(linkage="single", metric="precomputed"), [[0]]),
        (AgglomerativeClustering(linkage="single", metric="gower"), [[1, "a"]]),
        (AgglomerativeClustering(linkage="single", metric="levenshtein"), ["word"]),
        *((DivisiveClustering(method=m), [[1, 2]]) for m in ("diana", "bisecting", "monothetic")),
        (DivisiveClustering(metric="precomputed"), [[0]]),
        (DivisiveClustering(metric="levenshtein"), ["word"]),
    ],
)
def test_one_row_is_one_cluster(model, X):
    with pytest.raises(ValueError, match="n_clusters is 2"):
        model.fit(X)
    for k, threshold in ((None, 0.5), (1, None)):
        model.set_params(n_clusters=k, distance_threshold=threshold).fit(X)
        assert (model.labels_.tolist(), model.n_clusters_) == ([0], 1)
        assert model.linkage_matrix_.shape == (0, 4)
