"""What every estimator owes to weights, to warm starts, and to attributes that users edit."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import get_tags

from gpuclust.estimator import abilities
from tests.battery.cases import ALL, GROUP, TABULAR, WORDS, answers, each, fitted

PREDICTING = [case for case in ALL if hasattr(case.new(), "predict")]
WARM = [case for case in ALL if "warm_start" in case.new().get_params(deep=False)]
CATEGORICAL = [case for case in TABULAR if get_tags(case.new()).input_tags.string]
# The attributes that have an entry for each cluster, and that decide what a model answers.
PARAMETERS = (
    "cluster_centers_", "weights_", "means_", "variances_", "covariances_", "precisions_",
    "precisions_cholesky_", "probabilities_", "initial_", "transitions_",
)  # fmt: skip


def parameters_of(model):
    """Outside the mixtures, `probabilities_` are the rows'."""
    own = {name for name in PARAMETERS if hasattr(model, name)}
    return own if abilities(model).has_likelihood else own - {"probabilities_"}


def rows_of(X, rows):
    return [X[row] for row in rows] if isinstance(X, list) else X[rows]


def owner_of(model):
    """The estimator that holds the parameters."""
    return getattr(model, "estimator_", model)


@each([case for case in ALL if case.takes_weights])
def test_weights_equal_repeated_rows(case):
    weights = np.random.default_rng(0).integers(4, size=len(GROUP))
    copies = rows_of(case.X, np.repeat(np.arange(len(GROUP)), weights))
    weighted, repeated = case.new().fit(case.X, sample_weight=weights), case.new().fit(copies)
    assert adjusted_rand_score(weighted.predict(case.X), repeated.predict(case.X)) == 1
    if not hasattr(weighted, "score"):
        return
    assert weighted.score(case.X, sample_weight=weights) == pytest.approx(weighted.score(copies))
    sampled = case.name == "MiniBatchKMeans" or "clara" in case.title
    assert weighted.score(copies) == pytest.approx(repeated.score(copies), 0.1 if sampled else 1e-6)


@each(
    [case for case in TABULAR if case.takes_weights and case.X.shape[1] == 3 and case.X.min() < 0]
)
def test_a_few_heavy_rows_are_not_lost_in_a_sample(case):
    whole = case.name == "KMedoids" and "clara" not in case.title
    n = 300 if whole else 200_000
    X = np.random.default_rng(0).normal(size=(n + 3, 3))
    X[n:] += 30 * np.eye(3)
    weights = np.append(np.ones(n), [n] * 3)
    with pytest.warns() if case.title.endswith(("full", "diag", "spherical")) else np.errstate():
        labels = case.new(4).fit(X, sample_weight=weights).predict(X)
    assert adjusted_rand_score(labels, np.append(np.zeros(n), [1, 2, 3])) == 1


def reordered(value, order):
    if isinstance(value, dict):
        return {column: table.iloc[order] for column, table in value.items()}
    return value.iloc[order] if isinstance(value, pd.DataFrame) else value[order]


def with_clusters(model, order):
    model = copy.deepcopy(model)
    shared = PARAMETERS[4:7] if "tied" in getattr(model, "covariance_type", "") else ()
    for name in set(PARAMETERS) - set(shared):
        if hasattr(model, name):
            setattr(model, name, reordered(getattr(model, name), order))
    return model


@each(
    [
        case
        for case in PREDICTING
        if case.name != "TableClustering" and parameters_of(fitted(case)[0])
    ]
)
def test_reordered_or_dropped_clusters_are_followed(case):
    model, labels = fitted(case)
    turned = with_clusters(model, [1, 2, 0])
    assert_array_equal(turned.predict(case.X), (labels - 1) % 3)
    # A Bayesian mixture whose weights are edited is a plain one, and has another score.
    same = with_clusters(model, [0, 2, 1]) if case.name == "BayesianGaussianMixture" else model
    assert turned.score(case.X) == pytest.approx(same.score(case.X))
    kept = np.flatnonzero(labels != 1)
    assert_array_equal(with_clusters(model, [2, 0]).predict(case.X)[kept], labels[kept] == 0)
    if hasattr(model, "sample"):
        rows, drawn = turned.sample(200)
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        assert np.mean(model.predict(rows) == (drawn + 1) % 3) > 0.95


@each([case for case in PREDICTING if hasattr(case.new(), "transform")])
def test_dropped_clusters_are_followed_in_a_stream(case):
    model = with_clusters(fitted(case)[0], [2, 0])
    streamed = model.transform(pytest.importorskip("dask.array").from_array(case.X, (90, -1)))
    assert streamed.shape == (len(case.X), 2)
    assert_allclose(streamed.compute(), fitted(case)[0].transform(case.X)[:, [2, 0]])


