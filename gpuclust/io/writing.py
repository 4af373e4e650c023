"""Output files: checked before the work, and complete or absent after it."""

import csv
import datetime as dt
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import xlsxwriter

from gpuclust.data.wording import quoted
from gpuclust.io.atomic import replacing
from gpuclust.io.cells.kinds import NUMERIC, SIGN, SPACE, looks_numeric, matches
from gpuclust.io.cells.store import connect, plain_errors
from gpuclust.io.formats.parquet import read_parquet
from gpuclust.io.source import FileTable

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")

Sheets = Mapping[str, list[list[Any]]]  # by name, rows of plain values under a row of headings

_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_MOST_CHARACTERS = 32_767
_WAY_OUT = "write CSV or Parquet"
_WIDEST = 100  # characters, of a column in `Sheets`


class Percentage(float):
    """A share that a sheet shows as one."""


def check_output(path: Path, flag: str, suffixes: Sequence[str], source: Path) -> None:
    """Refuse a path that cannot be written, or that is the input under any name.

    With no `suffixes`, any will do.
    """
    if path.is_dir():
        raise ValueError(f"{flag}: {path} is a folder; give a file name")
    if path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"{flag}: {path} is the input file; choose another name")
    if (
        source.is_dir()
        and path.suffix.lower() == ".parquet"
        and source.resolve() in path.resolve().parents
    ):
        raise ValueError(f"{flag}: {path} would become part of the input; choose another folder")
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag}: the name {path} must end in {' or '.join(suffixes)}")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"{flag}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"{flag}: no permission to write {path}")


def added_names(table: FileTable, names: Sequence[str]) -> list[str]:
    """A table of trips has a `distance` of its own, so ours is then `cluster_distance`."""
    taken = {name.casefold() for name in table.values.columns} - {"cluster"}
    return [f"cluster_{name}" if name in taken else name for name in names]


def check_room(
    path: Path, table: FileTable, added: Sequence[str], n_rows: int | None = None
) -> None:
    """Refuse added columns whose names are taken, and a table that the format cannot hold."""
    names = {name.casefold(): name for name in table.values.columns}  # as spreadsheets match them
    for name in added:
        if name.casefold() in names:
            raise ValueError(
                f"the input already has a column {quoted(names[name.casefold()])}, and -o would "
                "add another; rename it or delete it"
            )
    if path.suffix.lower() == ".xlsx":
        _check_sheet_room(table, len(added), len(table.lines) if n_rows is None else n_rows)
    if path.suffix.lower() == ".parquet" and len(names) < len(table.header):
        lost = next(name for name in table.values.columns if names[name.casefold()] != name)
        raise ValueError(
            f"the columns {quoted(lost)} and {quoted(names[lost.casefold()])} differ only in case, "
            "so one would be renamed in Parquet; write CSV"
        )


def write_rows(
    path: Path,
    table: FileTable,
    added: Mapping[str, np.ndarray],
    rows: np.ndarray | None = None,
    header: bool = True,
    sheets: Sheets | None = None,
) -> None:
    """Write the input's rows, or those at the positions `rows`, and the added columns.

    Text without a `header` is a later part for `join_parts`. Only a workbook gets the `sheets`.
    """
    n = len(table.lines if rows is None else rows)
    suffix = path.suffix.lower()
    check_room(path, table, list(added), n)
    if any(len(column) != n for column in added.values()):
        raise ValueError(f"each added column must have {n:,} entries")
    beside = {f"a{i}": np.asarray(column) for i, column in enumerate(added.values())}
    connection = table.store.connection
    with replacing(path) as scratch, plain_errors(f"{path} cannot be written"):
        if suffix in (".csv", ".tsv"):
            text = connection.sql(_select(table, [*_as_text(table), *beside], beside, rows))
            names = [*table.header, *added] if header else None
            _write_csv(scratch, names, text, "," if suffix == ".csv" else "\t")
            return
        cells, numbers = _as_typed(table, suffix, rows)
        query = _select(table, [*cells, *beside], beside | numbers, rows)
        if suffix == ".xlsx":
            _write_book(scratch, [*table.header, *added], connection.execute(query), sheets or {})
        else:
            typed = connection.sql(query)
            named = zip(typed.columns, [*table.values.columns, *added], strict=True)
            aliases = (duckdb.ColumnExpression(column).alias(name) for column, name in named)
            typed.select(*aliases).write_parquet(str(scratch))


