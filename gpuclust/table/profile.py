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
from gpuclust.table.traits import Comparison, compare_levels, compare_numbers, span_text

MOST_PROFILED = 200
_TRAITS = 5
_TYPICAL = 3
_LEAST_EFFECT = 0.3


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Stored):
    """The segments of a table, the largest first; and then its noise, if it has any."""

    records: list[dict[str, Any]]  # as in the summary
    figures: pd.DataFrame  # medians, means and shares: "overall", then a column for each cluster

    @property
    def segments(self) -> pd.DataFrame:
        """Each cluster's `rows`, `share` and `description`."""
        columns = ["cluster", "rows", "share", "description"]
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
    table: Columns, roles: dict[Hashable, Column], labels: np.ndarray, sizes: np.ndarray, noise: int
) -> Profile:
    """`labels` are numbered by `sizes`, which with `noise` may count more rows than the table has.

    Noise is compared with the whole table as a cluster is.
    """
    seen = count_labels(labels) > 0
    present = np.flatnonzero(seen[: MOST_PROFILED + 1]) + NOISE
    labels = (np.cumsum(seen) - 1)[labels - NOISE]
    k = len(present)
    traits: dict[str, list[Any]] = {NUMERIC: [], DESCRIBED: []}
    traits[CATEGORICAL] = traits[NUMERIC]
    figures = {}
    oddness = np.zeros(len(labels))
    profiled = {name: column for name, column in roles.items() if column.role in traits}

    def compare(name: Hashable) -> Comparison:
        role, _, values, _ = profiled[name]
        if isinstance(values, np.ndarray):
            return compare_numbers(name, values, labels, k)
        return compare_levels(name, values, labels, k, role == DESCRIBED)

    with ThreadPoolExecutor(thread_count()) as pool:
        for column, comparison in zip(profiled.values(), pool.map(compare, profiled), strict=True):
            traits[column.role].append(comparison.traits)
            figures.update(comparison.figures)
            if column.role != DESCRIBED:
                oddness += comparison.oddness

    naming = next((n for n, column in roles.items() if column.reason.endswith("or names")), None)
    used = [column.values for column in roles.values() if column.role in (NUMERIC, CATEGORICAL)]
    counts = dict(enumerate(sizes[:MOST_PROFILED].tolist())) | ({NOISE: noise} if noise else {})
    total = int(sizes.sum()) + noise
    records = {cluster: _record(cluster, count, total) for cluster, count in counts.items()}
    for i, cluster in enumerate(present.tolist()):
        record = records[cluster]
        members = np.flatnonzero(labels == i)
        telling = [own[i] for own in traits[NUMERIC] if own[i]]
        if len(used) > 1 or not isinstance(used[0], np.ndarray):
            telling = _telling(telling, record["share"])
        elif telling:  # the segments of one column are ranges, even the one at its middle
            telling[0]["text"] += f", {span_text(used[0][members])}"
        typical = members[np.argsort(oddness[members], kind="stable")[:_TYPICAL]]
        record["description"] = "; ".join(trait["text"] for trait in telling)
        record["traits"] = telling
        record["outcomes"] = [own[i] for own in traits[DESCRIBED] if own[i]]
        record["typical"] = [_row(table, int(row), naming) for row in typical]
    headings = ["noise" if cluster == NOISE else str(cluster) for cluster in present]
    lines = pd.DataFrame(list(figures.values()), list(figures), ["overall", *headings])
    return Profile(list(records.values()), lines)


def _record(cluster: int, rows: int, total: int) -> dict[str, Any]:
    return {
        "cluster": cluster,
        "rows": rows,
        "share": rows / total,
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


def _telling(traits: list[dict[str, Any]], share: float) -> list[dict[str, Any]]:
    """A large cluster is near the overall figures because it makes them, so less is asked of it."""
    least = _LEAST_EFFECT * max(1 - share, 0.25)
    strong = [trait for trait in traits if abs(trait["effect"]) >= least and share < 1]
    return sorted(strong, key=lambda trait: -abs(trait["effect"]))[:_TRAITS]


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
