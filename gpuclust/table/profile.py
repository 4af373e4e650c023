"""What sets each segment apart. It depends on the labels alone, not on the method."""

from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.labels import NOISE, count_labels
from gpuclust.data.wording import shortened
from gpuclust.metrics.agreement import adjusted_rand, purity
from gpuclust.ops.host import thread_count
from gpuclust.released import Stored
from gpuclust.table.columns import Columns
from gpuclust.table.display import as_html, segment_lines
from gpuclust.table.roles import CATEGORICAL, DESCRIBED, LABEL, NUMERIC, Column
from gpuclust.table.telling import TraitChooser, segment_names
from gpuclust.table.traits import (
    Comparison,
    as_dates,
    compare_levels,
    compare_numbers,
    compare_ranks,
    span_text,
)

MOST_PROFILED = 200
_TYPICAL = 3
_LISTED_EXTREMES = 20


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Stored):
    """The segments of a table, the largest first; and then its noise, if it has any."""

    records: list[dict[str, Any]]  # as in the summary
    figures: pd.DataFrame  # medians, means and shares: "overall", then a column for each cluster

    @property
    def segments(self) -> pd.DataFrame:
        """Each cluster's `rows`, `share`, `description`, `name` and `stability`."""
        columns = ["cluster", "rows", "share", "description", "name", "stability"]
        return pd.DataFrame(self.records, columns=columns).set_index("cluster")

    @property
    def typical(self) -> pd.DataFrame:
        """The rows nearest to each cluster's medians and modes, by cluster and position."""
        rows = [(one["cluster"], row) for one in self.records for row in one["typical"]]
        index = pd.MultiIndex.from_tuples([(cluster, row["row"]) for cluster, row in rows])
        return pd.DataFrame([row["values"] for _, row in rows], index.rename(["cluster", "row"]))

    def __repr__(self) -> str:
        return "\n".join(text for _, text in segment_lines(self.records))

    def _repr_html_(self) -> str:
        return as_html("segments", self.records, None)


def make_profile(
    table: Columns,
    roles: dict[Hashable, Column],
    labels: np.ndarray,
    sizes: np.ndarray,
    noise: int,
    weights: np.ndarray | None = None,
    oddness: np.ndarray | None = None,
    most: int = MOST_PROFILED,
) -> Profile:
    """`labels` are numbered by `sizes`, which with `noise` may count more rows than the table has.

    Noise is compared with the whole table as a cluster is. Shares and figures follow `weights`.
    The typical rows have the least `oddness`, to which each clustered column adds.
    """
    seen = count_labels(labels) > 0
    present = np.flatnonzero(seen[: most + 1]) + NOISE
    labels = (np.cumsum(seen) - 1)[labels - NOISE]
    k = len(present)
    if weights is not None:  # a cluster whose rows all weigh nothing still has figures
        weights = np.maximum(weights / weights.max(), 1e-20)
    profiled = {n: c for n, c in roles.items() if c.role in (NUMERIC, CATEGORICAL, DESCRIBED)}
    used = {name: column for name, column in profiled.items() if column.role != DESCRIBED}

    def compare(name: Hashable) -> Comparison:
        column = profiled[name]
        values = column.values
        if not isinstance(values, np.ndarray):
            return compare_levels(name, values, labels, k, name not in used, weights)
        if column.order:
            return compare_ranks(name, values, column.order, labels, k, weights)
        comparison = compare_numbers(name, values, labels, k, weights)
        return as_dates(comparison) if column.spelling.date else comparison

    figures = {}
    oddness = np.zeros(len(labels)) if oddness is None else oddness.copy()
    chooser = TraitChooser(len(labels))
    outcomes = []
    with ThreadPoolExecutor(thread_count()) as pool:
        for name, comparison in zip(profiled, pool.map(compare, profiled), strict=True):
            figures.update(comparison.figures)
            if name in used:
                chooser.add(used[name].values, comparison)
                oddness += comparison.oddness
            else:
                outcomes.append(comparison.traits)

    naming = _naming(table, roles)
    only = next(iter(used.values())) if len(used) == 1 else None
    counts = dict(enumerate(sizes[:most].tolist())) | ({NOISE: noise} if noise else {})
    total = int(sizes.sum()) + noise
    records = {cluster: _record(cluster, count, total) for cluster, count in counts.items()}
    for i, cluster in enumerate(present.tolist()):
        record = records[cluster]
        members = np.flatnonzero(labels == i)
        if weights is not None:
            record["share"] = float(weights[members].sum() / weights.sum())
        if only is None or only.order or not isinstance(only.values, np.ndarray):
            telling = chooser.telling(i, record["share"])
        elif telling := chooser.all(i):  # the segments of one column are ranges, even the middle
            telling[0]["text"] += f", {span_text(only.values[members], bool(only.spelling.date))}"
        typical = members[np.argsort(oddness[members], kind="stable")[:_TYPICAL]]
        record["description"] = "; ".join(trait["text"] for trait in telling)
        record["traits"] = telling
        record["outcomes"] = [own[i] for own in outcomes if own[i]]
        record["typical"] = [_row(table, int(row), naming) for row in typical]
    segments = [record for cluster, record in records.items() if cluster != NOISE]
    for record, own in zip(segments, segment_names([s["traits"] for s in segments]), strict=True):
        record["name"] = own
    headings = ["noise" if cluster == NOISE else str(cluster) for cluster in present]
    lines = pd.DataFrame(list(figures.values()), list(figures), ["overall", *headings])
    return Profile(list(records.values()), lines)


