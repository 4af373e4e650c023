"""Which names we share with other libraries, and which of their tests mention them."""

import ast
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import gpuclust

# Each public module of theirs, and the folders of its tests, beside or below its own file.
_HOMES = {
    "sklearn.cluster": ("tests",),
    "sklearn.mixture": ("tests",),
    "sklearn.metrics": ("tests", "cluster/tests"),
    "scipy.cluster.hierarchy": ("tests",),
}
_KMODES = ("kmodes.kmodes", "kmodes.kprototypes")
# Pictures take a fitted model and give axes, so `plot.dendrogram` is not meant to be SciPy's.
_NOT_SWAPPED = ("plot", "kernels")


class Shared(NamedTuple):
    name: str
    theirs: Any
    ours: Any


class Suite(NamedTuple):
    """A file of their tests."""

    path: Path
    library: str
    shared: list[Shared]
    tests: set[str]  # its functions and classes that can lead to a shared name

    @property
    def family(self) -> str:
        return f"{self.library}.{self.path.stem.removeprefix('test_')}"


def exports() -> dict[str, Any]:
    packages = [found.name for found in pkgutil.iter_modules(gpuclust.__path__) if found.ispkg]
    modules = [import_module(f"gpuclust.{name}") for name in packages if name not in _NOT_SWAPPED]
    return {
        name: getattr(module, name)
        for module in (*modules, gpuclust)
        for name in getattr(module, "__all__", ())
    }


def suites(kmodes_tests: Path | None) -> Iterator[Suite]:
    """A name is swapped only in the tests of its own package. Elsewhere it is their oracle."""
    ours = exports()
    for home, folders in _HOMES.items():
        root = Path(str(import_module(home).__file__)).parent
        for folder in folders:
            yield from _suites_in(root / folder, home.partition(".")[0], _shared(home, ours))
    if kmodes_tests:
        shared = [item for home in _KMODES for item in _shared(home, ours)]
        yield from _suites_in(kmodes_tests, "kmodes", shared)


def _shared(home: str, ours: dict[str, Any]) -> list[Shared]:
    theirs = vars(import_module(home))
    return [Shared(name, theirs[name], ours[name]) for name in ours if name in theirs]


def _suites_in(folder: Path, library: str, shared: list[Shared]) -> Iterator[Suite]:
    for path in sorted(folder.resolve().glob("test_*.py")):
        mentions = leading_to({item.name for item in shared}, path.read_text("utf-8"))
        if tests := {name for name in mentions if name.lower().startswith("test")}:
            yield Suite(path, library, shared, tests)


def leading_to(names: set[str], source: str) -> set[str]:
    """With all that a module defines from them, such as helpers, fixtures, lists and tests."""
    statements = [(_defined(node), _used(node)) for node in ast.parse(source).body]
    found = set(names)
    while more := {name for own, used in statements if used & found for name in own} - found:
        found |= more
    return found


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _used(statement: ast.stmt) -> set[str]:
    """Variables, attributes and arguments, as pytest finds fixtures by the last."""
    fields = ("id", "attr", "arg")
    return {getattr(node, field, "") for node in ast.walk(statement) for field in fields} - {""}
