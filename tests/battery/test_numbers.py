"""What every public estimator must survive, on the CPU: hard numbers, threads and pickles."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.parallel import Parallel, delayed

import gpuclust
from tests.battery.cases import (
    ALL,
    GEOMETRIC,
    GROUP,
    SCALABLE,
    TABULAR,
    answers,
    assert_same_bits,
    each,
    fit_and_answer,
    fitted,
)


def assert_finds_the_groups(case, X):
    model = case.new()
    labels = np.asarray(model.fit_predict(X))
    assert adjusted_rand_score(GROUP, labels) == 1
    if hasattr(model, "predict"):
        assert_array_equal(model.predict(X), labels)


def test_every_public_estimator_is_here():
    assert {case.name for case in ALL} == {name for name in gpuclust.__all__ if name[0].isupper()}


@each(ALL)
def test_plain_data(case):
    assert_finds_the_groups(case, case.X)


@each(GEOMETRIC)
@pytest.mark.parametrize(("dtype", "shift"), [("float64", 2.0**40), ("float32", -(2.0**13))])
def test_shifted_data(case, dtype, shift):
    assert_finds_the_groups(case, (case.X + shift).astype(dtype))


@each(SCALABLE)
@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("float64", 1e-90), ("float64", 1e90), ("float32", 1e-25), ("float32", 1e25)],
)
def test_changed_units(case, dtype, unit):
    assert_finds_the_groups(case, (case.X * unit).astype(dtype))


UNIT_FREE = [
    case
    for case in SCALABLE
    if case.name in ("ExponentialMixture", "KPrototypes", "LatentClassMixture", "TableClustering")
    or {"full", "tied", "diag", "gower", "monothetic"} & set(case.title.split("-"))
]


@each(UNIT_FREE)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_unit_for_each_column(case, dtype):
    assert_finds_the_groups(case, (case.X * np.resize([1e-9, 1, 1e9], len(case.X.T))).astype(dtype))


@each([case for case in UNIT_FREE if case.name in ("GaussianMixture", "KPrototypes")])
def test_a_column_whose_squares_vanish_is_refused_by_name(case):
    with pytest.raises(ValueError, match="column 1 are out of range"):
        case.new().fit(case.X * np.resize([1, 1e-170, 1], len(case.X.T)))


@each(TABULAR)
def test_float32(case):
    narrow = case.X.astype(np.float32)
    found, expected = fit_and_answer(case.new(), narrow), answers(fitted(case)[0], case.X)
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


@each(TABULAR)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # a lone row collapses
@pytest.mark.filterwarnings("ignore:a few extreme rows")
def test_an_outlier_costs_one_cluster_at_most(case, dtype):
    far = case.X[0] + np.where(np.arange(case.X.shape[1]) == 0, 1e7, 0)
    labels = case.labels(np.vstack([case.X, far]).astype(dtype), k=4)[:-1]
    assert gpuclust.metrics.purity(GROUP, labels) == 1


@each(ALL)
def test_duplicates_stay_together(case):
    X = case.X * 3 if isinstance(case.X, list) else np.tile(case.X, (3, 1))
    labels = case.labels(X).reshape(3, -1)
    assert (labels == labels[0]).all()
    assert adjusted_rand_score(GROUP, labels[0]) == 1


@each(ALL)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # there is no spread
def test_as_many_distinct_rows_as_clusters(case):
    X = [case.X[60 * group] for group in GROUP]
    assert_finds_the_groups(case, X if isinstance(case.X, list) else np.array(X))


def layouts(X):
    wide = np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    return {
        "column-major": np.asfortranarray(X),
        "strided": wide[::2, ::2],
        "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
        "byte-swapped": X.astype(X.dtype.newbyteorder()),
        "unaligned and read-only": unaligned,
        "read-only": np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
        "masked, with no mask": np.ma.asarray(X),
        "frame": pd.DataFrame(X),
        "list": X.tolist(),
    }


@each(TABULAR)
def test_memory_layouts_change_no_bit_and_are_not_changed(case):
    expected = answers(fitted(case)[0], case.X)
    for name, X in layouts(case.X).items():
        assert_same_bits(fit_and_answer(case.new(), X), expected)
        assert_array_equal(X, case.X, err_msg=name)


@each([case for case in TABULAR if hasattr(case.new(), "predict")])
def test_new_frames_may_reorder_their_columns_and_add_text(case):
    frame = pd.DataFrame(case.X).add_prefix("x")
    model = case.new()
    expected = model.fit(frame).predict(frame)
    assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(note="text")), expected)


# DBSCAN takes any number of rows.
@each([case for case in TABULAR if hasattr(case.new(), "predict") and case.name != "DBSCAN"])
def test_a_refit_that_fails_leaves_the_model_as_it_was(case):
    frame = pd.DataFrame(case.X).add_prefix("x")
    expected = answers(model := case.new().fit(frame), frame)
    with pytest.raises(ValueError, match=r"rows|n_samples|n_clusters|sample_size"):
        model.fit(frame.iloc[:2, ::-1])
    assert_same_bits(answers(model, frame), expected)


@each([case for case in ALL if case.name in ("GaussianMixture", "PoissonMixture")])
def test_starting_means_are_matched_by_name(case):
    frame = pd.DataFrame(case.X).add_prefix("x")
    model = case.new().set_params(means_init=frame.groupby(GROUP).mean().iloc[:, ::-1])
    assert_array_equal(model.fit_predict(frame), GROUP)


@each(TABULAR)
def test_a_model_keeps_no_view_of_its_input(case):
    X = case.X.copy()
    model = case.new().fit(X)
    X[:] = 0
    assert_same_bits(answers(model, case.X), answers(fitted(case)[0], case.X))


@each(ALL)
def test_threads_fit_at_once_and_share_a_model(case):
    model, tables = fitted(case)[0], [case.X[start:] for start in range(6)]
    expected = [(fit_and_answer(case.new(), X), answers(model, X)) for X in tables]
    with ThreadPoolExecutor(6) as pool:
        fits = pool.map(fit_and_answer, [case.new() for _ in tables], tables)
        shared = pool.map(answers, [model] * len(tables), tables)
        for own, common, alone in zip(fits, shared, expected, strict=True):
            assert_same_bits(own, alone[0])
            assert_same_bits(common, alone[1])


def fit(model, X):
    return model.fit(X)


def test_joblib_workers_fit_read_only_memory_maps():
    expected = [answers(fitted(case)[0], case.X) for case in ALL]
    models = Parallel(2, max_nbytes=0)(delayed(fit)(case.new(), case.X) for case in ALL)
    for case, model, alone in zip(ALL, models, expected, strict=True):
        assert_same_bits(answers(model, case.X), alone)


@each(ALL)
def test_pickling_cloning_and_refitting(case):
    model = fitted(case)[0]
    expected, copy = answers(model, case.X), pickle.loads(pickle.dumps(model))
    assert_same_bits(answers(copy, case.X), expected)
    assert_same_bits(fit_and_answer(clone(model), case.X), expected)
    assert_same_bits(fit_and_answer(copy.fit(case.X[30:]), case.X), expected)
