"""The estimator for HDBSCAN."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_count, as_flag
from gpuclust.data.arrays import Source
from gpuclust.data.fitted import as_attribute, require_shape
from gpuclust.data.frames import record_columns
from gpuclust.data.memory import require_memory
from gpuclust.data.warning import warn_caller
from gpuclust.density import condensed, placing
from gpuclust.density.arguments import (
    as_choice,
    as_distance,
    check_route,
    with_metric_tags,
)
from gpuclust.density.condensed import SelectionRule
from gpuclust.density.known import KnownRows
from gpuclust.distances.input import DistanceInput, read_input
from gpuclust.distances.objects import Objects
from gpuclust.distances.space import Space
from gpuclust.estimator import (
    Abilities,
    Clusterer,
    Findings,
    Membership,
    shallow_copy,
    unchanged_on_failure,
)
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.portable.density import listed_count
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of
from gpuclust.progress import progress_bar
from gpuclust.rows.prediction import as_indices, by_rows

_BYTES_PER_ROW = 400  # the forest, the trees and the results
_BYTES_PER_NEIGHBOUR = 40
_BYTES_PER_MEMBERSHIP = 24
_SELECTING = (
    "min_cluster_size",
    "cluster_selection_method",
    "cluster_selection_epsilon",
    "max_cluster_size",
    "allow_single_cluster",
)


class HDBSCAN(Clusterer):
    """Find the dense regions that persist over the widest range of densities; the rest is noise.

    The spanning tree is exact, and the clusters do not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int
        Smaller groups are noise, or part of a larger cluster.
    min_samples : int, optional
        A row's core distance is that to its `min_samples`-th nearest row. It counts itself, as in
        scikit-learn. By default it is `min_cluster_size`. A larger one gives more noise.
    cluster_selection_epsilon : float
        Clusters that part at a lesser distance stay one.
    max_cluster_size : int, optional
        "eom" takes no larger cluster, unless `cluster_selection_epsilon` makes it.
    metric : str or callable
        Any metric of `linkage`, or "precomputed" for a square distance matrix. Infinite cells, and
        those absent from a sparse one, are unknown. `predict` then takes distances to all fitted
        rows.
    metric_params : dict, optional
        The metric's `p` and `w`, and Gower's `categorical`, `ordinal` and `asymmetric`.
    alpha : float
        Two rows join at the greatest of their distance over `alpha` and their core distances.
    algorithm, leaf_size, n_jobs, copy
        Checked as in scikit-learn. They have no effect, and X is never changed.
    cluster_selection_method : {"eom", "leaf"}
        The most stable clusters (excess of mass), or the finest.
    allow_single_cluster : bool
        Whether the root of the tree may be the one cluster.
    store_centers : {"centroid", "medoid", "both"}, optional
    max_memory : number of bytes, optional
        A fit that needs more than this, or than is free, raises `MemoryError` before it starts.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
        Clusters are numbered from 0, in the order of their first rows, and noise is -1.
    probabilities_ : array of shape (n,), of the input's kind
        From 0 to 1: how long a row stays in its cluster as the density rises. 0 for noise.
    outlier_scores_ : array of shape (n,), of the input's kind
        GLOSH, from 0 to 1: how sparse a row's place is beside the densest of its region.
    core_distances_ : NumPy array of shape (n,)
    spanning_tree_ : NumPy array of shape (n - 1, 3)
        Two rows and the distance at which they join, in ascending order.
    condensed_tree_ : NumPy array of records
        With the fields `parent`, `child`, `lambda_val` and `child_size`. Rows are numbered below
        n, and clusters from n on. Lambda is 1 over the distance at which the child leaves.
    centroids_, medoids_ : NumPy arrays of shape (k, d)
        With `store_centers`. Rows count by their `probabilities_`.
    n_clusters_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> model = HDBSCAN(3).fit([[0], [1], [2], [10], [11], [12], [50]])
    >>> model.labels_, model.predict([[3], [30]])
    (array([ 0,  0,  0,  1,  1,  1, -1]), array([ 0, -1]))
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        max_memory: float | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.max_memory = max_memory
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        selection = self._selection()
        alpha = as_distance(self.alpha, "alpha")
        check_route(self.algorithm, self.leaf_size, self.n_jobs)
        if str(self.copy) != "warn":  # scikit-learn's default
            as_flag(self.copy, "copy")
        given = read_input(X, self.metric, self.metric_params, sparse=True, partial=True)
        n = given.n
        min_samples = self._min_samples(n)
        self._check_centres(given)

        title = f"HDBSCAN of {n:,} rows with min_samples={min_samples:,}"
        k = listed_count(n, 1 if given.suits_kd_tree else min_samples)
        needed = n * (_BYTES_PER_ROW + k * _BYTES_PER_NEIGHBOUR)
        searched = given.with_one_call_a_pair(self.max_memory)
        with (
            searched.searched("HDBSCAN", title, k, needed, self.max_memory, self.device) as space,
            progress_bar(title, 2 * n, self.verbose) as advance,
        ):
            cores, edges = space.reachability(min_samples, alpha, advance)
        _warn_of_unknown_cores(cores, min_samples)

        tree = np.column_stack([edges.keep, edges.drop, edges.heights * space.unit])
        with unchanged_on_failure(self):
            if isinstance(given.data, Source):
                record_columns(self, given.data.columns, given.data.shape[1])
            self._known = KnownRows.of(given, np.arange(n))
            self._samples = min_samples
            self._alpha = alpha
            self.core_distances_ = cores * space.unit
            self.spanning_tree_ = tree.take(np.argsort(tree[:, 2]), axis=0)
            self.device_ = space.ops.name
            self._select(self.spanning_tree_, selection, given.kind)
        return self

    @property
    def condensed_tree_(self) -> np.ndarray:
        return condensed.condensed_tree(self._edges(), self._min_size).records()

    def recut(self, **params: Any) -> Self:
        """A new model with other clusters from the same tree, without a search.

        It takes `min_cluster_size`, `cluster_selection_method`, `cluster_selection_epsilon`,
        `max_cluster_size` and `allow_single_cluster`. `min_samples` stays as it was in the fit.
        """
        check_is_fitted(self)
        for name in params.keys() - set(_SELECTING):
            raise ValueError(f"recut takes {', '.join(_SELECTING)}; another {name} needs a fit")
        model = shallow_copy(self).set_params(min_samples=self._samples, **params)
        model._select(self._edges(), model._selection(), self.labels_)
        return model

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """The labels of the groups that join below a distance: DBSCAN's, without border rows."""
        check_is_fitted(self)
        level = as_distance(cut_distance, "cut_distance", zero=True)
        min_size = as_count(min_cluster_size, "min_cluster_size")
        return to_kind_of(self.labels_, condensed.components_below(self._edges(), level, min_size))

    @by_rows(as_indices)
    def predict(self, X: Any) -> Array:
        """The cluster that each row would join, or -1. The fitted rows get their `labels_`."""
        with self._attached(X) as (rows, _, attachment):
            return to_kind_of(rows.kind, attachment.labels)

    def predict_proba(self, X: Any) -> Array:
        """Soft membership, of shape (n, k). A row in a cluster has its largest share there.

        The shares of such a row add up to 1, and those of noise to less.
        """
        with self._attached(X) as (rows, known, attachment):
            needed = rows.n * len(self._flat.reaches) * _BYTES_PER_MEMBERSHIP
            what = f"The membership of {rows.n:,} rows in {len(self._flat.reaches):,} clusters"
            require_memory(needed, free_host_memory(), what, "Pass fewer rows at a time.")
            shares = placing.memberships(rows, known, attachment, self._flat, self._alpha)
            return to_kind_of(rows.kind, shares)

    def _selection(self) -> SelectionRule:
        largest = self.max_cluster_size
        method = self.cluster_selection_method
        epsilon = self.cluster_selection_epsilon
        return SelectionRule(
            min_size=as_count(self.min_cluster_size, "min_cluster_size", 2),
            max_size=math.inf if largest is None else as_count(largest, "max_cluster_size"),
            method=as_choice(method, "cluster_selection_method", "eom", "leaf"),
            epsilon=as_distance(epsilon, "cluster_selection_epsilon", zero=True),
            allows_root=as_flag(self.allow_single_cluster, "allow_single_cluster"),
        )

    def _min_samples(self, n: int) -> int:
        if n == 1:
            raise ValueError("HDBSCAN needs at least 2 rows, but n_samples=1")
        is_given = self.min_samples is not None
        name = "min_samples" if is_given else "min_cluster_size, and so min_samples,"
        count = as_count(self.min_samples if is_given else self.min_cluster_size, name)
        if count > n:
            raise ValueError(f"{name} is {count}, but there are only {n} rows (n_samples={n})")
        return count

    def _check_centres(self, given: DistanceInput) -> None:
        kind = as_choice(self.store_centers, "store_centers", None, "centroid", "medoid", "both")
        if isinstance(given.data, Objects):
            is_numbers = all(isinstance(item, np.ndarray) for item in given.data.items)
        else:
            is_numbers = given.metric is not None and not given.metric.gower
        if kind and not is_numbers:
            raise ValueError(
                f"store_centers needs rows of numbers, which metric={self.metric!r} does not take"
            )

    def _select(self, edges: np.ndarray, selection: SelectionRule, kind: Array) -> None:
        """Set all that follows from the choice of clusters."""
        tree = condensed.condensed_tree(edges, selection.min_size)
        flat = condensed.flat_clusters(tree, selection)
        strengths = condensed.strengths(flat.labels, tree.levels, flat.floors)
        self._flat = flat
        self._min_size = selection.min_size
        self.labels_ = to_kind_of(kind, flat.labels.copy())
        self.probabilities_ = to_kind_of(kind, strengths)
        self.outlier_scores_ = to_kind_of(kind, condensed.outlier_scores(tree))
        self.n_clusters_ = len(flat.reaches)
        self._store_centres(strengths)
        if not self.n_clusters_:
            warn_caller(_all_noise(len(tree.clusters.parents) > 1, selection))

    def _store_centres(self, strengths: np.ndarray) -> None:
        for name in ("centroids_", "medoids_"):
            if hasattr(self, name):
                delattr(self, name)
        if not self.store_centers:
            return
        table: Any = self._known.table
        table = table if scipy.sparse.issparse(table) else np.asarray(table)
        clusters = placing.members_of(self._flat.labels)
        if self.store_centers in ("centroid", "both"):
            means = [strengths[rows] / strengths[rows].sum() @ table[rows] for rows in clusters]
            self.centroids_ = np.reshape(means, (len(clusters), table.shape[1]))
        if self.store_centers in ("medoid", "both"):
            with self._known.beside(table[:1], type(self).__name__, self.device) as (_, space):
                assert space is not None
                places = [placing.medoid_of(space.take(rows), strengths[rows]) for rows in clusters]
            medoids: Any = table[np.array([*map(np.take, clusters, places)], np.intp)]
            medoids = medoids.toarray() if scipy.sparse.issparse(medoids) else medoids
            self.medoids_ = medoids.astype(np.float64)

    def _edges(self) -> np.ndarray:
        return condensed.as_spanning_tree(self.spanning_tree_, self._known.count)

    def _cores(self) -> np.ndarray:
        cores = np.asarray(self.core_distances_, np.float64)
        require_shape(cores, "core_distances_", (self._known.count,))
        if not (cores >= 0).all():
            raise ValueError("core_distances_ must hold distances, but one is negative or NaN")
        return cores

    @contextmanager
    def _attached(self, X: Any) -> Iterator[tuple[Space, Space, placing.Attachment]]:
        check_is_fitted(self)
        cores = self._cores()
        with self._known.beside(X, type(self).__name__, self.device) as (rows, known):
            assert known is not None
            attachment = placing.attach(rows, known, cores, self._flat, self._samples, self._alpha)
            yield rows, known, attachment

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), marks_noise=True)

    def _findings(self) -> Findings:
        usual = super()._findings()
        return replace(usual, probabilities=self.probabilities_, layout=self._known.layout)

    def _membership(self, X: Any) -> Membership:
        """A row leaves its cluster no later than the fitted row that it is attached to."""
        with self._attached(X) as (_, _, (labels, levels, ends)):
            strengths = condensed.strengths(labels, levels, self._flat.floors)
        fitted = as_attribute(self.probabilities_, "probabilities_", (self._known.count,))
        return {"cluster": labels, "probability": np.minimum(strengths, fitted[ends])}

    def __sklearn_tags__(self) -> Tags:
        return with_metric_tags(super().__sklearn_tags__(), self.metric)


def _warn_of_unknown_cores(cores: np.ndarray, min_samples: int) -> None:
    """A graph of each row's k nearest leaves most rows short of a greater k."""
    unknown = int(np.isinf(cores).sum())
    if 4 * unknown > len(cores):
        warn_caller(
            f"{unknown:,} of {len(cores):,} rows have fewer than {min_samples - 1} known "
            f"distances, which min_samples={min_samples} needs, so they are noise. Lower "
            "min_samples, or give more neighbours"
        )


def _all_noise(splits: bool, selection: SelectionRule) -> str:
    if splits:
        return "every row is noise: raise max_cluster_size or cluster_selection_epsilon"
    return (
        f"every row is noise: no two dense regions have min_cluster_size={selection.min_size} "
        "rows. Lower it or min_samples, or set allow_single_cluster=True if there may be just one"
    )
