"""The columns of a file or a frame, as numbers or as categories."""

import difflib
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gpuclust.data.arrays import require_width
from gpuclust.data.frames import match_columns, plain_name
from gpuclust.data.mixed import NUMBER_TYPES, TIME_TYPES, as_frame, factorise, is_frame
from gpuclust.data.warning import warn_caller
from gpuclust.data.wording import quoted, some
from gpuclust.io.cells.numbers import (
    OTHER_MARK,
    Notation,
    NumberSpelling,
    UnclearCellError,
    read_amounts,
)
from gpuclust.io.cells.values import if_no_data
from gpuclust.io.source import FileTable
from gpuclust.table.dates import typed_days, written_days

_NOTED_COLUMNS = 10


class Numbers(NamedTuple):
    """A column as numbers, and what it took to read it so."""

    values: np.ndarray  # NaN for blanks and words
    spelling: NumberSpelling
    words: pd.Series  # by row, the cells that are no numbers
    dropped: list[str]  # units and symbols
    guess: str  # about a mark that may be of thousands or of decimals


class Columns:
    """One view of both kinds of input. A file knows its lines and its cells' text."""

    def __init__(self, X: Any) -> None:
        if _is_list_of_texts(X):
            X = np.array(X, object)[:, None]
        elif isinstance(X, pd.Series) and infer_dtype(X) == "string":
            X = X.to_frame(0 if X.name is None else X.name)
        self.file = X if isinstance(X, FileTable) else None
        self.named = self.file is not None or is_frame(X)
        self.frame = X.values if isinstance(X, FileTable) else as_frame(X)
        self.names: list[Hashable] = list(map(plain_name, self.frame.columns))
        self._positions = {name: position for position, name in enumerate(self.names)}
        self.notes: dict[Hashable, str] = {}  # what was guessed about a column, for the user
        self._types: dict[Hashable, str] = {}
        for position, name in enumerate(self.names):
            if self._positions[name] != position:
                raise ValueError(f"several columns are named {quoted(name)}; rename them")

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: Hashable) -> pd.Series:
        """By position, since pandas gives NaN, tuples and dates meanings of their own as keys."""
        return self.frame.iloc[:, self._positions[name]]

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return self.file.place(row) if self.file else f"row {row}"

    def find(self, name: Hashable, option: str) -> Hashable:
        """The column that an option means, which may differ in case."""
        if (name := plain_name(name)) in self._positions:
            return name
        wanted = str(name).strip().casefold()
        alike = [other for other in self.names if str(other).casefold() == wanted]
        if len(alike) == 1:
            return alike[0]
        close = difflib.get_close_matches(str(name), list(map(str, self.names)), n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {some(self.names)}"
        raise ValueError(f"{option}: there is no column {quoted(name)}; {hint}")

    def match(self, fitted: list[Any], needed: list[Any], owner: str) -> dict[Hashable, Hashable]:
        """This table's name for each needed column of a fit; by position if either has no names."""
        if not self.named or fitted == list(range(len(fitted))):
            require_width(len(self.names), len(fitted), "X", owner)
            return dict(zip(fitted, self.names, strict=True))
        own = {name: str(name).strip() if self.file else plain_name(name) for name in needed}
        fault = "columns that were clustered: {all}"
        match_columns(self.names, list(own.values()), "the table", fault)
        return own

    def kind(self, name: Hashable) -> str:
        """By its type: "numbers", "times", "levels" (declared ones), "text" or "objects"."""
        if name not in self._types:
            self._types[name] = infer_dtype(self[name])
        kind = self._types[name]
        if kind == "complex":
            raise ValueError(f"Complex data not supported: column {quoted(name)}")
        if kind in NUMBER_TYPES or kind in TIME_TYPES:
            return "numbers" if kind in NUMBER_TYPES else "times"
        untyped = kind in ("mixed", "mixed-integer", "unknown-array")
        if untyped and not all(isinstance(cell, Hashable) for cell in self[name]):
            return "objects"
        return "levels" if kind in ("categorical", "boolean") else "text"

    def vectors(self, name: Hashable) -> np.ndarray | None:
        """Arrays or lists of floats of one length, as an (n, d) block. None for any other column.

        A blank is a row of NaN. The block may be the file's own: never write to it.
        """
        if self.file:
            return self.file.vectors.get(str(name))
        if self.kind(name) != "objects":
            return None
        cells = self[name].dropna().to_numpy()
        filled = self[name].notna().to_numpy(copy=True)
        try:
            filled[filled] = [len(cell) > 0 for cell in cells]
            stacked = np.array([cell for cell in cells if len(cell)])
        except (TypeError, ValueError):  # a cell has no length, or the lengths differ
            return None
        if stacked.dtype in (np.int8, np.uint8):  # quantised
            stacked = stacked.astype(np.float32)
        if stacked.dtype.kind != "f" or stacked.ndim != 2 or stacked.shape[1] < 2:
            return None
        if filled.all():
            return stacked
        block = np.full((len(self), stacked.shape[1]), np.nan, stacked.dtype)
        block[filled] = stacked
        return block

    def numbers(self, name: Hashable, unit: str = "", decimal: str | None = None) -> Numbers:
        """Text is read by the file's habits or, where it proves none, by a fit's `decimal`."""
        kind = self.kind(name)
        if kind in ("times", "objects"):
            what = "dates or times" if kind == "times" else "lists or other objects"
            raise ValueError(f"column {quoted(name)} holds {what}, not numbers")
        notation = self.file.notation if self.file else Notation(assumed=True)
        misread = False
        if notation.assumed and decimal:
            misread = decimal != notation.mark and self._is_written(name)
            notation = Notation(decimal)
        if self._types[name] == "boolean" or (kind == "numbers" and not misread):
            values = self[name].to_numpy(np.float64, na_value=np.nan)
            mark = notation.mark if self._is_written(name) and not notation.mixed else "."
            found = Numbers(
                values, NumberSpelling(decimal=mark), pd.Series([], dtype=object), [], ""
            )
        else:
            found = self._parsed(name, unit, notation)
        if misread and decimal == "." and self.file and name in self.file.doubts:
            doubt = self.file.doubts[str(name)]
            found = found._replace(guess=f"with the fit's decimal point, though {doubt}")
        return self._finite(name, found)

    def _finite(self, name: Hashable, found: Numbers) -> Numbers:
        """Infinity is a blank in a file, as the word inf is. A program must deal with its own."""
        rows = np.flatnonzero(infinite := np.isinf(found.values))
        if not len(rows):
            return found
        if not self.file:
            raise ValueError(f"column {quoted(name)} contains infinity at {self.place(rows[0])}")
        words = pd.Series(found.values[rows].astype(str), rows, object)
        return found._replace(values=np.where(infinite, np.nan, found.values), words=words)

    def days(self, name: Hashable, usual: str = "") -> Numbers:
        """Dates as days since 1970. The `usual` format decides where the cells leave a doubt."""
        column = self[name]
        try:
            is_typed = column.dtype.kind == "M"
            days = typed_days(column) if is_typed else written_days(self.levels(name), usual)
        except UnclearCellError as cell:
            raise ValueError(
                f"column {quoted(name)} has {quoted(column.iloc[cell.row])} at "
                f"{self.place(cell.row)}, {cell.why}; write the dates as 2024-02-01"
            ) from None
        unread = np.flatnonzero(np.isnan(days.values) & column.notna().to_numpy())
        words = pd.Series(column.iloc[unread].tolist(), unread, object)
        return Numbers(days.values, NumberSpelling(date=days.format), words, [], "")

    def read_numbers(self, name: Hashable, spelling: NumberSpelling) -> np.ndarray:
        """A column that was numeric at the fit. A note tells of anything but its known unit."""
        if spelling.date:
            found = self.days(name, spelling.date)
        else:
            found = self.numbers(name, spelling.unit, spelling.decimal)
        self.note(name, found._replace(dropped=[u for u in found.dropped if u != spelling.unit]))
        return found.values

    def note(self, name: Hashable, found: Numbers, advice: str = "") -> None:
        """Say in one line how text was read as numbers, unless it was plain."""
        parts = [f"without {', '.join(map(quoted, found.dropped))}"] if found.dropped else []
        if len(found.words):
            lone = len(found.words) == 1
            hint = if_no_data(self.file, found.words.index[0]) if self.file and lone else ""
            parts.append(f"with blanks for other text, such as {self.first_of(found.words)}{hint}")
        if found.guess:
            parts.append(found.guess)
        if parts:
            what = "dates" if found.spelling.date else "numbers"
            self.notes[name] = (
                f"column {quoted(name)} is read as {what}, {', '.join(parts)}{advice}"
            )

    def first_of(self, cells: pd.Series) -> str:
        return f"{quoted(cells.iloc[0])} at {self.place(cells.index[0])}"

    def levels(self, name: Hashable) -> pd.Categorical:
        """The values that occur, as trimmed text, so that 1, 1.0 and "1" are one level."""
        return _levels(self[name], self.kind(name))

    def named_levels(self, name: Hashable) -> pd.Categorical:
        """Of a column that is said to hold categories, where 1.1 and 1.10 are two."""
        return self._as_written(name, []) if self._spelling_counts(name) else self.levels(name)

    def levels_like(self, name: Hashable, known: list[str]) -> pd.Categorical:
        """A column that was text at the fit may hold only cells such as 1.50 in a later file."""
        levels = self.levels(name)
        if not self.file or (
            levels.categories.isin(known).all() and not self._spelling_counts(name)
        ):
            return levels
        readings = self._as_written(name, known), levels
        return min(readings, key=lambda cells: np.sum(cells.notna() & ~cells.isin(known)))

    def _is_written(self, name: Hashable) -> bool:
        """Whether a file holds the column as text, whatever it was read as."""
        file = self.file
        return file is not None and file.store.types[file.positions[str(name)]] == "VARCHAR"

    def _spelling_counts(self, name: Hashable) -> bool:
        if not (self.file and self.kind(name) == "numbers" and self._is_written(name)):
            return False
        declared = self.file.positions[str(name)] in self.file.declared
        return declared or bool((self[name] % 1 > 0).any())

    def _text(self, name: Hashable) -> pd.Series:
        if self.file and self.kind(name) != "text":
            return self.file.as_text(str(name))
        return self[name]

    def _as_written(self, name: Hashable, known: list[str]) -> pd.Categorical:
        """NA among numbers stays a blank, unless it is a known level."""
        text = self._text(name)
        return _levels(text.where(self[name].notna() | text.isin(known)), "text")

    def _parsed(self, name: Hashable, unit: str, notation: Notation) -> Numbers:
        typed = self._numbers_among_text(name)
        levels = _levels(self._text(name).where(np.isnan(typed)), "text")
        amounts = read_amounts(levels.categories.tolist(), unit, notation)
        values = np.where(np.isnan(typed), np.append(amounts.values, np.nan)[levels.codes], typed)
        cells = pd.Series(levels)
        guess = ""
        if amounts.guessed is not None:
            mark = OTHER_MARK[amounts.decimal]
            example = self.first_of(cells[levels.codes == amounts.guessed])
            guess = f"with {mark!r} for thousands in {example} (if decimals, use --decimal {mark})"
        words = cells[np.append(amounts.is_word, False)[levels.codes]]
        return Numbers(values, NumberSpelling(unit, amounts.decimal), words, amounts.dropped, guess)

    def _numbers_among_text(self, name: Hashable) -> np.ndarray:
        """The cells that have a value of their own, which no notation changes; NaN elsewhere."""
        none = np.full(len(self), np.nan)
        if self.file:
            return self.file.own_numbers.get(self.file.positions[str(name)], none)
        if self._types[name] == "string":
            return none
        return np.array([c if isinstance(c, Real) else np.nan for c in self[name]], float)


def _is_list_of_texts(X: Any) -> bool:
    """Blanks may be among them."""
    is_flat = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)
    return is_flat and infer_dtype(X) == "string"


