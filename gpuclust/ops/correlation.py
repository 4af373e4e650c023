"""Correlation distances that skip blanks pair by pair. They run on the host for every back end.

Both tables are float64 of one width, with NaN for blanks and a number in every row. A pair that
has fewer than `least` columns in common gets the distance 1.
"""

import numpy as np

from gpuclust.kernels.cpu import correlation
from gpuclust.kernels.cpu.lanes import LANES
from gpuclust.kernels.cpu.threads import for_ranges

_ROWS_PER_TASK = 16


def pearson_distances(x: np.ndarray, y: np.ndarray, least: int) -> np.ndarray:
    out = np.empty((len(x), len(y)))
    values, present = _packed(x)
    others = _packed(y)

    def task(start: int, stop: int) -> None:
        rows = slice(start, stop)
        correlation.pearson(values[rows], present[rows], *others, least, out[rows])

    for_ranges(task, len(x), _ROWS_PER_TASK, out.size * values.shape[1])
    return out


def spearman_distances(x: np.ndarray, y: np.ndarray, least: int) -> np.ndarray:
    out = np.empty((len(x), len(y)))
    d = x.shape[1]
    levels = _levels(x)
    others = _levels(y)

    def task(start: int, stop: int) -> None:
        rows = slice(start, stop)
        correlation.spearman(levels[rows], others, least, np.empty((2, d + 1)), out[rows])

    for_ranges(task, len(x), _ROWS_PER_TASK, 8 * out.size * d)
    return out


def _packed(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row is scaled by a power of two, so that its squares stay in range."""
    exponents = np.frexp(np.nanmax(np.abs(rows), axis=1, keepdims=True))[1]
    padding = (0, 0), (0, -rows.shape[1] % LANES)
    scaled = np.pad(np.ldexp(rows, -exponents), padding, constant_values=np.nan)
    return np.nan_to_num(scaled), (~np.isnan(scaled)).astype(np.float64)


def _levels(rows: np.ndarray) -> np.ndarray:
    order = np.argsort(rows, axis=1)
    ascending = np.take_along_axis(rows, order, axis=1)
    steps = np.zeros(rows.shape, np.uint32)
    steps[:, 1:] = ascending[:, 1:] > ascending[:, :-1]
    levels = np.empty_like(steps)
    np.put_along_axis(levels, order, steps.cumsum(axis=1, dtype=np.uint32), axis=1)
    levels[np.isnan(rows)] = rows.shape[1]
    return levels
