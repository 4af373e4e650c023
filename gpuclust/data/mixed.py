"""Tables of numbers and categories, as one array of floats and one of integer codes.

Every categorical column gets its codes from `factorise` at a fit, and from `recode` after it.
"""

from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from pandas.api.types import infer_dtype

from gpuclust.data.arrays import Source, refuse_dask, require_width
from gpuclust.data.frames import column_names, from_arrow, match_columns
from gpuclust.data.levels import holds_lists, warn_if_no_categories, warn_of_new_levels
from gpuclust.ops.transfer import is_array, is_cudf, to_numpy
from gpuclust.released import Stored

MISSING = 0  # the code of a blank, which is a level of its own; level i has the code i + 1
UNSEEN = -1  # the code of a value that was not there at the fit, which matches no level

# As pandas' `infer_dtype` calls them.
NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal"}
TIME_TYPES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}

_THE_COLUMN = "the column {first!r}"


class Encoded(NamedTuple):
    numbers: np.ndarray  # (n, numeric columns), float32 if all of them are; NaN where missing
    codes: np.ndarray  # (n, categorical columns), int32


@dataclass(frozen=True)
class Layout(Stored):
    """The columns of the table that a model was fitted on."""

    columns: list[Hashable]
    named: bool  # whether it was a data frame
    numeric: list[int]  # positions
    categorical: list[int]
    levels: list[pd.Index]  # of each categorical column, in its own type, sorted where possible

    def encode(self, X: Any, owner: str = "the model", ranked: Container[int] = ()) -> Encoded:
        """New rows. Frames are matched by name, and may have more columns.

        The columns at the `ranked` positions are compared by value, so new levels do no harm.
        """
        frame = as_frame(X)
        if self.named and is_frame(X) and (names := column_names(frame) or []) != self.columns:
            frame = frame.iloc[:, match_columns(names, self.columns, "X", _THE_COLUMN)]
        require_width(frame.shape[1], len(self.columns), "X", owner)
        codes = np.empty((len(frame), len(self.categorical)), np.int32)
        for c, (position, levels) in enumerate(zip(self.categorical, self.levels, strict=True)):
            own, values = factorise(frame.iloc[:, position])
            codes[:, c] = recode(own, values, levels)
            if position not in ranked and (codes[:, c] <= MISSING).all():
                subject = f"no value of column {self.columns[position]!r}"
                warn_of_new_levels(subject, int(np.count_nonzero(own)), values, levels)
        return Encoded(_numbers(frame, self.numeric), codes)

    def decode(self, numbers: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
        """Rows in the table's own columns, order and types; numeric columns stay floats."""
        columns: dict[int, Any] = dict(zip(self.numeric, numbers.T, strict=True))
        for position, levels, own in zip(self.categorical, self.levels, codes.T, strict=True):
            if (own > MISSING).all():  # which is far quicker, and keeps the type
                columns[position] = levels.take(own - 1)
            else:
                columns[position] = pd.Series(levels).reindex(own - 1).reset_index(drop=True)
        frame = pd.DataFrame({position: columns[position] for position in sorted(columns)})
        return frame.set_axis(pd.Index(self.columns), axis="columns")


def learn_layout(X: Any, categorical: Any = None) -> tuple[Layout, Encoded]:
    """Sort the columns into numbers and categories, and encode the rows.

    `categorical` holds names or positions, or is a mask, or "all". In a frame these join the
    columns of text, category or boolean type; in an array, which has no column types, they are
    the only categorical ones.
    """
    frame = as_frame(X)
    named = set(positions_of(frame, categorical, "categorical"))
    chosen = set(named)
    if categorical is None or is_frame(X):
        rest = [c for c in range(frame.shape[1]) if c not in chosen]
        chosen |= {c for c in rest if not _holds_numbers(frame.iloc[:, c])}
    numeric = [c for c in range(frame.shape[1]) if c not in chosen]
    codes = np.empty((len(frame), len(chosen)), np.int32)
    levels = []
    for c, position in enumerate(sorted(chosen)):
        codes[:, c], values = factorise(frame.iloc[:, position])
        levels.append(values)
        if position not in named or not len(values):
            warn_if_no_categories(frame.iloc[:, position], values)
    layout = Layout(column_names(frame) or [], is_frame(X), numeric, sorted(chosen), levels)
    return layout, Encoded(_numbers(frame, numeric), codes)


def factorise(column: pd.Series, sort: bool = True) -> tuple[np.ndarray, pd.Index]:
    """Each cell's code, and the levels. A column of lists counts as blank."""
    if holds_lists(column):
        return np.full(len(column), MISSING, np.intp), pd.Index([], dtype=object)
    try:
        positions, levels = pd.factorize(column, sort=sort)
    except (TypeError, NotImplementedError):  # values that have no order, or no hash
        try:
            positions, levels = pd.factorize(column.astype(object))
        except TypeError as error:
            raise TypeError(
                f"each argument must be a string or a number in column {column.name!r} ({error})"
            ) from None
    return positions + 1, levels


def recode(codes: np.ndarray, levels: pd.Index, known: pd.Index) -> np.ndarray:
    """From codes of a column's own `levels` to those of the levels `known` from a fit."""
    positions = known.astype(object).get_indexer(levels.astype(object))
    return np.append(MISSING, np.where(positions < 0, UNSEEN, positions + 1))[codes]


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def as_frame(X: Any) -> pd.DataFrame:
    """Any table as a pandas frame on the host, with at least one row and one column."""
    refuse_dask(X, "X")
    if scipy.sparse.issparse(X):
        raise TypeError("X is sparse, but dense data is required; use X.toarray()")
    X = X.to_pandas() if is_cudf(X) else from_arrow(X)
    if is_frame(X) and not isinstance(X, pd.DataFrame):  # polars' own conversion needs pyarrow
        X = pd.DataFrame({name: _cells(X[name]) for name in X.columns})
    elif not is_frame(X):
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # or NumPy would turn numbers beside text into text
        elif not isinstance(X, np.ndarray):
            X = to_numpy(X) if is_array(X) else np.asarray(X)
    Source(X, "X", None).require_rows(1)
    if not (is_frame(X) or X.dtype.isnative):  # which pandas cannot hash
        X = X.astype(X.dtype.newbyteorder("="))
    frame = X if is_frame(X) else pd.DataFrame(X, copy=False)
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {name!r} of X")
    return frame


def _cells(column: Any) -> Any:
    """Of a polars column. One of vectors or of structs would convert to a matrix."""
    values = column.to_numpy()
    if values.ndim == 2 and hasattr(column.dtype, "inner"):
        return list(values)  # views, which copy no number
    return values if values.ndim == 1 else column.to_list()


def positions_of(frame: pd.DataFrame, chosen: Any, argument: str) -> list[int]:
    """The columns that an argument means: None, "all", a mask, or names and positions."""
    width = frame.shape[1]
    names = column_names(frame) or []
    if chosen is None or (isinstance(chosen, str) and chosen == "all" and "all" not in names):
        return [] if chosen is None else list(range(width))
    items = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    )
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise ValueError(f"{argument} is a mask of {len(items)} columns, but X has {width}")
        return np.flatnonzero(items).tolist()
    positions = []
    for item in items:
        if item in names:
            positions += match_columns(names, [item], "X", _THE_COLUMN)
        elif isinstance(item, Integral) and -width <= int(item) < width:
            positions.append(int(item) % width)
        else:
            raise ValueError(f"{argument} names the column {item!r}, which X does not have")
    return positions


