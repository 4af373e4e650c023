"""The estimators for categorical and mixed tables."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_cluster_count, as_count, as_generator, check_jobs
from gpuclust.data.arrays import as_source
from gpuclust.data.fitted import as_attribute
from gpuclust.data.frames import record_columns
from gpuclust.data.memory import require_memory
from gpuclust.data.mixed import (
    UNSEEN,
    Encoded,
    Layout,
    as_frame,
    is_frame,
    learn_layout,
    positions_of,
)
from gpuclust.data.moments import ColumnMoments, column_moments, pooled
from gpuclust.data.rows import mixed_covering_rows
from gpuclust.distances.scaling import require_squarable
from gpuclust.estimator import Abilities, Findings, Membership, unchanged_on_failure
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import most_dense_counts
from gpuclust.ops.portable.partition import Prototypes, Statistics
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import kind_of, to_numpy
from gpuclust.partition.base import Partitioner, cost_matrix
from gpuclust.partition.dissimilarity import Dissimilarities, Function, load_for_functions
from gpuclust.partition.kmodes_arguments import as_dissimilarity, is_pair, read_pair
from gpuclust.partition.lloyd import cost_from_sums
from gpuclust.partition.seeding import as_starts
from gpuclust.rows.assignment import Assigner
from gpuclust.rows.choice import as_blocks
from gpuclust.rows.contract import Block, Blocks, Loader, Workload
from gpuclust.rows.memory import SingleBlock
from gpuclust.rows.prediction import by_cluster, for_each_row
from gpuclust.rows.upload import Loaded, load_mixed

_USUAL_ITERATIONS = 100  # over all starts, for the guess whether a fit repays a GPU
_USUAL_STARTS = {"k-means++": 10, "huang": 10, "cao": 1, "random": 10}
_BYTES_PER_COUNT = 40  # the running sums and their errors, and the search for the modes


class MixedPartitioner(Partitioner):
    """What `KModes` and `KPrototypes` share."""

    _input_tags = ("allow_nan", "string")
    _job = "k-prototypes"
    _is_encoded = True

    n_clusters: int
    n_jobs: int | None
    cat_dissim: Any

    @property
    def cost_(self) -> float:
        """kmodes' name for `inertia_`."""
        check_is_fitted(self)
        return self.inertia_

    @property
    def cluster_centroids_(self) -> np.ndarray:
        """The centres as kmodes has them: the numbers, and then the categories in their order."""
        check_is_fitted(self)
        means, modes, _ = self._fitted_prototypes()
        frame = self._layout.decode(means, modes).iloc[:, self._layout.numeric + self._named_order]
        return np.array(frame.infer_objects().to_numpy())

    def predict(self, X: Any, categorical: Any = None) -> Array:
        """The cluster of least cost for each row. `categorical` is checked against the fit."""
        check_is_fitted(self)
        for position in self._positions(categorical):
            if position not in self._layout.categorical:
                column = self._layout.columns[position]
                raise ValueError(
                    f"categorical names column {column!r}, which was fitted as numbers"
                )
        return super().predict(X)

    def _fit(
        self, X: Any, sample_weight: Any, categorical: Any, gamma: Any, scale: bool
    ) -> np.ndarray:
        """Returns each cluster's gamma."""
        k = as_count(self.n_clusters, "n_clusters")
        rng = as_generator(self.random_state)
        check_jobs(self.n_jobs)
        blocks = self._rows_to_fit(X, sample_weight, self._workload(k, _USUAL_ITERATIONS))
        with unchanged_on_failure(self):
            cover = partial(mixed_covering_rows, categorical)
            blocks.learn(partial(self._learn_columns, categorical), cover)
            as_cluster_count(k, len(blocks))
            self._require_room(len(blocks))
            moments = blocks.fold(partial(_block_moments, self._layout), pooled)
            gammas = self._learn_units(moments, gamma, scale)
            init = self.init
            if is_pair(init, k):
                init = Prototypes(*read_pair(init, self._layout, self._named_order, k), gammas)
            elif not isinstance(init, str):
                init = self._encoded(init, "init", gammas)
            starts = as_starts(init, self.n_init, _USUAL_STARTS, gammas, rng, blocks.spread)
            gauge = _total_cost if any(self._functions()) else partial(cost_from_sums, self._fill)
            best = self._fit_lloyd(blocks, starts, k, 0, gauge=gauge)
            self._keep_prototypes(best.prototypes, blocks)
            self.epoch_costs_ = list(best.epoch_costs)
        return self._prototypes.gammas

    def _functions(self) -> tuple[Function | None, Function | None]:
        """The user's costs of the numbers and of the categories."""
        return None, as_dissimilarity(self.cat_dissim, "cat_dissim")

    def _rows_to_fit(self, X: Any, sample_weight: Any, workload: Workload) -> Blocks:
        """A function is shown all rows at once, so they have to be in memory."""
        if not any(self._functions()):
            return as_blocks(X, sample_weight, workload)
        if self.device not in ("auto", "cpu"):
            raise ValueError(
                'a function as cat_dissim or num_dissim runs on the CPU only; use device="auto" '
                f'or "cpu", not {self.device!r}'
            )
        return SingleBlock(X, sample_weight, workload)

    def _require_room(self, n: int) -> None:
        """On the host, where the modes are found."""
        k = int(self.n_clusters)
        columns = self._layout.levels
        levels = sum(len(own) + 1 for own in columns)
        counts = min(k * levels, most_dense_counts(n, len(columns)))
        what = f"Counting {levels:,} levels in {k:,} clusters"
        way_out = "Use fewer clusters or levels, or SampledClustering."
        require_memory(_BYTES_PER_COUNT * counts, free_host_memory(), what, way_out)

    def _learn_columns(self, categorical: Any, X: Any) -> Encoded:
        self._layout, encoded = learn_layout(X, categorical)
        columns = self._layout.columns
        record_columns(self, columns, len(columns))
        named = self._positions(categorical) + self._layout.categorical
        self._named_order = list(dict.fromkeys(named))  # of the categorical columns
        return encoded

    def _positions(self, categorical: Any) -> list[int]:
        return positions_of(pd.DataFrame(columns=self._layout.columns), categorical, "categorical")

    def _learn_units(self, moments: ColumnMoments, gamma: Any, scale: bool) -> np.ndarray:
        """Returns each cluster's gamma."""
        if scale:
            names = [self._layout.columns[position] for position in self._layout.numeric]
            require_squarable(np.maximum(abs(moments.means), moments.spreads), names)
        with np.errstate(over="ignore"):  # such values are refused when they are loaded
            self._fill = moments.means
            variances = moments.spreads**2
        self._scales = np.ones(len(variances))
        if scale:  # a constant column says nothing, and has no unit to measure new rows in
            self._scales = np.divide(1, variances, out=0 * self._scales, where=variances > 0)
        return _gammas(gamma, self.n_clusters, variances * self._scales)

    def _keep_prototypes(self, prototypes: Prototypes, blocks: Blocks) -> None:
        self._prototypes = prototypes
        self.cluster_centers_ = centres = self._decoded(prototypes)
        if not self._layout.named and centres.dtype.kind in "biuf":
            self.cluster_centers_ = blocks.returned(np.array(centres))

    def _decoded(self, prototypes: Prototypes) -> Any:
        frame = self._layout.decode(prototypes.means, prototypes.modes)
        return frame if self._layout.named else frame.infer_objects().to_numpy()

    def _loader(self) -> Loader:
        encode = partial(self._layout.encode, owner=type(self).__name__)
        levels = np.array([len(levels) + 1 for levels in self._layout.levels], np.int32)
        loader = partial(_load, encode, self._scales, levels, self._fill)
        if not any(self._functions()):
            return loader
        order = np.searchsorted(self._layout.categorical, self._named_order)
        return partial(load_for_functions, Dissimilarities(*self._functions(), order), loader)

    def _fitted_prototypes(self) -> Prototypes:
        """As `cluster_centers_` and `gamma_` have them, which users may edit."""
        prototypes = self._prototypes
        if not _are_equal(self.cluster_centers_, self._decoded(prototypes)):
            prototypes = self._encoded(self.cluster_centers_, "cluster_centers_", np.empty(0))
            if (prototypes.modes == UNSEEN).any():
                raise ValueError("cluster_centers_ holds a level that the fit has not seen")
        k = len(prototypes.means)
        gammas = as_source(getattr(self, "gamma_", 1.0), "gamma_").array
        gammas = as_attribute(gammas if gammas.ndim else np.full(k, gammas), "gamma_", (k,), np.inf)
        if gammas.min() < 0:
            raise ValueError("gamma_ must not be negative")
        return prototypes._replace(gammas=gammas.astype(np.float64))

    def _encoded(self, rows: Any, name: str, gammas: np.ndarray) -> Prototypes:
        try:
            means, modes = self._layout.encode(rows, type(self).__name__)
        except ValueError as error:
            raise ValueError(
                f"{name} must be rows like those of X. Taken as such: {error}"
            ) from error
        return Prototypes(np.where(np.isnan(means), self._fill, means), modes, gammas)

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), membership="distance", streams=True)

    def _findings(self) -> Findings:
        return replace(super()._findings(), layout=self._layout)

    def _membership(self, X: Any) -> Membership:
        labels = self.predict(X)
        blocks, prototypes = self._new_rows(X)
        output = by_cluster(X, len(prototypes.gammas))
        costs = for_each_row(blocks, self._loader(), partial(cost_matrix, prototypes), output)
        return {"cluster": labels, "distance": to_numpy(costs)[np.arange(len(labels)), labels]}


