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

from gpuclust.io.cell_store import CellStore, clean
from gpuclust.io.cell_values import fill_values
from gpuclust.io.headers import SAMPLE, empty_rows_note, find_top, note_totals
from gpuclust.io.source import Hints, Table, listed, quote
from gpuclust.io.workbook_xml import SheetXml

Grid = list[list[Any]]  # from cell A1, with "" for an empty cell


def parse_workbook(data: bytes, hints: Hints) -> Table:
    """Read the sheet that is asked for, or else the visible one with the most values."""
    try:
        name, grid, others = _read_sheet(data, hints.sheet)
    except (CalamineError, BadZipFile, zlib.error, ParseError, KeyError, EOFError) as error:
        if "password" in str(error) or "EncryptedPackage".encode("utf-16-le") in data:
            raise ValueError("the workbook has a password; save a copy without one") from None
        raise ValueError(f"the workbook is damaged, or another kind of archive ({error})") from None
    try:
        table = _parse_grid(grid, hints)
    except ValueError as error:
        raise ValueError(f"sheet {quote(name)}: {error}") from None
    if others:
        note = f"sheet {quote(name)} is the largest and is read; --sheet chooses {listed(others)}"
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
        raise ValueError(f"there is no {which}; --sheet chooses {listed([s.name for s in sheets])}")
    best: tuple[str, Grid] = names[0], []
    most = 0
    filled = []
    for name in names:
        xml = SheetXml(data, name)
        xml.check_extent()
        sheet = book.get_sheet_by_name(name)
        grid: Grid = sheet.to_python(skip_empty_area=False)
        xml.restore_errors(grid)
        if count := sum(len(row) - row.count("") for row in grid):
            filled.append(name)
        if count > most:
            _fill_down(grid, sheet.merged_cell_ranges or [])
            best = (name, grid)
            most = count
    return *best, [name for name in filled if name != best[0]]


def _fill_down(grid: Grid, merged: list[Any]) -> None:
    """A merged cell's value belongs to each row that it spans, unless the row holds no other."""
    for (top, column), (bottom, _) in merged:
        for row in grid[top + 1 : bottom + 1]:
            if column < len(row) and row.count("") < len(row):
                row[column] = grid[top][column]


def _parse_grid(grid: Grid, hints: Hints) -> Table:
    if hints.last_line > len(grid):
        raise ValueError(f"there is no row {hints.last_line:,}; the sheet has {len(grid):,}")
    lines: list[int] = []
    empty: list[int] = []
    for line, row in enumerate(grid, start=1):
        if not hints.skips(line):
            has_value = any(not isinstance(cell, str) or cell.strip() for cell in row)
            (lines if has_value else empty).append(line)
    rows = [grid[line - 1] for line in lines]
    if not rows:
        raise ValueError("there are no values")
    columns = [cells for cells in zip(*rows, strict=True) if cells.count("") < len(cells)]
    sample = {line: [clean(_text(c[i])) for c in columns] for i, line in enumerate(lines[:SAMPLE])}
    top = find_top(sample, len(columns), hints.header, "row")

    start = lines.index(top.line) + top.named
    columns = [column[start:] for column in columns]
    store = CellStore()
    store.load_arrays([_storable(column, hints.decimal or ".") for column in columns])
    notes = top.notes + empty_rows_note("row", [n for n in empty if top.line < n < lines[-1]])
    table = Table(store, top.names, np.array(lines[start:]), "row", has_layout=True, notes=notes)
    table.declared = [i for i, column in enumerate(columns) if set(map(type, column)) == {str}]
    for i, column in enumerate(columns):
        if store.types[i] == "VARCHAR" and i not in table.declared:
            fractions = [cell if type(cell) is float and cell % 1 else np.nan for cell in column]
            table.fractions[i] = np.array(fractions)
    fill_values(table, hints.decimal)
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
