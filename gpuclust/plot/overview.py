"""The command line's picture: the clusters beside their tree."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gpuclust.plot.canvas import literal
from gpuclust.plot.points import scatter
from gpuclust.plot.tree import dendrogram
from gpuclust.table.clustering import TableClustering
from gpuclust.table.columns import Columns
from gpuclust.table.features import MATRIX, learn_encoding


def overview(model: TableClustering, X: Any, name: str) -> Figure:
    """A figure that needs neither pyplot nor a display."""
    tree = getattr(model.estimator_, "linkage_matrix_", None)
    figure = Figure(figsize=(7 if tree is None else 13, 5.8), dpi=130, layout="constrained")
    axes = figure.subplots(1, 1 if tree is None else 2, squeeze=False)[0]
    values = model._values(Columns(X))
    points = learn_encoding(values, MATRIX, "standard").encode(values)
    scatter(pd.DataFrame(points), model.labels_, ax=axes[0])
    if tree is not None:
        seen = slice(None) if model.sample_indices_ is None else model.sample_indices_
        dendrogram(tree, model.labels_[seen], height=model.height, ax=axes[1])
    figure.suptitle(f"{literal(name)}: {model.summary_['method']}")
    return figure
