"""The k-d tree gives what the search of all pairs gives."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet
from scipy.cluster.hierarchy import linkage as scipy_linkage

from gpuclust import linkage
from gpuclust.kernels.cpu import kdtree
from gpuclust.ops.cpu import neighbours
from tests.hard_inputs import blobs

RNG = np.random.default_rng(0)
TIE_FREE = {
    "blobs": blobs(1500, 2),
    "line": RNG.random((700, 1)),
    "far away": 1e9 + blobs(900, 2),
    "outlier": np.vstack([RNG.normal(size=(800, 2)), [1e12, 0]]),
    "many scales": RNG.normal(size=(900, 2)) * 10 ** RNG.uniform(-6, 6, (900, 1)),
    "few": RNG.random((5, 2)),
}
TIED = {
    "grid": RNG.permutation(np.indices((30, 30)).reshape(2, -1).T) * 0.1,
    "repeats": RNG.integers(6, size=(1500, 2)).astype(float),
    "equal": np.ones((700, 2)),
    "float32": (np.array([48.1, 11.5]) + 1e-3 * RNG.normal(size=(900, 2))).astype("f4"),
}


def by_tree(X, method, **options):
    with (
        mock.patch.object(neighbours, "kd_tree_pays", return_value=True),
        mock.patch("gpuclust.ops.cpu.neighbours._FEWEST_FOR_A_TREE", 0),
        mock.patch("gpuclust.ops.cpu.neighbours.FEWEST_ROWS_FOR_A_TREE", 0),
        mock.patch.object(kdtree, "build", wraps=kdtree.build) as build,
    ):
        tree = linkage(X, method, device="cpu", **options)
    assert build.called
    return tree


@pytest.mark.parametrize("name", TIE_FREE)
@pytest.mark.parametrize(
    ("method", "metric"),
    [("single", "euclidean"), ("ward", "euclidean"), ("average", "sqeuclidean")],
)
def test_scipys_tree(name, method, metric):
    found, expected = (
        by_tree(TIE_FREE[name], method, metric=metric),
        scipy_linkage(TIE_FREE[name], method, metric),
    )
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("name", TIED)
def test_ward_breaks_ties_as_it_does_without_a_tree(name):
    assert_array_equal(by_tree(TIED[name], "ward"), linkage(TIED[name], "ward", device="cpu"))


@pytest.mark.parametrize("name", TIED)
def test_single_linkage_with_ties_joins_the_same_rows_at_the_same_heights(name):

    X = TIED[name]
    assert_allclose(cophenet(by_tree(X, "single")), cophenet(scipy_linkage(X, "single")), 1e-12)


def test_the_threads_do_not_change_a_spanning_tree(monkeypatch):
    X = RNG.integers(150, size=(40_000, 2)).astype(float)
    trees = [linkage(X, device="cpu") for _ in range(2)]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for tree in trees:
        assert_array_equal(tree, linkage(X, device="cpu"))
