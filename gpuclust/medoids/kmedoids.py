"""The estimator for k-medoids."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_generator, as_row_weights
from gpuclust.data.arrays import Source
from gpuclust.data.frames import from_arrow, record_columns
from gpuclust.data.sparse import as_sparse_rows
from gpuclust.distances.catalogue import skips_blanks, takes_sparse_rows
from gpuclust.distances.input import read_input
from gpuclust.distances.metric import is_gower
from gpuclust.distances.objects import Objects
from gpuclust.estimator import Clusterer, Findings, for_output
from gpuclust.medoids.arguments import as_options
from gpuclust.medoids.search import fit_medoids
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import as_array, is_array, to_kind_of
from gpuclust.rows.prediction import as_indices, by_cluster, by_rows


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Choose k rows so that the distances from all rows to their nearest add up to little.

    Parameters
    ----------
    n_clusters : int
    metric : str or callable
        One of `pairwise_distances`' metrics, or "precomputed" for a square distance matrix. Then
        `predict`, `transform` and `score` take distances to the fitted objects, one in each column.
    metric_params : dict, optional
        The metric's arguments, such as `p` and `w`, as `pairwise_distances` takes them.
    method : {"fasterpam", "clara", "pam", "fastpam1", "alternate"}
        FasterPAM holds all n x n distances, and ends where no single swap lowers the cost. CLARA
        runs it on samples, in memory linear in n, and keeps the medoids that serve all rows best.
        The others are for comparison with other packages: "pam" and "fastpam1" make only the best
        swap of each pass, and "alternate" moves each medoid to the middle of its cluster.
    init : {"k-medoids++", "random", "build", "heuristic", "first"} or k row numbers
        "build" is PAM's greedy start, which draws nothing but reads the matrix k times.
        "heuristic" takes the rows of least total distance, and "first" the first rows.
    n_init : int
        Random starts, of which the best is kept; for CLARA, on each sample.
    max_iter : int
        The most passes over the rows. 0 keeps the start.
    sample_size : int, default 1000 + 4 k
    n_samplings : int
        The size and the number of CLARA's samples.
    max_memory : number of bytes, optional
        A fit that needs more than this, or than is free, raises `MemoryError` before it starts.
    random_state : int, Generator or RandomState, optional
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    medoid_indices_ : array of shape (k,), of the input's kind
        Ascending row numbers. There are fewer than `n_clusters`, with a warning, if X has fewer
        distinct rows.
    cluster_centers_ : array or data frame of shape (k, d)
        Those rows of X as they were given: a list for a list of objects, and a CSR array for sparse
        rows. None for "precomputed".
    labels_ : array of shape (n,), of the input's kind
        The nearest medoid; of several, the first.
    inertia_ : float
        The weighted sum of the distances, not squared, to the nearest medoid.
    n_clusters_ : int
    n_iter_ : int
        Passes that the best start took.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> model = KMedoids(2, random_state=0).fit([[0], [1], [3], [10], [11], [15]])
    >>> model.medoid_indices_, model.labels_, model.inertia_
    (array([1, 4]), array([0, 0, 0, 1, 1, 1]), 8.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        method: str = "fasterpam",
        init: Any = "k-medoids++",
        n_init: int = 1,
        max_iter: int = 300,
        sample_size: int | None = None,
        n_samplings: int = 5,
        max_memory: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.sample_size = sample_size
        self.n_samplings = n_samplings
        self.max_memory = max_memory
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the medoids. Rows of weight 0 get a label and have no other effect."""
        X = from_arrow(X)
        given = read_input(
            X, self.metric, self.metric_params, sparse=takes_sparse_rows(self.metric)
        )
        weights = _weights(sample_weight, given.data)
        if given.metric and given.metric.definition.learner and not weights.all():
            given = read_input(X, self.metric, self.metric_params, counted=np.flatnonzero(weights))
        source, metric, _ = given
        options = as_options(self, weights)
        rng = as_generator(self.random_state)
        centres: Any  # which reads the kind of source that it was fitted to
        centres, solution, device = fit_medoids(
            given, weights, options, rng, self.max_memory, self.device, self.verbose
        )
        # By the route of `predict`, so that the two agree even on ties.
        labels, distances = centres.nearest(source, self.device)
        used = np.bincount(labels, weights, options.k) > 0
        if not used.all():
            centres = centres.keep(used)
            labels, distances = centres.nearest(source, self.device)
            warnings.warn(
                f"n_clusters is {options.k}, but only {used.sum()} of the medoids are distinct, "
                "so there are that many clusters; X may have no more distinct rows",
                ConvergenceWarning,
                stacklevel=2,
            )
        if options.max_iter and not solution.converged:
            warnings.warn(
                f"the medoids were still changing after max_iter={options.max_iter} passes",
                ConvergenceWarning,
                stacklevel=2,
            )

        if isinstance(source, Objects):
            shaped = hasattr(X, "shape")
            own = _own_rows(X, centres.indices) if shaped else list(centres.medoids.items)
        else:
            record_columns(self, source.columns, source.shape[1])
            own = _own_rows(X, centres.indices) if metric else None
        self._centres = centres
        self._n_features_out = len(centres.indices)
        self.medoid_indices_ = to_kind_of(source.array, centres.indices.copy())
        self.cluster_centers_ = own
        self.labels_ = to_kind_of(source.array, labels)
        self.inertia_ = _cost(distances, weights)
        self.n_iter_ = solution.passes
        self.device_ = device
        return self

    @property
    def n_clusters_(self) -> int:
        return int(self.medoid_indices_.shape[0])

    @by_rows(as_indices)
    def predict(self, X: Any) -> Array:
        """The nearest medoid of each row; of several, the first."""
        source = self._read(X)
        return to_kind_of(source.array, self._medoids().nearest(source, self.device).indices)

    @by_rows(by_cluster)
    def transform(self, X: Any) -> Array:
        """The distances from each row to each medoid."""
        source = self._read(X)
        return for_output(self, self._medoids().distances(source, self.device))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the distances to the nearest medoid."""
        source = self._read(X)
        weights = _weights(sample_weight, source)
        return -_cost(self._medoids().nearest(source, self.device).values, weights)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of `transform`."""
        check_is_fitted(self)
        self._n_features_out = len(self._medoids().indices)
        return super().get_feature_names_out(input_features)

    def _medoids(self) -> Any:
        """As the public attributes have them, which users may edit."""
        return self._centres.following(self.cluster_centers_, self.medoid_indices_)

    def _read(self, X: Any) -> Source | Objects:
        check_is_fitted(self)
        return self._centres.read(X, type(self).__name__)

    def _findings(self) -> Findings:
        centres = self._centres
        return replace(super()._findings(), layout=centres.layout, metric=centres.metric)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = takes_sparse_rows(self.metric)
        tags.input_tags.string = is_gower(self.metric)
        tags.input_tags.allow_nan = is_gower(self.metric) or skips_blanks(self.metric)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _weights(sample_weight: Any, source: Source | Objects) -> np.ndarray:
    weights = as_row_weights(sample_weight, source.shape[0])
    return np.ones(source.shape[0]) if weights is None else weights


def _cost(distances: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sum(weights[weights > 0] * distances[weights > 0]))


def _own_rows(X: Any, rows: np.ndarray) -> Any:
    """A copy of some rows, of X's own kind and types. Lists give a NumPy array."""
    if hasattr(X, "columns"):
        return X.iloc[rows].copy() if hasattr(X, "iloc") else X[rows]
    if scipy.sparse.issparse(X):
        return as_sparse_rows(X)[rows]
    if isinstance(X, list | tuple):
        chosen = [X[row] for row in rows]
        array = np.array(chosen)
        return array if array.dtype.kind in "biuf" else np.array(chosen, dtype=object)
    if isinstance(X, np.ndarray) or not is_array(X):
        return np.asanyarray(X)[rows]
    array = as_array(X)
    with back_end(array, "auto") as ops:
        return to_kind_of(X, ops.xp.take(ops.upload(array), ops.upload(rows), axis=0))
