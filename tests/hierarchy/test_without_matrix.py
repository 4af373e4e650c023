"""Complete, average and weighted linkage give the same tree when no matrix fits."""

from collections import Counter
from functools import partialmethod

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist

from gpuclust import AgglomerativeClustering, linkage, pairwise_distances
from gpuclust.ops.choice import host_ops
from gpuclust.ops.cpu.agglomeration import CpuMembers
from gpuclust.ops.records import Formula, Points
from tests import hard_inputs
from tests.hard_inputs import blobs
from tests.hierarchy.oracle import assert_each_merge_is_a_minimum, assert_same_tree
from tests.hierarchy.test_effort import AWKWARD, peak_bytes

METHODS = ["complete", "average", "weighted"]
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def link(backend):
    def run(X, *args, **kwargs):
        return linkage(backend.asarray(X), *args, device=backend.device, **kwargs)

    return run


@each_method
def test_rounds_on_the_points_and_then_a_matrix(link, method):
    X = blobs(480, 5)
    assert_same_tree(link(X, method, max_memory=400_000), hierarchy.linkage(X, method))


@each_method
@pytest.mark.parametrize("max_memory", [1, 3000])
def test_single_merges_on_the_points(link, method, max_memory):
    X = blobs(45, 5)
    assert_same_tree(link(X, method, max_memory=max_memory), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ["average", "weighted"])
@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "correlation"])
def test_means_of_squared_distances_need_only_summaries(link, monkeypatch, method, metric):
    monkeypatch.setattr("gpuclust.hierarchy.routes._tree_of_pairs", None)
    X = blobs(400, 7)
    assert_same_tree(link(X, method, metric), hierarchy.linkage(X, method, metric))


def test_summaries_with_column_weights_far_from_the_origin(link):
    X, w = blobs(60) + 1e9, [4, 0, 0.3]
    expected = hierarchy.linkage(pdist(X, "sqeuclidean", w=w), "average")
    assert_same_tree(link(X, "average", "sqeuclidean", w=w), expected)


@each_method
@pytest.mark.parametrize("max_memory", [1, 1e4, 1e6, 1e7])
def test_thousands_of_rows_on_the_cpu(method, max_memory):
    """The last clusters span several panels."""
    X = blobs(2500, 6, k=4)
    assert_same_tree(linkage(X, method, max_memory=max_memory), hierarchy.linkage(X, method))


@each_method
@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cityblock"},
        {"metric": "chebyshev"},
        {"metric": "minkowski", "p": 3},
        {"metric": "cosine"},
        {"metric": "euclidean", "w": [1, 2, 0.5, 3]},
        {"metric": "gower"},
    ],
    ids=lambda options: options["metric"],
)
def test_other_metrics(method, options):
    X = blobs(500, 4) * 1000
    distances = pairwise_distances(X, **options)[np.triu_indices(len(X), 1)]
    tree = linkage(X, method, max_memory=1e5, **options)
    assert_same_tree(tree, hierarchy.linkage(distances, method))


@pytest.mark.parametrize("seed", range(30))
def test_random_inputs_on_the_cpu(seed):
    """Any size, precision and limit, with outliers, duplicates and ties."""
    rng = np.random.default_rng(seed)
    X = blobs(rng.integers(2, 420), rng.choice([1, 2, 7]), seed)
    X = [X, np.round(X), X[rng.integers(len(X), size=len(X))], np.sort(X, axis=0)][seed % 4]
    X[0] *= rng.choice([1, 1e6])
    dtype, rtol = [("f8", 1e-9), ("f4", 1e-4)][rng.integers(2)]
    X, method, metric = X.astype(dtype), METHODS[seed % 3], rng.choice(["euclidean", "sqeuclidean"])
    tree = linkage(X, method, str(metric), max_memory=10 ** rng.uniform(0, 6))
    assert_each_merge_is_a_minimum(tree, X, method, metric, rtol=rtol)


