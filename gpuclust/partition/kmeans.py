"""The k-means estimators."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_cluster_count, as_count, as_flag, as_generator
from gpuclust.data.arrays import Source, as_at_the_fit, as_source
from gpuclust.data.fitted import as_attribute
from gpuclust.data.frames import named_columns, record_columns
from gpuclust.distances.metric import as_column_weights, refuse_reordered_weights
from gpuclust.estimator import Abilities, for_output, unchanged_on_failure
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy
from gpuclust.partition.base import Partitioner, as_word, cost_matrix
from gpuclust.partition.lloyd import Partition
from gpuclust.partition.seeding import SeedFunction, as_starts
from gpuclust.partition.swaps import MOST_AUTO_ROUNDS, most_added, with_swaps
from gpuclust.progress import progress_bar
from gpuclust.rows.assignment import Assigner
from gpuclust.rows.choice import as_blocks
from gpuclust.rows.contract import Block, Blocks, Loader, Workload
from gpuclust.rows.prediction import by_cluster, for_each_row
from gpuclust.rows.sphere import as_directions
from gpuclust.rows.upload import Loaded, load_numbers, matched_source, numeric_source

USUAL_ITERATIONS = 20  # for the guess whether a fit repays a GPU
_USUAL_STARTS = {"k-means++": 1, "random": 10}


class MeansPartitioner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Partitioner):
    """What the estimators whose prototypes are means share."""

    _job = "k-means"
    _is_encoded = False

    n_clusters: int
    feature_weights: Any
    cluster_centers_: Array

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, of shape (n, k)."""
        blocks, prototypes = self._new_rows(X)
        output = by_cluster(X, len(prototypes.means))
        distances = for_each_row(blocks, self._loader(), partial(_distances, prototypes), output)
        return for_output(self, distances)

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, **fit_params: Any
    ) -> Array:
        """Fit, and return the distances to the centres."""
        return self.fit(X, y, sample_weight, **fit_params).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of `transform`."""
        check_is_fitted(self)
        self._n_features_out = len(self._fitted_prototypes().means)
        return super().get_feature_names_out(input_features)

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

    def _loader(self) -> Loader:
        encode = partial(matched_source, self._columns, len(self._scales), type(self).__name__)
        return partial(_load, encode, self._scales)

    def _fitted_prototypes(self) -> Prototypes:
        if not hasattr(self, "_scales"):  # the centres were set by hand, with no fit
            self._learn_columns(self.cluster_centers_)
        centres = named_columns(self.cluster_centers_, self._columns, "cluster_centers_")
        means = as_attribute(centres, "cluster_centers_", (None, len(self._scales)))
        return self._as_prototypes(means, "cluster_centers_")

    def _as_prototypes(self, means: np.ndarray, name: str) -> Prototypes:
        return Prototypes.of_means(means)

    def _init(self, k: int) -> str | Prototypes | SeedFunction:
        if isinstance(self.init, str):
            return self.init
        if callable(self.init):
            return lambda rows, state: self._seeds(self.init(rows, k, random_state=state))
        return self._seeds(self.init)

    def _seeds(self, centres: Any) -> Prototypes:
        source = as_source(centres.toarray() if scipy.sparse.issparse(centres) else centres, "init")
        source.require_rows(1)
        source = replace(source, array=to_numpy(source.array))
        means = as_at_the_fit(source, self._columns, len(self._scales), type(self).__name__).array
        if not np.isfinite(means).all():
            raise ValueError("init contains NaN or infinity")
        return self._as_prototypes(means.astype(f"f{source.itemsize}", copy=False), "init")

    def _keep_centres(self, prototypes: Prototypes, blocks: Blocks) -> None:
        self.cluster_centers_ = blocks.returned(prototypes.means)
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
    init : "k-means++", "random", array of shape (n_clusters, d), or function
        k-means++ is the greedy kind. A function is called as `init(X, n_clusters, random_state)`,
        with rows on the host, and returns the centres.
    n_init : int or "auto"
        How many starts to try; "auto" is 1 for k-means++ and 10 for random rows or a function.
    max_iter : int
    tol : float
        With the default of 0, a fit ends when no row changes cluster. Otherwise also when moving
        the centres lowers the cost by less than this share.
    metric : {"euclidean", "cosine"}
        "cosine" is spherical k-means: the cost of a row is 1 - cos of its angle with its centre,
        and the centres have length 1. A row of zeros is refused.
    swaps : int or "auto"
        Rounds of moving centres from where they are spare to where they are lacking, after the
        best start. They never raise the cost. "auto" goes on until they stop paying.
    feature_weights : array of shape (d,), optional
        The cost of a row is then sum(w (x - centre)^2).
    random_state : int, Generator or RandomState, optional
    device : {"auto", "cpu", "cuda", "cuda:N"}
        SciPy's sparse arrays run on the CPU.
    verbose : bool
        Show a progress bar.
    algorithm, copy_x
        As in scikit-learn. They are checked, and have no effect.

    Attributes
    ----------
    cluster_centers_, labels_ : arrays of the input's kind
    inertia_ : float
        The weighted sum of squared distances to the centres, or of cosine distances.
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
    >>> KMeans(2, init=[[1, 0], [0, 1]], metric="cosine").fit_predict([[1, 0], [90, 9], [1, 2]])
    array([0, 0, 1], dtype=int32)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 0.0,
        metric: str = "euclidean",
        swaps: int | str = 0,
        feature_weights: Any = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        algorithm: str = "lloyd",
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.swaps = swaps
        self.feature_weights = feature_weights
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.algorithm = algorithm
        self.copy_x = copy_x

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A row of weight 0 is labelled but has no influence."""
        k = as_count(self.n_clusters, "n_clusters")
        rng = as_generator(self.random_state)
        check_route(self.algorithm, self.copy_x)
        rounds = None if self.swaps == "auto" else as_count(self.swaps, 'swaps, unless "auto",', 0)
        workload = self._workload(k, USUAL_ITERATIONS)
        if rounds != 0:
            workload = workload._replace(workspace=LloydSpace(k + most_added(k)))
        blocks = as_blocks(X, sample_weight, workload)
        with unchanged_on_failure(self):
            blocks.learn(self._learn_columns)
            as_cluster_count(k, len(blocks))
            init = self._init(k)
            starts = as_starts(init, self.n_init, _USUAL_STARTS, np.ones(k), rng, blocks.spread)
            improve = partial(self._after_swaps, rounds, rng)
            best = self._fit_lloyd(blocks, starts, k, self.tol, improve)
            self._keep_centres(best.prototypes, blocks)
            self.inertia_ *= self._cost_unit()
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of X under the fitted clusters, so that higher is better."""
        return super().score(X, y, sample_weight) * self._cost_unit()

    def _after_swaps(
        self, rounds: int | None, rng: np.random.Generator, rows: Assigner, best: Partition
    ) -> Partition:
        if rounds == 0:
            return best
        with progress_bar("Swapping centres", rounds or MOST_AUTO_ROUNDS, self.verbose) as advance:
            return with_swaps(rows, best, rounds, self.max_iter, self.tol, rng, advance)

    def _is_spherical(self) -> bool:
        return as_word(self.metric, "metric", "euclidean", "cosine") == "cosine"

    def _cost_unit(self) -> float:
        """Lloyd's loop sums squared distances, and on the sphere 1 - cos is half of one."""
        return 0.5 if self._is_spherical() else 1.0

    def _workload(self, k: int, iterations: int) -> Workload:
        return super()._workload(k, iterations)._replace(spherical=self._is_spherical())

    def _as_prototypes(self, means: np.ndarray, name: str) -> Prototypes:
        if self._is_spherical():
            means = as_directions(means, self._scales, name)
        return Prototypes.of_means(means)

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), streams=True)


def check_route(algorithm: Any, copy_x: Any) -> None:
    """scikit-learn's choices of a route to the same result."""
    as_word(algorithm, "algorithm", "lloyd", "elkan")
    as_flag(copy_x, "copy_x")


def _load(
    encode: Callable[[Any], Source], scales: np.ndarray, workload: Workload, block: Block
) -> AbstractContextManager[Loaded]:
    return load_numbers(block.encoded(encode), scales, block.weights, workload)


def _distances(prototypes: Prototypes, loaded: Loaded) -> Array:
    squares = cost_matrix(prototypes, loaded)
    return squares / 2 if loaded.table.spherical else loaded.ops.xp.sqrt(squares)
