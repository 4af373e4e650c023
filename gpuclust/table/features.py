"""From a table's columns to the floats that an estimator takes, at the fit and after it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.memory import require_memory
from gpuclust.data.mixed import MISSING, UNSEEN, recode
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import spans
from gpuclust.released import Stored
from gpuclust.table.methods import CODES, MATRIX, MIXED, NAMED, PRESENCE
from gpuclust.table.ordinal import Order, ranks_of
from gpuclust.table.tails import Pair, learn_tails, logarithm

_BLOCK_CELLS = 1 << 19
_FEWEST_BLOCK_ROWS = 2048
_BINS = 5
_OWN_BINS = 10  # a column with so few values gets a bin for each
_KNOTS = 1001
_QUANTILES = 10_001  # that stand for a weighted column

Values = Mapping[Hashable, Any]  # a float array or a pandas Categorical for each column


@dataclass(frozen=True)
class Scaling(Stored):
    """How one numeric column is brought to a common scale."""

    knots: np.ndarray | None  # values, ascending, which map to...
    ranks: np.ndarray | None  # ...these; or the edges of bins, and None
    exponent: int  # of a power of two that keeps the squares in range, in any units
    centre: float
    spread: float
    fill: float  # for blanks, after scaling
    # After the power of two, and before the centre: values are clipped, and then take `logarithm`.
    limits: Pair | None = None
    log: Pair | None = None  # its origin and width
    factor: float = 1.0  # comes last: the root of the column's weight

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.knots is not None and self.ranks is None:
            return np.where(np.isnan(values), -1, np.searchsorted(self.knots, values))
        if self.knots is not None and self.ranks is not None:
            values = np.interp(values, self.knots, self.ranks) + 0 * values  # blanks stay
        values = np.ldexp(values, self.exponent)
        if self.limits:
            values = np.clip(values, *self.limits)
        scaled = (logarithm(values, self.log) - self.centre) / self.spread
        return scaled if self.factor == 1 else scaled * self.factor

    @property
    def own_limits(self) -> np.ndarray:
        """In the column's units."""
        with np.errstate(over="ignore"):
            return np.ldexp(self.limits or (-np.inf, np.inf), -self.exponent)

    def is_wild(self, values: np.ndarray) -> np.ndarray:
        low, high = self.own_limits
        return np.asarray((values < low) | (values > high))


