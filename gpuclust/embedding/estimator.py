"""The estimator for embeddings."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_cluster_count, as_count, as_flag, as_generator
from gpuclust.data.arrays import Source, as_at_the_fit, as_source, without_other_columns
from gpuclust.data.frames import record_columns
from gpuclust.data.warning import warn_caller
from gpuclust.distances.lazy import LAZY_METRICS, float_bytes, lazily_searched, lazy_rows
from gpuclust.embedding.method import STEPS_PER_ROW, LayerOptions, find_layers, usual_neighbours
from gpuclust.embedding.microclusters import memberships, most_prototypes, nearest_prototypes
from gpuclust.estimator import (
    Abilities,
    Clusterer,
    Findings,
    Membership,
    device_after_fit,
    shallow_copy,
)
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array, Neighbours
from gpuclust.ops.transfer import to_kind_of
from gpuclust.progress import progress_bar
from gpuclust.rows.prediction import as_indices, by_rows

_BYTES_PER_NEIGHBOUR = 40  # in the lists, and then in both directions of the graph
_BYTES_PER_PAIR = 24  # of prototypes
_APPROXIMATE = "to save time, the graph holds only 95% or more of the true nearest neighbours"
_PER_ROW = ("labels_", "layers_", "probabilities_", "outlier_scores_")


class EmbeddingClustering(Clusterer):
    """Cluster embeddings of texts, images or anything else, without being told how many clusters.

    It finds nested layers of clusters in the graph of neighbours, and picks one. Every row gets a
    cluster, and so do new rows.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes the layer that best joins a high silhouette with few cut links.
    metric : {"cosine", "euclidean"}
    n_neighbors : int or "auto"
        Of each row in the graph. "auto" takes 15, or the root of the number of rows if less.
    exact : bool
        Insist on the exact graph. Otherwise a CPU approximates it above 32,768 distinct rows, as
        `neighbors_graph(exact=False)` does.
    max_memory : number of bytes, optional
        A fit that needs more than this, or than is free, raises `MemoryError` before it starts.
    random_state : int, Generator or RandomState, optional
        The default is a fixed seed, so that a fit repeats.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
        Clusters are numbered from 0, the largest first. There is no noise.
    n_clusters_ : int
    layers_ : array of shape (layers, n), of the input's kind
        Labels from coarse to fine. Each cluster lies within one of the layer before.
    layer_ : int
        The one that is `labels_`.
    layer_scores_ : NumPy array of shape (layers,)
        The mean silhouette of each layer, by squared distances, of up to 1,024 rows.
    probabilities_ : array of shape (n,), of the input's kind
        How firmly each row is in its cluster: from 0.5, on the border with another, to 1.
    outlier_scores_ : array of shape (n,), of the input's kind
        From 0 to 1, by the distance to the row's neighbours. The median row has 0.5.
    exact_graph_ : bool
        False if the graph was approximated.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the fit ran, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> topics = rng.normal(size=(4, 32))
    >>> X = np.repeat(topics, [80, 60, 40, 20], axis=0) + rng.normal(0, 0.5, (200, 32))
    >>> model = EmbeddingClustering().fit(X)
    >>> np.bincount(model.labels_), model.predict(topics)
    (array([80, 60, 40, 20]), array([0, 1, 2, 3]))
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        metric: str = "cosine",
        n_neighbors: int | str = "auto",
        exact: bool = False,
        max_memory: float | None = None,
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.exact = exact
        self.max_memory = max_memory
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        source = as_source(X, "X")
        source.require_rows(1)
        n, d = source.shape
        options = self._options(n)
        rng = as_generator(self.random_state)
        title = f"Clustering {n:,} embeddings"
        needed = n * options.n_neighbors * _BYTES_PER_NEIGHBOUR
        needed += most_prototypes(n, options.k or 1) ** 2 * _BYTES_PER_PAIR
        search = source, self.metric, options.n_neighbors, title, needed, self.max_memory
        with lazily_searched(*search, self.device) as rows:
            firsts, places, copies = np.unique(
                rows.originals(), return_inverse=True, return_counts=True
            )
            rows = rows.take(firsts)
            if self.n_neighbors == "auto":
                options = options._replace(n_neighbors=usual_neighbours(len(rows)))
            if not (options.exact or rows.approximates(options.n_neighbors)):
                options = options._replace(exact=True)
            title += "" if options.exact else ", by approximate neighbours"
            with progress_bar(title, STEPS_PER_ROW * len(rows), self.verbose) as advance:
                layers = find_layers(rows, copies, options, rng, advance)

        record_columns(self, source.columns, d)
        self._columns = source.columns
        self._metric = self.metric
        self._scale = rows.scale
        self._prototypes = layers.prototypes
        self._clusters = layers.clusters
        labels = layers.clusters[:, layers.nearest[places]].astype(np.int64, order="C")
        self.layers_ = to_kind_of(source.array, labels)
        self.layer_ = layers.chosen
        self.layer_scores_ = layers.silhouettes
        self.labels_ = to_kind_of(source.array, labels[layers.chosen].copy())
        self.n_clusters_ = int(layers.clusters[layers.chosen].max()) + 1
        self.probabilities_ = to_kind_of(source.array, layers.probabilities[places])
        self.outlier_scores_ = to_kind_of(source.array, layers.outlier_scores[places])
        self.exact_graph_ = options.exact
        self.device_ = rows.ops.name
        if self.n_clusters_ < (options.k or 0):
            warn_caller(
                f"X has too few distinct rows for {options.k} clusters, so there are "
                f"{self.n_clusters_}",
                ConvergenceWarning,
            )
        return self

    def _options(self, n: int) -> LayerOptions:
        if not (isinstance(self.metric, str) and self.metric in LAZY_METRICS):
            raise ValueError(f'metric must be "cosine" or "euclidean", not {self.metric!r}')
        for name, value in ("n_clusters", self.n_clusters), ("n_neighbors", self.n_neighbors):
            if isinstance(value, str) and value != "auto":
                raise ValueError(f'{name} must be a number or "auto", not {value!r}')
        k = None if isinstance(self.n_clusters, str) else as_cluster_count(self.n_clusters, n)
        count = usual_neighbours(n) if isinstance(self.n_neighbors, str) else self.n_neighbors
        count = min(as_count(count, "n_neighbors"), n)
        return LayerOptions(k, count, self.metric == "cosine", as_flag(self.exact, "exact"))

    def predict(self, X: Any, *, layer: int | None = None) -> Array:
        """The cluster of each row: in the layer of `labels_`, or else in `layers_[layer]`.

        The fitted rows get the labels that they have.
        """
        check_is_fitted(self)
        model = shallow_copy(self, *_PER_ROW)
        model.layer_ = self.layer_ if layer is None else layer
        return model._predict(X)

    @by_rows(as_indices)
    def _predict(self, X: Any) -> Array:
        clusters = self._clusters_of_layer()
        source = self._read(X)
        labels = clusters[self._nearest(source).indices[:, 0]]
        return to_kind_of(source.array, labels.astype(np.int64))

    def _clusters_of_layer(self) -> np.ndarray:
        count = len(self._clusters)
        if not (isinstance(self.layer_, Integral) and -count <= self.layer_ < count):
            raise ValueError(f"layer must be from 0 to {count - 1}, not {self.layer_!r}")
        return self._clusters[int(self.layer_)]

    def _read(self, X: Any) -> Source:
        source = as_source(without_other_columns(X, self._columns), "X")
        source.require_rows(1)
        return as_at_the_fit(source, self._columns, self._prototypes.shape[1], type(self).__name__)

    def _nearest(self, source: Source) -> Neighbours:
        itemsize = max(self._prototypes.itemsize, float_bytes(source))
        work = source.shape[0] * self._prototypes.size
        job = source.job("neighbours of new rows", work)._replace(itemsize=itemsize)
        with back_end(source.array, device_after_fit(self.device), job) as ops:
            rows = lazy_rows(source, self._metric, ops, itemsize, self._scale)
            return nearest_prototypes(rows, self._prototypes)

    def _membership(self, X: Any) -> Membership:
        clusters = self._clusters_of_layer()
        near = self._nearest(self._read(X))
        labels = clusters[near.indices[:, 0]].astype(np.int64)
        return {"cluster": labels, "probability": memberships(near, clusters)}

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), membership="probability")

    def _findings(self) -> Findings:
        return replace(
            super()._findings(),
            probabilities=getattr(self, "probabilities_", None),
            shortcuts=() if self.exact_graph_ else (_APPROXIMATE,),
        )
