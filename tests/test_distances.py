"""`pairwise_distances` and `closest_pair` against SciPy, on every back end."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust import closest_pair, pairwise_distances
from tests import hard_inputs
from tests.hard_inputs import blobs

WEIGHTS = np.linspace(0, 3, 19)
PLAIN = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]
CASES = [(metric, {}) for metric in [*PLAIN, "hamming", "jaccard"]]
CASES += [("minkowski", {"p": p}) for p in (0.5, 3, 40)]
CASES += [
    (metric, {"w": WEIGHTS}) for metric in [*PLAIN, "hamming", "jaccard"] if metric != "chebyshev"
]
CASES += [("minkowski", {"p": 3, "w": WEIGHTS}), ("minkowski", {"p": np.inf, "w": WEIGHTS})]

each_metric = pytest.mark.parametrize(("metric", "params"), CASES)
each_precision = pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-12), ("float32", 1e-5)])


def rows_for(metric, n, dtype, seed):
    X = blobs(n, 19, seed)
    return {"hamming": np.round(X / 4), "jaccard": X > 1}.get(metric, X).astype(dtype)


@pytest.fixture
def distances(backend):
    def run(X, Y=None, *args, **kwargs):
        X, Y = backend.asarray(X), None if Y is None else backend.asarray(Y)
        result = pairwise_distances(X, Y, *args, device=backend.device, **kwargs)
        assert type(result) is type(X)
        return backend.to_numpy(result)

    return run


@each_metric
@each_precision
def test_pairwise_distances(distances, metric, params, dtype, rtol):
    X, Y = rows_for(metric, 131, dtype, 0), rows_for(metric, 150, dtype, 1)  # ragged last tiles
    result = distances(X, Y, metric, **params)
    assert result.dtype == dtype
    np.testing.assert_allclose(
        result, cdist(X.astype("f8"), Y.astype("f8"), metric, **params), rtol
    )


@each_metric
@each_precision
def test_closest_pair(backend, metric, params, dtype, rtol):
    X = rows_for(metric, 270, dtype, 2)
    expected = squareform(pdist(X.astype("f8"), metric, **params))
    i, j, distance = closest_pair(backend.asarray(X), metric, device=backend.device, **params)
    assert i < j
    least = expected[np.triu_indices(len(X), 1)].min()
    np.testing.assert_allclose([distance, expected[i, j]], least, rtol)


@pytest.mark.parametrize("metric", [*PLAIN, "jaccard"])
def test_symmetric_to_the_bit_with_a_zero_diagonal(distances, metric):
    result = distances(rows_for(metric, 140, "float32", 3), None, metric)
    np.testing.assert_array_equal(result, result.T)
    assert not result.diagonal().any()


@pytest.mark.parametrize("name", ["gps", "timestamps", "two_cities"])
@pytest.mark.parametrize("weighted", [False, True])
def test_data_far_from_the_origin(distances, backend, name, weighted):
    X = getattr(hard_inputs, name)()
    w = [0.3, 7][: X.shape[1]] if weighted else None
    expected = pdist(X.astype("f8"), w=w)
    np.testing.assert_allclose(distances(X, w=w), squareform(expected), 1e-6)
    found = closest_pair(backend.asarray(X), w=w, device=backend.device)
    np.testing.assert_allclose(found[2], expected.min(), 1e-6)


def test_jaccard_takes_any_nonzero_as_true_and_empty_rows_as_equal(distances):
    result = distances(np.array([[0, 0], [0, 0], [2, 0], [-5, 1]]), None, "jaccard")
    np.testing.assert_array_equal(squareform(result), [0, 1, 1, 1, 1, 0.5])


def test_host_data_comes_back_from_a_gpu_in_blocks(emulated, monkeypatch):
    monkeypatch.setattr("gpuclust.ops.cuda.CudaOps.block_cells", 1000)
    X = blobs(75)
    waits = emulated.gpu.waits
    np.testing.assert_allclose(pairwise_distances(X, device="cuda"), cdist(X, X), 1e-12)
    assert emulated.gpu.waits - waits >= 75 * 75 / 1000


@pytest.mark.parametrize(
    ("spelling", "metric"),
    [
        ("l2", "euclidean"),
        ("Euclidean", "euclidean"),
        ("minkowski", "euclidean"),
        ("l1", "cityblock"),
        ("manhattan", "cityblock"),
        ("infinity", "chebyshev"),
        ("chebychev", "chebyshev"),
        ("matching", "hamming"),
        ("cos", "cosine"),
    ],
)
def test_spellings(spelling, metric):
    X = np.round(blobs(10, 6))
    np.testing.assert_allclose(
        pairwise_distances(X, metric=spelling), cdist(X, X, metric), atol=1e-12
    )


def test_mixed_precision_is_float64():
    X = blobs(5)
    result = pairwise_distances(X.astype("f4"), X)
    np.testing.assert_allclose(result, cdist(X.astype("f4"), X), 1e-12)


def test_frames_match_by_name():
    X = pd.DataFrame(blobs(6), columns=["a", "b", "c"])
    np.testing.assert_array_equal(pairwise_distances(X, X[["c", "a", "b"]]), pairwise_distances(X))
    with pytest.raises(ValueError, match="Y lacks column 'b'"):
        pairwise_distances(X, X[["a", "c"]])


def test_ties_go_to_the_lowest_row():
    assert closest_pair([[9], [0], [20], [21], [1]]) == (1, 4, 1.0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": np.ones((2, 4))}, "Y has 4 columns, but X has 3"),
        ({"metric": "euclidian"}, "metric must be one of euclidean, .*'euclidian'"),
        ({"p": 3}, 'p belongs to metric="minkowski"'),
        ({"metric": "minkowski", "p": 0}, "p must be a positive number"),
        ({"w": [1, 2]}, "one weight for each of 3 columns"),
        ({"w": [1, -1, 1]}, "not negative"),
        ({"w": [1, np.nan, 1]}, "must be finite"),
        ({"Y": [[1, 2, 3], [0, 0, 0]], "metric": "cosine"}, "row 1 of Y is all zero"),
        ({"Y": [[0.1, 0.1, 0.1]], "metric": "correlation"}, "row 0 of Y is constant"),
        ({"Y": [[1e200, 0, 0]], "metric": "sqeuclidean"}, "overflow"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(blobs(4), **arguments)


def test_a_result_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000 distances needs 72\.0 TB"):
        pairwise_distances(np.zeros((3_000_000, 1)), device="cpu")


def test_scikit_learns_arguments():
    X = np.random.default_rng(0).normal(size=(6, 2))
    D = cdist(X, X)
    idle = {"n_jobs": -1, "ensure_all_finite": False, "Y_norm_squared": (X**2).sum(axis=1)}
    np.testing.assert_allclose(pairwise_distances(X, **idle), D)
    np.testing.assert_allclose(pairwise_distances(X, squared=True), D**2)
    assert pairwise_distances(D, metric="precomputed") is D
    np.testing.assert_allclose(
        pairwise_distances(X, X, "mahalanobis"), pairwise_distances(X, None, "mahalanobis")
    )
    for name, value in ("n_jobs", 0), ("ensure_all_finite", "yes"), ("X_norm_squared", [1.0]):
        with pytest.raises(ValueError, match=f"{name} must"):
            pairwise_distances(X, **{name: value})
    with pytest.raises(ValueError, match="squared belongs"):
        pairwise_distances(X, metric="cosine", squared=True)
    with pytest.raises(ValueError, match=r"need the shape \(6, 6\)"):
        pairwise_distances(X, metric="precomputed")
