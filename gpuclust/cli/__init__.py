"""The `gpuclust` command. Heavy modules load inside the commands, so that --help is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gpuclust import __version__
from gpuclust.cli import cluster, demo, info, predict, sample

__all__ = ["main"]


class _Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        """A list of five commands needs no panels, whose library takes most of the wait."""
        self.rich_markup_mode = None
        super().format_help(ctx, formatter)


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        """With click 8.3 and later, typer 0.16 passes None for what is required but missing."""
        for param in ctx.command.params:
            if param.required and ctx.params[param.name] is None:
                ctx.fail(f"Missing {param.param_type_name} {param.get_error_hint(ctx)}.")
        return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    help="Exact clustering on the CPU or a GPU. Try: gpuclust demo",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=_Command)(cluster.cluster)
app.command(cls=_Command)(predict.predict)
app.command(cls=_Command)(sample.sample)
app.command()(demo.demo)
app.command()(info.info)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"gpuclust {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _global_options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a column name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    # The libraries bring half a million objects, which each collection would visit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    app(prog_name="gpuclust")
