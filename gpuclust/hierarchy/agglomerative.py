"""The estimator for agglomerative hierarchies."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gpuclust.data.frames import record_columns
from gpuclust.distances.metric import is_gower
from gpuclust.distances.objects import is_object_metric, read_objects
from gpuclust.estimator import Abilities, Clusterer, Findings
from gpuclust.hierarchy.linkage import build_hierarchy, condense_objects, read_leaves
from gpuclust.hierarchy.tree import check_cut, cut_tree
from gpuclust.ops.transfer import to_kind_of


class AgglomerativeClustering(Clusterer):
    """Build an exact hierarchy and cut it, as scikit-learn's class of the same name does.

    Parameters
    ----------
    n_clusters : int or None
        How many clusters to cut. Must be None if `distance_threshold` is given.
    linkage : {"ward", "single", "complete", "average", "weighted", "centroid", "median"}
    metric : str or callable
        One of `pairwise_distances`' metrics, or "precomputed" for a square distance matrix.
    metric_params : dict, optional
        The metric's arguments, such as `p` and `w`, as `pairwise_distances` takes them.
    distance_threshold : float, optional
        Clusters this far apart, or further, are not merged.
    compute_full_tree, compute_distances
        Accepted for scikit-learn's sake. The whole tree and its heights are always computed.
    max_memory, device, verbose
        As for `linkage`.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
        Clusters are numbered from 0, in the order of their first rows.
    n_clusters_ : int
    linkage_matrix_ : NumPy array of shape (n - 1, 4)
        For `cut_tree`, and for SciPy's `dendrogram` and `fcluster`.
    children_, distances_, n_leaves_, n_connected_components_, n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> AgglomerativeClustering(2).fit_predict([[0, 0], [0, 1], [9, 9], [9, 8]])
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        linkage: str = "ward",
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        distance_threshold: float | None = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = False,
        max_memory: float | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.metric = metric
        self.metric_params = metric_params
        self.distance_threshold = distance_threshold
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances
        self.max_memory = max_memory
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        cut = self.n_clusters, self.distance_threshold, "distance_threshold"
        if is_object_metric(self.metric):
            objects = read_objects(X, "X", self.metric, self.metric_params)
            check_cut(len(objects), *cut)
            source = condense_objects(objects, self.linkage, self.max_memory)
            metric = None
        else:
            source, metric = read_leaves(X, "X", self.metric, self.metric_params)
            source.require_rows(1)
            check_cut(source.shape[0], *cut)

        tree, device = build_hierarchy(
            source, self.linkage, metric, self.max_memory, self.device, self.verbose
        )
        labels = np.zeros(1, np.intp)  # of a single row
        if len(tree):
            labels = cut_tree(tree, self.n_clusters, self.distance_threshold)
        if not is_object_metric(self.metric):
            record_columns(self, source.columns, source.shape[1])
        self.device_ = device
        self.linkage_matrix_ = tree
        self.children_ = tree[:, :2].astype(np.intp)
        self.distances_ = tree[:, 2].copy()
        self.n_leaves_ = len(labels)
        self.n_connected_components_ = 1
        self.n_clusters_ = int(labels.max()) + 1
        self.labels_ = to_kind_of(source.array, labels)
        return self

    def _cut(self, k: int) -> None:
        """Become the model for k clusters, without building the tree again. For `select_k`."""
        self.n_clusters = k
        self.distance_threshold = None
        self.n_clusters_ = k
        if len(self.linkage_matrix_):
            self.labels_ = to_kind_of(self.labels_, cut_tree(self.linkage_matrix_, k))

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), cuts=True)

    def _findings(self) -> Findings:
        return replace(super()._findings(), tree=self.linkage_matrix_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = tags.input_tags.string = is_gower(self.metric)
        return tags
