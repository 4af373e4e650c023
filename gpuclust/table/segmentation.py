"""Clustering a table, and scoring the result against its label."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import OneHotEncoder

from gpuclust.hierarchy.agglomerative import AgglomerativeClustering
from gpuclust.metrics.agreement import purity
from gpuclust.table.features import Features, select_features
from gpuclust.table.options import Options
from gpuclust.table.source import Table


@dataclass(frozen=True)
class Segmentation:
    """A table's rows in clusters numbered by size, the largest 0."""

    table: Table
    options: Options
    features: Features
    labels: np.ndarray
    linkage_matrix: np.ndarray
    device: str

    def summary(self) -> dict[str, Any]:
        """The result in plain types, as --json prints it."""
        sizes = np.bincount(self.labels).tolist()
        return {
            "rows": len(self.labels),
            "columns": list(self.features.unscaled.columns),
            "left_out": self.features.left_out,
            "blanks": self.features.blanks,
            "blank_rule": self.features.blank_rule,
            "method": "agglomerative",
            "linkage": self.options.chosen_linkage,
            "metric": self.options.metric,
            "p": self.options.p,
            "scale": self.options.chosen_scale,
            "height": self.options.height,
            "device": self.device,
            "n_clusters": len(sizes),
            "sizes": sizes,
            "label": self._agreement(),
        }

    def points(self) -> pd.DataFrame | np.ndarray:
        """What a scatter plot should show: the file's units if they fit on two axes."""
        X = self.features.X
        if self.options.metric == "hamming":  # codes have no order
            return OneHotEncoder(max_categories=10, sparse_output=False).fit_transform(X)
        return self.features.unscaled if X.shape[1] <= 2 else X

    def _agreement(self) -> dict[str, Any] | None:
        """Scores over the rows whose label is not blank."""
        name = self.features.label
        if name is None:
            return None
        column = self.table.values[name]
        known = column.notna().to_numpy()
        classes, _ = pd.factorize(column[known])
        labels = self.labels[known]
        text = self.table.cells.iloc[known, self.table.values.columns.get_loc(name)]
        spelling = text.groupby(classes).first().str.strip()
        counts = pd.Series(classes).groupby([labels, classes]).size()
        commonest: list[dict[str, Any] | None] = [None] * (int(self.labels.max()) + 1)
        for (cluster, code), count in counts.sort_values(kind="stable").items():
            commonest[cluster] = {"value": spelling[code], "rows": int(count)}
        return {
            "column": name,
            "rows": len(labels),
            "ari": float(adjusted_rand_score(classes, labels)) if len(labels) else None,
            "purity": purity(classes, labels) if len(labels) else None,
            "commonest": commonest,
        }


def segment(table: Table, options: Options, verbose: bool = False) -> Segmentation:
    """Cluster every row of a table."""
    n = len(table.values)
    if n < 2:
        raise ValueError("the file has one row; clustering needs at least two")
    if options.n_clusters is not None and options.n_clusters > n:
        raise ValueError(f"-k is {options.n_clusters:,}, but the file has only {n:,} rows")
    features = select_features(table, options)
    model = AgglomerativeClustering(
        options.n_clusters,
        linkage=options.chosen_linkage,
        metric=options.metric,
        metric_params=None if options.p is None else {"p": options.p},
        distance_threshold=options.height,
        device=options.device,
        verbose=verbose,
    ).fit(features.X)
    if model.n_clusters_ > 1 and not model.linkage_matrix_[n - model.n_clusters_ :, 2].all():
        warnings.warn("rows at distance 0 are split between clusters; lower -k", stacklevel=2)
    labels = _number_by_size(np.asarray(model.labels_))
    return Segmentation(table, options, features, labels, model.linkage_matrix_, model.device_)


def _number_by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber from the largest cluster down; equal sizes keep their order."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
