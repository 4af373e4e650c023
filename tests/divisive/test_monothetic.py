import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.hierarchy.divisive import DivisiveClustering
from tests.divisive.oracle import questions, splits_of, squares, standardised


def monothetic(k=2, **arguments):
    return DivisiveClustering(k, method="monothetic", **arguments)


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, n).astype(float)
    return pd.DataFrame(
        {
            "plan": np.where(age > 50, "yearly", rng.choice(["monthly", "trial", None], n)),
            "age": age,
            "member": rng.random(n) < 0.3,
            "spend": rng.lognormal(age / 40, 0.3),
        }
    )


@pytest.mark.parametrize("seed", range(3))
def test_every_split_is_the_best_of_all_questions(seed):
    frame = people(40, seed)
    X = standardised(frame)
    for a, b, height in splits_of(monothetic().fit(frame).linkage_matrix_):
        rows = X[a + b]
        costs = [squares(rows[q]) + squares(rows[~q]) for q in questions(frame.iloc[a + b])]
        assert squares(X[a]) + squares(X[b]) == pytest.approx(min(costs), abs=1e-9)
        assert height == pytest.approx(np.sqrt(2 * squares(rows)))


@pytest.mark.parametrize("categorical", [[], [0, 2], "all"])
def test_all_back_ends_agree(backend, categorical):
    X = people(50).assign(plan=lambda frame: pd.factorize(frame["plan"])[0]).to_numpy(float)
    X[::7, 1] = np.nan
    params = {"categorical": categorical}
    expected = monothetic(6, metric_params=params).fit(X)
    model = monothetic(6, metric_params=params, device=backend.device).fit(backend.asarray(X))
    assert model.rules_ == expected.rules_
    assert_allclose(model.linkage_matrix_, expected.linkage_matrix_)


@pytest.mark.parametrize("categorical", [None, "all"])
def test_the_first_split_of_animals_is_monas(data_dir, categorical):
    animals = pd.read_csv(data_dir / "classic" / "animals.csv", index_col=0)
    model = monothetic(metric_params={"categorical": categorical}).fit(animals)
    assert model.rules_[0] == ("war = 1" if categorical else "war <= 1.5")
    # The first ten of mona(animals)$order.lab in R's cluster 2.1.4; step 1 follows them.
    cold_blooded = {"ant", "cpl", "spi", "lob", "bee", "fly", "fro", "her", "liz", "sal"}
    assert set(animals.index[model.labels_ == 0]) == cold_blooded


@pytest.mark.parametrize("seed", range(4))
def test_the_printed_rules_select_exactly_their_clusters(seed):
    frame = people(120, seed)
    frame.loc[np.random.default_rng(seed).random(120) < 0.2, "spend"] = np.nan
    model = monothetic(40).fit(frame)
    assert any("or missing" in rule for rule in model.rules_)
    for label, rule in enumerate(model.rules_):
        query = rule.replace(" = ", " == ").replace("or missing", "or spend.isna()")
        query = query.replace(" is missing", ".isna()").replace(" is not missing", ".notna()")
        assert_array_equal(frame.eval(query, engine="python"), model.labels_ == label)
    assert_array_equal(model.predict(frame), model.labels_)


def test_rules_are_short():
    frame = pd.DataFrame({"x": [0.1, 0.2, 13.7, 13.9, 1234.5, 1236.1]})
    assert monothetic(3).fit(frame).rules_ == ["x <= 7", "x <= 600 and x > 7", "x > 600"]
    assert monothetic(1).fit(frame).rules_ == ["all rows"]


def test_neighbouring_floats_can_be_parted():
    for X in np.array([[1], [np.nextafter(1, 2)]]), np.array([[-1.7e308], [1.7e308]]):
        assert_array_equal(monothetic().fit(X).predict(X), [0, 1])


def test_units_do_not_matter_but_weights_do():
    frame = people(60)
    labels = monothetic(5).fit_predict(frame)
    assert_array_equal(
        monothetic(5).fit_predict(frame.assign(age=frame["age"] * 1e3 + 1e9)), labels
    )
    rules = monothetic(5, metric_params={"w": [0, 0, 100, 1]}).fit(frame).rules_
    assert all(rule.startswith("member") and "age" not in rule for rule in rules)


def test_weights_that_name_the_columns_must_keep_their_order():
    frame, w = people(60), pd.Series({"member": 100, "spend": 1, "plan": 0, "age": 0})
    with pytest.raises(ValueError, match="w names the columns in another order"):
        monothetic(metric_params={"w": w}).fit(frame)
    assert monothetic(metric_params={"w": w[frame.columns]}).fit(frame).rules_[0][:6] == "member"


def test_new_rows_with_unseen_levels_blanks_and_other_columns():
    frame = pd.DataFrame({"way": [1, 1, "?", "?", "?"], "km": [3.0, 3.0, 20.0, 50.0, 51.0]})
    model = monothetic(3).fit(frame)
    assert model.rules_ == ["way = 1", "way != 1 and km <= 40", "way != 1 and km > 40"]
    new = pd.DataFrame({"note": "", "km": [3.0, np.nan, 99.0], "way": ["air", None, 1]})
    assert_array_equal(model.predict(new), [1, 2, 0])  # a blank follows the larger side
    with pytest.raises(ValueError, match="lacks the column 'km'"):
        model.predict(new[["way"]])


def test_polars_frames():
    frame = people(30).dropna()
    other = pl.DataFrame({name: frame[name].tolist() for name in frame})
    assert monothetic(4).fit(other).rules_ == monothetic(4).fit(frame).rules_


@pytest.mark.parametrize("arguments", [{"metric": "cosine"}, {"metric_params": {"ordinal": [0]}}])
def test_a_metric_is_refused(arguments):
    with pytest.raises(ValueError, match="take no metric"):
        monothetic(**arguments).fit(people(9))
