"""Every metric of the table through all that takes a metric, against brute force.

A metric that SciPy does not know under the same name needs an entry in `ORACLES`.
"""

from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import cdist, squareform
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import haversine_distances
from typer.testing import CliRunner

from gpuclust import KMedoids, TableClustering, linkage, load, pairwise_distances, save
from gpuclust.cli import app
from gpuclust.distances.catalogue import METRICS
from gpuclust.distances.input import read_input
from gpuclust.kernels.cpu import kdtree
from gpuclust.metrics import silhouette_samples
from gpuclust.ops.choice import back_end
from tests.hard_inputs import blobs
from tests.hierarchy.oracle import assert_each_merge_is_a_minimum
from tests.medoids.oracle import assert_no_swap_helps, cost
from tests.scores.oracle import silhouettes
from tests.spectral.oracle import neighbours

# The distances from the rows X to the rows Y. What a metric learns, it learns from Y.
ORACLES = {
    "manhattan": partial(cdist, metric="cityblock"),
    "minkowski": partial(cdist, metric="minkowski", p=3),
    "gower": lambda X, Y: cdist(X, Y, "cityblock", w=1 / np.ptp(Y, axis=0)) / X.shape[1],
    "spearman": lambda X, Y: 1 - spearmanr(X, Y, axis=1).statistic[: len(X), len(X) :],
    "mahalanobis": lambda X, Y: cdist(X, Y, "mahalanobis", VI=np.linalg.inv(np.cov(Y.T))),
    "haversine": haversine_distances,
}
PARAMS = {"minkowski": {"p": 3}}
each_metric = pytest.mark.parametrize("metric", METRICS)


def brute_force(metric, X, Y):
    oracle = ORACLES.get(metric, partial(cdist, metric=metric))
    return oracle(np.float64(X), np.float64(Y)).round(14)


def rows_for(metric, n, d, seed=0):
    """Of both signs and many lengths, which is where a wrong shortcut shows."""
    definition = METRICS[metric]
    rng = np.random.default_rng(seed)
    if definition.columns:
        return rng.uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi]
    X = blobs(n, d, seed) * rng.lognormal(0, 0.5, (n, 1))
    return {"codes": np.round(X / 4).clip(-3, 3), "presence": X > 0}.get(definition.cells, X) + 0.0


@cache
def small_case(metric):
    """More rows than a tile has, in float32."""
    X = rows_for(metric, 131, 11).astype(np.float32)
    return X, brute_force(metric, X, X)


def assert_nearest_neighbours(X, metric, device, D, **tolerances):
    given = read_input(X, metric, PARAMS.get(metric))
    with back_end(given.kind, device) as ops:
        space = given.space(ops)
        indices, values = space.neighbours(5, lambda rows: None)
    assert (indices != np.arange(len(D))[:, None]).all()
    assert_allclose(space.unit * values, neighbours(D, 5)[1], **tolerances)
    assert_allclose(space.unit * values, np.take_along_axis(D, indices, 1), **tolerances)


@each_metric
def test_every_use_on_every_back_end(backend, metric):
    host, D = small_case(metric)
    X = backend.asarray(host)
    params = PARAMS.get(metric, {})
    options = {"metric": metric, "device": backend.device, **params}
    close = {"rtol": 1e-4, "atol": 1e-6}

    assert_allclose(backend.to_numpy(pairwise_distances(X, **options)), D, **close)
    assert_nearest_neighbours(X, metric, backend.device, D, **close)

    heights = scipy_linkage(squareform(D, checks=False), "single")[:, 2]
    assert_allclose(linkage(X, "single", **options)[:, 2], heights, **close)
    numbers = np.arange(len(D))[:, None]
    assert_each_merge_is_a_minimum(
        linkage(X, "average", **options), numbers, "average", lambda i, j: D[int(*i), int(*j)], 1e-3
    )

    model = KMedoids(3, metric=metric, metric_params=params, random_state=0, device=backend.device)
    medoids = backend.to_numpy(model.fit(X).medoid_indices_)
    assert_no_swap_helps(D, medoids, rtol=1e-5)
    assert_allclose(model.inertia_, cost(D, medoids), **close)

    labels = np.arange(len(D)) % 4
    widths = backend.to_numpy(silhouette_samples(X, labels, **options))
    assert_allclose(widths, silhouettes(D, labels), atol=1e-5)


