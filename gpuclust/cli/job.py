"""The steps that `cluster` and `demo` share, from a file to the outputs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from gpuclust.cli.terminal import say, say_lines, working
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

        with working("Reading", shown=str(self.path) != "-"):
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
    report: Path | None
    model: Path | None
    as_json: bool = False

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.rows, self.plot, self.report, self.model) if path]

    def check(self, source: Input) -> None:
        from gpuclust.table.writing import TABLE_SUFFIXES

        source.check_output(self.rows, "-o", TABLE_SUFFIXES)
        source.check_output(self.plot, "--plot", _PICTURE_SUFFIXES)
        source.check_output(self.report, "--report", (".html", ".htm"))
        source.check_output(self.model, "--save", ())
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise ValueError("two outputs are the same file; give each a name of its own")


def run(source: Input, arguments: dict[str, Any], outputs: Outputs) -> None:
    """Check the options and the output paths, read, cluster, write and report."""
    options = Options(**arguments, flags=True)

    from gpuclust.table import writing

    outputs.check(source)
    table = source.read()
    added = writing.added_names(table, ["cluster", *["probability"] * (options.method in MIXTURES)])
    if outputs.rows:
        writing.check_room(outputs.rows, table, added)

    from gpuclust.table.clustering import TableClustering
    from gpuclust.table.display import summary_lines

    model = TableClustering(**arguments).fit(table)
    with working("Writing", shown=bool(outputs.paths)):
        if outputs.rows:
            columns: Any = (model.labels_, model.probabilities_)
            writing.write_rows(outputs.rows, table, dict(zip(added, columns, strict=False)))
        _keep_and_draw(model, table, source.name, outputs)

    if outputs.as_json:
        typer.echo(json.dumps(model.summary_, indent=2))
        return
    say_lines(summary_lines(model.summary_, source.name))
    for path in outputs.paths:
        say(f"Wrote {path}")


def _keep_and_draw(model: Any, table: "Table", name: str, outputs: Outputs) -> None:
    if outputs.model:
        from gpuclust.persistence.files import save

        save(model, outputs.model)
    if outputs.plot:
        from gpuclust.persistence.atomic import replacing
        from gpuclust.plot.overview import overview

        with replacing(outputs.plot) as scratch:
            overview(model, table, name).savefig(scratch)
    if outputs.report:
        from gpuclust.plot.page import report

        report(model, table, outputs.report, title=name)
