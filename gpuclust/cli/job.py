"""The steps that `cluster` and `demo` share, from a file to the outputs."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from gpuclust.cli.input import Input
from gpuclust.cli.terminal import say, say_lines, working
from gpuclust.table.options import MIXTURES, STREAMED, Options

if TYPE_CHECKING:
    from gpuclust.io.source import FileTable

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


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
        from gpuclust.io.writing import TABLE_SUFFIXES

        source.check_output(self.rows, "-o", TABLE_SUFFIXES)
        source.check_output(self.plot, "--plot", _PICTURE_SUFFIXES)
        source.check_output(self.report, "--report", (".html", ".htm"))
        source.check_output(self.model, "--save", ())
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise ValueError("two outputs are the same file; give each a name of its own")


def run(source: Input, arguments: dict[str, Any], outputs: Outputs) -> None:
    """Check the options and the output paths, read, cluster, write and report."""
    options = Options(**arguments, flags=True)

    may_stream = bool(options.sample_size) or options.method in STREAMED
    if source.scheduler is not None and not may_stream:
        raise ValueError(f"{options.method} needs its rows in one place; add --sample N")
    outputs.check(source)
    with source.open(may_stream, outputs.rows) as table:
        model = _cluster(table, arguments, options, source.name, outputs)

    if outputs.as_json:
        typer.echo(json.dumps(model.summary_, indent=2))
        return
    from gpuclust.table.display import summary_lines

    say_lines(summary_lines(model.summary_, source.name))
    for path in outputs.paths:
        say(f"Wrote {path}")


def _cluster(
    source: Any, arguments: dict[str, Any], options: Options, name: str, outputs: Outputs
) -> Any:
    from gpuclust.io import writing
    from gpuclust.io.streaming import Stream
    from gpuclust.table.clustering import TableClustering
    from gpuclust.table.stream_fitting import renumbered

    table = source.preview if isinstance(source, Stream) else source
    added = writing.added_names(table, ["cluster", *["probability"] * (options.method in MIXTURES)])
    if outputs.rows:
        writing.check_room(outputs.rows, table, added)
    model = TableClustering(**arguments).fit(source)
    if outputs.model:  # first, so that no later failure costs the fit
        from gpuclust.persistence.files import save

        save(model, outputs.model)
    if outputs.rows and isinstance(source, Stream):
        source.write(outputs.rows, partial(renumbered, model._numbers, added), source.memberships)
    with working("Writing", shown=bool(outputs.paths)):
        if outputs.rows and table is source:
            columns: Any = (model.labels_, model.probabilities_)
            writing.write_rows(outputs.rows, table, dict(zip(added, columns, strict=False)))
        _draw(model, table, name, outputs)
    return model


def _draw(model: Any, table: "FileTable", name: str, outputs: Outputs) -> None:
    if outputs.plot:
        from gpuclust.io.atomic import replacing
        from gpuclust.plot.overview import overview

        with replacing(outputs.plot) as scratch:
            overview(model, table, name).savefig(scratch)
    if outputs.report:
        from gpuclust.plot.page import report

        report(model, table, outputs.report, title=name)
