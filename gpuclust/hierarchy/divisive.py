"""The estimator for divisive hierarchies."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_generator
from gpuclust.data.arrays import Source
from gpuclust.data.frames import record_columns
from gpuclust.data.mixed import Layout, is_frame, learn_layout
from gpuclust.distances.metric import (
    Metric,
    as_metric,
    as_metric_params,
    is_gower,
    learn_metric,
    refuse_reordered_weights,
)
from gpuclust.distances.objects import is_object_metric, read_objects
from gpuclust.estimator import Abilities, Clusterer, Findings, device_after_fit
from gpuclust.hierarchy import bisecting, rules
from gpuclust.hierarchy.diana import diana_of
from gpuclust.hierarchy.division import Decisions, Goal, divide
from gpuclust.hierarchy.linkage import read_dense_leaves
from gpuclust.hierarchy.monothetic import monothetic_splitter
from gpuclust.hierarchy.tree import check_cut, labels_after, tie_at, warn_if_tied
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import is_array, is_cudf, kind_of, to_kind_of
from gpuclust.progress import progress_bar
from gpuclust.rows.prediction import as_indices, by_rows


class _Input(NamedTuple):
    source: Source  # its kind, shape and columns
    reader: Metric | Layout | None  # of new rows
    splitter: AbstractContextManager[Any]


class DivisiveClustering(Clusterer):
    """Build a hierarchy by splitting clusters from the top down, and cut it.

    Parameters
    ----------
    n_clusters : int or None
        How many clusters to cut. Must be None if `distance_threshold` is given.
    method : {"diana", "bisecting", "monothetic"}
        DIANA takes any metric and holds all n x n distances. Bisecting k-means takes memory linear
        in n. Monothetic splits ask about one column at a time, numeric or categorical.
    metric : str or callable
        For DIANA, any metric of `linkage`, or "precomputed" for a square distance matrix. For
        bisecting: euclidean, sqeuclidean, cosine or correlation. Monothetic splits have none.
    metric_params : dict, optional
        The metric's arguments, such as `p` and `w`, as `pairwise_distances` takes them. Monothetic
        splits take `w` and `categorical`.
    distance_threshold : float, optional
        Clusters of this height, or more, are split.
    compute_full_tree : bool
        False saves time by splitting only as far as the cut needs. The labels are the same, but
        the tree cannot be cut any lower.
    max_memory : number of bytes, optional
        A fit that needs more than this, or than is free, raises `MemoryError` before it starts.
    random_state : int, Generator or RandomState, optional
        For the starts of bisecting k-means.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
        Clusters are numbered from 0, in the order of their first rows.
    n_clusters_ : int
        Below `n_clusters`, with a warning, only if there are too few distinct rows.
    linkage_matrix_ : NumPy array of shape (n - 1, 4)
        For `cut_tree`, `plot.dendrogram` and SciPy. A height is the cluster's diameter for DIANA,
        and otherwise the root of twice its sum of squares.
    rules_ : list of str
        For monothetic splits: what defines each cluster.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> DivisiveClustering(2).fit_predict([[0, 0], [0, 1], [9, 9], [9, 8]])
    array([0, 0, 1, 1])
    >>> rows = [[20, "bus"], [24, "bus"], [22, "car"], [61, "car"], [65, "car"], [63, "car"]]
    >>> model = DivisiveClustering(3, method="monothetic").fit(rows)
    >>> model.rules_
    ["x1 = 'bus'", "x1 != 'bus' and x0 <= 40", "x1 != 'bus' and x0 > 40"]
    >>> model.predict([[30, "tram"]])
    array([1])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        method: str = "diana",
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        distance_threshold: float | None = None,
        compute_full_tree: bool = True,
        max_memory: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.metric = metric
        self.metric_params = metric_params
        self.distance_threshold = distance_threshold
        self.compute_full_tree = compute_full_tree
        self.max_memory = max_memory
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        methods = {"diana": self._diana, "bisecting": self._planes, "monothetic": self._questions}
        if not (isinstance(self.method, str) and self.method in methods):
            raise ValueError(f"method must be one of {', '.join(methods)}; got {self.method!r}")
        source, reader, opening = methods[self.method](X)
        source.require_rows(1)
        n = source.shape[0]
        check_cut(n, self.n_clusters, self.distance_threshold, "distance_threshold")
        k = None if self.n_clusters is None else int(self.n_clusters)
        goal = Goal(k, self.distance_threshold, bool(self.compute_full_tree))
        with opening as splitter, progress_bar(f"Splitting {n:,} rows", n, self.verbose) as advance:
            tree, labels, decisions = divide(splitter, n, goal, advance)

        if not is_object_metric(self.metric):
            record_columns(self, source.columns, source.shape[1])
        if isinstance(reader, Layout):
            decisions = rules.with_thresholds(decisions, reader)
        self._reader = reader
        self.linkage_matrix_ = tree
        self.device_ = splitter.ops.name
        self._keep(decisions, to_kind_of(source.array, labels))
        if self.n_clusters_ < (self.n_clusters or 0):
            warnings.warn(
                f"X has too few distinct rows for {self.n_clusters} clusters, "
                f"so there are {self.n_clusters_}",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._warn_if_tied()
        return self

    @available_if(lambda model: model.method != "diana")
    @by_rows(as_indices)
    def predict(self, X: Any) -> Array:
        """Send each row down the splits to a cluster. DIANA's splits have no rule to follow."""
        check_is_fitted(self)
        reader = self._reader
        owner = type(self).__name__
        if reader is None:
            raise ValueError('this model was fitted with method="diana", which cannot predict')
        if isinstance(reader, Layout):
            if getattr(X, "ndim", None) == 1:  # scikit-learn's wording
                raise ValueError("X must be 2D. Reshape your data: reshape(1, -1) makes one row")
            labels = rules.predict_by_rules(self._decisions, reader, reader.encode(X, owner))
            return to_kind_of(X, labels)
        source = reader.read(X, "X", owner)
        device = device_after_fit(self.device)
        labels = bisecting.predict_by_planes(self._decisions, source, reader, device)
        return to_kind_of(source.array, labels)

    def _cut(self, k: int) -> None:
        """Become the model for fewer clusters, without splitting again. For `select_k`."""
        children = self.linkage_matrix_[:, :2].astype(np.intp)
        labels = labels_after(children, len(children) + 1 - min(k, self.n_clusters_))
        self.n_clusters = k
        self.distance_threshold = None
        self._keep(self._decisions.down_to(labels), to_kind_of(self.labels_, labels))
        self._warn_if_tied()

    def _warn_if_tied(self) -> None:
        """Splits that each divide a part of the one before have no other order, and are no tie."""
        tree = self.linkage_matrix_
        later = np.array(tie_at(tree[:, 2], self.n_clusters_), np.intp)[1:]
        nested = (tree[later, :2] == len(tree) + later[:, None]).any(axis=1)
        if not nested.all():
            warn_if_tied(tree[:, 2], self.n_clusters_)

    def _keep(self, decisions: Decisions, labels: Array) -> None:
        self._decisions = decisions
        self.labels_ = labels
        self.n_clusters_ = len(decisions.children) + 1
        self.__dict__.pop("rules_", None)
        if isinstance(self._reader, Layout):
            self.rules_ = rules.rules_of(decisions, self._reader)

    def _diana(self, X: Any) -> _Input:
        if is_object_metric(self.metric):
            objects = read_objects(X, "X", self.metric, self.metric_params)
            check_cut(len(objects), self.n_clusters, self.distance_threshold, "distance_threshold")
            source = objects.square(self.max_memory)
            metric = None
        else:
            source, metric = read_dense_leaves(X, "X", self.metric, self.metric_params)
        return _Input(source, None, diana_of(source, metric, self.max_memory, self.device))

    def _planes(self, X: Any) -> _Input:
        no_rows = is_object_metric(self.metric) or self.metric == "precomputed"
        if no_rows or as_metric(self.metric, 1).name not in bisecting.METRICS:
            raise ValueError(
                f"bisecting k-means needs means, so its metric must be one of "
                f'{", ".join(bisecting.METRICS)}; method="diana" takes {self.metric!r}'
            )
        metric, (source,) = learn_metric(self.metric, self.metric_params, X=X)
        rng = as_generator(self.random_state)
        splitter = bisecting.bisector_of(source, metric, rng, self.max_memory, self.device)
        return _Input(source, metric, splitter)

    def _questions(self, X: Any) -> _Input:
        params = as_metric_params(self.metric_params)
        if self.metric != "euclidean" or params.keys() - {"w", "categorical"}:
            raise ValueError(
                'monothetic splits take no metric, and of metric_params only "w" and '
                '"categorical"; method="diana" takes any'
            )
        refuse_reordered_weights(params.get("w"), X)
        layout, table = learn_layout(X, params.get("categorical"))
        shape = len(table.codes), len(layout.columns)
        weights = as_metric("euclidean", shape[1], w=params.get("w")).weights
        kind = kind_of(X) if is_array(X) or is_cudf(X) else np.broadcast_to(0.0, shape)
        splitter = monothetic_splitter(layout, table, weights, kind, self.max_memory, self.device)
        return _Input(Source(kind, "X", layout.columns if is_frame(X) else None), layout, splitter)

    def _abilities(self) -> Abilities:
        usual = replace(super()._abilities(), cuts=True)
        return replace(usual, metric="monothetic") if self.method == "monothetic" else usual

    def _findings(self) -> Findings:
        found = replace(super()._findings(), tree=self.linkage_matrix_)
        if isinstance(self._reader, Layout):
            return replace(found, layout=self._reader, rules=self.rules_)
        return found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        mixed = self.method == "monothetic" or is_gower(self.metric)
        tags.input_tags.allow_nan = tags.input_tags.string = mixed
        return tags
