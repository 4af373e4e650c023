import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust import cut_tree, linkage
from tests.hard_inputs import blobs, chain
from tests.hierarchy.oracle import METHODS, assert_same_tree


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_cuts_are_scipys(method):
    tree = linkage(blobs(80), method)
    for k in (1, 2, 7, 79):
        expected = hierarchy.cut_tree(tree, n_clusters=k)[:, 0]
        np.testing.assert_array_equal(cut_tree(tree, k), expected)
    for k in (1, 2, 7):  # SciPy 1.13's fcluster finds no cut into n - 1 clusters
        assert adjusted_rand_score(cut_tree(tree, k), hierarchy.fcluster(tree, k, "maxclust")) == 1
    for height in (0.5, tree[40, 2], 1e9):
        expected = hierarchy.cut_tree(tree, height=height)[:, 0]
        np.testing.assert_array_equal(cut_tree(tree, height=height), expected)


@pytest.mark.parametrize(
    ("X", "method"), [(blobs(60, 30, k=1), "centroid"), (np.arange(60.0)[:, None], "single")]
)
@pytest.mark.filterwarnings("ignore:the cut into")
def test_exactly_k_clusters_where_heights_fall_or_tie(X, method):
    tree = linkage(X, method)
    assert (np.diff(tree[:, 2]) <= 0).any()
    assert [len(set(cut_tree(tree, k))) for k in range(1, 61)] == list(range(1, 61))


def test_a_height_cut_of_a_centroid_tree_is_fclusters():
    tree = linkage(blobs(60, 30, k=1), "centroid")
    for height in np.quantile(tree[:, 2], [0.11, 0.51, 0.91]):
        expected = hierarchy.fcluster(tree, height, "distance")
        assert adjusted_rand_score(cut_tree(tree, height=height), expected) == 1


def test_several_cuts_are_scipys():
    tree = linkage(blobs(40), "ward")
    for cuts in ({}, {"n_clusters": [9, 2, 9]}, {"n_clusters": range(3, 4)}, {"height": (9, 2.5)}):
        np.testing.assert_array_equal(cut_tree(tree, **cuts), hierarchy.cut_tree(tree, **cuts))


def test_all_cuts_of_a_large_tree_are_refused():
    n = 10**6
    steps = np.arange(n - 1)
    tree = np.column_stack([steps + 1, np.append(0, n + steps[:-1]), steps, steps + 2])
    with pytest.raises(MemoryError, match="1,000,000 cuts"):
        cut_tree(tree)


@pytest.mark.parametrize("method", METHODS)
def test_the_functions_named_after_a_linkage_are_scipys(method):
    X = blobs(20)
    assert_same_tree(getattr(gpuclust, method)(X), getattr(hierarchy, method)(X))


def test_a_deep_tree():
    labels = cut_tree(linkage(chain(5000), "single"), 3)
    np.testing.assert_array_equal(labels, [0] * 4998 + [1, 2])


def test_scipy_draws_the_tree_even_of_equal_rows():
    leaves = hierarchy.dendrogram(linkage(np.ones((1000, 2)), "ward"), no_plot=True)["leaves"]
    assert sorted(leaves) == list(range(1000))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_clusters": 2, "height": 1}, "exactly one of n_clusters and height"),
        ({"n_clusters": [2], "height": [1]}, "exactly one"),
        ({"n_clusters": [2, 4]}, "n_clusters is 4"),
        ({"height": [[1, 2]]}, "height must be a number"),
        ({"n_clusters": 0}, "n_clusters must be a whole number"),
        ({"n_clusters": 2.5}, "n_clusters must be a whole number"),
        ({"n_clusters": 4}, "n_clusters is 4, but there are only 3 rows"),
        ({"height": np.nan}, "height must be a number"),
        ({"Z": [1, 2], "height": 1}, "shape"),
        ({"Z": [[0, 3, 1, 2], [1, 2, 1, 2]], "height": 1}, "row 0 of Z"),
        ({"Z": [[0, 1, 1, 2], [1, 2, 1, 2]], "height": 1}, "cluster 1 more than once"),
    ],
)
def test_bad_cuts(arguments, message):
    with pytest.raises(ValueError, match=message):
        cut_tree(**{"Z": [[0, 1, 1, 2], [2, 3, 2, 3]]} | arguments)
