"""A table to sample from, standardised a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.mixed import Encoded, Layout, is_frame, learn_layout
from gpuclust.data.moments import ColumnMoments
from gpuclust.ops.transfer import is_array, to_numpy

_BLOCK_CELLS = 2**17
_LEAST_RANGE = 1e-290  # below it, the reciprocal of a spread could overflow

# The height of a level's indicator. Two rows that differ in a category are then as far apart as
# two that differ by one standard deviation.
LEVEL_HEIGHT = 0.5**0.5


@dataclass(frozen=True)
class Population:
    layout: Layout
    numbers: np.ndarray  # (n, d), NaN where missing; may be the user's own memory
    codes: np.ndarray  # (n, categorical columns)
    moments: ColumnMoments  # of the whole table, of which these rows may be a part

    @cached_property
    def factors(self) -> np.ndarray:
        """The reciprocals of the standard deviations; 0 for a constant column."""
        return 1 / np.where(self.moments.spreads > 0, self.moments.spreads, np.inf)

    def __len__(self) -> int:
        return len(self.numbers)

    def blocks(self, width: int = 0) -> Iterator[slice]:
        """Spans of rows that stay in cache, even if expanded to `width` columns."""
        return _blocks(len(self), max(width, self.numbers.shape[1]))

    def standardised(self, rows: slice | np.ndarray) -> np.ndarray:
        """The numeric columns in float64, with blanks at the mean."""
        values = np.subtract(self.numbers[rows], self.moments.means, order="C")
        values *= self.factors
        values[np.isnan(values)] = 0
        return values

    def level_totals(self, weights: Any = None, rows: Any = slice(None)) -> list[np.ndarray]:
        """For each categorical column, the count or the weight of each code among `rows`."""
        return [
            np.bincount(self.codes[rows, c], weights, len(levels) + 1)
            for c, levels in enumerate(self.layout.levels)
        ]


def as_population(X: Any, categorical: Any = None) -> Population:
    if not is_frame(X) and is_array(X):
        X = to_numpy(X)
    if categorical is None and _is_plain(X):
        Source(X, "X", None).require_rows(1)
        positions = list(range(X.shape[1]))
        layout = Layout(list(positions), False, positions, [], [])
        encoded = encoded_as(layout, X)
    else:
        layout, encoded = learn_layout(X, categorical)
    return Population(layout, *encoded, moments_of(layout, encoded.numbers))


def encoded_as(layout: Layout, X: Any) -> Encoded:
    """Plain numbers need no encoding, and so no copy."""
    if _is_plain(X) and not layout.categorical:
        return Encoded(X, np.empty((len(X), 0), np.int32))
    return layout.encode(X)


def _is_plain(X: Any) -> bool:
    return type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "iuf" and X.itemsize <= 8


def _blocks(n: int, width: int) -> Iterator[slice]:
    step = max(64, _BLOCK_CELLS // max(1, width))
    return (slice(start, start + step) for start in range(0, n, step))


def _columns(numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Transposed copies of blocks, because NumPy reduces long rows much faster than short ones."""
    return (np.array(numbers[rows].T, np.float64, order="C") for rows in _blocks(*numbers.shape))


def moments_of(layout: Layout, numbers: np.ndarray) -> ColumnMoments:
    """Moments are taken within each column's range, so neither offset nor units cost digits."""
    names = [layout.columns[position] for position in layout.numeric]
    low, high = np.full((2, len(names)), np.nan)
    for columns in _columns(numbers):
        low = np.fmin(low, np.fmin.reduce(columns, axis=1))
        high = np.fmax(high, np.fmax.reduce(columns, axis=1))
    for c in np.flatnonzero(np.fmax(-low, high) > np.finfo(np.float64).max / 2):
        row = np.nanargmax(np.abs(numbers[:, c]))
        what = "infinity" if np.isinf(numbers[row, c]) else "a number too large to add up"
        raise ValueError(f"X contains {what} at row {row}, column {names[c]!r}")
    varies = high - low > _LEAST_RANGE
    low, span = np.nan_to_num(low), np.where(varies, high - low, 1)

    count, first, second = np.zeros((3, len(names)))
    for columns in _columns(numbers):
        columns -= low[:, None]
        columns *= 1 / span[:, None]
        blank = np.isnan(columns)
        count += columns.shape[1]
        if blank.any():
            count -= blank.sum(axis=1)
            columns[blank] = 0
        first += columns.sum(axis=1)
        second += np.einsum("ij,ij->i", columns, columns)
    mean, square = first / np.maximum(count, 1), second / np.maximum(count, 1)
    spread = span * np.sqrt(np.where(varies, square - mean**2, 0))
    return ColumnMoments(count, low + span * mean, spread)
