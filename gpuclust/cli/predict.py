"""`gpuclust predict`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gpuclust.cli import flags
from gpuclust.cli.flags import option
from gpuclust.cli.job import Input
from gpuclust.cli.terminal import plain_messages, say, working

_MODEL = typer.Argument(metavar="MODEL", help="From --save, or from gpuclust.save in Python.")
_OUTPUT = option(
    "Output", "OUT", "Write the rows with their cluster and its distance.", "-o", "--output"
)
_MOST_LISTED = 40


def predict(
    model: Annotated[Path, _MODEL],
    file: flags.File,
    output: Annotated[Path, _OUTPUT],
    as_json: flags.AsJson = False,
    encoding: flags.Encoding = "utf-8",
    sheet: flags.Sheet = None,
    header: flags.Header = None,
    decimal: flags.Decimal = None,
    skip_line: flags.SkipLine = None,
) -> None:
    """Put the rows of a file in the clusters of a saved model."""
    with plain_messages():
        from gpuclust.persistence.files import load
        from gpuclust.table import writing
        from gpuclust.table.applying import apply_model

        source = Input(file, encoding, sheet, header, decimal, skip_line)
        for kept in (source, Input(model)):
            kept.check_output(output, "-o", writing.TABLE_SUFFIXES)
        fitted, table = load(model), source.read()
        writing.check_room(output, table, ["cluster"])
        with working("Predicting"):
            found = apply_model(fitted, table)
            names = writing.added_names(table, list(found.columns))
            writing.write_rows(output, table, dict(zip(names, found.columns.values(), strict=True)))

        summary = found.summary
        if as_json:
            typer.echo(json.dumps(summary, indent=2))
            return
        say(f"{source.name}: {summary['rows']:,} rows", style="bold")
        for cluster, size in enumerate(summary["sizes"][:_MOST_LISTED]):
            say(f"Cluster {cluster}: {size:,} ({size / summary['rows']:.1%})")
        if rest := summary["sizes"][_MOST_LISTED:]:
            say(f"and {sum(rest):,} in {len(rest):,} more clusters")
        say(f"Wrote {output}")