class KPrototypes(MixedPartitioner):
    """k-means for the numeric columns and k-modes for the categorical ones (Huang, 1998).

    The cost of a row is the sum of its squared differences from its cluster's means, plus gamma
    for each category in which it differs from its cluster's mode. A missing number costs nothing,
    and a missing category is a level of its own.

    Parameters
    ----------
    n_clusters : int
    categorical : column names or positions, or a mask, optional
        Columns of text, category or boolean type are categorical without being named.
    gamma : "auto", a number, or one number for each cluster
        "auto" is half the mean variance of the numeric columns: 0.5 under `scale`.
        None means "auto".
    scale : bool
        Divide each squared difference by its column's variance, so that units do not matter.
    init : "k-means++", "huang", "cao", "random", or rows like those of X
        Also kmodes' list of two arrays: the numbers, and the position of each category among its
        column's sorted levels.
    n_init : int or "auto"
        How many starts to try; "auto" is 10. Cao's start and given rows are tried once.
    max_iter, random_state, device, verbose
        As for `KMeans`.
    cat_dissim, num_dissim : function, optional
        Other costs of the categories and of the numbers, as in kmodes. They are called for each
        row, which is slow. `num_dissim` gets the input's units, and takes the place of `scale`.
    n_jobs
        As in kmodes. It is checked, and has no effect.

    Attributes
    ----------
    cluster_centers_ : data frame or array
        The prototypes, in the input's columns and units.
    cluster_centroids_, cost_
        kmodes' forms of `cluster_centers_` and `inertia_`, for reading only.
    epoch_costs_ : list of float
        The cost at the best start, and after each of its iterations.
    gamma_ : float or array
    inertia_ : float
        The weighted sum of the rows' costs.
    labels_, n_clusters_, n_iter_, n_features_in_, feature_names_in_, device_
        As for `KMeans`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"plan": ["a", "a", "b", None, "b"], "age": [20, 22, 60, 64, None]})
    >>> KPrototypes(2, init="cao").fit(table).cluster_centers_
      plan   age
    0    a  21.0
    1    b  62.0
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        categorical: Any = None,
        gamma: Any = "auto",
        scale: bool = True,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        n_jobs: int | None = None,
        cat_dissim: Any = None,
        num_dissim: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical = categorical
        self.gamma = gamma
        self.scale = scale
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.cat_dissim = cat_dissim
        self.num_dissim = num_dissim

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, categorical: Any = None
    ) -> Self:
        """Cluster the rows of a data frame or array. `categorical` overrides the estimator's."""
        categorical = self.categorical if categorical is None else categorical
        scale = self.scale and not self._functions()[0]
        gammas = self._fit(X, sample_weight, categorical, self.gamma, scale)
        self.gamma_ = gammas.copy() if np.asarray(self.gamma).ndim else float(gammas[0])
        return self

    def _functions(self) -> tuple[Function | None, Function | None]:
        return as_dissimilarity(self.num_dissim, "num_dissim"), super()._functions()[1]

    def _abilities(self) -> Abilities:
        params = {"scale": self.scale}
        return replace(super()._abilities(), metric="k-prototypes", metric_params=params)

    def _findings(self) -> Findings:
        return replace(super()._findings(), gamma=self.gamma_)

    def _membership(self, X: Any) -> Membership:
        """The cost is a sum of squares, where that of k-modes is a count."""
        found = super()._membership(X)
        return found | {"distance": np.sqrt(found["distance"])}


