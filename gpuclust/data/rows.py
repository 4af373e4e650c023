"""Rows of any kind of table."""

from typing import Any

import array_api_compat as compat
import numpy as np
import pandas as pd
import scipy.sparse

from gpuclust.data.frames import from_arrow
from gpuclust.data.mixed import Encoded, as_frame, is_frame, learn_layout
from gpuclust.ops.choice import back_end
from gpuclust.ops.transfer import as_array, to_kind_of, to_numpy


def take_rows(table: Any, rows: slice | np.ndarray) -> Any:
    """Some rows of a frame or an array, as one of the same kind; of an Arrow table, as pandas'."""
    table = from_arrow(table)
    if isinstance(table, list):  # of objects
        return table[rows] if isinstance(rows, slice) else [table[row] for row in rows]
    if hasattr(table, "iloc"):  # pandas' and cuDF's
        return table.iloc[rows]
    if is_frame(table) or isinstance(table, np.ndarray) or scipy.sparse.issparse(table):
        return table[rows]
    if isinstance(rows, slice):
        return table[rows, :]
    with back_end(table, "auto"):  # makes the table's own GPU current
        positions = as_array(to_kind_of(table, rows))
        return compat.array_namespace(table).take(table, positions, axis=0)


def on_host(table: Any) -> Any:
    """A pandas frame, or a NumPy or sparse array."""
    if is_frame(table):
        return as_frame(table)
    return table if scipy.sparse.issparse(table) else to_numpy(table)


def first_row(table: Any) -> np.ndarray:
    return np.zeros(1, np.int64)


def mixed_covering_rows(categorical: Any, table: Any) -> np.ndarray:
    return covering_rows(learn_layout(table, categorical)[1])


def covering_rows(encoded: Encoded) -> np.ndarray:
    """Rows that hold every level of each category, and up to three values of each number."""
    rows = [np.zeros(1, np.int64)]
    for codes in encoded.codes.T:
        rows.append(np.flatnonzero(~pd.Index(codes).duplicated()))
    for numbers in encoded.numbers.T:
        unseen = ~np.isnan(numbers)
        for _ in range(3):
            rows.append(np.argmax(unseen, keepdims=True))
            unseen &= numbers != numbers[rows[-1]]
    return np.unique(np.concatenate(rows))