@each_metric
def test_the_command_line_fits_and_predicts(backend, metric, tmp_path, monkeypatch):
    if backend.name == "portable":
        pytest.skip("a file is read into NumPy")
    monkeypatch.chdir(tmp_path)
    X, new = np.split(rows_for(metric, 70, 9), [50])
    pd.DataFrame(X).add_prefix("x").to_csv("in.csv", index=False)
    pd.DataFrame(new).add_prefix("x").to_csv("new.csv", index=False)
    flags = "".join(f" -{name} {value}" for name, value in PARAMS.get(metric, {}).items())
    for command in (
        f"cluster in.csv -k 3 --method kmedoids --starts 1 --scale none --metric {metric}{flags} "
        f"--device {backend.device} --save model",
        "predict model new.csv -o out.csv",
    ):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    medoids = load("model").estimator_.medoid_indices_
    assert_no_swap_helps(brute_force(metric, X, X), medoids)
    nearest = brute_force(metric, new, X)[:, medoids].min(axis=1)
    assert_allclose(pd.read_csv("out.csv")["distance"], nearest, atol=1e-12)


@each_metric
@pytest.mark.parametrize("d", [3, 20])
def test_the_shortcuts_of_the_cpu_lose_no_neighbour(metric, d, monkeypatch):
    """Boxes skip panels, 20 columns are sketched, and a k-d tree is made to serve few rows."""
    monkeypatch.setattr("gpuclust.ops.cpu.neighbours.kd_tree_pays", lambda n, d, *_: d <= 3)
    X = rows_for(metric, 1100, d)
    D = brute_force(metric, X, X)
    assert_nearest_neighbours(X, metric, "cpu", D, atol=1e-11)
    with mock.patch.object(kdtree, "build", wraps=kdtree.build) as build:
        monkeypatch.setattr("gpuclust.ops.cpu.neighbours.FEWEST_ROWS_FOR_A_TREE", 0)
        tree = linkage(X, "single", metric, device="cpu", **PARAMS.get(metric, {}))
    heights = scipy_linkage(squareform(D, checks=False), "single")[:, 2]
    assert_allclose(tree[:, 2], heights, atol=1e-11)
    assert build.called or d > 3 or not METRICS[metric].euclidean


def test_a_gpu_that_skips_tiles_loses_no_neighbour_on_a_sphere(emulated):
    X = rows_for("haversine", 1030, 2)
    assert_nearest_neighbours(X, "haversine", "cuda", haversine_distances(X), atol=1e-11)
    assert emulated.gpu.launches["enclose_tiles", None]


@each_metric
def test_a_saved_model_measures_new_rows_as_the_fit_would(metric, tmp_path):
    X, new = np.split(rows_for(metric, 80, 6), [60])
    model = KMedoids(3, metric=metric, metric_params=PARAMS.get(metric), random_state=0).fit(X)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    expected = brute_force(metric, new, X)[:, model.medoid_indices_]
    assert_allclose(loaded.transform(new), expected, atol=1e-12)
    assert_array_equal(expected[np.arange(len(new)), loaded.predict(new)], expected.min(axis=1))


@pytest.mark.parametrize("metric", ["canberra", "braycurtis"])
def test_weights_zeros_and_units_of_the_relative_metrics(metric):
    X = np.random.default_rng(0).poisson(1.0, (40, 7)) + np.eye(1, 7)
    w = np.linspace(1, 0, 7)
    for unit in (1, 2.0**-900, 2.0**900):
        found = pairwise_distances(unit * X, metric=metric, w=w)
        assert_allclose(found, cdist(X, X, metric, w=w), atol=1e-14)
    assert not pairwise_distances(np.zeros((2, 3)), metric=metric).any()


