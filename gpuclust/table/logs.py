"""From a log of events to one row for each customer, or whoever else a key column names.

Each piece of the log is tallied by itself, so a log need not fit in memory, only its customers.
DuckDB gets numbers and codes under names of our own, so no query holds a user's name or cell.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from gpuclust.data.frames import match_columns
from gpuclust.data.warning import warn_caller
from gpuclust.data.wording import quoted
from gpuclust.io.cells.numbers import NumberSpelling
from gpuclust.io.cells.store import CellStore, connect, plain_errors, whole_if_possible
from gpuclust.io.cells.values import typed_table
from gpuclust.io.formats.parquet import LargeTable, Piece
from gpuclust.io.source import FileTable, unique_names
from gpuclust.io.streaming import Stream
from gpuclust.table.columns import Columns, first_notes, warn_of
from gpuclust.table.dates import date_text
from gpuclust.table.options import SAMPLE_WEIGHT, Options
from gpuclust.table.roles import TIMES, judge_columns

_ROLE_OPTIONS = ("describe", "categorical", "numeric", "ignore")
_WHOLE = r"0|-?[1-9][0-9]{0,18}"
_DIGITS = 15  # of a sum that are kept, so that 0.1 + 0.2 is written as 0.3


class Aggregation(TypedDict):
    """How a log's columns are summed up, in plain types. A later log is treated as the first."""

    key: str
    numbers: dict[str, dict[str, str]]  # the `NumberSpelling` of each
    dates: dict[str, str]  # the format of each
    categories: dict[str, list[str]]  # the levels of each
    ordered: list[str]  # those of the categories whose levels are
    left_out: dict[str, str]  # with the reason


class Customers(NamedTuple):
    table: FileTable
    facts: dict[str, Any]  # for the summary: the aggregation, and the log's `rows` and `last_dates`


class _Tally(NamedTuple):
    """Of one piece of a log. Keys and levels are text, which means the same in every piece."""

    totals: pd.DataFrame  # key, events; sum{i} and count{i} of numbers; first{i} and last{i} days
    levels: list[pd.DataFrame]  # for each categorical column: key, level, events
    keyless: int  # rows
    notes: dict[Hashable, str]


def plan_aggregation(
    log: FileTable | Stream, key: str, options: Options
) -> tuple[Aggregation, Options]:
    """The log's columns get the roles that they would have in a fit.

    An option may name a column of the log or one that is made from it. The options that are
    returned name only the latter.
    """
    table = Columns(log.preview if isinstance(log, Stream) else log)
    key = str(table.find(key, "--per"))
    log_options = _for_the_log(table, options)
    plan = Aggregation(key=key, numbers={}, dates={}, categories={}, ordered=[], left_out={})
    for found, column in judge_columns(table, log_options).items():
        if (name := str(found)) == key:
            continue
        if column.reason == TIMES or column.spelling.date:
            days = table.days(name)
            if np.isnan(days.values).all():
                plan["left_out"][name] = "times without dates"
            else:
                plan["dates"][name] = days.spelling.date
        elif isinstance(column.values, np.ndarray):
            plan["numbers"][name] = column.spelling._asdict()
        elif column.values is not None:
            plan["categories"][name] = column.values.categories.tolist()
            plan["ordered"] += [name] if column.values.ordered else []
        else:
            plan["left_out"][name] = column.reason
    if SAMPLE_WEIGHT in plan["numbers"] and not _is_named(table, SAMPLE_WEIGHT, options):
        del plan["numbers"][SAMPLE_WEIGHT]
        plan["left_out"][SAMPLE_WEIGHT] = "weights of single events"
    return plan, _for_the_customers(table, options, _made_names(plan))


def _in_log(log: Columns, given: Hashable) -> str | None:
    """The log's column that an option names, unless it names one that is made."""
    is_own = str(given).strip().casefold() in {str(name).casefold() for name in log.names}
    return str(log.find(given, "--per")) if given is not None and is_own else None


def _columns_of(log: Columns, options: Options, option: str) -> list[str]:
    return [name for given in options.named(option) if (name := _in_log(log, given))]


def _is_named(log: Columns, name: str, options: Options) -> bool:
    return any(name in _columns_of(log, options, use) for use in (*_ROLE_OPTIONS, "weight"))


def _for_the_log(log: Columns, options: Options) -> Options:
    """A weight is averaged, and an ordinal column keeps its levels."""
    named: dict[str, Any] = {use: _columns_of(log, options, use) for use in _ROLE_OPTIONS}
    for option, kind in ("weight", "numeric"), ("ordinal", "categorical"):
        for name in _columns_of(log, options, option):
            for use in ("label", "numeric", "categorical", "ignore"):
                if name in _columns_of(log, options, use):
                    both = f"{options.spell(option)} and {options.spell(use)}"
                    raise ValueError(f"column {quoted(name)} is named by {both}; choose one")
            named[kind].append(name)
    return Options(label=options.label, flags=options.flags, **named)


