"""Every search finds the exact neighbours, and of equally near rows the first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.data.arrays import as_source
from gpuclust.distances.metric import as_metric, prepare
from gpuclust.ops.choice import back_end
from tests.hard_inputs import blobs, two_cities
from tests.spectral import oracle


def search(X, k, device="cpu", metric="euclidean", block_cells=None):
    steps = []
    with back_end(X, device) as ops, pytest.MonkeyPatch.context() as patch:
        if block_cells:
            patch.setattr(ops, "block_cells", block_cells)
        if metric == "precomputed":
            found = ops.search().in_matrix(ops.upload(X), k, steps.append)
        else:
            (points,) = prepare(as_metric(metric, X.shape[1]), ops, as_source(X, "X"))
            found = ops.search().among_points(points, k, steps.append)
    assert sum(steps) == X.shape[0]
    return found


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("n", "k", "block_cells"), [(2, 1, None), (141, 140, None), (300, 7, 9000)]
)
def test_ties_and_ragged_blocks(backend, dtype, n, k, block_cells):
    X = np.round(blobs(n, 2)).astype(dtype)
    distances = cdist(X, X, "cityblock")
    indices, values = oracle.neighbours(distances, k)
    for given, metric in (X, "cityblock"), (distances.astype(dtype), "precomputed"):
        found = search(backend.asarray(given), k, backend.device, metric, block_cells)
        assert_array_equal(found.indices, indices)
        assert_array_equal(found.values, values)


@pytest.mark.parametrize(("levels", "d"), [(12, 2), (2, 9), (1, 9), (3, 40)])
def test_ties_across_panels(levels, d):
    X = 1e6 + np.random.default_rng(0).integers(levels, size=(1200, d))
    assert_array_equal(search(X, 15).indices, oracle.neighbours(cdist(X, X), 15)[0])


def test_far_from_the_origin(backend):
    X = two_cities()
    found = search(backend.asarray(X), 5, backend.device)
    assert_allclose(found.values, oracle.neighbours(cdist(X, X), 5)[1], rtol=1e-6)


def test_the_gpu_is_waited_for_once(emulated):
    waits = []
    for block_cells in None, 2000:
        before = emulated.gpu.waits
        search(emulated.asarray(blobs(100)), 3, "cuda", block_cells=block_cells)
        waits.append(emulated.gpu.waits - before)
    assert waits[0] == waits[1]
