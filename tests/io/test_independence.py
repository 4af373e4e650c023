"""Files are read, streamed and written without any estimator."""

import subprocess
import sys

PROGRAM = """
import importlib, pkgutil, sys
from pathlib import Path
import gpuclust.io

for module in pkgutil.walk_packages(gpuclust.io.__path__, "gpuclust.io."):
    importlib.import_module(module.name)
from gpuclust.io import reading, source, streaming, writing

Path("in.csv").write_text("x,y\\n1,a\\n2,b\\n")
for suffix in writing.TABLE_SUFFIXES:
    writing.write_rows(Path("out" + suffix), reading.load_table(Path("in.csv")), {})
    assert reading.read_table("out" + suffix).x.tolist() == [1, 2]
with streaming.open_stream(Path("in.csv"), "utf-8", source.Hints(), None) as stream:
    stream.write(Path("streamed.csv"), lambda table: ({"line": table.lines}, None))
    assert len(stream.blocks([])) == 2
print(*(name for name, module in sys.modules.items() if "__file__" in vars(module)))
"""
BELOW_THE_ESTIMATORS = {"io", "rows", "data", "ops", "kernels", "progress", "released"}


def test_importing_and_using_io_loads_no_estimator(tmp_path):
    program = f"import sys; sys.path[:0] = {sys.path!r}\n{PROGRAM}"
    run = [sys.executable, "-c", program]
    loaded = subprocess.check_output(run, cwd=tmp_path, text=True).split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("gpuclust.")}
    assert "io" in packages
    assert packages <= BELOW_THE_ESTIMATORS
    assert "sklearn.base" not in loaded
    assert (tmp_path / "streamed.csv").read_text() == "x,y,line\n1,a,2\n2,b,3\n"
