"""What every reader takes and returns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpuclust.data.wording import listed
from gpuclust.io.cells.numbers import Notation
from gpuclust.io.cells.store import CellStore

RESULT_SHEETS = ("Segments", "Profile", "Settings")  # after the rows, in a workbook of ours


@dataclass(frozen=True)
class Hints:
    """What the user says about a file, as `read_table` documents it."""

    sheet: str | None = None
    header: int | None = None
    decimal: str | None = None
    skip_lines: frozenset[int] = frozenset()

    @property
    def last_line(self) -> int:
        return max([*self.skip_lines, self.header or 0])

    def skips(self, line: int) -> bool:
        return line in self.skip_lines or line < (self.header or 0)


@dataclass
class FileTable:
    """A file's values, and enough of its text to write it back and to point at a cell."""

    store: CellStore
    header: list[str]  # as written, "" where a column has no name
    lines: np.ndarray  # the line of the file, or the row of the sheet, on which each row starts
    unit: str = "line"
    has_layout: bool = False  # whether the header was looked for, so that `Hints` can move it
    positions: dict[str, int] = field(default_factory=dict)  # in the store, under unique names
    values: pd.DataFrame = field(default_factory=pd.DataFrame)  # typed, under those names
    notation: Notation = field(default_factory=Notation)
    doubts: dict[str, str] = field(default_factory=dict)  # why a nearly numeric column is text
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading
    label: str | None = None  # the column that the format marks as the known class
    key: str | None = None  # the column by which a log was aggregated to these rows
    declared: Collection[int] = ()  # the positions whose type it gives: their text stays text
    index_names: Collection[str] = ()  # of the columns that were the index of a data frame
    # The numbers that cells of text stand for: a sheet's own fractions, or the values of labels.
    own_numbers: dict[int, np.ndarray] = field(default_factory=dict)
    value_labels: dict[str, pd.Series] = field(default_factory=dict)  # of partly labelled numbers
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # (n, d); `values` has its rows

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def as_text(self, name: str) -> pd.Series:
        """A column as it was written, without padding; blanks are missing."""
        if name in self.value_labels:
            return self.value_labels[name].astype(object).rename(name)
        return self.store.text(self.positions[name]).rename(name)


def unique_names(header: Sequence[str]) -> list[str]:
    """A column without a name is called by its position, and a second W is W_2."""
    given = [name or f"column{i + 1}" for i, name in enumerate(header)]
    taken = set(given)
    repeats = Counter[str]()
    names = []
    for name in given:
        repeats[name] += 1
        while repeats[name] > 1 and f"{name}_{repeats[name]}" in taken:
            repeats[name] += 1
        names.append(name if repeats[name] == 1 else f"{name}_{repeats[name]}")
    return names


def repeats_note(header: Sequence[str]) -> list[str]:
    pairs = zip(header, unique_names(header), strict=True)
    numbered = [name for given, name in pairs if given and given != name]
    return [f"repeated names are numbered: {listed(numbered, ', ')}"] if numbered else []
