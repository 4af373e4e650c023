"""CSV and TSV. The layout is checked line by line, and DuckDB is left nothing to guess."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.table.numbers import has_decimal_commas, is_blank, looks_numeric, parse_column
from gpuclust.table.records import Record, find_layout, records, split
from gpuclust.table.source import Table, check_unique, quote

_SAMPLE = 200
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
# One name above lines such as 44992,81.
_ONE_COLUMN_WITH_COMMAS = re.compile(r"\s*+[^,;|\t\n]++\n(?:\s*+-?[0-9]++(?:,[0-9]++)? *+\n)++\s*")


def parse_delimited(text: str) -> Table:
    """Read delimited text whose lines all end in a line feed."""
    separator, width = (";", 1) if _ONE_COLUMN_WITH_COMMAS.fullmatch(text) else find_layout(text)
    found = list(records(text, separator))
    rows = [record for record in found if not record.empty or width == 1]
    if not rows:
        raise ValueError("the file is empty")
    rows = rows[_count_title_lines(rows, separator, width) :]
    first = rows[0]
    _check_widths(rows, separator)
    _report_empty_rows(found, rows)

    header = _read_header(rows, separator)
    if header is None:
        header = [f"column{i + 1}" for i in range(first.width)]
    else:
        rows = rows[1:]
    if not rows:
        raise ValueError(f"there are no rows below the header on line {first.line}")

    cells = _split_rows(rows, separator)
    # Spreadsheets leave separators after the last column.
    cells = cells[
        [i for i, name in enumerate(header) if name or "".join(cells[i].tolist()).strip()]
    ]
    names = [header[i] or f"column{i + 1}" for i in cells]
    check_unique(names, first.line)

    lines = [record.line for record in rows]
    decimal_commas = has_decimal_commas(cells)
    values, doubts = {}, {}
    for name, i in zip(names, cells, strict=True):
        values[name], doubt = parse_column(cells[i], lines, decimal_commas)
        if doubt:
            doubts[name] = doubt
    cells.columns = [header[i] for i in cells]
    table = Table(pd.DataFrame(values), cells, lines, doubts)
    _report_totals(table)
    return table


def _count_title_lines(rows: list[Record], separator: str, width: int) -> int:
    """How many records stand above the header. None is given up unless a header follows."""
    sample = [split(record, separator) for record in rows[:_SAMPLE]]
    count = 0
    for cells in sample[:-2]:
        lone = width > 1 and bool(cells[0]) and not any(cells[1:])
        if not (lone or len(cells) != width) or looks_numeric(cells[0]):
            break
        count += 1
    if not count or len(sample[count]) != width:
        return 0
    # Over columns of text alone a header cannot be told from a row, so only a plain title goes.
    above_numbers = _above_numbers(sample[count:])
    plain = all(len(cells) == 1 for cells in sample[:count])
    if not ((_has_names(above_numbers) or _is_series(above_numbers)) if above_numbers else plain):
        return 0
    warnings.warn(
        f"line {rows[count].line} is read as the header; what stands above it is skipped, "
        f"from {quote(rows[0].text)} on",
        stacklevel=5,
    )
    return count


def _read_header(rows: list[Record], separator: str) -> list[str] | None:
    """The first record's cells, unless it is a row like the others."""
    first, *rest = sample = [split(record, separator) for record in rows[:_SAMPLE]]
    above_numbers = _above_numbers(sample)
    line = rows[0].line
    if _has_names(above_numbers):
        return first
    if _is_series(above_numbers):
        warnings.warn(
            f"line {line} is read as the header, though it holds numbers; "
            "if it is data, add a line of column names above it",
            stacklevel=5,
        )
        return first
    recurs = all(any(row[i] == cell for row in rest) for i, cell in enumerate(first))
    if not (recurs or any(map(looks_numeric, above_numbers))):
        return first
    warnings.warn(
        f"line {line} looks like data, not a header, so the columns are column1, column2, ...",
        stacklevel=5,
    )
    return None