@each([case for case in PREDICTING if hasattr(case.new(), "get_feature_names_out")])
def test_dropped_clusters_leave_the_columns_of_a_frame(case):
    model = with_clusters(fitted(case)[0], [2, 0]).set_output(transform="pandas")
    prefix = type(model).__name__.lower()
    assert list(model.transform(case.X).columns) == [f"{prefix}0", f"{prefix}1"]


@each([case for case in PREDICTING if hasattr(case.new(), "bic")])
def test_dropped_components_are_not_charged_for(case):
    model = with_clusters(fitted(case)[0], [2, 0])
    count = case.new().set_params(n_components=2).fit(case.X).n_parameters_
    n = len(case.X)
    deviance = -2 * n * model.score(case.X)
    assert model.aic(case.X) == pytest.approx(deviance + 2 * count)
    assert model.bic(case.X) == pytest.approx(deviance + np.log(n) * count)


def spoilt(array):
    if array.dtype.kind == "f":
        yield np.full_like(array, np.inf)
    yield from (array[:0], array[None], array.ravel()[:1])
    if array.ndim > 1:
        yield from (array[:, :1].copy(), np.concatenate([array] * 99, axis=1))


@each(PREDICTING)
@pytest.mark.filterwarnings("ignore:no .* was seen in the fit")
def test_edited_attributes_are_refused_or_have_no_effect(case):
    """A wrong shape would otherwise be read out of bounds."""
    model = copy.deepcopy(fitted(case)[0])
    owner, expected = owner_of(model), model.predict(case.X)
    for name, value in list(vars(owner).items()):
        if not (name.endswith("_") and isinstance(value, np.ndarray) and value.size):
            continue
        for edit in spoilt(value):
            setattr(owner, name, edit)
            try:
                found = answers(model, case.X)["predict"]
            except ValueError:
                continue
            assert name not in parameters_of(owner), (name, edit.shape)
            assert_array_equal(found, expected, err_msg=name)
        setattr(owner, name, value)


@each(WARM)
@pytest.mark.filterwarnings("ignore:EM has not converged")
@pytest.mark.parametrize("max_iter", [1, 2])
def test_a_warm_start_in_a_loop_converges(case, max_iter):
    model = case.new().set_params(warm_start=True, max_iter=max_iter, n_init=1)
    assert any(model.fit(case.X).converged_ for _ in range(60))
    assert model.n_iter_ <= max_iter
    assert_allclose(model.score(case.X), fitted(case)[0].score(case.X), rtol=1e-7)


def with_a_new_level(X):
    if X is WORDS:
        return [*X, ["a", "z"]]
    return np.vstack([X, np.append(X[0, :-1], 99)])


@each([case for case in WARM if get_tags(case.new()).input_tags.string])
def test_a_warm_start_refuses_a_new_level(case):
    model = case.new().set_params(warm_start=True).fit(case.X)
    score = model.score(case.X)
    with pytest.raises(ValueError, match=r"level at row 180.*use warm_start=False"):
        model.fit(with_a_new_level(case.X))
    assert model.score(case.X) == score
    assert model.set_params(warm_start=False).fit(with_a_new_level(case.X)).converged_


@each([case for case in CATEGORICAL if case in PREDICTING and case.name != "TableClustering"])
@pytest.mark.filterwarnings("error")
def test_a_column_that_is_wholly_unseen_brings_a_warning(case):
    frame = pd.DataFrame(case.X).assign(code=pd.Categorical(GROUP))
    model = case.new().fit(frame)
    for rows in (frame, frame[:1]):
        with pytest.warns(
            UserWarning, match="column 'code' was seen.* '0' where .* such as 0$"
        ) as caught:
            model.predict(rows.assign(code=rows["code"].astype(str)))
        assert caught[0].filename == __file__
    model.predict(frame[:1].assign(code=7))
    model.predict(frame.assign(code=GROUP + 1))


@each([case for case in CATEGORICAL if case.name not in ("KModes", "TableClustering")])
@pytest.mark.filterwarnings("error")
def test_numbers_held_as_text_bring_a_warning(case):
    frame = pd.DataFrame(case.X).assign(size=(GROUP + 0.5).astype(str))
    with pytest.warns(UserWarning, match="column 'size' holds numbers as text.*pd.to_numeric"):
        case.new().fit(frame)
    for cured in (
        pd.to_numeric(frame["size"]),
        frame["size"].astype("category"),
        "0" + frame["size"],
    ):
        case.new().fit(frame.assign(size=cured))
