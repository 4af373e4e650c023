"""A weighted sample of a raw table, and how well it stands for the table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.wording import shortened
from gpuclust.io.streaming import Stream
from gpuclust.sampling.rows import sample_rows
from gpuclust.table.columns import Columns, warn_of
from gpuclust.table.display import Line, aligned, column_facts, fact_lines
from gpuclust.table.options import Options
from gpuclust.table.roles import assign_roles
from gpuclust.table.stream import column_frames
from gpuclust.table.summary import describe_columns
from gpuclust.table.traits import figure

_SHOWN = 20


class Subset(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    summary: dict[str, Any]


def draw_subset(X: Any, n: int, options: Options, **design: Any) -> Subset:
    """Balanced on the columns that a clustering would use, and on the label."""
    table = Columns(X.preview if isinstance(X, Stream) else X)
    rows = len(X if isinstance(X, Stream) else table)
    if not 1 <= n <= rows:
        raise ValueError(f"-n must be from 1 to the {rows:,} rows of the table, not {n:,}")
    roles = assign_roles(table, options)
    frame = pd.DataFrame({name: c.values for name, c in roles.items() if c.values is not None})
    if design["strata"] is not None:
        design["strata"] = table.named_levels(table.find(design["strata"], "--strata")).codes
    source = X.blocks(column_frames(X, roles, table)) if isinstance(X, Stream) else frame
    warn_of(table.notes)
    sample = sample_rows(source, n, random_state=options.random_state, **design)
    lines = [_line(row, frame, rows, n) for row in sample.balance.itertuples()]
    summary = {
        "rows": rows,
        "sample": n,
        "sampler": design["sampler"],
        "seed": options.random_state,
        "columns": describe_columns(roles),
        "weights": {"least": float(sample.weights.min()), "most": float(sample.weights.max())},
        "balance": lines,
    }
    return Subset(sample.indices, sample.weights, summary)


def subset_lines(summary: dict[str, Any], name: str) -> list[Line]:
    """Of each column, the total that is estimated worst."""
    worst: dict[str, dict[str, Any]] = {}
    for line in sorted(summary["balance"], key=lambda line: -abs(line["error"])):
        worst.setdefault(line["column"], line)
    shown = [worst[column] for column in summary["columns"] if column in worst][:_SHOWN]
    cells = [["total of", "table", "estimate", "error", "random"]]
    for line in shown:
        level = "" if line["level"] is None else f" = {shortened(line['level'], 25)}"
        errors = (line[key] / abs(line["total"] or np.nan) for key in ("error", "random"))
        cells.append(
            [
                shortened(line["column"], 30) + level,
                *(figure(line[key]) for key in ("total", "estimate")),
                *("-" if np.isnan(error) else f"{abs(error):.2%}" for error in errors),
            ]
        )
    least, most = map(figure, summary["weights"].values())
    design = f"{summary['sampler']}, seed {summary['seed']}, weights from {least} to {most}"
    notes = [
        "Each column's worst estimate; random is the standard error of a simple random sample.",
        *[f"--json lists all {len(worst):,} columns."] * (len(worst) > _SHOWN),
    ]
    return [
        Line("bold", f"{name}: {summary['sample']:,} of {summary['rows']:,} rows"),
        *fact_lines([*column_facts(summary), ("Sampler", design)]),
        *(Line(None, text) for text in ("", *aligned(cells), *notes)),
    ]


def _line(row: Any, frame: pd.DataFrame, rows: int, n: int) -> dict[str, Any]:
    """A line of the balance, beside the standard error of a simple random sample."""
    if row.level is None:
        variance = frame[row.column].fillna(row.total / rows).var()
    else:
        variance = row.total * (rows - row.total) / (rows * (rows - 1))
    return {
        "column": str(row.column),
        "level": row.level,
        "total": row.total,
        "estimate": row.estimate,
        "error": row.error,
        "random": float(np.sqrt(rows * (rows - n) * variance / n)),
    }
