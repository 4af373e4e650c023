"""What surrounds the rows in a text file or a sheet: a title, the header and totals."""

import re
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpuclust.data.wording import quoted
from gpuclust.io.cells.kinds import is_blank, looks_numeric
from gpuclust.io.source import FileTable, repeats_note

SAMPLE = 200
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class TableStart(NamedTuple):
    """The start of the table."""

    line: int  # of the header, or else of the first row of data
    names: list[str]
    named: bool  # whether there is a header
    notes: list[str]


def find_top(rows: dict[int, list[str]], width: int, header: int | None, unit: str) -> TableStart:
    """From the first rows that hold anything, by line. With a `header` line, they start there."""
    if header and header not in rows:
        raise ValueError(f"--header is {header}, but {unit} {header} holds no names")
    if not rows:
        raise ValueError("the file is empty")
    sample = list(rows.values())
    notes = []
    full = [cells for cells in sample if len(cells) == width]
    if full and (header or not _mostly_names(_above_numbers(full))):
        used = max(map(_used_width, full))
        sample = [_evened(cells, used, width) for cells in sample]
    titles = _count_titles(sample, width) if header is None else 0
    above = sample[:titles]
    sample = sample[titles : titles + SAMPLE]
    line = list(rows)[titles]
    place = f"{unit} {line}"
    if above and len(above[-1]) == width and repeats_note(sample[0]):
        sample[0] = _under_groups(sample[0], above.pop())
        notes.append(f"{place} and the one above it are read as one header")
    if above:
        title = next(filter(None, above[0]), "")
        notes.append(
            f"{place} is read as the header; what stands above it is skipped, from {quoted(title)} "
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
                f"if it holds their names, use --header {line}"
            )
    if len(rows) == titles + named:
        raise ValueError(f"there are no rows below the header on {place}")
    names = sample[0]
    if not named:
        names = [f"column{i + 1}" for i in range(len(names))]
    elif len(names) == width - 1 and _have_row_names(names, sample[1:]):
        names = ["", *names]
        notes.append(f"{place} has one name too few, so the first column is taken for row names")
    if named and _fills_gaps(names, sample[1]) and _is_series(_above_numbers(sample[1:])):
        below = list(rows)[titles + 1]
        notes.append(f"{unit} {below} is read as data; if it holds names, use --header {below}")
    return TableStart(line, names, named, notes + repeats_note(names))


def _used_width(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _evened(cells: list[str], used: int, width: int) -> list[str]:
    """Separators may end each row but not the header, or the header alone."""
    fits = len(cells) > 1 and used <= _used_width(cells) <= width
    return (cells + [""] * width)[:width] if fits else cells


def _fills_gaps(names: list[str], cells: list[str]) -> bool:
    return any(cell and not name for name, cell in zip(names[1:], cells[1:], strict=False))


def _under_groups(names: list[str], groups: list[str]) -> list[str]:
    """2020 and 2021 under Sales and a gap are Sales 2020 and Sales 2021."""
    spread = accumulate(groups, lambda left, group: str(group or left))
    return [" ".join(dict.fromkeys(pair)).strip() for pair in zip(spread, names, strict=True)]


def _have_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """As R writes them: they all differ, and the header has no cell for them."""
    return len({cells[0] for cells in rows}) == len(rows) and not any(map(looks_numeric, names))


def _count_titles(sample: list[list[str]], width: int) -> int:
    """How many rows stand above the header. None is given up unless a header follows."""
    full = [len(cells) == width for cells in sample] + [True]
    wide = {i: sum(map(bool, c[1:])) for i, c in enumerate(sample) if full[i] and full[i + 1]}
    # The header names every column but perhaps the first; failing that, it names some.
    for least in (max(wide.values(), default=0), 1):
        count = next((i for i, filled in wide.items() if filled >= least), 0)
        if not 0 < count < len(sample) - 1 or any(looks_numeric(c[0]) for c in sample[:count]):
            continue
        above = _above_numbers(sample[count : count + SAMPLE])
        if _mostly_names(above) or _is_series(above):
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


def _mostly_names(cells: list[str]) -> bool:
    return 2 * sum(map(_is_name, cells)) > len(cells)


def _has_names(cells: list[str]) -> bool:
    """Whether cells above numbers are a header, and not a row with a spreadsheet's error in it."""
    return any(_is_name(cell) and not re.fullmatch("#[A-Z/0]+[!?]", cell) for cell in cells)


def _recurs(sample: list[list[str]]) -> bool:
    first, *rest = sample
    return all(any(row[i : i + 1] == [cell] for row in rest) for i, cell in enumerate(first))


def _is_series(cells: list[str]) -> bool:
    """Whether numbers are plausible column names: rising years or even steps, perhaps in turns."""
    cells = [cell for cell in cells if cell]
    if not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells):
        return False
    numbers = [int(cell) for cell in dict.fromkeys(cells)]
    if len(numbers) < 2 or cells != cells[: len(numbers)] * (len(cells) // len(numbers)):
        return False
    steps = np.diff(numbers)
    years = numbers[0] >= 1800 and numbers[-1] <= 2200
    even = len(set(steps)) == 1 and (len(numbers) > 2 or numbers == [0, 1])
    return bool(steps.min() > 0) and (years or even)


def empty_rows_note(unit: str, lines: list[int]) -> list[str]:
    """Of lines inside the table that are skipped, but could have meant a row of blanks."""
    more = f", as are {len(lines) - 1:,} more" if len(lines) > 1 else ""
    return [f"{unit} {lines[0]} holds no values and is skipped{more}"] if lines else []


def note_totals(table: FileTable) -> None:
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
