import json

import numpy as np
import pandas as pd
import pytest

from gpuclust.table.clustering import TableClustering
from gpuclust.table.display import selection_cells
from gpuclust.table.traits import compare_levels, compare_numbers, figure, percent
from tests.table.customers import customers

FRAME, _ = customers()


@pytest.fixture(scope="module")
def model():
    return TableClustering(3, describe="churn").fit(FRAME)


def test_every_figure_is_what_pandas_computes(model):
    checked = 0
    for segment in json.loads(json.dumps(model.summary_, allow_nan=False))["segments"]:
        members = FRAME[model.labels_ == segment["cluster"]]
        assert segment["rows"] == len(members)
        for trait in segment["traits"] + segment["outcomes"]:
            for key, rows in (("value", members), ("overall", FRAME)):
                column = rows[trait["column"]]
                if trait["statistic"] == "share":
                    expected = (column.astype(str) == trait["level"]).mean()
                else:
                    expected = column.agg(trait["statistic"])
                assert trait[key] == pytest.approx(expected)
                checked += 1
    assert checked > 20
    medians = [FRAME.spend.median(), *FRAME.spend.groupby(model.labels_).median()]
    np.testing.assert_allclose(model.profile_.figures.loc["median spend"], medians)


def test_only_what_differs_is_told_and_outcomes_always(model):
    for segment in model.summary_["segments"]:
        assert {trait["column"] for trait in segment["traits"]} <= {"tenure", "spend", "plan"}
        assert [(one["column"], one["level"]) for one in segment["outcomes"]] == [("churn", "1")]
    assert "plan is yearly" in model.profile_.segments.description[1]


def test_typical_rows_are_central_members(model):
    typical = model.profile_.typical
    assert len(typical) == 9
    for (cluster, row), values in typical.iterrows():
        members = FRAME[model.labels_ == cluster]
        assert values.customer == members.customer[row]
        assert abs(values.spend - members.spend.median()) < members.spend.std()


def test_text_and_html_say_what_the_summary_says(model):
    shown = model._repr_mimebundle_()
    for segment in model.summary_["segments"]:
        for text in (*shown.values(), repr(model.profile_), model.profile_._repr_html_()):
            assert all(trait["text"] in text for trait in segment["traits"])
    assert str(TableClustering(3)) == "TableClustering(n_clusters=3)"


def test_a_users_text_is_escaped_in_html():
    frame = pd.DataFrame({"<b>": ["<script>"] * 3 + ["a&b"] * 2})
    html = TableClustering(2).fit(frame)._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt; is &lt;script&gt;" in html
    assert "<script>" not in html


def test_means_speak_where_medians_are_equal():
    values, labels = np.array([0, 0, 0, 0, 0, 90.0]), np.repeat([0, 1], 3)
    assert compare_numbers("gain", values, labels, 2).traits[1]["text"] == "mean gain 30 against 15"


def test_a_cluster_of_blanks():
    labels = np.repeat([0, 1], 2)
    assert compare_numbers("x", np.array([1, 2, np.nan, np.nan]), labels, 2).traits[1] is None
    trait = compare_levels("x", pd.Categorical(["a", "b", None, None]), labels, 2, False).traits[1]
    assert (trait["level"], trait["text"]) == (None, "x is blank for 100% against 50%")


def test_figures_are_short_and_true():
    numbers = [0, 12.0, 0.012345, 2008, 1234567.8, -1.5e-9]
    assert list(map(figure, numbers)) == ["0", "12", "0.0123", "2008", "1,234,568", "-1.5e-09"]
    shares = [0, 1e-6, 0.004, 0.5, 0.997, 1]
    assert list(map(percent, shares)) == ["0%", "under 0.1%", "0.4%", "50%", "99.7%", "100%"]


def test_a_figure_of_a_few_filled_cells_says_so_and_weighs_little():
    values, labels = np.array([1, 2, 3, 2, 50, np.nan, np.nan, np.nan]), np.repeat([0, 1], 4)
    comparison = compare_numbers("dose", values, labels, 2)
    assert comparison.traits[1]["text"] == "median dose 50 against 2, but 75% are blank"
    assert comparison.traits[1]["effect"] == pytest.approx(0.5, abs=0.01)
    assert comparison.oddness[5] < comparison.oddness[4]


def test_the_segments_of_one_column_are_ranges():
    frame = pd.DataFrame({"x": [0.5, 1, 1, 1.5, 9, 10, 11, 25, 25]})
    assert TableClustering(3).fit(frame).profile_.segments.description.tolist() == [
        "median x 1 against 9, from 0.5 to 1.5",
        "median x 10 against 9, from 9 to 11",
        "median x 25 against 9, always 25",
    ]


def test_a_cluster_of_one_row_in_thousands_is_not_shown_as_empty():
    table = [{"k": 2, "silhouette": None, "smallest": 1 / 3000}]
    cells = selection_cells({"table": table, "best": 2, "runner_up": None})
    assert cells[1] == ["2", "-", "<0.1%", "chosen"]
