"""A fitted estimator of any kind, applied to the rows of a file."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.mixed import Layout
from gpuclust.distances.objects import is_object_metric
from gpuclust.io.cells.numbers import NumberSpelling
from gpuclust.io.source import FileTable
from gpuclust.io.writing import added_names
from gpuclust.progress import compile_notice, is_watched
from gpuclust.sampling.clustering import SampledClustering
from gpuclust.table.clustering import TableClustering
from gpuclust.table.columns import Columns, first_notes, level_name, warn_of
from gpuclust.table.prediction import Counts, Landmarks, added_counts, membership, warn_of_unseen

Unseen = dict[Hashable, int]


class Report(NamedTuple):
    counts: Counts
    notes: dict[Hashable, str]  # on how columns were read


class Prediction(NamedTuple):
    columns: dict[str, np.ndarray]  # "cluster", and "distance" or "probability"
    report: Report


def apply_model(model: Any, file: FileTable) -> Prediction:
    """The new columns under the names that they will have, and what `summarise` takes."""
    table = Columns(file)
    if isinstance(model, TableClustering):
        (columns, unseen) = model._assign(table)
        k = model.n_clusters_
    else:
        inner, landmarks = _predictor(model)
        X, unseen = _input_for(model, inner, landmarks, table)
        try:
            with compile_notice(is_watched()):
                columns = membership(inner, landmarks, X)
        except ValueError as error:  # which may be about blanks that the file does not have
            raise ValueError("; ".join([str(error), *table.notes.values()][:2])) from None
        k = getattr(inner, "n_clusters_", None) or getattr(inner, "n_components", 0)
    named = dict(zip(added_names(file, list(columns)), columns.values(), strict=True))
    counts = np.bincount(columns["cluster"], minlength=k), unseen
    return Prediction(named, Report(counts, table.notes))


def summarise(reports: list[Report]) -> dict[str, Any]:
    """Of the pieces of one table."""
    sizes, unseen = added_counts([report.counts for report in reports])
    warn_of(first_notes(report.notes for report in reports))
    warn_of_unseen(unseen)
    by_name = {str(name): count for name, count in unseen.items()}
    return {"rows": int(sizes.sum()), "sizes": sizes.tolist(), "unseen": by_name}


def _predictor(model: Any) -> tuple[Any, Landmarks | None]:
    if isinstance(model, SampledClustering):
        inner = model.estimator_
        return inner, None if model._sample is None else Landmarks(model._sample, inner.labels_)
    if not hasattr(model, "predict"):
        raise ValueError(
            f"this {type(model).__name__} has only the labels of the rows that it was fitted on; "
            "to place new rows, save a TableClustering or a SampledClustering of that method"
        )
    return model, None


def _input_for(
    model: Any, inner: Any, landmarks: Landmarks | None, table: Columns
) -> tuple[Any, Unseen]:
    """The table in the columns and the types that the model was fitted on."""
    if hasattr(inner, "states_"):
        return _sequences(inner.states_, _only_column(inner, table))
    if is_object_metric(getattr(inner, "metric", None)):
        return [cell if isinstance(cell, str) else "" for cell in _only_column(inner, table)], {}
    layout = _layout_of(inner, landmarks)
    names = list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
    names = layout.columns if layout else names
    own = table.match(names, names, model)
    levels = dict(zip(layout.categorical, layout.levels, strict=True)) if layout else {}
    columns, unseen = {}, {}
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


def _layout_of(model: Any, landmarks: Landmarks | None) -> Layout | None:
    """The levels of the fit's categories, if it took any."""
    centres = landmarks.rows if landmarks else getattr(model, "_centres", None)
    if gower := getattr(getattr(centres, "metric", None), "gower", None):
        return gower.kinds.layout
    return next((held for held in vars(model).values() if isinstance(held, Layout)), None)


def _only_column(model: Any, table: Columns) -> pd.Series:
    if len(table.names) != 1 or not table.file:
        raise ValueError(f"this {type(model).__name__} takes a file with one column of text")
    return table.file.as_text(str(table.names[0]))


def _sequences(states: np.ndarray, cells: pd.Series) -> tuple[list[list[Any]], Unseen]:
    """Each cell holds symbols between spaces."""
    known = {level_name(state): state for state in states}
    rows = [cell.split() if isinstance(cell, str) else [] for cell in cells]
    new = sum(word not in known for row in rows for word in row)
    sequences = [[known.get(word, word) for word in row] for row in rows]
    return sequences, {cells.name: new} if new else {}