def _for_the_customers(log: Columns, options: Options, made: dict[str, list[str]]) -> Options:
    """With the columns that are made, in place of the log's."""

    def expanded(given: Hashable) -> Sequence[Hashable]:
        name = _in_log(log, given)
        return [given] if name is None else made.get(name, [])

    renamed: dict[str, Any] = {
        use: [name for given in options.named(use) for name in expanded(given)]
        for use in _ROLE_OPTIONS
    }
    if options.columns is not None:
        chosen = options.named("columns")
        renamed["columns"] = [name for given in chosen for name in expanded(given) or [given]]
    if weights := options.column_weights:
        renamed["column_weights"] = {
            name: weights[given] for given in weights for name in expanded(given) or [given]
        }
    if (weight := _in_log(log, options.weight)) in made:
        total, renamed["weight"] = made[str(weight)]
        renamed["ignore"].append(total)
    renamed = {use: names or None for use, names in renamed.items()}
    return replace(options, **renamed)


def for_later_table(
    plan: Aggregation, table: FileTable | Stream, clustered: set[str]
) -> Aggregation:
    """Without the columns that it lacks and that are not clustered on, such as an outcome."""
    made = _made_names(plan)
    header = set(_header(table))

    def kept(sources: dict[str, Any]) -> dict[str, Any]:
        return {n: own for n, own in sources.items() if n in header or clustered & set(made[n])}

    later = plan.copy()
    for kind in ("numbers", "dates", "categories"):
        later[kind] = kept(plan[kind])
    keeps_names = _made_names(later).items() <= made.items()  # of which alike ones are numbered
    return later if keeps_names else plan


def _header(table: FileTable | Stream) -> list[str]:
    return list(table.file.header if isinstance(table, Stream) else table.header)


def is_aggregated(table: FileTable | Stream, plan: Aggregation) -> bool:
    """Whether it has one row for each key already."""
    return set(_header(table)) >= {name for names in _made_names(plan).values() for name in names}


def aggregate(log: FileTable | Stream, plan: Aggregation) -> Customers:
    """One row for each key, in the keys' order.

    Days count back from the last date in their column. Blanks are skipped, and of levels that
    are equally common the first in order is taken.
    """
    first = log.preview if isinstance(log, Stream) else log
    needed = [plan["key"], *plan["numbers"], *plan["dates"], *plan["categories"]]
    match_columns(list(first.positions), needed, "the log", "columns that were aggregated: {all}")
    if isinstance(log, Stream):
        tally = partial(_tally_piece, replace(log.file, pieces=[]), needed, plan)
        tallies = log.workers.map("Aggregating", tally, log.file.pieces)
    else:
        tallies = [_tally(Columns(log), plan)]

    totals = pd.concat([tally.totals for tally in tallies], ignore_index=True)
    if totals.empty:
        raise ValueError(f"column {quoted(plan['key'])} is blank in every row")
    keys = _in_order(totals["key"], first, plan["key"])
    texts = keys.astype(str)
    measures = _measures(totals.assign(key=texts.get_indexer(totals["key"])), plan)
    commonest = {
        name: _commonest(pd.concat([tally.levels[c] for tally in tallies]), texts, known)
        for c, (name, known) in enumerate(plan["categories"].items())
    }
    table = _as_table(keys.to_numpy(), measures, commonest, plan)

    notes = warn_of(first_notes(tally.notes for tally in tallies))
    if keyless := sum(tally.keyless for tally in tallies):
        notes.append(f"rows with a blank {quoted(plan['key'])} are left out: {keyless:,}")
        warn_caller(notes[-1])
    table.notes = first.notes + notes
    lasts = {name: totals[f"last{i}"].max() for i, name in enumerate(plan["dates"])}
    last_dates = {name: date_text(day) for name, day in lasts.items() if not np.isnan(day)}
    return Customers(table, {**plan, "rows": int(totals["events"].sum()), "last_dates": last_dates})


def _made_names(plan: Aggregation) -> dict[str, list[str]]:
    """The columns that are made from each of the log's, with the count of events under ""."""
    kept = [plan["key"], *plan["categories"]]
    wanted = {"": ["rows"]}
    wanted |= {name: [f"{name}_total", f"{name}_mean"] for name in plan["numbers"]}
    wanted |= {n: [f"days_since_last_{n}", f"days_since_first_{n}"] for n in plan["dates"]}
    # The log's own names come first, so that it is ours that are numbered where two are alike.
    names = unique_names([*kept, *(name for names in wanted.values() for name in names)])
    unique = iter(names[len(kept) :])
    made = {source: [next(unique) for _ in names] for source, names in wanted.items()}
    return made | {name: [name] for name in plan["categories"]}


def _tally_piece(file: LargeTable, needed: list[str], plan: Aggregation, piece: Piece) -> _Tally:
    return _tally(Columns(file.read(piece, needed)), plan)


