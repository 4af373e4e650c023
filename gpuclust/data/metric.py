"""Metrics by name, and rows prepared for them."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source, as_source, first_true
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Formula, Points
from gpuclust.ops.transfer import to_numpy

# Each metric, with its other spellings in SciPy and scikit-learn.
_SPELLINGS = {
    "euclidean": "l2 euclid eu e",
    "sqeuclidean": "sqeuclid sqe",
    "manhattan": "cityblock l1 cblock cb c",
    "chebyshev": "chebychev infinity cheby cheb ch",
    "minkowski": "pnorm mi m p",
    "cosine": "cos",
    "correlation": "co",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
}
_NAMES = {word: name for name, words in _SPELLINGS.items() for word in (name, *words.split())}
_ORDERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}


@dataclass(frozen=True)
class Metric:
    name: str  # a key of _SPELLINGS; minkowski only where no other name fits
    p: float  # the order of the norm
    weights: np.ndarray | None

    def itemsize(self, *sources: Source) -> int:
        """Of the floats to compute in. High powers leave the range of float32."""
        wide = self.name == "minkowski" and self.p > 4
        return 8 if wide else max(source.itemsize for source in sources)


def as_metric(spelling: Any, d: int, p: float | None = None, w: Any = None) -> Metric:
    """Check a metric and its parameters for rows of d columns."""
    name = _NAMES.get(spelling.lower()) if isinstance(spelling, str) else None
    if name is None:
        raise ValueError(f"metric must be one of {', '.join(_SPELLINGS)}; got {spelling!r}")
    if p is not None and name != "minkowski":
        raise ValueError(f'p belongs to metric="minkowski", not to {spelling!r}')
    if p is not None and not (isinstance(p, Real) and p > 0):
        raise ValueError(f"p must be a positive number, not {p!r}")
    order = _ORDERS.get(name, 2.0) if p is None else float(p)
    if name == "minkowski":
        name = next((known for known in _ORDERS if _ORDERS[known] == order), name)
    if w is None:
        return Metric(name, order, None)
    weights = to_numpy(as_source(w, "w").array).astype(np.float64)
    if weights.shape != (d,):
        raise ValueError(f"w must hold one weight for each of {d} columns, not {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("the weights w must be finite, not negative, and not all zero")
    return Metric(name, order, weights)


def prepare(metric: Metric, ops: Ops, *sources: Source) -> list[Points]:
    """Check the rows of each source and bring them to the device, ready to be compared."""
    xp, itemsize = ops.xp, metric.itemsize(*sources)
    tables = [source.floats_on(ops, itemsize) for source in sources]
    peak = max(s.largest_magnitude(table, ops) for s, table in zip(sources, tables, strict=True))
    given = np.ones(sources[0].shape[1]) if metric.weights is None else metric.weights
    heaviest = float(given.max())
    weights = ops.upload((given / heaviest).astype(f"f{itemsize}"))

    def points(formula: Formula, values: Array, p: float, exponent: float, unit: float) -> Points:
        return Points(
            formula, values, ops.full(values.shape[0], 0.5, values), weights, p, exponent, unit
        )

    if metric.name in ("hamming", "jaccard"):
        return [_counted(metric.name, table, weights, ops) for table in tables]
    if metric.name in ("cosine", "correlation"):
        # For unit vectors, 1 - cos is half the squared distance, which loses no digits near 0.
        return [
            points(Formula.SQUARES, _unit_rows(metric.name, table, weights, source, ops), 2, 1, 0.5)
            for source, table in zip(sources, tables, strict=True)
        ]

    scale = safe_scale(peak, 0 if metric.name == "minkowski" else 40)
    if scale != 1:
        tables = [table * scale for table in tables]
    if metric.name == "chebyshev":
        if not given.all():
            tables = [table * xp.sign(weights) for table in tables]
        return [points(Formula.LARGEST, table, 1, 1, 1 / scale) for table in tables]
    squares = Formula.SQUARES if metric.weights is None else Formula.WEIGHTED_SQUARES
    formula = {1.0: Formula.ABSOLUTE, 2.0: squares}.get(metric.p, Formula.POWERS)
    if metric.name == "sqeuclidean":
        exponent, unit = 1.0, heaviest / scale / scale
    else:
        exponent, unit = 1 / metric.p, heaviest ** (1 / metric.p) / scale
    if unit > float(np.finfo(f"f{itemsize}").max):
        raise ValueError(
            f"{metric.name} distances of values near {peak:.3g} overflow; rescale them"
        )
    return [points(formula, table, metric.p, exponent, unit) for table in tables]


def safe_scale(peak: float, ceiling: int = 40) -> float:
    """A power of two, so an exact factor, that keeps squares of values up to `peak` in range."""
    exponent = math.frexp(peak)[1]
    if exponent > ceiling:
        return math.ldexp(1, max(ceiling - exponent, -1022))
    # 2^127 is the largest factor that float32 holds, and no float32 is below 2^-149.
    return math.ldexp(1, min(-exponent, 127 if exponent >= -149 else 1022)) if exponent < -8 else 1


def _counted(name: str, table: Array, weights: Array, ops: Ops) -> Points:
    """Mismatches over all columns, or over the union, which is (|x| + |y| + mismatches) / 2."""
    xp = ops.xp
    if name == "hamming":
        masses = ops.full(table.shape[0], 0.5, table) * xp.sum(weights)
        return Points(Formula.MISMATCHES, table, masses, weights, 0, 1, 1)
    table = xp.astype(table != 0, table.dtype)
    return Points(
        Formula.MISMATCHES, table, xp.sum(table * weights, axis=1) / 2, weights, 0.5, 1, 1
    )


def _unit_rows(name: str, table: Array, weights: Array, source: Source, ops: Ops) -> Array:
    xp = ops.xp
    if name == "correlation":
        # From a column that counts, so that a constant row becomes exact zeros.
        table = table - xp.take(table, xp.reshape(xp.argmax(weights), (1,)), axis=1)
        table = table - xp.sum(table * (weights / xp.sum(weights)), axis=1, keepdims=True)
    table = table * xp.sqrt(weights)
    peaks = xp.max(xp.abs(table), axis=1, keepdims=True)
    row = first_true(peaks[:, 0] == 0, ops)
    if row >= 0:
        fault = "all zero" if name == "cosine" else "constant"
        raise ValueError(f"row {row} of {source.name} is {fault}, so it has no {name} distance")
    table = table / peaks
    return ops.upload(table / xp.sqrt(xp.sum(table * table, axis=1, keepdims=True)))
