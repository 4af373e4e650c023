"""The tails of a numeric column: how far to pull in a long one, and where wild cells begin.

Every rule is free of the column's units and offset, and treats both ends alike.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.table.weights import typical_rows

Pair = tuple[float, float]

_ROWS = 20_000  # that the rules look at
_LEAST_ROWS = 10  # among fewer, none is out of the ordinary
_SKEW_TAIL = 0.02  # at each end; it does not count towards the skew, since it may be wild
_FAIR_SKEW = 0.5  # which is left alone
_BENDS = 2.0 ** np.arange(-1, 8.1, 0.25)  # of log(1 + bend * x), for x from 0 to 1
_WILD_TAIL = 0.05  # the greatest share of wild cells at each end
_RATING = 10  # so few values are a scale of steps, and no value within so many steps is wild
_LEAST_VARIANCE = 1e-3  # within two groups, as a share of the whole; ties would make it 0


class Tails(NamedTuple):
    limits: Pair | None  # as in `Scaling`
    log: Pair | None


class Histogram(NamedTuple):
    """A column's distribution."""

    values: np.ndarray  # distinct and ascending
    shares: np.ndarray
    rows: int

    def middle(self, tail: float) -> Pair:
        """The range without a share of each end, or a row; with more, if nothing else varies."""
        from_below = np.cumsum(self.shares)
        from_above = np.cumsum(self.shares[::-1])
        for share in (tail, tail / 5):
            share = max(share, 1 / self.rows) + 1e-9
            low = self.values[from_below.searchsorted(share)]
            high = self.values[::-1][from_above.searchsorted(share)]
            if low < high:
                return float(low), float(high)
        return float(self.values[0]), float(self.values[-1])


def learn_tails(values: np.ndarray, weights: np.ndarray | None) -> Tails:
    """Of values that have no blanks."""
    if len(values) > _ROWS:
        values = values[typical_rows(len(values), _ROWS, weights, np.random.default_rng(0))]
        weights = None
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) < 3 or len(values) < _LEAST_ROWS:
        return Tails(None, None)
    counts = np.bincount(inverse, weights)
    histogram = Histogram(distinct, counts / counts.sum(), len(values))
    if len(distinct) <= _RATING:
        low, high = histogram.middle(_WILD_TAIL)
        margin = max(high - low, _RATING * float(np.diff(distinct).min()))
        return Tails((low - margin, high + margin), None)

    # The limits lie a whole middle range beyond it: for a normal law, 4.9 standard deviations out.
    log = _learn_log(histogram)
    low, high = histogram._replace(values=logarithm(distinct, log)).middle(_WILD_TAIL)
    ends = np.array([2 * low - high, 2 * high - low])
    if log:
        origin, width = log
        ends = origin + width * np.sign(ends) * np.expm1(np.minimum(np.abs(ends), 100))
    return Tails((float(ends[0]), float(ends[1])), log)


def logarithm(values: np.ndarray, log: Pair | None) -> np.ndarray:
    """Straight near the origin, logarithmic a few widths from it, and defined on both sides."""
    if log is None:
        return values
    origin, width = log
    steps = (values - origin) / width
    return np.sign(steps) * np.log1p(np.abs(steps))


def _learn_log(histogram: Histogram) -> Pair | None:
    """The gentlest that leaves a fair skew.

    A small group apart from the rest is skew too, and a logarithm would blur it. So there is none
    if two normal groups are likelier than one on that scale.
    """
    low, high = histogram.middle(_SKEW_TAIL)
    shares = histogram.shares
    x = (np.clip(histogram.values, low, high) - low) / (high - low)
    skew = _skew(x, shares)
    if abs(skew) <= _FAIR_SKEW:
        return None
    if skew < 0:
        x = 1 - x
    fair = (bend for bend in _BENDS if _skew(np.log1p(bend * x), shares) <= _FAIR_SKEW)
    bend = float(next(fair, _BENDS[-1]))
    slopes = bend / (1 + bend * x)
    of_one = shares @ np.log(slopes) - np.log(_variance(np.log1p(bend * x), shares)) / 2
    if of_one <= _likelihood_of_two(x, shares):
        return None
    return low if skew > 0 else high, (high - low) / bend


def _likelihood_of_two(x: np.ndarray, shares: np.ndarray) -> float:
    """The mean logarithm, less a constant, at the best cut of ordered values into two groups of
    one variance (Kittler and Illingworth, 1986)."""
    variance = _variance(x, shares)
    first = np.clip(np.cumsum(shares)[:-1], 1e-12, 1 - 1e-12)
    between = np.cumsum(shares * (x - shares @ x))[:-1] ** 2 / (first * (1 - first))
    within = np.maximum(variance - between, _LEAST_VARIANCE * variance)
    entropy = -first * np.log(first) - (1 - first) * np.log(1 - first)
    return float(np.max(-np.log(within) / 2 - entropy, initial=-np.log(variance) / 2))


def _variance(x: np.ndarray, shares: np.ndarray) -> float:
    return float(shares @ (x - shares @ x) ** 2)


def _skew(x: np.ndarray, shares: np.ndarray) -> float:
    centred = x - shares @ x
    squares = shares * centred * centred
    return float(squares @ centred / squares.sum() ** 1.5)
