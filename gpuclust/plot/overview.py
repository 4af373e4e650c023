"""The pictures of a fitted `TableClustering`, and the one that --plot writes."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import average
from scipy.spatial.distance import pdist
from sklearn.utils.validation import check_is_fitted

from gpuclust.plot.canvas import NEUTRAL, literal
from gpuclust.plot.curves import k_curve
from gpuclust.plot.ellipses import components_of
from gpuclust.plot.points import scatter
from gpuclust.plot.profiles import heatmap
from gpuclust.plot.silhouettes import silhouette
from gpuclust.plot.tree import dendrogram
from gpuclust.selection.geometry import silhouettes
from gpuclust.table.clustering import TableClustering
from gpuclust.table.columns import Columns
from gpuclust.table.features import MATRIX, learn_encoding

_DRAWN_CELLS = 2**23
_SCORED_ROWS = 5000


class Pictures:
    """Each method draws one picture of the table that the model was fitted on."""

    def __init__(self, model: TableClustering, X: Any) -> None:
        if not isinstance(model, TableClustering):
            raise ValueError(f"model must be a TableClustering, not a {type(model).__name__}")
        check_is_fitted(model)
        table = Columns(X)
        if len(table) != len(model.labels_):
            raise ValueError(
                f"X has {len(table):,} rows, but the model was fitted on {len(model.labels_):,}"
            )
        self.model = model
        self.labels = model.labels_
        self.values = model._values(table)
        self.tree = getattr(model.estimator_, "linkage_matrix_", None)
        self.encoding = model._encoding
        if self.encoding.form != MATRIX:
            scale = "rank" if model.summary_["scale"] == "rank" else "standard"
            self.encoding = learn_encoding(self.values, MATRIX, scale)
        self.drawn = self._some_rows(_DRAWN_CELLS // len(self.encoding.owners))
        self.points = self.encoding.encode(self._taken(self.drawn))

    def scatter(self, ax: Axes) -> None:
        """One or two numeric columns are drawn in their own units."""
        estimator = self.model.estimator_
        encoding = self.encoding
        points = self.points
        names = None
        slopes = np.ones(points.shape[1])
        origins = np.zeros(points.shape[1])
        if points.shape[1] <= 2:
            columns = [*encoding.numeric, *encoding.categorical]
            names = [str(columns[owner]) for owner in encoding.owners]
            for c, scaling in enumerate(encoding.scalings):
                if scaling.knots is None:
                    both = np.ldexp([scaling.spread, scaling.centre], -scaling.exponent)
                    slopes[c], origins[c] = both
                else:
                    names[c] += " (standardised rank)"
        mixture = None
        if hasattr(estimator, "covariances_"):
            means, covariances = components_of(estimator, None, points.shape[1])
            mixture = means * slopes + origins, covariances * np.outer(slopes, slopes)
        frame = pd.DataFrame(points * slopes + origins, columns=names, copy=False)
        scatter(frame, self.labels[self.drawn], mixture=mixture, ax=ax)
        self._note_sample(ax, self.drawn)

    def dendrogram(self, ax: Axes) -> None:
        """The model's own tree, or else one that joins the clusters' means."""
        model = self.model
        if self.tree is not None:
            leaves = model._numbers[np.asarray(model.estimator_.labels_)]
            dendrogram(self.tree, leaves, height=model.height, ax=ax)
            return
        means = pd.DataFrame(self.points, copy=False).groupby(self.labels[self.drawn]).mean()
        # SciPy's, because a few means would not repay compiling the kernels of a hierarchy.
        dendrogram(average(pdist(means.to_numpy())), means.index, ax=ax)
        for cut in [*ax.lines, ax.get_legend()]:  # no cut of this tree made the clusters
            if cut:
                cut.remove()
        ax.set(xlabel=ax.get_xlabel().replace("row", "cluster"), ylabel="distance between means")
        ax.tick_params(axis="x", rotation=90 * (len(means) > 20), labelsize=9)

    def heatmap(self, ax: Axes) -> None:
        heatmap(pd.DataFrame(self.values), self.labels, ax=ax)
        self._note_sample(ax, self.labels)

    def silhouette(self, ax: Axes) -> None:
        model = self.model
        rows = self._some_rows(_SCORED_ROWS)
        X = model._encoding.encode(self._taken(rows))
        labels = self.labels[rows]
        estimator = model.estimator_
        if model.sample_indices_ is not None:  # an embedding would be of other rows than these
            estimator = copy(estimator)
            vars(estimator).pop("embedding_", None)
        silhouette(silhouettes(estimator, X, labels), labels, ax=ax)
        self._note_sample(ax, rows)

    def k_curve(self, ax: Axes) -> None:
        selection = self.model.summary_["selection"]
        table = pd.DataFrame(selection["table"]).astype({"silhouette": float})
        shown = [name for name in ("silhouette", "shuffled", "stability") if name in table]
        k_curve(table, "bic" if "bic" in table else shown, best_k=selection["best"], ax=ax)

    def _some_rows(self, most: int) -> np.ndarray:
        """Random rows, and one of each cluster, so that none goes missing."""
        n = len(self.labels)
        if n <= most:
            return np.arange(n)
        firsts = np.unique(self.labels, return_index=True)[1]
        order = np.append(firsts, np.random.default_rng(0).choice(n, most, replace=False))
        return np.sort(pd.unique(order)[: max(most, len(firsts) + 1)])

    def _taken(self, rows: np.ndarray) -> dict[Any, Any]:
        return {name: column[rows] for name, column in self.values.items()}

    def _note_sample(self, ax: Axes, rows: np.ndarray) -> None:
        if len(rows) < (n := self.model.summary_["rows"]):
            note = f"{len(rows):,} random rows of {n:,}"
            ax.set_title(note, loc="left", fontsize=8, color=NEUTRAL)


def overview(model: TableClustering, X: Any, name: str) -> Figure:
    """The clusters beside their tree, if they have one. It needs neither pyplot nor a display."""
    pictures = Pictures(model, X)
    count = 1 if pictures.tree is None else 2
    figure = Figure(figsize=(1 + 6 * count, 5.8), dpi=130, layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    pictures.scatter(axes[0])
    if pictures.tree is not None:
        pictures.dendrogram(axes[1])
    figure.suptitle(f"{literal(name)}: {model.summary_['method']}")
    return figure
