"""The steps that `cluster` and `demo` share, from a file to the outputs."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuclust.cli.input import Input
from gpuclust.cli.sql import SqlOutput
from gpuclust.cli.terminal import conclude, working
from gpuclust.table.methods import METHODS, Recipe
from gpuclust.table.options import Options

if TYPE_CHECKING:
    from gpuclust.io.source import FileTable
    from gpuclust.io.streaming import Stream
    from gpuclust.table.clustering import TableClustering

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


class Outputs(NamedTuple):
    rows: Path | None
    plot: Path | None
    report: Path | None
    model: Path | None
    as_json: bool = False
    sql: SqlOutput | None = None

    @property
    def paths(self) -> list[Path]:
        paths = self.rows, self.plot, self.report, self.model, self.sql and self.sql.path
        return [path for path in paths if path]

    def check(self, source: Input) -> None:
        from gpuclust.io.writing import TABLE_SUFFIXES

        source.check_output(self.rows, "-o", TABLE_SUFFIXES)
        source.check_output(self.plot, "--plot", _PICTURE_SUFFIXES)
        source.check_output(self.report, "--report", (".html", ".htm"))
        source.check_output(self.model, "--save", ())
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise ValueError("two outputs are the same file; give each a name of its own")


def run(source: Input, options: Options, outputs: Outputs, per: str | None = None) -> None:
    """Check the output paths, read, cluster, write and report."""
    may_stream = per is not None or bool(options.sample_size) or options.recipe.streams
    if options.asks_for_topics:
        if per is not None or source.scheduler is not None:
            raise ValueError("--text and --embed go with neither --per nor --scheduler")
        may_stream = False
    if source.scheduler is not None and not may_stream:
        raise ValueError(f"{options.implied_method} needs its rows in one place; add --sample N")
    outputs.check(source)
    if outputs.sql:
        outputs.sql.check(source, options)
    with source.open(may_stream, outputs.rows if per is None else None) as table:
        log = {}
        if per is not None:
            from gpuclust.table.logs import aggregate, plan_aggregation

            plan, options = plan_aggregation(table, per, options)
            table, log["per"] = aggregate(table, plan)
        summary = _cluster(table, options, source.name, outputs, log).summary_

    from gpuclust.table.display import summary_lines

    conclude(summary, summary_lines(summary, source.name), outputs.paths, outputs.as_json)


def _cluster(
    source: "FileTable | Stream", options: Options, name: str, outputs: Outputs, log: dict[str, Any]
) -> "TableClustering":
    from gpuclust.io import writing
    from gpuclust.io.atomic import replacing
    from gpuclust.io.streaming import Stream
    from gpuclust.table.clustering import fit_table, is_of_topics
    from gpuclust.table.stream_fitting import piece_columns
    from gpuclust.table.workbook import result_sheets

    def added_names(recipe: Recipe) -> dict[str, str]:
        parts = ["cluster", "probability"] if recipe.probabilities else ["cluster"]
        return dict(zip(parts, writing.added_names(table, parts), strict=True))

    if isinstance(source, Stream) and is_of_topics(source.preview, options):
        source = source.file.whole()
    table = source.preview if isinstance(source, Stream) else source
    if outputs.rows:
        writing.check_room(outputs.rows, table, list(added_names(options.recipe).values()))
    model, fit = fit_table(source, options)
    names = added_names(METHODS[model.summary_["method"]])
    model.summary_ |= log
    if outputs.model:  # first, so that no later failure costs the fit
        from gpuclust.persistence.files import save

        save(model, outputs.model)
    if outputs.rows and isinstance(source, Stream):
        source.write(outputs.rows, partial(piece_columns, fit.numbers, names), fit.pieces)
    with working("Writing", shown=bool(outputs.paths)):
        if outputs.rows and table is source:
            columns = {name: fit.placed[part] for part, name in names.items()}
            sheets = result_sheets(model.summary_, model.profile_, name)
            writing.write_rows(outputs.rows, table, columns, sheets=sheets)
        if outputs.plot:
            from gpuclust.plot.overview import overview

            with replacing(outputs.plot) as scratch:
                overview(model, table, name).savefig(scratch)
        if outputs.report:
            from gpuclust.plot.page import report

            report(model, table, outputs.report, title=name)
        if outputs.sql:
            outputs.sql.write(model)
    return model
