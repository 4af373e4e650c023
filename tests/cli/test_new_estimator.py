"""An estimator with noise and no k reaches every upper layer through three entries in tables."""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, metrics

import gpuclust as package
from gpuclust import KMeans, SampledClustering, TableClustering, load, plot, save, select_k
from gpuclust.io import streaming
from gpuclust.persistence import checks
from gpuclust.plot.canvas import NOISE_GREY, PALETTE
from gpuclust.plot.overview import Pictures
from gpuclust.table.methods import METHODS
from tests.plot.test_report import Page

# Three tight groups, in another order than that of their sizes, and twelve rows far above them.
TRUTH = np.repeat([-1, 2, 0, 1], [12, 48, 140, 100])
POINTS = np.array([[0, 0], [10, 0], [5, 6], [0, 0]])[TRUTH]
POINTS = POINTS + np.random.default_rng(0).uniform(-0.5, 0.5, POINTS.shape)
POINTS[:12] = [[-6 + 2 * i, 11 + 2 * (i % 2)] for i in range(12)]
FRAME = pd.DataFrame(POINTS, columns=["x", "y"]).assign(kind=np.array([*"abca"])[TRUTH])
CLUSTERED = TRUTH >= 0
FIT = ("cluster", "in.csv", "--label", "kind", "--method")
BOTH = pytest.mark.parametrize("method", ["islands", "predicting-islands"])


@pytest.fixture(autouse=True)
def toy(monkeypatch, tmp_path):
    """As if islands.py lay in the package, and three other files had one more entry each."""
    folder = str(Path(__file__).with_name("toy"))
    monkeypatch.setattr(package, "__path__", [*package.__path__, folder])
    islands = import_module("gpuclust.islands")
    monkeypatch.setitem(package._ESTIMATORS, "Islands", "islands")
    monkeypatch.setitem(checks._CHECKS, "Islands", islands.check_loaded)
    monkeypatch.setitem(METHODS, "islands", islands.as_method(predicts=False))
    monkeypatch.setitem(METHODS, "predicting-islands", islands.as_method(predicts=True))
    FRAME.to_csv(tmp_path / "in.csv", index=False)
    yield
    del sys.modules["gpuclust.islands"], package.islands


@BOTH
def test_from_the_command_line_to_a_model_that_predicts(gpuclust, method):
    shown = gpuclust(*FIT, method, "-o", "fit.csv", "--save", "model").stdout
    assert "288 rows in 3 clusters, and 12 rows of noise" in shown
    assert "Noise, labelled -1: 12 rows (4%)\n  median y 12 against" in shown
    assert "ARI 1.000, purity 1.000, on 288 rows that have a label and are not noise" in shown
    fit = pd.read_csv("fit.csv")
    assert_array_equal(fit.cluster, TRUTH)

    predict = "predict", "model", "in.csv", "-o", "again.csv"
    assert "Noise, labelled -1: 12 (4.0%)" in gpuclust(*predict).stdout
    summary = json.loads(gpuclust(*predict, "--json").stdout)
    assert (summary["rows"], summary["sizes"], summary["noise"]) == (300, [140, 100, 48], 12)
    again = pd.read_csv("again.csv")
    pd.testing.assert_frame_equal(again[fit.columns], fit)
    if method == "islands":
        assert_array_equal(again.distance, np.where(CLUSTERED, 0, np.nan))
    else:
        assert_array_equal(again.probability, CLUSTERED)


def test_noise_is_profiled_apart(gpuclust):
    summary = json.loads(gpuclust(*FIT, "islands", "--json").stdout)
    assert (summary["n_clusters"], summary["selection"]) == (3, None)
    assert [segment["rows"] for segment in summary["segments"]] == summary["sizes"]
    assert summary["segments"][0]["share"] == 140 / 300
    assert (summary["noise"]["cluster"], summary["noise"]["share"]) == (-1, 0.04)
    assert all(row["row"] < 12 for row in summary["noise"]["typical"])

    model = TableClustering(method="islands", label="kind").fit(FRAME)
    assert model.profile_.segments.rows.to_dict() == {0: 140, 1: 100, 2: 48, -1: 12}
    medians = model.profile_.figures.loc["median y", ["noise", "0", "1", "2"]]
    assert_allclose(medians, FRAME.y.groupby(TRUTH).median())
    assert "<th>noise</th>" in model._repr_mimebundle_()["text/html"]
    assert model.fit(FRAME[CLUSTERED]).summary_["noise"] is None
    assert "noise" not in str(model)


@BOTH
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_sample_labels_all_rows(gpuclust, monkeypatch, method, is_streamed):
    if is_streamed:
        monkeypatch.setattr(streaming, "_LARGE_BYTES", 0)
        monkeypatch.setattr(streaming, "_PREVIEW_ROWS", 200)
    result = gpuclust(*FIT, method, "--sample", 150, "-o", "out.csv", "--json")
    summary = json.loads(result.stdout)
    labels = pd.read_csv("out.csv").cluster
    assert summary["profiled_rows"] == (200 if is_streamed else 300)
    assert_array_equal(labels[CLUSTERED], TRUTH[CLUSTERED])
    assert summary["noise"]["rows"] == (labels == -1).sum() >= 8
    assert summary["sizes"] == np.bincount(labels[labels >= 0]).tolist()


