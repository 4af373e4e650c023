import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuclust import __version__, diagnostics
from gpuclust.ops.gpu import GpuUnavailableError


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("command", [[], ["cluster"]])
def test_help_imports_nothing_heavy(command):
    result = python("-X", "importtime", "-m", "gpuclust", *command, "--help")
    assert result.returncode == 0
    assert "Usage" in result.stdout
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "typer" in imported
    assert not imported & {"duckdb", "matplotlib", "numba", "numpy", "pandas", "sklearn"}


def test_no_arguments_list_the_commands():
    assert "predict" in python("-m", "gpuclust").stdout


def test_arff_is_read_without_duckdb(tmp_path):
    path = tmp_path / "a.arff"
    path.write_text("@relation r\n@attribute x real\n@data\n1\n")
    code = "import sys, gpuclust; gpuclust.read_table(sys.argv[1]); print('duckdb' in sys.modules)"
    assert python("-c", code, path).stdout == "False\n"


def test_an_ascii_terminal_gets_escapes_not_an_error(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("größe\n1\n5\n", encoding="utf-8")
    result = python("-m", "gpuclust", "cluster", path, "-k", "2", PYTHONIOENCODING="ascii")
    assert "gr\\xf6\\xdfe" in result.stdout


def test_version(gpuclust):
    assert gpuclust("--version").stdout == f"gpuclust {__version__}\n"


def test_the_demo_sets_the_gentoos_apart_and_writes_only_when_asked(gpuclust):
    result = gpuclust("demo")
    assert "k = 2 stands out" in result.stdout
    assert "commonest species Gentoo (123 of 123)" in result.stdout
    for expected in ("344 rows", "Horst", "Palmer Station LTER", "gpuclust cluster FILE"):
        assert expected in result.stdout
    assert (result.stderr, list(Path().iterdir())) == ("", [])


def test_info_says_why_no_gpu_is_in_use(gpuclust, monkeypatch):
    def no_gpus():
        raise GpuUnavailableError("install .[cuda13]")

    monkeypatch.setattr(diagnostics, "gpus", no_gpus)
    shown = gpuclust("info").stdout
    for expected in ("numba", "CPU threads", "none in use: install .[cuda13]"):
        assert expected in shown
    assert gpuclust("info", "--check", status=2).stderr == "Error: install .[cuda13]\n"


@pytest.mark.parametrize(("ok", "status", "verdict"), [(True, 0, "ok"), (False, 1, "MISMATCH")])
def test_check_fails_on_a_mismatch(gpuclust, monkeypatch, ok, status, verdict):
    comparisons = [SimpleNamespace(name="ward", error=0.5, ok=ok)]
    monkeypatch.setattr(diagnostics, "gpus", lambda: ["Some GPU"])
    monkeypatch.setattr(diagnostics, "compare_with_cpu", lambda device: comparisons)
    shown = gpuclust("info", "--check", status=status).stdout
    assert "Some GPU" in shown
    assert re.search(rf"{verdict} +ward", shown)
