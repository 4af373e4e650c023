import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust import pairwise_distances
from gpuclust.hierarchy.divisive import DivisiveClustering
from gpuclust.ops.cpu.divisive import CpuSplits
from tests.divisive import oracle
from tests.hard_inputs import blobs, chain, star

# sort(diana(x)$height) in R's cluster 2.1.4, for x[i, j] = sin(i^2 j + j) (1 + i mod 3).
R_HEIGHTS = {
    "euclidean": """0.33020391145 0.43959976182 0.47626906735 0.57820779843 1.65006182783
        2.54769547965 2.54963587495 2.91890367680 3.16501296399 4.31383716296 5.11914188235
        5.86774081045 6.92276796207""",
    "manhattan": """0.56356121691 0.65017715734 0.71157485835 0.74957967137 2.76523183770
        3.52266174339 3.71514013232 4.25461171392 5.10926088203 7.40860097978 8.03148986223
        9.75672734441 10.16532243673""",
}


def assert_is_diana(Z, D, rtol=1e-9):
    expected = oracle.diana(D)
    found = {tuple(sorted(a + b)): height for a, b, height in oracle.splits_of(Z)}
    assert found.keys() == expected.keys()
    assert_allclose([found[rows] for rows in expected], list(expected.values()), rtol)


@pytest.mark.parametrize("metric", R_HEIGHTS)
def test_heights_and_labels_are_rs(backend, metric):
    i, j = np.ogrid[1:15, 1:4]
    X = np.sin(i * i * j + j) * (1 + i % 3)
    X = X if metric == "euclidean" else cdist(X, X, "cityblock")
    spelling = "euclidean" if metric == "euclidean" else "precomputed"
    model = DivisiveClustering(4, metric=spelling, device=backend.device).fit(backend.asarray(X))
    assert_allclose(model.linkage_matrix_[:, 2], np.array(R_HEIGHTS[metric].split(), float), 1e-10)
    assert_array_equal(backend.to_numpy(model.labels_), [0, 1, 2, 1, 2, 0, 0, 3, 2, 2, 3, 2, 2, 3])


def test_the_divisive_coefficient_of_agriculture_is_rs(data_dir):
    X = pd.read_csv(data_dir / "classic" / "agriculture.csv", index_col=0)
    Z = DivisiveClustering().fit(X).linkage_matrix_
    last_diameters = Z[np.nonzero(Z[:, :2] < len(X))[0], 2]
    assert np.mean(1 - last_diameters / Z[-1, 2]) == pytest.approx(0.8711062, abs=5e-8)


def test_every_split_is_the_definitions(backend):
    X = blobs(90 if backend.name == "portable" else 300)  # more rows than a block has threads
    model = DivisiveClustering(device=backend.device).fit(backend.asarray(X))
    assert_is_diana(model.linkage_matrix_, cdist(X, X))


def test_ties_go_to_the_first_row(backend):
    X = np.random.default_rng(0).permutation(np.indices((6, 7)).reshape(2, -1).T)
    D = cdist(X, X, "cityblock")
    model = DivisiveClustering(metric="precomputed", device=backend.device).fit(backend.asarray(D))
    assert_is_diana(model.linkage_matrix_, D)


