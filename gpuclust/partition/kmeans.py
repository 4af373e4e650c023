"""The k-means estimators."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_cluster_count, as_count
from gpuclust.data.arrays import Source, as_at_the_fit, as_source, without_other_columns
from gpuclust.data.fitted import as_attribute
from gpuclust.data.frames import named_columns, record_columns
from gpuclust.distances.metric import as_column_weights, refuse_reordered_weights
from gpuclust.estimator import Abilities, for_output, unchanged_on_failure
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy
from gpuclust.partition import seeding
from gpuclust.partition.base import Partitioner
from gpuclust.partition.blockwise import BlockRows
from gpuclust.partition.loading import Demand, Loaded, load_numbers, numeric_source
from gpuclust.rows.choice import as_blocks, by_cluster, by_rows

_USUAL_ITERATIONS = 20  # for the guess whether a fit repays a GPU


class MeansPartitioner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Partitioner):
    """What `KMeans` and `MiniBatchKMeans` share."""

    n_clusters: int
    feature_weights: Any
    cluster_centers_: Array

    @by_rows(by_cluster)
    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, of shape (n, k)."""
        with self._load(X, None) as rows:
            return for_output(self, rows.returned(rows.ops.xp.sqrt(self._costs(rows)).T))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of `transform`."""
        check_is_fitted(self)
        self._n_features_out = len(self._fitted_prototypes().means)
        return super().get_feature_names_out(input_features)

    def _load_first(self, X: Any, sample_weight: Any) -> AbstractContextManager[Loaded]:
        source = self._learn_columns(X)
        as_cluster_count(self.n_clusters, source.shape[0])
        return load_numbers(source, self._scales, sample_weight, self._fit_demand())

    def _learn_columns(self, X: Any) -> Source:
        source = numeric_source(X)
        d = source.shape[1]
        self._columns = source.columns
        record_columns(self, source.columns, source.shape[1])
        w = self.feature_weights
        name = "feature_weights"
        refuse_reordered_weights(w, X, name)
        self._scales = np.ones(d) if w is None else as_column_weights(w, d, name)
        return source

    def _fit_demand(self) -> Demand:
        k = as_count(self.n_clusters, "n_clusters")
        return Demand(self.device, k * _USUAL_ITERATIONS, workspace=LloydSpace(k))

    def _load_for(
        self, X: Any, sample_weight: Any, demand: Demand
    ) -> AbstractContextManager[Loaded]:
        source = numeric_source(without_other_columns(X, self._columns))
        return load_numbers(self._matched(source), self._scales, sample_weight, demand)

    def _matched(self, source: Source) -> Source:
        return as_at_the_fit(source, self._columns, len(self._scales), type(self).__name__)

    def _fitted_prototypes(self) -> Prototypes:
        if not hasattr(self, "_scales"):  # the centres were set by hand, with no fit
            self._learn_columns(self.cluster_centers_)
        centres = named_columns(self.cluster_centers_, self._columns, "cluster_centers_")
        return _of_means(as_attribute(centres, "cluster_centers_", (None, len(self._scales))))

    def _given_start(self, gammas: np.ndarray) -> Prototypes:
        if callable(self.init):
            raise ValueError("init cannot be a function; call it, and pass the centres")
        source = as_source(self.init, "init")
        source.require_rows(1)
        means = to_numpy(self._matched(replace(source, array=to_numpy(source.array))).array)
        if not np.isfinite(means).all():
            raise ValueError("init contains NaN or infinity")
        return _of_means(means)

    def _keep_centres(self, prototypes: Prototypes, rows: Loaded | BlockRows) -> None:
        self.cluster_centers_ = rows.returned(prototypes.means)
        self._n_features_out = len(prototypes.means)

    def _abilities(self) -> Abilities:
        weights = {"w": self.feature_weights}
        return replace(super()._abilities(), metric_params=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeans(MeansPartitioner):
    """Lloyd's k-means, with scikit-learn's arguments and attributes.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random" or array of shape (n_clusters, d)
        k-means++ is the greedy kind.
    n_init : int or "auto"
        How many starts to try; "auto" is 1 for k-means++ and 10 for random rows.
    max_iter : int
    tol : float
        With the default of 0, a fit ends when no row changes cluster. Otherwise also when moving
        the centres lowers the cost by less than this share.
    feature_weights : array of shape (d,), optional
        The cost of a row is then sum(w (x - centre)^2).
    random_state : int, Generator or RandomState, optional
    device : {"auto", "cpu", "cuda", "cuda:N"}
        SciPy's sparse arrays run on the CPU.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_, labels_ : arrays of the input's kind
    inertia_ : float
        The weighted sum of squared distances to the centres.
    n_clusters_ : int
        Below `n_clusters`, with a warning, only if there are too few distinct rows.
    n_iter_, n_features_in_, feature_names_in_, device_

    Examples
    --------
    >>> model = KMeans(2, init=[[0, 0], [9, 9]]).fit([[0, 0], [0, 2], [9, 9], [9, 7]])
    >>> model.cluster_centers_
    array([[0., 1.],
           [9., 8.]])
    >>> model.inertia_
    4.0
    """

    _starts: ClassVar = {
        "k-means++": (seeding.greedy_plus_plus, 1),
        "random": (seeding.random_rows, 10),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 0.0,
        feature_weights: Any = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.feature_weights = feature_weights
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A row of weight 0 is labelled but has no influence."""
        demand = self._fit_demand()
        k = self.n_clusters
        blocks = as_blocks(
            X, sample_weight, demand.device, demand.passes, workspace=demand.workspace
        )
        with unchanged_on_failure(self):
            if blocks is None:
                with self._load_first(X, sample_weight) as rows:
                    self._keep_centres(self._fit_lloyd(rows, np.ones(k), self.tol), rows)
                return self
            as_cluster_count(k, len(blocks))
            self._learn_columns(blocks.first_row())
            spread = self._surveyed(blocks, demand)
            self._keep_centres(self._fit_lloyd(spread, np.ones(k), self.tol), spread)
            self._label_blocks(blocks)
        return self

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), streams=True)


def _of_means(means: np.ndarray) -> Prototypes:
    return Prototypes(means, np.empty((len(means), 0), np.int32), np.ones(len(means)))
