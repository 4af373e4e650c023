"""Metrics by name, and rows prepared for them.

Every metric is used in the same three steps:

    metric, (known,) = learn_metric("gower", {"ordinal": ["size"]}, X=table)
    new = metric.read(other_table)  # any rows with the same columns, at any later time
    x, y = prepare(metric, ops, new, known)  # what is to be compared is prepared together
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.data.arrays import Source, as_source, first_true, matched_by_name, require_width
from gpuclust.data.frames import column_names, from_arrow, named_columns
from gpuclust.distances.scaling import power_scale, refuse_swamping, safe_scale
from gpuclust.ops.plan import Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Formula, Points
from gpuclust.ops.transfer import to_numpy

if TYPE_CHECKING:
    from gpuclust.distances.gower import Gower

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
    "gower": "",
}
_NAMES = {word: name for name, words in _SPELLINGS.items() for word in (name, *words.split())}
_ORDERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_COLUMN_KINDS = ("categorical", "ordinal", "asymmetric")


@dataclass(frozen=True)
class Metric:
    name: str  # a key of _SPELLINGS; minkowski only where no other name fits
    p: float  # the order of the norm
    weights: np.ndarray | None
    width: int  # the number of columns
    columns: list[Any] | None = None  # their names, if the metric was learnt on a frame
    gower: "Gower | None" = None

    def read(self, table: Any, name: str = "X", owner: str = "the metric") -> Source:
        """More rows. Frames are matched by name, and may have more columns."""
        table = named_columns(table, self.columns, name)
        if self.gower:
            return self.gower.read(table, name, owner)
        source = as_source(table, name)
        source.require_rows(1)
        require_width(source.shape[1], self.width, name, owner)
        return source

    def itemsize(self, *sources: Source) -> int:
        """Of the floats to compute in. High powers and roots leave the range of float32."""
        wide = self.name == "minkowski" and not 1 < self.p <= 4
        return 8 if wide else max(source.itemsize for source in sources)

    def job(self, name: str, source: Source, work: float = 0, memory: float = 0) -> Job:
        """For the choice of a device."""
        rows, columns = source.shape
        weighted = self.weights is not None
        return Job(name, rows, columns, self.itemsize(source), work, memory, self.name, weighted)


def learn_metric(
    spelling: Any, params: Any = None, counted: np.ndarray | None = None, **tables: Any
) -> tuple[Metric, list[Source]]:
    """Check a metric and its `metric_params`, learn what it needs from the tables, and read them.

    The keywords are the tables' names in messages. `counted`, with one table, holds the numbers
    of the only rows to learn from. The metric holds no device memory, and can be pickled.
    """
    params = as_metric_params(params)
    tables = {name: from_arrow(table) for name, table in tables.items()}
    _refuse_unmatched_columns(tables)
    refuse_reordered_weights(params.get("w"), next(iter(tables.values())))
    kinds = {kind: params.get(kind) for kind in _COLUMN_KINDS}
    gower = None
    if is_gower(spelling):
        from gpuclust.distances.gower import learn_gower  # which needs pandas

        columns = column_names(next(iter(tables.values())))
        tables = {name: named_columns(table, columns, name) for name, table in tables.items()}
        gower, sources = learn_gower(tables, counted, **kinds)
    else:
        for kind in params.keys() & kinds.keys():
            raise ValueError(f'{kind} belongs to metric="gower", not to {spelling!r}')
        sources = [as_source(table, name) for name, table in tables.items()]
        for source in sources:
            source.require_rows(1)
        sources = [matched_by_name(source, sources[0]) for source in sources]
    metric = as_metric(spelling, sources[0].shape[1], params.get("p"), params.get("w"))
    return replace(metric, columns=sources[0].columns, gower=gower), sources


def is_gower(spelling: Any) -> bool:
    return isinstance(spelling, str) and spelling.lower() == "gower"


def as_metric_params(params: Any) -> dict[str, Any]:
    """Those of an estimator's `metric_params` that are set."""
    params = {} if params is None else params
    if not isinstance(params, dict) or params.keys() - {"p", "w", *_COLUMN_KINDS}:
        raise ValueError(
            'metric_params must be a dict of "p" and "w", or of Gower\'s "w", "categorical", '
            f'"ordinal" and "asymmetric", not {params!r}'
        )
    return {key: value for key, value in params.items() if value is not None}


def refuse_metric_params(params: Any) -> None:
    """For distances that are given."""
    for key in as_metric_params(params):
        what = "p and w do" if key in ("p", "w") else f"{key} does"
        raise ValueError(f"{what} not apply to distances that are already computed")


