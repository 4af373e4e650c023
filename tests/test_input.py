"""What is accepted as input, and what is said about the rest."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import pairwise_distances as inexact_distances
from sklearn.neighbors import kneighbors_graph

from gpuclust import (
    AgglomerativeClustering,
    DivisiveClustering,
    KMedoids,
    SpectralClustering,
    linkage,
    pairwise_distances,
    select_k,
)
from gpuclust.metrics import cophenetic_correlation, silhouette_score
from tests.hard_inputs import blobs

X = np.random.default_rng(0).integers(0, 200, (30, 4)).astype(float)


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


FORMS = {
    "list": X.tolist,
    "fortran": lambda: np.asfortranarray(X),
    "strided": lambda: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda: X[::-1].copy()[::-1],
    "read-only": lambda: read_only(X),
    "uint8": lambda: X.astype("u1"),
    "big-endian": lambda: X.astype(">f8"),
    "long double": lambda: X.astype(np.longdouble),
    "object": lambda: X.astype(object),
    "masked": lambda: np.ma.masked_array(X),
    "pandas": lambda: pd.DataFrame(X),
    "nullable pandas": lambda: pd.DataFrame(X).astype("Int64"),
    "polars": lambda: pytest.importorskip("polars").DataFrame(X),
    "strict": lambda: pytest.importorskip("array_api_strict").asarray(X),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(form):
    given = FORMS[form]()
    np.testing.assert_array_equal(linkage(given, "ward"), linkage(X, "ward"))
    result = pairwise_distances(given)
    assert type(result) is (type(given) if form == "strict" else np.ndarray)
    np.testing.assert_array_equal(result, pairwise_distances(X))


def test_other_types_and_orders_on_every_back_end(backend):
    given = backend.asarray(X.T.astype("int32").copy()).T
    np.testing.assert_allclose(linkage(given, device=backend.device), linkage(X))


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_missing_number_is_named(backend, value, name):
    faulty = X.copy()
    faulty[17, 2] = value
    with pytest.raises(ValueError, match=f"y contains {name} at row 17, column 2"):
        linkage(backend.asarray(faulty), device=backend.device)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.empty((0, 3)), "0 sample"),
        ([[1, 2]], "1 sample"),
        (np.empty((3, 0)), "0 feature"),
        ([], "length 0"),
        (np.ones((2, 2, 2)), "must be 2D"),
        (7, "must be 2D"),
        ([1.0, 2, 3, 4], r"length 4 is not n\(n - 1\) / 2.*reshape"),
        ([[1, 2], [3]], "same length"),
        ([[1, 2], [3, "x"]], "'x' at row 1, column 1"),
        ([[1j, 2], [3, 4]], "Complex"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "NaN at row 1, column 0"),
        (pd.DataFrame({"a": [1, 2], "b": [3, None]}), "NaN at row 1, column 'b'"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([3, None], "Int64")}), "row 1, column 'b'"),
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "'x' at row 0, column 'town'"),
        (pd.DataFrame({"a": [1, 2], "t": pd.to_datetime([0, 1])}), "column 't' of y holds dates"),
    ],
)
def test_bad_observations(given, message):
    with pytest.raises(ValueError, match=message):
        linkage(given)


def test_sparse_input_is_refused():
    with pytest.raises(TypeError, match="sparse"):
        DivisiveClustering().fit(scipy.sparse.csr_array(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "wart"}, "linkage must be one of single, .*'wart'"),
        ({"method": "ward", "metric": "cosine"}, "euclidean metric only"),
        ({"metric": "precomputed"}, "must be square"),
        ({"device": "gpu"}, "device must be"),
        ({"max_memory": "2GB"}, "number of bytes"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(X, **arguments)


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ((290, 270), 99, r"not symmetric: cell \[270, 290\] is .* and cell \[290, 270\] is 99"),
        ((5, 2), np.nan, "NaN at row 5, column 2"),
        ((5, 2), -1, r"cell \[5, 2\] is -1.0, which is negative"),
        ((4, 4), 1, r"cell \[4, 4\] is 1.0, on the diagonal"),
    ],
)
def test_a_faulty_distance_matrix_is_named_by_its_cell(backend, cell, value, message):
    matrix = squareform(pdist(blobs(300)))
    matrix[cell] = value
    with pytest.raises(ValueError, match=message):
        linkage(backend.asarray(matrix), metric="precomputed", device=backend.device)


def test_faulty_condensed_distances():
    with pytest.raises(ValueError, match="NaN at position 1"):
        linkage([1, np.nan, 2])
    with pytest.raises(ValueError, match=r"cell \[2\] is -2.0, which is negative"):
        linkage([1, 1, -2])


def test_rounding_in_a_distance_matrix_is_tolerated():
    rows = blobs(50, 9)
    rows[1] = 3 * rows[0]
    rounded = 1 - np.corrcoef(rows)
    rounded[0, 1] = -1e-16
    for matrix, metric in ((rounded, "correlation"), (inexact_distances(rows), "euclidean")):
        tree = linkage(matrix, "average", "precomputed")
        np.testing.assert_allclose(tree, linkage(rows, "average", metric), atol=1e-12)
        assert tree.min() >= 0


GIVEN_DISTANCES = {
    "linkage": lambda D, metric: linkage(D, "average", metric),
    "agglomerative": lambda D, metric: (
        AgglomerativeClustering(3, linkage="average", metric=metric).fit(D).labels_
    ),
    "divisive": lambda D, metric: DivisiveClustering(3, metric=metric).fit(D).labels_,
    "medoids": lambda D, metric: KMedoids(3, metric=metric, init="build").fit(D).predict(D),
    "spectral": lambda D, metric: (
        SpectralClustering(3, metric=metric, random_state=0).fit(D).labels_
    ),
    "silhouette": lambda D, metric: silhouette_score(D, np.arange(30) % 3, metric=metric),
    "cophenetic": lambda D, metric: cophenetic_correlation(linkage(X), D, metric=metric),
    "select_k": lambda D, metric: select_k(KMedoids(metric=metric, init="build"), D, [2, 3]).best_k,
}


@pytest.mark.parametrize("call", GIVEN_DISTANCES.values(), ids=GIVEN_DISTANCES)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_roots_of_rounding_errors_count_as_zero(call, dtype):
    rounded = np.sqrt((1 - np.corrcoef(X.astype(dtype), dtype=dtype)) / 2)
    assert rounded.diagonal().max() > 5e-9
    clean = squareform(squareform(rounded, checks=False))
    np.testing.assert_allclose(call(rounded, "precomputed"), call(clean, "precomputed"), atol=1e-4)


@pytest.mark.parametrize("call", GIVEN_DISTANCES.values(), ids=GIVEN_DISTANCES)
def test_a_function_may_round_below_zero(call):
    rows = np.vstack([X[:29], X[0]]).astype(np.float32)
    found = call(rows, lambda a, b: np.abs(a - b).sum() or np.float32(-1.2e-7))
    np.testing.assert_allclose(found, call(rows.astype(float), "manhattan"))


@pytest.mark.parametrize("name", [name for name in GIVEN_DISTANCES if name != "spectral"])
def test_nobody_is_told_to_fill_a_graph_with_zeros(name):
    call = GIVEN_DISTANCES[name]
    with pytest.raises(TypeError, match="an absent pair is not at distance 0") as refusal:
        call(kneighbors_graph(X, 5, mode="distance"), "precomputed")
    assert "toarray" not in str(refusal.value)


def test_distances_passed_as_observations_bring_a_warning(backend):
    matrix = backend.asarray(squareform(pdist(X)))
    with pytest.warns(UserWarning, match='metric="precomputed"') as caught:
        linkage(matrix, device=backend.device)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_square_observations_bring_none():
    assert len(linkage(X[:4])) == 3
