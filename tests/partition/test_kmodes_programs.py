"""Programs written for the kmodes package, run on ours and on theirs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gpuclust import KModes, KPrototypes, load, save

GROUP = np.arange(60) % 3
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "shop": np.array(["north", "east", "west"], object)[GROUP],
        "age": 20 * GROUP + RNG.normal(size=60),
        "code": np.array([70, 5, 30])[np.where(np.arange(60) < 9, 0, GROUP)],
        "spent": RNG.normal(size=60),
    }
)
NUMBERS = np.array([[40.0, 0], [0, 0], [20, 0]])
LEVELS = np.array([[1, 2], [2, 1], [0, 0]])  # of code, and then of shop


@pytest.mark.parametrize("X", [TABLE, TABLE.to_numpy()], ids=["frame", "array"])
def test_a_program_for_k_prototypes_gets_kmodes_result(X, tmp_path):
    theirs = pytest.importorskip("kmodes.kprototypes")
    options = {"n_clusters": 3, "init": [NUMBERS, LEVELS], "gamma": 2, "n_jobs": 1, "verbose": 0}
    expected = theirs.KPrototypes(**options).fit(X, categorical=[2, 0])
    model = KPrototypes(**options, scale=False)
    assert_array_equal(model.fit_predict(X, categorical=[2, 0]), expected.labels_)
    save(model, tmp_path / "model")
    for own in (model, load(tmp_path / "model")):
        assert_array_equal(own.predict(X, categorical=[2, 0]), expected.predict(X, [2, 0]))
        assert own.cost_ == pytest.approx(expected.cost_)
        numbers, levels = np.hsplit(own.cluster_centroids_, [2])
        assert_allclose(numbers.astype(float), expected.cluster_centroids_[:, :2].astype(float))
        assert_array_equal(levels.astype(str), expected.cluster_centroids_[:, 2:].astype(str))
    assert model.categorical is None


def test_a_program_for_k_modes_gets_kmodes_result():
    theirs = pytest.importorskip("kmodes.kmodes")
    X = np.where(RNG.random((60, 8)) < 0.9, GROUP[:, None], 3)
    options = {"n_clusters": 3, "init": "Cao", "cat_dissim": theirs.matching_dissim, "n_jobs": 1}
    model, expected = (kind(**options).fit(X) for kind in (KModes, theirs.KModes))
    assert model.cost_ == expected.cost_
    assert sorted(model.cluster_centroids_.tolist()) == sorted(expected.cluster_centroids_.tolist())


def manhattan(centres, row, **_):
    return np.abs(centres - row).sum(axis=1)


def first_column_counts_most(modes, row, **_):
    return np.abs(modes.astype(int) - row) @ [5, 1]


def test_functions_get_what_kmodes_gives_them():
    theirs = pytest.importorskip("kmodes.kprototypes")
    functions = {"num_dissim": manhattan, "cat_dissim": first_column_counts_most}
    options = {"n_clusters": 3, "init": [NUMBERS, LEVELS], "gamma": 0.5} | functions
    model, expected = (
        kind(**options).fit(TABLE, categorical=[2, 0]) for kind in (KPrototypes, theirs.KPrototypes)
    )
    assert_array_equal(model.labels_, expected.labels_)
    assert model.cost_ == model.epoch_costs_[-1] == pytest.approx(expected.cost_)
    assert model.score(TABLE) == pytest.approx(-model.cost_)
    new = TABLE.assign(age=np.arange(60) % 41.0, code=np.roll(TABLE["code"].replace(5, 6), 1))
    assert_array_equal(model.predict(new), expected.predict(new, [2, 0]))


@pytest.mark.parametrize("init", ["Huang", "Cao", "k-means++"])
def test_a_cost_that_depends_on_the_members_is_that_of_kmodes(init):
    theirs = pytest.importorskip("kmodes.kmodes")
    X = np.where(np.random.default_rng(1).random((30, 6)) < 0.9, GROUP[:30, None], 3)
    options = {"cat_dissim": theirs.ng_dissim, "n_init": 3, "random_state": 0}
    expected = theirs.KModes(3, **options).fit(X)
    assert KModes(3, init=init, **options).fit(X).cost_ == pytest.approx(expected.cost_)


@pytest.mark.parametrize("weights", [None, 1 + GROUP], ids=["steps in one kernel", "one by one"])
def test_epoch_costs_are_those_of_shorter_fits(weights):
    X = TABLE.assign(age=np.where(np.arange(60) == 7, np.nan, 1e9 + np.arange(60.0)))
    options = {"init": X[:3], "scale": False, "gamma": [1, 2, 3]}
    model = KPrototypes(3, **options).fit(X, sample_weight=weights)
    assert len(model.epoch_costs_) == model.n_iter_ + 1 > 5
    shorter = [
        KPrototypes(3, max_iter=most, **options).fit(X, sample_weight=weights).cost_
        for most in range(1, model.n_iter_ + 1)
    ]
    assert_allclose(model.epoch_costs_[1:], shorter)
    assert model.epoch_costs_[0] > shorter[0]


def test_the_pair_gives_the_start_that_rows_would():
    start = pd.DataFrame({"shop": ["west", "north", "east"], "age": [0, 0, 0]})
    X = TABLE[["shop", "age"]]
    pair = [np.zeros(3), np.array([2, 1, 0])]
    found, expected = (KPrototypes(3, init=init, gamma=None).fit(X) for init in (pair, start))
    assert_array_equal(found.labels_, expected.labels_)
    assert found.cluster_centroids_[:, 1].tolist() == ["west", "north", "east"]


def test_two_flat_arrays_for_two_clusters_stay_rows():
    X = np.array([[0, 5], [1, 5], [9, 7], [8, 7]])
    model = KPrototypes(2, init=[X[2], X[0]]).fit(X, categorical=1)
    assert model.cluster_centroids_.tolist() == [[8.5, 7], [0.5, 5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": [NUMBERS, LEVELS + 1]}, "sorted levels of column 'shop' from 0 to 2"),
        ({"init": [NUMBERS[:2], LEVELS]}, r"init\[0\].* must have the shape \(3, 2\)"),
        ({"init": [NUMBERS * np.nan, LEVELS]}, "NaN"),
        ({"init": [NUMBERS, LEVELS[:, 0]]}, r"init\[1\].* must have the shape \(3, 2\)"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"cat_dissim": "hamming"}, "cat_dissim must be None or a function"),
        ({"num_dissim": np.subtract}, "a number for each of the 1 centres"),
        ({"num_dissim": lambda a, b: (a - b)[:, 0]}, "0 or more, but gave -"),
        ({"num_dissim": np.subtract, "device": "cuda"}, "on the CPU only"),
    ],
)
def test_what_would_be_misread_or_ignored_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        KPrototypes(3, **options).fit(TABLE, categorical=["code", "shop"])


def test_predict_cannot_make_a_number_a_category():
    model = KPrototypes(3, n_init=1)
    assert not hasattr(model, "cluster_centroids_")
    with pytest.raises(NotFittedError):
        model.predict(TABLE, categorical=[0])
    with pytest.raises(ValueError, match="column 'code', which was fitted as numbers"):
        model.fit(TABLE).predict(TABLE, categorical=[0, 2])
