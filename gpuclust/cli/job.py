"""The steps that `cluster` and `demo` share, from a file to the outputs."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import typer

from gpuclust.cli.terminal import say
from gpuclust.table.options import Options

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


class Outputs(NamedTuple):
    rows: Path | None
    plot: Path | None
    as_json: bool = False


def run(file: Path, arguments: dict[str, Any], outputs: Outputs) -> None:
    """Check the options and the output paths, read, cluster, write and report."""
    Options(**arguments, flags=True)

    from gpuclust.table import writing
    from gpuclust.table.reading import load_table

    file = file.expanduser()
    if outputs.rows:
        writing.check_output(outputs.rows, "-o", writing.TABLE_SUFFIXES, file)
    if outputs.plot:
        writing.check_output(outputs.plot, "--plot", _PICTURE_SUFFIXES, file)
    table = load_table(file)
    if outputs.rows:
        writing.check_column_is_free(table)

    from gpuclust.table.clustering import TableClustering
    from gpuclust.table.display import summary_lines

    model = TableClustering(**arguments).fit(table)
    if outputs.rows:
        writing.write_clusters(outputs.rows, table, model.labels_)
    if outputs.plot:
        from gpuclust.plot.overview import overview

        with writing.replacing(outputs.plot) as scratch:
            overview(model, table, file.name).savefig(scratch)

    if outputs.as_json:
        typer.echo(json.dumps(model.summary_, indent=2))
        return
    for style, text in summary_lines(model.summary_, file.name):
        say(text, style=style)
    for path in filter(None, (outputs.rows, outputs.plot)):
        say(f"Wrote {path}")
