"""Values near the ends of the range of floats give the right distances, or a clear error."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage, pairwise_distances
from tests import hard_inputs
from tests.hard_inputs import blobs


def minkowski(X, p):
    """Each pair is scaled by its own largest gap."""
    gaps = np.abs(X[:, None].astype("f8") - X)
    largest = np.maximum(gaps.max(axis=2), 1e-300)
    return gaps.max(axis=2) * ((gaps / largest[..., None]) ** p).sum(axis=2) ** (1 / p)


@pytest.mark.parametrize(
    ("X", "p", "rtol"),
    [
        (hard_inputs.timestamps()[::3], 50, 1e-12),
        (hard_inputs.two_cities()[::3], 4, 1e-6),
        (blobs(50) * 1e-200, 100, 1e-12),
        (blobs(50) * 1e200, 0.1, 1e-12),
        (blobs(50).astype("f4") * 1e-30, 3, 1e-5),
        (blobs(50).astype("f4") * 1e30, 3, 1e-5),
    ],
)
def test_minkowski_at_any_offset_and_unit(backend, X, p, rtol):
    found = pairwise_distances(backend.asarray(X), None, "minkowski", p=p, device=backend.device)
    np.testing.assert_allclose(backend.to_numpy(found), minkowski(X, p), rtol)


@pytest.mark.parametrize("p", [0.001, 0.05, 2000, np.nan])
def test_orders_out_of_range(p):
    with pytest.raises(ValueError, match=r"from 0\.1 to 100"):
        linkage(blobs(9), "average", "minkowski", p=p, w=[1, 2, 3])


@pytest.mark.parametrize(
    ("dtype", "fill"), [("f4", 9.97e36), ("f4", np.finfo("f4").min), ("f8", np.finfo("f8").max)]
)
def test_a_fill_value_is_named(backend, dtype, fill):
    X = blobs(20).astype(dtype)
    X[7, 1] = fill
    with pytest.raises(ValueError, match=r"at row 7, column 1, beside which .* vanish"):
        linkage(backend.asarray(X), "average", device=backend.device)


def test_a_smaller_sentinel_leaves_the_other_heights_right():
    X = blobs(40).astype("f4")
    X[7, 1] = 1e20
    np.testing.assert_allclose(linkage(X, "average"), scipy_linkage(X, "average"), 1e-5)


@pytest.mark.parametrize(("metric", "unit"), [("sqeuclidean", 1e19), ("cityblock", 2e37)])
def test_distances_that_could_overflow(metric, unit):
    with pytest.raises(ValueError, match="can overflow float32"):
        linkage((blobs(20) * unit).astype("f4"), "complete", metric)


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_weighted_centroids_of_far_float32_data(backend, method):
    X, w = hard_inputs.two_cities()[::4], np.array([0.3, 7])
    X = np.unique(X, axis=0)
    found = linkage(backend.asarray(X), method, w=w, device=backend.device)
    expected = scipy_linkage(pdist(X.astype("f8"), w=w), method)
    np.testing.assert_allclose(found[-3:, 2], expected[-3:, 2], 1e-6)
    np.testing.assert_allclose(found[:, 2].min(), expected[:, 2].min(), 1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_in_small_correlation_distances_is_forgiven(dtype):
    rows = np.arange(50) + np.random.default_rng(0).normal(0, 0.5, (30, 50))
    D = 1 - np.corrcoef(rows, dtype=dtype)
    assert D.max() < 0.01
    assert D.diagonal().any()
    expected = scipy_linkage(squareform(D, checks=False), "average")
    np.testing.assert_allclose(linkage(D, "average", "precomputed")[:, 2], expected[:, 2], 1e-5)


def test_a_sentinel_hides_no_fault_in_given_distances():
    D = squareform(pdist(blobs(9))).astype("f4")
    D[0, 1] = D[1, 0] = 1e9
    D[2, 3] += 5
    with pytest.raises(ValueError, match=r"not symmetric: cell \[2, 3\]"):
        linkage(D, "average", "precomputed")


def test_no_column_of_y_is_dropped():
    X = pd.DataFrame(blobs(6), columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="X lacks column 'c' of Y"):
        pairwise_distances(X[["a", "b"]], X)
