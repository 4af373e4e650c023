"""The public signatures and command-line flags, as plain data. To record those of a release:

PYTHONPATH=RELEASE_CHECKOUT python tests/interface/snapshot.py
"""

import inspect
import json
from importlib import import_module
from pathlib import Path
from types import NoneType
from typing import get_args, get_origin, get_type_hints

import typer

import gpuclust
from gpuclust.cli import app

RELEASES = Path(__file__).parent / "releases"
PACKAGES = ("gpuclust", "gpuclust.metrics", "gpuclust.sampling", "gpuclust.plot")
INHERITED = ("fit_predict", "fit_transform", "get_feature_names_out", "get_params", "set_params")


def public_callables():
    """Each public function and class, and the methods that gpuclust defines, by full name."""
    for prefix in PACKAGES:
        package = import_module(prefix)
        for name in package.__all__:
            item = getattr(package, name)
            yield f"{prefix}.{name}", item
            for method, function in inspect.getmembers(item, inspect.isfunction):
                ours = function.__module__.startswith("gpuclust") and method[0] != "_"
                if ours or method in INHERITED:
                    yield f"{prefix}.{name}.{method}", function


def parameters(function):
    """Name -> kind and default, in order."""
    return {
        name: {"kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": repr(each.default)})
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    }


def value_type(hint):
    """Such as "int" for `int | None`, and "list of str" for an option that may be repeated."""
    if inner := [each for each in get_args(hint) if each is not NoneType]:
        return "list of " * (get_origin(hint) is list) + value_type(inner[0])
    return hint.__name__


def flags(command):
    """The same for a command: each spelling of an option, and the arguments by their place."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    hints = get_type_hints(inspect.unwrap(command.callback))
    found = {}
    for each in command.params:
        described = {"kind": value_type(hints[each.name])}
        if not each.required:
            described["default"] = repr(each.default)
        if each in arguments:
            found[f"argument {arguments.index(each) + 1}"] = described | {"sets": each.name}
        else:
            found |= dict.fromkeys(each.opts + each.secondary_opts, described | {"sets": each.name})
    return found


def snapshot():
    root = typer.main.get_command(app)
    commands = {f"gpuclust {name}": flags(command) for name, command in root.commands.items()}
    calls = {name: parameters(function) for name, function in public_callables()}
    return calls | {"gpuclust": flags(root)} | commands


def main():
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in snapshot().items()]
    RELEASES.mkdir(exist_ok=True)
    with open(RELEASES / f"{gpuclust.__version__}.json", "x") as file:  # never replaced
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
