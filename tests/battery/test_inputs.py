"""Every estimator and function takes a table in any of its forms, and changes none of them."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.utils import get_tags

import gpuclust
from gpuclust import metrics, sampling
from tests.battery.cases import (
    ALL,
    COUNTS,
    GROUP,
    TABULAR,
    WORDS,
    answers,
    assert_same_bits,
    each,
    fit_and_answer,
)

WHOLE = np.where(COUNTS < 6, 0, COUNTS).astype(np.int64)  # a third of the small counts are zeros
TREE = gpuclust.linkage(WHOLE, "ward")
CHANCES = np.full(len(WHOLE), 0.25)


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def as_vectorised(X, dtype, kind=scipy.sparse.csr_matrix):
    """As CountVectorizer gives it, with unsorted indices; and one entry is stored in two halves."""
    rows = kind(X.astype(dtype))
    order = np.lexsort(
        (-rows.indices, np.repeat(np.arange(len(rows.indptr) - 1), np.diff(rows.indptr)))
    )
    data, indices = (
        np.insert(rows.data[order], 0, 1),
        np.insert(rows.indices[order], 0, rows.indices[order[0]]),
    )
    data[1] -= 1
    pointers = rows.indptr + (rows.indptr > 0)
    return kind((data, indices.astype(np.int64), pointers.astype(np.int64)), shape=X.shape)


SPARSE = {
    "integers": lambda X: as_vectorised(X, np.int64),
    "floats": lambda X: as_vectorised(X, np.float64, scipy.sparse.csr_array),
    "columns": lambda X: as_vectorised(X, np.float64, scipy.sparse.csc_array),
    "triplets": lambda X: as_vectorised(X, np.float64).tocoo(),
}


def buffers(matrix):
    return [
        matrix.data,
        *(matrix.coords if matrix.format == "coo" else (matrix.indices, matrix.indptr)),
    ]


def assert_leaves_alone(call, matrix):
    """Compiled code can ignore the read-only flag, so the bytes are compared too."""
    before = [buffer.copy() for buffer in buffers(matrix)]
    for buffer in buffers(matrix):
        buffer.flags.writeable = False
    result = call(matrix)
    for buffer, saved in zip(buffers(matrix), before, strict=True):
        assert_array_equal(buffer, saved, strict=True)
    return result


def searched(model, criterion):
    def call(X):
        found = gpuclust.select_k(model, X, [2, 3], criterion, n_resamples=2, random_state=0)
        return found.table[criterion].to_numpy()

    return call


def with_labels(score, **options):
    return lambda X: score(X, frozen(GROUP), **options)


TAKE_SPARSE = {
    "pairwise_distances-cosine": lambda X: gpuclust.pairwise_distances(X, metric="cosine"),
    "linkage": lambda X: gpuclust.linkage(X, "single", optimal_ordering=True)[:, 2],
    "neighbors_graph": lambda X: gpuclust.neighbors_graph(X, 3).data,
    "silhouette_samples": with_labels(metrics.silhouette_samples, metric="manhattan"),
    "silhouette_score": with_labels(metrics.silhouette_score, metric="cosine"),
    "cophenetic_correlation": lambda X: metrics.cophenetic_correlation(frozen(TREE), X),
    "select_k": searched(gpuclust.KMeans(n_init=1), "silhouette"),
    "select_k-stability": searched(gpuclust.KMeans(n_init=1), "stability"),
    "select_k-words": searched(gpuclust.MultinomialMixture(n_init=1), "silhouette"),
}
FUNCTIONS = TAKE_SPARSE | {
    **{
        name: with_labels(getattr(metrics, name))
        for name in metrics.__all__
        if name.endswith("_score") and name != "silhouette_score"
    },
    "closest_pair": lambda X: gpuclust.closest_pair(X, w=frozen([1.0, 2, 3])),
    **{
        name: lambda X, name=name: getattr(gpuclust, name)(X)[:, 2]
        for name in ("single", "complete", "average", "weighted", "centroid", "median", "ward")
    },
    "pairwise_distances": lambda X: gpuclust.pairwise_distances(X, X, "gower"),
    "pairwise_distances-function": lambda X: gpuclust.pairwise_distances(
        X, X, lambda a, b: abs(a[0] - b[0])
    ),
    "cube_sample": lambda X: sampling.cube_sample(X, frozen(CHANCES), random_state=0),
    "sample_rows": lambda X: (
        sampling.sample_rows(X, 30, probabilities=frozen(CHANCES), random_state=0).indices
    ),
    "select_k-gap": searched(gpuclust.AgglomerativeClustering(), "gap"),
}
WITHOUT_A_TABLE = {
    "agglomerative_coefficient": lambda form: metrics.agglomerative_coefficient(frozen(TREE)),
    "divisive_coefficient": lambda form: metrics.divisive_coefficient(frozen(TREE)),
    "cut_tree": lambda form: gpuclust.cut_tree(frozen(TREE), 3),
    "purity": lambda form: metrics.purity(form(GROUP), form(GROUP % 2)),
    "inclusion_probabilities": lambda form: sampling.inclusion_probabilities(form(1.0 + GROUP), 99),
}


def each_call(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


def takes_sparse(case):
    return get_tags(case.new()).input_tags.sparse


def test_every_public_function_is_here():
    public = {name for home in (gpuclust, metrics, sampling) for name in home.__all__}
    listed = {name.partition("-")[0] for name in FUNCTIONS | WITHOUT_A_TABLE}
    assert {name for name in public if name.islower()} - listed == {"load", "read_table", "save"}


@each_call(FUNCTIONS)
@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_functions_take_read_only_tables(call, dtype):
    table = frozen(WHOLE.astype(dtype))
    assert_allclose(call(table), call(WHOLE), rtol=1e-3, atol=1e-6)
    assert_array_equal(table, WHOLE)


@each_call(WITHOUT_A_TABLE)
def test_vectors_may_be_read_only_or_arrows(call):
    assert_array_equal(call(frozen), call(np.array))
    assert_array_equal(call(pytest.importorskip("pyarrow").array), call(np.array))


@each_call(TAKE_SPARSE)
@pytest.mark.parametrize("form", SPARSE)
def test_sparse_equals_dense_in_functions(call, form):
    assert_allclose(assert_leaves_alone(call, SPARSE[form](WHOLE)), call(WHOLE), rtol=1e-9)


@each([case for case in TABULAR if takes_sparse(case)])
@pytest.mark.parametrize("form", SPARSE)
def test_sparse_equals_dense_in_estimators(case, form):
    table = WHOLE
    if not get_tags(case.new()).input_tags.positive_only:
        table = np.column_stack([WHOLE, 1_700_000_000 + np.arange(len(WHOLE)) % 7])
    found = assert_leaves_alone(lambda X: fit_and_answer(case.new(), X), SPARSE[form](table))
    for name, expected in fit_and_answer(case.new(), table).items():
        assert_allclose(found[name], expected, rtol=1e-6, err_msg=name)


@each([case for case in ALL if not takes_sparse(case)])
def test_other_estimators_refuse_sparse_tables(case):
    with pytest.raises(TypeError, match=r"sparse|csr"):
        case.new().fit(SPARSE["integers"](WHOLE))


@pytest.mark.parametrize("form", SPARSE)
def test_a_sparse_affinity_is_not_changed(form):
    affinity = np.maximum(100 - cdist(WHOLE, WHOLE, "cityblock"), 1)
    model = gpuclust.SpectralClustering(3, affinity="precomputed", random_state=0)
    labels = assert_leaves_alone(model.fit_predict, SPARSE[form](affinity))
    assert_array_equal(labels, model.fit_predict(frozen(affinity)))


@each([case for case in ALL if "metric" in case.new().get_params(deep=False) and not case.options])
def test_given_distances_are_not_changed(case):
    model, distances = case.new().set_params(metric="precomputed"), frozen(cdist(case.X, case.X))
    if case.name not in ("KMeans", "TableClustering"):  # which need rows
        assert metrics.purity(GROUP, model.fit_predict(distances)) == 1
    assert_array_equal(distances, cdist(case.X, case.X))


@each(ALL)
@pytest.mark.filterwarnings("ignore:component 0 has emptied")  # it starts with no weight
def test_arguments_are_not_changed(case):
    model, means = case.new(), None if case.X is WORDS else case.X[::60]
    arrays = {
        "init": np.arange(0, 180, 60) if case.name == "KMedoids" else means,
        "means_init": means,
        "weights_init": [0.0, 0.5, 0.5],
        "init_params": GROUP.astype(np.int32),
        "feature_weights": [1.0, 2, 3],
    }
    if case.name == "BisectingKMeans":  # whose splits each draw their own start
        del arrays["init"]
    given = {name: frozen(arrays[name]) for name in arrays.keys() & model.get_params(deep=False)}
    weights = {"sample_weight": frozen(1.0 + GROUP)} if case.takes_weights else {}
    before = pickle.dumps((case.X, given, weights))
    model.set_params(**given).fit(case.X, **weights)
    assert pickle.dumps((case.X, given, weights)) == before
    for name, value in vars(model).items():
        if isinstance(value, np.ndarray) and name.endswith("_"):
            assert not any(np.shares_memory(value, array) for array in given.values()), name


def arrow_forms(X):
    pa = pytest.importorskip("pyarrow")
    table = pa.table({f"x{c}": column for c, column in enumerate(X.T)})
    return table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)


@each_call(FUNCTIONS)
def test_functions_take_arrow_tables(call):
    for table in arrow_forms(WHOLE):
        assert_array_equal(call(table), call(WHOLE))


@each(TABULAR)
def test_estimators_take_arrow_tables(case):
    expected = fit_and_answer(case.new(), case.X)
    for table in arrow_forms(case.X):
        assert_same_bits(fit_and_answer(model := case.new(), table), expected)
        assert model.feature_names_in_.tolist() == [f"x{c}" for c in range(case.X.shape[1])]
    wider = arrow_forms(case.X)[0].append_column("tags", [WORDS])
    assert_same_bits(answers(model, wider.select(wider.column_names[::-1])), expected)


def test_sequences_and_strings_may_be_arrow_arrays():
    pa, words = pytest.importorskip("pyarrow"), ["".join(letters) for letters in WORDS]
    chains = gpuclust.MarkovMixture(3, random_state=0)
    assert_same_bits(fit_and_answer(chains, pa.array(WORDS)), fit_and_answer(chains, WORDS))
    medoids = gpuclust.KMedoids(3, metric="levenshtein", random_state=0)
    for given in (pa.array(words), pa.table({"word": words})):
        assert_same_bits(fit_and_answer(medoids, given), fit_and_answer(medoids, words))


@each([case for case in TABULAR if get_tags(case.new()).input_tags.string])
@pytest.mark.filterwarnings("ignore:column 'tags' holds lists")
@pytest.mark.parametrize(
    "cells", [WORDS, [None, *({"size": len(own)} for own in WORDS[1:])]], ids=["lists", "records"]
)
def test_a_nested_column_is_left_out(case, cells):
    table = arrow_forms(case.X)[0].append_column("tags", [cells])
    in_python = table.to_pandas().assign(tags=pd.Series(cells, dtype=object))
    for given in (table, table.to_pandas(types_mapper=pd.ArrowDtype), in_python):
        assert_array_equal(case.labels(given), case.labels(case.X))


NAMES = {
    "numbers and text": [7, "7", 0.5, "b", -1, "c"],
    "flags": [True, False, "c", "d", "e", "f"],
    "blank": [np.nan, "", " ", "d", "e", "f"],
    "pairs": [(group, unit) for group in "xy" for unit in "abc"],
    "days": pd.date_range("2024-01-01", periods=6),
    "NumPy's text": [np.str_("a"), *"bcdef"],
    "attributes": ["shape", "columns", "nnz", "iloc", "dtype", "values"],
}


@each([case for case in TABULAR if case.X.shape[1] <= 6])
@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_odd_column_names(case, names, tmp_path):
    frame = pd.DataFrame(case.X).set_axis(pd.Index(names[: case.X.shape[1]]), axis="columns")
    model, expected = case.new().fit(frame), case.answers
    gpuclust.save(model, tmp_path / "model")
    for own in (model, gpuclust.load(tmp_path / "model")):
        assert_same_bits(answers(own, frame.iloc[:, ::-1]), expected)


@each(TABULAR)
def test_repeated_column_names_are_taken_in_order_or_refused(case):
    frame = pd.DataFrame(case.X).set_axis(["x"] * case.X.shape[1], axis="columns")
    if case.name in ("LatentClassMixture", "TableClustering"):  # which report by name
        with pytest.raises(ValueError, match="'x'"):
            case.new().fit(frame)
    else:
        assert_same_bits(fit_and_answer(case.new(), frame), case.answers)


NUMBERS = {
    **{
        name: lambda X, name=name: X.astype(name)
        for name in ("uint8", "uint64", "longdouble", "object")
    },
    "float16": lambda X: X.astype("float16"),
    **{name: lambda X, name=name: pd.DataFrame(X).astype(name) for name in ("Int16", "Float32")},
    "decimals": lambda X: pd.DataFrame(X).map(Decimal),
    "sparse columns": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}


@each(TABULAR)
@pytest.mark.parametrize("kind", NUMBERS)
def test_odd_number_types(case, kind):
    whole = np.round(np.log1p(case.X) * 20 if case.X.max() > 200 else case.X - case.X.min())
    model = case.new().set_params(
        **{
            name: np.int8(3)
            for name in ("n_clusters", "n_components")
            if name in case.new().get_params()
        }
    )
    labels = model.fit_predict(NUMBERS[kind](whole))
    assert_array_equal(labels, case.labels(whole))
