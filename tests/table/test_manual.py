"""The code in the manual's pages on tables, and the flags that they list."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from gpuclust.cli import app

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Run a page's blocks in turn, in an empty folder, and give the names that they set."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        namespace = {}
        for code in re.findall(r"```python\n(.*?)```", (DOCS / name).read_text("utf-8"), re.S):
            exec(code, namespace)
        return namespace

    return run


def test_tables(run_page):
    names = run_page("tables.md")
    assert (names["frame"].cluster == names["loyal"]).all()
    assert names["model"].columns_.role.tolist() == [
        *("left out", "numeric", "categorical", "described")
    ]


def test_files(run_page):
    assert run_page("files.md")["frame"].iloc[0].tolist() == ["01234", 44992.81]


def test_pictures(run_page):
    run_page("pictures.md")
    assert Path("clusters.png").read_bytes().startswith(b"\x89PNG")
    assert "Blobs: 600 rows in 3 clusters" in Path("report.html").read_text("utf-8")


def test_model_files(run_page):
    assert sorted(run_page("model-files.md")["centres"].ravel()) == [0.5, 8.5]


def test_the_page_lists_every_flag_and_no_other():
    listed = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", (DOCS / "command-line.md").read_text()))
    root = get_command(app)
    commands = [root, *root.commands.values()]
    flags = {param.opts[0] for command in commands for param in command.params}
    assert listed - {"-m"} == {flag for flag in flags if flag.startswith("-")}


def test_the_page_lists_every_key_of_the_summary(run_page):
    listed = set(re.findall(r"`(\w+)`", (DOCS / "command-line.md").read_text()))
    summary = run_page("tables.md")["model"].summary_
    segment = summary["segments"][0]
    assert {*summary, *summary["selection"], *segment, *segment["traits"][0]} <= listed
