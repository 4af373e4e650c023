"""`gpuclust sample`."""

from pathlib import Path
from typing import Annotated

from gpuclust.cli import flags
from gpuclust.cli.flags import option
from gpuclust.cli.input import Input
from gpuclust.cli.terminal import conclude, plain_messages
from gpuclust.table.options import SAMPLE_WEIGHT, Options

_ROWS = option("Method", "N", "How many rows to choose.", "-n")
_OUTPUT = option("Output", "OUT", f"Write the rows with their {SAMPLE_WEIGHT}.", "-o", "--output")
_SAMPLER = option("Method", "S", "cube, pivotal, random, stratified or vq.", default="cube")
_CHANCES = option("Method", "P", "For cube and pivotal: distance, pca or equal.")
_STRATA = option("Method", "COL", "Give each level of this column its share.")


def sample(
    file: flags.File,
    n: Annotated[int, _ROWS],
    output: Annotated[Path, _OUTPUT],
    sampler: Annotated[str | None, _SAMPLER] = None,
    probabilities: Annotated[str, _CHANCES] = "distance",
    strata: Annotated[str | None, _STRATA] = None,
    seed: flags.Seed = 0,
    categorical: flags.Categorical = None,
    numeric: flags.Numeric = None,
    ignore: flags.Ignore = None,
    as_json: flags.AsJson = False,
    encoding: flags.Encoding = "utf-8",
    sheet: flags.Sheet = None,
    header: flags.Header = None,
    decimal: flags.Decimal = None,
    skip_line: flags.SkipLine = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Choose rows that, with their weights, stand for the whole file."""
    with plain_messages():
        options = Options(
            categorical=categorical, numeric=numeric, ignore=ignore, random_state=seed, flags=True
        )
        from gpuclust.io import writing
        from gpuclust.io.streaming import Stream
        from gpuclust.table.subset import draw_subset, subset_lines

        source = Input(file, encoding, sheet, header, decimal, skip_line, scheduler)
        source.check_output(output, "-o", writing.TABLE_SUFFIXES)
        sampler = sampler or ("cube" if strata is None else "stratified")
        design = {"sampler": sampler, "probabilities": probabilities, "strata": strata}
        may_stream = sampler in ("cube", "random") and probabilities != "pca"
        with source.open(may_stream, None) as table:
            writing.check_room(
                output, table.preview if isinstance(table, Stream) else table, [SAMPLE_WEIGHT], n
            )
            chosen = draw_subset(table, n, options, **design)
            if isinstance(table, Stream):
                writing.write_rows(
                    output, table.excerpt(chosen.rows), {SAMPLE_WEIGHT: chosen.weights}
                )
            else:
                writing.write_rows(output, table, {SAMPLE_WEIGHT: chosen.weights}, chosen.rows)
        conclude(chosen.summary, subset_lines(chosen.summary, source.name), [output], as_json)
