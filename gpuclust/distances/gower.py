"""Gower's (1971) metric: what it learns from a table, and rows encoded for its kernels.

Each column becomes one column of floats, with NaN for a blank. Numbers are only scaled by a power
of two, so their differences are those of the data, however far it is from the origin.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.arrays import Source, require_width
from gpuclust.data.frames import column_names, named_columns
from gpuclust.data.levels import expecting_new_levels
from gpuclust.data.mixed import (
    MISSING,
    Encoded,
    Layout,
    as_frame,
    is_frame,
    learn_layout,
    positions_of,
)
from gpuclust.distances.metric import Metric, as_metric
from gpuclust.ops.gpu import cudf_view
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Formula, Points
from gpuclust.ops.transfer import as_array, is_array, is_cudf, to_kind_of
from gpuclust.released import Stored

_ABSENT = np.inf  # differs from 1, while the difference of two is NaN and drops out
_UNRANKED = -np.inf  # as far from every rank as can be
_FARTHEST = 2.0**64  # in ranges: new values stop here, so that sums stay finite in float32


@dataclass(frozen=True)
class Kinds(Stored):
    """How each column becomes floats. The layout counts ordinal and asymmetric as categorical."""

    layout: Layout
    ordinal: dict[int, pd.Index | np.ndarray]  # ordered categories, or sorted numbers
    asymmetric: list[int]

    def floats(self, frame: pd.DataFrame, encoded: Encoded, name: str) -> np.ndarray:
        narrow = encoded.numbers.dtype == np.float32 or all(frame.dtypes == np.float32)
        values = np.empty(frame.shape, np.float32 if narrow else np.float64)
        values[:, self.layout.numeric] = encoded.numbers
        for position, codes in zip(self.layout.categorical, encoded.codes.T, strict=True):
            if position in self.ordinal:
                values[:, position] = _ranks(frame.iloc[:, position], self.ordinal[position], name)
            elif position in self.asymmetric:
                values[:, position] = _presences(frame.iloc[:, position], name)
            else:
                values[:, position] = np.where(codes == MISSING, np.nan, codes)
        return values

    def read(self, frame: pd.DataFrame, name: str, owner: str) -> np.ndarray:
        """`floats` for a further table, whose columns are in the first one's order."""
        require_width(frame.shape[1], len(self.layout.columns), name, owner)
        frame = frame.set_axis(pd.Index(self.layout.columns), axis="columns")
        try:
            encoded = self.layout.encode(frame, ranked=[*self.ordinal, *self.asymmetric])
        except ValueError as error:  # the layout calls every table X
            raise ValueError(str(error).replace("X ", f"{name} ", 1)) from None
        return self.floats(frame, encoded, name)


@dataclass(frozen=True)
class Gower(Stored):
    """The kinds and ranges of a table's columns."""

    kinds: Kinds
    exponents: np.ndarray  # (d,) of the powers of two that bring each range near 1
    slopes: np.ndarray  # (d,) 1 / that scaled range; 0 for a numeric column that has none
    has_blanks: bool

    def read(self, table: Any, name: str, owner: str) -> Source:
        return self.source(table, self.kinds.read(as_frame(table), name, owner), name)

    def source(self, table: Any, values: np.ndarray, name: str) -> Source:
        """The table's `values`, scaled in place, and in the table's own library and device."""
        for c in self.kinds.layout.numeric:
            with np.errstate(over="ignore"):
                values[:, c] = np.ldexp(values[:, c], self.exponents[c]).clip(-_FARTHEST, _FARTHEST)
        if is_cudf(table):
            values = cudf_view(to_kind_of(table, values), table.index)
        elif is_array(table):
            values = as_array(to_kind_of(table, values))
        return Source(values, name, column_names(table))

    def points(self, values: Array, weights: np.ndarray, ops: Ops) -> Points:
        """A row's mass is 1 if it has anything to compare, and otherwise 0."""
        xp = ops.xp
        caps = weights.copy()
        caps[self.kinds.layout.numeric] = np.inf  # new rows may lie beyond the range
        terms = ops.upload(np.concatenate([weights, weights * self.slopes, caps]))
        terms = xp.astype(terms, values.dtype)
        telling = xp.any(xp.isfinite(values) & (terms[: len(weights)] > 0), axis=1)
        return Points(Formula.GOWER, values, xp.astype(telling, values.dtype), terms, 0, 1, 1)


