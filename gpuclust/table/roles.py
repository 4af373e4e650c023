"""What each column is for, and why."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuclust.table.columns import Columns, quoted, some
from gpuclust.table.options import ROW_SHAPE_METRICS, Options

NUMERIC, CATEGORICAL, LEFT_OUT = "numeric", "categorical", "left out"
LABEL, DESCRIBED = "label", "described"

MOST_ROWS, MOST_COLUMNS, MOST_LEVELS = 50_000_000, 10_000, 10_000
_USUAL_LEVELS = 1000  # a column with more is left out, unless it is named as categorical
_FEW = 20  # distinct values, which may well be codes
_DATE = re.compile(
    r"(\d{4}-\d\d?(-\d\d?)?|\d{1,4}([-/.])\d\d?\3\d{1,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([t ]\d\d?:\d\d.{0,20})?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uid|code|zip|zipcode|postcode|phone|sku|isbn)$)|(?<=[a-z])(ID|Id|Code)$"
)


class Column(NamedTuple):
    role: str
    reason: str
    values: np.ndarray | pd.Categorical | None = None  # unless it is left out


def assign_roles(table: Columns, options: Options) -> dict[Hashable, Column]:
    """A role for every column, in the table's order."""
    check_size(table)
    named = _named_columns(table, options)
    roles = {name: _column(table, name, named.get(name, set()), options) for name in table.names}
    if not any(column.role in (NUMERIC, CATEGORICAL) for column in roles.values()):
        raise ValueError(_nothing_to_cluster(roles, options))
    return roles


def check_choice(roles: dict[Hashable, Column], options: Options) -> None:
    """The groups of a single categorical column are its levels, so there is no k to find."""
    used = [name for name, column in roles.items() if column.role in (NUMERIC, CATEGORICAL)]
    if len(used) > 1 or roles[used[0]].role == NUMERIC:
        return
    message = f"only {quoted(used[0])} could be clustered, and its levels are its groups already"
    others = {name: column for name, column in roles.items() if name != used[0]}
    raise ValueError(
        f"{message}; {_nothing_to_cluster(others, options, 'other ')}" if others else message
    )


def check_size(table: Columns) -> None:
    if len(table) < 2:
        raise ValueError("the table has one row (n_samples=1); clustering needs at least two")
    for count, most, what in (
        (len(table), MOST_ROWS, "rows"),
        (len(table.names), MOST_COLUMNS, "columns"),
    ):
        if count > most:
            raise ValueError(f"the table has {count:,} {what}; the limit is {most:,}")


def _named_columns(table: Columns, options: Options) -> dict[Hashable, set[str]]:
    """The options that name each column."""
    named: dict[Hashable, set[str]] = {}
    for option in ("label", "describe", "categorical", "numeric", "ignore"):
        given = getattr(options, option)
        for name in given if option != "label" else [] if given is None else [given]:
            named.setdefault(table.find(name, options.spell(option)), set()).add(option)
    for name, chosen in named.items():
        if len(chosen) > 1 and (len(chosen - {"describe"}) > 1 or chosen & {"ignore", "label"}):
            both = " and ".join(map(options.spell, sorted(chosen)))
            raise ValueError(f"column {quoted(name)} is named by {both}; choose one")
    if options.label is None and table.file and table.file.label is not None:
        named.setdefault(table.file.label, {"label"})
    return named


def _column(table: Columns, name: Hashable, chosen: set[str], options: Options) -> Column:
    if "ignore" in chosen:
        return Column(LEFT_OUT, "ignored")
    if "label" in chosen:
        return Column(LABEL, "known classes", table.levels(name))
    if "numeric" in chosen:
        column = Column(NUMERIC, "as asked", _forced_numbers(table, name))
    elif "categorical" in chosen:
        column = Column(CATEGORICAL, "as asked", _forced_levels(table, name))
    else:
        column = _by_content(table, name, options)
    if "describe" not in chosen:
        return column
    if column.values is None:  # an outcome may well be blank in most rows
        numeric = table.kind(name) == "numbers"
        column = column._replace(
            values=(_forced_numbers if numeric else _forced_levels)(table, name)
        )
    return Column(DESCRIBED, "as asked", column.values)


def _forced_numbers(table: Columns, name: Hashable) -> np.ndarray:
    wordy = (
        table.kind(name) == "text" and not table.levels(name).categories.str.contains(r"\d").any()
    )
    if wordy or np.isnan(values := table.read_numbers(name)).all():
        raise ValueError(f"column {quoted(name)} holds no numbers")
    return values


def _forced_levels(table: Columns, name: Hashable) -> pd.Categorical:
    levels = table.levels(name)
    if len(levels.categories) > MOST_LEVELS:
        raise ValueError(
            f"column {quoted(name)} has {len(levels.categories):,} levels; "
            f"the limit is {MOST_LEVELS:,}"
        )
    return levels


