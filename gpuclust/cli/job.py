"""The steps that `cluster` and `demo` share, from a file to the outputs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from gpuclust.cli.terminal import say, say_lines
from gpuclust.table.options import MIXTURES, Options

if TYPE_CHECKING:
    from gpuclust.table.source import Table

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


class Input(NamedTuple):
    """A file, and how to read it."""

    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None
    header: int | None = None
    decimal: str | None = None
    skip_lines: list[int] | None = None

    @property
    def name(self) -> str:
        return "standard input" if str(self.path) == "-" else self.path.name

    def read(self) -> "Table":
        from gpuclust.table.reading import load_table

        return load_table(
            self.path,
            encoding=self.encoding,
            sheet=self.sheet,
            header=self.header,
            decimal=self.decimal,
            skip_lines=self.skip_lines or (),
        )

    def check_output(self, path: Path | None, flag: str, suffixes: Sequence[str]) -> None:
        from gpuclust.table.writing import check_output

        if path:
            check_output(path, flag, suffixes, self.path.expanduser())


class Outputs(NamedTuple):
    rows: Path | None
    plot: Path | None
    as_json: bool = False


def run(source: Input, arguments: dict[str, Any], outputs: Outputs) -> None:
    """Check the options and the output paths, read, cluster, write and report."""
    options = Options(**arguments, flags=True)

    from gpuclust.table import writing

    source.check_output(outputs.rows, "-o", writing.TABLE_SUFFIXES)
    source.check_output(outputs.plot, "--plot", _PICTURE_SUFFIXES)
    table = source.read()
    added = ["cluster", *["probability"] * (options.method in MIXTURES)]
    if outputs.rows:
        writing.check_room(outputs.rows, table, added)

    from gpuclust.table.clustering import TableClustering
    from gpuclust.table.display import summary_lines

    model = TableClustering(**arguments).fit(table)
    if outputs.rows:
        columns: Any = (model.labels_, model.probabilities_)
        writing.write_rows(outputs.rows, table, dict(zip(added, columns, strict=False)))
    if outputs.plot:
        from gpuclust.plot.overview import overview

        with writing.replacing(outputs.plot) as scratch:
            overview(model, table, source.name).savefig(scratch)

    if outputs.as_json:
        typer.echo(json.dumps(model.summary_, indent=2))
        return
    say_lines(summary_lines(model.summary_, source.name))
    for path in filter(None, (outputs.rows, outputs.plot)):
        say(f"Wrote {path}")
