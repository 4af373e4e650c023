"""What every reader takes and returns."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gpuclust.table.cell_kinds import Kind, scan_undecorated
from gpuclust.table.cell_store import CellStore
from gpuclust.table.notation import Notation, UnclearCellError


@dataclass(frozen=True)
class Hints:
    """What the user says about a file, as `read_table` documents it."""

    sheet: str | None = None
    header: int | None = None
    decimal: str | None = None
    skip_lines: frozenset[int] = frozenset()


@dataclass
class Table:
    """A file's values, and enough of its text to write it back and to point at a cell."""

    store: CellStore
    header: list[str]  # as written, "" where a column has no name
    positions: list[int]  # of these columns in the store
    lines: np.ndarray  # the line of the file, or the row of the sheet, on which each row starts
    unit: str = "line"
    has_layout: bool = False  # whether the header was looked for, so that `Hints` can move it
    values: pd.DataFrame = field(default_factory=pd.DataFrame)  # typed, under unique names
    notation: Notation = field(default_factory=Notation)
    doubts: dict[str, str] = field(default_factory=dict)  # why a nearly numeric column is text
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading
    label: str | None = None  # the column that the format marks as the known class

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def point_at(self, row: int, position: int) -> str:
        return f"{self.place(row)} has {quote(self.store.cell(row, position))}"

    def as_text(self, name: str) -> pd.Series:
        """A column as it was written, without padding; blanks are missing."""
        return self.store.text(self._position(name)).rename(name)

    def as_numbers(self, name: str) -> pd.Series:
        """A column as floats: $5, 12% and 007 are read, and words are blank, with a warning."""
        if is_numeric_dtype(self.values[name]):
            return self.values[name].astype(np.float64)
        position = self._position(name)
        column = scan_undecorated(self.store, position)
        try:
            values = self.notation.values(column)
        except UnclearCellError as cell:
            where = self.point_at(cell.row, position)
            raise ValueError(f"column {quote(name)}: {where}, {cell.why}") from None
        if count := column.count(Kind.WORD, Kind.DECORATED):
            where = self.point_at(column.first(Kind.WORD, Kind.DECORATED), position)
            more = f", as are {count - 1:,} more cells" if count > 1 else ""
            warnings.warn(
                f"column {quote(name)}: {where}, which is read as a blank{more}", stacklevel=2
            )
        return pd.Series(values, name=name)

    def _position(self, name: str) -> int:
        return self.positions[list(self.values.columns).index(name)]


def check_unique(names: Sequence[str], place: str) -> None:
    """Refuse a header in which a name, and so a command-line option, would be ambiguous."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{place}: {count} columns are named {quote(name)}; rename one")


def quote(text: str) -> str:
    """A cell as messages show it: in quotes, on one line and short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