def test_opposite_rows_have_a_finite_bray_curtis_distance():
    assert pairwise_distances([[1, -2]], [[-1, 2]], "braycurtis") == 2.0**60


def test_spearman_gives_ties_their_mean_rank():
    X = np.random.default_rng(0).integers(4, size=(20, 15))
    assert_allclose(pairwise_distances(X, metric="spearman"), 1 - spearmanr(X.T)[0], atol=1e-14)


def test_mahalanobis_ignores_units_offsets_and_redundant_columns():
    X = np.round(blobs(50, 4) * 64) / 64
    expected = brute_force("mahalanobis", X, X)
    moved = X * [1, 2.0**-30, 2.0**30, 1] + [2.0**30, 0, 0, 0]
    redundant = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(50)])
    for rows in moved, redundant:
        assert_allclose(pairwise_distances(rows, metric="mahalanobis"), expected, atol=1e-9)


def test_mahalanobis_learns_from_both_tables_unless_it_is_given_vi():
    X, Y = np.split(blobs(50, 4), [20])
    for params in {}, {"VI": np.cov(blobs(9, 4, seed=1).T)}:
        found = pairwise_distances(X, Y, "mahalanobis", **params)
        assert_allclose(found, cdist(X, Y, "mahalanobis", **params), 1e-10)


def test_haversine_at_the_date_line_the_poles_and_a_metre_apart():
    metre = 1 / 6_371_000
    X = [[0, np.pi - 0.1], [np.pi / 2, 1], [0.9, 0.2], [0, 0]]
    Y = [[0, 0.1 - np.pi], [np.pi / 2, -2], [0.9 + metre, 0.2], [0, np.pi]]
    found = pairwise_distances(X, Y, "haversine").diagonal()
    assert_allclose(found, [0.2, 0, metre, np.pi], rtol=1e-7, atol=1e-15)


@pytest.mark.parametrize(
    ("metric", "X", "params", "message"),
    [
        ("canberra", [[1, 2], [np.nan, 1]], {}, "NaN at row 1, column 0"),
        ("braycurtis", [[1, np.inf], [1, 1]], {}, "infinity at row 0, column 1"),
        ("spearman", [[1, 2, 3], [4, 4, 4]], {}, "row 1 of X is constant"),
        ("spearman", [[1, 2, 3]], {"w": [1, 1, 2]}, "w does not apply"),
        ("mahalanobis", np.eye(3), {}, "more rows than columns"),
        ("mahalanobis", [[1, 2], [3, np.nan], [0, 1]], {}, "NaN at row 1, column 1"),
        ("mahalanobis", np.eye(3), {"VI": np.eye(2)}, r"of shape \(3, 3\)"),
        ("mahalanobis", np.eye(2), {"VI": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ("euclidean", np.eye(2), {"VI": np.eye(2)}, 'VI belongs to metric="mahalanobis"'),
        ("haversine", np.eye(3), {}, "2 columns, latitude and longitude, but X has 3"),
        ("haversine", [[0, 0], [55.9, -3.2]], {}, "row 1 of X is not a latitude.*np.radians"),
    ],
)
def test_bad_input_is_named(metric, X, params, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(X, metric=metric, **params)


def test_a_table_follows_the_record_of_its_metric():
    table = pd.DataFrame(rows_for("haversine", 30, 2), columns=["latitude", "longitude"])
    model = TableClustering(2, method="kmedoids", metric="haversine")
    assert model.fit(table).summary_["scale"] == "none"
    with pytest.raises(ValueError, match="as they are, so leave out scale='rank'"):
        model.set_params(scale="rank").fit(table)
    table.iloc[4] = 0.5
    with pytest.raises(ValueError, match="row 4 is the same in every clustered column"):
        TableClustering(2, metric="spearman").fit(table)
