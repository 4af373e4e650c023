"""Checks of distances that users computed themselves."""

import math
import warnings
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source, as_source, first_true
from gpuclust.distances.metric import Metric
from gpuclust.distances.objects import ROUNDING
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

_STRIPE = 256  # rows of a square matrix compared with their mirror image at a time


def as_distances(data: Any, name: str) -> Source:
    if hasattr(type(data), "nnz"):  # SciPy's or CuPy's
        raise TypeError(
            f"{name} is a sparse graph, but this needs the distance of every pair, and an absent "
            "pair is not at distance 0. Pass the rows themselves, with their metric. DBSCAN, "
            "HDBSCAN, SpectralClustering, and single and complete linkage take a SciPy graph as "
            "it is"
        )
    return as_source(data, name)


def condensed_size(cells: int) -> int:
    """The largest n whose n (n - 1) / 2 pairs fit in so many cells."""
    return (1 + math.isqrt(1 + 8 * cells)) // 2


def count_objects(source: Source) -> int:
    """The number of objects that a condensed vector or a square matrix describes."""
    if len(source.shape) == 1:
        cells = source.shape[0]
        n = condensed_size(cells)
        if n < 2 or n * (n - 1) // 2 != cells:
            raise ValueError(
                f"a 1D {source.name} is read as condensed distances, but its length {cells} is not "
                "n(n - 1) / 2 for any n above 1; use reshape(-1, 1) for one column of observations"
            )
        return n
    source.require_rows(1)
    if source.shape[0] != source.shape[1]:
        raise ValueError(
            f'with metric="precomputed", {source.name} must be square, not of shape {source.shape}'
        )
    return source.shape[0]


def check_distances(source: Source, values: Array, ops: Ops, infinite: bool = False) -> float:
    """Refuse what is no distance matrix, naming the cell. Return the largest distance.

    That can be infinity only if `infinite` allows it.
    """
    xp = ops.xp
    peak = finite_peak = max(float(ops.download(xp.max(values))[0]), 0.0)
    if not math.isfinite(peak):
        rest = xp.where(values == math.inf, xp.zeros_like(values), values) if infinite else values
        finite_peak = source.largest_magnitude(rest, ops)
    with np.errstate(invalid="ignore"):  # two infinities have no difference
        fault = _fault(values, finite_peak, ops)
    if fault:
        raise ValueError(f"{source.name} must hold distances, but {fault}")
    return peak


def distances_to_fitted(source: Source, ops: Ops, infinite: bool = False) -> Array:
    """From new things to the fitted ones, on the device."""
    xp = ops.xp
    values = source.floats_on(ops)
    finite = xp.where(values == math.inf, xp.zeros_like(values), values) if infinite else values
    noise = rounding_noise(values, source.largest_magnitude(finite, ops), ops)
    if ops.download(xp.min(values))[0] < -noise:
        row, column = divmod(int(ops.download(xp.argmin(values))[0]), source.shape[1])
        raise ValueError(f"X must hold distances, but cell [{row}, {column}] is negative")
    return values


def warn_if_distances(source: Source, metric: Metric, ops: Ops, stacklevel: int = 5) -> None:
    """If observations would pass as a square distance matrix that is not all zero."""
    if metric.gower or source.shape[0] != source.shape[1]:
        return
    values = source.floats_on(ops)
    peak = source.largest_magnitude(values, ops)
    if peak > 0 and _fault(values, peak, ops) is None:
        from scipy.cluster.hierarchy import ClusterWarning

        warnings.warn(
            f"{source.name} looks like a square distance matrix, but its rows are taken as "
            'observations; pass metric="precomputed" to use it as distances',
            ClusterWarning,
            stacklevel=stacklevel,
        )


def rounding_noise(values: Array, peak: float, ops: Ops) -> float:
    """What `1 - corrcoef` and matrix products leave behind. A huge sentinel does not raise it.

    Distances are often roots of such results, or were computed in float32 whatever their type.
    """
    root = 4 * math.sqrt(ops.xp.finfo(values.dtype).eps)
    return min(max(root, ROUNDING) * max(peak, 1), 0.01 * min(peak, 1))


def _fault(values: Array, peak: float, ops: Ops) -> str | None:
    """What is wrong beyond rounding."""
    xp = ops.xp
    eps = float(xp.finfo(values.dtype).eps)
    noise = rounding_noise(values, peak, ops)
    flat = xp.reshape(values, (-1,))

    def cell(at: int) -> str:
        place = ", ".join(str(index) for index in np.unravel_index(at, tuple(values.shape)))
        return f"cell [{place}] is {ops.download(flat[at])[0]!s}"

    if ops.download(xp.min(flat))[0] < -noise:  # NumPy's argmin copies a read-only array
        return f"{cell(int(ops.download(xp.argmin(flat))[0]))}, which is negative"
    if values.ndim == 1:
        return None
    n = values.shape[0]
    row = first_true(flat[:: n + 1] > noise, ops)
    if row >= 0:
        return f"{cell(row * (n + 1))}, on the diagonal, which must be zero (similarities?)"

    height = min(_STRIPE, max(1, ops.block_cells // n))

    def uneven(start: int) -> Array:
        stop = min(start + height, n)
        upper = values[start:stop, start:]
        lower = values[start:, start:stop].T
        return xp.abs(upper - lower) > math.sqrt(eps) * xp.minimum(upper, lower) + noise

    starts = range(0, n, height)
    stripe = first_true(xp.stack([xp.any(uneven(start)) for start in starts]), ops)
    if stripe < 0:
        return None
    start = starts[stripe]
    i, j = (start + k for k in divmod(first_true(xp.reshape(uneven(start), (-1,)), ops), n - start))
    return f"it is not symmetric: {cell(i * n + j)} and {cell(j * n + i)}"
