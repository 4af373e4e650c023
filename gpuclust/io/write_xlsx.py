"""One sheet of an Excel workbook, in which text is never a formula, a link or a number."""

import datetime as dt
import math
from pathlib import Path
from typing import Any

import xlsxwriter

from gpuclust.io.source import Table, quote

_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_MOST_CHARACTERS = 32_767
_WAY_OUT = "write CSV or Parquet"


def check_sheet_room(table: Table, n_added: int, n_rows: int) -> None:
    """Refuse what a sheet cannot hold, which would otherwise be cut off."""
    width = len(table.header) + n_added
    for count, most, what in (n_rows, _MOST_ROWS, "rows"), (width, _MOST_COLUMNS, "columns"):
        if count > most:
            raise ValueError(f"a sheet holds {most:,} {what}, but there are {count:,}; {_WAY_OUT}")
    limit = f"a sheet's cell holds {_MOST_CHARACTERS:,} characters"
    if max(map(len, table.header)) > _MOST_CHARACTERS:
        raise ValueError(f"{limit}, but a column's name has more; {_WAY_OUT}")
    for i, (name, values) in zip(table.positions.values(), table.values.items(), strict=True):
        if values.dtype.kind == "O":
            too_long = f"length(c{i}::VARCHAR) > {_MOST_CHARACTERS}"
            (rows,) = table.store.fetch(f"SELECT rowid FROM cells WHERE {too_long} LIMIT 1")
            if len(rows):
                where = f"{table.place(rows[0])} has more in {quote(str(name))}"
                raise ValueError(f"{limit}, but {where}; {_WAY_OUT}")


def write_sheet(path: Path, header: list[str], rows: Any) -> None:
    """Write a cursor's rows. `path` lies in a scratch folder, which holds them until packed."""
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    book = xlsxwriter.Workbook(str(path), options)
    sheet = book.add_worksheet()
    formats: dict[type, Any] = {
        dt.date: book.add_format({"num_format": "yyyy-mm-dd"}),
        dt.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    sheet.freeze_panes(1, 0)
    for column, (name, (_, kind, *_)) in enumerate(zip(header, rows.description, strict=True)):
        least = 19 if "TIME" in str(kind) else 11  # too narrow a date shows as ####
        sheet.set_column(column, column, min(max(len(name) + 2, least), 40))
        _write_cell(sheet, 0, column, name, formats)
    row = 0
    while batch := rows.fetchmany(2048):
        for cells in batch:
            row += 1
            for column, cell in enumerate(cells):
                if cell is not None:
                    _write_cell(sheet, row, column, cell, formats)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[type, Any]) -> None:
    if isinstance(cell, str):
        if cell.startswith("<r>") and cell.endswith("</r>"):  # xlsxwriter would take it for XML
            sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
        elif cell:
            sheet.write_string(row, column, cell)
    elif isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, dt.date) and cell.year > 1900:
        sheet.write_datetime(row, column, cell, formats[type(cell)])
    elif isinstance(cell, dt.date) or math.isinf(cell):  # which Excel has no value for
        sheet.write_string(row, column, str(cell))
    elif not math.isnan(cell):
        sheet.write_number(row, column, cell)
