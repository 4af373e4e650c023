"""Tables that are clustered by their texts, or by their embeddings."""

import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuclust import EmbeddingClustering, TableClustering, load, read_table
from gpuclust.io import streaming
from tests.topics.tickets import SIZES, TRUTH, WORDS, tickets

TICKETS = tickets()
SCRIPT = '=1+1 <script>alert("card")</script> [bold]$x^2$'


@pytest.fixture(scope="module")
def model():
    return TableClustering(text="body", label="subject").fit(TICKETS)


def test_the_topics_are_the_subjects_and_are_told_by_their_words(model):
    assert_array_equal(model.labels_, TRUTH)
    assert model.summary_["method"] == "embedding"
    for topic, words in zip(model.summary_["segments"], WORDS.values(), strict=True):
        assert set(topic["words"][:6]) == set(words)
        assert topic["name"] == ", ".join(topic["words"][:3])
        rows = [row["row"] for row in topic["typical"]]
        assert TRUTH[rows].tolist() == [topic["cluster"]] * 3
        assert [row["text"] for row in topic["typical"]] == TICKETS.body[rows].tolist()
        for shown in (str(model), repr(model.profile_), model._repr_mimebundle_()["text/html"]):
            assert topic["name"] in shown
            assert all(text in shown for text in TICKETS.body[rows])


def test_other_columns_are_profiled_and_told_where_they_differ(model):
    assert model.columns_.role.tolist() == ["text", "label", "described", "described"]
    medians = TICKETS.hours.groupby(TRUTH).median()
    assert model.profile_.figures.loc["median hours"].tolist()[1:] == pytest.approx(medians)
    assert [t["column"] for t in model.summary_["segments"][1]["outcomes"]] == ["hours"]
    asked = TableClustering(3, text="body", describe="channel").fit(TICKETS)
    assert all(s["outcomes"][0]["column"] == "channel" for s in asked.summary_["segments"])


def test_layers_nest_and_add_up(model):
    layers = model.summary_["topics"]["layers"]
    depth = [layer["chosen"] for layer in layers].index(True)
    assert [topic["rows"] for topic in layers[depth]["topics"]] == SIZES
    finer = pd.DataFrame(layers[depth + 1]["topics"])
    assert finer.groupby("parent").rows.sum().tolist() == SIZES


def test_new_texts_get_their_topics_in_any_container(model):
    new = tickets(seed=1)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new[["body"]]), TRUTH)
    for texts in (new.body, new.body.tolist(), new.body.to_numpy()):
        assert_array_equal(model.predict(texts), TRUTH)
    with pytest.warns(UserWarning, match="3 rows are empty, and 1 text has no known word"):
        placed = model.assign(["", None, "<p> </p>", "zebra", "stolen wallet"])
    assert placed.cluster.tolist() == [-1, -1, -1, -1, 0]
    assert placed.probability.tolist()[:4] == [0] * 4
    with pytest.warns(UserWarning, match="1 row is empty"):
        assert model.predict([" "]).tolist() == [-1]
    with pytest.raises(ValueError, match="body"):
        model.predict(new[["hours"]])


def test_a_table_of_only_text_needs_no_option(model):
    named = TICKETS[["body"]].assign(id=[f"T{i}" for i in range(len(TICKETS))])
    for X in (named, TICKETS.body.tolist()):
        assert_array_equal(TableClustering().fit(X).labels_, model.labels_)
    assert "topics" not in TableClustering(2).fit(TICKETS).summary_
    with pytest.raises(ValueError, match="no column is left"):
        TableClustering().fit(pd.DataFrame({"mail": [f"ann.lee{i}@a.org" for i in range(30)]}))


def test_several_columns_are_joined_or_the_longest_is_taken():
    table = pd.DataFrame({"title": [f"my ticket no {i}" for i in range(120)]} | dict(TICKETS))
    joined = TableClustering(3, text=["subject", "body"]).fit(table).summary_
    assert joined["topics"]["texts"] == ["body", "subject"]
    assert joined["segments"][0]["typical"][0]["text"].endswith("\ncard")
    with pytest.warns(UserWarning, match="those of 'body', the column with the longest texts"):
        TableClustering(3).fit(table[["title", "body"]])


