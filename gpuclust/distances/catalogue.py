"""The table of metrics: one record for each, and the transformations of rows that they name.

The command line reads it for --help, so it imports nothing heavy.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from gpuclust.distances.metric import MetricRows
    from gpuclust.ops.records import Points


@dataclass(frozen=True)
class Definition:
    """All that the library knows of a metric. Whatever is left out takes the plain, safe route."""

    formula: str  # a member of `Formula`: how the columns of two transformed rows add up
    transform: Callable[[MetricRows], Points]
    spellings: tuple[str, ...] = ()  # its other names in SciPy and scikit-learn
    parameters: tuple[str, ...] = ()  # the keys of `metric_params` that it takes
    learner: str | None = None  # a module of this package, whose `learn` reads the fitted rows
    order: float | None = None  # the p at which minkowski is this metric
    # Distances grow with this power of the data's unit. If it is known, very large and very small
    # values are rescaled before the transformation.
    degree: int | None = None
    float64: bool = False  # the transformation would cost float32 too many digits

    # What it takes.
    cells: Literal["numbers", "codes", "presence", "mixed"] = "numbers"
    columns: tuple[str, ...] | None = None  # their meanings, if it takes only these, unscaled
    undefined_for: Literal["all zero", "constant"] | None = None  # rows that have no distance

    # Shortcuts that it allows.
    boxes: bool = False  # no term falls as |x - y| grows, so a k-d tree's boxes bound it
    euclidean: bool = False  # unweighted, it is ordered as Euclidean distances: products filter it
    centroids: bool = False  # it is a Euclidean distance or its square, so means stand for rows
    sparse: bool = False  # `SparseSpace` computes it
    standardised: bool = False  # a table's columns may be shifted, scaled or dropped by default


def _norm(rows: MetricRows) -> Points:
    root = 1 / rows.metric.p
    unit = rows.heaviest**root / rows.scale
    return rows.points(p=rows.metric.p, exponent=root, unit=unit, weighted=True)


def _squared_norm(rows: MetricRows) -> Points:
    return rows.points(unit=rows.heaviest / rows.scale / rows.scale, weighted=True)


def _largest_gap(rows: MetricRows) -> Points:
    values = rows.values if rows.shares.all() else rows.values * rows.ops.xp.sign(rows.weights)
    return rows.points(values, p=1, unit=1 / rows.scale)


def _mismatches(rows: MetricRows) -> Points:
    """Their weight over that of all columns."""
    halves = rows.ops.full(rows.values.shape[0], 0.5, rows.values)
    return rows.points(masses=halves * rows.ops.xp.sum(rows.weights), p=0)


def _presences(rows: MetricRows) -> Points:
    """Mismatches over the union, which is (|x| + |y| + mismatches) / 2."""
    xp = rows.ops.xp
    present = xp.astype(rows.values != 0, rows.values.dtype)
    return rows.points(present, masses=xp.sum(present * rows.weights, axis=1) / 2, p=0.5)


def _unit_rows(rows: MetricRows) -> Points:
    """For unit vectors, 1 - cos is half the squared distance, which loses no digits near 0."""
    xp = rows.ops.xp
    values = rows.values * xp.sqrt(rows.weights)
    peaks = xp.max(xp.abs(values), axis=1, keepdims=True)
    rows.refuse(
        peaks[:, 0] == 0,
        f"is {rows.metric.definition.undefined_for}, so it has no {rows.metric.name} distance; "
        "leave out such rows, or use the euclidean metric",
    )
    values /= peaks
    values /= xp.sqrt(xp.sum(values * values, axis=1, keepdims=True))
    return rows.points(rows.ops.upload(values), unit=0.5)


def _centred_unit_rows(rows: MetricRows) -> Points:
    xp = rows.ops.xp
    weights = rows.weights
    # From a column that counts, so that a constant row becomes exact zeros.
    values = rows.values - xp.take(rows.values, xp.reshape(xp.argmax(weights), (1,)), axis=1)
    values = values - xp.sum(values * (weights / xp.sum(weights)), axis=1, keepdims=True)
    return _unit_rows(rows._replace(values=values))


def _gower_terms(rows: MetricRows) -> Points:
    assert rows.metric.gower
    return rows.metric.gower.points(rows.values, rows.shares, rows.ops)


def _relative_gaps(rows: MetricRows) -> Points:
    return rows.points(unit=rows.heaviest)


def _bounded_ratio(rows: MetricRows) -> Points:
    """Opposite rows would be infinitely far apart, which no search allows for."""
    return rows.points(p=2.0**60)


def _centred_unit_ranks(rows: MetricRows) -> Points:
    """Within each row, on the host. Ties share their mean rank."""
    from scipy.stats import rankdata

    (values,) = rows.ops.download(rows.values)
    ranks = rankdata(values, axis=1).astype(values.dtype, copy=False)
    return _centred_unit_rows(rows._replace(values=rows.ops.upload(ranks)))


def _on_a_sphere(rows: MetricRows) -> Points:
    """Chords are ordered as their arcs are, and keep the digits of near points."""
    xp = rows.ops.xp
    latitudes = rows.values[:, 0]
    longitudes = rows.values[:, 1]
    slack = 1e-6  # a pole in float32 lies just beyond pi / 2
    rows.refuse(
        (xp.abs(latitudes) > math.pi / 2 + slack) | (xp.abs(longitudes) > math.tau + slack),
        "is not a latitude and then a longitude in radians, as the haversine metric needs; "
        "multiply degrees by pi / 180, as np.radians does",
    )
    radii = xp.cos(latitudes)
    axes = [radii * xp.cos(longitudes), radii * xp.sin(longitudes), xp.sin(latitudes)]
    return rows.points(rows.ops.upload(xp.stack(axes, axis=1) / 2), exponent=0.5, unit=2)


METRICS = {
    "euclidean": Definition(
        "SQUARES",
        _norm,
        spellings=("l2", "euclid", "eu", "e"),
        parameters=("w",),
        order=2.0,
        degree=1,
        boxes=True,
        euclidean=True,
        centroids=True,
        sparse=True,
        standardised=True,
    ),
    "sqeuclidean": Definition(
        "SQUARES",
        _squared_norm,
        spellings=("sqeuclid", "sqe"),
        parameters=("w",),
        degree=2,
        boxes=True,
        euclidean=True,
        centroids=True,
        sparse=True,
        standardised=True,
    ),
    "manhattan": Definition(
        "ABSOLUTE",
        _norm,
        spellings=("cityblock", "l1", "cblock", "cb", "c"),
        parameters=("w",),
        order=1.0,
        degree=1,
        boxes=True,
        sparse=True,
        standardised=True,
    ),
    "chebyshev": Definition(
        "LARGEST",
        _largest_gap,
        spellings=("chebychev", "infinity", "cheby", "cheb", "ch"),
        parameters=("w",),
        order=math.inf,
        degree=1,
        boxes=True,
        standardised=True,
    ),
    "minkowski": Definition(
        "POWERS",
        _norm,
        spellings=("pnorm", "mi", "m", "p"),
        parameters=("p", "w"),
        degree=1,
        boxes=True,
        standardised=True,
    ),
    "cosine": Definition(
        "SQUARES",
        _unit_rows,
        spellings=("cos",),
        parameters=("w",),
        undefined_for="all zero",
        boxes=True,
        euclidean=True,
        centroids=True,
        sparse=True,
    ),
    "correlation": Definition(
        "SQUARES",
        _centred_unit_rows,
        spellings=("co",),
        parameters=("w",),
        undefined_for="constant",
        boxes=True,
        euclidean=True,
        centroids=True,
    ),
    "hamming": Definition(
        "MISMATCHES",
        _mismatches,
        spellings=("matching", "hamm", "ha", "h"),
        parameters=("w",),
        cells="codes",
        standardised=True,
    ),
    "jaccard": Definition(
        "MISMATCHES",
        _presences,
        spellings=("jacc", "ja", "j"),
        parameters=("w",),
        cells="presence",
        sparse=True,
    ),
    "gower": Definition(
        "GOWER",
        _gower_terms,
        parameters=("w", "categorical", "ordinal", "asymmetric"),
        learner="gower",
        cells="mixed",
        standardised=True,
    ),
    "canberra": Definition("CANBERRA", _relative_gaps, parameters=("w",), degree=0),
    "braycurtis": Definition("BRAY_CURTIS", _bounded_ratio, parameters=("w",), degree=0),
    "spearman": Definition(
        "SQUARES",
        _centred_unit_ranks,
        undefined_for="constant",
        boxes=True,
        euclidean=True,
        centroids=True,
    ),
    "mahalanobis": Definition(
        "SQUARES",
        _norm,
        spellings=("mahal", "mah"),
        parameters=("VI",),
        learner="mahalanobis",
        degree=1,
        float64=True,
        boxes=True,
        euclidean=True,
        centroids=True,
    ),
    "haversine": Definition(
        "ARCS",
        _on_a_sphere,
        float64=True,
        columns=("latitude", "longitude"),
        boxes=True,
        euclidean=True,
    ),
}

# These skip blanks pair by pair, so no transformation of single rows leads to them, and their rows
# count as objects. Each is the metric of the table that it names, on the columns that a pair has.
WITH_BLANKS = {"nan_correlation": "correlation", "nan_spearman": "spearman"}


def skips_blanks(metric: Any) -> bool:
    return isinstance(metric, str) and metric.lower() in WITH_BLANKS


def takes_sparse_rows(spelling: Any) -> bool:
    definition = definition_of(spelling)
    return definition is not None and definition.sparse


def metric_name(spelling: Any) -> str | None:
    """The key in `METRICS` of any spelling. None for whatever else may be passed as a metric."""
    word = spelling.lower() if isinstance(spelling, str) else None
    return next((name for name, own in METRICS.items() if word in (name, *own.spellings)), None)


def definition_of(spelling: Any) -> Definition | None:
    return METRICS.get(metric_name(spelling) or "")
