"""The estimator for mixtures of Gaussians."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import NotFittedError

from gpuclust.data.arguments import as_count
from gpuclust.data.arrays import Source, as_at_the_fit, as_source, without_other_columns
from gpuclust.data.frames import record_columns
from gpuclust.distances.scaling import require_squarable
from gpuclust.mixture import starts
from gpuclust.mixture.arguments import as_amount, as_given_means, as_parameter
from gpuclust.mixture.attributes import as_floats, with_weights
from gpuclust.mixture.base import Mixture, Returner
from gpuclust.mixture.covariances import SHAPES, Gaussians, Shape
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.moments import variances_of
from gpuclust.mixture.observations import Observations, require_table
from gpuclust.mixture.precisions import FORMS, as_covariances, differ, inverted, squared
from gpuclust.mixture.spread import FLOOR, Spreads, column_ranges, sample_step, spreads_of
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.plan import Extent
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.mixture import MixtureRows
from gpuclust.ops.portable.partition import Assignment, Prototypes
from gpuclust.ops.records import Array
from gpuclust.rows.assignment import nearest_labels
from gpuclust.rows.contract import Block, Blocks, Loader, Workload
from gpuclust.rows.upload import load_numbers, widened


class GaussianMixture(Mixture):
    """A mixture of Gaussians, with scikit-learn's arguments and attributes.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical", "tied_spherical"}
        The last is one variance for all columns and components.
    tol : float
        A fit ends when the mean log-likelihood is estimated to be this close to its limit.
        With 0 it runs for `max_iter` passes.
    reg_covar : "auto" or float
        "auto" keeps variances above a millionth of each column's squared spread, whatever its
        unit. A number is added to every variance, as in scikit-learn; one above a thousandth of
        the squared spreads is taken as a prior, under which no component counts as collapsed.
    max_iter : int
        The most passes over the rows for each start.
    n_init : int
        How many starts to try. They share their passes.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"} or a label for each row
        The partition to start from.
    weights_init, means_init, precisions_init : arrays, optional
        With `means_init`, what is not given comes from the rows nearest to each mean.
    hard : bool
        Classification EM: each row belongs wholly to its likeliest component.
    equal_weights : bool
        Hold the weights at 1 / k. With `hard` and "tied_spherical", this is k-means.
    accelerate : bool
        Extrapolate where EM crawls, and keep the result only if it raises the likelihood.
    warm_start : bool
        Go on from the last fit.
    random_state : int, Generator or RandomState, optional
    device : {"auto", "cpu", "cuda", "cuda:N"}
    verbose : bool
        Show a progress bar.
    verbose_interval : int
        It is checked, and has no effect.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : float64 arrays
        Of the input's kind, in scikit-learn's shapes.
    converged_ : bool
    degenerate_ : bool
        Whether a component has collapsed or emptied, which makes `bic` and `aic` meaningless.
    lower_bounds_ : list of float
        The mean log-likelihood before each accepted step. `lower_bound_` is the last.
    n_iter_, n_parameters_, n_features_in_, feature_names_in_, device_

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0], [13.0]]
    >>> model = GaussianMixture(2, means_init=[[0], [9]]).fit(X)
    >>> model.means_.round(2).tolist()
    [[1.0], [11.5]]
    >>> model.predict([[3], [9]]).tolist()
    [0, 1]
    """

    _family: Gaussians
    _columns: list[Any] | None

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-8,
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: Any = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        hard: bool = False,
        equal_weights: bool = False,
        accelerate: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.hard = hard
        self.equal_weights = equal_weights
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _fit(self, X: Any, sample_weight: Any) -> Blocks:
        as_count(self.verbose_interval, "verbose_interval")
        return super()._fit(X, sample_weight)

    def _shape(self) -> Shape:
        if not isinstance(self.covariance_type, str) or self.covariance_type not in SHAPES:
            names = ", ".join(f'"{name}"' for name in SHAPES)
            raise ValueError(
                f"covariance_type must be one of {names}, not {self.covariance_type!r}"
            )
        return SHAPES[self.covariance_type]

    def _is_correlated(self) -> bool:
        return self._shape().axes == 2

    def _learn_columns(self, X: Any) -> Source:
        require_table(X)
        source = as_source(X, "X")
        source.require_rows(1)
        self._columns = source.columns
        record_columns(self, source.columns, source.shape[1])
        return source

    def _loader(self, family: Any) -> Loader:
        d = self.n_features_in_ if family is None else len(family.floors)
        encode = partial(_matched, self._columns, d, type(self).__name__)
        if family is None:
            return partial(_load, encode, self._is_correlated(), None)
        return partial(_load, encode, family.correlated, family.floors)

    def _family_for(self, data: Observations) -> Gaussians:
        automatic = isinstance(self.reg_covar, str) and self.reg_covar == "auto"
        ridge = 0.0 if automatic else as_amount(self.reg_covar, 'reg_covar, unless "auto",')
        resolution = max(1e-12, 32 * data.ops.sweep(data.rows).epsilon)
        spreads = _spreads(data.rows.numbers, data.ops).local
        require_squarable(spreads, self._columns or range(len(spreads)))
        floors = FLOOR * spreads**2
        return Gaussians(self.covariance_type, floors, ridge, resolution, bool(self.equal_weights))

    def _assignment(self, data: Observations) -> Assignment:
        """Only a spherical model depends on the columns' units, so only its start may."""
        ops = data.ops
        numbers = data.rows.numbers
        spreads = _spreads(numbers, ops).overall
        scales = (spreads.min() / spreads) ** (2 if self._shape().axes else 0)
        peak = np.abs(ops.download(ops.xp.min(numbers), ops.xp.max(numbers))).max()
        return starts.as_assignment(data, numbers, scales, float(peak))

    def _labeller(self, data: Observations) -> starts.Labeller:
        return partial(starts.by_kmeans, self._assignment(data), self.n_init == 1)

    def _given(self, data: Observations, family: Family) -> Components | None:
        if self.means_init is None:
            return None
        k = int(self.n_components)
        means = as_given_means(self)
        if self.precisions_init is not None and self.weights_init is not None:
            return Components(np.ones(k), means, np.empty(0), np.empty((k, 0)), np.zeros(k, bool))
        labels = nearest_labels(Prototypes.of_means(means), self._assignment(data))
        return starts.from_labels(data, family, [labels], k)[0]

    def _adjusted(self, start: Components) -> Components:
        if self.equal_weights and self.weights_init is not None:
            raise ValueError("weights_init cannot be given together with equal_weights")
        if self.means_init is not None:
            start = start._replace(means=as_given_means(self))
        if self.precisions_init is not None:
            shape = self._shape()
            size = start.means.shape
            given = as_parameter(self.precisions_init, "precisions_init", shape.of(*size))
            spreads = inverted(shape.expanded(given, *size), "precisions_init")
            start = start._replace(spreads=spreads)
        return super()._adjusted(start)

    def _publish(self, components: Components, returned: Returner) -> None:
        shape = self._family.shape
        factors, precisions = self._inverses(components.spreads)
        self.means_ = returned(components.means.copy())
        self.covariances_ = returned(shape.compact(components.spreads))
        self.precisions_ = returned(shape.compact(precisions))
        self.precisions_cholesky_ = returned(shape.compact(factors))

    def _adopt_attributes(self) -> None:
        """For parameters that were set by hand with no fit, as scikit-learn allows."""
        name = next((form for form in FORMS if hasattr(self, form)), None)
        if name is None or not hasattr(self, "weights_"):
            raise NotFittedError("a model with no fit needs weights_, means_ and covariances_")
        means = as_floats(self.means_, "means_", (None, None))
        shape = self._shape()
        k, d = means.shape
        spreads = as_covariances(self._form(name, shape, k, d), name)
        floors = FLOOR * variances_of(spreads).min(axis=0)
        self._family = Gaussians(self.covariance_type, floors, 0.0, 1e-12, bool(self.equal_weights))
        self._columns = None
        self.n_features_in_ = d
        self.n_parameters_ = self._family.count_parameters(k)
        self.lower_bound_ = -np.inf
        components = Components(np.ones(k), means, spreads, np.empty((k, 0)), np.zeros(k, bool))
        components = with_weights(components, as_floats(self.weights_, "weights_", (k,)))
        self._publish(components, np.asarray)
        self._components = components

    def __sklearn_is_fitted__(self) -> bool:
        if hasattr(self, "means_") and not super().__sklearn_is_fitted__():
            self._adopt_attributes()
        return super().__sklearn_is_fitted__()

    def _inverses(self, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Cholesky factors of the precisions, and the precisions."""
        whitening = self._family.whitening(spreads)
        factors = whitening.mT if self._family.correlated else whitening
        return factors, squared(factors)

    def _with_attributes(self, components: Components) -> Components:
        shape = len(components.weights), len(self._family.floors)
        means = as_floats(self.means_, "means_", shape, self._components.means)
        return components._replace(means=means, spreads=self._edited_spreads(*shape))

    def _edited_spreads(self, k: int, d: int) -> np.ndarray:
        """From the first of their three forms that differs from the fit's."""
        shape = self._family.shape
        fitted = self._components.spreads
        covariances = self._form("covariances_", shape, k, d, shape.compact(fitted))
        if not np.array_equal(covariances, fitted):
            return as_covariances(covariances, "covariances_")
        for name, own in zip(FORMS[1:], self._inverses(fitted), strict=True):
            if differ(given := self._form(name, shape, k, d), own):
                return as_covariances(given, name)
        return fitted

    def _form(self, name: str, shape: Shape, k: int, d: int, fitted: Any = None) -> np.ndarray:
        return shape.expanded(as_floats(getattr(self, name), name, shape.of(k, d), fitted), k, d)

    def _draw(
        self, components: Components, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        means = components.means
        spreads = components.spreads
        noise = rng.standard_normal((len(labels), means.shape[1]))
        if not self._family.correlated:
            return means[labels] + noise * np.sqrt(spreads)[labels]
        with one_blas_thread():
            for c in np.unique(labels):
                noise[labels == c] @= np.linalg.cholesky(spreads[c]).T
        return means[labels] + noise


def _matched(columns: list[Any] | None, d: int, owner: str, X: Any) -> Source:
    require_table(X)
    source = as_source(without_other_columns(X, columns), "X")
    source.require_rows(1)
    return as_at_the_fit(source, columns, d, owner)


@contextmanager
def _load(
    encode: Callable[[Any], Source],
    correlated: bool,
    floors: np.ndarray | None,
    workload: Workload,
    block: Block,
) -> Iterator[Observations]:
    """Without `floors`, those that the rows themselves would get decide their precision."""
    source = block.encoded(encode)
    (n, d) = source.shape
    if correlated:
        passes = workload.passes * (1 + d // 2)
        workload = workload._replace(passes=passes, job="full Gaussian mixture")
    else:
        workload = workload._replace(job="diagonal Gaussian mixture")
    with load_numbers(source, np.ones(d), None, workload) as (table, ops, kind):
        numbers = table.numbers
        if numbers.dtype == ops.xp.float32:
            floors = FLOOR * _spreads(numbers, ops).local ** 2 if floors is None else floors
            if floors.min() < 1e-28 or floors.max() > 1e18:  # squares would leave its range
                numbers = widened(numbers, workload, ops)
        working = workload.workspace(Extent(n, d, ops.float_type(numbers).itemsize))
        no_counts = scipy.sparse.csr_array((n, 0))
        data = Observations(MixtureRows(numbers, no_counts, None), ops, kind, working=working)
        yield data.weighted(block.weights)


def _spreads(numbers: Array, ops: Ops) -> Spreads:
    (sample,) = ops.download(numbers[:: sample_step(numbers.shape[0]), :])
    ranges = np.ptp(sample.astype(np.float64), axis=0)
    if not ranges.all():  # the rows in between may differ
        ranges = column_ranges(numbers, ops)
    return spreads_of(sample, ranges)
