"""From a table's columns to the floats that an estimator takes, at the fit and after it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.memory import require_memory
from gpuclust.data.mixed import MISSING, UNSEEN, recode
from gpuclust.ops.host import free_host_memory
from gpuclust.released import Stored
from gpuclust.table.methods import CODES, MATRIX, MIXED, NAMED, PRESENCE

_BINS = 5
_OWN_BINS = 10  # a column with so few values gets a bin for each
_KNOTS = 1001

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

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.knots is not None and self.ranks is None:
            return np.where(np.isnan(values), -1, np.searchsorted(self.knots, values))
        if self.knots is not None and self.ranks is not None:
            values = np.interp(values, self.knots, self.ranks) + 0 * values  # blanks stay
        return (np.ldexp(values, self.exponent) - self.centre) / self.spread


@dataclass(frozen=True)
class Encoding(Stored):
    form: str
    numeric: list[Hashable]
    scalings: list[Scaling]
    categorical: list[Hashable]
    levels: list[list[str]]
    blanks: list[bool]  # whether each categorical column had any
    ordinal: list[int]  # the positions, in the mixed form, of ordered categories

    @property
    def code_positions(self) -> list[int]:
        """Of the categorical columns in the mixed form."""
        return list(range(len(self.numeric), len(self.numeric) + len(self.categorical)))

    @property
    def owners(self) -> list[int]:
        """For each encoded column, the number of the table's column that it comes from."""
        widths = [self._width(c) for c in range(len(self.categorical))]
        return [c for c, width in enumerate([1] * len(self.numeric) + widths) for _ in range(width)]

    def encode(self, values: Values) -> Any:
        """A level that the fit did not see equals no other."""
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
        for c, (name, scaling) in enumerate(zip(self.numeric, self.scalings, strict=True)):
            scaled = scaling.apply(values[name])
            fill = {MIXED: np.nan, PRESENCE: 0.0}.get(form, scaling.fill)
            X[:, c] = np.where(np.isnan(scaled), fill, scaled)
        for c, width in enumerate(widths):
            self._put_codes(X[:, first : first + width], c, values)
            first += width
        return X

    def _codes(self, c: int, values: Values) -> np.ndarray:
        given = values[self.categorical[c]]
        known = pd.Index(self.levels[c], dtype=object)
        return recode(given.codes.astype(np.intp) + 1, given.categories, known)

    def unseen(self, values: Values) -> dict[Hashable, int]:
        """How many cells of each column hold a new level, if any do."""
        counts = (int((self._codes(c, values) == UNSEEN).sum()) for c in range(len(self.levels)))
        return {name: count for name, count in zip(self.categorical, counts, strict=True) if count}

    def _width(self, c: int) -> int:
        count = len(self.levels[c]) + (self.blanks[c] and self.form == MATRIX)
        return 1 if self.form in (MIXED, CODES, NAMED) or count <= 2 else count

    def _put_codes(self, block: np.ndarray, c: int, values: Values) -> None:
        """In a matrix, rows of different levels are 1 apart: one standard deviation."""
        form = self.form
        codes = self._codes(c, values)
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


def learn_encoding(values: Values, form: str, scale: str) -> Encoding:
    numeric = [name for name in values if isinstance(values[name], np.ndarray)]
    categorical = [name for name in values if not isinstance(values[name], np.ndarray)]
    columns = [values[name] for name in categorical]
    return Encoding(
        form,
        numeric,
        [_learn_scaling(values[name], "bins" if form == CODES else scale) for name in numeric],
        categorical,
        [column.categories.tolist() for column in columns],
        [bool((column.codes < 0).any()) for column in columns],
        [len(numeric) + c for c, column in enumerate(columns) if column.ordered],
    )


def standardised(values: np.ndarray) -> np.ndarray:
    """With mean 0 and variance 1, and 0 for blanks."""
    return np.where(np.isnan(values), 0, _learn_scaling(values, "standard").apply(values))


def _learn_scaling(values: np.ndarray, scale: str) -> Scaling:
    filled = values[~np.isnan(values)]
    if not len(filled):
        return Scaling(None, None, 0, 0.0, 1.0, 0.0)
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
    centre = float(np.clip(filled.mean(), filled.min(), filled.max()))
    if scale == "none":
        return Scaling(None, None, 0, 0.0, 1.0, float(np.ldexp(centre, -exponent)))
    spread = float(filled.std()) if np.ptp(filled) else 1.0
    return Scaling(knots, ranks, exponent, centre, spread, 0.0)
