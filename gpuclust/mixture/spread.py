"""How widely a column varies, as the unit of its variance floor and of the k-means start."""

from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

SAMPLE = 4096  # evenly spaced rows that are looked at
FLOOR = 1e-6  # the least variance, as a share of the squared spread
_SIDE_BY_SIDE = 1 << 16  # results of one reduction, for which CuPy launches at least 128 blocks


class Spreads(NamedTuple):
    """Of each column. Both scale with its unit, and ignore its offset."""

    local: np.ndarray
    overall: np.ndarray


def spreads_of(sample: np.ndarray, ranges: np.ndarray) -> Spreads:
    """From some rows, NaN where missing, and the columns' whole ranges.

    The local spread is the standard deviation of a normal column, but is taken from the gaps
    between values. So neither outliers nor the distance between clusters inflate it.
    """
    local, overall = np.zeros((2, len(ranges)))
    for c, column in enumerate(sample.astype(np.float64).T):
        values = np.unique(column[~np.isnan(column)])
        if len(values) < 2:
            local[c] = overall[c] = ranges[c]
            continue
        window = max(1, len(values) // 20)
        trimmed = len(values) // 100
        widths = np.sort(values[window:] - values[:-window])
        width = (widths[(len(widths) - 1) // 2] + widths[len(widths) // 2]) / 2
        bulk = values[-1 - trimmed] - values[trimmed]
        resolution = 1e-12 * abs(values[len(values) // 2])
        local[c] = max(width * len(values) / window / 3, 1e-8 * bulk, resolution)
        overall[c] = max(local[c], bulk / 12)
    # A constant column has no unit of its own, and its floor is the same in all components.
    least = local[local > 0].min() if local.any() else 1.0
    return Spreads(*(np.where(spread > 0, spread, least) for spread in (local, overall)))


def column_ranges(numbers: Array, ops: Ops) -> np.ndarray:
    """In float64. Many rows are reduced side by side, as CuPy shares out results and not terms."""
    xp = ops.xp
    (n, d) = numbers.shape
    abreast = min(n, -(-_SIDE_BY_SIDE // d))
    whole = n - n % abreast
    folded = xp.reshape(numbers[:whole, :], (-1, abreast, d))
    last = numbers[n - abreast :, :]
    extremes = ops.download(xp.min(folded, axis=0), xp.max(folded, axis=0), last)
    return np.asarray(np.ptp(np.concatenate(extremes, dtype=np.float64), axis=0))


def sample_step(n: int) -> int:
    return -(-n // SAMPLE)
