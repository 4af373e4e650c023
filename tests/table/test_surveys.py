"""Ordered answers, the weights of rows and columns, and the choice of columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import TableClustering
from gpuclust.table.ordinal import number_order, scale_order
from tests.table.customers import customers

FRAME, TRUTH = customers()
WORDS = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"], object)
_noise = np.random.default_rng(0).integers(-1, 2, (len(TRUTH), 3))
ANSWERS = pd.DataFrame(np.clip(2 * TRUTH[:, None] + _noise, 0, 4)).add_prefix("Q")
IN_WORDS = ANSWERS.map(WORDS.__getitem__)


def new(k=3, **options):
    return TableClustering(k, n_init=3, **options)


@pytest.mark.parametrize(
    "levels",
    [
        "Disagree strongly|disagree a little|Neither agree nor disagree|Somewhat Agree|AGREE",
        "Very Inaccurate|Moderately Inaccurate|Slightly Inaccurate|Slightly Accurate|Very Accurate",
        "Not at all likely|Not very likely|Somewhat likely|Very likely|Extremely likely",
        "Never|Rarely|Sometimes|Often|Always",
        "Never|Monthly|Weekly|Daily",
        "1 - Poor|2 - Fair|3 - Good|4 - Excellent",
    ],
)
def test_the_usual_scales_are_put_in_order(levels):
    levels = levels.split("|")
    order = scale_order([*sorted(levels), "Don't know"])
    assert [order[level] for level in levels] == list(range(1, len(levels) + 1))
    assert np.isnan(order["Don't know"])
    assert scale_order([*levels, "Paris"]) is None


def test_bands_are_ordered_by_their_numbers_unless_they_have_units():
    assert list(number_order(["65+", "18-24", "<18", "9,000+"]).values()) == [3, 2, 1, 4]
    assert number_order(["6 months", "1 year", "2 years"]) is None


@pytest.mark.filterwarnings("ignore:.*few whole values")
def test_answers_in_words_give_the_segments_that_they_give_in_numbers(tmp_path):
    model = new().fit(IN_WORDS)
    assert_array_equal(model.labels_, new().fit(ANSWERS).labels_)
    assert model.columns_.reason["Q0"] == f"ordered: {', '.join(WORDS)}"
    for segment in model.summary_["segments"]:
        for trait in segment["traits"]:
            gaps = ANSWERS[trait["column"]] - list(WORDS).index(trait["level"])
            holds = gaps >= 0 if trait["statistic"] == "at least" else gaps <= 0
            shares = holds[model.labels_ == segment["cluster"]].mean(), holds.mean()
            assert (trait["value"], trait["overall"]) == pytest.approx(shares)
    assert model.profile_.segments.name[0].startswith("low Q")
    gpuclust.save(model, tmp_path / "model")
    assert_array_equal(gpuclust.load(tmp_path / "model").predict(IN_WORDS), model.labels_)
    with pytest.warns(UserWarning, match="did not see.*1 in 'Q0'"):
        model.predict(IN_WORDS[:1].assign(Q0="Perhaps"))
    assert set(new(scale="standard").fit(IN_WORDS).columns_.role) == {"categorical"}


def test_an_order_is_given_by_the_type_or_the_option_or_else_asked_for():
    sizes = ["S", "M", "L", "XL", "XXL"]
    frame = ANSWERS.map(sizes.__getitem__)
    expected = new().fit(IN_WORDS).labels_
    assert_array_equal(new(ordinal={"Q*": sizes}).fit_predict(frame), expected)
    assert_array_equal(new().fit_predict(frame.astype(pd.CategoricalDtype(sizes, True))), expected)
    with pytest.raises(ValueError, match="order of 'Q0' is not evident"):
        new(ordinal="Q0").fit(frame)
    with pytest.raises(ValueError, match="order of 'Q0' lacks 'XXL'"):
        new(ordinal={"Q0": sizes[:-1]}).fit(frame)


def test_weights_count_as_repeated_rows_in_the_fit_and_the_profile():
    frame = FRAME[["tenure", "spend", "plan"]]
    weights = np.random.default_rng(0).integers(3, size=len(frame)) * (1 + 4 * (TRUTH == 2))
    model = new().fit(frame.assign(w=weights), sample_weight="w")
    repeated = new().fit(frame.loc[frame.index.repeat(weights)])
    assert_array_equal(model.labels_.repeat(weights), repeated.labels_)
    assert_allclose(model.profile_.segments.share, repeated.profile_.segments.share)
    pd.testing.assert_frame_equal(model.profile_.figures, repeated.profile_.figures)
    assert np.mean(model.labels_ == (TRUTH + 1) % 3) > 0.99  # the heaviest comes first
    assert_array_equal(new().fit(frame, sample_weight=weights).labels_, model.labels_)


def test_a_samples_weights_are_not_clustered_on_and_bad_ones_are_named():
    frame = FRAME[["tenure", "spend"]].assign(sample_weight=1.0 + TRUTH)
    assert new().fit(frame).columns_.role["sample_weight"] == "weight"
    frame.loc[7, "sample_weight"] = -1
    with pytest.raises(ValueError, match="the weight 'sample_weight' is -1 at row 7"):
        new().fit(frame)


def test_a_column_of_weight_two_counts_as_two():
    frame = FRAME[["tenure", "spend", "region"]]
    options = {"method": "kmeans", "scale": "standard"}
    weighted = new(column_weights={"ten*": 2, "region": 2}, **options).fit(frame)
    doubled = frame.assign(again=frame.tenure, also=frame.region)
    with pytest.warns(UserWarning, match="nearly repeat"):
        expected = new(**options).fit(doubled).assign(doubled)
    pd.testing.assert_frame_equal(weighted.assign(frame), expected)


def test_patterns_choose_the_columns():
    model = new(columns=["TEN*", "spend"], describe="churn").fit(FRAME)
    roles = ["left out", "numeric", "numeric", "left out", "left out", "described"]
    assert model.columns_.role.tolist() == roles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "x*"}, r"no column matches 'x\*'"),
        ({"column_weights": {"tenure": -1}}, "must be a number from 0"),
        ({"column_weights": {"customer": 2}}, "'customer' is not clustered on"),
        ({"column_weights": {"tenure": 2}, "method": "gmm"}, "no effect on gmm"),
        ({"column_weights": {"plan": 2}, "method": "kprototypes"}, "cannot have its own"),
        ({"ordinal": "plan", "ignore": "plan"}, "named by ordinal and ignore"),
        ({"min_size": 0}, "min_size must be 1 or more rows"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        new(**options).fit(FRAME)


def test_a_middle_answer_a_described_order_and_names_outside_the_chosen_columns():
    group = np.repeat([1, 0, 2], [24, 20, 16])
    frame = pd.DataFrame(
        {
            "who": [f"person {i}" for i in range(60)],
            "mood": np.array(["Disagree", "Neutral", "Agree"])[group],
            "size": np.array(["S", "M", "L"])[(group > 0) * (1 + (np.arange(60) % 3 > 0))],
        }
    )
    options = {"columns": "mood", "describe": "size", "ordinal": {"size": ["S", "M", "L"]}}
    middle = TableClustering(3, **options).fit(frame).summary_["segments"][0]
    assert middle["name"] == "mood Neutral"
    assert middle["description"] == "mood is Neutral for 100% against 40%"
    assert middle["outcomes"][0]["text"] == "size is M or higher for 100% against 67%"
    assert middle["typical"][0]["name"].startswith("person")


def test_a_density_method_takes_the_weights_of_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 2)) + 9 * rng.integers(2, size=(80, 2))).add_prefix(
        "x"
    )
    model = TableClustering(method="hdbscan", min_size=12, column_weights={"x1": 0}).fit(frame)
    assert model.n_clusters_ == 2
    assert (frame.x0 > 4.5).groupby(model.labels_).nunique()[[0, 1]].tolist() == [1, 1]


def test_many_ratings_on_one_scale_are_not_taken_for_codes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 6, (100, 5))).add_prefix("Q")
    with pytest.warns(UserWarning, match="count as amounts: 'region'; if they are codes"):
        new().fit(frame.assign(region=rng.integers(1, 4, 100)))
