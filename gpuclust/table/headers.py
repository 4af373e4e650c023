"""What surrounds the rows in a text file or a sheet: a title, the header and totals."""

import re
from typing import NamedTuple

import numpy as np

from gpuclust.table.numbers import is_blank, looks_numeric
from gpuclust.table.source import Table, quote

SAMPLE = 200
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]  # cleaned


class Top(NamedTuple):
    """The start of the table."""

    first: Row  # the header, or else the first row of data
    names: list[str]
    rows_above_data: int
    notes: list[str]


def find_top(rows: list[Row], width: int, header: int | None, unit: str) -> Top:
    """From the first rows that hold anything. With a `header` line, they start there."""
    if not rows:
        raise ValueError(
            f"there is nothing from {unit} {header} on" if header else "the file is empty"
        )
    if header and rows[0].line != header:
        raise ValueError(f"--header is {header}, but {unit} {header} holds no names")
    sample, notes = [row.cells for row in rows], []
    titles = _count_titles(sample, width) if header is None else 0
    first, sample = rows[titles], sample[titles:]
    place = f"{unit} {first.line}"
    if titles:
        title = next(filter(None, rows[0].cells), "")
        notes.append(
            f"{place} is read as the header; what stands above it is skipped, from {quote(title)} "
            "on (--header chooses another)"
        )
    named = header != 0
    if header is None and not _has_names(above_numbers := _above_numbers(sample)):
        if _is_series(above_numbers):
            notes.append(
                f"{place} is read as the header, though it holds numbers; "
                "if it is data, use --header 0"
            )
        elif any(map(looks_numeric, above_numbers)) or _recurs(sample):
            named = False
            notes.append(
                f"{place} looks like data, not a header, so the columns are column1, column2, ...; "
                f"if it holds their names, use --header {first.line}"
            )
    if len(rows) == titles + named:
        raise ValueError(f"there are no rows below the header on {place}")
    names = first.cells if named else [f"column{i + 1}" for i in range(len(first.cells))]
    return Top(first, names, titles + named, notes)


def _count_titles(sample: list[list[str]], width: int) -> int:
    """How many rows stand above the header. None is given up unless a header follows."""
    wide = {i: sum(map(bool, cells[1:])) for i, cells in enumerate(sample) if len(cells) == width}
    # The header names every column but perhaps the first; failing that, it names some.
    for least in (max(wide.values(), default=0), 1):
        count = next((i for i, filled in wide.items() if filled >= least), 0)
        if not 0 < count < len(sample) - 1 or any(looks_numeric(c[0]) for c in sample[:count]):
            continue
        above = _above_numbers(sample[count:])
        if 2 * sum(map(_is_name, above)) > len(above) or _is_series(above):
            return count
        # Over columns of text alone a header cannot be told from a row, so only a plain title goes.
        if not above and all(len(c) == 1 or (width > 2 and not any(c[1:])) for c in sample[:count]):
            return count
    return 0


def _above_numbers(sample: list[list[str]]) -> list[str]:
    """The first row's cells in the columns that go on with mostly numbers."""
    first, *rest = sample
    rest = [row for row in rest if len(row) == len(first)][: max(20, 20_000 // len(first))]
    found = []
    for i, cell in enumerate(first):
        below = [row[i] for row in rest if not is_blank(row[i])]
        if 2 * sum(map(looks_numeric, below)) > len(below):
            found.append(cell)
    return found


def _is_name(cell: str) -> bool:
    return not is_blank(cell) and not looks_numeric(cell)


def _has_names(cells: list[str]) -> bool:
    """Whether cells above numbers are a header, and not a row with a spreadsheet's error in it."""
    return any(_is_name(cell) and not re.fullmatch("#[A-Z/0]+[!?]", cell) for cell in cells)


def _recurs(sample: list[list[str]]) -> bool:
    first, *rest = sample
    return all(any(row[i : i + 1] == [cell] for row in rest) for i, cell in enumerate(first))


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


def note_empty_rows(table: Table, empty: list[int], first_line: int) -> None:
    """Tell of lines inside the table that are skipped but could have meant a row of blanks."""
    inside = [line for line in empty if first_line < line < table.lines[-1]]
    table.notes += empty_rows_note(table.unit, inside)


def empty_rows_note(unit: str, lines: list[int]) -> list[str]:
    more = f", as are {len(lines) - 1:,} more" if len(lines) > 1 else ""
    return [f"{unit} {lines[0]} holds no values and is skipped{more}"] if lines else []


def note_totals(table: Table) -> None:
    """Tell of a last row that is called a total, or in most columns adds up the others."""
    last = table.values.iloc[-1]
    sums = []
    for _, column in table.values.select_dtypes("number").items():
        numbers = column.to_numpy(np.float64)
        if abs(numbers[-1]) > 0:
            with np.errstate(over="ignore", invalid="ignore"):
                adds_up = np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-4, atol=0)
            sums.append(bool(adds_up) and np.count_nonzero(np.abs(numbers) > 0) > 4)
    named = any(isinstance(cell, str) and _TOTALS.fullmatch(cell) for cell in last)
    if named or (any(sums) and 2 * sum(sums) >= len(sums)):
        table.notes.append(
            f"{table.place(-1)} looks like a row of totals, but is kept; "
            f"--skip-line {table.lines[-1]} leaves it out"
        )
