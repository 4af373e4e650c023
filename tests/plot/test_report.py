import base64
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gpuclust.plot import report
from gpuclust.plot.overview import Pictures
from gpuclust.table.clustering import TableClustering
from tests.table.customers import customers

MARKUP = "<script>document.title = 'run'</script>"
FRAME = customers()[0].rename(columns={"tenure": MARKUP}).replace("yearly", "</td><b>$\\x$")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.pictures = [attributes["src"] for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    model = TableClustering([2, 3, 4], linkage="ward", describe="churn").fit(FRAME)
    report(model, FRAME, path, title="<i>a.csv")
    return path


def test_the_page_holds_all_pictures_and_decisions_and_loads_nothing(path):
    page = Page(path.read_text("utf-8"))
    assert len(page.pictures) == 5
    for source in page.pictures:
        assert base64.b64decode(source.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
    assert not {"script", "link", "a", "b", "i"} & {tag for tag, _ in page.tags}
    for expected in (MARKUP, "</td><b>", "<i>a.csv", "identifiers or names", "runner-up"):
        assert expected in page.text


def test_a_browser_shows_the_users_text_as_text(path, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", path.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=60).stdout)
    assert MARKUP in page.text
    assert len(page.pictures) == 5


@pytest.mark.parametrize(("k", "count"), [(1, 1), (2, 3), (3, 3)])
def test_only_pictures_with_a_meaning_are_drawn(tmp_path, k, count):
    X = [[0.5], [1.5], [9.5]]
    report(TableClustering(k).fit(X), X, tmp_path / "r.html")
    assert len(Page((tmp_path / "r.html").read_text("utf-8")).pictures) == count


def test_two_columns_are_drawn_in_their_own_units():
    frame = pd.DataFrame({"age": [20, 25, 61, 70], "pay": [1e4, 2e4, 8e4, 9e4]})
    Pictures(TableClustering(2).fit(frame), frame).scatter(ax := Figure().subplots())
    drawn = np.concatenate([line.get_xydata() for line in ax.lines])
    np.testing.assert_allclose(drawn[drawn[:, 0].argsort()], frame)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "pay")


def test_a_mixtures_ellipses_are_in_those_units_too():
    frame = FRAME[[MARKUP, "spend"]].dropna()
    model = TableClustering(3, method="gmm").fit(frame)
    Pictures(model, frame).scatter(ax := Figure().subplots())
    centres = sorted(tuple(ellipse.center) for ellipse in ax.patches)
    np.testing.assert_allclose(centres, [[10, 3000], [40, 9000], [70, 1000]], rtol=0.1)


def test_a_sample_is_stated_and_keeps_every_cluster(monkeypatch):
    monkeypatch.setattr("gpuclust.plot.overview._SCORED_ROWS", 20)
    X = np.append(np.linspace(0, 1, 299), 50)[:, None]
    with pytest.warns(UserWarning, match="skew"):
        model = TableClustering(2, scale="standard").fit(X)
    Pictures(model, X).silhouette(ax := Figure().subplots())
    assert ax.get_title("left") == "20 random rows of 300"
    assert len(ax.get_yticklabels()) == 2
    with pytest.raises(ValueError, match="fitted on 300"):
        Pictures(model, X[:5])


def test_a_tree_of_means_shows_no_cut():
    Pictures(TableClustering(3).fit(FRAME), FRAME).dendrogram(ax := Figure().subplots())
    assert sorted(mark.get_text() for mark in ax.get_xticklabels()) == ["0", "1", "2"]
    assert (list(ax.lines), ax.get_legend()) == ([], None)


def test_the_heat_map_of_a_streamed_table_states_its_sample():
    model = TableClustering(3).fit(FRAME)
    model.summary_["rows"] = 5000
    Pictures(model, FRAME).heatmap(ax := Figure().subplots())
    assert ax.get_title("left") == "300 random rows of 5,000"
