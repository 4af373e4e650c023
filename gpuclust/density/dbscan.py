"""The estimator for DBSCAN."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_count, as_row_weights
from gpuclust.data.arrays import Source
from gpuclust.data.frames import record_columns
from gpuclust.data.labels import NOISE
from gpuclust.data.warning import warn_caller
from gpuclust.density.arguments import as_distance, check_route, with_metric_tags
from gpuclust.density.known import KnownRows
from gpuclust.density.regions import by_precedence, claimed_labels, dense_regions, threshold_of
from gpuclust.distances.input import DistanceInput, read_input
from gpuclust.distances.space import Space
from gpuclust.estimator import Abilities, Clusterer, Findings
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of
from gpuclust.progress import Advance, progress_bar
from gpuclust.rows.prediction import as_indices, by_rows

_BYTES_PER_ROW = 400  # sums, labels and up to 64 listed neighbours
_BYTES_PER_NEIGHBOUR = 40
_LISTED = 64
_CORE_SHARE = 0.9
_ROUNDING = 1e-6  # of a distance
_SAMPLED_ROWS = 301  # for the advice when all rows are noise


class DBSCAN(Clusterer):
    """Join the rows that have enough others within a distance, and call the rest noise.

    The memory is linear in the rows, whatever `eps` is.

    Parameters
    ----------
    eps : float or "auto"
        Rows at this distance or less are near each other. `plot.neighbor_distances` helps to
        choose it. "auto" is the least at which nine in ten rows are core rows, if each row
        that has a weight counts once.
    min_samples : int
        A row is a core row if so many rows, or so much weight, are near it. It counts itself.
        With 1 there is no noise, and the clusters are groups of near duplicates.
    metric : str or callable
        Any metric of `linkage`, or "precomputed" for a square distance matrix. In a sparse one,
        absent pairs are not near. `predict` then takes distances to all fitted rows.
    metric_params : dict, optional
        The metric's `p` and `w`, and Gower's `categorical`, `ordinal` and `asymmetric`.
    algorithm, leaf_size, n_jobs
        Checked as in scikit-learn. They have no effect.
    p : float, optional
        The order of `metric="minkowski"`.
    max_memory : number of bytes, optional
        A fit that needs more than this, or than is free, raises `MemoryError` before it starts.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
        Clusters are numbered from 0, in the order of their first core rows, and noise is -1. Any
        other row has the label of its nearest core row.
    core_sample_indices_ : array, of the input's kind
    components_ : NumPy array, sparse matrix or list of objects
        The core rows, with Gower's categories as codes. None for "precomputed".
    eps_ : float
        The radius that was used.
    n_clusters_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> model = DBSCAN(1.5, min_samples=2).fit([[0], [1], [2], [10], [11], [50]])
    >>> model.labels_, model.predict([[3], [7]])
    (array([ 0,  0,  0,  1,  1, -1]), array([ 0, -1]))
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        max_memory: float | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.max_memory = max_memory
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. Weights may be negative. Rows of weight 0 affect no others."""
        is_auto = isinstance(self.eps, str) and self.eps == "auto"
        eps = math.nan if is_auto else as_distance(self.eps, "eps")
        min_samples = as_count(self.min_samples, "min_samples")
        check_route(self.algorithm, self.leaf_size, self.n_jobs)
        given, weights = self._read(X, sample_weight)
        n = given.n
        title = f"DBSCAN of {n:,} rows"
        needed = n * (_BYTES_PER_ROW + is_auto * min_samples * _BYTES_PER_NEIGHBOUR)
        with (
            given.searched("DBSCAN", title, _LISTED, needed, self.max_memory, self.device) as space,
            progress_bar(title, n * (1 + is_auto), self.verbose) as advance,
        ):
            if is_auto:
                counted = space if weights.all() else space.take(np.flatnonzero(weights))
                eps = _usual_radius(counted, min_samples, advance)
                advance(n - counted.n)
            threshold = threshold_of(eps / space.unit, weights, min_samples)
            is_core, labels, candidates = dense_regions(space, threshold, advance)
            known = KnownRows.of(given, np.flatnonzero(is_core))
            claimants = by_precedence(labels[known.indices], known.sort_keys())
            cores = known.indices[claimants]
            if not len(cores):
                warn_caller(_all_noise(space, eps, min_samples))
            elif len(candidates):
                parts = space.take(candidates), space.take(cores)
                labels[candidates] = claimed_labels(*parts, labels[cores], threshold.radius)

        if isinstance(given.data, Source):
            record_columns(self, given.data.columns, given.data.shape[1])
        self._known = known
        self._claimants = claimants
        self._claims = labels[cores]
        self.eps_ = eps
        self.core_sample_indices_ = to_kind_of(given.kind, known.indices.copy())
        self.labels_ = to_kind_of(given.kind, labels)
        self.n_clusters_ = int(labels.max()) + 1
        self.device_ = space.ops.name
        return self

    @property
    def components_(self) -> Any:
        return self._known.table

    @by_rows(as_indices)
    def predict(self, X: Any) -> Array:
        """The label of each row's nearest core row, or -1 if that is farther than `eps`."""
        check_is_fitted(self)
        eps = as_distance(self.eps_, "eps_")
        with self._known.beside(X, type(self).__name__, self.device) as (rows, known):
            labels = np.full(rows.n, NOISE)
            if known is not None and len(self._claimants):
                cores = known.take(self._claimants)
                labels = claimed_labels(rows, cores, self._claims, eps / rows.unit)
        return to_kind_of(rows.kind, labels)

    def _read(self, X: Any, sample_weight: Any) -> tuple[DistanceInput, np.ndarray]:
        params = self._metric_params()
        if self.p is not None and params is self.metric_params and self.p != 2:
            warn_caller(
                f'p={self.p!r} has no effect: it needs metric="minkowski" and no p in metric_params'
            )
        given = read_input(X, self.metric, params, sparse=True, partial=True)
        weights = as_row_weights(sample_weight, given.n, signed=True)
        if weights is None:
            return given, np.ones(given.n)
        if given.metric and not weights.all():  # a metric may learn from the rows
            given = read_input(X, self.metric, params, counted=np.flatnonzero(weights), sparse=True)
        return given, weights

    def _metric_params(self) -> Any:
        """With `p`, where that applies."""
        params = self.metric_params
        if self.p is None or self.metric != "minkowski" or not isinstance(params, dict | None):
            return params
        return params if params and "p" in params else {**(params or {}), "p": self.p}

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), marks_noise=True, metric_params=self._metric_params())

    def _findings(self) -> Findings:
        return replace(super()._findings(), layout=self._known.layout, radius=self.eps_)

    def __sklearn_tags__(self) -> Tags:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)


def _usual_radius(space: Space, min_samples: int, advance: Advance) -> float:
    if not 1 < min_samples <= space.n:
        raise ValueError(
            "to choose eps, min_samples must be from 2 to the number of rows "
            f"(n_samples={space.n}), not {min_samples}; give an eps"
        )
    needed = space.neighbours(min_samples - 1, advance).values[:, -1]
    needed = needed[needed < math.inf]
    radius = float(np.quantile(needed, _CORE_SHARE, method="higher")) if len(needed) else 0
    return max(radius * space.unit * (1 + _ROUNDING), math.ulp(0))


def _all_noise(space: Space, eps: float, min_samples: int) -> str:
    message = (
        f"every row is noise: none has min_samples={min_samples} within eps={eps:g}. "
        "Lower min_samples"
    )
    typical = math.inf
    if min_samples <= space.n:
        sample = space.take(np.arange(0, space.n, -(-space.n // _SAMPLED_ROWS)))
        near = sample.neighbours_in(space, min_samples, lambda steps: None)
        typical = float(np.quantile(near.values[:, -1], 0.5, method="higher")) * space.unit
    if eps < typical < math.inf:
        return f"{message}, or raise eps: about half of the rows need {typical:.3g}"
    return message
