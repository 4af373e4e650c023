"""Exact factors that keep powers of differences within the range of floats."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source, first_true
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

_CEILING = 40  # the exponent of two that values stay under, so that their squares suit float32
_SAMPLED_ROWS = 1000
_FOLDED_COLUMNS = 4096


def safe_scale(peak: float) -> float:
    """A power of two, so an exact factor, that keeps squares of values up to `peak` in range."""
    exponent = math.frexp(peak)[1]
    if exponent > _CEILING:
        return math.ldexp(1, _CEILING - exponent)
    # 2^127 is the largest factor that float32 holds, and no float32 is below 2^-149.
    return math.ldexp(1, min(-exponent, 127 if exponent >= -149 else 1022)) if exponent < -8 else 1


def power_scale(tables: list[Array], peak: float, p: float, ops: Ops) -> float:
    """The same for p-th powers, which need the whole range: the widest gap goes near its top."""
    ends = np.vstack([_with_column_ends(table, ops) for table in tables])
    top = np.finfo(ends.dtype).maxexp - 28  # which leaves room for the sum over the columns
    widest = math.frexp(np.ptp(ends / 2, axis=0).max())[1] + 1
    exponent = min(_CEILING, int(top / p)) - widest
    return math.ldexp(1, min(exponent, top - math.frexp(peak)[1], top))


def _with_column_ends(table: Array, ops: Ops) -> np.ndarray:
    """Some rows on the host, which hold the least and the largest value of each column.

    A GPU gives a column one block at most, so the table is folded into a wide one.
    """
    xp = ops.xp
    (n, d) = table.shape
    fold = min(n, -(-_FOLDED_COLUMNS // d))
    wide = xp.reshape(table[: n - n % fold, :], (-1, fold * d))
    last = xp.asarray(table[n - fold :, :], copy=True)  # NumPy 2.0's DLPack takes no read-only view
    parts = ops.download(xp.min(wide, axis=0), xp.max(wide, axis=0), last)
    return np.vstack([part.reshape(fold, d) for part in parts])


def require_squarable(sizes: np.ndarray, columns: Iterable[Any]) -> None:
    """For methods that divide by each column's variance. `sizes` are of their values or spreads."""
    for size, column in zip(sizes, columns, strict=True):
        if size and not 1e-140 < size < 1e140:
            raise ValueError(f"the squares of column {column!r} are out of range; rescale it")


def refuse_swamping(source: Source, values: Array, scale: float, p: float, ops: Ops) -> None:
    """Refuse values so large that, scaled for them, ordinary rows would all seem equal."""
    xp = ops.xp
    n = values.shape[0]
    (sample,) = ops.download(xp.abs(values[:: n // _SAMPLED_ROWS + 1, :]))
    if not sample.any():
        return
    floats = np.finfo(sample.dtype)
    ordinary = float(np.quantile(sample[sample > 0], 0.1))
    if ordinary * scale * float(floats.eps) >= float(floats.tiny) ** (1 / min(max(p, 1), 2)):
        return
    flat = xp.reshape(values, (-1,))
    at = first_true(xp.abs(flat) == xp.max(xp.abs(flat)), ops)
    row, column = divmod(at, values.shape[1])
    raise ValueError(
        f"{source.name} has {ops.download(flat[at])[0]:.3g} at row {row}, column "
        f"{source.column(column)}, beside which the distances between values like {ordinary:.3g} "
        f"vanish in {sample.dtype}; if it stands for a missing value, replace it"
    )