def test_repeats_are_neither_typical_twice_nor_the_topics_words():
    spam = ["card stolen wallet thief spam", "Card, stolen wallet thief spam!"] * 100
    topic = TableClustering(3, text=0).fit([*TICKETS.body, *spam]).summary_["segments"][0]
    assert topic["rows"] == 250
    assert sum("spam" in row["text"] for row in topic["typical"]) <= 1
    assert "spam" not in topic["words"][:6]


@pytest.mark.parametrize("texts", [["a cat", "a cat"], ["red", "blue"], ["one two", "", "two"]])
def test_the_smallest_tables(texts):
    labels = TableClustering(text=0).fit(texts).labels_
    assert (labels >= 0).tolist() == list(map(bool, texts))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "kmeans", "n_clusters": [2, 3, 4], "n_init": 3},
        {"linkage": "ward", "n_clusters": 3},
        {"sample_size": 90, "n_clusters": 3},
    ],
)
def test_other_methods_and_samples_pass_over_empty_texts(options):
    table = pd.DataFrame({"body": [None, *TICKETS.body]})
    fitted = TableClustering(text="body", **options).fit(table)
    assert_array_equal(fitted.labels_, [-1, *TRUTH])
    assert_array_equal(fitted.predict(table[1:]), TRUTH)
    if "sample_size" in options:
        assert (len(fitted.sample_indices_), fitted.sample_indices_.min() > 0) == (90, True)


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"text": "hours"}, TICKETS, "'hours' holds numbers, not text"),
        ({"text": "body", "ignore": "body"}, TICKETS, "named by ignore and text"),
        ({"text": "body", "method": "kmodes"}, TICKETS, "kmodes is not for texts"),
        ({"text": "body", "scale": "rank"}, TICKETS, "scale is for columns"),
        ({"text": "body", "column_weights": {"hours": 2}}, TICKETS, "not clustered on"),
        ({"embed": "model"}, TICKETS[["hours"]], "embed needs a column of texts"),
        ({"embed": 3}, TICKETS, "embed must be a model's name"),
        ({"text": 0}, ["", " "], "every text in 0 is empty"),
        ({"text": 0}, ["?", "!"], "no words in common"),
        ({"text": 0, "n_clusters": 3}, ["a cat", "a dog", ""], "only 2 of the rows"),
    ],
)
def test_what_cannot_be_done_is_refused(options, table, message):
    with pytest.raises(ValueError, match=message):
        TableClustering(**options).fit(table)


def test_an_approximate_graph_is_told(monkeypatch):
    found = EmbeddingClustering._findings
    monkeypatch.setattr(
        EmbeddingClustering, "_findings", lambda self: replace(found(self), shortcuts=["roughly"])
    )
    with pytest.warns(UserWarning, match="roughly"):
        assert TableClustering(3, text="body").fit(TICKETS).summary_["warnings"] == ["roughly"]


def test_there_is_no_sql_for_topics(gpuclust):
    with pytest.raises(ValueError, match="no SQL for texts"):
        TableClustering(3, text="body", method="kmeans").fit(TICKETS).to_sql("tickets")
    result = gpuclust("cluster", "absent.csv", "--text", "body", "--sql", "a.sql", status=2)
    assert "no SQL for texts" in result.stderr


