"""CSV and TSV. Every line is checked first, and DuckDB is left nothing to guess."""

import re
import tempfile
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gpuclust.table.cell_store import CellStore, check_width
from gpuclust.table.cell_values import fill_values
from gpuclust.table.headers import SAMPLE, Row, find_top, note_empty_rows, note_totals
from gpuclust.table.records import Record, find_layout, plain_lines, read_record, records
from gpuclust.table.source import Hints, Table, quote

# One name above lines such as 44992,81.
_ONE_COLUMN_WITH_COMMAS = re.compile(rb"\s*+[^,;|\t\n]++\n(?:\s*+-?[0-9]++(?:,[0-9]++)? *+\n)++\s*")


class Copied(NamedTuple):
    lines: np.ndarray  # on which each row starts
    empty: list[int]  # lines that are skipped, but could have meant a row
    longest: int  # no record has more bytes


def parse_delimited(data: bytes, hints: Hints) -> Table:
    """Read UTF-8 text whose lines all end in a line feed."""
    data = _blank_out(data, hints)
    separator, width = (b";", 1) if _ONE_COLUMN_WITH_COMMAS.fullmatch(data) else find_layout(data)
    check_width(width)
    filled = (record for record in records(data, separator) if width == 1 or not record.is_empty())
    sample = list(islice(filled, SAMPLE))
    top = find_top([Row(r.line, r.texts()) for r in sample], width, hints.header, "line")
    first = next(record for record in sample if record.line == top.first.line)

    store = CellStore()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows.csv")
        with copy.open("wb") as file:
            copied = _copy_rows(data, separator, first, sample[top.rows_above_data].line, file)
        store.load_csv(copy, len(first.cells), separator.decode(), copied.longest)
    if store.n_rows != len(copied.lines):
        raise ValueError(f"{len(copied.lines):,} lines were split into {store.n_rows:,} rows")

    positions = list(range(len(first.cells)))
    table = Table(store, top.names, positions, copied.lines, has_layout=True, notes=top.notes)
    fill_values(table, hints.decimal, f"line {first.line}")
    note_empty_rows(table, [n for n in copied.empty if n not in hints.skip_lines], first.line)
    note_totals(table)
    return table


def _blank_out(data: bytes, hints: Hints) -> bytes:
    """Empty the lines to skip and those above the header; the others keep their numbers."""
    last = max([*hints.skip_lines, hints.header or 0])
    if not last:
        return data
    lines = data.split(b"\n", min(last, len(data)))
    if last >= len(lines):
        raise ValueError(f"there is no line {last:,}; the file has {len(lines) - 1:,}")
    for line in [*hints.skip_lines, *range(1, hints.header or 0)]:
        lines[line - 1] = b""
    return b"\n".join(lines)


def _copy_rows(
    data: bytes, separator: bytes, first: Record, data_line: int, file: BinaryIO
) -> Copied:
    """Write the rows from `data_line` on, all as wide as `first`, and without padded quotes."""
    width = len(first.cells)
    plain = plain_lines(separator, width)
    starts, counts, empty, longest = [], [], [], 0
    start, line = first.start, first.line
    while start < len(data):
        run = plain.match(data, start) if line >= data_line else None
        if run and run.end() > start:
            stop, text = run.end(), run[0]
            rows = taken = text.count(b"\n")
        else:
            record = read_record(data, start, separator, line)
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
    return Copied(np.repeat(starts - before, counts) + np.arange(sum(counts)), empty, longest)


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
