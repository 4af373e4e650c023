"""The signs that a categorical column is not what it seems."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd

from gpuclust.data.warning import warn_caller

_expected = ContextVar("new levels are expected", default=False)


def holds_lists(column: pd.Series) -> bool:
    """Arrow's lists and structs, and what pyarrow and polars make of them."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return bool(column.dtype.pyarrow_dtype.num_fields)
    if column.dtype != object:
        return False
    nested = False
    for cell in column.to_numpy():
        if isinstance(cell, np.ndarray | list | dict):
            nested = True
        elif pd.isna(cell) is not True:
            return False
    return nested


def warn_if_no_categories(column: pd.Series, levels: pd.Index) -> None:
    """For a column that counts as categorical by its type alone."""
    if holds_lists(column):
        warn_caller(f"column {column.name!r} holds lists or records, and is left out")
    elif not isinstance(column.dtype, pd.CategoricalDtype) and _spell_numbers(levels):
        warn_caller(
            f"column {column.name!r} holds numbers as text, so they count as categories; convert "
            "it with pd.to_numeric, or name it as categorical"
        )


def warn_of_new_levels(subject: str, cells: int, values: pd.Index, levels: pd.Index) -> None:
    """For cells none of whose `values` is among the fit's `levels`. One new cell is no news."""
    if not len(values):
        return
    respelt = str(values[0]) in set(map(str, levels))
    if respelt or (cells > 1 and not _expected.get()):
        known = f"levels such as {levels[:1].tolist()[0]!r:.40}" if len(levels) else "only blanks"
        warn_caller(
            f"{subject} was seen in the fit, so none matches: it has "
            f"{values[:1].tolist()[0]!r:.40} where the fit had {known}"
        )


@contextmanager
def expecting_new_levels() -> Iterator[None]:
    """For a caller that reports them itself, or expects them. A changed type still warns."""
    token = _expected.set(True)
    try:
        yield
    finally:
        _expected.reset(token)


def _spell_numbers(levels: pd.Index) -> bool:
    """Codes such as 01234 do not."""
    if not len(levels) or not isinstance(levels[0], str):
        return False
    try:
        numbers = levels.to_numpy(object).astype(np.float64)
    except (TypeError, ValueError):
        return False
    padded = levels.astype(str).str.match(r"0\d").any()
    return bool(np.isfinite(numbers).any() and not padded)
