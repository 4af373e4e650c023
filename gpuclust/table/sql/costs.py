"""For each centre, an expression of the encoded cells that is least for the nearest one.

A number adds a term of its own. A category adds one constant for each of its levels, which is
worked out here. The terms are added in the order in which the kernels add them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuclust.data.levels import expecting_new_levels
from gpuclust.distances.metric import Metric
from gpuclust.estimator import Findings
from gpuclust.ops.transfer import to_numpy
from gpuclust.table.features import Encoding
from gpuclust.table.sql.dialects import Dialect, total


class Term(NamedTuple):
    """What a cell x and a centre's cell c add to a sum, in SQL and for arrays."""

    sql: str  # of {x} and {c}, or the {square} of their difference
    of_arrays: Callable[[np.ndarray, np.ndarray], np.ndarray]


_SQUARE = Term("{square}", lambda x, c: (x - c) ** 2)
_GAP = Term("abs({x} - {c})", lambda x, c: np.abs(x - c))
_PRODUCT = Term("{x} * {c}", np.multiply)
_MISMATCH = Term("CASE WHEN {x} = {c} THEN 0 ELSE 1 END", np.not_equal)
_ONE_ONLY = Term(
    "CASE WHEN ({x} = 0) = ({c} = 0) THEN 0 ELSE 1 END", lambda x, c: (x == 0) ^ (c == 0)
)
_EITHER = Term("CASE WHEN {x} = 0 AND {c} = 0 THEN 0 ELSE 1 END", lambda x, c: (x != 0) | (c != 0))
_SUMS = {"euclidean": _SQUARE, "sqeuclidean": _SQUARE, "manhattan": _GAP, "hamming": _MISMATCH}

METRICS = (*_SUMS, "chebyshev", "minkowski", "cosine", "correlation", "jaccard", "gower")


