"""The input of a command: a table that is read whole, or one that is streamed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpuclust.cli.terminal import working

if TYPE_CHECKING:
    from gpuclust.io.source import FileTable
    from gpuclust.io.streaming import Stream


class Input(NamedTuple):
    """A file, and how to read it."""

    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None
    header: int | None = None
    decimal: str | None = None
    skip_lines: list[int] | None = None
    scheduler: str | None = None

    @property
    def name(self) -> str:
        return "standard input" if str(self.path) == "-" else self.path.name

    @contextmanager
    def open(self, may_stream: bool, all_rows_to: Path | None) -> Iterator["FileTable | Stream"]:
        """Streamed if it is large, unless the work or the output needs the whole of it."""
        from gpuclust.io.reading import as_hints, load_table
        from gpuclust.io.streaming import is_large, open_stream

        hints = as_hints(self.sheet, self.header, self.decimal, self.skip_lines or ())
        path = self.path.expanduser()
        to_sheet = all_rows_to and all_rows_to.suffix.lower() == ".xlsx"
        if self.scheduler is not None and to_sheet:
            raise ValueError("-o: workers cannot write a workbook; use .parquet, .csv or .tsv")
        with ExitStack() as stack:
            with working("Reading", shown=str(path) != "-"):
                table: FileTable | Stream
                if self.scheduler is not None or (may_stream and not to_sheet and is_large(path)):
                    stream = open_stream(path, self.encoding, hints, self.scheduler)
                    table = stack.enter_context(stream)
                    if all_rows_to:
                        table.check_output(all_rows_to)
                else:
                    table = load_table(self.path, self.encoding, hints)
            yield table

    def check_output(self, path: Path | None, flag: str, suffixes: Sequence[str]) -> None:
        from gpuclust.io.writing import check_output

        if path:
            check_output(path, flag, suffixes, self.path.expanduser())
