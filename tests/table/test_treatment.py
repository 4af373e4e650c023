"""What scale="auto" does to the columns, and the sizes and the stability of the segments."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew, zscore
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score

import gpuclust
from bench.tables import planted
from gpuclust import TableClustering
from gpuclust.table.balancing import with_even_levels
from gpuclust.table.features import learn_encoding
from gpuclust.table.methods import MATRIX

PLANTED = dict(planted())
CLEAN, CLASSES = PLANTED["clean"]


def scaled(x):
    return learn_encoding({"x": x}, MATRIX, "auto").encode({"x": x})[:, 0]


def fit(X, k=3, **options):
    return TableClustering(k, n_init=3, **options).fit(X)


@pytest.mark.filterwarnings("ignore:.*(heavy skew|nearly repeat)")
@pytest.mark.parametrize("fault", list(PLANTED)[1:])
def test_planted_groups_outlast_a_fault(fault):
    X = PLANTED[fault].X
    assert adjusted_rand_score(CLASSES, fit(X).labels_) > 0.9
    if (X.dtypes == np.float64).all():  # which defeats plain scaling
        assert adjusted_rand_score(CLASSES, fit(X, scale="standard").labels_) < 0.9


def test_a_normal_column_and_one_with_a_small_far_group_are_only_standardised():
    x = np.random.default_rng(0).normal(size=500)
    for column in (x, x + 10 * (np.arange(500) < 40)):
        np.testing.assert_allclose(scaled(column), zscore(column), atol=1e-12)


@pytest.mark.parametrize(("unit", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e7), (-3, 5)])
def test_skew_is_treated_alike_in_any_units_and_from_either_side(unit, offset):
    x = np.random.default_rng(0).lognormal(size=500)
    x[0] = 1e6
    assert skew(scaled(x)) < 1
    np.testing.assert_allclose(scaled(x * unit + offset), np.sign(unit) * scaled(x), atol=1e-6)


def test_a_category_has_the_variance_of_a_number_and_a_blank_its_mean():
    rng = np.random.default_rng(0)
    for levels in ("ab", "abcde"):
        values = {"x": pd.Categorical([None, *rng.choice([*levels], 200)])}
        X = with_even_levels(learn_encoding(values, MATRIX, "auto"), values, None).encode(values)
        assert X[1:].var(axis=0).sum() == pytest.approx(1)
        np.testing.assert_allclose(X[0], X[1:].mean(axis=0))


def test_a_typing_error_is_capped_listed_and_kept_in_a_saved_model(tmp_path):
    X = PLANTED["one typing error"].X
    model = fit(X)
    assert model.extreme_rows_.tolist() == [0]
    (listed,) = json.loads(json.dumps(model.summary_, allow_nan=False))["extreme_rows"]["rows"]
    assert (listed["row"], listed["column"], listed["cluster"]) == (0, "0", model.labels_[0])
    assert model.columns_.treatment[0].startswith("1 cell above")
    for shown in (str(model), model._repr_mimebundle_()["text/html"]):
        assert "1 extreme row" in shown
        assert "wild cells capped" in shown
    gpuclust.save(model, tmp_path / "model")
    np.testing.assert_array_equal(gpuclust.load(tmp_path / "model").predict(X), model.labels_)


@pytest.mark.filterwarnings("ignore:.*heavy skew")
@pytest.mark.parametrize("options", [{"method": "kmeans"}, {"linkage": "average"}], ids=str)
def test_rows_that_would_make_a_tiny_segment_join_a_large_one(options):
    X = CLEAN.to_numpy(copy=True)
    X[:2] += [[900, 0, 0, 0], [0, -900, 0, 0]]
    assert min(TableClustering(3, scale="standard", **options).fit(X).summary_["sizes"]) == 1
    model = TableClustering(3, scale="standard", min_size=0.01, **options).fit(X)
    assert min(model.summary_["sizes"]) >= model.summary_["min_size"] == 6
    assert {0, 1} <= set(model.extreme_rows_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_the_default_size_is_a_hundredth_and_one_that_is_asked_for_wins_over_k():
    X = np.random.default_rng(0).normal(size=(400, 2)) + 50 * (np.arange(400) < 130)[:, None] * [
        1,
        0,
    ]
    assert fit(X, 2).summary_["min_size"] == 4
    with pytest.warns(UserWarning, match="2 clusters could not each have 200 rows"):
        assert fit(X[:, :1], 2, min_size=200).summary_["sizes"] == [400]
    with pytest.raises(ValueError, match="min_size is 201 rows, so 400 rows cannot make 2"):
        fit(X, 2, min_size=201)


def test_stability_tells_real_groups_from_slices_of_a_ball():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)) + 12 * (np.arange(400) < 60)[:, None] * [1, -1, 0, 0]
    model = fit(X, 4, scale="none")
    *slices, apart = model.profile_.segments.stability
    assert (model.summary_["sizes"][-1], apart) == (60, 1)
    assert max(slices) < 0.8
    assert "The segments are unstable" in str(model)
    assert "Other seeds give the same segments" in str(fit(CLEAN))


@pytest.mark.filterwarnings("ignore:.*heavy skew")
@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_one_correlated_lognormal_population_is_not_clear(scale):
    rng = np.random.default_rng(0)
    X = np.exp(0.9 * rng.normal(size=(500, 1)) + 0.4 * rng.normal(size=(500, 4)))
    assert fit(X, [2, 3, 4], scale=scale).summary_["selection"]["structure"] != "clear"


@pytest.mark.filterwarnings("ignore:.*heavy skew")
def test_an_outlier_does_not_inflate_the_shuffled_silhouette():
    X = CLEAN.to_numpy(copy=True)[:300]
    X[0] = 200
    table = fit(X, [2, 3], scale="standard").summary_["selection"]["table"]
    assert table[0]["silhouette"] > 0.9
    assert table[0]["shuffled"] < 0.5


def test_the_variance_ratio_is_that_of_calinski_and_harabasz():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12)) + 1.2 * (np.arange(300) < 150)[:, None]
    model = fit(X, [2, 3, 4])
    first, *others = model.summary_["selection"]["table"]
    expected = calinski_harabasz_score(zscore(X), model.labels_)
    assert first["variance_ratio"] == pytest.approx(expected, rel=1e-3)
    assert all(row["variance_ratio"] < expected for row in others)


def test_a_fact_that_six_columns_repeat_is_one_trait_and_names_differ():
    rng = np.random.default_rng(0)
    offline = np.arange(300) < 90
    frame = pd.DataFrame({"internet": np.where(offline, "No", rng.choice(["DSL", "fibre"], 300))})
    for extra in "abcde":
        frame[extra] = np.where(offline, "no internet", rng.choice(["Yes", "No"], 300))
    frame["charge"] = rng.normal(np.where(offline, 20, 70), 5)
    online, without = fit(frame, 2).summary_["segments"]
    assert [trait["column"] for trait in without["traits"]] == ["internet", "charge"]
    assert without["name"] == "no internet, low charge"
    assert "internet is DSL or fibre for 100% against 70%" in online["description"]
    assert "no internet" not in online["description"]
