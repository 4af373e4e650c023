"""Excel and OpenDocument workbooks, through calamine."""

import datetime as dt
import io
import zlib
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpuclust.table.cell_store import CellStore, clean
from gpuclust.table.cell_values import fill_values
from gpuclust.table.headers import SAMPLE, Row, find_top, note_empty_rows, note_totals
from gpuclust.table.source import Hints, Table, quote
from gpuclust.table.workbook_xml import SheetXml

Grid = list[list[Any]]  # from cell A1, with "" for an empty cell


def parse_workbook(data: bytes, hints: Hints) -> Table:
    """Read the sheet that is asked for, or else the visible one with the most values."""
    try:
        name, grid, others = _read_sheet(data, hints.sheet)
    except (CalamineError, BadZipFile, zlib.error, ParseError, KeyError, EOFError) as error:
        raise ValueError(f"the workbook cannot be opened ({error})") from None
    try:
        table = _parse_grid(grid, hints)
    except ValueError as error:
        raise ValueError(f"sheet {quote(name)}: {error}") from None
    if others:
        note = f"sheet {quote(name)} is the largest and is read; --sheet chooses {_list(others)}"
        table.notes.insert(0, note)
    return table


def _read_sheet(data: bytes, wanted: str | None) -> tuple[str, Grid, list[str]]:
    """The chosen sheet's name and cells, and the names of the other candidates."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:  # Excel itself ignores the case of these names
        names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]
    if not names:
        which = "visible sheet" if wanted is None else f"sheet {quote(wanted)}"
        raise ValueError(f"there is no {which}; --sheet chooses {_list([s.name for s in sheets])}")
    best: tuple[str, Grid] = names[0], []
    most, filled = 0, []
    for name in names:
        xml = SheetXml(data, name)
        xml.check_extent()
        grid: Grid = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        xml.restore_errors(grid)
        if count := sum(len(row) - row.count("") for row in grid):
            filled.append(name)
        if count > most:
            best, most = (name, grid), count
    return *best, [name for name in filled if name != best[0]]


def _list(names: list[str]) -> str:
    return " or ".join(map(quote, names[:8])) + (", ..." if len(names) > 8 else "")


def _parse_grid(grid: Grid, hints: Hints) -> Table:
    if (last := max([*hints.skip_lines, hints.header or 0])) > len(grid):
        raise ValueError(f"there is no row {last:,}; the sheet has {len(grid):,}")
    lines: list[int] = []
    empty: list[int] = []
    for line, row in enumerate(grid, start=1):
        if line not in hints.skip_lines and line >= (hints.header or 0):
            has_value = any(not isinstance(cell, str) or cell.strip() for cell in row)
            (lines if has_value else empty).append(line)
    rows = [grid[line - 1] for line in lines]
    if not rows:
        raise ValueError("there are no values")
    columns = [cells for cells in zip(*rows, strict=True) if cells.count("") < len(cells)]
    sample = [
        Row(line, [clean(_text(column[i])) for column in columns])
        for i, line in enumerate(lines[:SAMPLE])
    ]
    top = find_top(sample, len(columns), hints.header, "row")

    store, start = CellStore(), top.rows_above_data
    store.load_arrays([_storable(column[start:], hints.decimal or ".") for column in columns])
    positions, data_lines = list(range(len(columns))), np.array(lines[start:])
    table = Table(store, top.names, positions, data_lines, "row", has_layout=True, notes=top.notes)
    fill_values(table, hints.decimal, f"row {top.first.line}")
    note_empty_rows(table, empty, top.first.line)
    note_totals(table)
    return table


def _storable(cells: Sequence[Any], mark: str) -> Any:
    """A column in its cells' type if they have one, and otherwise as text."""
    filled = [None if cell == "" else cell for cell in cells]
    types = set(map(type, filled)) - {type(None)}
    if types and types <= {int, float}:
        numbers = np.array(filled, np.float64)
        known = numbers[~np.isnan(numbers)]
        whole = (np.abs(known) < 2**53).all() and (known % 1 == 0).all()
        return pd.array(numbers, dtype="Int64") if whole else numbers
    if types and types <= {dt.date, dt.datetime}:
        return np.array(filled, "datetime64[us]")
    if types == {bool}:
        return pd.array(filled, dtype="boolean")
    return np.array([None if cell is None else _text(cell, mark) for cell in filled], object)


def _text(cell: Any, mark: str = ".") -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
