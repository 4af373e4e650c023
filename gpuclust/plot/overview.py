"""The pictures of a fitted `TableClustering`, and the one that --plot writes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import average
from scipy.spatial.distance import pdist
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.labels import NOISE
from gpuclust.density.hdbscan import HDBSCAN
from gpuclust.estimator import findings
from gpuclust.plot.canvas import NEUTRAL, literal
from gpuclust.plot.curves import k_curve
from gpuclust.plot.density import condensed_tree
from gpuclust.plot.ellipses import components_of
from gpuclust.plot.points import scatter
from gpuclust.plot.profiles import heatmap
from gpuclust.plot.row_names import leaf_names
from gpuclust.plot.silhouettes import silhouette
from gpuclust.plot.topics import MAP_SIZE, topic_map
from gpuclust.plot.tree import dendrogram
from gpuclust.selection.geometry import silhouettes
from gpuclust.table.clustering import TableClustering, as_fitted
from gpuclust.table.columns import Columns
from gpuclust.table.features import learn_encoding
from gpuclust.table.methods import MATRIX
from gpuclust.table.prediction import renumbered

_DRAWN_CELLS = 2**23
_SCORED_ROWS = 5000


def fitted_columns(model: TableClustering, X: Any) -> Columns:
    """The table that a caller says the model was fitted on."""
    if not isinstance(model, TableClustering):
        raise ValueError(f"model must be a TableClustering, not a {type(model).__name__}")
    check_is_fitted(model)
    table = Columns(X)
    if len(table) != len(model.labels_):
        raise ValueError(
            f"X has {len(table):,} rows, but the model was fitted on {len(model.labels_):,}"
        )
    return table


class Pictures:
    """Each method draws one picture of the table that the model was fitted on."""

    def __init__(self, model: TableClustering, X: Any) -> None:
        table = fitted_columns(model, X)
        self.model = model
        self.table = table
        self.labels = model.labels_
        self.clustered = np.flatnonzero(self.labels != NOISE)
        self.values, self.fitted_encoding, self.numbers = as_fitted(model, table)
        self.found = findings(model.estimator_)
        self.encoding = self.fitted_encoding
        if self.encoding.form != MATRIX:
            scale = model.summary_["scale"].replace("none", "standard")
            self.encoding = learn_encoding(self.values, MATRIX, scale)
        most = _DRAWN_CELLS // len(self.encoding.owners)
        self.drawn = self._some_rows(np.arange(len(table)), most)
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
                if scaling.log:
                    names[c] += " (standardised logarithm)"
                elif scaling.knots is None:
                    unit = scaling.spread / (scaling.factor or 1)
                    both = np.ldexp([unit, scaling.centre], -scaling.exponent)
                    slopes[c], origins[c] = both
                else:
                    names[c] += " (standardised rank)"
        mixture = None
        if self.found.gaussians:
            means, covariances = components_of(estimator, None, points.shape[1])
            mixture = means * slopes + origins, covariances * np.outer(slopes, slopes)
        frame = pd.DataFrame(points * slopes + origins, columns=names, copy=False)
        scatter(frame, self.labels[self.drawn], mixture=mixture, ax=ax)
        self._note_sample(ax, self.drawn, self.model.summary_["rows"])

    def dendrogram(self, ax: Axes) -> None:
        """The model's own tree, or else one that joins the clusters' means."""
        if self.found.tree is not None:
            leaves = renumbered(self.numbers, {"cluster": np.asarray(self.found.labels)})["cluster"]
            names = leaf_names(self.model, self.table)
            dendrogram(self.found.tree, leaves, names=names, height=self.model.height, ax=ax)
            return
        means = pd.DataFrame(self.points, copy=False).groupby(self.labels[self.drawn]).mean()
        means = means.drop(index=NOISE, errors="ignore")
        # SciPy's, because a few means would not repay compiling the kernels of a hierarchy.
        dendrogram(average(pdist(means.to_numpy())), means.index, ax=ax)
        for cut in [*ax.lines, ax.get_legend()]:  # no cut of this tree made the clusters
            if cut:
                cut.remove()
        ax.set(xlabel=ax.get_xlabel().replace("row", "cluster"), ylabel="distance between means")
        ax.tick_params(axis="x", rotation=90 * (len(means) > 20), labelsize=9)

    def condensed_tree(self, ax: Axes) -> None:
        labels = renumbered(self.numbers, {"cluster": np.asarray(self.found.labels)})["cluster"]
        estimator = self.model.estimator_
        assert isinstance(estimator, HDBSCAN)
        condensed_tree(estimator.condensed_tree_, labels, ax=ax)

    def heatmap(self, ax: Axes) -> None:
        heatmap(pd.DataFrame(self.values), self.labels, ax=ax)
        self._note_sample(ax, self.labels, self.model.summary_["rows"])

    def silhouette(self, ax: Axes) -> None:
        """Noise is left out."""
        model = self.model
        rows = self._some_rows(self.clustered, _SCORED_ROWS)
        X = self.fitted_encoding.encode(self._taken(rows))
        labels = self.labels[rows]
        widths = silhouettes(model.estimator_, X, labels, model.sample_indices_ is None)
        silhouette(widths, labels, ax=ax)
        self._note_sample(ax, rows, sum(model.summary_["sizes"]))

    def k_curve(self, ax: Axes) -> None:
        selection = self.model.summary_["selection"]
        table = pd.DataFrame(selection["table"]).astype({"silhouette": float})
        shown = [name for name in ("silhouette", "shuffled", "stability") if name in table]
        k_curve(table, "bic" if "bic" in table else shown, best_k=selection["best"], ax=ax)

    def _some_rows(self, rows: np.ndarray, most: int) -> np.ndarray:
        """Random ones of these, and one of each cluster, so that none goes missing."""
        if len(rows) <= most:
            return rows
        firsts = np.unique(self.labels[rows], return_index=True)[1]
        order = np.append(firsts, np.random.default_rng(0).choice(len(rows), most, replace=False))
        return rows[np.sort(pd.unique(order)[: max(most, len(firsts) + 1)])]

    def _taken(self, rows: np.ndarray) -> dict[Any, Any]:
        return {name: column[rows] for name, column in self.values.items()}

    def _note_sample(self, ax: Axes, rows: np.ndarray, n: int) -> None:
        if len(rows) < n:
            note = f"{len(rows):,} random rows of {n:,}"
            ax.set_title(note, loc="left", fontsize=8, color=NEUTRAL)


def overview(model: TableClustering, X: Any, name: str) -> Figure:
    """The clusters beside their tree, if they have one. It needs neither pyplot nor a display."""
    if "topics" in model.summary_:
        figure = Figure(figsize=MAP_SIZE, dpi=130, layout="constrained")
        topic_map(model, fitted_columns(model, X), figure.subplots())
        figure.suptitle(f"{literal(name)}: topics")
        return figure
    pictures = Pictures(model, X)
    count = 1 if pictures.found.tree is None else 2
    figure = Figure(figsize=(1 + 6 * count, 5.8), dpi=130, layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    pictures.scatter(axes[0])
    if pictures.found.tree is not None:
        pictures.dendrogram(axes[1])
    figure.suptitle(f"{literal(name)}: {model.summary_['method']}")
    return figure