def _levels(column: pd.Series, kind: str) -> pd.Categorical:
    if kind == "objects":
        column = column.astype(object).map(str, na_action="ignore")
    codes, values = factorise(column, sort=kind in ("numbers", "levels"))
    words = np.array([level_name(value) or None for value in values.tolist()], object)
    merged, names = pd.factorize(words, sort=kind == "text")
    ordered = bool(getattr(column.dtype, "ordered", False))
    categories = pd.Index(names, dtype=object)
    return pd.Categorical.from_codes(np.append(-1, merged)[codes], categories, ordered=ordered)


def first_notes(pieces: Iterable[dict[Hashable, str]]) -> dict[Hashable, str]:
    """For each column, the note of the first piece of a table that has one."""
    notes: dict[Hashable, str] = {}
    for own in pieces:
        notes |= {name: note for name, note in own.items() if name not in notes}
    return notes


def warn_of(notes: dict[Hashable, str]) -> list[str]:
    """One line for each of the first columns, and one for the rest. Returns the lines."""
    lines = list(notes.values())[:_NOTED_COLUMNS]
    if rest := list(notes)[_NOTED_COLUMNS:]:
        lines.append(f"text was judged in the same way in {some(list(map(quoted, rest)))}")
    for line in lines:
        warn_caller(line)
    return lines


def level_name(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value).strip()
