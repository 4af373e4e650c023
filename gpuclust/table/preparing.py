"""From a table and the options to an encoding, and what it does to each column in words."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.wording import quoted
from gpuclust.table.balancing import MOST_INDICATORS, Notes, balanced, weighted, with_even_levels
from gpuclust.table.dates import date_text
from gpuclust.table.features import Encoding, Scaling, Values, learn_encoding
from gpuclust.table.methods import MATRIX, MIXED
from gpuclust.table.options import Options
from gpuclust.table.roles import CATEGORICAL, NUMERIC, Column
from gpuclust.table.traits import figure

_MOST_CELLS = 2**27  # of indicators; a larger table keeps its categories as codes
_SMALL_CELLS = 200_000
_SMALL_STARTS = 30  # cost little on a small table, where optima differ most


class Prepared(NamedTuple):
    options: Options  # resolved
    values: Values  # of the clustered columns
    encoding: Encoding
    treatment: dict[Hashable, list[str]]  # the steps beyond those that the scale implies


def prepare(
    roles: dict[Hashable, Column],
    options: Options,
    n: int,
    weights: np.ndarray | None,
    column_weights: dict[Hashable, float],
) -> Prepared:
    """The table has n rows, of which `roles` and `weights` may hold only some."""
    used = {name: c for name, c in roles.items() if c.role in (NUMERIC, CATEGORICAL)}
    values = {name: column.values for name, column in used.items()}
    if options.is_automatic and options.implied_method == "auto" and _suits_kmeans(values, n):
        options = replace(options, method="kmeans")
    kinds = {column.role for column in used.values()}
    options = options.resolved(NUMERIC in kinds, CATEGORICAL in kinds)
    encoding = learn_encoding(values, options.form, str(options.scale), weights)
    encoding = replace(encoding, orders={name: c.order for name, c in used.items() if c.order})

    notes: Notes = {}
    if options.scale == "auto" and _adds_columns_up(options):
        if encoding.form == MATRIX and encoding.categorical:
            encoding = with_even_levels(encoding, values, weights)
        encoding, notes = balanced(encoding, values, weights)
    if column_weights:
        _check_weighable(encoding, options, column_weights)
        encoding = weighted(encoding, column_weights)

    treatment = {name: _steps(encoding, name, used[name]) + notes.get(name, []) for name in values}
    for name, weight in column_weights.items():
        treatment[name].append(f"weight {weight:g}, as asked")
    return Prepared(options, values, encoding, treatment)


def with_final_starts(options: Options, n: int, encoding: Encoding) -> Options:
    """For the fit that is kept, as opposed to those that search for k or test it."""
    is_small = n * len(encoding.owners) <= _SMALL_CELLS
    if is_small and (options.scale, options.method, options.n_init) == ("auto", "kmeans", None):
        return replace(options, n_init=_SMALL_STARTS)
    return options


def _suits_kmeans(values: Values, n: int) -> bool:
    levels = [len(c.categories) for c in values.values() if not isinstance(c, np.ndarray)]
    width = sum(min(count, MOST_INDICATORS) for count in levels if count > 2)
    return len(values) > 1 and (n * width <= _MOST_CELLS or width <= len(values))


def _adds_columns_up(options: Options) -> bool:
    """Mixtures, and Gower's and Mahalanobis' distances, rescale each column in their own way."""
    is_mixture = options.recipe.probabilities and options.metric is None
    if is_mixture or options.metric == "mahalanobis":
        return False
    return options.form == MATRIX or (options.form == MIXED and options.metric is None)


def _check_weighable(encoding: Encoding, options: Options, weights: dict[Hashable, float]) -> None:
    option = options.spell("column_weights")
    way_out = f"use {options.spell('method', 'kmeans')}"
    if options.metric:
        way_out = f"use {options.spell('metric', 'euclidean')}"
    if not _adds_columns_up(options) or options.definition.columns:
        what = f"{options.metric} distances" if options.metric else options.variant
        raise ValueError(f"{option} has no effect on {what or options.method}; {way_out}")
    if encoding.form == MIXED and (names := [n for n in encoding.categorical if n in weights]):
        raise ValueError(
            f"{option}: {options.method} gives all categorical columns one weight, so "
            f"{quoted(names[0])} cannot have its own; {way_out}"
        )
    if len(weights) == len(encoding.numeric + encoding.categorical) and not any(weights.values()):
        raise ValueError(f"{option} gives every column the weight 0")


def _steps(encoding: Encoding, name: Hashable, column: Column) -> list[str]:
    cells: Any = column.values
    if isinstance(cells, np.ndarray):
        scaling = encoding.scalings[encoding.numeric.index(name)]
        spell = date_text if column.spelling.date else figure
        return ["by rank"] * (name in encoding.orders) + _number_steps(scaling, cells, spell)
    if encoding.points is not None and len(cells.categories) > MOST_INDICATORS:
        width = encoding.level_points(encoding.categorical.index(name)).shape[1]
        if width < len(cells.categories):
            return [f"levels beyond the {width} commonest count as one"]
    return []


def _number_steps(scaling: Scaling, values: np.ndarray, spell: Callable[[float], str]) -> list[str]:
    steps = ["logarithm, against skew"] if scaling.log else []
    low, high = scaling.own_limits
    for count, side, limit in (
        (np.count_nonzero(values < low), "below", low),
        (np.count_nonzero(values > high), "above", high),
    ):
        if count:
            cells = f"{count:,} cell{'s' * int(count > 1)}"
            steps.append(f"{cells} {side} {spell(limit)} capped there")
    return steps
