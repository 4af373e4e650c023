"""Metric and linkage formulas, as plain functions that each target wraps once.

They hold no float literals, which would turn float32 into float64, and do not call each other.
Every distance is symmetric to the bit.
"""

import math

# How the columns of two rows add up. Kernels tell the groups apart by their first members.
(
    # The sum of the terms is the dissimilarity.
    SQUARES,
    WEIGHTED_SQUARES,
    ARCS,
    ABSOLUTE,
    LARGEST,
    # The same, of terms that take too many instructions for a GPU to unroll.
    POWERS,
    CANBERRA,
    # `normalise` divides the sum.
    MISMATCHES,
    # The ratio of two sums.
    GOWER,
    BRAY_CURTIS,
    # Rows interleave an anchor and an offset.
    CENTROIDS,
    SPREADS,
) = range(12)
POINT_METRICS = tuple(range(CENTROIDS))
EUCLIDEAN = (SQUARES, ARCS, CENTROIDS, SPREADS)  # squared distances, which products can filter

SINGLE, COMPLETE, AVERAGE, WEIGHTED, CENTROID, MEDIAN, WARD = range(7)

GONE = 2**31 - 1  # the age of a cluster that was merged away; also the worst tie key


def accumulate(metric: int, total: float, x: float, y: float, weight: float, p: float) -> float:
    """Add one column to the running total of two rows."""
    gap = x - y
    if metric == SQUARES or metric == ARCS:  # noqa: SIM109
        return total + gap * gap
    if metric == WEIGHTED_SQUARES:
        return total + weight * gap * gap
    if metric == ABSOLUTE:
        return total + weight * abs(gap)
    if metric == LARGEST:
        return abs(gap) if abs(gap) > total else total
    if metric == POWERS:
        return total + weight * abs(gap) ** p
    if metric == CANBERRA:
        size = abs(x) + abs(y)
        return total + weight * (abs(gap) / size) if size else total
    if metric == MISMATCHES:
        return total + weight if x != y else total
    raise ValueError("this formula has no term")


def accumulate_ratio(
    metric: int, total: float, divisor: float, x: float, y: float, weight: float, slope: float,
    cap: float,
) -> tuple[float, float]:  # fmt: skip
    """Add one column to the numerator and the denominator. Only GOWER has a slope and a cap.

    Gower's term is left out if it is NaN. That is so where either value is missing, and where both
    are absent, which is stored as infinity.
    """
    if metric == GOWER:
        term = abs(x - y) * slope
        counts = term == term
        term = cap if term > cap else term
        return (total + term if counts else total), (divisor + weight if counts else divisor)
    if metric == BRAY_CURTIS:
        return total + weight * abs(x - y), divisor + weight * abs(x + y)
    raise ValueError("this formula is no ratio")


def ratio(
    metric: int, total: float, divisor: float, mass_x: float, mass_y: float, p: float
) -> float:
    """The dissimilarity of two rows, from both of their sums over all columns."""
    if metric == GOWER:  # raised by p. Where no column counts, the larger mass stands in.
        if divisor:
            return total / divisor + p
        return (mass_x if mass_x > mass_y else mass_y) + p
    if metric == BRAY_CURTIS:  # at most p
        if total < p * divisor:
            return total / divisor
        return p if total else total
    raise ValueError("this formula is no ratio")


def rooted(metric: int, value: float, exponent: float) -> float:
    """A dissimilarity to the power `exponent`: any for POWERS, 1/2 for squares, or else 1.

    The root of a squared chord is its arc, on a sphere of diameter 1.
    """
    if metric == POWERS:
        return value**exponent
    is_root = exponent * exponent < exponent
    if metric <= WEIGHTED_SQUARES and is_root:
        return math.sqrt(value)
    if metric == ARCS and is_root:
        one = exponent + exponent
        return math.asin(math.sqrt(value if value < one else one))
    return value


def centroid_gap(anchor_x: float, offset_x: float, anchor_y: float, offset_y: float) -> float:
    """The difference of two centroids in one column, however far they are from the origin."""
    return (anchor_x - anchor_y) + (offset_x - offset_y)


def normalise(metric: int, total: float, mass_x: float, mass_y: float, p: float) -> float:
    """The dissimilarity of two rows, from their total over all columns."""
    if metric == CENTROIDS:
        return total / (mass_x + mass_y)
    if metric == SPREADS:
        return total + (mass_x + mass_y)
    if metric == MISMATCHES and total:
        return total / (mass_x + mass_y + p * total)
    return total


def lance_williams(
    method: int, to_a: float, to_b: float, between: float, size_a: float, size_b: float, size: float
) -> float:
    """The dissimilarity from a cluster of `size` rows to the union of a and b.

    Centroid, median and Ward take and give squared distances.
    """
    if method == SINGLE:
        return to_a if to_a < to_b else to_b
    if method == COMPLETE:
        return to_a if to_a > to_b else to_b
    both = size_a + size_b
    if method == WARD:
        result = ((size_a + size) * to_a + (size_b + size) * to_b - size * between) / (both + size)
    else:
        share = size_b / both
        result = to_a + share * (to_b - to_a)
        if method >= CENTROID:
            result -= share * (size_a / both) * between
    zero = both - both
    return result if result > zero else zero


def merged_size(method: int, size_a: float, size_b: float) -> float:
    """Weighted and median linkage are average and centroid linkage whose sizes stay at one."""
    counted = method != WEIGHTED and method != MEDIAN
    return size_a + size_b if counted else size_a


def merged_spread(size_a: float, size_b: float, a: float, b: float, between: float) -> float:
    """A union's mean squared distance from its centroid, given its parts' and that `between` them.

    Every term is positive, so nothing cancels.
    """
    share_a, share_b = size_a / (size_a + size_b), size_b / (size_a + size_b)
    return share_a * share_a * a + share_b * share_b * b + share_a * share_b * between


def cell(n: int, i: int, j: int) -> int:
    """Where rows i and j meet in a condensed matrix of n rows; n is 64-bit, so this is too."""
    low, high = (i, j) if i < j else (j, i)
    return ((low * (2 * n - low - 3)) >> 1) + high - 1


def precedes(value: float, key: int, best: float, best_key: int) -> bool:
    """The order of candidates: by value, then by tie key."""
    return (value < best) | ((value == best) & (key < best_key))
