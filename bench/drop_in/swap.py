"""A pytest plugin that changes the imports of a test file, as a user would change a program's."""

import builtins
import functools
import inspect
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import pytest
from scipy._lib import _array_api

from bench.drop_in.suites import Suite


class Outcome(NamedTuple):
    """Of a test that called our code."""

    family: str
    test: str  # with its parameters
    failure: str | None


class Swap:
    """Only the test files see our names. The libraries themselves go on using their own."""

    def __init__(self, suites: list[Suite]) -> None:
        self.suites = {str(suite.path): suite for suite in suites}
        self.outcomes: list[Outcome] = []
        self.unread: list[str] = []  # why a file could not be imported
        self._stand_ins: dict[int, Any] = {}  # by the id of theirs
        self._reached = False
        self._import = builtins.__import__

    @contextmanager
    def installed(self) -> Iterator[None]:
        shared = {id(item.theirs): item for suite in self.suites.values() for item in suite.shared}
        # SciPy's tests look each function up in a table of the array libraries that it takes.
        capabilities = getattr(_array_api, "xp_capabilities_table", {})
        with ExitStack() as stack:
            for key, (_, theirs, ours) in shared.items():
                if inspect.isclass(ours):
                    for name in ("__init__", "fit"):
                        watched = self._watched(getattr(ours, name))
                        stack.enter_context(patch.object(ours, name, watched))
                else:
                    ours = self._watched(ours)
                if theirs in capabilities:
                    stack.enter_context(patch.dict(capabilities, {ours: capabilities[theirs]}))
                self._stand_ins[key] = ours
            stack.enter_context(patch.object(builtins, "__import__", self._swapping_import))
            yield

    def _watched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A call counts even if its arguments are refused."""

        @functools.wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._reached = True
            return function(*arguments, **keywords)

        return watched

    def _swapping_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        module = self._import(name, globals, locals, fromlist, level)
        suite = self.suites.get((globals or {}).get("__file__", ""))
        if suite is None or not fromlist or not name.startswith(suite.library):
            return module
        return self._swapped(module, suite)

    def _swapped(self, module: ModuleType, suite: Suite) -> Any:
        """kmodes' tests import whole modules, so those are swapped too."""
        swapped = {id(item.theirs) for item in suite.shared}
        view = SimpleNamespace(**vars(module))
        for name, value in vars(module).items():
            if id(value) in swapped:
                setattr(view, name, self._stand_ins[id(value)])
            elif module.__name__ == "kmodes" and inspect.ismodule(value):
                setattr(view, name, self._swapped(value, suite))
        return view

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.unread.append(report.longreprtext)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [
            item
            for item in items
            if _name(item).split("::")[0].split("[")[0] in self._of(item).tests
        ]

    def pytest_runtest_logstart(self) -> None:
        self._reached = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Tests that they skip or expect to fail do not count."""
        report = yield
        is_verdict = report.when == "call" or (report.when == "setup" and report.failed)
        if is_verdict and self._reached and not report.skipped:
            failure = _failure(call) if report.failed else None
            self.outcomes.append(Outcome(self._of(item).family, _name(item), failure))
        return report

    def _of(self, item: pytest.Item) -> Suite:
        return self.suites[str(item.path)]


def _name(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def _failure(call: pytest.CallInfo) -> str:
    if call.excinfo is None:
        return "passed, though they expect it to fail"
    message = re.sub(r"\s+", " ", str(call.excinfo.value)).strip()
    return f"{call.excinfo.typename}: {message[:2000]}"
