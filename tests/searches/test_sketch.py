"""The bounds of a sketch hold for every pair, and are close for ordinary rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.hard_inputs import blobs
from tests.searches.oracle import squared_distances
from tests.searches.tables import STRAINING


def bounds(gpu, X, half):
    """Below and above each squared distance, for the worst product that the proof allows."""
    from gpuclust.ops.cuda.neighbours import frame_of, sketch_of

    n = len(X)
    with gpu.activate():
        frame = frame_of(gpu, X[::10])
        slots = gpu.upload(np.arange(n, dtype=np.int32))
        sketch = sketch_of(gpu, gpu.upload(X), slots, frame, half=half)
        rows, facts = gpu.download(gpu.xp.astype(sketch.rows, gpu.xp.float32), sketch.facts)
    rows = rows[:n].astype(np.float64)
    floors, ceilings = facts[:2, :n].astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1)
    rounding = rows.shape[1] * 2.0**-22 * np.outer(lengths, lengths)
    low = floors[:, None] + floors - 2 * (rows @ rows.T + rounding)
    high = ceilings[:, None] + ceilings - 2 * (rows @ rows.T - rounding)
    return rows, low / sketch.stretch / frame.scale**2, high * sketch.stretch / frame.scale**2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("d", "half"), [(2, False), (19, False), (67, True)])
@pytest.mark.parametrize("table", STRAINING)
def test_bounds_hold(emulated, table, d, half, dtype):
    X = STRAINING[table](d).astype(dtype)
    rows, low, high = bounds(emulated.gpu, X, half)
    distances = squared_distances(X).astype(np.float64)
    assert (low <= distances).all()
    assert (distances <= high).all()
    if half:
        assert_array_equal(rows, rows.astype(np.float16))
        assert np.abs(rows[rows != 0]).min(initial=1) >= np.finfo(np.float16).smallest_normal


@pytest.mark.parametrize(("d", "half"), [(2, False), (67, True)])
def test_bounds_hold_where_squares_underflow_in_float64(emulated, d, half):
    X = STRAINING["squares that underflow"](d) * 2.0**-450
    _, low, high = bounds(emulated.gpu, X, half)
    distances = squared_distances(X)
    assert (low <= distances).all()
    assert (distances <= high).all()


@pytest.mark.parametrize(("d", "half"), [(16, False), (128, True)])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e-100, 0), (1e9, 0), (1, 1e11)])
def test_bounds_are_close_beside_an_outlier(emulated, d, half, unit, offset):
    X = unit * blobs(200, d) + offset
    X[0] = 1e12 * unit
    _, low, high = bounds(emulated.gpu, X, half)
    pairs = np.triu_indices(199, 1)
    assert (high[1:, 1:][pairs] < 1.04 * low[1:, 1:][pairs]).all()
