"""The estimators for tables whose columns all follow one law."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from gpuclust.data.mixed import Encoded, learn_layout
from gpuclust.mixture import starts
from gpuclust.mixture.arguments import as_given_means
from gpuclust.mixture.attributes import as_floats, with_moments
from gpuclust.mixture.base import Returner
from gpuclust.mixture.columns import TableMixture
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.laws import Exponential, Law, Poisson
from gpuclust.mixture.observations import Observations


class LawMixture(TableMixture):
    """A mixture of a law with one parameter. A subclass need only name the `law`."""

    law: ClassVar[Law]

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float = 1e-8,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: Any = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        hard: bool = False,
        accelerate: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.hard = hard
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def _learn_layout(self, X: Any) -> Encoded:
        self._layout, encoded = learn_layout(X)
        if self._layout.categorical:
            name = self._layout.columns[self._layout.categorical[0]]
            raise ValueError(f"column {name!r} does not hold numbers; use LatentClassMixture")
        return encoded

    def _laws(self) -> list[Law]:
        return [self.law] * len(self._layout.numeric)

    def _given(self, data: Observations, family: Family) -> Components | None:
        if self.means_init is None:
            return None
        k = int(self.n_components)
        (low, high) = self.law.limits
        means = as_given_means(self)
        if means.min() < low or means.max() > high:
            raise ValueError(f"means_init must be between {low} and {high}")
        together = data.ops.upload(np.zeros(len(data.rows), np.int32))
        (pooled,) = starts.from_labels(data, family, [together], 1)
        means = np.where(np.isin(means, (low, high)), 0.95 * means + 0.05 * pooled.means, means)
        return Components(np.full(k, 1 / k), means, 0 * means, np.empty((k, 0)), np.zeros(k, bool))

    def _publish(self, components: Components, returned: Returner) -> None:
        self.means_ = returned(components.means.copy())

    def _with_attributes(self, components: Components) -> Components:
        means = as_floats(self.means_, "means_", components.means.shape)
        return with_moments(components, self._family, means, components.spreads.copy())

    def _draw(
        self, components: Components, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        numbers = self._draw_numbers(components, labels, rng)
        return numbers.astype(np.int64) if self.law.discrete else numbers

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.law.limits[0] >= 0
        return tags


class PoissonMixture(LawMixture):
    """A mixture for counts. Within a component each column is an independent Poisson count.

    NaN is a missing count, and is left out of its row's likelihood.

    Parameters
    ----------
    n_components : int
    means_init : array of shape (k, d), optional
        A rate of 0, which EM could never leave, starts a little higher.
    tol, max_iter, n_init, init_params, weights_init, hard, accelerate, warm_start, random_state
        As for `GaussianMixture`, and so are `device` and `verbose`.

    Attributes
    ----------
    weights_ : array of shape (k,)
    means_ : array of shape (k, d)
        The rates.
    converged_, degenerate_, lower_bound_, lower_bounds_, n_iter_, n_parameters_, device_
        As for `GaussianMixture`.

    Examples
    --------
    >>> model = PoissonMixture(2, means_init=[[1], [10]]).fit([[0], [1], [2], [28], [32]])
    >>> model.means_.round(1).tolist()
    [[1.0], [30.0]]
    """

    law = Poisson()


class ExponentialMixture(LawMixture):
    """A mixture for waiting times. Within a component each column is an independent exponential.

    NaN is a missing time, and is left out of its row's likelihood.

    Parameters
    ----------
    n_components : int
    means_init : array of shape (k, d), optional
    tol, max_iter, n_init, init_params, weights_init, hard, accelerate, warm_start, random_state
        As for `GaussianMixture`, and so are `device` and `verbose`.

    Attributes
    ----------
    weights_ : array of shape (k,)
    means_ : array of shape (k, d)
        The mean times, which are 1 over the rates.
    converged_, degenerate_, lower_bound_, lower_bounds_, n_iter_, n_parameters_, device_
        As for `GaussianMixture`.

    Examples
    --------
    >>> times = [[0.5], [1.0], [1.5], [900.0], [1100.0]]
    >>> ExponentialMixture(2, means_init=[[1], [500]]).fit(times).predict(times).tolist()
    [0, 0, 0, 1, 1]
    """

    law = Exponential()