def test_the_command_line_from_a_file_to_new_texts(gpuclust):
    table = pd.concat([TICKETS, pd.DataFrame({"body": ["", " ", SCRIPT], "hours": 1})])
    table.to_csv("in.csv", index=False)
    outputs = "-o", "out.csv", "--report", "r.html", "--save", "model"
    result = gpuclust("cluster", "in.csv", "--text", "body", "-k", 3, *outputs, "--json")
    summary = json.loads(result.stdout)
    assert (summary["topics"]["empty"], summary["noise"]["rows"]) == (2, 2)
    written = pd.read_csv("out.csv")
    assert written.cluster.tolist()[:-1] == [*TRUTH, -1, -1]
    assert written.body.iloc[-1] == f"'{SCRIPT}"  # which no spreadsheet takes for a formula
    page = Path("r.html").read_text("utf-8")
    assert re.findall("<h2>(.*)</h2>", page) == ["Map", "Topics", "Layers", "Columns"]
    assert "data:image/png" in page
    for topic in summary["segments"]:
        assert f'<a href="#cluster-{topic["cluster"]}">' in page
        assert all(row["text"] in page for row in topic["typical"])
    assert str(load("model")).count("2 rows are empty (labelled -1)") == 1

    result = gpuclust("predict", "model", "in.csv", "-o", "again.csv", "--json")
    assert json.loads(result.stdout)["empty"] == 2
    assert_array_equal(pd.read_csv("again.csv").cluster, written.cluster)
    result = gpuclust("predict", "model", "in.csv", "-o", "a.csv", "--embed", "m", status=2)
    assert "fitted with --embed" in result.stderr


def test_markup_and_formulas_stay_text(gpuclust):
    pd.DataFrame({"body": [SCRIPT, "the parcel is late again"] * 2}).to_csv("in.csv", index=False)
    outputs = "--report", "r.html", "-o", "out.xlsx", "--plot", "map.png"
    assert SCRIPT in gpuclust("cluster", "in.csv", "--text", "body", "-k", 2, *outputs).stdout
    page = Path("r.html").read_text("utf-8")
    assert "&lt;script&gt;alert(" in page
    assert "<script" not in page
    assert SCRIPT in read_table("out.xlsx", sheet="Segments")["typical rows"].sum()
    assert Path("map.png").stat().st_size


def embeddings(width=16):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, width))
    return (centres[TRUTH] + rng.normal(0, 0.2, (len(TRUTH), width))).astype(np.float32)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_parquet_column_of_vectors_is_taken_as_embeddings(gpuclust, monkeypatch, is_large):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr(streaming, "is_large", lambda path: is_large)
    block = embeddings()
    vectors = [None, np.zeros(16, np.float32), *block[2:]]
    TICKETS.assign(vector=vectors).to_parquet("in.parquet")
    result = gpuclust("cluster", "in.parquet", "-o", "out.csv", "--save", "model", "--json")
    summary = json.loads(result.stdout)
    assert (summary["method"], summary["topics"]["embeddings"]) == ("embedding", "vector")
    assert summary["topics"]["empty"] == 2
    assert set(summary["segments"][1]["words"][:6]) == set(WORDS["parcel"])
    assert pd.read_csv("out.csv").cluster.tolist() == [-1, -1, *TRUTH[2:]]
    unit = block / np.linalg.norm(block, axis=1, keepdims=True)
    nearest = 50 + np.argsort(-unit[50:90] @ unit[50:90].mean(axis=0))[:3]
    assert [row["row"] for row in summary["segments"][1]["typical"]] == nearest.tolist()

    pd.DataFrame({"vector": list(block)}).to_parquet("new.parquet")
    gpuclust("predict", "model", "new.parquet", "-o", "new.csv")
    assert_array_equal(pd.read_csv("new.csv").cluster, TRUTH)
    with pytest.raises(ValueError, match="vectors of 16 numbers"):
        load("model").predict(pd.DataFrame({"vector": list(embeddings(9))}))


def test_vectors_yield_to_options_for_columns_and_short_ones_to_other_columns():
    table = TICKETS[["hours", "channel"]].assign(vector=list(embeddings()))
    for options in ({"ignore": "vector"}, {"method": "kprototypes"}, {"numeric": "hours"}):
        assert "topics" not in TableClustering(2, **options).fit(table).summary_
    short = table.assign(vector=list(embeddings(3) / 10 + TRUTH[:, None]))
    assert "topics" not in TableClustering(2).fit(short).summary_
    alone = TableClustering(3).fit(short[["vector"]])
    assert alone.summary_["metric"] == "euclidean"
    assert alone.labels_.tolist() == TRUTH.tolist()
