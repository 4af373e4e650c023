"""The formulas of distances, defined in the array API. `kernels/formulas.py` has their terms."""

from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.kernels import formulas

if TYPE_CHECKING:
    from gpuclust.ops.records import Array, Points


class Formula(IntEnum):
    """How the columns of two rows add up to their dissimilarity."""

    SQUARES = formulas.SQUARES  # sum of (x - y)^2
    WEIGHTED_SQUARES = formulas.WEIGHTED_SQUARES  # sum of w (x - y)^2
    ARCS = formulas.ARCS  # as SQUARES, on a sphere of diameter 1; the root is the chord's arc
    ABSOLUTE = formulas.ABSOLUTE  # sum of w |x - y|
    LARGEST = formulas.LARGEST  # largest |x - y|
    POWERS = formulas.POWERS  # sum of w |x - y|^p
    CANBERRA = formulas.CANBERRA  # sum of w |x - y| / (|x| + |y|), where 0 / 0 is 0
    MISMATCHES = formulas.MISMATCHES  # t / (mass x + mass y + p t), t the sum of w where x != y
    # p + (sum of min(slope |x - y|, cap)) / (sum of w), over the columns whose term is not NaN; if
    # there is none, p + the larger mass. `weights` holds all w, then all slopes, then all caps.
    GOWER = formulas.GOWER
    # (sum of w |x - y|) / (sum of w |x + y|), but at most p, and 0 / 0 is 0
    BRAY_CURTIS = formulas.BRAY_CURTIS
    CENTROIDS = formulas.CENTROIDS  # sum of (x - y)^2 / (mass x + mass y); see `Centroids`
    SPREADS = formulas.SPREADS  # sum of (x - y)^2 + mass x + mass y; the same

    @property
    def euclidean(self) -> bool:
        """Made of plain squared distances, which products and the k-d tree can filter."""
        return self in formulas.EUCLIDEAN

    @property
    def stride(self) -> int:
        """Values for each coordinate: a centroid has an anchor and an offset."""
        return 2 if self >= Formula.CENTROIDS else 1

    def distances(self, dissimilarities: "Array", exponent: float, xp: Any) -> "Array":
        """In the unit of the points. An exponent of 1 leaves the dissimilarities as they are."""
        if self == Formula.ARCS and exponent < 1:
            return xp.asin(xp.sqrt(xp.minimum(dissimilarities, xp.ones_like(dissimilarities))))
        return dissimilarities**exponent

    def dissimilarity(self, distance: Any, exponent: float) -> Any:
        """The inverse of `distances`, for a number or a NumPy array."""
        if self == Formula.ARCS and exponent < 1:
            return np.sin(np.minimum(distance, np.pi / 2)) ** 2 + (distance >= np.pi / 2)
        with np.errstate(over="ignore"):
            return np.asarray(distance, np.float64) ** (1 / exponent)


def dissimilarities(x: "Points", y: "Points", xp: Any) -> "Array":
    """From each row of x to each row of y. This holds a term for each pair and column."""
    down = replace(x, values=x.values[:, None, :], masses=x.masses[:, None])
    across = replace(y, values=y.values[None, :, :], masses=y.masses[None, :])
    return paired_dissimilarities(down, across, xp)


def paired_dissimilarities(x: "Points", y: "Points", xp: Any) -> "Array":
    """From each row of x to the same row of y. All axes but that of the columns broadcast."""
    formula = x.formula
    if formula == Formula.GOWER:
        return _gower(x, y, xp)
    left = x.values
    right = y.values
    gaps = left - right
    masses = x.masses + y.masses
    if formula in (Formula.CENTROIDS, Formula.SPREADS):
        totals = xp.sum((gaps[..., ::2] + gaps[..., 1::2]) ** 2, axis=-1)
        return totals + masses if formula == Formula.SPREADS else totals / masses
    if formula in (Formula.SQUARES, Formula.ARCS):
        return xp.sum(gaps * gaps, axis=-1)
    if formula in (Formula.WEIGHTED_SQUARES, Formula.ABSOLUTE, Formula.POWERS):
        return xp.sum(x.weights * xp.abs(gaps) ** x.p, axis=-1)
    if formula == Formula.LARGEST:
        return xp.max(xp.abs(gaps), axis=-1)
    if formula == Formula.CANBERRA:
        sizes = xp.abs(left) + xp.abs(right)
        terms = xp.abs(gaps) / xp.where(sizes > 0, sizes, xp.ones_like(sizes))
        return xp.sum(x.weights * terms, axis=-1)
    if formula == Formula.MISMATCHES:
        totals = xp.sum(x.weights * xp.astype(left != right, gaps.dtype), axis=-1)
        return totals / xp.where(totals > 0, masses + x.p * totals, xp.ones_like(totals))
    if formula == Formula.BRAY_CURTIS:
        totals = xp.sum(x.weights * xp.abs(gaps), axis=-1)
        divisors = xp.sum(x.weights * xp.abs(left + right), axis=-1)
        bounded = totals < x.p * divisors
        ratios = totals / xp.where(bounded, divisors, xp.ones_like(divisors))
        return xp.where(bounded, ratios, x.p * xp.sign(totals))
    raise ValueError(f"the formula {formula!r} has no definition")


def _gower(x: "Points", y: "Points", xp: Any) -> "Array":
    weights, slopes, caps = (xp.reshape(x.weights, (3, -1))[part, :] for part in range(3))
    with np.errstate(invalid="ignore"):  # NaN is how a column drops out
        terms = xp.abs(x.values - y.values) * slopes
    dropped = xp.isnan(terms)
    zero = xp.zeros_like(weights[:1])
    totals = xp.sum(xp.where(dropped, zero, xp.minimum(terms, caps)), axis=-1)
    counted = xp.sum(xp.where(dropped, zero, weights), axis=-1)
    ratios = totals / xp.where(counted > 0, counted, zero + 1)
    return xp.where(counted > 0, ratios, xp.maximum(x.masses, y.masses)) + x.p
