"""The columns of a file or a frame, as numbers or as categories."""

import difflib
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gpuclust.data.metric import require_width
from gpuclust.data.mixed import as_frame, is_frame
from gpuclust.table.source import Table

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_BLANK_NUMBERS = ("?", "na", "n/a", "#n/a", "nan", "null", "none")


class Columns:
    """One view of both kinds of input. A file knows its lines and its cells' text."""

    def __init__(self, X: Any) -> None:
        self.file = X if isinstance(X, Table) else None
        self.named = self.file is not None or is_frame(X)
        self.frame = X.values if isinstance(X, Table) else as_frame(X)
        self.names: list[Hashable] = list(self.frame.columns)
        self._types: dict[Hashable, str] = {}
        if self.frame.columns.has_duplicates:
            name = self.frame.columns[self.frame.columns.duplicated()][0]
            raise ValueError(f"several columns are named {quoted(name)}; rename them")

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return self.file.place(row) if self.file else f"row {row}"

    def find(self, name: Hashable, option: str) -> Hashable:
        """The column that an option means, which may differ in case."""
        if name in self.names:
            return name
        wanted = str(name).strip().casefold()
        alike = [other for other in self.names if str(other).casefold() == wanted]
        if len(alike) == 1:
            return alike[0]
        close = difflib.get_close_matches(str(name), list(map(str, self.names)), n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {some(self.names)}"
        raise ValueError(f"{option}: there is no column {quoted(name)}; {hint}")

    def match(self, fitted: list[Any], needed: list[Any], model: Any) -> dict[Hashable, Hashable]:
        """This table's name for each needed column of a fit; by position if either has no names."""
        if not self.named or fitted == list(range(len(fitted))):
            require_width(len(self.names), len(fitted), "X", type(model).__name__)
            return dict(zip(fitted, self.names, strict=True))
        own = {name: str(name).strip() if self.file else name for name in needed}
        if lacking := [quoted(name) for name in own.values() if name not in self.frame]:
            raise ValueError(f"the table lacks columns that were clustered: {some(lacking)}")
        return own

    def kind(self, name: Hashable) -> str:
        """By its type: "numbers", "times", "levels" (declared ones), "text" or "objects"."""
        if name not in self._types:
            self._types[name] = infer_dtype(self.frame[name])
        kind = self._types[name]
        if kind == "complex":
            raise ValueError(f"Complex data not supported: column {quoted(name)}")
        if kind in _NUMBERS or kind in _TIMES:
            return "numbers" if kind in _NUMBERS else "times"
        if kind == "mixed" and not all(isinstance(cell, Hashable) for cell in self.frame[name]):
            return "objects"
        return "levels" if kind in ("categorical", "boolean") else "text"

    def numbers(self, name: Hashable) -> tuple[np.ndarray, np.ndarray]:
        """Floats with NaN for blanks, and the rows whose text is no number, which are NaN too."""
        kind, unread = self.kind(name), np.empty(0, int)
        if kind in ("times", "objects"):
            what = "dates or times" if kind == "times" else "lists or other objects"
            raise ValueError(f"column {quoted(name)} holds {what}, not numbers")
        if kind == "numbers" or self._types[name] == "boolean":
            values = self.frame[name].to_numpy(np.float64, na_value=np.nan)
        elif self.file:  # which knows its notation, and warns by itself
            values = self.file.as_numbers(str(name)).to_numpy()
        else:
            levels = self.levels(name)
            read = pd.to_numeric(levels.categories, errors="coerce").to_numpy(np.float64)
            values = np.append(read, np.nan)[levels.codes]
            wordy = np.isnan(read) & ~levels.categories.str.casefold().isin(_BLANK_NUMBERS)
            unread = np.flatnonzero(np.append(wordy, False)[levels.codes])
        if np.isinf(values).any():
            place = self.place(int(np.argmax(np.isinf(values))))
            raise ValueError(f"column {quoted(name)} contains infinity at {place}")
        return values, unread

    def read_numbers(self, name: Hashable) -> np.ndarray:
        """A column that must be numbers. Other text counts as blank, with a warning."""
        values, unread = self.numbers(name)
        if len(unread):
            cell = quoted(self.frame[name].iloc[unread[0]])
            warnings.warn(
                f"in column {quoted(name)}, text counts as blank: {len(unread):,} in all, "
                f"the first {cell} at {self.place(unread[0])}",
                stacklevel=2,
            )
        return values

    def levels(self, name: Hashable) -> pd.Categorical:
        """The values that occur, as trimmed text, so that 1, 1.0 and "1" are one level."""
        return _levels(self.frame[name], self.kind(name))

    def levels_like(self, name: Hashable, known: list[str]) -> pd.Categorical:
        """A column that was text at the fit may hold only cells such as 1.50 in a later file."""
        readings = [self.levels(name)]
        if self.file and not readings[0].categories.isin(known).all():
            readings.append(_levels(self.file.as_text(str(name)), "text"))
        return max(readings, key=lambda levels: levels.categories.isin(known).sum())


def _levels(column: pd.Series, kind: str) -> pd.Categorical:
    if kind == "objects":
        column = column.map(str, na_action="ignore")
    codes, values = pd.factorize(column, sort=kind in ("numbers", "levels"))
    words = np.array([level_name(value) or None for value in values.tolist()], object)
    merged, names = pd.factorize(words, sort=kind == "text")
    ordered = bool(getattr(column.dtype, "ordered", False))
    categories = pd.Index(names, dtype=object)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], categories, ordered=ordered)


def level_name(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value).strip()


def quoted(name: object) -> str:
    """A name or a cell as messages show it: on one line, and short."""
    return repr(shortened(name) if isinstance(name, str) else name)


def shortened(text: object, most: int = 60) -> str:
    text = str(text)
    return text if len(text) <= most else text[: most - 3] + "..."


def some(items: list[Any], most: int = 12) -> str:
    """The start of a list, and how much is left of it."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shortened(item, 100) for item in items[:most]) + more
