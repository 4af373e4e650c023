"""What each column is for, and why."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted, some
from gpuclust.io.cells.numbers import SYMBOLS, NumberSpelling, common_unit
from gpuclust.table.columns import Columns, Numbers
from gpuclust.table.options import Options

NUMERIC = "numeric"
CATEGORICAL = "categorical"
LEFT_OUT = "left out"
LABEL = "label"
DESCRIBED = "described"
VECTORS = "vectors"  # whose block `Columns.vectors` gives

TIMES = "dates or times"  # reasons
FREE_TEXT = "free text"
NAMES = "identifiers or names"

MOST_ROWS = 50_000_000
MOST_COLUMNS = 10_000
MOST_LEVELS = 10_000
_USUAL_LEVELS = 1000  # a column with more is left out, unless it is named as categorical
MANY_LEVELS = f"over {_USUAL_LEVELS:,} levels"
_FEW = 20  # distinct values, which may well be codes
_FEW_WORDS = 5  # different ones among numbers, which may well stand for blanks
_SAMPLED_CELLS = 1000
_SPARSE_NUMBERS = "numbers in under half of the cells"
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")
_CODE = re.compile(r"(?=.*[A-Z]).*\d{3}")  # B/7 2210
_LIST = re.compile(r"\d\d?(, ?\d\d?){2,}")  # the answers 1,3,4
_DATE = re.compile(
    r"(\d{4}-\d\d?(-\d\d?)?|\d{1,4}([-/.])\d\d?\3\d{1,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([t ]\d\d?:\d\d.{0,20})?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uid|code|zip|zipcode|postcode|phone|sku|isbn)$)|(?<=[a-z])(ID|Id|Code)$"
)
_CUSTOMER_NAME = re.compile(
    r"(cust|customer|client|user|account|member|patient|visitor|player|subscriber|buyer|shopper"
    r"|household|card|device|session)[ _.-]?(id|uid|uuid|key|no|num|number|code|name)?|id|e-?mail",
    re.IGNORECASE,
)
_KEY_NAME = re.compile(r"(?i:[^a-z]id)$|[a-z](ID|Id)$")


class Column(NamedTuple):
    role: str
    reason: str
    values: np.ndarray | pd.Categorical | None = None  # of numbers and of categories
    spelling: NumberSpelling = NumberSpelling()
    order: dict[str, float] | None = None  # the ranks that stand in `values` for its levels


def assign_roles(table: Columns, options: Options) -> dict[Hashable, Column]:
    """A role for every column, in the table's order."""
    check_size(table)
    return checked_roles(table, judge_columns(table, options), options)


def checked_roles(
    table: Columns, roles: dict[Hashable, Column], options: Options
) -> dict[Hashable, Column]:
    if not any(column.role in (NUMERIC, CATEGORICAL) for column in roles.values()):
        messages = _nothing_to_cluster(roles, options), *log_hint(table, roles, options).values()
        raise ValueError("; ".join(messages))
    return roles


def judge_columns(table: Columns, options: Options) -> dict[Hashable, Column]:
    """As `assign_roles`, for a table that need not be fit to cluster."""
    named = _named_columns(table, options)
    return {name: _column(table, name, named.get(name, set()), options) for name in table.names}


def log_hint(
    table: Columns, roles: dict[Hashable, Column], options: Options
) -> dict[Hashable, str]:
    """A note on the key, if the table has dates and a column like customer_id whose values recur.

    Failing such a name, any id of many values will do. A table of customers has a shop_id too.
    """
    if not any(column.reason == TIMES for column in roles.values()):
        return {}
    keys = {name: 10 for name in roles if _CUSTOMER_NAME.fullmatch(str(name))}
    keys = keys or {name: 100 for name in roles if _KEY_NAME.search(str(name))}
    for name, least in keys.items():
        if table.kind(name) == "objects" or roles[name].reason in ("ignored", "as asked"):
            continue
        if least <= table[name].nunique() <= 0.8 * table[name].count():
            flag = "--per" if options.flags else "gpuclust cluster --per"
            return {
                name: f"this looks like a log, with several rows for each {quoted(name)}; "
                f"{flag} {quoted(name)} clusters one row for each, and not the single events"
            }
    return {}