def _by_content(table: Columns, name: Hashable, options: Options) -> Column:
    kind = table.kind(name)
    if table.file and name in table.file.doubts:
        raise ValueError(nearly_numeric(name, table.file.doubts[str(name)], options))
    if kind in ("times", "objects"):
        return Column(LEFT_OUT, "dates or times" if kind == "times" else "lists or other objects")
    if kind == "numbers":
        return _of_numbers(table, name, table.numbers(name)[0], options)
    levels = table.levels(name)
    words = levels.categories
    if kind == "text" and not table.file and len(words) > _FEW and not _has_codes(words):
        values, unread = table.numbers(name)
        if not len(unread):
            return _of_numbers(table, name, values, options)
        if len(unread) < np.isfinite(values).sum():
            doubt = f"{table.place(unread[0])} has {quoted(levels[unread[0]])}"
            raise ValueError(nearly_numeric(name, doubt, options))
    reason = _too_blank(levels.codes < 0) or _unfit_levels(levels, kind)
    if reason:
        return Column(LEFT_OUT, reason)
    return Column(CATEGORICAL, f"{len(words):,} level{'s' * (len(words) > 1)}", levels)


def _of_numbers(table: Columns, name: Hashable, values: np.ndarray, options: Options) -> Column:
    blank = np.isnan(values)
    if reason := _too_blank(blank):
        return Column(LEFT_OUT, reason)
    distinct, filled = np.unique(values[~blank]), int((~blank).sum())
    whole = bool((distinct == np.rint(distinct)).all())
    if whole and len(distinct) == filled and _are_serial_numbers(values, distinct):
        return Column(LEFT_OUT, "identifiers: whole numbers that never repeat")
    if options.metric in ROW_SHAPE_METRICS and len(distinct) <= 2:
        return Column(NUMERIC, "numbers", values)
    if len(distinct) == 1:
        return Column(LEFT_OUT, "constant")
    if whole and _IDENTIFIER_NAME.search(str(name)):
        if len(distinct) > min(_USUAL_LEVELS, filled / 4):
            return Column(LEFT_OUT, "identifiers, by the column's name")
        return Column(CATEGORICAL, "codes, by the column's name", table.levels(name))
    if len(distinct) == 2 and filled > 2:
        return Column(CATEGORICAL, "two values", table.levels(name))
    return Column(NUMERIC, "numbers", values)


def _are_serial_numbers(values: np.ndarray, distinct: np.ndarray) -> bool:
    """Measurements repeat half as often as they differ by 1, so 20 such steps would show it."""
    counts_rows = len(values) >= 10 and (np.diff(values) == 1).all()
    return bool(counts_rows or (np.diff(distinct) == 1).sum() >= 20)


def _too_blank(blank: np.ndarray) -> str | None:
    if blank.all():
        return "all blank"
    return "over half blank" if blank.mean() > 0.5 else None


def _unfit_levels(levels: pd.Categorical, kind: str) -> str | None:
    words, filled = levels.categories, int((levels.codes >= 0).sum())
    if len(words) == 1 and filled == len(levels):
        return "constant"
    first = words[:200].tolist()
    if kind == "text" and sum(bool(_DATE.fullmatch(word)) for word in first) >= 0.9 * len(first):
        return "dates or times"
    mostly_distinct = len(words) > filled / 2 and (len(words) >= 10 or len(words) == filled > 3)
    if mostly_distinct or len(words) > _USUAL_LEVELS:
        if np.mean([len(word.split()) for word in first]) >= 5:
            return "free text"
        return "identifiers or names" if mostly_distinct else f"over {_USUAL_LEVELS:,} levels"
    return None


def _has_codes(words: pd.Index) -> bool:
    return bool(words.str.fullmatch(r"0\d+").any())


def nearly_numeric(name: Hashable, doubt: str, options: Options) -> str:
    return (
        f"column {quoted(name)} looks numeric, but {doubt}; correct that, or use "
        f"{options.spell('numeric', name)} (other text counts as blank), "
        f"{options.spell('categorical')} or {options.spell('ignore')}"
    )


def _nothing_to_cluster(roles: dict[Hashable, Column], options: Options, other: str = "") -> str:
    reasons = [
        f"{quoted(name)} ({column.reason if column.role == LEFT_OUT else column.role})"
        for name, column in roles.items()
    ]
    message = f"no {other}column is left to cluster: {some(reasons, 5)}"
    if len(roles) == 1 and not other and options.flags and " " in str(*roles):
        return f"{message}; columns must be separated by commas, semicolons, tabs or |"
    if any(column.reason == "free text" for column in roles.values()):
        return f"{message}; documents and sequences need MultinomialMixture or MarkovMixture"
    return f"{message}; {options.spell('numeric')} and {options.spell('categorical')} overrule that"