def _holds_numbers(column: pd.Series) -> bool:
    kind = infer_dtype(column)
    if kind in TIME_TYPES:
        raise ValueError(
            f"column {column.name!r} holds dates or times; make them numbers, or name the column "
            "as categorical"
        )
    return kind in NUMBER_TYPES or kind in ("complex", "empty")


def _numbers(frame: pd.DataFrame, positions: list[int]) -> np.ndarray:
    narrow = all(dtype == np.float32 for dtype in frame.dtypes.iloc[positions])
    numbers = np.empty((len(frame), len(positions)), "f4" if narrow and positions else "f8")
    for c, position in enumerate(positions):
        column = frame.iloc[:, position]
        try:
            numbers[:, c] = column.to_numpy(numbers.dtype, na_value=np.nan)
        except (TypeError, ValueError):
            row = int(np.argmax(pd.to_numeric(column, errors="coerce").isna() & column.notna()))
            raise ValueError(
                f"X has {column.iloc[row]!r:.40} at row {row} of the numeric column {column.name!r}"
            ) from None
    if np.isinf(numbers).any():
        row, c = np.argwhere(np.isinf(numbers))[0]
        raise ValueError(
            f"X contains infinity at row {row}, column {frame.columns[positions[c]]!r}"
        )
    return numbers