def shells(n, d, seed=0):
    """Rows at varied distances from one centre, which leave it one or a few at a time."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) * rng.uniform(0.1, 3, (n, 1))


@pytest.fixture
def surveyed(monkeypatch):
    """The pairs of each survey."""
    pairs, survey = [], CpuSplits.survey

    def counted(self, matrix, level):
        pairs.append(int((level.sizes**2).sum()))
        return survey(self, matrix, level)

    monkeypatch.setattr(CpuSplits, "survey", counted)
    return pairs


LOPSIDED_TABLES = {
    "one at a time": shells(150, 200),
    "small groups": shells(200, 25),
    "two centres": np.vstack([shells(110, 100), shells(110, 100, 1) + 50]),
    "far outliers": shells(130, 100) * np.append(np.ones(120), 1e3 ** np.arange(1, 11))[:, None],
}


@pytest.mark.parametrize("name", LOPSIDED_TABLES)
def test_lopsided_splits_are_the_definitions(name):
    X = LOPSIDED_TABLES[name]
    model = DivisiveClustering(20, device="cpu").fit(X)
    assert_is_diana(model.linkage_matrix_, cdist(X, X))
    stopped = DivisiveClustering(20, compute_full_tree=False, device="cpu").fit(X)
    assert_array_equal(model.labels_, stopped.labels_)


@pytest.mark.parametrize("seed", range(4))
def test_peeling_breaks_ties_as_fresh_sums_do(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    tables = [
        np.eye(120)[rng.integers(120, size=300)],
        np.diag(rng.integers(1, 4, 200) * 1.0),
        (rng.random((400, 200)) < 0.015) * 1.0,
        shells(150, 200, seed)[rng.integers(150, size=300)],
    ]
    peeled = [DivisiveClustering(device="cpu").fit(X).linkage_matrix_ for X in tables]
    monkeypatch.setattr(CpuSplits, "peel", lambda *_: None)
    for X, tree in zip(tables, peeled, strict=True):
        assert_array_equal(tree, DivisiveClustering(device="cpu").fit(X).linkage_matrix_)


def test_peeling_ends_at_equal_rows():
    X = np.vstack([np.zeros((100, 100)), shells(30, 100)])
    heights = DivisiveClustering(device="cpu").fit(X).linkage_matrix_[:, 2]
    assert np.count_nonzero(heights) == 30


def test_lopsided_splits_are_not_cubic(surveyed):
    n = 1000
    DivisiveClustering(device="cpu").fit(shells(n, 200))
    assert n * n < sum(surveyed) < 10 * n * n


@pytest.mark.parametrize("X", [chain(60), star(40), blobs(50) * 1e150, blobs(50) * 1e-150])
def test_deep_trees_and_extreme_units(X):
    D = cdist(X, X)
    assert_is_diana(DivisiveClustering().fit(X).linkage_matrix_, D)
    assert_is_diana(DivisiveClustering(metric="precomputed").fit(D).linkage_matrix_, D)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, {}) for name in ("sqeuclidean", "chebyshev", "cosine", "correlation")),
        ("minkowski", {"p": 3, "w": [1, 2, 3, 4]}),
        ("gower", {"categorical": [0]}),
    ],
)
def test_other_metrics(metric, params):
    X = blobs(40, 4)
    X[:, 0] = X[:, 0] > 0
    Z = DivisiveClustering(metric=metric, metric_params=params).fit(X).linkage_matrix_
    assert_is_diana(Z, pairwise_distances(X, metric=metric, **params))


def test_a_gpu_is_waited_for_twice_at_each_depth(emulated):
    X = np.arange(64.0)[:, None]
    DivisiveClustering(device="cuda").fit(X)
    assert emulated.gpu.launches["splinter", None] == 6
    assert emulated.gpu.waits <= 2 * 6 + 1


def test_distances_are_checked():
    D = cdist(blobs(9), blobs(9))
    with pytest.warns(UserWarning, match='metric="precomputed"') as caught:
        DivisiveClustering().fit(D)
    assert caught[0].filename == __file__
    D[2, 5] += 1
    with pytest.raises(ValueError, match=r"not symmetric: cell \[2, 5\]"):
        DivisiveClustering(metric="precomputed").fit(D)
    with pytest.raises(ValueError, match="must be square"):
        DivisiveClustering(metric="precomputed").fit(D[:4])


def test_a_matrix_that_cannot_fit_is_refused_with_a_way_out():
    with pytest.raises(MemoryError, match=r"needs 8\.0 TB.*bisecting"):
        DivisiveClustering().fit(np.zeros((1_000_000, 1)))
