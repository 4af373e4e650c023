"""Excel and OpenDocument workbooks, through calamine."""

import datetime as dt
import html
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from gpuclust.data.memory import require_memory
from gpuclust.data.wording import listed, quoted
from gpuclust.io.cells.store import CellStore, clean, whole_if_possible
from gpuclust.io.cells.values import fill_values
from gpuclust.io.formats.headers import SAMPLE, empty_rows_note, find_top, note_totals
from gpuclust.io.source import RESULT_SHEETS, FileTable, Hints
from gpuclust.ops.host import free_host_memory

Grid = list[list[Any]]  # from cell A1, with "" for an empty cell


_DAMAGE = CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, EOFError
_CELL = rb'<(?:\w+:)?c\s(?=[^>]*?\br="([A-Z]{1,3}[0-9]{1,7})")([^>]*)(?<!/)>'
_WITH_CONTENT = re.compile(_CELL + rb"(.*?)</(?:\w+:)?c>", re.DOTALL)
_RESULT = re.compile(rb"<(?:\w+:)?v>([^<]+)")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_NO_RESULT = re.compile(rb"(?:f>|<f\s[^>]*/>)(?:<v\s*/>|<v></v>)?</c>")
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3}[0-9]{1,7})"')
_BYTES_A_CELL = 64  # calamine holds the whole rectangle, and so does the list made of it


def parse_workbook(data: bytes, hints: Hints) -> FileTable:
    """Read the sheet that is asked for, or else the visible one with the most values."""
    try:
        name, grid, others = _read_sheet(data, hints.sheet)
    except _DAMAGE as error:
        if "password" in str(error) or "EncryptedPackage".encode("utf-16-le") in data:
            raise ValueError("the workbook has a password; save a copy without one") from None
        raise ValueError(f"the workbook is damaged, or another kind of archive ({error})") from None
    try:
        table = _parse_grid(grid, hints)
    except ValueError as error:
        raise ValueError(f"sheet {quoted(name)}: {error}") from None
    if others:
        note = f"sheet {quoted(name)} is the largest and is read; --sheet chooses {listed(others)}"
        table.notes.insert(0, note)
    return table


def _read_sheet(data: bytes, wanted: str | None) -> tuple[str, Grid, list[str]]:
    """The chosen sheet's name and cells, and the names of the other candidates."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if tuple(names[1:]) == RESULT_SHEETS:  # which may be larger than the rows that they tell of
            names = names[:1]
    else:  # Excel itself ignores the case of these names
        names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]
    if not names:
        which = "visible sheet" if wanted is None else f"sheet {quoted(wanted)}"
        raise ValueError(f"there is no {which}; --sheet chooses {listed([s.name for s in sheets])}")
    best: tuple[str, Grid] = names[0], []
    most = 0
    filled = []
    for name in names:
        xml = _sheet_xml(data, name)
        _check_extent(xml, name)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:  # in OpenDocument
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        grid: Grid = sheet.to_python(skip_empty_area=False)
        _restore_errors(xml, grid)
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


def _parse_grid(grid: Grid, hints: Hints) -> FileTable:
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
    table = FileTable(
        store, top.names, np.array(lines[start:]), "row", has_layout=True, notes=notes
    )
    table.declared = [i for i, column in enumerate(columns) if set(map(type, column)) == {str}]
    for i, column in enumerate(columns):
        if store.types[i] == "VARCHAR" and i not in table.declared:
            fractions = [cell if type(cell) is float and cell % 1 else np.nan for cell in column]
            table.own_numbers[i] = np.array(fractions)
    fill_values(table, hints.decimal)
    note_totals(table)
    return table


def _storable(cells: Sequence[Any], mark: str) -> Any:
    """A column in its cells' type if they have one, and otherwise as text."""
    filled = [None if cell == "" else cell for cell in cells]
    types = set(map(type, filled)) - {type(None)}
    if types and types <= {int, float}:
        return whole_if_possible(np.array(filled, np.float64))
    if types and types <= {dt.date, dt.datetime}:
        return np.array(filled, "datetime64[us]")
    if types == {bool}:
        return pd.array(filled, dtype="boolean")
    return np.array([None if cell is None else _text(cell, mark) for cell in filled], object)


def _text(cell: Any, mark: str = ".") -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _sheet_xml(data: bytes, name: str) -> bytes:
    """For what calamine does not tell: error cells, and the size. Empty unless it is xlsx."""
    if not data.startswith(b"PK"):
        return b""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return b""
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        (found,) = (sheet.attrib for sheet in sheets if sheet.get("name") == name)
        (key,) = (value for attribute, value in found.items() if attribute.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
        member = archive.getinfo("xl/" + target.removeprefix("/").removeprefix("xl/"))
        require_memory(
            4 * member.file_size, free_host_memory(), f"Sheet {quoted(name)}", "Save it as CSV."
        )
        return archive.read(member)


def _check_extent(xml: bytes, name: str) -> None:
    """Refuse a sheet with a stray value so far out that calamine would abort the process."""
    if stated := _DIMENSION.search(xml, 0, 4096):
        row, column = xl_cell_to_rowcol(stated[1].decode())
        if 0 < row * column < 50_000_000:
            return
    row = column = 0  # the stated size counts cells that only have a format
    for match in re.finditer(_CELL, xml):
        own_row, own_column = xl_cell_to_rowcol(match[1].decode())
        row = max(row, own_row)
        column = max(column, own_column)
    require_memory(
        _BYTES_A_CELL * (row + 1) * (column + 1),
        free_host_memory(),
        f"Sheet {quoted(name)}",
        f"Its values reach as far as {xl_rowcol_to_cell(row, column)}; delete the stray ones.",
    )


def _restore_errors(xml: bytes, grid: Grid) -> None:
    """Put back #DIV/0! and its like, and mark formulas without a result. Both read as empty."""
    if b't="e"' not in xml and not _NO_RESULT.search(xml):
        return
    for place, attributes, content in (m.groups() for m in _WITH_CONTENT.finditer(xml)):
        result = _RESULT.search(content)
        if result and b't="e"' in attributes:
            text = html.unescape(result[1].decode())
        elif not result and _FORMULA.search(content) and b't="str"' not in attributes:
            text = "#UNCALCULATED!"
        else:
            continue
        row, column = xl_cell_to_rowcol(place.decode())
        width = max(column + 1, len(grid[0]) if grid else 0)
        if grid and width > len(grid[0]):
            for cells in grid:
                cells += [""] * (width - len(cells))
        grid += [[""] * width for _ in range(row + 1 - len(grid))]
        grid[row][column] = text
