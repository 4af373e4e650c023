import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from gpuclust.table.clustering import TableClustering
from tests.table.customers import customers

FRAME, TRUTH = customers()
KS = range(2, 6)


def chosen(X, ks=KS, **arguments):
    model = TableClustering(ks, **arguments).fit(X)
    return model, model.summary_["selection"]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"method": "kmeans", "n_init": 3},
        {"method": "kmedoids", "n_init": 2},
        {"linkage": "ward"},
        {"method": "spectral"},
        {"variant": "monothetic"},
    ],
    ids=str,
)
def test_the_planted_number_is_found(arguments):
    model, selection = chosen(FRAME, ignore=["region", "churn"], **arguments)
    assert (model.n_clusters_, selection["best"]) == (3, 3)
    assert selection["structure"] != "none"
    assert selection["runner_up"] in (2, 4, 5)
    assert json.loads(json.dumps(model.summary_, allow_nan=False))["selection"] == selection
    for shown in (str(model), model._repr_mimebundle_()["text/html"]):
        assert all(word in shown for word in ("chosen", "runner-up", "shuffled", "stability"))


@pytest.mark.parametrize("method", ["gmm", "latent-class"])
def test_mixtures_choose_by_bic(method):
    model, selection = chosen(FRAME, [2, 3, 4], method=method, ignore=["region", "churn"], n_init=2)
    best = min(selection["table"], key=lambda row: row["bic"])
    assert (model.n_clusters_, best["k"], selection["criterion"]) == (3, 3, "bic")


def test_the_scores_are_those_of_the_standardised_rows():
    X = FRAME[["tenure", "spend"]].dropna()
    model, selection = chosen(X, n_init=3)
    (row,) = (row for row in selection["table"] if row["k"] == model.n_clusters_)
    assert row["silhouette"] == pytest.approx(silhouette_score(X / X.std(ddof=0), model.labels_))
    assert row["smallest"] == np.bincount(model.labels_).min() / len(X)
    assert row["shuffled"] < row["silhouette"] - 0.05
    assert selection["structure"] == "clear"


@pytest.mark.filterwarnings("ignore:.*heavy skew")
@pytest.mark.parametrize("law", ["normal", "uniform", "lognormal"])
def test_independent_columns_are_not_sold_as_structure(law):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(getattr(rng, law)(size=(600, 4))).assign(c=rng.choice([*"abc"], 600))
    _, selection = chosen(noise, n_init=3)
    assert selection["structure"] == "none"
    assert "no sign of natural clusters" in " ".join(selection["verdict"])


def test_a_gap_in_one_column_is_found_and_called_that():
    rng = np.random.default_rng(0)
    grid = rng.integers(2, size=(400, 2)) * 12 + rng.normal(size=(400, 2))
    _, selection = chosen(grid, range(2, 7), n_init=3)
    assert (selection["best"], selection["structure"]) == (4, "weak")
    assert "in single columns" in selection["verdict"][1]
    assert "shuffled" not in chosen(grid[:, :1], n_init=3)[1]["table"][0]


@pytest.mark.filterwarnings("ignore:.*heavy skew")
def test_a_few_extreme_rows_do_not_make_k_two():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 4)), (np.arange(600) < 24) * rng.normal(50, 1, 600)])
    _, selection = chosen(X)
    assert max(selection["table"], key=lambda row: row["silhouette"])["k"] == 2
    assert selection["best"] > 2
    assert selection["verdict"][0].startswith("k = 2 only sets a few extreme rows apart")


@pytest.mark.filterwarnings("ignore:.*(heavy skew|nearly repeat)")
@pytest.mark.parametrize(("rare", "is_two"), [(3, False), (30, True)])
def test_a_rare_segment_wins_but_outliers_do_not(rare, is_two):
    X = np.random.default_rng(0).normal(size=(600, 4)) + 20 * (np.arange(600) < rare)[:, None]
    assert (chosen(X, n_init=3)[1]["best"] == 2) is is_two


def test_a_large_table_is_searched_on_a_stated_sample(monkeypatch):
    monkeypatch.setattr("gpuclust.table.choosing._ROWS", 200)
    model, selection = chosen(FRAME, [2, 3, 4], ignore=["region", "churn"], n_init=3)
    assert selection["rows"] == 200
    assert "on 200 random rows of 300" in str(model)
    np.testing.assert_array_equal(model.labels_, TRUTH)


def test_few_rows_or_few_values_shorten_the_search():
    def tried(values):
        selection = chosen(pd.DataFrame({"x": values}), "auto", n_init=1)[1]
        return [row["k"] for row in selection["table"]]

    assert tried([0.5, 1.5, 7.5, 9.5]) == [2]
    assert tried([0.5, 1.5, 7.5] * 20) == [2, 3]


@pytest.mark.parametrize(
    ("values", "labels", "message"),
    [
        ([*"aaaabbbcc", None] * 3, [0, 0, 0, 0, 1, 1, 1, 2, 2, 3] * 3, "levels are its groups"),
        ([0.5, 1.5, 7.5], [0, 0, 1], "too few different rows to choose k, so it is 2"),
    ],
)
def test_a_table_with_no_k_to_choose_runs_all_the_same(values, labels, message):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = TableClustering().fit(pd.DataFrame({"x": values}))
    assert message in str(caught[0].message)
    assert model.labels_.tolist() == labels
    assert model.summary_["selection"] is None


def test_a_range_of_k_is_refused_for_one_column_of_levels():
    with pytest.raises(ValueError, match="its levels are its groups already"):
        TableClustering([2, 3]).fit(pd.DataFrame({"x": [*"abc"] * 20}))