def _tally(log: Columns, plan: Aggregation) -> _Tally:
    keys = _keys(log, plan["key"])
    events = {"key": keys.codes}
    selected = ["key", "count(*) AS events"]
    for i, (name, spelling) in enumerate(plan["numbers"].items()):
        events[f"x{i}"] = log.read_numbers(name, NumberSpelling(**spelling))
        selected += [f"fsum(x{i}) AS sum{i}", f"count(x{i}) AS count{i}"]
    for i, (name, usual) in enumerate(plan["dates"].items()):
        events[f"day{i}"] = log.read_numbers(name, NumberSpelling(date=usual))
        selected += [f"min(day{i}) AS first{i}", f"max(day{i}) AS last{i}"]
    totals = _query(events, f"SELECT {', '.join(selected)} FROM t WHERE key >= 0 GROUP BY key")
    totals["key"] = keys.categories[totals["key"]]

    levels = []
    for name, known in plan["categories"].items():
        cells = log.levels_like(name, known)
        counts = _query(
            {"key": keys.codes, "level": cells.codes},
            "SELECT key, level, count(*) AS events FROM t "
            "WHERE key >= 0 AND level >= 0 GROUP BY ALL",
        )
        words = cells.categories[counts["level"]]
        levels.append(counts.assign(key=keys.categories[counts["key"]], level=words))
    return _Tally(totals, levels, int(np.count_nonzero(keys.codes < 0)), log.notes)


def _keys(log: Columns, name: str) -> pd.Categorical:
    if log.file and log[name].dtype.kind == "f" and log[name].abs().max() >= 2**53:
        return pd.Categorical(log.file.as_text(name).where(log[name].notna()))  # with all digits
    return log.named_levels(name)


def _in_order(texts: pd.Series, log: FileTable, key: str) -> pd.Index:
    """The distinct keys. Whole numbers become numbers again, so that they join other tables."""
    distinct = pd.Index(texts.unique(), dtype=object)
    position = log.positions[key]
    is_text = position in log.declared and log.store.types[position] == "VARCHAR"
    if not is_text and distinct.str.fullmatch(_WHOLE).all():
        with suppress(OverflowError):
            return distinct.astype(np.int64).sort_values()
    return distinct.sort_values()


def _measures(totals: pd.DataFrame, plan: Aggregation) -> list[np.ndarray]:
    """In the order of `_made_names`."""
    selected = ["sum(events)::DOUBLE"]
    for i in range(len(plan["numbers"])):
        for value in f"coalesce(fsum(sum{i}), 0)", f"fsum(sum{i}) / sum(count{i})":
            selected.append(f"printf('%.{_DIGITS}g', {value})::DOUBLE")
    for i in range(len(plan["dates"])):
        end = f"(SELECT max(last{i}) FROM t)"
        selected += [f"{end} - max(last{i})", f"{end} - min(first{i})"]
    found = _query(totals, f"SELECT {', '.join(selected)} FROM t GROUP BY key ORDER BY key")
    return list(found.to_numpy(np.float64, na_value=np.nan).T)


def _commonest(counts: pd.DataFrame, keys: pd.Index, known: list[str]) -> pd.Categorical:
    levels = pd.Index([*known, *sorted(set(counts["level"]) - set(known))], dtype=object)
    coded = counts.assign(
        key=keys.get_indexer(counts["key"]), level=levels.get_indexer(counts["level"])
    )
    found = _query(
        coded,
        "SELECT key, first(level ORDER BY events DESC, level) AS level "
        "FROM (SELECT key, level, sum(events) AS events FROM t GROUP BY ALL) GROUP BY key",
    )
    codes = np.full(len(keys), -1)
    codes[found["key"]] = found["level"]
    return pd.Categorical.from_codes(codes, levels)


def _as_table(
    keys: np.ndarray,
    measures: Sequence[np.ndarray],
    commonest: dict[str, pd.Categorical],
    plan: Aggregation,
) -> FileTable:
    store = CellStore()
    words = (pd.Series(cells).to_numpy(object, na_value=None) for cells in commonest.values())
    store.load_arrays([keys, *map(whole_if_possible, measures), *words])
    made = [name for names in _made_names(plan).values() for name in names]
    table = typed_table(store, [plan["key"], *made], None)
    table.key = plan["key"]
    table.values[plan["key"]] = keys
    for name, cells in commonest.items():
        table.values[name] = cells.as_ordered() if name in plan["ordered"] else cells
    table.doubts.clear()
    return table


def _query(columns: Any, query: str) -> pd.DataFrame:
    """Of a table `t`. NaN goes in as a blank, and comes back for one."""
    with connect() as connection, plain_errors("the log cannot be aggregated"):
        connection.execute("SET threads = 1")  # or the order of a sum, and its last bit, would vary
        connection.register("t", pd.DataFrame(columns, copy=False))
        return connection.execute(query).df()