class KModes(MixedPartitioner):
    """Cluster rows of categories around their modes (Huang, 1998).

    Every column is categorical, whatever its type, and a missing value is a level of its own.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, random_state, device, verbose, n_jobs, cat_dissim
        As for `KPrototypes`.

    Attributes
    ----------
    cluster_centers_ : data frame or array
        The modes. Of equally frequent levels, a mode is the first in sorted order.
    inertia_ : float
        The weighted number of cells that differ from their modes.
    cluster_centroids_, cost_, epoch_costs_
        As for `KPrototypes`.
    labels_, n_clusters_, n_iter_, n_features_in_, feature_names_in_, device_
        As for `KMeans`.

    Examples
    --------
    >>> rows = [["red", "S"], ["red", "S"], ["red", "M"], ["blue", "L"], ["blue", "L"]]
    >>> KModes(2, init="cao").fit(rows).cluster_centers_
    array([['red', 'S'],
           ['blue', 'L']], dtype=object)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        n_jobs: int | None = None,
        cat_dissim: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.cat_dissim = cat_dissim

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, categorical: Any = None
    ) -> Self:
        """Cluster the rows of a data frame or array. All columns are `categorical` anyway."""
        self._fit(X, sample_weight, "all", 1, False)
        return self

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), metric="hamming", categorical="all")


def _are_equal(given: Any, own: Any) -> bool:
    """Blanks equal each other."""
    if is_frame(own):
        return bool(own.equals(given))
    return not is_frame(given) and bool(as_frame(own).equals(as_frame(given)))


def _load(
    encode: Callable[[Any], Encoded],
    scales: np.ndarray,
    levels: np.ndarray,
    fill: np.ndarray,
    workload: Workload,
    block: Block,
) -> AbstractContextManager[Loaded]:
    encoded = block.encoded(encode)
    return load_mixed(encoded, kind_of(block.rows), scales, levels, fill, block.weights, workload)


def _total_cost(rows: Assigner, prototypes: Prototypes, statistics: Statistics) -> float:
    return rows.total_cost()


def _block_moments(layout: Layout, block: Block) -> ColumnMoments:
    return column_moments(block.encoded(layout.encode).numbers, block.weights)


def _gammas(gamma: Any, k: int, variances: np.ndarray) -> np.ndarray:
    if gamma is None or (isinstance(gamma, str) and gamma == "auto"):
        return np.full(k, variances[variances > 0].mean() / 2 if variances.any() else 1.0)
    gammas = np.asarray(gamma)
    usable = gammas.dtype.kind in "iuf" and gammas.shape in ((), (k,))
    if not (usable and np.isfinite(gammas).all() and (gammas >= 0).all()):
        raise ValueError(
            f'gamma must be "auto", a number that is not negative, or {k} of them, not {gamma!r}'
        )
    return np.full(k, gammas, np.float64)