def describe_extremes(
    table: Columns,
    roles: dict[Hashable, Column],
    labels: np.ndarray,
    rows: np.ndarray,
    columns: list[Hashable],
) -> dict[str, Any]:
    """How many rows are extreme, and the first of them, each with its most extreme column."""
    naming = _naming(table, roles)
    listed = []
    for row, column in zip(rows[:_LISTED_EXTREMES].tolist(), columns, strict=False):
        own = {"cluster": int(labels[row]), "column": None if column is None else str(column)}
        listed.append(_row(table, row, naming) | own)
    return {"count": len(rows), "rows": listed}


def _naming(table: Columns, roles: dict[Hashable, Column]) -> Hashable:
    def names_rows(name: Hashable) -> bool:
        if not roles[name].reason.startswith("not in"):
            return roles[name].reason.endswith("or names")
        # It is outside the chosen columns, so nothing has looked at it yet.
        is_key = table.file is not None and name == table.file.key
        return is_key or (table.kind(name) == "text" and table[name].is_unique)

    return next(filter(names_rows, roles), None)


def _record(cluster: int, rows: int, total: int) -> dict[str, Any]:
    return {
        "cluster": cluster,
        "name": "noise",
        "rows": rows,
        "share": rows / total,
        "stability": None,
        "description": "",
        "rule": None,
        "traits": [],
        "outcomes": [],
        "typical": [],
    }


def agreement(roles: dict[Hashable, Column], labels: np.ndarray, k: int) -> dict[str, Any] | None:
    """Scores against the label, over the rows that have one and are no noise."""
    name = next((name for name, column in roles.items() if column.role == LABEL), None)
    if name is None:
        return None
    values: Any = roles[name].values
    commonest: list[dict[str, Any] | None] = [None] * k
    sizes = count_labels(labels)[1:].tolist()
    scored = (values.codes >= 0) & (labels != NOISE)
    classes = values.codes[scored]
    labels = labels[scored]
    counts = pd.Series(classes).groupby([labels, classes]).size()
    for (cluster, code), count in counts.sort_values(kind="stable").items():
        commonest[cluster] = {
            "value": values.categories[code],
            "rows": int(count),
            "of": sizes[cluster],
        }
    return {
        "column": str(name),
        "rows": len(labels),
        "ari": adjusted_rand(classes, labels) if len(labels) else None,
        "purity": purity(classes, labels) if len(labels) else None,
        "commonest": commonest,
    }


def _row(table: Columns, row: int, naming: Hashable | None) -> dict[str, Any]:
    cells = table.frame.iloc[row : row + 1].to_numpy(object)[0]
    values = {str(name): _plain(cell) for name, cell in zip(table.names, cells, strict=True)}
    name = None if naming is None else values[str(naming)]
    return {"row": row, "place": table.place(row), "name": name, "values": values}


def _plain(cell: Any) -> Any:
    """As JSON can hold it."""
    if np.ndim(cell) == 0 and pd.isna(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Integral):
        return int(cell)
    if isinstance(cell, Real) and np.isfinite(float(cell)):
        return float(cell)
    return shortened(cell, 200)
