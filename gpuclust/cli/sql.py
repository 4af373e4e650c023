"""`--sql` and the options that go with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from gpuclust.cli.flags import option
from gpuclust.cli.input import Input
from gpuclust.table.options import Options
from gpuclust.table.sql.dialects import DIALECTS, Dialect, dialect_of

if TYPE_CHECKING:
    from gpuclust.table.clustering import TableClustering

File = Annotated[
    Path | None, option("Output", "OUT", "Write one SELECT that assigns new rows.", "--sql")
]
Table = Annotated[
    str | None, option("Output", "NAME", "The table that it reads.", default="FILE's name")
]
Engine = Annotated[str | None, option("Output", "D", f"{', '.join(DIALECTS)}.", default="duckdb")]


class SqlOutput(NamedTuple):
    path: Path
    table: str
    dialect: Dialect

    def check(self, source: Input, options: Options) -> None:
        from gpuclust.table.sql.query import NO_TOPICS, check_method, table_name

        source.check_output(self.path, "--sql", ())
        if options.asks_for_topics:
            raise ValueError(NO_TOPICS)
        check_method(options.implied_method, options.metric)
        table_name(self.table)

    def write(self, model: "TableClustering") -> None:
        from gpuclust.io.atomic import replacing
        from gpuclust.table.clustering import fitted_table
        from gpuclust.table.sql.query import assigning_query

        query = assigning_query(fitted_table(model), self.table, self.dialect, as_file=True)
        with replacing(self.path) as scratch:
            scratch.write_bytes(f"{query}\n".encode())  # a level's own line ends stay as they are


def output(
    path: Path | None, table: str | None, dialect: str | None, file: Path
) -> SqlOutput | None:
    if path is None:
        if table is not None or dialect is not None:
            raise ValueError("--sql-table and --sql-dialect go with --sql OUT")
        return None
    if table is None:
        table = "stdin" if str(file) == "-" else file.resolve().name.lstrip(".").partition(".")[0]
    return SqlOutput(path, table, dialect_of(dialect or "duckdb", "--sql-dialect"))
