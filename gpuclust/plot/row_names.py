"""What the rows of a table are called, for the leaves of its tree."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gpuclust.plot.tree import as_names
from gpuclust.table.clustering import TableClustering
from gpuclust.table.columns import Columns
from gpuclust.table.roles import LEFT_OUT


def leaf_names(model: TableClustering, table: Columns) -> np.ndarray | None:
    """Of the rows that the model's tree joins. None if their positions are all that they have."""
    sample = model.sample_indices_
    is_preview = len(table) < model.summary_["rows"]  # of a stream, which lacks most of the sample
    names = None if is_preview else _row_names(model, table)
    if names is None:
        return sample
    return names if sample is None else names[sample]


def _row_names(model: TableClustering, table: Columns) -> np.ndarray | None:
    """A frame's index, unless it is bare numbers; or a column of identifiers, words if possible."""
    index = table.frame.index
    if index.dtype.kind not in "iu" or index.name is not None:
        return as_names(index, len(table))
    columns = [
        name
        for name, role, reason in model.columns_[["role", "reason"]].itertuples()
        if role == LEFT_OUT and name in table.names and _identifies(table, name, reason)
    ]
    if not columns:
        return None if index.equals(pd.RangeIndex(len(table))) else as_names(index, len(table))
    chosen = min(columns, key=lambda name: table.kind(name) == "numbers")
    cells = table.file.as_text(str(chosen)) if table.file else table[chosen]
    return cells.astype(object).where(cells.notna(), "").to_numpy()


def _identifies(table: Columns, name: Hashable, reason: str) -> bool:
    if reason.startswith(("ignored", "not in")):  # by the user, so nothing has looked at it yet
        cells = table[name]
        return table.kind(name) != "objects" and cells.dtype.kind != "f" and cells.is_unique
    return reason.startswith(("identifiers", "the index"))
