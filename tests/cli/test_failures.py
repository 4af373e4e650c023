"""Whatever stops a command, it leaves no file behind, and says which one it could not write."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuclust.io import atomic

resource = pytest.importorskip("resource")

# The command line, which signals itself as it is about to put an output in place.
SIGNALLED = """
import os, pathlib, signal, sys
from gpuclust.cli import main
from gpuclust.io import streaming

number = int(sys.argv.pop(1))
signal.signal(number, signal.SIG_DFL)  # even if the tests run under nohup
streaming._LARGE_BYTES = 0
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), number)
main()
"""
WRITER = """
import os, pathlib, signal, sys
from gpuclust.io.atomic import replacing

signal.signal(signal.SIGHUP, signal.SIG_IGN)
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    os.kill(os.getpid(), signal.SIGHUP)
    scratch.write_text("whole")
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
"""


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "in.csv"
    pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2))).add_prefix("x").to_csv(path)
    return path


@pytest.mark.parametrize(("name", "flag"), [("SIGTERM", "-o"), ("SIGHUP", "--save")])
def test_a_signal_leaves_neither_output_nor_a_copy_of_the_input(tmp_path, table, name, flag):
    (temporary := tmp_path / "tmp").mkdir()
    (output := tmp_path / "out.csv").write_text("old")
    number = getattr(signal, name)
    command = [f"{number:d}", "cluster", table, "-k", "2", flag, output]
    environment = os.environ | {"TMPDIR": str(temporary)}
    ended = subprocess.run([sys.executable, "-c", SIGNALLED, *command], env=environment)
    assert ended.returncode == -number
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in.csv", "out.csv", "tmp"]
    assert output.read_text() == "old"


def test_an_ignored_hangup_stays_ignored(tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path / "out"], check=True)
    assert (tmp_path / "out").read_text() == "whole"


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        *(("-o", f"out.{suffix}") for suffix in ("csv", "parquet", "xlsx")),
        ("--save", "model"),
        ("--plot", "out.png"),
        ("--report", "out.html"),
    ],
)
def test_a_write_that_fails_names_the_path_and_the_cause(gpuclust, table, monkeypatch, flag, name):
    original = atomic.scratch_folder

    @contextmanager
    def nearly_full(parent):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with original(parent) as folder:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            try:
                yield folder
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(atomic, "scratch_folder", nearly_full)
    result = gpuclust("cluster", table, "-k", 2, flag, name, status=2)
    assert result.stderr == f"Error: {name}: File too large\n"
    assert list(Path().iterdir()) == [Path("in.csv")]


@pytest.mark.parametrize(
    ("command", "missing"), [("cluster", "FILE"), ("sample a.csv", "-n"), ("predict m a.csv", "-o")]
)
def test_a_missing_argument_is_named(gpuclust, command, missing):
    message = gpuclust(*command.split(), status=2).stderr
    assert "Missing" in message
    assert missing in message