def as_column_weights(w: Any, d: int, name: str = "w") -> np.ndarray:
    weights = to_numpy(as_source(w, name).array).astype(np.float64)
    if weights.shape != (d,):
        raise ValueError(
            f"{name} must hold one weight for each of {d} columns, not {weights.shape}"
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(f"{name} must be finite, not negative, and not all zero")
    return weights


def refuse_reordered_weights(w: Any, table: Any, name: str = "w") -> None:
    """Weights go by position, so a series that names the columns in another order is a mistake."""
    if hasattr(w, "iloc") and hasattr(table, "columns"):
        names = list(w.index)
        columns = list(from_arrow(table).columns)
        if names != columns and set(names) == set(columns):
            raise ValueError(f"{name} names the columns in another order; pass {name}[X.columns]")


def _refuse_unmatched_columns(tables: dict[str, Any]) -> None:
    (first, known), *others = ((name, column_names(t)) for name, t in tables.items())
    for name, columns in others:
        if known is not None and columns is not None:
            for column in set(columns) - set(known):
                raise ValueError(f"{first} lacks column {column!r} of {name}")


def as_metric(spelling: Any, d: int, p: float | None = None, w: Any = None) -> Metric:
    """Check a metric and its parameters for rows of d columns."""
    name = _NAMES.get(spelling.lower()) if isinstance(spelling, str) else None
    if name is None:
        raise ValueError(f"metric must be one of {', '.join(_SPELLINGS)}; got {spelling!r}")
    if p is not None and name != "minkowski":
        raise ValueError(f'p belongs to metric="minkowski", not to {spelling!r}')
    if p is not None and not (isinstance(p, Real) and (0.1 <= float(p) <= 100 or p == math.inf)):
        raise ValueError(f"p must be a positive number from 0.1 to 100, or infinity, not {p!r}")
    order = _ORDERS.get(name, 2.0) if p is None else float(p)
    if name == "minkowski":
        name = next((known for known in _ORDERS if _ORDERS[known] == order), name)
    return Metric(name, order, None if w is None else as_column_weights(w, d), d)


def prepare(metric: Metric, ops: Ops, *sources: Source, in_units: bool = True) -> list[Points]:
    """Check the rows of each source and bring them to the device, ready to be compared.

    A caller that sets `Points.unit` aside, and so cannot overflow, turns `in_units` off.
    """
    xp = ops.xp
    itemsize = metric.itemsize(*sources)
    tables = [source.floats_on(ops, itemsize) for source in sources]
    given = np.ones(sources[0].shape[1]) if metric.weights is None else metric.weights
    heaviest = float(given.max())
    if metric.gower:
        return [metric.gower.points(table, given / heaviest, ops) for table in tables]
    peaks = [s.largest_magnitude(table, ops) for s, table in zip(sources, tables, strict=True)]
    peak = max(peaks)
    widest = int(np.argmax(peaks))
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

    powers = metric.name == "minkowski"
    scale = power_scale(tables, peak, metric.p, ops) if powers else safe_scale(peak)
    if scale < 1:
        power = 1 if metric.p == math.inf else metric.p
        refuse_swamping(sources[widest], tables[widest], scale, power, ops)
    _refuse_overflow(metric, peak, given, max(s.itemsize for s in sources) if in_units else 8)
    if scale != 1:
        tables = [table * scale for table in tables]
    if metric.name == "chebyshev":
        if not given.all():
            tables = [table * xp.sign(weights) for table in tables]
        return [points(Formula.LARGEST, table, 1, 1, 1 / scale) for table in tables]
    squares = Formula.SQUARES if metric.weights is None else Formula.WEIGHTED_SQUARES
    formula = {1.0: Formula.ABSOLUTE, 2.0: squares}.get(metric.p, Formula.POWERS)
    if metric.name == "sqeuclidean":
        exponent = 1.0
        unit = heaviest / scale / scale
    else:
        exponent = 1 / metric.p
        unit = heaviest ** (1 / metric.p) / scale
    return [points(formula, table, metric.p, exponent, unit) for table in tables]


def _refuse_overflow(metric: Metric, peak: float, weights: np.ndarray, itemsize: int) -> None:
    """No kernel has to cope with an infinite distance."""
    with np.errstate(over="ignore"):
        longest = 2 * peak * weights.sum() ** (1 / metric.p)
        if (longest**2 if metric.name == "sqeuclidean" else longest) > np.finfo(f"f{itemsize}").max:
            raise ValueError(
                f"{metric.name} distances of values near {peak:.3g} can overflow "
                f"float{8 * itemsize}; rescale them"
            )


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
        raise ValueError(
            f"row {row} of {source.name} is {fault}, so it has no {name} distance; leave out such "
            "rows, or use the euclidean metric"
        )
    table = table / peaks
    return ops.upload(table / xp.sqrt(xp.sum(table * table, axis=1, keepdims=True)))