@pytest.mark.parametrize("seed", range(24))
def test_centroids_rule_out_no_nearest_cluster(seed):
    """Against all pairs, for any grouping: of any width, offset and scale, with uneven shares."""
    rng = np.random.default_rng(seed)
    n, d = 900, rng.choice([1, 3, 16, 50, 130])
    dtype, rtol = [("f8", 1e-12), ("f4", 1e-5)][seed % 2]
    X = blobs(n, d, seed) * 10.0 ** rng.integers(-6, 6, (n if seed % 3 else 1, 1))
    X = (X[np.argsort(X[:, 0])] + rng.choice([0, 1e4])).astype(dtype)
    starts = np.unique([0, n, *rng.integers(n, size=400)]).astype(np.int32)
    rows = np.arange(len(starts) - 1, dtype=np.int32)
    shares = rng.random(n) ** 8
    shares /= np.repeat(np.add.reduceat(shares, starts[:-1]), np.diff(starts))
    D = cdist(X, X)
    largest = seed % 4 < 2
    fold, D = (np.maximum, D**2) if largest else (np.add, D * shares * shares[:, None])
    expected = fold.reduceat(fold.reduceat(D, starts[:-1]), starts[:-1], axis=1)
    np.fill_diagonal(expected, np.inf)

    ones = np.ones(n, dtype), np.ones(d, dtype)
    points = Points(Formula.SQUARES, X, *ones, 2, 1 if largest else 0.5, 1)
    members = host_ops().members(points, None if largest else shares, starts, rows, n * n)
    found = members.nearest(rows)
    assert_allclose(found.values, expected.min(axis=1), rtol)
    assert_allclose(expected[rows, found.indices], expected.min(axis=1), rtol)


@each_method
@pytest.mark.parametrize("shape", AWKWARD)
def test_many_rows_start_on_the_points_although_the_matrix_fits(monkeypatch, shape, method):
    monkeypatch.setattr("gpuclust.ops.cpu.agglomeration._FEWEST_ROWS_FOR_BOUNDS", 0)
    monkeypatch.setattr("gpuclust.hierarchy.routes._merge_through_matrix", None)
    X = AWKWARD[shape](31 if shape == "star" else 900)
    assert_each_merge_is_a_minimum(linkage(X, method), X, method)


@each_method
def test_data_far_from_the_origin(method):
    X = hard_inputs.two_cities()
    assert_each_merge_is_a_minimum(linkage(X, method, max_memory=1e3), X, method, rtol=2e-5)


@each_method
@pytest.mark.parametrize("shape", AWKWARD)
def test_no_shape_makes_it_cubic(monkeypatch, shape, method):
    """Each point is measured against the others about log n times, and not n times."""
    n, counts = 600, Counter()

    def counted(self, real, rows, *rest):
        counts.update(points=int(np.diff(self.starts)[rows].sum()))
        return real(self, rows, *rest)

    for name in ("_sweep", "_search_by_centroids"):
        monkeypatch.setattr(CpuMembers, name, partialmethod(counted, getattr(CpuMembers, name)))
    X = AWKWARD[shape](n)
    tree = linkage(X, method, max_memory=1e5)
    assert 0 < counts["points"] < 3 * n * np.log2(n)
    if shape in ("blobs", "chain"):
        assert_same_tree(tree, hierarchy.linkage(X, method))


@each_method
def test_memory_is_the_limit_and_a_linear_part(method):
    X, limit = blobs(6000, 4), 10e6
    linkage(X[:600], method, max_memory=1e5)  # compiles
    assert peak_bytes(lambda: linkage(X, method, max_memory=limit)) < limit + 600 * len(X)


def test_the_default_limit_is_half_of_what_is_free(monkeypatch):
    X = blobs(3000, 4)
    expected = linkage(X, "average")
    monkeypatch.setattr("gpuclust.ops.cpu.free_host_memory", lambda: 12e6)
    model = AgglomerativeClustering(3, linkage="average").fit(X)
    assert_same_tree(model.linkage_matrix_, expected)
    assert 3e6 < peak_bytes(lambda: model.fit(X)) < 6e6 + 600 * len(X)
