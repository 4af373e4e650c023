"""The 8-bit filter never shows in the nearest rows or centroids."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from gpuclust import linkage
from gpuclust.kernels.cpu import byte_nearest
from gpuclust.ops.cpu import CpuOps, neighbours
from gpuclust.ops.records import Formula, Points
from tests.hierarchy.oracle import assert_same_tree

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(400, 21))
SITES = RNG.normal(size=(4, 21))[np.arange(400) % 4]
TABLES = {
    "normal": NORMAL,
    "sites": SITES * 30 + NORMAL,
    "sites beyond float32": SITES * 1e8 + NORMAL,
    "ties": RNG.integers(2, size=(400, 21)).astype(float),
    "equal rows": SITES,
    "one wide column": NORMAL * [300, *[1] * 20],
    "varied lengths": NORMAL * 10 ** RNG.uniform(-6, 6, (400, 1)),
    "tiny": NORMAL * 1e-22,
    "huge": NORMAL * 2.0**37,
}


@pytest.fixture
def given_up(monkeypatch):
    """Small tables take the 8-bit route, in several cells. Lists how many rows each call left."""
    for name in ("COLUMNS_FOR", "SEARCHES_IN", "ROWS_IN"):
        monkeypatch.setattr(neighbours, f"_FEWEST_{name}_BYTES", 1)
    monkeypatch.setattr(byte_nearest, "_CELL_SIZE", 50)
    counts = []
    nearest = byte_nearest.nearest

    def counted(*arguments):
        left = nearest(*arguments)
        counts.append(int(left.sum()))
        return left

    monkeypatch.setattr(byte_nearest, "nearest", counted)
    return counts


def points_of(table, formula, dtype):
    """Centroids lie some way from their anchors, and have sizes and spreads of many scales."""
    rng = np.random.default_rng(1)
    masses = np.full(len(table), 0.5)
    if formula != Formula.SQUARES:
        scale = np.median(np.abs(table))
        offsets = np.round(rng.normal(size=table.shape)) * scale * (rng.random((400, 1)) < 0.5)
        table = np.stack([table - offsets, offsets], axis=-1).reshape(len(table), -1)
        masses = 0.5 / 4 ** rng.integers(4, size=len(table))
        masses = masses * scale**2 * 9 if formula == Formula.SPREADS else masses
    arrays = (array.astype(dtype) for array in (table, masses, np.ones(21)))
    return Points(formula, *arrays, 2, 1, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("formula", [Formula.SQUARES, Formula.CENTROIDS, Formula.SPREADS])
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_the_nearest_are_the_sketchs_to_the_bit(table, formula, dtype, given_up, monkeypatch):
    monkeypatch.setattr(byte_nearest, "_LEAST_ALLOWANCE", 10**6)
    points = points_of(table, formula, dtype)
    columns = np.arange(10, 400, dtype=np.int32)
    rows = columns[columns % 5 > 0]
    groups = np.arange(400, dtype=np.int32) // 3
    search = CpuOps().search()
    found = search.nearest(points, rows, columns, groups)
    assert given_up == [0]
    monkeypatch.setattr(neighbours, "_FEWEST_ROWS_IN_BYTES", 10**6)
    np.testing.assert_array_equal(found, search.nearest(points, rows, columns, groups))


@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), ("average", "cosine"), ("single", "euclidean")]
)
def test_trees_are_scipys(method, metric, given_up):
    X = TABLES["sites"]
    assert_same_tree(linkage(X, method, metric), hierarchy.linkage(X, method, metric))
    assert len(given_up) > 1
    assert not any(given_up)


def test_among_equal_rows_the_sketch_takes_over(given_up):
    rows = np.arange(400, dtype=np.int32)
    points = points_of(SITES, Formula.SQUARES, np.float32)
    found = CpuOps().search().nearest(points, rows, rows, rows)
    assert given_up[0] > 0
    np.testing.assert_array_equal(found.indices, rows ^ 4)
    assert not found.values.any()
