"""The roles of the columns, with what the user asked for beyond their kinds: which of them to use,
which have an order, and which holds the rows' weights."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

import pandas as pd

from gpuclust.data.wording import quoted, some
from gpuclust.table.columns import Columns, level_name
from gpuclust.table.options import SAMPLE_WEIGHT, Options
from gpuclust.table.ordinal import (
    Order,
    listed_order,
    number_order,
    ranks_of,
    scale_order,
    steps_of,
)
from gpuclust.table.roles import (
    CATEGORICAL,
    LEFT_OUT,
    NUMERIC,
    Column,
    checked_roles,
    judge_columns,
)
from gpuclust.table.topics.subject import beside_the_subject, has_subject, with_subject
from gpuclust.table.weights import checked_weights

WEIGHT = "weight"  # a role


def requested_roles(table: Columns, options: Options) -> dict[Hashable, Column]:
    """As `assign_roles`. A column that counts by rank is numeric, and has its `order`.

    Beside texts or embeddings that are clustered, the other columns are described.
    """
    weight = _weight_column(table, options)
    ordinal = _ordinal_columns(table, options)
    unchosen = _unchosen(table, options)
    aside = unchosen | weight
    ordinal = {name: levels for name, levels in ordinal.items() if name not in aside}
    amounts = [name for name in ordinal if not ordinal[name] and table.kind(name) == "numbers"]
    words = [name for name in ordinal if name not in amounts]
    plain = replace(
        options,
        ignore=[*options.named("ignore"), *aside],
        numeric=[*(_named(table, options, "numeric") - aside), *amounts],
        categorical=[*(_named(table, options, "categorical") - aside), *words],
    )
    roles = with_subject(table, judge_columns(table, plain), options)
    if not has_subject(roles):
        checked_roles(table, roles, plain)
    for name, column in roles.items():
        if name in weight:
            roles[name] = _weights(table, name, options)
        elif name in unchosen:
            roles[name] = Column(LEFT_OUT, f"not in {options.spell('columns')}")
        elif isinstance(column.values, pd.Categorical):
            order = None
            is_inferred = column.role == CATEGORICAL and column.reason != "as asked"
            if name in ordinal:
                order = _asked_order(name, column.values, ordinal[name], options)
            elif is_inferred and options.ranks_levels:
                order = _evident_order(column.values)
            if order:
                reason = f"ordered: {some(list(steps_of(order).values()))}"
                role = NUMERIC if column.role == CATEGORICAL else column.role
                roles[name] = Column(role, reason, ranks_of(column.values, order), order=order)
    return beside_the_subject(roles) if has_subject(roles) else roles


def matching(table: Columns, pattern: Hashable, option: str) -> list[Hashable]:
    """The column of that name, or else all that fit its *, ? and [...], in any case."""
    if not isinstance(pattern, str) or pattern in table.names or not set(pattern) & set("*?["):
        return [table.find(pattern, option)]
    wanted = pattern.casefold()
    found = [name for name in table.names if fnmatchcase(str(name).casefold(), wanted)]
    if not found:
        raise ValueError(
            f"{option}: no column matches {quoted(pattern)}; the columns are {some(table.names)}"
        )
    return found


def column_weights(
    table: Columns, roles: dict[Hashable, Column], options: Options
) -> dict[Hashable, float]:
    """Of several patterns that fit a column, the last counts."""
    option = options.spell("column_weights")
    weights: dict[Hashable, float] = {}
    for pattern, weight in (options.column_weights or {}).items():
        names = matching(table, pattern, option)
        used = [name for name in names if roles[name].role in (NUMERIC, CATEGORICAL)]
        if not used:
            raise ValueError(f"{option}: column {quoted(names[0])} is not clustered on")
        weights |= dict.fromkeys(used, float(weight))
    return weights


def _named(table: Columns, options: Options, option: str) -> set[Hashable]:
    return {table.find(name, options.spell(option)) for name in options.named(option)}


def _refuse_both(table: Columns, name: Hashable, options: Options, own: str, *others: str) -> None:
    for other in others:
        if name in _named(table, options, other):
            raise ValueError(
                f"column {quoted(name)} is named by {options.spell(own)} and "
                f"{options.spell(other)}; choose one"
            )


def _unchosen(table: Columns, options: Options) -> set[Hashable]:
    if options.columns is None:
        return set()
    uses = ("label", "describe", "text")
    chosen = {name for use in uses for name in _named(table, options, use)}
    if options.label is None and table.file and table.file.label is not None:
        chosen.add(table.file.label)
    for pattern in options.named("columns"):
        chosen.update(matching(table, pattern, options.spell("columns")))
    return set(table.names) - chosen


def _weight_column(table: Columns, options: Options) -> set[Hashable]:
    """At most one: as asked, or the one that `gpuclust sample` writes if it has no other use."""
    uses = ("label", "describe", "numeric", "categorical", "ignore")
    if options.weight is not None:
        name = table.find(options.weight, options.spell("weight"))
        _refuse_both(table, name, options, "weight", *uses)
        return {name}
    if SAMPLE_WEIGHT not in table.names or len(table.names) == 1:
        return set()
    is_named = any(SAMPLE_WEIGHT in _named(table, options, use) for use in uses)
    return set() if is_named else {SAMPLE_WEIGHT}


def _weights(table: Columns, name: Hashable, options: Options) -> Column:
    found = table.numbers(name)
    try:
        values = checked_weights(found.values, name, table.place)
    except ValueError as error:
        if options.weight is not None:
            raise
        raise ValueError(f"{error}; {options.spell('ignore', name)} leaves it out") from None
    reason = "by the column's name" if options.weight is None else "as asked"
    return Column(WEIGHT, reason, values, found.spelling)


def _ordinal_columns(table: Columns, options: Options) -> dict[Hashable, list[str]]:
    """Each with its levels from low to high, if those are given."""
    given = options.ordinal
    asked = given if isinstance(given, Mapping) else dict.fromkeys(options.named("ordinal"))
    columns: dict[Hashable, list[str]] = {}
    for pattern, listed in asked.items():
        levels = [] if listed is None else [level_name(level) for level in listed]
        if isinstance(listed, str) or len(set(levels)) < len(levels):
            raise ValueError(
                f"{options.spell('ordinal')}: the levels of {quoted(pattern)} must be a list, "
                "from low to high, that has each of them once"
            )
        columns |= dict.fromkeys(matching(table, pattern, options.spell("ordinal")), levels)
    for name in columns:
        _refuse_both(table, name, options, "ordinal", "label", "numeric", "categorical", "ignore")
    return columns


def _evident_order(column: pd.Categorical) -> Order | None:
    levels = column.categories.tolist()
    return listed_order(levels) if column.ordered and len(levels) > 2 else scale_order(levels)


def _asked_order(
    name: Hashable, column: pd.Categorical, listed: list[str], options: Options
) -> Order:
    levels = column.categories.tolist()
    option = options.spell("ordinal")
    if listed:
        ranks = {level.casefold(): rank for level, rank in listed_order(listed).items()}
        if unlisted := [level for level in levels if level.casefold() not in ranks]:
            raise ValueError(
                f"{option}: the order of {quoted(name)} lacks {some(list(map(quoted, unlisted)))}"
            )
        return {level: ranks[level.casefold()] for level in levels} | listed_order(listed)
    if column.ordered or len(levels) <= 2:
        return listed_order(levels)
    if (order := scale_order(levels) or number_order(levels)) is None:
        example = f"'{name}=low,middle,high'" if options.flags else f"{{{name!r}: [...]}}"
        raise ValueError(
            f"{option}: the order of {quoted(name)} is not evident from its levels, "
            f"{some(list(map(quoted, levels)), 6)}; list them from low to high, as in "
            f"{option}{' ' if options.flags else '='}{example}"
        )
    return order
