"""The package's layers, its packaging and the examples in its docstrings."""

import ast
import doctest
import importlib
import tomllib
from pathlib import Path

import pytest

import gpuclust

ROOT = Path(__file__).parents[1]
# A layer imports only from itself and from those after it.
LAYERS = """
    __main__ cli diagnostics plot table persistence selection
    sampling spectral mixture hierarchy medoids partition
    metrics io rows estimator distances data ops progress released kernels
""".split()  # noqa: SIM905
SOURCES = [*(ROOT / "gpuclust").rglob("*.py"), *(ROOT / "kernels").rglob("*.py")]
SOURCES = [path for path in SOURCES if ROOT / "gpuclust/kernels" not in path.parents]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_down():
    checked = 0
    for path in SOURCES:
        parts = path.relative_to(ROOT).with_suffix("").parts
        layer = parts[0] if parts[0] == "kernels" else parts[1]
        for module in imported_by(path) if layer != "__init__" else ():
            assert module[0] != "kernels", f"{path} imports kernels under a second name"
            if module[0] == "gpuclust" and module[1:] and module[1] in LAYERS:
                assert LAYERS.index(module[1]) >= LAYERS.index(layer), f"{path} imports {module}"
                assert module[1] != "kernels" or layer in ("ops", "kernels"), path
                checked += 1
    assert checked > 100


def test_the_package_list_matches_the_tree():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    assert set(listed) == {f"gpuclust.{f}" if f.startswith("kernels") else f for f in folders}


@pytest.mark.parametrize("package", ["", ".metrics", ".plot", ".sampling"])
def test_every_public_name_has_an_example_that_runs(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(f"gpuclust{package}")
    for name in module.__all__:
        item = getattr(module, name)
        (test,) = doctest.DocTestFinder(recurse=False).find(item)
        assert test.examples, f"{name} has no example"
        assert doctest.DocTestRunner().run(test).failed == 0


def test_unknown_names_raise():
    with pytest.raises(AttributeError, match="KMeens"):
        _ = gpuclust.KMeens
