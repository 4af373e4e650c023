"""A large CSV or TSV file, checked and copied to Parquet a few megabytes at a time."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from gpuclust.table.cell_store import plain_errors
from gpuclust.table.delimited import blank_out, find_head, load_rows
from gpuclust.table.headers import empty_rows_note
from gpuclust.table.pieces import LargeTable, Piece, cut
from gpuclust.table.reading import as_utf8_lines, undecodable
from gpuclust.table.source import Hints, check_unique

_CHARACTERS = 1 << 25


def copy_text(path: Path, encoding: str, hints: Hints, folder: Path) -> LargeTable:
    """The copies go to `folder`. They hold each cell's text, and each row's line."""
    head, rest, line, rows = None, b"", 1, 0
    pieces: list[Piece] = []
    empty: list[int] = []
    for data, first_line, final in _chunks(path, encoding):
        data = rest + blank_out(data, hints, first_line, final)
        start = 0
        if head is None:
            head = find_head(data, hints)
            start, line = head.first.start, head.first.line
        store, copied = load_rows(data, head, start, line, final)
        rest, line = data[copied.stop :], copied.next_line
        empty += copied.empty
        if not store.n_rows:
            continue
        copy = folder / f"text-{rows}.parquet"
        store.connection.register("lines", pd.DataFrame({"line": copied.lines}))
        with plain_errors(f"no copy can be made in {folder}"):
            store.connection.sql("FROM cells POSITIONAL JOIN lines").write_parquet(str(copy))
        pieces += cut(Piece(copy, 0, store.n_rows, rows), len(head.first.cells))
        rows, last = rows + store.n_rows, copied.lines[-1]
    if head is None or not pieces:
        raise ValueError("the file has no rows")
    inside = [n for n in empty if n not in hints.skip_lines and head.first.line < n < last]
    notes = head.top.notes + empty_rows_note("line", inside)
    table = LargeTable(head.top.names, pieces, True, notes, hints.decimal)
    check_unique(table.names, f"line {head.first.line}")
    return table


def _chunks(path: Path, encoding: str) -> Iterator[tuple[bytes, int, bool]]:
    """Whole lines in UTF-8, the number of the first, and whether they are the last."""
    line, opener = 1, gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            text = file.read(_CHARACTERS) + file.readline()
            while text:
                data = as_utf8_lines(text.encode(), "utf-8", line)
                first, line = line, line + data.count(b"\n")
                text = file.read(_CHARACTERS) + file.readline()
                yield data, first, not text
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is not a known encoding") from None
    except UnicodeError as error:
        advice = undecodable(encoding, getattr(error, "object", b""))
        raise ValueError(f"line {line} or a later one {advice}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged ({error})") from None
