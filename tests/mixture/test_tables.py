"""Mixtures of independent columns: counts, times, and tables of several kinds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gpuclust import ExponentialMixture, LatentClassMixture, PoissonMixture
from tests.hard_inputs import THIRDS, gps, timestamps, two_cities
from tests.mixture.samples import drawn


@pytest.mark.parametrize("init_params", ["kmeans", "random"])
@pytest.mark.parametrize("seed", range(3))
def test_death_notices(data_dir, seed, init_params):
    X = pd.read_csv(data_dir / "classic/death_notices.csv")
    model = PoissonMixture(2, init_params=init_params, random_state=seed).fit(X)
    order = np.argsort(model.weights_)
    assert model.score(X) * len(X) == pytest.approx(-1989.946, abs=0.001)
    assert_allclose(model.weights_[order], [0.36, 0.64], atol=0.01)
    assert_allclose(model.means_[order, 0], [1.256, 2.663], atol=0.01)


def test_extrapolation_saves_most_passes_where_em_crawls(data_dir):
    X = pd.read_csv(data_dir / "classic/death_notices.csv")
    fast, plain = (
        PoissonMixture(2, accelerate=accelerate, max_iter=5000, random_state=0).fit(X)
        for accelerate in (True, False)
    )
    assert fast.n_iter_ < plain.n_iter_ / 5
    assert fast.lower_bound_ == pytest.approx(plain.lower_bound_, abs=1e-7)


@pytest.mark.parametrize("given", ["means", "labels"])
def test_a_rate_that_starts_at_zero_leaves_it(backend, given):
    rng = np.random.default_rng(0)
    X = np.r_[rng.poisson(1, 150), rng.poisson(9, 150)].astype("f4")[:, None]
    start = {"means_init": [[0], [5]]} if given == "means" else {"init_params": X[:, 0] > 0}
    model = PoissonMixture(2, tol=1e-4, device=backend.device, **start).fit(backend.asarray(X))
    assert_allclose(backend.to_numpy(model.means_), X.reshape(2, -1, 1).mean(axis=1), rtol=0.1)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_waiting_times_follow_their_unit_and_may_be_zero(data_dir, unit):
    X = pd.read_csv(data_dir / "classic/coal_intervals.csv")
    assert X.min().item() == 0
    plain, scaled = (ExponentialMixture(2, random_state=0).fit(rows) for rows in (X, X * unit))
    assert not plain.degenerate_
    assert_allclose(scaled.means_ / unit, plain.means_, rtol=1e-2)
    assert (plain.weights_ @ plain.means_).item() == pytest.approx(40549 / 190)


def test_a_component_of_zero_times_is_reported():
    X = np.r_[np.zeros(50), np.random.default_rng(0).exponential(size=50)][:, None]
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        model = ExponentialMixture(2, random_state=0).fit(X)
    assert model.degenerate_
    assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (PoissonMixture(), -1, "-1 at row 2, column 'b', which must hold counts"),
        (PoissonMixture(), 0.5, "0.5 at row 2, column 'b', which must hold counts"),
        (PoissonMixture(), np.inf, "infinity at row 2, column 'b'"),
        (PoissonMixture(), "many", "column 'b'"),
        (ExponentialMixture(), -0.5, "-0.5 at row 2, column 'b', which must hold times"),
        (LatentClassMixture(families="bernoulli"), 2, "2 at row 2, column 'b', .* 0 or 1"),
    ],
)
def test_an_impossible_value_is_refused_by_name(model, value, message):
    sound = pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, 1]})
    faulty = sound.assign(b=[1, None, value])
    with pytest.raises(ValueError, match=message):
        model.fit(faulty)
    with pytest.raises(ValueError, match=message):
        model.fit(sound).score(faulty)


def test_families_are_inferred_from_a_frame():
    frame = pd.DataFrame(
        {
            "age": [31, 45, 27, 60], "paid": [0, 1, None, 1], "sex": [1, 2, 2, 1],
            "plan": ["a", None, "b", "a"], "new": [True, False, True, True],
            "mixed": [1, "?", 1, 2], "zone": pd.Categorical([5, 6, 7, 5]), "calls": [0, 3, 2, 1],
        }
    )  # fmt: skip
    model = LatentClassMixture(families={"calls": "poisson"}).fit(frame)
    named = {"age": "gaussian", "paid": "bernoulli", "calls": "poisson"}
    assert model.families_ == dict.fromkeys(frame, "categorical") | named
    assert model.numeric_columns_ == list(named)
    assert_allclose(model.means_, [[40.75, 2 / 3, 1.5]])
    assert model.probabilities_["plan"].loc[0].to_dict() == pytest.approx({"a": 2 / 3, "b": 1 / 3})
    rows, _ = model.sample(50)
    assert list(rows) == list(frame)
    assert set(rows["mixed"]) == {1, 2, "?"}


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ("gamma", "no family 'gamma'"),
        ({"height": "gaussian"}, "'height'"),
        ({"plan": "poisson"}, "'plan' holds 3 categories"),
        (["gaussian"], "5 names"),
    ],
)
def test_families_that_do_not_fit_the_table_are_refused(families, message):
    with pytest.raises(ValueError, match=message):
        LatentClassMixture(families=families).fit(drawn("latent", 50).X)


@pytest.mark.filterwarnings("ignore:no value of column")
def test_a_missing_cell_is_summed_out_and_so_is_an_unseen_level():
    make, X, _ = drawn("latent", 300)
    model, rows = make(random_state=0).fit(X), X[:20]
    summed = sum(np.exp(model.score_samples(rows.assign(plan=plan))) for plan in "abc")
    for plan in (None, "new"):
        assert_allclose(np.exp(model.score_samples(rows.assign(plan=plan))), summed)
    blank = pd.DataFrame(np.nan, [0], X.columns)
    assert_allclose(model.predict_proba(blank), [model.weights_])
    assert model.score(blank) == pytest.approx(0, abs=1e-12)


@pytest.mark.filterwarnings("ignore:no value of column")
def test_blank_columns_change_nothing():
    make, X, labels = drawn("latent", 200)
    wider = X.assign(number=np.nan, word=pd.Series([None] * 200, dtype="category"))
    plain, padded = (make(init_params=labels).fit(rows) for rows in (X, wider))
    assert_allclose(padded.predict_proba(wider), plain.predict_proba(X), atol=1e-4)
    assert padded.n_parameters_ == plain.n_parameters_
    assert not padded.degenerate_
    assert padded.score(wider.assign(number=1e6)) == padded.score(wider)


def test_frames_of_either_library_are_matched_by_name():
    make, X, _ = drawn("latent", 200)
    X = X.dropna()
    model = make(random_state=0).fit(X)
    reordered = pl.DataFrame({name: X[name].tolist() for name in X.columns[::-1]})
    assert_array_equal(model.predict_proba(reordered), model.predict_proba(X))
    with pytest.raises(ValueError, match="lacks the column 'wait'"):
        model.predict(X.drop(columns="wait"))


@pytest.mark.parametrize(
    ("X", "truth"),
    [(gps(), THIRDS), (timestamps(), THIRDS), (two_cities(), np.arange(300) // 75)],
    ids=["gps", "timestamps", "two cities"],
)
def test_hard_inputs(backend, X, truth):
    model = LatentClassMixture(truth.max() + 1, n_init=1, random_state=0, device=backend.device)
    labels = backend.to_numpy(model.fit_predict(backend.asarray(X)))
    assert adjusted_rand_score(truth, labels) == 1
    expected = [X[labels == c].astype("f8").var(axis=0) for c in np.unique(labels)]
    assert_allclose(backend.to_numpy(model.variances_), expected, rtol=1e-3)


def test_a_fit_does_not_depend_on_units():
    make, X, _ = drawn("latent", 300)
    moved = X.assign(size=X["size"] * 1e-6 + 40, wait=X["wait"] * 1000)
    plain, other = (make(random_state=0, n_init=1).fit(x).predict_proba(x) for x in (X, moved))
    assert_allclose(other, plain, atol=1e-3)


def test_too_few_distinct_rows_leave_components_empty():
    X = pd.DataFrame({"a": [*"xyz"] * 10, "b": [*"ppq"] * 10})
    with pytest.warns(ConvergenceWarning, match="have emptied"):
        model = LatentClassMixture(5, random_state=0).fit(X)
    assert len(set(model.predict(X))) == 3
