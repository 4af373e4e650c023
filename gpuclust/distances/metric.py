"""A metric of the table with its arguments, and rows prepared for it.

Every metric is used in the same three steps:

    metric, (known,) = learn_metric("gower", {"ordinal": ["size"]}, X=table)
    new = metric.read(other_table)  # any rows with the same columns, at any later time
    x, y = prepare(metric, ops, new, known)  # what is to be compared is prepared together
"""

import math
from dataclasses import dataclass, replace
from importlib import import_module
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust.data.arrays import Source, as_source, first_true, matched_by_name, require_width
from gpuclust.data.frames import column_names, from_arrow, named_columns
from gpuclust.distances.catalogue import METRICS, WITH_BLANKS, Definition, metric_name
from gpuclust.distances.scaling import power_scale, refuse_swamping, safe_scale
from gpuclust.ops.plan import Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Formula, Points
from gpuclust.ops.transfer import to_numpy
from gpuclust.released import Stored

if TYPE_CHECKING:
    from gpuclust.distances.gower import Gower

_PARAMETERS = {key for definition in METRICS.values() for key in definition.parameters}


@dataclass(frozen=True)
class Metric(Stored):
    """Model files store these fields. A metric that learns more is a subclass."""

    name: str  # a key of METRICS; minkowski only where no other name fits
    p: float  # the order of the norm
    weights: np.ndarray | None
    width: int  # the number of columns
    columns: list[Any] | None = None  # their names, if the metric was learnt on a frame
    gower: "Gower | None" = None

    @property
    def definition(self) -> Definition:
        return METRICS[self.name]

    def read(self, table: Any, name: str = "X", owner: str = "the metric") -> Source:
        """More rows. Frames are matched by name, and may have more columns."""
        table = named_columns(table, self.columns, name)
        if self.gower:
            return self.gower.read(table, name, owner)
        source = as_source(table, name)
        source.require_rows(1)
        require_width(source.shape[1], self.width, name, owner)
        return source

    def floats(self, source: Source, ops: Ops, itemsize: int) -> Array:
        """The rows on the device, after any mapping that the metric has learnt."""
        return source.floats_on(ops, itemsize)

    def itemsize(self, *sources: Source) -> int:
        """Of the floats to compute in. High powers and roots leave the range of float32."""
        extreme = self.definition.formula == "POWERS" and not 1 < self.p <= 4
        wide = extreme or self.definition.float64
        return 8 if wide else max(source.itemsize for source in sources)

    def job(self, name: str, source: Source, work: float = 0, memory: float = 0) -> Job:
        """For the choice of a device."""
        return source.job(name, work, memory)._replace(
            itemsize=self.itemsize(source),
            metric=self.name,
            weighted=self.weights is not None,
            euclidean=self.definition.euclidean,
            fixed_columns=self.definition.columns is not None,
        )


class MetricRows(NamedTuple):
    """What a transformation of the table works on."""

    values: Array  # on the device. They may be the user's own memory: never write to them.
    scale: float  # the power of two by which they have been multiplied
    shares: np.ndarray  # the column weights over the heaviest, in float64
    heaviest: float
    weights: Array  # those shares on the device
    metric: Metric
    source: Source
    ops: Ops

    def points(
        self,
        values: Array | None = None,
        *,
        masses: Array | None = None,
        p: float = 2,
        exponent: float = 1,
        unit: float = 1,
        weighted: bool = False,
    ) -> Points:
        """With the formula and the shortcuts of the metric.

        `weighted` says that a sum of squares has yet to take the column weights.
        """
        definition = self.metric.definition
        values = self.values if values is None else values
        masses = self.ops.full(values.shape[0], 0.5, values) if masses is None else masses
        formula = Formula[definition.formula]
        weights = self.weights
        if formula == Formula.SQUARES and weighted and self.metric.weights is not None:
            formula = Formula.WEIGHTED_SQUARES
        elif formula == Formula.SQUARES and not definition.euclidean:
            formula = Formula.WEIGHTED_SQUARES  # the same sum, but no search filters it
            weights = self.ops.xp.ones_like(weights)
        if weights.shape[0] != values.shape[1]:  # the transformation made columns of its own
            weights = self.ops.full(values.shape[1], 1, values)
        shortcuts = definition.boxes, definition.centroids
        return Points(formula, values, masses, weights, p, exponent, unit, *shortcuts)

    def refuse(self, faulty: Array, fault: str) -> None:
        """Name the first of the rows in a mask, if there is one."""
        row = first_true(faulty, self.ops)
        if row >= 0:
            raise ValueError(f"row {row} of {self.source.name} {fault}")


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
    definition = METRICS[_checked_name(spelling, params)]
    if definition.learner is None:
        return plain_metric(spelling, params, tables)
    learner = import_module(f"gpuclust.distances.{definition.learner}")  # which may be heavy
    return learner.learn(tables, params, counted)


