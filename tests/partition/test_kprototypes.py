"""`KModes` and `KPrototypes` against a naive Lloyd, and on hard inputs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import KMeans, KModes, KPrototypes
from tests.hard_inputs import THIRDS, blobs, timestamps
from tests.partition import oracle

REPEATS = "a random start depends on the order and the number of the rows"
STARTS = ["k-means++", "huang", "cao", "random"]


def expected_failures(estimator):
    failures = {"check_sample_weight_equivalence_on_dense_data": REPEATS}
    if isinstance(estimator, KModes):
        failures["check_clustering"] = "every value of continuous blobs is a level of its own"
    return failures


@parametrize_with_checks(
    [KPrototypes(3, n_init=2), KModes(3, n_init=2)], expected_failed_checks=expected_failures
)
@pytest.mark.filterwarnings("ignore:X has too few distinct rows")
@pytest.mark.filterwarnings("ignore:no value of column")
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def customers(seed=0):
    rng = np.random.default_rng(seed)
    plan = np.where(rng.random(300) < 0.8, THIRDS, rng.integers(3, size=300))
    return pd.DataFrame(
        {
            "plan": pd.Categorical.from_codes(plan, ["basic", "plus", "max"]),
            "age": 20 + 20 * THIRDS + rng.normal(size=300),
            "member": THIRDS == 1,
            "income": 3e4 + 2e4 * THIRDS + rng.normal(0, 4e3, 300),
            "town": np.array(["Ulm", "Pau", "NA"])[THIRDS],
        }
    )


@pytest.mark.parametrize("gamma", [1.7, np.linspace(0.5, 3, 5)])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("d", "categories"), [(3, 2), (17, 18)])
def test_lloyds_labels_from_the_same_start(backend, gamma, scale, d, categories):
    rng = np.random.default_rng(d)
    numbers, codes = blobs(280, d), rng.integers(4, size=(280, categories))
    numbers[5:][rng.random((275, d)) < 0.1] = np.nan
    X, weights = np.hstack([codes, numbers]), rng.uniform(0.5, 2, 280)
    options = {"categorical": range(categories), "gamma": gamma, "scale": scale, "init": X[:5]}
    model = KPrototypes(5, device=backend.device, **options)
    model.fit(backend.asarray(X), sample_weight=weights)

    present = np.ma.masked_invalid(numbers)
    variances = np.ma.average((present - np.ma.average(present, 0, weights)) ** 2, 0, weights)
    labels, means, modes, cost = oracle.lloyd(
        numbers, codes, range(5), weights=weights, gamma=gamma, scales=variances.data ** -int(scale)
    )
    assert_array_equal(backend.to_numpy(model.labels_), labels)
    assert_array_equal(model.predict(X), labels)
    assert_allclose(backend.to_numpy(model.cluster_centers_), np.hstack([modes, means]))
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], cost)
    assert_array_equal(model.gamma_, gamma)


def test_k_modes_from_the_same_start(backend):
    codes = np.random.default_rng(0).integers(4, size=(300, 7))
    model = KModes(6, init=codes[:6], device=backend.device).fit(backend.asarray(codes))
    labels, _, modes, cost = oracle.lloyd(np.empty((300, 0)), codes, range(6), gamma=1)
    assert_array_equal(backend.to_numpy(model.labels_), labels)
    assert_array_equal(backend.to_numpy(model.cluster_centers_), modes)
    assert model.inertia_ == cost


@pytest.mark.parametrize("init", STARTS)
def test_every_start_on_every_back_end(backend, init):
    X = customers()[::3].apply(lambda c: c if c.dtype == float else pd.factorize(c)[0]).to_numpy()
    options = {"categorical": [0, 2, 4], "init": init, "n_init": 3, "random_state": 1}
    model = KPrototypes(3, device=backend.device, **options).fit(backend.asarray(X))
    assert adjusted_rand_score(backend.to_numpy(model.labels_), THIRDS[::3]) == 1


def test_caos_start_is_the_densest_row_and_then_dense_and_far():
    rows = [list(row) for row in ["aaa", "aaa", "aab", "aba", "bbb", "bbb", "ccc"]]
    model = KModes(2, init="cao", max_iter=1).fit(rows)
    assert ["".join(mode) for mode in model.cluster_centers_] == ["aaa", "bbb"]


@pytest.mark.parametrize("seed", range(5))
def test_the_cost_never_rises(seed):
    frame = customers(seed).mask(np.random.default_rng(seed).random((300, 5)) < 0.15)
    options = {"gamma": np.linspace(0.2, 2, 9), "init": "random", "n_init": 1, "random_state": seed}
    costs = [KPrototypes(9, max_iter=i, **options).fit(frame).inertia_ for i in range(1, 8)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0]


def test_prototypes_have_the_tables_columns_types_and_units():
    frame = customers()
    model = KPrototypes(3, random_state=0).fit(frame)
    groups = frame.groupby(model.labels_)
    expected = groups.agg(lambda c: c.mean() if c.dtype == float else c.mode()[0])
    assert list(model.cluster_centers_.dtypes) == list(frame.dtypes)
    pd.testing.assert_frame_equal(
        model.cluster_centers_.astype(object), expected.reset_index(drop=True).astype(object)
    )
    polars = pl.DataFrame({name: column.tolist() for name, column in frame.items()})
    assert_array_equal(KPrototypes(3, random_state=0).fit_predict(polars), model.labels_)


def test_the_default_does_not_depend_on_units_or_offsets():
    frame, model = customers(), KPrototypes(5, random_state=0)
    labels = model.fit_predict(frame)
    changed = frame.assign(age=frame["age"] * 1000, income=frame["income"] + 1e12)
    assert_array_equal(model.fit_predict(changed), labels)
    assert (model.gamma, model.gamma_) == ("auto", pytest.approx(0.5))


def test_an_all_numeric_table_is_k_means():
    X = timestamps()
    model = KPrototypes(3, scale=False, init=X[:3]).fit(X)
    assert_array_equal(model.labels_, KMeans(3, init=X[:3]).fit_predict(X))


def test_an_all_categorical_table_is_k_modes():
    frame = customers()[["plan", "member", "town"]]
    mixed, modes = (kind(3, random_state=0).fit(frame) for kind in (KPrototypes, KModes))
    assert_array_equal(mixed.labels_, modes.labels_)
    assert mixed.inertia_ == modes.inertia_


@pytest.mark.parametrize("init", STARTS)
def test_skewed_rows_always_initialise(init):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(0, 4, 300), "c": rng.random(300) < 0.02})
    model = KPrototypes(10, init=init, n_init=1, random_state=0).fit(frame)
    assert np.bincount(model.labels_, minlength=10).all()


@pytest.mark.parametrize("init", STARTS)
def test_missing_is_one_level_and_mixed_types_work(init):
    rows = [[None], [np.nan], [1], ["?"], [1], ["?"]]
    with pytest.warns(ConvergenceWarning, match="so there are 3"):
        labels = KModes(5, init=init, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(labels, [0, 0, 1, 2, 1, 2]) == 1


@pytest.mark.filterwarnings("ignore:no value of column")
def test_new_rows_match_by_name_and_an_unseen_level_matches_nothing(backend):
    frame = pd.DataFrame({"c": ["a", None, "a", None], "x": [0.0, 9, 0, 9]})
    model = KPrototypes(2, gamma=2, scale=False, init="cao", device=backend.device).fit(frame)
    assert_array_equal(model.predict(frame[["x", "c"]].assign(extra=1)), model.labels_)
    assert model.score(frame.assign(c="new")) == -8
    with pytest.raises(ValueError, match="lacks the column 'x'"):
        model.predict(frame[["c"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": ["Plan"]}, "names the column 'Plan'"),
        ({"gamma": -1}, "gamma must be"),
        ({"gamma": [1, 2]}, "or 3 of them"),
        ({"init": [[1, 2]]}, "init must be rows like those of X"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        KPrototypes(3, **options).fit(customers())
