"""The 8-bit filter of the CPU: exact products, true bounds, and searches that equal brute force."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numba import config, njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.kernels.cpu import byte_neighbours, byte_products
from gpuclust.kernels.cpu.byte_filter import ByteQueries, estimate_all
from gpuclust.kernels.cpu.byte_products import QUERIES, WIDTH
from gpuclust.kernels.cpu.cells import build_cells, disjoint_pairs
from gpuclust.kernels.cpu.memory import frozen
from tests.hard_inputs import blobs
from tests.searches.tables import STRAINING
from tests.spectral.oracle import neighbours

HAS_VNNI = get_host_cpu_features().get("avx512vnni") and not config.CPU_NAME


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    monkeypatch.setattr(byte_neighbours, "_CELL_SIZE", 40)


@pytest.mark.parametrize(
    "instructions",
    [
        pytest.param("VNNI", marks=pytest.mark.skipif(not HAS_VNNI, reason="no AVX-512 VNNI")),
        "WIDENING",
    ],
)
def test_products_are_exact_on_each_kind_of_processor(instructions):
    product = byte_products.product_with(getattr(byte_products, instructions))
    multiply = njit(lambda queries, panels, totals: product(queries, panels, totals))
    rng = np.random.default_rng(0)
    for depth in 4, 388:
        queries = rng.integers(-127, 128, (QUERIES, depth), np.int8)
        rows = rng.integers(1, 256, (3 * WIDTH, depth), np.uint8)
        queries[:2] = [[127], [-127]]
        rows[0] = 255  # sums of pairs of these overflow 16 bits
        panels = rows.reshape(3, WIDTH, -1, 4).transpose(0, 2, 1, 3).copy()
        totals = np.full((QUERIES, 4 * WIDTH), -1, np.int32)
        multiply(queries, panels, totals)
        assert_array_equal(totals[:, : len(rows)], queries.astype(int) @ rows.T.astype(int))
        assert (totals[:, len(rows) :] == -1).all()


@pytest.mark.parametrize("table", STRAINING)
def test_the_bounds_hold_each_distance(table):
    X = frozen(STRAINING[table](67).astype("float32"))
    cells = build_cells(X.__getitem__, len(X), 100)
    work = ByteQueries.for_cells(cells)
    queries = frozen(X[5::35][:QUERIES].copy())
    for cell, start in enumerate(cells.starts):
        members = cells.members(cell)
        errors = cells.errors[start : start + len(members)]
        assert (cdist(cells.centres[[cell]], X[members]) <= cells.radii[cell]).all()
        alone = cells._replace(
            centres=cells.centres[[cell]], starts=cells.starts[[cell]], sizes=cells.sizes[[cell]]
        )
        squares = np.empty((QUERIES, len(members)), np.float32)
        estimate_all(alone, queries, work, squares)
        gaps = np.abs(np.sqrt(squares.clip(min=0)) - cdist(queries, X[members]))
        assert (gaps <= work.terms[:, 2:] + errors).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("table", STRAINING)
def test_searches_equal_brute_force(table, dtype):
    X = STRAINING[table](67).astype(dtype)
    close = partial(assert_allclose, rtol=40 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)
    squares = cdist(X, X, "sqeuclidean")
    steps = []
    indices, found = byte_neighbours.among(X, 7, steps.append)
    assert sum(steps) == len(X)
    assert (indices != np.arange(len(X))[:, None]).all()
    close(found, neighbours(squares, 7)[1])
    close(found, np.take_along_axis(squares, indices, 1))

    indices, found = byte_neighbours.between(X[::3].copy(), X[50:], 7, steps.append)
    close(found, np.sort(squares[::3, 50:])[:, :7])
    close(found, np.take_along_axis(squares[::3, 50:], indices, 1))


@pytest.mark.parametrize(("levels", "k"), [(1, 3), (2, 60), (3, 199)])
def test_of_equally_near_rows_the_first_win(levels, k):
    X = np.random.default_rng(0).integers(levels, size=(200, 9)).astype("float32")
    squares = cdist(X, X, "sqeuclidean")
    assert_array_equal(byte_neighbours.among(X, k, lambda rows: None)[0], neighbours(squares, k)[0])
    found = byte_neighbours.between(X, X, k, lambda rows: None)[0]
    assert_array_equal(found, np.argsort(squares, kind="stable")[:, :k])


def test_threads_do_not_show(monkeypatch):
    monkeypatch.setattr("gpuclust.kernels.cpu.threads._WORK_PER_THREAD", 1)
    X = np.round(blobs(900, 16)).astype("float32")
    results = []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(byte_neighbours.among(X, 5, lambda rows: None))
    assert_array_equal(*results)


@pytest.mark.parametrize("count", [1, 2, 7, 8])
def test_rounds_hold_each_pair_once_and_no_cell_twice(count):
    rounds = list(disjoint_pairs(count))
    assert all(len(np.unique(pairs)) == pairs.size for pairs in rounds)
    assert sorted(map(tuple, np.vstack(rounds))) == list(combinations(range(count), 2))
