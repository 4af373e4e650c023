"""The estimator for agglomerative hierarchies."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gpuclust.data.frames import record_columns
from gpuclust.distances.catalogue import definition_of
from gpuclust.distances.metric import is_gower
from gpuclust.distances.objects import Objects
from gpuclust.estimator import Abilities, Clusterer, Findings
from gpuclust.hierarchy.connectivity import connected_hierarchy, read_connectivity
from gpuclust.hierarchy.linkage import build_hierarchy, read_leaves
from gpuclust.hierarchy.tree import check_cut, cut_tree, labels_after
from gpuclust.ops.transfer import to_kind_of


class AgglomerativeClustering(Clusterer):
    """Build an exact hierarchy and cut it, as scikit-learn's class of the same name does.

    Parameters
    ----------
    n_clusters : int or None
        How many clusters to cut. Must be None if `distance_threshold` is given.
    linkage : {"ward", "single", "complete", "average", "weighted", "centroid", "median"}
    metric : str or callable
        One of `pairwise_distances`' metrics, or "precomputed" for a square distance matrix. If that
        is sparse, its absent pairs are unknown, and the linkage must be single or complete.
    metric_params : dict, optional
        The metric's arguments, such as `p` and `w`, as `pairwise_distances` takes them.
    distance_threshold : float, optional
        Clusters this far apart, or further, are not merged.
    connectivity : matrix of shape (n, n), or a function of X that returns one, optional
        Two clusters merge only if a cell that is not zero, or a 0 that `neighbors_graph` stores,
        joins a row of each. Memory is then linear in those cells. If the graph is in several
        components, a warning says so, and the closest rows of each two become neighbours.
    memory, compute_full_tree, compute_distances
        scikit-learn's, which are checked and have no effect. Nothing is cached, and the whole tree
        and its heights are always computed.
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
        connectivity: Any = None,
        memory: Any = None,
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
        self.connectivity = connectivity
        self.memory = memory
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances
        self.max_memory = max_memory
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._check_unused_arguments()
        leaves = read_leaves(X, "X", self.metric, self.metric_params)
        leaves.data.require_rows(1)
        check_cut(leaves.n, self.n_clusters, self.distance_threshold, "distance_threshold")
        settings = self.linkage, self.max_memory, self.device, self.verbose
        if self.connectivity is None:
            tree, device, components = build_hierarchy(leaves, *settings)
        else:
            graph = read_connectivity(self.connectivity, X, leaves)
            tree, device, components = connected_hierarchy(leaves, graph, *settings)

        labels = self._labels(tree)
        if not isinstance(leaves.data, Objects):
            record_columns(self, leaves.data.columns, leaves.data.shape[1])
        self.device_ = device
        self.linkage_matrix_ = tree
        self.children_ = tree[:, :2].astype(np.intp)
        self.distances_ = tree[:, 2].copy()
        self.n_leaves_ = len(labels)
        self.n_connected_components_ = components
        self.n_clusters_ = int(labels.max()) + 1
        self.labels_ = to_kind_of(leaves.kind, labels)
        return self

    def _check_unused_arguments(self) -> None:
        if not (isinstance(self.memory, str | os.PathLike | None) or hasattr(self.memory, "cache")):
            raise ValueError(
                f"memory must be None, a folder or a joblib.Memory, not {self.memory!r}; "
                "max_memory is the limit in bytes"
            )
        if self.compute_full_tree not in ("auto", True, False):
            raise ValueError(
                f'compute_full_tree must be "auto", True or False, not {self.compute_full_tree!r}'
            )
        if self.compute_distances not in (True, False):
            raise ValueError(
                f"compute_distances must be True or False, not {self.compute_distances!r}"
            )

    def _labels(self, tree: np.ndarray) -> np.ndarray:
        if not len(tree):
            return np.zeros(1, np.intp)
        if self.connectivity is None or self.distance_threshold is None:
            return cut_tree(tree, self.n_clusters, self.distance_threshold)
        # Heights can fall along a graph, and scikit-learn then makes as many merges as are lower.
        count = int(np.sum(tree[:, 2] < self.distance_threshold))
        return labels_after(tree[:, :2].astype(np.intp), count)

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
        definition = definition_of(self.metric)
        tags.input_tags.sparse = bool(definition and definition.sparse)
        if tags.input_tags.pairwise:
            tags.input_tags.sparse = self.linkage in ("single", "complete")
        return tags
