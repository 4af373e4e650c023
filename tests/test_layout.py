"""The package's layers, its packaging and the examples in its docstrings."""

import ast
import doctest
import importlib
import re
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import gpuclust

ROOT = Path(__file__).parents[1]
# A layer imports only from itself and from those after it.
LAYERS = """
    __main__ cli diagnostics plot table persistence selection
    sampling density embedding spectral mixture hierarchy medoids partition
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


# Outside these, nothing looks into a model that is not of its own package.
MAY_LOOK = ("estimator.py", "persistence")
# These serve any model, so they take none for their own.
UPPER = ("cli", "plot", "table", "selection", "sampling", "rows", "io", "data")
MODEL_NAME = re.compile(r"(^|_)(model|estimator|mixture|inner|winner|clone|core)s?_?$")
FITTED_NAME = re.compile(r"[a-z]\w*_|_[a-z]\w*")
MODEL_MEMBERS = {"predict", "predict_proba", "transform", "fit", "fit_predict", "bic", "score"}
MODEL_MEMBERS |= {"metric", "metric_params", "n_clusters", "n_components", "random_state"}
NAMED_TUPLES = {"_replace", "_asdict", "_make", "_fields"}


def last_name(node):
    """`model` of `model`, of `self.model` and of `model(X)`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def private_members(tree):
    """The methods and attributes that a module's classes give themselves."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            yield from (getattr(member, "name", "") for member in node.body)
            yield from (last_name(getattr(member, "target", None)) for member in node.body)
        elif isinstance(node, ast.Attribute) and last_name(node.value) == "self":
            yield node.attr


def guesses(tree, own_members, is_upper):
    """The lines that ask what a model has, use another package's private members, or untype one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg | ast.AnnAssign):
            name = node.arg if isinstance(node, ast.arg) else last_name(node.target)
            if name in ("model", "estimator") and last_name(node.annotation) == "Any":
                yield node.lineno
        elif isinstance(node, ast.Attribute) and last_name(node.value) not in ("self", "super"):
            is_private = re.fullmatch(r"_[a-z]\w*", node.attr) and node.attr not in NAMED_TUPLES
            if node.attr == "__dict__" or (is_private and node.attr not in own_members):
                yield node.lineno
        elif is_upper and isinstance(node, ast.Call) and node.args:
            subject = last_name(node.args[0])
            asked = str(getattr(node.args[1], "value", "")) if node.args[1:] else ""
            is_fitted = FITTED_NAME.fullmatch(asked) and asked not in NAMED_TUPLES
            of_a_model = MODEL_NAME.search(subject) or is_fitted
            looks = last_name(node.func) in ("hasattr", "getattr", "setattr", "vars", "dir")
            if looks and subject != "self" and (of_a_model or asked in MODEL_MEMBERS):
                yield node.lineno


def test_no_layer_guesses_what_a_model_is():
    packages = defaultdict(dict)
    for path in SOURCES:
        top, package = path.relative_to(ROOT).parts[:2]
        if top == "gpuclust" and package not in (*MAY_LOOK, "ops"):
            packages[package][path] = ast.parse(path.read_text("utf-8"))
    assert packages.keys() >= {*UPPER, "mixture"}
    found = []
    for package, trees in packages.items():
        members = {name for tree in trees.values() for name in private_members(tree)}
        for path, tree in trees.items():
            lines = guesses(tree, members, package in UPPER)
            found += [f"{path.relative_to(ROOT)}:{line}" for line in lines]
    assert found == []


@pytest.mark.parametrize(
    ("code", "is_a_guess"),
    [
        ("hasattr(model, name)", True),
        ("hasattr(thing, 'predict')", True),
        ("getattr(thing, 'labels_', None)", True),
        ("getattr(core(self.grid.estimator), 'gamma')", True),
        ("vars(fit.estimator_).pop('embedding_')", True),
        ("thing.__dict__.update(other)", True),
        ("thing._cut(2)", True),
        ("def fit(model: Any): ...", True),
        ("def fit(model: Model): ...", False),
        ("hasattr(X, 'shape')", False),
        ("hasattr(self, 'summary_')", False),
        ("model._assign(table)._replace(rows=None)", False),
    ],
)
def test_a_planted_guess_is_found(code, is_a_guess):
    assert bool(list(guesses(ast.parse(code), {"_assign"}, is_upper=True))) == is_a_guess


def test_class_names_are_unique():
    nodes = (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names["KMeans"] == 1
    assert [name for name, count in names.items() if count > 1] == []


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
