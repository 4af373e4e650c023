"""A toy estimator with noise and no k, written as one of the package's own would be."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.utils.metaestimators import available_if

from gpuclust.data.fitted import as_attribute
from gpuclust.data.frames import record_columns
from gpuclust.data.labels import NOISE
from gpuclust.estimator import Clusterer
from gpuclust.table.methods import Recipe


class Islands(Clusterer):
    """Rows within `radius` are joined, and groups of under `min_size` are noise."""

    def __init__(self, radius=0.3, min_size=10, predicts=False):
        self.radius = radius
        self.min_size = min_size
        self.predicts = predicts

    def fit(self, X, y=None):
        X = np.asarray(X, float)
        _, groups = connected_components(cdist(X, X) <= self.radius)
        large = np.bincount(groups) >= self.min_size
        record_columns(self, None, X.shape[1])
        self.labels_ = np.where(large, np.cumsum(large) - 1, NOISE)[groups]
        self.n_clusters_ = int(large.sum())
        self.rows_ = X
        self.device_ = "cpu"
        return self

    @available_if(lambda model: model.predicts)
    def predict(self, X):
        distances = cdist(X, self.rows_)
        nearest = self.labels_[distances.argmin(axis=1)]
        return np.where(distances.min(axis=1) <= self.radius, nearest, NOISE)

    @available_if(lambda model: model.predicts)
    def predict_proba(self, X):
        return (self.predict(X)[:, None] == np.arange(self.n_clusters_)).astype(float)

    def _abilities(self):
        return replace(super()._abilities(), marks_noise=True)


def check_loaded(model):
    as_attribute(model.rows_, "rows_", (len(model.labels_), model.n_features_in_))


def as_method(predicts):
    def build(options, encoding, n):
        return Islands(min_size=options.n_neighbors or n // 20, predicts=predicts)

    return Recipe(build, ("n_neighbors",), k="refused", probabilities=predicts)
