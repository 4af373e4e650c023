"""From stored cells to typed columns: which are numbers, which text, and which in doubt."""

from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted
from gpuclust.io.cells.kinds import Kind, Scanned, digits_of, scan
from gpuclust.io.cells.numbers import Notation, UnclearCellError, find_notation
from gpuclust.io.cells.store import CellStore
from gpuclust.io.source import FileTable, repeats_note, unique_names

_FRACTIONS = (Kind.POINT, Kind.POINT_OR_THOUSANDS, Kind.COMMA, Kind.COMMA_OR_THOUSANDS, Kind.TYPED)
_NEVER_WHOLE = (Kind.BLANK, Kind.EXPONENT, Kind.POINT, Kind.COMMA)
_EXACT = 2.0**53


def typed_table(store: CellStore, names: list[str], decimal: str | None) -> FileTable:
    """For a format that gives its columns' names and types."""
    if not store.n_rows:
        raise ValueError("the file has no rows")
    rows = np.arange(1, store.n_rows + 1)
    notes = repeats_note(names)
    table = FileTable(store, names, rows, "row", notes=notes, declared=range(len(names)))
    return fill_values(table, decimal)


def fill_values(table: FileTable, decimal: str | None) -> FileTable:
    """Type every column, and drop those with neither a name nor a value."""
    for i, name in enumerate(unique_names(table.header)):
        if table.header[i] or table.store.text(i).notna().any():
            table.positions[name] = i
    if not table.positions:
        raise ValueError("the file holds no values")
    table.header = [table.header[i] for i in table.positions.values()]
    table.values = pd.DataFrame(read_columns(table, table.positions, decimal), copy=False)
    return table


def read_columns(
    table: FileTable,
    positions: dict[str, int],
    decimal: str | None,
    notation: Notation | None = None,
) -> dict[str, Any]:
    """These columns' values. The table's doubts are filled in, and its notation unless given."""
    store = table.store
    written = [i for i in positions.values() if store.types[i] == "VARCHAR"]
    scanned = dict(zip(written, scan(store, written), strict=True))
    for i, own in table.own_numbers.items():
        np.putmask(scanned[i].kinds, ~np.isnan(own), Kind.TYPED.value)
        np.putmask(scanned[i].values, ~np.isnan(own), own)
    table.notation = notation or find_notation(scanned.values(), decimal)
    columns = {}
    for name, i in positions.items():
        cells = scanned.pop(i, None)
        try:
            columns[name] = _parse(table, name, cells) if cells else _typed(table, name)
        except UnclearCellError as cell:
            columns[name] = text = store.text(i)
            table.doubts[name] = f"{table.place(cell.row)} has {quoted(text[cell.row])}, {cell.why}"
    return columns


def _parse(table: FileTable, name: str, column: Scanned) -> Any:
    n = len(column.kinds)
    store = table.store
    position = table.positions[name]
    if column.count(Kind.BLANK) == n:
        text = store.text(position)
        return text if text.notna().any() else column.values
    if column.mostly_words:
        text = store.text(position)
        if not _words_stand_for_blanks(column, text):
            return text
    if column.count(Kind.CODE) and not column.count(*_FRACTIONS):
        _check_codes(column)
        return store.text(position)
    if column.count(Kind.WORD, Kind.DECORATED):
        row = column.first(Kind.WORD if column.count(Kind.WORD) else Kind.DECORATED)
        advice = if_no_data(table, row) if column.count(Kind.WORD) == 1 else ""
        raise UnclearCellError(row, "which is not a plain number" + advice)

    values = table.notation.values(column)
    if table.notation.mixed and column.count(Kind.COMMA):
        table.notes.append(
            f"commas are read as decimal marks in column {quoted(name)}, though others have "
            f"points; if 1,3 is a list, use --categorical {quoted(name)}"
        )
    if column.count(Kind.WHOLE) == n and np.abs(values).max() >= _EXACT:
        (exact,) = store.fetch(f"SELECT try_cast({digits_of(f'c{position}')} AS BIGINT) FROM cells")
        return values if np.ma.is_masked(exact) else np.asarray(exact)
    whole = not column.count(*_NEVER_WHOLE) and np.abs(values).max() < _EXACT
    as_thousands = values is not column.values
    if whole and (as_thousands or not column.count(*_FRACTIONS)) and (values % 1 == 0).all():
        return values.astype(np.int64)
    return values


def _words_stand_for_blanks(column: Scanned, text: pd.Series) -> bool:
    """Whether many different numbers stand beside a word or two, such as "-" or "unknown"."""
    numbers = column.values[column.kinds > Kind.DECORATED]
    return len(pd.unique(numbers)) > 10 and text[column.kinds == Kind.WORD].nunique() <= 2


def _check_codes(column: Scanned) -> None:
    """Codes have one length. A rare 05 among numbers of all lengths is more likely a slip."""
    wholes = np.abs(column.values[column.kinds == Kind.WHOLE])
    rare = 20 * column.count(Kind.CODE) < len(wholes)
    if rare and len(f"{wholes.min():.0f}") != len(f"{wholes.max():.0f}"):
        raise UnclearCellError(column.first(Kind.CODE), "with a leading zero as in a code")


def if_no_data(table: FileTable, row: int) -> str:
    """Advice for a lone word at either end, where units and totals stand."""
    if not table.has_layout or row not in (0, len(table.lines) - 1):
        return ""
    line = table.lines[row]
    if row:
        return f" (if that {table.unit} is not data, use --skip-line {line})"
    return f" (if that {table.unit} holds units, use --skip-line {line}; if names, --header {line})"


def _typed(table: FileTable, name: str) -> Any:
    """A column whose type the format gives. Other lists than vectors, and the like, become text."""
    store = table.store
    position = table.positions[name]
    if (block := store.vectors(position)) is not None:
        table.vectors[name] = block
        rows = np.fromiter(block, object, len(block))  # views, which copy no number
        rows[np.isnan(np.fmax.reduce(block, axis=1))] = None
        return rows
    kind = store.types[position]
    cell = f"c{position}"
    if kind.endswith("]"):
        return store.text(position)
    if kind == "DATE" or kind.startswith("TIMESTAMP"):  # in UTC, if there is a zone
        cell = f"CASE WHEN isfinite({cell}) THEN make_timestamp(epoch_us({cell})) END"
    elif kind.startswith("DECIMAL") or kind.endswith("HUGEINT"):
        cell += "::DOUBLE"
    elif kind not in ("BOOLEAN", "FLOAT", "DOUBLE") and not kind.endswith(("INT", "INTEGER")):
        return store.text(position)
    (values,) = store.fetch(f"SELECT {cell} FROM cells")
    blanks, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if not blanks.any():
        narrow = values.dtype.kind in "iu" and values.itemsize < 8
        return values.astype(np.int64) if narrow else values
    if kind == "BOOLEAN":
        return pd.arrays.BooleanArray(values, blanks)
    return np.where(blanks, np.datetime64("NaT") if values.dtype.kind == "M" else np.nan, values)
