"""CSV and TSV. Every line is checked first, and DuckDB is left nothing to guess."""

import re
import tempfile
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gpuclust.table.cell_store import CellStore, check_width
from gpuclust.table.cell_values import fill_values
from gpuclust.table.headers import SAMPLE, Row, Top, find_top, note_empty_rows, note_totals
from gpuclust.table.records import PlainLines, Record, find_layout, read_record, records
from gpuclust.table.source import Hints, Table, quote

# One name above lines such as 44992,81.
_ONE_COLUMN_WITH_COMMAS = re.compile(rb"\s*+[^,;|\t\n]++\n(?:\s*+-?[0-9]++(?:,[0-9]++)? *+\n)++\s*")


class Head(NamedTuple):
    separator: bytes
    first: Record  # the header, or else the first row
    data_line: int
    top: Top


class Copied(NamedTuple):
    lines: np.ndarray  # on which each row starts
    empty: list[int]  # lines that are skipped, but could have meant a row
    longest: int  # no record has more bytes
    stop: int  # the byte, and the line, at which a quote is still open
    next_line: int


def parse_delimited(data: bytes, hints: Hints) -> Table:
    """Read UTF-8 text whose lines all end in a line feed."""
    data = blank_out(data, hints)
    _, first, _, top = head = find_head(data, hints)
    store, copied = load_rows(data, head, first.start, first.line)
    positions = list(range(len(first.cells)))
    table = Table(store, top.names, positions, copied.lines, has_layout=True, notes=top.notes)
    fill_values(table, hints.decimal, f"line {first.line}")
    note_empty_rows(table, [n for n in copied.empty if n not in hints.skip_lines], first.line)
    note_totals(table)
    return table


def blank_out(data: bytes, hints: Hints, first: int = 1, final: bool = True) -> bytes:
    """Empty the lines to skip and those above the header; the others keep their numbers.

    `data` starts at the line `first`, and is `final` unless more follows.
    """
    last = max([*hints.skip_lines, hints.header or 0])
    if last < first:
        return data
    lines = data.split(b"\n", min(last - first + 1, len(data)))
    end = first + len(lines) - 1
    if last >= end and final:
        raise ValueError(f"there is no line {last:,}; the file has {end - 1:,}")
    for line in [*hints.skip_lines, *range(1, hints.header or 0)]:
        if first <= line < end:
            lines[line - first] = b""
    return b"\n".join(lines)


def find_head(data: bytes, hints: Hints) -> Head:
    separator, width = (b";", 1) if _ONE_COLUMN_WITH_COMMAS.fullmatch(data) else find_layout(data)
    check_width(width)
    filled = (record for record in records(data, separator) if width == 1 or not record.is_empty())
    sample = list(islice(filled, SAMPLE))
    top = find_top([Row(r.line, r.texts()) for r in sample], width, hints.header, "line")
    first = next(record for record in sample if record.line == top.first.line)
    return Head(separator, first, sample[top.rows_above_data].line, top)


def load_rows(
    data: bytes, head: Head, start: int, line: int, final: bool = True
) -> tuple[CellStore, Copied]:
    """From the byte `start`, which begins this line."""
    store = CellStore()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows.csv")
        with copy.open("wb") as file:
            copied = _copy_rows(data, head, start, line, final, file)
        store.load_csv(copy, len(head.first.cells), head.separator.decode(), copied.longest)
    if store.n_rows != len(copied.lines):
        raise ValueError(f"{len(copied.lines):,} lines were split into {store.n_rows:,} rows")
    return store, copied


def _copy_rows(
    data: bytes, head: Head, start: int, line: int, final: bool, file: BinaryIO
) -> Copied:
    """Write the rows from the head's `data_line` on, all as wide, and without padded quotes."""
    separator, first, data_line, _ = head
    width = len(first.cells)
    plain = PlainLines(separator, width)
    starts, counts, empty, longest = [], [], [], 0
    while start < len(data):
        if line >= data_line and (text := plain.at(data, start)):
            stop = start + len(text)
            rows = taken = text.count(b"\n")
        else:
            try:
                record = read_record(data, start, separator, line)
            except ValueError:
                if final or not start:
                    raise
                break  # the quote may close in the text that follows
            stop, text = record.stop, separator.join(record.cells) + b"\n"
            taken, rows = text.count(b"\n"), 0
            if record.is_blank_line() or (width > 1 and record.is_empty()):
                empty += [line] if width == 1 or not record.is_blank_line() else []
            elif len(record.cells) != width:
                raise ValueError(_ragged(record, first, separator))
            else:
                rows = int(line >= data_line)
        if rows:
            file.write(text)
            starts.append(line)
            counts.append(rows)
            longest = max(longest, _longest_record(text, rows))
        start, line = stop, line + taken
    before = np.cumsum(counts) - counts
    lines = np.repeat(starts - before, counts) + np.arange(sum(counts))
    return Copied(lines, empty, longest, start, line)


def _longest_record(text: bytes, rows: int) -> int:
    """Exact only where it could pass the 2 MB that DuckDB allows by default."""
    return max(map(len, text.split(b"\n"))) + 1 if rows > 1 and len(text) > 1e6 else len(text)


def _ragged(record: Record, first: Record, separator: bytes) -> str:
    count, text = len(record.cells), separator.join(record.cells).decode()
    advice = (
        f"delete the extra {separator.decode()!r}, put double quotes around the cell that has it"
        if count > len(first.cells)
        else "complete the line"
    )
    return (
        f"line {record.line} has {count} cell{'s' * (count > 1)} but line {first.line} has "
        f"{len(first.cells)}: {quote(text)}; {advice}, or use --skip-line {record.line}"
    )