@dataclass(frozen=True)
class Cells:
    """The encoded columns, as a query names them."""

    dialect: Dialect
    numeric: Sequence[str]
    categorical: Sequence[str]
    points: Sequence[np.ndarray]  # the `level_points` of each of the latter

    def terms(self, term: Term, centre: np.ndarray, join: np.ufunc = np.add) -> list[str]:
        """One for each column. `join` makes one of those of a category's indicators."""
        numbers, blocks = self.split(centre)
        terms = [
            term.sql.format(x=x, c=c, square=self.dialect.square.format(f"{x} - {c}"))
            for x, c in zip(self.numeric, map(self.dialect.literal, numbers), strict=True)
        ]
        for x, points, block in zip(self.categorical, self.points, blocks, strict=True):
            values = term.of_arrays(points, block).astype(np.float64)
            terms.append(self.lookup(x, join.reduce(values, axis=1)))
        return terms

    def split(self, row: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        ends = np.cumsum([len(self.numeric), *(points.shape[1] for points in self.points)])
        numbers, *blocks = np.split(row, ends[:-1])
        return numbers, blocks

    def lookup(self, x: str, values: np.ndarray) -> str:
        literal = self.dialect.literal
        distinct, counts = np.unique(values, return_counts=True)
        usual = distinct[counts.argmax()]
        whens = [
            f"WHEN {row} THEN {literal(values[row])}" for row in np.flatnonzero(values != usual)
        ]
        otherwise = f"CAST({literal(usual)} AS DOUBLE PRECISION)"
        return f"CASE {x} {' '.join(whens)} ELSE {otherwise} END" if whens else otherwise


def cells_of(dialect: Dialect, encoding: Encoding, names: Sequence[str]) -> Cells:
    first = len(encoding.numeric)
    points = list(map(encoding.level_points, range(len(encoding.categorical))))
    return Cells(dialect, names[:first], names[first:], points)


def costs(cells: Cells, metric: str, found: Findings) -> list[str]:
    """`metric` is one of METRICS, or "k-prototypes"."""
    centres = np.asarray(to_numpy(found.centres), np.float64)
    if metric == "k-prototypes":
        gammas = np.broadcast_to(found.gamma, len(centres))
        return [_prototype(cells, *pair) for pair in zip(centres, gammas, strict=True)]
    if metric == "gower":
        assert found.metric
        return _gower(cells, centres, found.metric)
    power = found.metric.p if found.metric else 2
    return [_distance(cells, metric, power, centre) for centre in centres]


def _distance(cells: Cells, metric: str, p: float, centre: np.ndarray) -> str:
    """Without the roots and the factors that are the same for all centres."""
    if metric in _SUMS:
        return total(cells.terms(_SUMS[metric], centre))
    if metric == "chebyshev":
        return cells.dialect.largest(cells.terms(_GAP, centre, np.maximum))
    if metric == "minkowski":
        sql = f"power({_GAP.sql}, {cells.dialect.literal(p)})"
        return total(cells.terms(Term(sql, lambda x, c: np.abs(x - c) ** p), centre))
    if metric == "jaccard":
        mismatches, union = (total(cells.terms(term, centre)) for term in (_ONE_ONLY, _EITHER))
        return _ratio(mismatches, union, "0")
    if metric == "correlation":
        centre = centre - centre.mean()  # and then the row's own mean adds nothing
    return total(cells.terms(_PRODUCT, -centre / np.linalg.norm(centre)))


def _prototype(cells: Cells, centre: np.ndarray, gamma: float) -> str:
    """A blank number costs nothing, and a blank category is a level."""
    numbers, modes = cells.split(centre)
    squares = replace(cells, categorical=[], points=[]).terms(_SQUARE, numbers)
    mismatches = []
    for x, points, mode in zip(cells.categorical, cells.points, modes, strict=True):
        is_mode = (points == mode) | (np.isnan(points) & np.isnan(mode))
        mismatches.append(cells.lookup(x, 1.0 * ~is_mode[:, 0]))
    terms = [f"{total(mismatches)} * {cells.dialect.literal(gamma)}"] if mismatches else []
    return total(terms + [f"coalesce({square}, 0)" for square in squares])


@expecting_new_levels()
def _gower(cells: Cells, medoids: np.ndarray, metric: Metric) -> list[str]:
    """The weighted mean of the gaps, over the columns that are blank in neither row."""
    assert metric.gower
    literal = cells.dialect.literal
    first = len(cells.numeric)
    weights = np.ones(metric.width) if metric.weights is None else metric.weights
    weights = weights / weights.max()
    slopes = weights * metric.gower.slopes
    # Each level, as the metric reads it: column c of row i stands for `points[c][i]`.
    rows = np.repeat(medoids[:1], max(map(len, cells.points), default=1), axis=0)
    for c, points in enumerate(cells.points, first):
        rows[: len(points), c] = points[:, 0]
    levels = metric.read(rows).array

    def sums(medoid: np.ndarray) -> tuple[str, str]:
        gaps = []
        counts = []
        for c in np.flatnonzero(~np.isnan(medoid)).tolist():
            if c < first:
                x = cells.numeric[c]
                exponent = metric.gower.exponents[c] if metric.gower else 0
                gap = _GAP.sql.format(x=x, c=literal(np.ldexp(medoid[c], -exponent)))
                gaps.append(f"coalesce({gap} * {literal(np.ldexp(slopes[c], exponent))}, 0)")
                counts.append(f"coalesce(0 * {x} + {literal(weights[c])}, 0)")
            else:
                x = cells.categorical[c - first]
                own = np.abs(levels[: len(cells.points[c - first]), c] - medoid[c]) * slopes[c]
                gaps.append(cells.lookup(x, np.nan_to_num(np.minimum(own, weights[c]))))
                counts.append(cells.lookup(x, weights[c] * ~np.isnan(own)))
        return total(gaps), total(counts)

    # Rows that share no column are 1 apart, unless both are wholly blank.
    from_blank = f"sign({sums(np.zeros(metric.width))[1]})"
    return [
        from_blank if np.isnan(medoid).all() else _ratio(*sums(medoid), "1")
        for medoid in metric.read(medoids).array
    ]


def _ratio(numerator: str, divisor: str, otherwise: str) -> str:
    return f"coalesce(CAST({numerator} AS DOUBLE PRECISION) / nullif({divisor}, 0), {otherwise})"
