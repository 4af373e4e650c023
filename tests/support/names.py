"""Resolve the CuPy names and keywords in source code against the installed CuPy, with no GPU."""

import ast
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

UFUNC_KEYWORDS = {"casting", "dtype", "out"}

_NOT_CUPY, _MISSING = object(), object()


def unresolved_names(source: str) -> list[str]:
    """Each name under `cupy`, `cupyx`, `xp` or `….xp` that is missing or called wrongly."""
    problems = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and _resolve(node) is _MISSING:
            problems.append((node.lineno, f"{ast.unparse(node)} does not exist"))
        elif isinstance(node, ast.Call) and (mistake := _mistake_in(node)):
            problems.append((node.lineno, f"{ast.unparse(node.func)}: {mistake}"))
        elif isinstance(node, ast.Import | ast.ImportFrom) and _hides_cupy(node):
            problems.append((node.lineno, "write `import cupy`, or its names cannot be checked"))
    return [f"line {line}: {problem}" for line, problem in sorted(problems)]


def _resolve(node: ast.expr) -> Any:
    name = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)
    if name == "xp":
        return import_module("array_api_compat.cupy")
    if isinstance(node, ast.Name) and name in ("cupy", "cupyx"):
        return import_module(name)
    if isinstance(node, ast.Attribute):
        owner = _resolve(node.value)
        if owner is not _NOT_CUPY and owner is not _MISSING:
            return getattr(owner, name, _MISSING)
    return _NOT_CUPY


def _hides_cupy(node: ast.Import | ast.ImportFrom) -> bool:
    if isinstance(node, ast.ImportFrom):
        return (node.module or "").split(".")[0] in ("cupy", "cupyx")
    return any(alias.name.startswith("cupy") and alias.asname for alias in node.names)


def _mistake_in(call: ast.Call) -> str | None:
    function = _resolve(call.func)
    if function is _NOT_CUPY or function is _MISSING:
        return None
    keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
    positional = [argument for argument in call.args if not isinstance(argument, ast.Starred)]
    try:
        _bind(function, len(positional), keywords)
    except TypeError as error:
        return str(error)
    return None


def _bind(function: Callable, positional: int, keywords: list[str]) -> None:
    """Raise TypeError if the function would not take such arguments."""
    cupy = import_module("cupy")
    if isinstance(function, cupy.ufunc):
        if unknown := set(keywords) - UFUNC_KEYWORDS:
            raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
        return
    try:
        signature = inspect.signature(function)
    except ValueError:  # a compiled function that keeps no signature
        return
    bound = signature.bind_partial(*[None] * positional, **dict.fromkeys(keywords))
    # array-api-compat hands the keywords that it does not know to CuPy's function of that name.
    passed_on = list(bound.arguments.get("kwargs", ()))
    wrapped = getattr(cupy, function.__name__, function)
    if passed_on and wrapped is not function:
        _bind(wrapped, 0, passed_on)
