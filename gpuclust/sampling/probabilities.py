"""Inclusion probabilities from sizes, and checks of given ones."""

from typing import Any

import numpy as np

from gpuclust.data.arguments import as_count
from gpuclust.data.arrays import as_source
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of, to_numpy

_ROUNDING = 1e-6  # relative; what a trip through float32 or a text file leaves
_PRINTED = 1e-3  # what probabilities printed to a few digits may miss their sum by


def inclusion_probabilities(sizes: Any, n: int) -> Array:
    """Probabilities in proportion to `sizes` that sum to n, none of them above 1.

    Units that would exceed 1 get exactly 1, and the others share what is left.

    Parameters
    ----------
    sizes : array of shape (rows,)
        Not negative, and at least n of them positive. A unit of size 0 is never drawn.
    n : int
        The size of the sample.

    Returns
    -------
    float64 array of shape (rows,), of the input's kind

    Examples
    --------
    >>> inclusion_probabilities([1, 1, 2, 96], 2)
    array([0.25, 0.25, 0.5 , 1.  ])
    """
    given = as_source(sizes, "sizes").array
    return to_kind_of(given, capped(as_sizes(given, "sizes"), as_count(n, "n"), "sizes"))


def capped(sizes: np.ndarray, n: int, name: str) -> np.ndarray:
    """min(1, sizes / cap), for the cap that makes the sum n."""
    positive = np.count_nonzero(sizes)
    if positive < n:
        raise ValueError(f"a sample of {n} needs as many positive {name}, but there are {positive}")
    if positive == n:
        return (sizes > 0).astype(np.float64)
    if sizes.max() > np.finfo(np.float64).max / len(sizes):
        sizes = sizes * 2.0**-64
    split = np.partition(sizes, len(sizes) - n)
    cap = cap_for(np.sort(split[-n:]), split[:-n].sum())
    return np.minimum(sizes, cap, out=split) / cap


def cap_for(largest: np.ndarray, rest: float) -> float:
    """From the n largest sizes, ascending, which alone can be capped, and the sum of the others."""
    # With all above it capped, the i-th shares i + 1 draws with everything below it.
    caps = (rest + np.cumsum(largest)) / np.arange(1, len(largest) + 1)
    return float(caps[np.flatnonzero(largest <= caps)[-1]])


def as_sizes(sizes: Any, name: str, rows: int | None = None) -> np.ndarray:
    """One finite number for each row, none negative, in float64 on the host."""
    values = to_numpy(as_source(sizes, name).array).astype(np.float64, copy=False)
    if values.ndim != 1 or rows not in (None, len(values)):
        each = "each unit" if rows is None else f"each of the {rows} rows of X"
        raise ValueError(f"{name} must hold one number for {each}, not the shape {values.shape}")
    faulty = np.flatnonzero(~np.isfinite(values) | (values < 0))
    if len(faulty):
        raise ValueError(
            f"{name} must be finite and not negative, but row {faulty[0]} has {values[faulty[0]]}"
        )
    return values


def as_probabilities(probabilities: Any, rows: int) -> np.ndarray:
    """Given probabilities, adjusted to the whole sum that they miss by rounding."""
    values = as_sizes(probabilities, "probabilities", rows)
    remedy = "inclusion_probabilities(sizes, n) makes valid ones"
    if values.max() > 1 + _ROUNDING:
        row = np.argmax(values)
        raise ValueError(f"probabilities has {values[row]} at row {row}, above 1; {remedy}")
    total = float(values.sum())
    n = round(total)
    if n < 1 or abs(total - n) > max(_PRINTED, _ROUNDING * n):
        raise ValueError(
            f"probabilities must sum to a whole number, 1 or more, not {total:.10g}; {remedy}"
        )
    certain = values >= 1
    left = n - int(np.count_nonzero(certain))
    if left <= 0:
        return capped(certain.astype(np.float64), n, "probabilities")
    adjusted = capped(np.where(certain, 0, values), left, "probabilities")
    adjusted[certain] = 1
    return adjusted
