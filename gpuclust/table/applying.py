"""A fitted estimator of any kind, applied to the rows of a file."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.labels import count_labels
from gpuclust.estimator import Model, abilities, findings
from gpuclust.io.cells.numbers import NumberSpelling
from gpuclust.io.source import FileTable
from gpuclust.io.streaming import Stream
from gpuclust.io.writing import added_names
from gpuclust.progress import compile_notice, is_watched
from gpuclust.sampling.clustering import core
from gpuclust.table.clustering import TableClustering
from gpuclust.table.columns import Columns, level_name
from gpuclust.table.logs import Aggregation, aggregate, for_later_table, is_aggregated
from gpuclust.table.prediction import RowCounts, added_counts, place_rows
from gpuclust.table.roles import CATEGORICAL, NUMERIC

Unseen = dict[Hashable, int]


def apply_model(model: Model, file: FileTable) -> tuple[dict[str, np.ndarray], RowCounts]:
    """The new columns under the names that they will have, and what `summarise` takes."""
    table = Columns(file)
    if isinstance(model, TableClustering):
        placed, counts = model._assign(table)
    else:
        X, unseen = _input_for(model, table)
        try:
            with compile_notice(is_watched()):
                placed = place_rows(model, None, X)
        except ValueError as error:  # which may be about blanks that the file does not have
            raise ValueError("; ".join([str(error), *table.notes.values()][:2])) from None
        sizes = count_labels(placed["cluster"], findings(model).n_clusters)
        counts = RowCounts(sizes, unseen, table.notes)
    return dict(zip(added_names(file, list(placed)), placed.values(), strict=True)), counts


def rows_for(model: Model, table: FileTable | Stream) -> FileTable | Stream:
    """A log is aggregated as that of the fit was."""
    plan = aggregation_of(model)
    if plan is None:
        return table
    assert isinstance(model, TableClustering)
    columns = model.summary_["columns"]
    clustered = {name for name in columns if columns[name]["role"] in (NUMERIC, CATEGORICAL)}
    plan = for_later_table(plan, table, clustered)
    if is_aggregated(table, plan):
        return table.file.whole() if isinstance(table, Stream) else table
    return aggregate(table, plan).table


def aggregation_of(model: Model) -> Aggregation | None:
    return model.summary_.get("per") if isinstance(model, TableClustering) else None


def move_embedding_model(model: Model, name: str) -> None:
    if not (isinstance(model, TableClustering) and model.embed is not None):
        raise ValueError("--embed is for a model that was fitted with --embed")
    model.set_params(embed=name)


def summarise(model: Model, counts: list[RowCounts]) -> dict[str, Any]:
    """Of the pieces of one table."""
    sizes, unseen, *_, skipped = added_counts(counts)
    by_name = {str(name): count for name, count in unseen.items()}
    summary = {"rows": int(sizes.sum()), "sizes": sizes[1:].tolist(), "unseen": by_name}
    if isinstance(model, TableClustering) and (drift := model._warn_of_drift(counts, sizes)):
        summary["drift"] = drift
    estimator = model.estimator_ if isinstance(model, TableClustering) else model
    if sizes[0] or abilities(estimator).marks_noise:
        summary["noise"] = int(sizes[0])
    return summary | (skipped or {})


def _input_for(model: Model, table: Columns) -> tuple[Any, Unseen]:
    """The table in the columns and the types that the model was fitted on."""
    can = abilities(model)
    found = findings(model)
    owner = type(core(model)).__name__
    if not can.predicts:
        raise ValueError(
            f"this {owner} has only the labels of the rows that it was fitted on; "
            "to place new rows, save a TableClustering or a SampledClustering of that method"
        )
    if can.input in ("sequences", "objects"):
        if len(table.names) != 1 or not table.file:
            raise ValueError(f"this {owner} takes a file with one column of text")
        texts = table.file.as_text(str(table.names[0]))
        if found.states is not None:
            return _sequences(found.states, texts)
        return [cell if isinstance(cell, str) else "" for cell in texts], {}
    layout = found.layout
    names: list[Any] = layout.columns if layout else found.columns or list(range(found.width or 0))
    own = table.match(names, names, type(model).__name__)
    levels = dict(zip(layout.categorical, layout.levels, strict=True)) if layout else {}
    columns = {}
    unseen = {}
    for position, name in enumerate(names):
        if position in levels:
            known = {level_name(level): level for level in levels[position]}
            cells = table.levels_like(own[name], list(known))
            values = pd.Series([known.get(word, word) for word in cells.categories], dtype=object)
            columns[name] = values.reindex(cells.codes).to_numpy()
            unseen[own[name]] = int((cells.notna() & ~cells.isin(list(known))).sum())
        else:
            columns[name] = table.read_numbers(own[name], NumberSpelling())
    frame = pd.DataFrame(columns)
    positional = names == list(range(len(names))) and not (layout and layout.named)
    return frame.to_numpy() if positional else frame, {n: c for n, c in unseen.items() if c}


def _sequences(states: np.ndarray, cells: pd.Series) -> tuple[list[list[Any]], Unseen]:
    """Each cell holds symbols between spaces."""
    known = {level_name(state): state for state in states}
    rows = [cell.split() if isinstance(cell, str) else [] for cell in cells]
    new = sum(word not in known for row in rows for word in row)
    sequences = [[known.get(word, word) for word in row] for row in rows]
    return sequences, {cells.name: new} if new else {}
