"""The tour runs in a real Jupyter kernel, where libraries behave as they do nowhere else."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
WITHOUT_WIDGETS = "import sys; sys.modules['ipywidgets'] = None"
CHECKS = """
assert sys.prefix == {prefix!r}
assert found.best_k == 4
assert len(set(zip(sides, spectral.labels_, strict=True))) == 2
assert model.cluster_centers_.shape == (3, 6)
assert "CPU threads" in check.stdout
"""


def test_the_tour_runs_in_a_kernel_without_widgets(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(WITHOUT_WIDGETS))
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS.format(prefix=sys.prefix)))
    client = NotebookClient(notebook, kernel_name="python3", startup_timeout=600)
    client.execute(cwd=str(tmp_path))
    shown = [
        kind
        for cell in notebook.cells
        for o in cell.get("outputs", ())
        for kind in o.get("data", ())
    ]
    assert {"image/png", "text/html"} <= set(shown)
