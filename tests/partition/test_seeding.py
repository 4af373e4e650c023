"""The 8-bit filter never shows in the seeds of k-means++."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.ops.cpu import CpuOps, partition
from gpuclust.ops.portable.partition import DeviceTable
from tests.hard_inputs import blobs
from tests.searches.tables import STRAINING

TRIALS = 10  # more than the filter takes at once


@pytest.fixture
def searches(monkeypatch):
    """Turns the filter on for small tables, with several cells, and lists its uses."""
    made = []
    search = partition.SeedSearch
    monkeypatch.setattr(partition, "_FILTERED_WORK", 0)
    monkeypatch.setattr(partition, "_CELL_ROWS", (40, 100))
    monkeypatch.setattr(partition, "SeedSearch", lambda *given: made.append(0) or search(*given))
    return made


def found_seeds(X, k, weights=None, scales=None):
    n, d = X.shape
    scales = np.ones(d) if scales is None else scales
    nothing = np.empty((n, 0), np.int32)
    table = DeviceTable(X, nothing, weights, scales, nothing[0], float(np.abs(X).max()))
    return CpuOps().assignment(table).spread_out(np.ones(k), TRIALS, np.random.default_rng(0)).means


def assert_greedy(seeds, X, weights=1.0, scales=1.0):
    """Each is, within rounding, the best of the rows that the same uniforms draw."""
    rng = np.random.default_rng(0)
    exact = X.astype("f8")
    least = np.full(len(X), np.inf)
    for i, seed in enumerate(seeds):
        running = np.cumsum(weights * (least.astype(X.dtype) if i else np.ones(len(X))), dtype="f8")
        drawn = np.searchsorted(running, (1 - rng.random(TRIALS if i else 1)) * running[-1])
        costs = np.minimum(least, (scales * (exact - exact[drawn, None]) ** 2).sum(axis=2))
        (chosen, *_) = np.flatnonzero((X[drawn] == seed).all(axis=1))
        totals = (weights * costs).sum(axis=1)
        assert totals[chosen] <= totals.min() * (1 + 4 * np.finfo(X.dtype).eps)
        least = costs[chosen]


@pytest.mark.parametrize(("dtype", "d"), [("f4", 37), ("f8", 3)])
@pytest.mark.parametrize("name", STRAINING)
def test_the_seeds_are_the_greedy_ones(searches, name, dtype, d):
    X = STRAINING[name](d).astype(dtype)
    assert_greedy(found_seeds(X, 64), X)
    assert bool(searches) == (2.0**-24 < np.abs(X).max() < 2.0**40)


def test_weights_and_fewer_distinct_rows_than_seeds(searches):
    X = np.tile(blobs(35, 9), (20, 1))
    weights = np.random.default_rng(0).integers(3, size=len(X)) * (X[:, 0] > X[:, 0].min()) * 1.0
    assert_greedy(found_seeds(X, 64, weights), X, weights)
    assert searches


def test_column_weights_go_without_it(searches):
    X = blobs(300, 3)
    scales = np.array([1.0, 50, 0])
    assert_greedy(found_seeds(X, 64, scales=scales), X, scales=scales)
    assert not searches


def test_the_same_seeds_on_any_number_of_threads_and_without_it(monkeypatch):
    X = blobs(16_000, 128, k=50).astype("f4")
    found = []
    for threads in (1, 2):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        found.append(found_seeds(X, 64))
    monkeypatch.setattr(partition, "_FILTERED_SEEDS", 65)
    assert_array_equal(found, [found_seeds(X, 64)] * 2)
