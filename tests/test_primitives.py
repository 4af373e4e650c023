"""Primitives against plain NumPy, where whole fits reach them too seldom."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust.data.arrays import as_source
from gpuclust.distances.metric import as_metric, prepare
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import GONE, Matrix, Merges, Method, Queue


def some(rng, items, count):
    return np.sort(rng.choice(items, count, replace=False)).astype(np.int32)


def assert_least_with_ties_by_xor(found, distances, rows, columns, groups):
    for row, index, value in zip(rows, *found, strict=True):
        expected = min((distances[row, c], row ^ c, c) for c in columns if groups[c] != groups[row])
        assert (value, index) == (expected[0], expected[2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "columns"), [(1, 30), (33, 600), (140, 290)])
def test_searches_break_ties_alike(backend, dtype, rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.integers(0, 4, (700, 4)).astype(dtype)
    columns = some(rng, 700, columns)
    rows, groups = some(rng, columns, rows), rng.integers(0, 3, 700).astype(np.int32)
    source = as_source(backend.asarray(X), "X")
    with back_end(source.array, backend.device) as ops:
        for metric in ("sqeuclidean", "cityblock"):
            (points,) = prepare(as_metric(metric, 4), ops, source)
            found = ops.search().nearest(points, rows, columns, groups)
            assert_least_with_ties_by_xor(found, cdist(X, X, metric), rows, columns, groups)

        distances = pdist(X, "cityblock").astype(dtype)
        matrix = ops.agglomeration().new_matrix(Method.AVERAGE, ops.full(700, 1, points.values))
        ops.agglomeration().load_condensed(matrix, ops.upload(distances))
        found = ops.agglomeration().row_min(matrix, rows, columns)
        assert_least_with_ties_by_xor(found, squareform(distances), rows, columns, np.arange(700))


def test_offsets_beyond_32_bits(backend, tmp_path):
    """The last rows of a 20 GB matrix. It is a sparse file, of which a few pages are touched."""
    if backend.name == "portable":
        pytest.skip("the portable matrix is square, and indexed by its library")
    n, first = 100_000, 99_996
    count = n * (n - 1) // 2
    assert count > 2**32
    block = squareform([1, 7, 9, 5, 3, 2]).astype("float32")
    live = np.arange(first, n, dtype=np.int32)

    with back_end(backend.asarray(block), backend.device) as ops:
        if backend.name == "cpu" or ops.xp.__name__ == "array_api_strict":
            cells = np.asarray(np.memmap(tmp_path / "cells", "float32", "w+", shape=count))
            (tmp_path / "cells").unlink()
            if backend.name != "cpu":
                from tests.support.device_arrays import view_on_device

                cells = view_on_device(cells)
        elif ops.free_memory() < 5 * count:
            pytest.skip("needs 20 GB of GPU memory")
        else:
            cells = ops.xp.empty(count, dtype="float32")
        matrix = Matrix(Method.AVERAGE, n, cells, ops.full(n, 1, cells))
        ops.agglomeration().condense(matrix, ops.upload(block), first, 4, 0)
        np.testing.assert_array_equal(backend.to_numpy(cells[-6:]), [1, 7, 9, 5, 3, 2])

        found = ops.agglomeration().row_min(matrix, live, live)
        np.testing.assert_array_equal(found, [live[[1, 0, 3, 2]], [1, 1, 2, 2]])
        merges = Merges(live[1:2], live[:1], found.values[:1])
        found = ops.agglomeration().merge_rows(matrix, merges, live[1:2], live[1:])
        assert found.values[0] == 6

        stale = np.arange(3, dtype=np.int32)
        queue = Queue(live[1:], np.zeros(3, np.int32), stale, np.zeros(3, "float32"), 0)
        np.testing.assert_array_equal(
            ops.agglomeration().merge_closest_rows(matrix, queue, 2).heights, [2, 6]
        )
        np.testing.assert_array_equal(queue.ages, [2, GONE, GONE])
