"""The code in the README, in docs/ and in examples/ runs, and does what it says."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from unittest import mock

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.image import imread, imsave
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster import hierarchy
from typer.main import get_command

import gpuclust
from gpuclust.cli import app

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
TESTED_BY_NAME = {"README.md", "tables.md", "files.md", "pictures.md", "model-files.md"}
NOTEBOOK = json.loads((ROOT / "examples" / "tour.ipynb").read_text("utf-8"))
CELLS = ["".join(cell["source"]) for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]
_BLOCK = re.compile(r"^(<!-- needs a GPU -->\n)?```python\n(.*?)^```", re.M | re.S)


def blocks_of(page, on_gpu=False):
    found = _BLOCK.findall(page.read_text("utf-8"))
    return [code for marked, code in found if bool(marked) == on_gpu]


def run_code(blocks):
    """In order, and in one namespace, as a reader would."""
    namespace = {"__name__": __name__}
    for code in blocks:
        exec(code, namespace)
    return namespace


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The reader's folder, which starts empty."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield tmp_path
    pyplot.close("all")


@pytest.fixture
def run(monkeypatch, capsys):
    def output(name, *arguments):
        script = ROOT / "examples" / f"{name}.py"
        monkeypatch.setattr(sys, "argv", [str(part) for part in (script, *arguments)])
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out

    return output


@pytest.mark.parametrize(
    "blocks",
    [
        pytest.param(blocks, id=page.name, marks=[pytest.mark.gpu] if on_gpu else [])
        for page in PAGES
        for on_gpu in (False, True)
        if (blocks := blocks_of(page, on_gpu)) and (on_gpu or page.name not in TESTED_BY_NAME)
    ],
)
def test_a_pages_code_runs(blocks, request):
    """Each CSV file that the page names is the demo's table."""
    if request.node.get_closest_marker("gpu"):
        request.getfixturevalue("cuda")
    for name in re.findall(r'"([\w-]+\.csv)"', "".join(blocks)):
        shutil.copyfile(files("gpuclust.cli") / "penguins.csv", name)
    assert run_code(blocks).keys() - {"__name__", "__builtins__"}


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_api_page_is_current():
    script = runpy.run_path(str(DOCS / "make_api.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/make_api.py"


def test_the_readme_runs_as_it_stands_in_an_empty_folder(capsys):
    made = run_code(blocks_of(ROOT / "README.md"))
    assert made["centres"].shape == (7, 16)
    assert "flipper_length_mm" in capsys.readouterr().out


def test_the_page_on_tables_and_the_listed_keys_of_its_summary():
    made = run_code(blocks_of(DOCS / "tables.md"))
    assert (made["frame"].cluster == made["loyal"]).all()
    roles = made["model"].columns_.role.tolist()
    assert roles == ["left out", "numeric", "categorical", "described"]

    listed = set(re.findall(r"`(\w+)`", (DOCS / "command-line.md").read_text("utf-8")))
    summary = made["model"].summary_
    segment = summary["segments"][0]
    assert {*summary, *summary["selection"], *segment, *segment["traits"][0]} <= listed


def test_the_page_on_files():
    assert run_code(blocks_of(DOCS / "files.md"))["frame"].iloc[0].tolist() == ["01234", 44992.81]


def test_the_page_on_pictures(folder):
    run_code(blocks_of(DOCS / "pictures.md"))
    assert (folder / "clusters.png").read_bytes().startswith(b"\x89PNG")
    assert "Blobs: 600 rows in 3 clusters" in (folder / "report.html").read_text("utf-8")


def test_the_page_on_model_files():
    assert sorted(run_code(blocks_of(DOCS / "model-files.md"))["centres"].ravel()) == [0.5, 8.5]


def test_the_page_on_the_command_line_lists_every_flag_and_no_other():
    text = (DOCS / "command-line.md").read_text("utf-8")
    listed = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))
    root = get_command(app)
    commands = [root, *root.commands.values()]
    flags = {param.opts[0] for command in commands for param in command.params}
    assert listed - {"-m"} == {flag for flag in flags if flag.startswith("-")}


def test_the_opening_examples_of_mixtures():
    *of_gaussians, of_a_table, _ = blocks_of(DOCS / "mixtures.md")
    names = run_code(of_gaussians)
    assert names["model"].converged_
    assert (names["bayesian"].weights_ > 0.01).sum() == 2
    assert run_code([of_a_table])["model"].families_["visits"] == "poisson"


