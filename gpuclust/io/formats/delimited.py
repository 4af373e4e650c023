"""CSV and TSV. `csv.reader` checks every line first, and DuckDB is left nothing to guess."""

import codecs
import csv
import io
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice, repeat
from statistics import multimode
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.wording import quoted
from gpuclust.io.atomic import scratch_folder
from gpuclust.io.cells.store import CellStore, check_width, clean
from gpuclust.io.cells.values import fill_values
from gpuclust.io.formats.headers import SAMPLE, empty_rows_note, find_top, note_totals
from gpuclust.io.source import FileTable, Hints

_LAYOUT_LINES = 2000
_BATCH_CELLS = 10_000


_CHARACTERS = 1 << 20
_USUAL_ENCODINGS = ("utf-8", "cp1252", "utf-16")


# In order of preference: with decimal commas, a comma splits rows as evenly as the separator.
_SEPARATORS = "\t;|,"
# One name above lines such as 44992,81.
_ONE_COLUMN_WITH_COMMAS = re.compile(r"\s*+[^,;|\t\n]++\n(?:\s*+-?[0-9]++(?:,[0-9]++)? *+\n)++\s*")
_LONGEST_PREAMBLE = 100_000  # characters
_LONGEST_CELL = 1 << 28  # characters, since a cell may hold a whole document
_CSV_LIMIT = threading.Lock()


