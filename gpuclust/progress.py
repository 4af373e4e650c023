"""What long work shows: a progress bar, and a notice that kernels are being compiled."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, TypeAlias

Advance: TypeAlias = Callable[[int], None]

_NOTEBOOK_INTERVAL = 0.5  # seconds before the bar appears, and between its updates
_COMPILING = "Compiling kernels for this machine. They are cached, so later runs start sooner."


def is_watched() -> bool:
    """Whether a person is likely to see progress: on a terminal, or in a notebook."""
    return _in_notebook() or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress_bar(title: str, total: int | None, shown: bool) -> Iterator[Advance]:
    """A function that reports finished steps: on standard error, or in a notebook's cell.

    With no total, a terminal shows only that the work goes on.
    """
    if not shown:
        yield lambda steps: None
        return
    with (_notebook_bar if _in_notebook() else _terminal_bar)(title, total) as advance:
        yield advance


@contextmanager
def compile_notice(shown: bool) -> Iterator[None]:
    """Say so, once, if Numba has to compile."""
    from numba.core import event

    class Notice(event.Listener):
        pending = shown

        def on_start(self, _: Any) -> None:
            if self.pending:
                self.pending = False
                print(_COMPILING, file=sys.stderr)

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and "IPython" in sys.modules


@contextmanager
def _terminal_bar(title: str, total: int | None) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _notebook_bar(title: str, total: int | None) -> Iterator[Advance]:
    """Plain HTML, because rich's bar needs ipywidgets there."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    done = 0
    due = time.monotonic() + _NOTEBOOK_INTERVAL
    drawn = False

    def advance(steps: int) -> None:
        nonlocal done, due, drawn
        done += steps
        if time.monotonic() >= due:
            bar = f'{escape(title)} <progress value="{done}" max="{total}"></progress>'
            (handle.update if drawn else handle.display)({"text/html": bar}, raw=True)
            due = time.monotonic() + _NOTEBOOK_INTERVAL
            drawn = True

    try:
        yield advance
    finally:
        if drawn:
            handle.update({"text/html": ""}, raw=True)