def evident_count(table: Columns, roles: dict[Hashable, Column], options: Options) -> int | None:
    """The groups of a single categorical column are its levels, so there is no k to search for."""
    name, *more = (name for name, column in roles.items() if column.role in (NUMERIC, CATEGORICAL))
    levels = roles[name].values
    if more or not isinstance(levels, pd.Categorical):
        return None
    message = f"only {quoted(name)} could be clustered, and its levels are its groups already"
    if others := {other: column for other, column in roles.items() if other != name}:
        message += f"; {_nothing_to_cluster(others, options, 'other ')}"
    if not options.is_auto or options.implied_method != "auto" or options.sample_size:
        raise ValueError(message)
    table.notes[name] = message
    return len(np.unique(levels.codes))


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
    for option in ("label", "describe", "categorical", "numeric", "ignore", "text"):
        for name in options.named(option):
            named.setdefault(table.find(name, options.spell(option)), set()).add(option)
    for name, chosen in named.items():
        is_exclusive = chosen & {"ignore", "label", "text"}
        if len(chosen) > 1 and (len(chosen - {"describe"}) > 1 or is_exclusive):
            both = " and ".join(map(options.spell, sorted(chosen)))
            raise ValueError(f"column {quoted(name)} is named by {both}; choose one")
    if options.label is None and table.file and table.file.label is not None:
        named.setdefault(table.file.label, {"label"})
    return named


def _column(table: Columns, name: Hashable, chosen: set[str], options: Options) -> Column:
    if "ignore" in chosen:
        return Column(LEFT_OUT, "ignored")
    if "label" in chosen:
        return Column(LABEL, "known classes", table.named_levels(name))
    if "numeric" in chosen:
        column = _forced_numbers(table, name)
    elif "categorical" in chosen:
        column = _forced_levels(table, name)
    else:
        column = _by_content(table, name, options)
    if "describe" not in chosen:
        return column
    if column.values is None:  # an outcome may well be blank in most rows
        table.notes.pop(name, None)
        numeric = table.kind(name) == "numbers" or column.reason == _SPARSE_NUMBERS
        column = (_forced_numbers if numeric else _forced_levels)(table, name)
    return column._replace(role=DESCRIBED, reason="as asked")


def _forced_numbers(table: Columns, name: Hashable) -> Column:
    kind = table.kind(name)
    if kind == "times" or (kind in ("text", "levels") and _are_dates(table.levels(name), 0.5)):
        days = table.days(name)
        if np.isnan(days.values).all():
            raise ValueError(f"column {quoted(name)} holds neither numbers nor whole dates")
        table.note(name, days)
        return Column(NUMERIC, "dates, as days since 1970", days.values, days.spelling)
    unit = None if kind == "numbers" else _unit_of(table.levels(name))
    found = table.numbers(name, "" if unit is None or unit in SYMBOLS else unit)
    if np.isnan(found.values).all():
        raise ValueError(f"column {quoted(name)} holds no numbers")
    if len(found.dropped) == 1:
        found = found._replace(spelling=found.spelling._replace(unit=found.dropped[0]))
    table.note(name, found._replace(dropped=[]))
    return Column(NUMERIC, "as asked", found.values, found.spelling)


def _forced_levels(table: Columns, name: Hashable) -> Column:
    levels = table.named_levels(name)
    if len(levels.categories) > MOST_LEVELS:
        raise ValueError(
            f"column {quoted(name)} has {len(levels.categories):,} levels; "
            f"the limit is {MOST_LEVELS:,}"
        )
    return Column(CATEGORICAL, "as asked", levels)


def _by_content(table: Columns, name: Hashable, options: Options) -> Column:
    kind = table.kind(name)
    if _is_index(table, name):
        return Column(LEFT_OUT, "the index of a data frame")
    if table.file and name == table.file.key:
        return Column(LEFT_OUT, NAMES)
    if (block := table.vectors(name)) is not None:
        return Column(VECTORS, f"{block.shape[1]:,} numbers each, not clustered on")
    if kind in ("times", "objects"):
        return Column(LEFT_OUT, TIMES if kind == "times" else "lists or other objects")
    if kind == "numbers":
        return _numeric(table, name, table.numbers(name), options)
    levels = table.levels(name)
    count = len(levels.categories)
    column = Column(CATEGORICAL, f"{count:,} level{'s' * (count > 1)}", levels)
    if reason := _too_blank(levels.codes < 0) or _unfit_levels(levels, kind):
        column = Column(LEFT_OUT, reason)
    if kind != "text" or (found := _nearly_numeric(table, name, levels)) is None:
        return column
    if _stand_for_blanks(found, levels):
        return _numeric(table, name, found, options)
    if column.role == CATEGORICAL and count > _FEW:
        column = Column(LEFT_OUT, "numbers mixed with other text")
    table.notes[name] = (
        f"column {quoted(name)} is {column.role}, since it mixes numbers with text such as "
        f"{table.first_of(found.words)}; {options.spell('numeric', name)} makes that text blank"
    )
    return column


def _is_index(table: Columns, name: Hashable) -> bool:
    """As pandas, Dask and R write it. A first column without a name may also hold real text."""
    if _INDEX_NAME.fullmatch(str(name)) or (table.file and name in table.file.index_names):
        return True
    nameless = table.file is not None and name == table.names[0] and not table.file.header[0]
    return nameless and len(table.names) > 1 and table[name].dtype.kind == "i"