def _above_numbers(sample: list[list[str]]) -> list[str]:
    """The first record's cells in the columns that go on with mostly numbers."""
    first, *rest = sample
    found = []
    for i, cell in enumerate(first):
        below = [row[i] for row in rest if len(row) == len(first) and not is_blank(row[i])]
        if 2 * sum(map(looks_numeric, below)) > len(below):
            found.append(cell)
    return found


def _has_names(cells: list[str]) -> bool:
    return any(not is_blank(cell) and not looks_numeric(cell) for cell in cells)


def _is_series(cells: list[str]) -> bool:
    """Whether numbers are plausible column names: rising years, or positions in even steps."""
    cells = [cell for cell in cells if cell]
    if len(cells) < 2 or not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    steps = np.diff(numbers)
    years = numbers[0] >= 1800 and numbers[-1] <= 2200
    even = len(set(steps)) == 1 and (len(numbers) > 2 or numbers == [0, 1])
    return bool(steps.min() > 0) and (years or even)


def _check_widths(rows: list[Record], separator: str) -> None:
    first = rows[0]
    for record in rows:
        if record.width != first.width:
            advice = (
                f"delete the extra {separator!r}, or put double quotes around the cell that has it"
                if record.width > first.width
                else "complete the line or delete it"
            )
            raise ValueError(
                f"line {record.line} has {record.width} cell{'s' * (record.width > 1)} but "
                f"line {first.line} has {first.width}: {quote(record.text)}; {advice}"
            )


def _report_empty_rows(found: list[Record], rows: list[Record]) -> None:
    """Warn of lines inside the table that are skipped but could have meant a row of blanks."""
    first, last = rows[0], rows[-1]
    if first.width > 1:
        empty = [row.line for row in found if row.empty and first.line < row.line < last.line]
    else:
        taken = {row.line + i for row in rows for i in range(row.text.count("\n") + 1)}
        empty = [line for line in range(first.line, last.line) if line not in taken]
    if empty:
        more = f", as are {len(empty) - 1:,} more" if len(empty) > 1 else ""
        warnings.warn(f"line {empty[0]} holds no values and is skipped{more}", stacklevel=5)


def _report_totals(table: Table) -> None:
    numbers = table.values.select_dtypes("number").to_numpy(dtype=np.float64)
    numbers = numbers[:, np.abs(numbers[-1]) > 0]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.isclose(np.nansum(numbers[:-1], axis=0), numbers[-1], rtol=1e-6, atol=0)
    named = any(_TOTALS.fullmatch(cell.strip()) for cell in table.cells.iloc[-1])
    if named or (len(numbers) > 4 and sums.size and sums.all()):
        warnings.warn(
            f"line {table.lines[-1]} looks like a row of totals; it is kept, so delete it if it is",
            stacklevel=5,
        )


def _split_rows(rows: list[Record], separator: str) -> pd.DataFrame:
    """The cells of records of equal width, as text, in columns 0, 1, ..."""
    import duckdb

    width = rows[0].width
    longest = 4 * max(len(record.text) for record in rows) + 2
    settings: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # DuckDB gets a copy, never the user's path, which it would expand as a glob or a URL.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=settings) as connection:
        copy = Path(folder, "rows.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(record.text + "\n" for record in rows)
        try:
            cells = connection.read_csv(
                str(copy),
                auto_detect=False,
                header=False,
                columns={f"c{i}": "VARCHAR" for i in range(width)},
                delimiter=separator,
                quotechar='"',
                escapechar='"',
                max_line_size=max(longest, 2_000_000),
                parallel=False,
            ).df()
        except duckdb.Error as error:
            raise ValueError(f"the rows cannot be split: {str(error).splitlines()[0]}") from None
    return cells.astype(object).fillna("").set_axis(range(width), axis="columns")
