"""`gpuclust predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gpuclust.cli import flags
from gpuclust.cli.flags import option
from gpuclust.cli.input import Input
from gpuclust.cli.terminal import conclude, plain_messages, working

_MODEL = typer.Argument(metavar="MODEL", help="From --save, or from gpuclust.save in Python.")
_OUTPUT = option(
    "Output", "OUT", "Write the rows with their cluster and its distance.", "-o", "--output"
)
_EMBED = option("Reading", "MODEL", "Where the embedding model is, if it has moved since the fit.")


def predict(
    model: Annotated[Path, _MODEL],
    file: flags.File,
    output: Annotated[Path, _OUTPUT],
    as_json: flags.AsJson = False,
    embed: Annotated[str | None, _EMBED] = None,
    encoding: flags.Encoding = "utf-8",
    sheet: flags.Sheet = None,
    header: flags.Header = None,
    decimal: flags.Decimal = None,
    skip_line: flags.SkipLine = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Put the rows of a file in the clusters of a saved model."""
    with plain_messages():
        from gpuclust.io import writing
        from gpuclust.io.streaming import Stream
        from gpuclust.persistence.files import load
        from gpuclust.table.applying import (
            aggregation_of,
            apply_model,
            move_embedding_model,
            rows_for,
            summarise,
        )
        from gpuclust.table.display import prediction_lines

        source = Input(file, encoding, sheet, header, decimal, skip_line, scheduler)
        for kept in (source, Input(model)):
            kept.check_output(output, "-o", writing.TABLE_SUFFIXES)
        fitted = load(model)
        if embed is not None:
            move_embedding_model(fitted, embed)
        with source.open(True, None if aggregation_of(fitted) else output) as given:
            table = rows_for(fitted, given)
            writing.check_room(
                output, table.preview if isinstance(table, Stream) else table, ["cluster"]
            )
            if isinstance(table, Stream):
                counts = table.write(output, partial(apply_model, fitted))
            else:
                with working("Predicting"):
                    columns, own = apply_model(fitted, table)
                    writing.write_rows(output, table, columns)
                counts = [own]
        summary = summarise(fitted, counts)
        conclude(summary, prediction_lines(summary, source.name), [output], as_json)
