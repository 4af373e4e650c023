"""Printing, with the user's text made harmless, and errors as messages."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import typer

from gpuclust.progress import is_watched, progress_bar


def say(text: object = "", *, stderr: bool = False, style: str | None = None) -> None:
    """Print one line. Nothing in it is markup, and control characters are spelled out."""
    from rich.console import Console  # which --help need not wait for

    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.print(printable, style=style, soft_wrap=True)


def conclude(
    summary: dict[str, Any],
    lines: Iterable[tuple[str | None, str]],
    paths: list[Path],
    as_json: bool,
) -> None:
    """Print a command's summary: as JSON, or as styled lines and the files that were written."""
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
        return
    for style, text in lines:
        say(text, style=style)
    for path in paths:
        say(f"Wrote {path}")


def working(title: str, shown: bool = True) -> AbstractContextManager[Any]:
    """On a terminal, a sign of life from a step of unknown length."""
    return progress_bar(title, None, shown and is_watched())


@contextmanager
def plain_messages() -> Iterator[None]:
    """Print each warning as a line, and end on a user's mistake with a line and status 2."""
    from gpuclust.ops.gpu import GpuUnavailableError

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = _show_warning
        try:
            yield
        except BrokenPipeError:
            raise  # as in `| head`; typer ends quietly
        except (ValueError, MemoryError, OSError, ImportError, GpuUnavailableError) as error:
            say(f"Error: {_describe(error)}", stderr=True, style="red")
            raise typer.Exit(2) from None


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not str(error):
        return "out of memory"
    return str(error).replace("\n", " ")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say("Warning: " + str(message).replace("\n", " "), stderr=True, style="yellow")