def learn(
    tables: dict[str, Any], params: dict[str, Any], counted: np.ndarray | None
) -> tuple[Metric, list[Source]]:
    """Kinds come from the first table; ranks and ranges from the `counted` rows of all of them."""
    names = list(tables)
    columns = column_names(tables[names[0]])
    tables = {name: named_columns(table, columns, name) for name, table in tables.items()}
    frames = [as_frame(table) for table in tables.values()]
    first = frames[0]
    width = frames[0].shape[1]
    rows = slice(None) if counted is None else counted
    for name, frame in zip(names, frames, strict=True):
        require_width(frame.shape[1], width, name, f"the metric of {names[0]}")

    nominal, ranked, binary = _chosen_columns(first, params)
    levels = {c: _levels([frame.iloc[rows, c] for frame in frames], names) for c in ranked}
    # In an array, the columns that `categorical` leaves out must be numbers.
    strict = "categorical" in params and not is_frame(tables[names[0]])
    mask = np.isin(np.arange(width), [*nominal, *ranked, *binary])
    layout, encoded = learn_layout(first.to_numpy() if strict else first, mask)
    kinds = Kinds(layout, levels, binary)
    parts = [kinds.floats(first, encoded, names[0])]
    with expecting_new_levels():
        for name, frame in zip(names[1:], frames[1:], strict=True):
            parts.append(kinds.read(frame, name, ""))

    exponents = np.zeros(width, np.int32)
    slopes = np.ones(width)
    for c in (*layout.numeric, *ranked):
        half = _half_range(np.concatenate([part[rows, c] for part in parts]))
        if c in levels:
            slopes[c] = 1 / max(2 * half, 1)
        else:
            fraction, exponent = np.frexp(half)
            exponents[c] = -exponent
            slopes[c] = 0.5 / fraction if half else 0
    gower = Gower(kinds, exponents, slopes, any(np.isnan(part).any() for part in parts))
    sources = [gower.source(tables[n], part, n) for n, part in zip(names, parts, strict=True)]
    metric = as_metric("gower", width, w=params.get("w"))
    return replace(metric, columns=sources[0].columns, gower=gower), sources


def _chosen_columns(
    frame: pd.DataFrame, params: dict[str, Any]
) -> tuple[list[int], list[int], list[int]]:
    """The positions that the three arguments name, and ordered categoricals among the ordinal."""
    arguments = {kind: params.get(kind) for kind in ("categorical", "ordinal", "asymmetric")}
    kinds: dict[int, str] = {}
    for kind, chosen in arguments.items():
        for c in positions_of(frame, chosen, kind):
            if kinds.setdefault(c, kind) != kind:
                raise ValueError(
                    f"column {frame.columns[c]!r} is named as {kinds[c]} and as {kind}"
                )
    for c, dtype in enumerate(frame.dtypes):
        if getattr(dtype, "ordered", False):
            kinds.setdefault(c, "ordinal")
    nominal, ranked, binary = ([c for c in kinds if kinds[c] == kind] for kind in arguments)
    return nominal, ranked, binary


def _half_range(values: np.ndarray) -> float:
    """Half, because the whole can overflow."""
    values = values[np.isfinite(values)]
    return float(values.max()) / 2 - float(values.min()) / 2 if len(values) else 0.0


def _levels(columns: list[pd.Series], names: list[str]) -> pd.Index | np.ndarray:
    if getattr(columns[0].dtype, "ordered", False):
        return columns[0].cat.categories
    numbers = np.concatenate(list(map(_ordinal_numbers, columns, names)))
    return np.unique(numbers[~np.isnan(numbers)])


def _ranks(column: pd.Series, levels: pd.Index | np.ndarray, name: str) -> np.ndarray:
    """A number between two levels gets a rank between theirs."""
    if isinstance(levels, pd.Index):
        found = levels.astype(object).get_indexer(pd.Index(column.astype(object)))
        return np.where(column.isna(), np.nan, np.where(found < 0, _UNRANKED, found))
    numbers = _ordinal_numbers(column, name)
    ranks = np.interp(numbers, levels, np.arange(len(levels))) if len(levels) else 0
    return np.where(np.isnan(numbers), np.nan, ranks)


def _ordinal_numbers(column: pd.Series, name: str) -> np.ndarray:
    numbers = _as_numbers(column)
    problem = "which has no rank; use numbers or an ordered pandas categorical"
    _refuse(column, ~np.isfinite(numbers), name, "ordinal", problem)
    return numbers


def _presences(column: pd.Series, name: str) -> np.ndarray:
    numbers = _as_numbers(column)
    problem = "which takes only 0 or False for absent and 1 or True for present"
    _refuse(column, (numbers != 0) & (numbers != 1), name, "asymmetric", problem)
    return np.where(numbers == 0, _ABSENT, numbers)


def _as_numbers(column: pd.Series) -> np.ndarray:
    """NaN for blanks and for what is no number."""
    if column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def _refuse(column: pd.Series, faulty: np.ndarray, name: str, kind: str, problem: str) -> None:
    rows = np.flatnonzero(faulty & column.notna().to_numpy())
    if len(rows):
        value = column.iloc[rows[:1]].tolist()[0]
        raise ValueError(
            f"{name} has {value!r:.40} in the {kind} column {column.name!r}, {problem}"
        )