def join_parts(parts: Sequence[Path], path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        connection = connect()
        connection.execute("SET threads = 1")  # more would buffer their rows to keep the order
        with plain_errors("the output cannot be written"):
            read_parquet(connection, parts, union_by_name=True).write_parquet(str(path))
        return
    with path.open("wb") as file:
        for part in parts:
            with part.open("rb") as lines:
                shutil.copyfileobj(lines, file)
            part.unlink()


def _select(
    table: FileTable, columns: list[str], beside: dict[str, np.ndarray], rows: np.ndarray | None
) -> str:
    """A query of the stored cells, beside arrays that have an entry for each written row."""
    order = np.arange(len(table.lines if rows is None else rows))
    source = order if rows is None else np.asarray(rows)
    frame = pd.DataFrame({"place": order, "source": source, **beside}, copy=False)
    table.store.connection.register("beside", frame)
    join = "POSITIONAL JOIN beside"
    if rows is not None:
        join = "JOIN beside ON cells.rowid = source ORDER BY place"
    listed = ", ".join(f"{column} AS o{i}" for i, column in enumerate(columns))
    return f"SELECT {listed} FROM cells {join}"


def _as_text(table: FileTable) -> list[str]:
    """SQL for each column as written, with an apostrophe before what would run as a formula."""
    columns = []
    for i, (_, values) in zip(table.positions.values(), table.values.items(), strict=True):
        cell = f"c{i}::VARCHAR"
        if _holds_days(table, i, values):
            cell = f"c{i}::DATE"
        elif values.dtype.kind not in "iufbM":
            starts = f"regexp_matches({cell}, '^(?:{SPACE}|\\s)*[-=+@]\\s*\\S')"
            formula = f"{starts} AND NOT {matches(cell, NUMERIC)}"
            word = f"WHEN {cell} >= 'A' AND {cell} < '{{' THEN {cell}"  # which needs no pattern
            cell = f"CASE {word} WHEN {formula} THEN chr(39) || {cell} ELSE {cell} END"
        columns.append(cell)
    return columns


def _holds_days(table: FileTable, position: int, values: pd.Series) -> bool:
    """A sheet's dates are stored as midnights."""
    stamps = table.has_layout and table.store.types[position] == "TIMESTAMP"
    return stamps and values.dt.normalize().equals(values)


def _as_typed(
    table: FileTable, suffix: str, rows: np.ndarray | None
) -> tuple[list[str], dict[str, np.ndarray]]:
    """SQL for each column, with numbers as numbers unless digits would be lost; and those."""
    columns = []
    numbers = {}
    for i, (_, values) in zip(table.positions.values(), table.values.items(), strict=True):
        cell = f"c{i}"
        kind = values.dtype.kind
        stored = table.store.types[i]
        exact = suffix == ".parquet" and (kind == "i" or stored != "VARCHAR")
        if _holds_days(table, i, values):
            cell += "::DATE"
        elif stored == "VARCHAR" and i in table.declared:
            pass
        elif kind not in "iuf":
            plain = stored in ("BOOLEAN", "DATE", "TIMESTAMP")
            cell += "" if exact or plain else "::VARCHAR"
        elif not exact and _has_long_integers(table, i, values):
            cell += "::VARCHAR"
        elif stored == "VARCHAR":
            cell = f"n{i}"
            numbers[cell] = values.to_numpy() if rows is None else values.to_numpy()[rows]
        elif stored == "FLOAT" and suffix == ".xlsx":
            cell += "::VARCHAR::DOUBLE"  # or 0.1 would show as 0.100000001
        columns.append(cell)
    return columns, numbers


def _has_long_integers(table: FileTable, position: int, values: pd.Series) -> bool:
    """Card numbers and the like, of which a float keeps only 15 digits."""
    if not values.abs().max() >= 1e15:
        return False
    long = matches(f"c{position}::VARCHAR", SIGN + "[0-9]{16,}")
    return bool(table.store.fetch(f"SELECT count(*) FROM cells WHERE {long}")[0][0])


def _write_csv(
    path: Path, header: list[str] | None, rows: duckdb.DuckDBPyRelation, separator: str
) -> None:
    body = path if header is None else path.with_name(path.name + ".rows")
    rows.write_csv(str(body), sep=separator, header=False)
    if header is None:
        return
    with path.open("w", encoding="utf-8", newline="") as file, body.open("rb") as lines:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerow(map(_defuse, header))
        file.flush()
        shutil.copyfileobj(lines, file.buffer)


def _defuse(name: str) -> str:
    is_formula = len(name) > 1 and name.lstrip()[:1] in "=+-@" and not looks_numeric(name)
    return "'" + name if is_formula else name


def _check_sheet_room(table: FileTable, n_added: int, n_rows: int) -> None:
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
                where = f"{table.place(rows[0])} has more in {quoted(str(name))}"
                raise ValueError(f"{limit}, but {where}; {_WAY_OUT}")


def _write_book(path: Path, header: list[str], rows: Any, sheets: Sheets) -> None:
    """Write a cursor's rows, and then the `sheets`. Text is never a formula, a link or a number.

    `path` lies in a scratch folder, which holds the rows until they are packed.
    """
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
    for name, lines in sheets.items():
        _add_sheet(book, name, lines)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _add_sheet(book: Any, name: str, lines: list[list[Any]]) -> None:
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 1)
    wrapped = book.add_format({"text_wrap": True, "valign": "top"})
    formats: dict[type, Any] = {
        Percentage: book.add_format({"num_format": "0.0%", "valign": "top"})
    }
    for column, down in enumerate(zip_longest(*lines)):
        texts = (part for cell in down if isinstance(cell, str) for part in cell.splitlines())
        width = max(map(len, texts), default=0) + 2
        sheet.set_column(column, column, min(max(width, 11), _WIDEST), wrapped)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    for row, cells in enumerate(lines):
        for column, cell in enumerate(cells):
            if cell is not None:
                _write_cell(sheet, row, column, cell, formats)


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
        sheet.write_number(row, column, cell, formats.get(type(cell)))