def test_the_report_and_its_pictures(gpuclust):
    gpuclust(*FIT, "islands", "--report", "report.html", "--save", "model")
    page = Page(Path("report.html").read_text("utf-8"))
    assert len(page.pictures) == 4
    assert ("tr", {"id": "cluster--1"}) in page.tags

    pictures = Pictures(load("model"), FRAME)
    pictures.scatter(ax := Figure().subplots())
    counts = {to_rgb(line.get_color()): len(line.get_xdata()) for line in ax.lines}
    colours = [NOISE_GREY, *map(tuple, PALETTE[:3])]
    assert counts == dict(zip(colours, [12, 140, 100, 48], strict=True))
    pictures.heatmap(ax := Figure().subplots())
    assert ax.get_xticklabels()[3].get_text() == "noise\n(12)"
    pictures.dendrogram(ax := Figure().subplots())
    assert sorted(mark.get_text() for mark in ax.get_xticklabels()) == ["0", "1", "2"]
    pictures.silhouette(ax := Figure().subplots())
    scaled = (POINTS / POINTS.std(axis=0))[CLUSTERED]
    expected = metrics.silhouette_score(scaled, TRUTH[CLUSTERED])
    assert ax.lines[0].get_xdata()[0] == pytest.approx(expected)


def test_the_public_pictures_take_noise():
    ax = plot.silhouette([0.5, 0.7, -0.9], [0, 0, -1], ax=Figure().subplots())
    assert [mark.get_text() for mark in ax.get_yticklabels()] == ["0 (2 rows, mean 0.60)"]
    with pytest.raises(ValueError, match="every row is noise"):
        plot.silhouette([0.5], [-1])
    ax = plot.scatter(POINTS, np.full(300, -1), ax=Figure().subplots())
    assert ax.get_legend().get_texts()[0].get_text() == "noise (300 rows)"
    ax = plot.dendrogram([[0, 1, 1.0, 2], [2, 3, 5.0, 3]], [0, 0, -1], ax=Figure().subplots())
    assert_allclose(ax.collections[1].get_facecolors()[:, :3], [NOISE_GREY, *PALETTE[[0, 0]]])
    assert ax.get_legend() is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("islands -k 3", "-k does not go with islands, which finds the number of clusters itself"),
        ("islands -k 2-5", "-k does not go with islands"),
        ("islands --starts 2", "--starts does not go with --method islands"),
        ("islands --neighbors 200", "all 300 rows are noise. Try other values of --neighbors"),
        ("predicting-islands --neighbors 200 --sample 99", "all 300 rows are noise"),
    ],
)
def test_a_mistake_or_an_empty_result_gets_one_line(gpuclust, flags, message):
    result = gpuclust(*FIT, *flags.split(), "-o", "out.csv", status=2)
    assert message in result.stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("predicts", [False, True])
def test_sampled_clustering_and_model_files(gpuclust, predicts):
    toy = package.Islands(1, predicts=predicts)
    save(SampledClustering(toy, 150, random_state=0).fit(POINTS), "model")
    model = load("model")
    assert metrics.adjusted_rand_score(model.labels_, TRUTH) == 1
    assert_array_equal(model.predict(POINTS) == -1, ~CLUSTERED)
    FRAME[["x", "y"]].to_csv("new.csv", index=False)
    result = gpuclust("predict", "model", "new.csv", "-o", "out.csv", "--json")
    assert json.loads(result.stdout)["noise"] == 12

    model.estimator_.rows_ = model.estimator_.rows_[1:]
    save(model, "model")
    with pytest.raises(ValueError, match="rows_ must have the shape"):
        load("model")


def test_select_k_refuses_a_model_with_no_k():
    for model in package.Islands(), SampledClustering(package.Islands(), 50), cluster.DBSCAN():
        with pytest.raises(ValueError, match=r"(Islands|DBSCAN) takes no number of clusters"):
            select_k(model, POINTS, [2, 3])


def test_select_k_leaves_noise_out_of_its_scores():
    class Trimmed(KMeans):
        def fit(self, X, y=None):
            kept = X[:, 1] < 9
            labels = super().fit(X[kept]).predict(X)
            self.labels_ = np.where(kept, labels, -1)
            return self

    found = select_k(Trimmed(), POINTS, [2, 3, 4], ["silhouette", "stability"], n_resamples=2)
    expected = metrics.silhouette_score(POINTS[CLUSTERED], TRUTH[CLUSTERED])
    row = found.table.set_index("k").loc[found.best_k]
    assert (found.best_k, row["smallest"], row["degenerate"]) == (3, 48, False)
    assert (row["silhouette"], row["stability"]) == (pytest.approx(expected), 1)