class CsvRecord(NamedTuple):
    line: int
    lines: list[str]  # as written
    cells: list[str]

    def is_blank_line(self) -> bool:
        return len(self.cells) <= 1 and self.lines[0].isspace()


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module has one limit for the whole process, so it is raised only while we split."""
    with _CSV_LIMIT:
        usual = csv.field_size_limit(_LONGEST_CELL)
        try:
            yield
        finally:
            csv.field_size_limit(usual)


def parse_delimited(lines: Iterator[str], hints: Hints) -> FileTable:
    reader = DelimitedReader(lines, hints)
    store, starts = reader.load(np.inf)
    table = FileTable(store, reader.top.names, starts, has_layout=True, notes=reader.notes())
    fill_values(table, hints.decimal)
    note_totals(table)
    return table


class DelimitedReader:
    """Finds a file's layout, and then loads its rows."""

    @_long_cells()
    def __init__(self, lines: Iterator[str], hints: Hints) -> None:
        head = list(islice(lines, (hints.header or 0) + _LAYOUT_LINES))
        self.separator, self.width = _find_layout(head)
        check_width(self.width)
        lines = chain(head, lines)
        sample = list(_first_records(lines, self.separator))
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
        self._joined: list[CsvRecord] = []  # the first that could have meant several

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

    @_long_cells()
    def _next_rows(self) -> tuple[list[str], np.ndarray]:
        """Some thousands of cells: each row's text for DuckDB, and its line."""
        batch = list(islice(self._lines, 1 + _BATCH_CELLS // self.width))
        first = self._line
        stop = self._line + len(batch)
        self.finished = not batch
        if not batch or _are_plain(batch, self.separator, self.width):
            self._line = stop
            return batch, np.arange(first, stop)
        rows: dict[int, str] = {}
        for record in _records(chain(batch, self._lines), self.separator, first):
            if not self._is_empty(record):
                rows[record.line] = self._checked(record)
            elif self.width == 1 or not record.is_blank_line():
                self._empty.append(record.line)
            self._line += len(record.lines)
            if self._line >= stop:
                break
        return list(rows.values()), np.array(list(rows), int)

    def _is_empty(self, record: CsvRecord) -> bool:
        return record.is_blank_line() or (self.width > 1 and not "".join(record.cells).strip())

    def _checked(self, record: CsvRecord) -> str:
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

    def _ragged(self, record: CsvRecord) -> ValueError:
        count = len(record.cells)
        width = len(self.top.names)
        advice = "complete the line"
        if count > width:
            advice = f"delete the extra {self.separator!r}, put quotes around the cell that has it"
        return ValueError(
            f"line {record.line} has {count} cell{'s' * (count > 1)} but line {self.top.line} has "
            f"{width}: {quoted(record.lines[0].rstrip(chr(10)))}; {advice}, use --skip-line "
            f"{record.line} if it is no data, or --header N if line {self.top.line} is no header"
        )


def _records(lines: Iterable[str], separator: str, line: int = 1) -> Iterator[CsvRecord]:
    """Takes no more lines than the records that it has given."""
    padding = re.compile(f'" +(?=[{separator}\n])')
    written = []

    def unpadded(text: str) -> str:
        written.append(text)
        return padding.sub('"', text)

    source = map(unpadded, lines)
    try:
        for cells in csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True):
            if '" ' in (text := "".join(written)):  # inside quotes, that was no padding
                (cells,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
            yield CsvRecord(line, written.copy(), cells)
            line += len(written)
            written.clear()
    except csv.Error:
        raise ValueError(
            f"line {line}: a cell opens a quote that does not close where the cell ends (at a tab "
            f'or one of ,;|); inside quotes, write a quote as "", or use --skip-line {line}'
        ) from None


def _first_records(lines: Iterable[str], separator: str) -> Iterator[CsvRecord]:
    """Enough to get past a preamble and to judge the columns."""
    count = size = 0
    for record in _records(lines, separator):
        yield record
        count += not record.is_blank_line()
        size += sum(map(len, record.lines))
        if count >= SAMPLE and size >= _LONGEST_PREAMBLE:
            return


def _find_layout(lines: list[str]) -> tuple[str, int]:
    """The separator that splits most of the first records evenly, and into how many cells."""
    if _ONE_COLUMN_WITH_COMMAS.fullmatch("".join(lines)):
        return ";", 1
    best = (",", 1)
    best_share = 0.0
    for separator in _SEPARATORS:
        widths: list[int] = []
        with suppress(ValueError):  # quotes make sense under the right separator only
            found = _first_records(lines, separator)
            widths.extend(len(record.cells) for record in found if not record.is_blank_line())
        width = max(multimode(widths), default=1)
        if width == 1 and len(set(widths[-5:])) == 1:  # a preamble may outnumber the rows
            width = widths[-1]
        share = widths.count(width) / (len(widths) + 1)
        if width > 1 and share > best_share:
            best = (separator, width)
            best_share = share
    return best


def _are_plain(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line is a row of this width, with a value and with no padded quote."""
    if not all(map(str.strip, lines, repeat(f'{separator}" \t\xa0\n'))):
        return False
    if '"' not in (text := "".join(lines)):
        return set(map(str.count, lines, repeat(separator))) == {width - 1}
    with suppress(csv.Error):
        widths = map(len, csv.reader(lines, delimiter=separator, strict=True))
        return ' "' not in text and list(widths) == [width] * len(lines)
    return False


def text_lines(file: Any, encoding: str, hints: Hints) -> Iterator[str]:
    """Each ends in a line feed. Those to skip and those above the header are emptied."""
    line = 1
    try:
        codec = codecs.lookup(encoding).name
        if codec == "utf-16" and not file.peek(2).startswith(codecs.BOM_UTF16_BE):
            codec = "utf-16-le"  # which needs no byte-order mark
        with io.TextIOWrapper(file, codec, errors="surrogateescape", newline="") as stream:
            while text := stream.read(_CHARACTERS) + stream.readline():
                # CRLF written in Windows' text mode becomes CR CR LF; DOS ends files with Ctrl-Z.
                text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
                text = text.removeprefix("\ufeff").removesuffix("\x1a").removesuffix("\n") + "\n"
                text.replace("\0", "\udc00").encode()  # fails at a NUL or an undecodable byte
                lines = io.StringIO(text).readlines()
                if line <= hints.last_line:
                    lines = ["\n" if hints.skips(n) else own for n, own in enumerate(lines, line)]
                yield from lines
                line += len(lines)
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is not a known encoding") from None
    except UnicodeError as error:
        place = f"line {line} or a later one"
        what = f"{encoding.upper()} text"
        if isinstance(error, UnicodeEncodeError):
            place = f"line {line + error.object.count(chr(10), 0, error.start)}"
            what += " (it has a NUL)" if error.object[error.start] == "\udc00" else ""
        others = " or ".join(f"--encoding {e}" for e in _USUAL_ENCODINGS if not codec.startswith(e))
        raise ValueError(
            f"{place} is not {what}; if the file is text, save it as UTF-8 or "
            f"name the encoding that it has, as in {others}"
        ) from None
    if line <= hints.last_line:
        raise ValueError(f"there is no line {hints.last_line:,}; the file has {line - 1:,}")