def test_the_manuals_new_family_works_on_every_back_end(backend):
    rng = np.random.default_rng(0)
    X = np.r_[rng.geometric(1 / 2, (150, 2)), rng.geometric(1 / 41, (150, 2))] - 1.0
    kind = run_code(blocks_of(DOCS / "mixtures.md")[-1:])["GeometricMixture"]
    model = kind(2, tol=1e-4, random_state=0, device=backend.device).fit(backend.asarray(X))
    weights, means = backend.to_numpy(model.weights_), backend.to_numpy(model.means_)
    assert_allclose(np.sort(means, axis=0), [[1, 1], [40, 40]], rtol=0.25)
    expected = stats.geom.pmf(X[:, None] + 1, 1 / (1 + means)).prod(axis=2) @ weights
    assert_allclose(backend.to_numpy(model.score_samples(backend.asarray(X))), np.log(expected))
    assert_allclose(model.sample(20_000)[0].mean(axis=0), weights @ means, rtol=0.05)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("a/checkout", "a/checkout[cuda13]"),
        ("git+file:///a", "gpuclust[cuda13] @ git+file://localhost/a"),
    ],
)
def test_the_notebook_installs_only_what_the_reader_names(monkeypatch, source, target):
    pip = mock.Mock(side_effect=lambda *command, **options: sys.modules.update(gpuclust=gpuclust))
    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.setitem(sys.modules, "gpuclust", None)
    with pytest.raises(RuntimeError, match="Set SOURCE"):
        run_code(CELLS[:1])
    filled = CELLS[0].replace('SOURCE = ""', f"SOURCE = {source!r}")
    run_code(2 * [filled.replace('EXTRA = ""', 'EXTRA = "cuda13"')])
    assert [call.args[0][-1] for call in pip.call_args_list] == [target]


def test_every_script_has_a_test_of_its_name():
    scripts = [path.stem for path in (ROOT / "examples").glob("*.py")]
    assert scripts
    assert [name for name in scripts if f"test_{name}" not in globals()] == []


def test_colour_segmentation(run, folder):
    colours = np.random.default_rng(0).integers(256, size=(11, 3), dtype=np.uint8)
    imsave(folder / "stripes.png", np.tile(colours, (20, 3, 1)))
    expected = {f"#{red:02x}{green:02x}{blue:02x}   9.1%" for red, green, blue in colours}
    assert set(run("colour_segmentation", "stripes.png").splitlines()[:-1]) == expected
    assert len(run("colour_segmentation").splitlines()) == 12
    assert imread(folder / "segments.png").std() > 0.1


def test_geyser_dendrograms(run, data_dir, folder):
    path = data_dir / "classic" / "faithful.csv"
    table, lines = pd.read_csv(path), run("geyser_dendrograms", path).splitlines()
    for method, line in zip(["single", "ward"], lines[:2], strict=True):
        labels = hierarchy.fcluster(hierarchy.linkage(table / table.std(), method), 2, "maxclust")
        first = np.sum(labels == labels[0])
        assert line.startswith(f"{method}: clusters of {first} and {272 - first} eruptions")
    assert imread(folder / "geyser.png").std() > 0.05


def test_misspelt_names(run):
    lines = run("misspelt_names").splitlines()
    cities = {line.split(":")[0] for line in lines[:-2]}
    assert cities == {"Albuquerque", "Cincinnati", "Edinburgh", "Ljubljana", "Reykjavik"}
    assert all(name[0] == line[0] for line in lines[:-2] for name in line.split()[1:])
    assert lines[-2:] == ["Edinboro -> Edinburgh", "Sinsinnati -> Cincinnati"]


def test_web_sessions(run, data_dir):
    text = run("web_sessions", data_dir / "classic" / "msnbc_50k.csv.gz", "-k", "4")
    single, mixture = map(float, re.findall(r"chains?: (\S+)", text))
    assert mixture > single + 0.2
    assert len(re.findall(r"cluster \d: \d+% of sessions\n +\d+  [a-z]", text)) == 4


def test_news_topics(run, data_dir):
    text = run("news_topics", data_dir / "classic" / "reuters_r8.csv.gz")
    assert float(re.search(r"topics: (\S+)", text)[1]) > 0.45
    assert re.search(r"% earn\n.* net ", text)
    assert re.search(r"% acq\n.* merger ", text)
