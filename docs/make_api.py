"""Write api.md from the docstrings of the public names: python docs/make_api.py"""

import inspect
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
PACKAGES = ("gpuclust", "gpuclust.metrics", "gpuclust.sampling", "gpuclust.plot")
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.M)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises", "Warns")


def page() -> str:
    parts = ["# API", "Generated from the docstrings by `python docs/make_api.py`."]
    parts.append("These are the public names. All others are internal, and may change.")
    packages = {name: import_module(name) for name in PACKAGES}
    for prefix, package in packages.items():
        links = (f"[{name}](#{name.lower()})" for name in package.__all__)
        parts.append(f"`{prefix}`: {', '.join(links)}")
    for prefix, package in packages.items():
        parts.append(f"## {prefix}")
        for name in package.__all__:
            parts += entry(name, getattr(package, name))
    return "\n\n".join(parts) + "\n"


def entry(name: str, item: Any) -> Iterator[str]:
    yield f"### {name}"
    yield f"`{name}{signature(item)}`"
    summary, *sections = _HEADING.split(inspect.getdoc(item) or "")
    yield summary.strip()
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{heading}**"
        if heading == "Examples":
            yield f"```\n{body.strip()}\n```"
        else:
            yield bullets(body) if heading in _LISTS else body.strip()
    if inspect.isclass(item):
        yield "**Methods**"
        yield "\n".join(methods(item))


def signature(function: Callable[..., Any]) -> str:
    """Without `self` and the annotations, which the docstring puts in words."""
    empty, given = inspect.Parameter.empty, inspect.signature(function).parameters.values()
    kept = [each.replace(annotation=empty) for each in given if each.name != "self"]
    return str(inspect.Signature(kept))


def bullets(body: str) -> str:
    """Each line at the margin names something, and the indented lines describe it."""
    items = []
    for indented, lines in groupby(filter(None, body.splitlines()), lambda line: line[0] == " "):
        if indented:
            items[-1] += ". " + " ".join(map(str.strip, lines))
        else:
            for names, _, kind in (line.partition(" : ") for line in lines):
                items.append(f"- `{names}`" + (f": {kind}" if kind else ""))
    return "\n".join(items)


def methods(kind: type) -> Iterator[str]:
    """Those that gpuclust defines, and not the ones that every scikit-learn estimator has."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("gpuclust")]
    for name in sorted({name for base in own for name in vars(base) if name[0] != "_"}):
        method = getattr(kind, name)
        if inspect.isfunction(method) and method.__module__.startswith("gpuclust"):
            summary = " ".join((inspect.getdoc(method) or "").split("\n\n")[0].split())
            yield f"- `{name}{signature(method)}`: {summary}"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
