"""`linkage` gives the right tree, on every back end."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpuclust import cut_tree, linkage
from tests import hard_inputs
from tests.hard_inputs import blobs
from tests.hierarchy.oracle import METHODS, assert_each_merge_is_a_minimum, assert_same_tree
from tests.support.requirements import has_gpu

each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def link(backend):
    def run(y, *args, **kwargs):
        return linkage(backend.asarray(y), *args, device=backend.device, **kwargs)

    return run


@each_method
def test_observations_give_scipys_tree(link, method):
    X = blobs(600, 5)  # enough for several rounds, and for two batches of single merges
    assert_same_tree(link(X, method), hierarchy.linkage(X, method))


@each_method
def test_condensed_distances_give_scipys_tree(link, method):
    distances = pdist(blobs(330, seed=1))
    assert_same_tree(link(distances, method), hierarchy.linkage(distances, method))


@each_method
def test_a_square_matrix_gives_scipys_tree(link, method):
    distances = pdist(blobs(40, seed=2))
    tree = link(squareform(distances), method, "precomputed")
    assert_same_tree(tree, hierarchy.linkage(distances, method))


@each_method
@pytest.mark.parametrize("n", [2, 3, 4])
def test_the_smallest_inputs(link, method, n):
    X = np.array([[0.0], [1], [5], [7]])[:n]
    assert_same_tree(link(X, method), hierarchy.linkage(X, method))
    assert_same_tree(link(pdist(X), method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("euclidean", {"w": np.arange(1, 20)}),
        ("sqeuclidean", {}),
        ("cityblock", {}),
        ("chebyshev", {}),
        ("minkowski", {"p": 3}),
        ("cosine", {}),
        ("correlation", {}),
    ],
)
def test_other_metrics(link, method, metric, params):
    X = blobs(70, 19)
    expected = hierarchy.linkage(pdist(X, metric, **params), method)
    assert_same_tree(link(X, method, metric, **params), expected)


def test_ward_with_column_weights(link):
    X, w = blobs(40), [4, 0, 0.3]
    assert_same_tree(link(X, "ward", w=w), hierarchy.linkage(pdist(X, w=w), "ward"))


@each_method
def test_tied_merges_are_minima(link, method):
    X = np.random.default_rng(0).integers(0, 3, (290, 4))
    assert_each_merge_is_a_minimum(link(X, method), X, method)


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_binary_rows(link, method, metric):
    X = np.random.default_rng(1).random((90, 6)) < 0.3
    assert_each_merge_is_a_minimum(link(X, method, metric), X, method, metric)


@each_method
def test_equal_rows(link, method):
    tree = link(np.full((300, 2), 0.1), method)
    assert hierarchy.is_valid_linkage(tree)
    assert not tree[:, 2].any()


@pytest.mark.parametrize("method", ["single", "average", "centroid", "ward"])
@pytest.mark.parametrize(
    ("name", "rtol"), [("gps", 2e-5), ("two_cities", 2e-5), ("timestamps", 1e-9)]
)
def test_data_far_from_the_origin(link, method, name, rtol):
    X = getattr(hard_inputs, name)()
    tree = link(X, method)
    assert_each_merge_is_a_minimum(tree, X, method, rtol=rtol)
    k = 4 if name == "two_cities" else 3
    np.testing.assert_array_equal(cut_tree(tree, k), np.repeat(np.arange(k), 300 // k))


@pytest.mark.parametrize("method", ["single", "complete", "ward"])
@pytest.mark.parametrize(
    ("dtype", "unit"), [("f8", 2.0**-600), ("f8", 2.0**600), ("f4", 2.0**-100), ("f4", 2.0**100)]
)
def test_units_whose_squares_leave_the_range_of_floats(link, method, dtype, unit):
    X = blobs(30).astype(dtype)
    for y in (X, pdist(X).astype(dtype)):
        np.testing.assert_array_equal(link(y * unit, method), link(y, method) * [1, 1, unit, 1])


@pytest.mark.parametrize("method", ["average", "ward"])
def test_a_chain(link, method):
    X = hard_inputs.chain(400)
    assert_same_tree(link(X, method), hierarchy.linkage(X, method))


def test_the_matrix_is_the_same_when_built_in_small_blocks(link, monkeypatch):
    from gpuclust.ops.portable import Ops

    X = blobs(60)
    link(X, "single")  # imports the back end
    for ops in Ops.__subclasses__():
        monkeypatch.setattr(ops, "block_cells", 500)
    assert_same_tree(link(X, "average"), hierarchy.linkage(X, "average"))


@pytest.mark.parametrize("form", ["observations", "condensed", "square"])
def test_input_is_left_alone(backend, form):
    X = blobs(20)
    y = {"observations": X, "condensed": pdist(X), "square": squareform(pdist(X))}[form]
    given = backend.asarray(y.copy())
    linkage(
        given, "ward", "precomputed" if form == "square" else "euclidean", device=backend.device
    )
    np.testing.assert_array_equal(backend.to_numpy(given), y)


def test_optimal_ordering_is_scipys(link):
    X = blobs(25)
    expected = hierarchy.linkage(X, "average", optimal_ordering=True)
    assert_same_tree(link(X, "average", optimal_ordering=True), expected)
    assert_same_tree(link(pdist(X), "average", optimal_ordering=True), expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_inputs_on_the_cpu(seed):
    """Any size, width and precision, with outliers, duplicates, ties and sorted rows."""
    rng = np.random.default_rng(seed)
    X = blobs(rng.integers(2, 400), rng.choice([1, 2, 7, 40]), seed)
    X = [X, np.round(X), X[rng.integers(len(X), size=len(X))], np.sort(X, axis=0)][seed % 4]
    X[0] *= rng.choice([1, 1e6])
    dtype, rtol = [("f8", 1e-9), ("f4", 1e-4)][rng.integers(2)]
    X, method = X.astype(dtype), METHODS[seed % 7]
    assert_each_merge_is_a_minimum(linkage(X, method), X, method, rtol=rtol)


@each_method
def test_thousands_of_rows_on_the_cpu(method):
    X = blobs(3000, 16, k=20)
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


def test_clusters_are_numbered_across_calls(monkeypatch):
    monkeypatch.setattr("gpuclust.ops.sequential._MERGES_PER_CALL", 7)
    assert_same_tree(linkage(blobs(100)), hierarchy.linkage(blobs(100)))


@each_method
def test_enough_rows_to_fill_a_gpu(cuda, method):
    X = blobs(12_000 if has_gpu() else 700, 16, k=20)
    assert_same_tree(linkage(X, method, device="cuda"), linkage(X, method, device="cpu"))


@each_method
def test_the_oracle_rejects_another_linkage(method):
    X = blobs(30)
    assert_each_merge_is_a_minimum(hierarchy.linkage(X, method), X, method)
    with pytest.raises(AssertionError):
        assert_each_merge_is_a_minimum(
            hierarchy.linkage(X, METHODS[METHODS.index(method) - 1]), X, method
        )


def test_column_weights_in_another_order_are_refused():
    frame = pd.DataFrame({"a": [0, 1, 5], "b": [3, 1, 0]})
    with pytest.raises(ValueError, match="another order"):
        linkage(frame, w=pd.Series({"b": 1.0, "a": 9.0}))
