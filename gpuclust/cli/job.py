"""The steps that `cluster` and `demo` share, from a file to the outputs."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuclust.cli.report import print_summary
from gpuclust.cli.terminal import say
from gpuclust.table.options import Options

Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="CSV", help="Write the rows with a cluster column."),
]
Plot = Annotated[
    Path | None,
    typer.Option("--plot", metavar="PNG", help="Draw the clusters and the dendrogram."),
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def run(
    file: Path, options: Options, output: Path | None, plot: Path | None, as_json: bool = False
) -> None:
    """Check the output paths, read, cluster, write and report."""
    from gpuclust.table import writing
    from gpuclust.table.reading import load_table

    file = file.expanduser()
    if output:
        writing.check_output(output, "-o", writing.TABLE_SUFFIXES, file)
    if plot:
        writing.check_output(plot, "--plot", _PICTURE_SUFFIXES, file)
    table = load_table(file)
    if output:
        writing.check_column_is_free(table)

    from gpuclust.table.segmentation import segment

    result = segment(table, options, verbose=sys.stderr.isatty())
    if output:
        writing.write_clusters(output, table, result.labels)
    if plot:
        from gpuclust.plot.overview import overview

        with writing.replacing(plot) as scratch:
            overview(result, file.name).savefig(scratch)

    if as_json:
        typer.echo(json.dumps(result.summary(), indent=2))
        return
    print_summary(file.name, result.summary())
    for path in filter(None, (output, plot)):
        say(f"Wrote {path}")