@dataclass(frozen=True)
class Encoding(Stored):
    form: str
    numeric: list[Hashable]
    scalings: list[Scaling]
    categorical: list[Hashable]
    levels: list[list[str]]
    blanks: list[bool]  # whether each categorical column had any
    ordinal: list[int]  # the positions, in the mixed form, of ordered categories
    orders: dict[Hashable, Order] = field(default_factory=dict)  # of numeric columns in words
    points: list[np.ndarray] | None = None  # each `level_points`, unless the form implies them

    @property
    def code_positions(self) -> list[int]:
        """Of the categorical columns in the mixed form."""
        return list(range(len(self.numeric), len(self.numeric) + len(self.categorical)))

    @property
    def owners(self) -> list[int]:
        """For each encoded column, the number of the table's column that it comes from."""
        widths = [self._width(c) for c in range(len(self.categorical))]
        return [c for c, width in enumerate([1] * len(self.numeric) + widths) for _ in range(width)]

    @property
    def lightened(self) -> set[Hashable]:
        """The numeric columns that count less than once."""
        pairs = zip(self.numeric, self.scalings, strict=True)
        return {name for name, scaling in pairs if scaling.factor < 1}

    def encode(self, values: Values) -> Any:
        """A level that the fit did not see equals no other."""
        values = self.with_ranks(values)
        form = self.form
        first = len(self.numeric)
        if form == NAMED:
            words = {name: np.asarray(values[name], object) for name in self.categorical}
            frame = pd.DataFrame({name: values[name] for name in self.numeric} | words)
            return frame.rename(columns=str)
        n = len(values[(self.numeric or self.categorical)[0]])
        widths = [self._width(c) for c in range(len(self.categorical))]
        require_memory(
            8 * n * (first + sum(widths)),
            free_host_memory(),
            f"A matrix of {n:,} rows and {first + sum(widths):,} columns and levels",
            "Leave out the columns with the most levels, or use kprototypes.",
        )
        X = np.zeros((n, first + sum(widths)), order="F" if form in (MIXED, CODES) else "C")
        numbers = [np.asarray(values[name]) for name in self.numeric]
        codes = [self._codes(c, values) for c in range(len(widths))]
        for span in spans(n, max(_BLOCK_CELLS // max(X.shape[1], 1), _FEWEST_BLOCK_ROWS)):
            block = X[span]  # which stays in the cache while its columns are written
            for c, scaling in enumerate(self.scalings):
                scaled = scaling.apply(numbers[c][span])
                fill = {MIXED: np.nan, PRESENCE: 0.0}.get(form, scaling.fill)
                block[:, c] = np.where(np.isnan(scaled), fill, scaled)
            start = first
            for c, width in enumerate(widths):
                if self.points is None:
                    self._put_codes(block[:, start : start + width], c, codes[c][span])
                else:
                    block[:, start : start + width] = self.points[c][codes[c][span] - UNSEEN]
                start += width
        return X

    def with_ranks(self, values: Values) -> dict[Hashable, Any]:
        """A numeric column that has an order may come as its levels, and leaves as their ranks."""
        levels = (name for name in self.orders if isinstance(values[name], pd.Categorical))
        return {**values, **{name: ranks_of(values[name], self.orders[name]) for name in levels}}

    def level_points(self, c: int) -> np.ndarray:
        """The encoded cells of a categorical column: for a new level, a blank, and each level."""
        if self.points is not None:
            return self.points[c]
        codes = np.arange(UNSEEN, len(self.levels[c]) + 1)
        points = np.zeros((len(codes), self._width(c)))
        self._put_codes(points, c, codes)
        return points

    def _codes(self, c: int, values: Values) -> np.ndarray:
        given = values[self.categorical[c]]
        known = pd.Index(self.levels[c], dtype=object)
        return recode(given.codes.astype(np.intp) + 1, given.categories, known)

    def unseen(self, values: Values) -> dict[Hashable, int]:
        """How many cells of each column hold a new level, if any do."""
        new = {name: self._codes(c, values) == UNSEEN for c, name in enumerate(self.categorical)}
        for name, order in self.orders.items():
            new[name] = values[name].notna() & ~values[name].isin(list(order))
        return {name: int(cells.sum()) for name, cells in new.items() if cells.any()}

    def _width(self, c: int) -> int:
        if self.points is not None:
            return int(self.points[c].shape[1])
        count = len(self.levels[c]) + (self.blanks[c] and self.form == MATRIX)
        return 1 if self.form in (MIXED, CODES, NAMED) or count <= 2 else count

    def _put_codes(self, block: np.ndarray, c: int, codes: np.ndarray) -> None:
        """In a matrix, rows of different levels are 1 apart: one standard deviation."""
        form = self.form
        positions = codes - 1  # of the levels, as fitted models hold them; a blank's is -1
        count = len(self.levels[c])
        if form == MIXED:
            is_ordinal = len(self.numeric) + c in self.ordinal  # where a new level has no rank
            skipped = codes <= MISSING if is_ordinal else codes == MISSING
            block[:, 0] = np.where(skipped, np.nan, positions)
        elif form == CODES:
            block[:, 0] = positions
        elif block.shape[1] == 1:  # 1, true and yes sort after their opposites
            undecided = (codes == UNSEEN) | ((codes == MISSING) & (not self.blanks[c]))
            block[:, 0] = np.where(undecided & (form == MATRIX), 0.5, codes == count)
        else:
            has_blank_level = block.shape[1] > count  # which is the last
            rows = np.flatnonzero(codes != UNSEEN if has_blank_level else codes > MISSING)
            block[rows, positions[rows]] = 1 if form == PRESENCE else np.sqrt(0.5)


def learn_encoding(
    values: Values, form: str, scale: str, weights: np.ndarray | None = None
) -> Encoding:
    """Each column by itself. `weights` are those of the rows."""
    scale = "bins" if form == CODES else scale
    numeric = [name for name in values if isinstance(values[name], np.ndarray)]
    categorical = [name for name in values if not isinstance(values[name], np.ndarray)]
    columns = [values[name] for name in categorical]
    return Encoding(
        form,
        numeric,
        [_learn_scaling(values[name], scale, weights) for name in numeric],
        categorical,
        [column.categories.tolist() for column in columns],
        [bool((column.codes < 0).any()) for column in columns],
        [len(numeric) + c for c, column in enumerate(columns) if column.ordered],
    )


def standardised(values: np.ndarray) -> np.ndarray:
    """With mean 0 and variance 1, and 0 for blanks."""
    return np.where(np.isnan(values), 0, _learn_scaling(values, "standard").apply(values))


def _learn_scaling(values: np.ndarray, scale: str, weights: np.ndarray | None = None) -> Scaling:
    counted = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    filled = values[counted]
    if not len(filled):
        return Scaling(None, None, 0, 0.0, 1.0, 0.0)
    if weights is not None:
        weights = weights[counted]
        if scale in ("bins", "rank"):
            steps = np.linspace(0, 1, _QUANTILES)
            filled = np.quantile(filled, steps, weights=weights, method="inverted_cdf")
            weights = None
    knots = ranks = None
    if scale == "bins":
        distinct = np.unique(filled)
        if len(distinct) > _OWN_BINS:
            distinct = np.quantile(filled, np.linspace(0, 1, _BINS + 1)[1:], method="lower")
        return Scaling(np.unique(distinct)[:-1], None, 0, 0.0, 1.0, 0.0)
    if scale == "rank":
        ordered = np.sort(filled)
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _KNOTS).astype(int)])
        ranks = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
        filled = np.interp(ordered, knots, ranks)
    exponent = -int(np.frexp(np.abs(filled).max())[1])
    filled = np.ldexp(filled, exponent)
    scaling = Scaling(knots, ranks, exponent, 0.0, 1.0, 0.0)
    if scale == "auto":
        limits, log = learn_tails(filled, weights)
        filled = logarithm(np.clip(filled, *limits) if limits else filled, log)
        scaling = replace(scaling, limits=limits, log=log)
    mean = np.average(filled, weights=weights)
    centre = float(np.clip(mean, filled.min(), filled.max()))
    if scale == "none":
        return Scaling(None, None, 0, 0.0, 1.0, float(np.ldexp(centre, -exponent)))
    spread = np.sqrt(np.average((filled - mean) ** 2, weights=weights)) if np.ptp(filled) else 1.0
    return replace(scaling, centre=centre, spread=float(spread))
