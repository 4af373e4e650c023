"""The SELECT itself, and the models that can have none."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.warning import warn_caller
from gpuclust.data.wording import listed, quoted
from gpuclust.distances.catalogue import metric_name
from gpuclust.estimator import Model, abilities, findings
from gpuclust.table.dates import ISO
from gpuclust.table.features import Encoding
from gpuclust.table.sql.cells import CellReader, Steps
from gpuclust.table.sql.costs import METRICS, cells_of, costs
from gpuclust.table.sql.dialects import Dialect, identifier
from gpuclust.table.summary import spelling_of

NO_TOPICS = "there is no SQL for texts or embeddings; save the model and use predict"

_METHODS = ("kmeans", "kmodes", "kprototypes", "kmedoids")
_MOST_CLUSTERS = 1000  # each takes a column of one step
_MOST_TERMS = 500_000
_ROW = "gpuclust_row"  # names of ours, which no table is likely to have
_STEP = "gpuclust_{}"


class FittedTable(NamedTuple):
    """What a `TableClustering` predicts by."""

    estimator: Model
    encoding: Encoding
    numbers: np.ndarray  # the table's for each of the estimator's clusters
    names: list[Hashable]  # of all its columns
    summary: dict[str, Any]


def check_method(method: str, metric: str | None) -> None:
    """So that the command line can refuse before the fit."""
    if method not in ("auto", *_METHODS):
        raise ValueError(
            f"SQL puts each row with its nearest centre, and {method} does not assign rows so; "
            f"use {', '.join(_METHODS[:-1])} or {_METHODS[-1]}, or save the model and use predict"
        )
    if metric is not None and metric_name(metric) not in METRICS:
        raise ValueError(
            f"there is no SQL for the {metric} metric; use one of {', '.join(METRICS)}"
        )


def table_name(table: str | Sequence[str]) -> str:
    parts = table.split(".") if isinstance(table, str) else table
    if not (isinstance(parts, Sequence) and parts and all(isinstance(p, str) for p in parts)):
        raise ValueError(f"the table must be a name, or a list of its parts, not {table!r:.60}")
    return ".".join(map(identifier, parts))


def assigning_query(
    fitted: FittedTable, table: str | Sequence[str], dialect: Dialect, as_file: bool
) -> str:
    """With `as_file`, text is read as the command line reads it, and otherwise as in a frame."""
    if "topics" in fitted.summary:
        raise ValueError(NO_TOPICS)
    check_method(fitted.summary["method"], fitted.summary["metric"])
    encoding = fitted.encoding
    source = f"{table_name(table)} AS {_ROW}"
    clustered = [*encoding.numeric, *encoding.categorical]
    found = findings(fitted.estimator)
    _check_columns(fitted, clustered, dialect)
    _check_size(encoding, found.n_clusters)
    _warn_of_needs(fitted)

    spellings = {name: spelling_of(fitted.summary, name) for name in encoding.numeric}
    reader = CellReader(dialect, encoding, spellings, as_file)
    names = [f"x{i}" for i in range(len(clustered))]
    first = len(encoding.numeric)
    columns = []
    for i, (name, x) in enumerate(zip(clustered, names, strict=True)):
        cell = f"{_ROW}.{identifier(str(name))}"
        is_numeric = i < first
        columns.append(
            reader.numeric(i, cell, x) if is_numeric else reader.categorical(i - first, cell, x)
        )
    steps = {
        step: dict(zip(names, expressions, strict=True))
        for step, expressions in zip(Steps._fields, zip(*columns, strict=True), strict=True)
        if list(expressions) != names
    }

    metric = found.metric.name if found.metric else abilities(fitted.estimator).metric
    own_costs = costs(cells_of(dialect, encoding, names), metric, found)
    steps["costs"] = {f"d{i}": cost for i, cost in enumerate(own_costs)}
    whens = (f"WHEN {d} THEN {fitted.numbers[i]:d}" for i, d in enumerate(steps["costs"]))
    nearest = f"CASE {dialect.smallest(list(steps['costs']))} {' '.join(whens)} END"
    return _select(steps, nearest, source, dialect)


def _select(steps: dict[str, dict[str, str]], nearest: str, source: str, dialect: Dialect) -> str:
    """The steps are a subquery for each row, so that none of their columns reaches the result.

    DuckDB would make a join of that, and lose the order. There the row goes through them whole.
    """
    is_carried = dialect.name == "duckdb"
    before = source if is_carried else ""
    clauses = []
    for step, expressions in steps.items():
        selected = [_ROW] * is_carried + [f"{sql} AS {name}" for name, sql in expressions.items()]
        body = ",\n    ".join(selected) + (f"\n  FROM {before}" if before else "")
        before = _STEP.format(step)
        clauses.append(f"{before} AS (SELECT\n    {body}{dialect.fence}\n  )")
    chain = f"(\n  WITH {', '.join(clauses)}\n  SELECT"
    if is_carried:
        return f'SELECT {_ROW}.*, {nearest} AS "cluster"\nFROM {chain} * FROM {before}\n)'
    return f'SELECT {_ROW}.*, {chain} {nearest} FROM {before}\n) AS "cluster"\nFROM {source}'


def _check_columns(fitted: FittedTable, clustered: list[Hashable], dialect: Dialect) -> None:
    if fitted.names == list(range(len(fitted.names))):
        raise ValueError("SQL needs the columns' names; fit to a data frame that has them")
    if len(clustered) > dialect.most_columns:
        raise ValueError(
            f"{len(clustered):,} columns are clustered, and {dialect.name} has room for "
            f"{dialect.most_columns:,}; use fewer, or the dialect duckdb"
        )
    seen: dict[bytes, Hashable] = {}
    for name in clustered:
        text = str(name).encode()
        key = text[:63] if dialect.name == "postgresql" else text.lower()
        if (other := seen.setdefault(key, name)) != name:
            raise ValueError(
                f"{dialect.name} takes {quoted(other)} and {quoted(name)} for one column; "
                "rename one of them"
            )


def _check_size(encoding: Encoding, k: int) -> None:
    if k > _MOST_CLUSTERS:
        raise ValueError(f"there are {k:,} clusters, and the limit for SQL is {_MOST_CLUSTERS:,}")
    if (terms := k * len(encoding.owners)) > _MOST_TERMS:
        raise ValueError(
            f"the query would have {terms:,} terms, and the limit is {_MOST_TERMS:,}; use fewer "
            "clusters, columns or levels, or save the model and use predict"
        )


def _warn_of_needs(fitted: FittedTable) -> None:
    """Where the table that was fitted would not do for the query."""
    dates = {str(name): spelling_of(fitted.summary, name).date for name in fitted.encoding.numeric}
    if written := [name for name, form in dates.items() if form not in ("", ISO)]:
        warn_caller(
            f"the query needs dates of the database's own type, or written as 2024-01-31, in "
            f"{listed(written, ', ')}"
        )
    if log := fitted.summary.get("per"):
        warn_caller(
            f"the query takes one row for each {quoted(log['key'])}, with the columns that "
            "--per made, and not the log"
        )
    if any(str(name).lower() == "cluster" for name in fitted.names):
        warn_caller("the table has a column 'cluster', and the query adds another; rename it")
