import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from gpuclust import cut_tree, linkage
from tests.hard_inputs import blobs, chain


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


def test_a_deep_tree():
    labels = cut_tree(linkage(chain(5000), "single"), 3)
    np.testing.assert_array_equal(labels, [0] * 4998 + [1, 2])


def test_scipy_draws_the_tree_even_of_equal_rows():
    leaves = hierarchy.dendrogram(linkage(np.ones((1000, 2)), "ward"), no_plot=True)["leaves"]
    assert sorted(leaves) == list(range(1000))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of n_clusters and height"),
        ({"n_clusters": 2, "height": 1}, "exactly one"),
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