def plain_metric(
    spelling: Any, params: dict[str, Any], tables: dict[str, Any]
) -> tuple[Metric, list[Source]]:
    """For tables of numbers, before anything is learnt from their values."""
    sources = [as_source(table, name) for name, table in tables.items()]
    for source in sources:
        source.require_rows(1)
    sources = [matched_by_name(source, sources[0]) for source in sources]
    metric = as_metric(spelling, sources[0].shape[1], params.get("p"), params.get("w"))
    if (meanings := metric.definition.columns) and metric.width != len(meanings):
        raise ValueError(
            f"the {metric.name} metric takes {len(meanings)} columns, {' and '.join(meanings)}, "
            f"but {sources[0].name} has {metric.width}"
        )
    return replace(metric, columns=sources[0].columns), sources


def is_gower(spelling: Any) -> bool:
    return metric_name(spelling) == "gower"


def keyword_params(**keywords: Any) -> dict[str, Any]:
    """A function's keywords as `metric_params`, if each is an argument of some metric."""
    for key in keywords.keys() - _PARAMETERS - {"min_periods"}:
        raise TypeError(f"got an unexpected keyword argument {key!r}")
    return keywords


def as_metric_params(params: Any) -> dict[str, Any]:
    """Those of an estimator's `metric_params` that are set."""
    params = {} if params is None else params
    if not isinstance(params, dict) or params.keys() - _PARAMETERS:
        others = sorted(_PARAMETERS - {"p", *METRICS["gower"].parameters})
        more = "".join(f', or of "{key}"' for key in others)
        raise ValueError(
            'metric_params must be a dict of "p" and "w", or of Gower\'s "w", "categorical", '
            f'"ordinal" and "asymmetric"{more}, not {params!r}'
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


def _checked_name(spelling: Any, params: dict[str, Any]) -> str:
    """Of a metric that takes those of the `params` that are set."""
    name = metric_name(spelling)
    if name is None:
        names = ", ".join((*METRICS, *WITH_BLANKS))
        raise ValueError(f"metric must be one of {names}; got {spelling!r}")
    for key, value in params.items():
        if value is not None and key not in METRICS[name].parameters:
            first, *others = (own for own in METRICS if key in METRICS[own].parameters)
            if others:
                raise ValueError(f"{key} does not apply to metric={spelling!r}")
            raise ValueError(f'{key} belongs to metric="{first}", not to {spelling!r}')
    return name


def as_metric(spelling: Any, d: int, p: float | None = None, w: Any = None) -> Metric:
    """Check a metric and its parameters for rows of d columns."""
    name = _checked_name(spelling, {"p": p, "w": w})
    if p is not None and not (isinstance(p, Real) and (0.1 <= float(p) <= 100 or p == math.inf)):
        raise ValueError(f"p must be a positive number from 0.1 to 100, or infinity, not {p!r}")
    order = (METRICS[name].order or 2.0) if p is None else float(p)
    if name == "minkowski":
        name = next((own for own in METRICS if METRICS[own].order == order), name)
    return Metric(name, order, None if w is None else as_column_weights(w, d), d)


def prepare(metric: Metric, ops: Ops, *sources: Source, in_units: bool = True) -> list[Points]:
    """Check the rows of each source and bring them to the device, ready to be compared.

    A caller that sets `Points.unit` aside, and so cannot overflow, turns `in_units` off.
    """
    definition = metric.definition
    itemsize = metric.itemsize(*sources)
    tables = [metric.floats(source, ops, itemsize) for source in sources]
    given = np.ones(sources[0].shape[1]) if metric.weights is None else metric.weights
    peaks = []
    if definition.cells != "mixed":  # where NaN is a blank
        peaks = [s.largest_magnitude(table, ops) for s, table in zip(sources, tables, strict=True)]

    scale = 1.0
    if definition.degree is not None:
        peak = max(peaks)
        powers = definition.formula == "POWERS"
        scale = power_scale(tables, peak, metric.p, ops) if powers else safe_scale(peak)
        if scale < 1:
            widest = int(np.argmax(peaks))
            power = 1 if metric.p == math.inf else metric.p
            refuse_swamping(sources[widest], tables[widest], scale, power, ops)
        refuse_overflow(metric, peak, given, max(s.itemsize for s in sources) if in_units else 8)
    if scale != 1:
        tables = [table * scale for table in tables]

    heaviest = float(given.max())
    shares = given / heaviest
    weights = ops.upload(shares.astype(f"f{itemsize}"))
    return [
        definition.transform(MetricRows(rows, scale, shares, heaviest, weights, metric, own, ops))
        for own, rows in zip(sources, tables, strict=True)
    ]


def refuse_overflow(metric: Metric, peak: float, weights: np.ndarray, itemsize: int) -> None:
    """No kernel has to cope with an infinite distance."""
    with np.errstate(over="ignore"):
        longest = 2 * peak * weights.sum() ** (1 / metric.p)
        if longest ** (metric.definition.degree or 0) > np.finfo(f"f{itemsize}").max:
            raise ValueError(
                f"{metric.name} distances of values near {peak:.3g} can overflow "
                f"float{8 * itemsize}; rescale them"
            )
