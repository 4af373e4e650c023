"""The mean and the spread of each column, in a form that parts of a table can pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class ColumnMoments(NamedTuple):
    """Of the numbers that each column has; all 0 if it has none."""

    weights: np.ndarray
    means: np.ndarray
    spreads: np.ndarray  # standard deviations, which stay in range where variances would not


def column_moments(numbers: np.ndarray, weights: np.ndarray | None) -> ColumnMoments:
    moments = ColumnMoments(*np.zeros((3, numbers.shape[1])))
    for c, column in enumerate(numbers.T):
        counted = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
        if counted.any():
            values = column[counted]
            own = None if weights is None else weights[counted]
            shifts = values - np.float64(values[0])  # exact zeros for a constant column
            centre = np.average(shifts, weights=own)
            with np.errstate(over="ignore"):  # such values are refused when they are loaded
                moments.spreads[c] = np.sqrt(np.average((shifts - centre) ** 2, weights=own))
            moments.means[c] = values[0] + centre
            moments.weights[c] = len(values) if own is None else own.sum()
    return moments


def pooled(parts: Sequence[ColumnMoments]) -> ColumnMoments:
    """A column that has one value in all parts keeps exactly that mean, and no spread."""
    weights, means, spreads = map(np.array, zip(*parts, strict=True))
    total = weights.sum(axis=0)
    shares = weights / np.where(total > 0, total, 1)
    origin = np.take_along_axis(means, weights.argmax(axis=0)[None], axis=0)[0]
    mean = origin + (shares * (means - origin)).sum(axis=0)
    deviations = np.sqrt(shares) * np.hypot(spreads, means - mean)
    return ColumnMoments(total, mean, np.hypot.reduce(deviations, axis=0))
