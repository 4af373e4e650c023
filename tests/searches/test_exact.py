"""No filter shows in a result: every search equals brute force, to the bit and in its ties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import cdist

from gpuclust import linkage, pairwise_distances
from gpuclust.distances.metric import learn_metric, prepare
from gpuclust.metrics import silhouette_samples
from gpuclust.ops.records import Formula, Points
from tests.hard_inputs import blobs
from tests.hierarchy.gpu_calls import METRICS
from tests.scores.oracle import silhouettes
from tests.searches import oracle
from tests.searches.tables import STRAINING
from tests.spectral.oracle import neighbours

WIDTHS = [pytest.param(3, id="float32 filter"), pytest.param(67, id="float16 filter")]


@pytest.fixture
def ops(emulated):
    from gpuclust.ops.cuda import CudaOps

    with emulated.gpu.activate():
        yield CudaOps(emulated.gpu)


def points_of(ops, formula, values, masses):
    weights = ops.upload(np.ones(values.shape[1], values.dtype))
    return Points(formula, ops.upload(values), ops.upload(masses), weights, 2, 1, 1)


def plain_points(ops, X):
    return points_of(ops, Formula.SQUARES, X, np.full(len(X), 0.5, X.dtype))


def centroids_of(ops, X, formula, rng):
    """Centroids that lie towards other rows, and their dissimilarities."""
    n = len(X)
    shares = rng.choice([0, 1e-3, 0.5], (n, 1)).astype(X.dtype)
    offsets = shares * (np.roll(X, 1, axis=0) - X)
    squares = oracle.squared_distances(X, offsets)
    if formula == Formula.CENTROIDS:
        masses = (0.5 / rng.choice([1, 2, 1000], n)).astype(X.dtype)
        dissimilarities = squares / (masses[:, None] + masses)
    else:
        masses = np.sum(offsets**2, axis=1)
        dissimilarities = squares + (masses[:, None] + masses)
    values = np.stack([X, offsets], axis=-1).reshape(n, -1)
    return points_of(ops, formula, values, masses), dissimilarities


def some(rng, items, count):
    return np.sort(rng.choice(items, count, replace=False)).astype(np.int32)


def assert_same(found, expected):
    assert_array_equal(found.values, expected[1])
    assert_array_equal(found.indices, expected[0])


@pytest.mark.parametrize("d", WIDTHS)
@pytest.mark.parametrize("table", STRAINING)
def test_the_nearest_centroid(ops, table, d):
    rng = np.random.default_rng(d)
    for formula, dtype in (Formula.CENTROIDS, "float32"), (Formula.SPREADS, "float64"):
        X = STRAINING[table](d).astype(dtype)
        points, dissimilarities = centroids_of(ops, X, formula, rng)
        columns = np.union1d(some(rng, 300, 270), range(16)).astype(np.int32)
        rows = np.union1d(some(rng, columns, 12), range(4, 8)).astype(np.int32)
        query = rows, columns, rng.integers(5, size=300, dtype=np.int32)
        assert_same(ops.search().nearest(points, *query), oracle.nearest(dissimilarities, *query))


@pytest.mark.parametrize("d", WIDTHS)
@pytest.mark.parametrize("table", ["blobs", "ties", "one huge outlier"])
def test_the_k_nearest_rows(ops, table, d):
    X = STRAINING[table](d)[::4].astype("float32")
    X[1] = STRAINING[table](d)[5]  # which is the outlier, if there is one
    found = ops.search().among_points(plain_points(ops, X), 4, lambda rows: None)
    assert_same(found, neighbours(oracle.squared_distances(X), 4))


@pytest.mark.parametrize("d", WIDTHS)
@pytest.mark.parametrize("table", STRAINING)
def test_the_k_nearest_rows_through_cupy(cuda, table, d):
    """With a real float16 product. Multiply-adds are fused here, so `pairwise` is the judge."""
    from gpuclust.ops.cuda import CudaOps

    with cuda.gpu.activate():
        ops = CudaOps(cuda.gpu)
        X = STRAINING[table](d)[1::4].astype("float32")  # row 5 is the outlier, if there is one
        points = plain_points(ops, X)
        found = ops.search().among_points(points, 4, lambda rows: None)
        squares = ops.empty((len(X), len(X)), points.values)
        ops.pairwise(points, points, squares)
        assert_same(found, neighbours(ops.download(squares)[0], 4))


@pytest.mark.parametrize("seed", [1, 2])
def test_no_tile_is_skipped_that_holds_a_neighbour(ops, seed):
    """Enough rows to be sorted, in clusters of all sizes and spreads, searched as they dwindle."""
    rng = np.random.default_rng(seed)
    n, d = 1100, int(rng.integers(1, 6))
    X = blobs(n, d, seed, k=12) * rng.lognormal(0, 0.1 * seed, (n, 1))
    X = np.round(X, 1).astype("float32")
    slots = np.arange(n, dtype=np.int32)
    squares = oracle.squared_distances(X)
    points = plain_points(ops, X)
    found = ops.search().among_points(points, 1 + 3 * seed, lambda rows: None)
    assert_same(found, neighbours(squares, 1 + 3 * seed))

    search = ops.search().searcher(points)
    query = slots, slots, (X[:, 0] // 3).astype(np.int32)
    assert_same(search(points, *query), oracle.nearest(squares, *query))
    columns = slots
    for formula in Formula.CENTROIDS, Formula.SPREADS:
        points, dissimilarities = centroids_of(ops, X, formula, rng)
        columns = some(rng, columns, len(columns) - 100)
        query = some(rng, columns, 700), columns, slots
        assert_same(search(points, *query), oracle.nearest(dissimilarities, *query))


def test_more_tiles_than_one_test_of_balls_holds(ops, monkeypatch):
    monkeypatch.setattr("gpuclust.ops.cuda.neighbours._FULL_GRID", 1)
    X = np.random.default_rng(0).uniform(size=(4300, 1)).astype("float32")
    slots = np.arange(len(X), dtype=np.int32)
    query = slots[::40].copy(), slots, (X[:, 0] > 0.99).astype(np.int32)
    found = ops.search().nearest(plain_points(ops, X), *query)
    assert_same(found, oracle.nearest(oracle.squared_distances(X), *query))


@pytest.mark.parametrize(
    "limits",
    [{"_MOST_PRODUCTS": 2000, "_PRODUCT_ROWS": 30}, {"_LEAST_SIFTED_SHARE": 100}],
    ids=["blocks", "splits"],
)
def test_products_taken_in_parts(ops, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(f"gpuclust.ops.cuda.neighbours.{name}", value)
    monkeypatch.setattr("gpuclust.ops.cuda.neighbours._BATCH", 100)
    X = np.round(blobs(275, 64, k=40)).astype("float32")
    found = ops.search().among_points(plain_points(ops, X), 2, lambda rows: None)
    assert_same(found, neighbours(oracle.squared_distances(X), 2))


@pytest.mark.parametrize("options", METRICS, ids=str)
def test_the_k_nearest_by_each_metric(ops, monkeypatch, options):
    monkeypatch.setattr("gpuclust.ops.cuda.neighbours._MOST_SPLITS", 2)  # so that one has two tiles
    X = np.round(blobs(150)).astype("float32")
    params = {name: value for name, value in options.items() if name != "metric"}
    metric, (source,) = learn_metric(options["metric"], params, X=X)
    found = ops.search().among_points(*prepare(metric, ops, source), 6, lambda rows: None)
    distances = pairwise_distances(X, device="cpu", **options)
    assert_allclose(found.values, neighbours(distances, 6)[1], rtol=1e-6)
    assert_allclose(found.values, np.take_along_axis(distances, found.indices, 1), rtol=1e-6)


@pytest.mark.parametrize(("method", "metric"), [("ward", "euclidean"), ("average", "cosine")])
def test_a_wide_linkage(cuda, method, metric):
    X = blobs(400, 64)
    tree = linkage(cuda.asarray(X), method, metric, device="cuda")
    assert_allclose(tree, scipy_linkage(X, method, metric), rtol=1e-9)


@pytest.mark.parametrize("sizes", [[299, 1], [128, 64, 108], [1] * 20 + [2] * 20 + [240]], ids=len)
def test_the_silhouette_of_clusters_that_span_splits(emulated, monkeypatch, sizes):
    monkeypatch.setattr("gpuclust.ops.cuda.neighbours._BATCH", 200)
    monkeypatch.setattr("gpuclust.ops.cuda.scores._LEAST_SHARE", 128)
    X = blobs(300, 2)
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    widths = silhouette_samples(X, labels, device="cuda")
    assert_allclose(widths, silhouettes(cdist(X, X), labels), atol=1e-13)


def test_the_silhouette_with_column_weights(emulated):
    X = np.round(blobs(150)).astype("float32")
    labels = np.arange(150) % 4
    expected = silhouettes(cdist(X, X, w=[1, 2, 0.5]), labels)
    widths = silhouette_samples(X, labels, w=[1, 2, 0.5], device="cuda")
    assert_allclose(widths, expected, atol=1e-6)