def _nearly_numeric(table: Columns, name: Hashable, levels: pd.Categorical) -> Numbers | None:
    """A column of text as numbers, if most of its cells, or most of its different ones, are."""
    unit = _unit_of(levels)
    if table.file:  # whose reader has looked at every cell, but knows no units
        worth_reading = name in table.file.doubts
    else:
        worth_reading = unit == "" and not (_repeat_often(levels) or _has_leading_zeros(levels))
    if not (unit or worth_reading):
        return None
    found = table.numbers(name, unit or "")
    numbers = found.values[~np.isnan(found.values)]
    outnumbered = len(numbers) <= len(found.words)
    if outnumbered and (found.words.nunique() > 2 or len(np.unique(numbers)) <= 10):
        return None
    return found


def _unit_of(levels: pd.Categorical) -> str | None:
    """Of most cells or, where a placeholder fills those, of most levels."""
    for codes in levels.codes[levels.codes >= 0], np.arange(len(levels.categories)):
        spread = codes[:: 1 + len(codes) // _SAMPLED_CELLS]
        if (unit := common_unit(levels.categories[spread])) is not None:
            return unit
    return None


def _stand_for_blanks(found: Numbers, levels: pd.Categorical) -> bool:
    """Whether the words among numbers do, and are neither codes, lists nor levels such as 4+."""
    words = [word for word in found.words.unique() if not word.startswith("#")]
    share = len(found.words) / int(np.count_nonzero(levels.codes >= 0))
    has_codes = sum(bool(_CODE.match(word)) for word in words) > 1
    if any(map(_LIST.fullmatch, words)) or (has_codes and not (found.values % 1 > 0).any()):
        return False
    if _repeat_often(levels):
        return share <= 0.2 and not re.search(r"\d", "".join(words))
    return len(words) <= _FEW_WORDS or share <= 0.05


def _repeat_often(levels: pd.Categorical) -> bool:
    return len(levels.categories) <= min(_FEW, len(levels) / 2)


def _numeric(table: Columns, name: Hashable, found: Numbers, options: Options) -> Column:
    column = _of_numbers(table, name, found.values, options)
    if column.reason == "over half blank" and table.kind(name) == "text":
        return Column(LEFT_OUT, _SPARSE_NUMBERS)
    if column.role != NUMERIC:
        return column
    table.note(name, found, f"; {options.spell('categorical', name)} keeps its text")
    return column._replace(spelling=found.spelling)


def _of_numbers(table: Columns, name: Hashable, values: np.ndarray, options: Options) -> Column:
    blank = np.isnan(values)
    if reason := _too_blank(blank):
        return Column(LEFT_OUT, reason)
    distinct = np.unique(values[~blank])
    filled = int((~blank).sum())
    whole = bool((distinct == np.rint(distinct)).all())
    if whole and len(distinct) == filled and _are_serial_numbers(values, distinct):
        return Column(LEFT_OUT, "identifiers: whole numbers that never repeat")
    if not options.definition.standardised and len(distinct) <= 2:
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
    words = levels.categories
    filled = int((levels.codes >= 0).sum())
    if len(words) == 1 and filled == len(levels):
        return "constant"
    first = words[:200].tolist()
    if kind == "text" and _are_dates(levels, 0.9):
        return TIMES
    mostly_distinct = len(words) > filled / 2 and (len(words) >= 10 or len(words) == filled > 3)
    if mostly_distinct or len(words) > _USUAL_LEVELS:
        if np.mean([len(word.split()) for word in first]) >= 5:
            return FREE_TEXT
        return NAMES if mostly_distinct else MANY_LEVELS
    return None


def _are_dates(levels: pd.Categorical, share: float) -> bool:
    first = levels.categories[:200]
    return sum(bool(_DATE.fullmatch(word)) for word in first) >= max(1, share * len(first))


def _has_leading_zeros(levels: pd.Categorical) -> bool:
    return bool(levels.categories.str.fullmatch(r"0\d+").any())


def _nothing_to_cluster(roles: dict[Hashable, Column], options: Options, other: str = "") -> str:
    reasons = [
        f"{quoted(name)} ({column.reason if column.role == LEFT_OUT else column.role})"
        for name, column in roles.items()
    ]
    message = f"no {other}column is left to cluster: {some(reasons, 5)}"
    if len(roles) == 1 and not other and options.flags and " " in str(*roles):
        return f"{message}; columns must be separated by commas, semicolons, tabs or |"
    if texts := [name for name, column in roles.items() if column.reason == FREE_TEXT]:
        command = "gpuclust cluster " * options.flags
        return f"{message}; {command}{options.spell('text', texts[0])} finds its topics"
    return f"{message}; {options.spell('numeric')} and {options.spell('categorical')} overrule that"
