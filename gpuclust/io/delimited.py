"""CSV and TSV. Every line is checked first, and DuckDB is left nothing to guess."""

import gzip
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from gpuclust.io.atomic import scratch_folder
from gpuclust.io.cell_store import CellStore, check_width, clean, plain_errors
from gpuclust.io.cell_values import fill_values
from gpuclust.io.headers import empty_rows_note, find_top, note_totals
from gpuclust.io.pieces import LargeTable, Piece, cut
from gpuclust.io.records import Record, are_plain, find_layout, first_records, records
from gpuclust.io.source import Hints, Table, quote
from gpuclust.io.text import text_lines

_LAYOUT_LINES = 2000
_BATCH_CELLS = 10_000
_COPY_BYTES = 1 << 25


def parse_delimited(lines: Iterator[str], hints: Hints) -> Table:
    splitter = Splitter(lines, hints)
    store, starts = splitter.load(np.inf)
    table = Table(store, splitter.top.names, starts, has_layout=True, notes=splitter.notes())
    fill_values(table, hints.decimal)
    note_totals(table)
    return table


def copy_text(path: Path, encoding: str, hints: Hints, folder: Path) -> LargeTable:
    """A large file as Parquet files in `folder`, with each cell's text and each row's line."""
    pieces: list[Piece] = []
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        splitter = Splitter(text_lines(file, encoding, hints), hints)
        while not splitter.finished:
            store, starts = splitter.load(_COPY_BYTES)
            rows = sum(piece.size for piece in pieces)
            copy = folder / f"text-{rows}.parquet"
            store.connection.register("lines", pd.DataFrame({"line": starts}))
            with plain_errors(f"no copy can be made in {folder}"):
                store.connection.sql("FROM cells POSITIONAL JOIN lines").write_parquet(str(copy))
            pieces += cut(Piece(copy, 0, store.n_rows, rows), splitter.width)
    return LargeTable(splitter.top.names, pieces, True, splitter.notes(), hints.decimal)


class Splitter:
    """Finds a file's layout, and then loads its rows."""

    def __init__(self, lines: Iterator[str], hints: Hints) -> None:
        head = list(islice(lines, (hints.header or 0) + _LAYOUT_LINES))
        self.separator, self.width = find_layout(head)
        check_width(self.width)
        lines = chain(head, lines)
        sample = list(first_records(lines, self.separator))
        rows = {r.line: list(map(clean, r.cells)) for r in sample if not self._is_empty(r)}
        self.top = find_top(rows, self.width, hints.header, "line")
        below = [record for record in sample if record.line >= self.top.line + self.top.named]
        if len(self.top.names) != self.width:
            raise self._ragged(next(r for r in below if len(r.cells) == self.width))
        self.finished = False
        self._hints = hints
        self._lines = chain(*(record.lines for record in below), lines)
        self._line = self._last_row = below[0].line
        self._empty: list[int] = []  # lines that are skipped, but could have meant a row
        self._joined: list[Record] = []  # the first that could have meant several

    def load(self, most_bytes: float) -> tuple[CellStore, np.ndarray]:
        """The next rows' cells, and the line on which each starts."""
        store = CellStore()
        starts = [np.empty(0, int)]
        longest = 0
        with scratch_folder() as folder:
            with (folder / "rows.csv").open("wb") as file:
                while not self.finished and file.tell() < most_bytes:
                    rows, lines = self._next_rows()
                    file.write("".join(rows).encode())
                    starts.append(lines)
                    longest = max(longest, max(map(len, rows), default=0))
                    self._last_row = lines.max(initial=self._last_row)
            store.load_csv(folder / "rows.csv", self.width, self.separator, 4 * longest)
        if store.n_rows != (count := sum(map(len, starts))):
            raise ValueError(f"{count:,} lines were split into {store.n_rows:,} rows")
        return store, np.concatenate(starts)

    def notes(self) -> list[str]:
        inside = [n for n in self._empty if n < self._last_row and not self._hints.skips(n)]
        joined = [
            f"quotes make one row of lines {line} to {line + len(lines) - 1}, though each has all "
            'its cells; if " stands for ditto or inches, write that out'
            for line, lines, _ in self._joined
        ]
        return self.top.notes + empty_rows_note("line", inside) + joined

    def _next_rows(self) -> tuple[list[str], np.ndarray]:
        """Some thousands of cells: each row's text for DuckDB, and its line."""
        batch = list(islice(self._lines, 1 + _BATCH_CELLS // self.width))
        first = self._line
        stop = self._line + len(batch)
        self.finished = not batch
        if not batch or are_plain(batch, self.separator, self.width):
            self._line = stop
            return batch, np.arange(first, stop)
        rows: dict[int, str] = {}
        for record in records(chain(batch, self._lines), self.separator, first):
            if not self._is_empty(record):
                rows[record.line] = self._checked(record)
            elif self.width == 1 or not record.is_blank_line():
                self._empty.append(record.line)
            self._line += len(record.lines)
            if self._line >= stop:
                break
        return list(rows.values()), np.array(list(rows), int)

    def _is_empty(self, record: Record) -> bool:
        return record.is_blank_line() or (self.width > 1 and not "".join(record.cells).strip())

    def _checked(self, record: Record) -> str:
        """As written, but for padding before a quote, which DuckDB would take for text."""
        if len(record.cells) != self.width:
            raise self._ragged(record)
        if len(record.lines) > 1 and self.width > 1 and not self._joined:
            widths = {line.count(self.separator) + 1 for line in record.lines}
            self._joined += [record] if widths == {self.width} else []
        text = "".join(record.lines)
        if ' "' not in text or not re.search(f'(^|[{self.separator}]) +"', text):
            return text
        return self.separator.join('"' + c.replace('"', '""') + '"' for c in record.cells) + "\n"

    def _ragged(self, record: Record) -> ValueError:
        count = len(record.cells)
        width = len(self.top.names)
        advice = "complete the line"
        if count > width:
            advice = f"delete the extra {self.separator!r}, put quotes around the cell that has it"
        return ValueError(
            f"line {record.line} has {count} cell{'s' * (count > 1)} but line {self.top.line} has "
            f"{width}: {quote(record.lines[0].rstrip(chr(10)))}; {advice}, use --skip-line "
            f"{record.line} if it is no data, or --header N if line {self.top.line} is no header"
        )
