"""What all mixture estimators share: the fit, and all that follows it."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self

import array_api_compat as compat
import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_count, as_generator, as_row_weights
from gpuclust.data.estimator import device_after_fit
from gpuclust.data.memory import require_memory
from gpuclust.mixture import starts
from gpuclust.mixture.arguments import as_amount, as_labels, as_mixing_weights
from gpuclust.mixture.em import BATCH, Ascent, Fold, Schedule, em
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.loading import Data
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.mixture import new_sweep
from gpuclust.ops.mixture.contract import Memberships, Sweep
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy
from gpuclust.partition.loading import Demand
from gpuclust.progress import progress_bar

Labeller = Callable[[int, str, np.random.Generator], Array]  # from k, a method and random numbers

_USUAL_PASSES = 100  # for the guess whether a fit repays a GPU
_COPIES = 16  # of its parameters that a start holds at once: moments, leaps, sums and their padding


class Mixture(DensityMixin, BaseEstimator, ABC):
    """A subclass reads its kind of input, names the family, and publishes the parameters."""

    n_components: int
    tol: float
    max_iter: int
    n_init: int
    init_params: Any
    weights_init: Any
    hard: bool
    accelerate: bool
    warm_start: bool
    random_state: Any
    device: str
    verbose: bool

    @abstractmethod
    def _load(self, X: Any, demand: Demand, first: bool) -> AbstractContextManager[Data]:
        """The `first` rows define the columns."""

    @abstractmethod
    def _family_for(self, data: Data) -> Family:
        """With floors that suit these rows."""

    @abstractmethod
    def _labeller(self, data: Data) -> Labeller:
        """k-means for this kind of rows."""

    @abstractmethod
    def _publish(self, components: Components, data: Data) -> None:
        """Set the family's own attributes."""

    @abstractmethod
    def _draw(self, labels: np.ndarray, rng: np.random.Generator) -> Any:
        """A row from each of these components, which ascend."""

    def _given(self, data: Data, sweep: Sweep) -> Components | None:
        """The start that the family's own arguments make, if they make one."""
        return None

    def _adjusted(self, start: Components) -> Components:
        """A start with the parameters that were given in place of its own."""
        if self.weights_init is None:
            return start
        return start._replace(weights=as_mixing_weights(self.weights_init, len(start.weights)))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit by EM. A weight counts as that many copies of its row, and `y` is ignored."""
        before = dict(vars(self))
        try:
            best = self._fit(X, sample_weight)
        except BaseException:  # new columns must not meet old parameters
            self.__dict__ = before
            raise
        for problem in _problems(best):
            warnings.warn(problem, ConvergenceWarning, stacklevel=2)
        return self

    def _fit(self, X: Any, sample_weight: Any) -> Ascent:
        k, count = as_count(self.n_components, "n_components"), as_count(self.n_init, "n_init")
        limits = as_count(self.max_iter, "max_iter", 0), as_amount(self.tol, "tol")
        schedule = Schedule(*limits, self.accelerate and not self.hard)
        warm = self.warm_start and self.__sklearn_is_fitted__()
        with self._load(X, Demand(self.device, k * count * _USUAL_PASSES), not warm) as everything:
            data = everything.weighted(sample_weight)
            if k > (n := len(data.rows)):
                raise ValueError(f"n_components is {k}, but X has too few rows (n_samples={n})")
            self._family = self._family_for(data)
            self._require_room(data, k, min(count, BATCH))
            sweep = new_sweep(data.rows, data.ops)
            labelled = None if warm else self._labelled(everything, sweep, sample_weight)
            if warm:
                count, planned = 1, iter([self._warm_start(k)])
            elif given := labelled or self._given(data, sweep):
                count, planned = 1, iter([self._adjusted(given)])
            else:
                planned = map(self._adjusted, self._drawn_starts(data, sweep, count))
            title = f"{type(self).__name__} of {n:,} rows"
            with progress_bar(title, count * schedule.max_iter, bool(self.verbose)) as advance:
                best = em(self._fold(data, sweep), self._family, planned, schedule, advance)
            self._keep(best, data)
        return best

    def _require_room(self, data: Data, k: int, batch: int) -> None:
        d, outcomes = data.rows.numbers.shape[1], data.rows.counts.shape[1]
        cells = k * d * (d if self._family.correlated else 3) + max(k, 4) * outcomes
        what = f"Fitting {batch} x {k} components of {cells // k:,} parameters"
        way_out = "Use fewer starts, components, columns or levels."
        require_memory(8 * _COPIES * batch * cells, free_host_memory(), what, way_out)

    def _warm_start(self, k: int) -> Components:
        fitted = self._components
        if len(fitted.weights) != k or (fitted.spreads.ndim == 3) != self._family.correlated:
            raise ValueError(
                "warm_start needs the number and the kind of components of the last fit"
            )
        return fitted

    def _labelled(self, everything: Data, sweep: Sweep, sample_weight: Any) -> Components | None:
        if isinstance(self.init_params, str):
            return None
        n = len(everything.rows)
        labels = as_labels(self.init_params, self.n_components, n)
        if (weights := as_row_weights(sample_weight, n)) is not None:
            labels = labels[weights > 0]
        return starts.from_labels(sweep, self._family, sweep.ops.upload(labels), self.n_components)

    def _drawn_starts(self, data: Data, sweep: Sweep, count: int) -> Iterator[Components]:
        method, k, rng = self.init_params, self.n_components, as_generator(self.random_state)
        if method not in starts.METHODS:
            names = ", ".join(f'"{name}"' for name in starts.METHODS)
            raise ValueError(f"init_params must be {names} or a label for each row, not {method!r}")
        labeller = None if method == "random" or k == 1 else self._labeller(data)
        for _ in range(count if k > 1 else 1):
            if labeller:
                labels = labeller(k, method, rng)
            else:
                labels = data.ops.upload(rng.permutation(np.arange(len(data.rows), dtype="i4") % k))
            yield starts.from_labels(sweep, self._family, labels, k)

    def _fold(self, data: Data, sweep: Sweep) -> Fold:
        rows, total = data.rows, data.rows.total_weight
        least = 1.0 if rows.weights is None else rows.weights.min()
        noise = sweep.epsilon * (4 + rows.numbers.shape[1])
        sums = partial(sweep.sums, hard=bool(self.hard))
        return Fold(sums, total, least, data.total_shared() / total, noise)

    def _keep(self, best: Ascent, data: Data) -> None:
        self._components = best.components
        self.weights_ = data.returned(best.components.weights.copy())
        self.converged_, self.degenerate_ = best.converged, best.degenerate
        self.n_iter_, self.lower_bounds_, self.device_ = best.passes, best.history, data.ops.name
        self.lower_bound_ = best.history[-1] if best.history else -math.inf
        self.n_parameters_ = self._family.count_parameters(self.n_components)
        self._publish(best.components, data)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's likeliest component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """The likeliest component of each row; the first, if several tie."""
        with self._load_new(X) as data:
            return data.returned(self._memberships(data).labels)

    def predict_proba(self, X: Any) -> Array:
        """The probability that each row came from each component, of shape (n, k)."""
        with self._load_new(X) as data:
            n, k = len(data.rows), len(self._components.weights)
            what, way_out = f"A matrix of {n:,} x {k:,} probabilities", "Pass fewer rows at a time."
            size = data.ops.xp.finfo(data.rows.numbers.dtype).bits // 8
            require_memory(n * k * size, data.ops.free_memory(), what, way_out)
            return data.returned(self._memberships(data, True).probabilities)

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row, in float64."""
        with self._load_new(X) as data:
            densities = self._memberships(data).densities
            if data.shared is not None:
                densities = densities + data.ops.upload(data.shared)
            return data.returned(densities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        likelihood, total = self._likelihood(X, sample_weight)
        return likelihood / total

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; lower is better. n is the total weight."""
        likelihood, total = self._likelihood(X, sample_weight)
        return self.n_parameters_ * math.log(total) - 2 * likelihood

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion; lower is better."""
        likelihood, _ = self._likelihood(X, sample_weight)
        return 2 * self.n_parameters_ - 2 * likelihood

    def sample(self, n_samples: int = 1) -> tuple[Any, np.ndarray]:
        """New rows on the host, drawn with `random_state`, and their components, which ascend."""
        check_is_fitted(self)
        rng, weights = as_generator(self.random_state), self._components.weights
        sizes = rng.multinomial(as_count(n_samples, "n_samples"), weights / weights.sum())
        labels = np.repeat(np.arange(len(sizes)), sizes)
        return self._draw(labels, rng), labels

    def _load_new(self, X: Any) -> AbstractContextManager[Data]:
        check_is_fitted(self)
        demand = Demand(device_after_fit(self.device), len(self._components.weights))
        return self._load(X, demand, False)

    def _memberships(self, data: Data, probabilities: bool = False) -> Memberships:
        scores = self._family.scores(self._components)
        return new_sweep(data.rows, data.ops).memberships(scores, probabilities)

    def _likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The log-likelihood, and the total weight."""
        with self._load_new(X) as everything:
            data, xp = everything.weighted(sample_weight), everything.ops.xp
            densities = self._memberships(data).densities
            if data.rows.weights is not None:
                densities = densities * data.ops.upload(data.rows.weights)
            (likelihood,) = data.ops.download(xp.sum(densities))
            return float(likelihood) + data.total_shared(), data.rows.total_weight

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_components")

    def __getstate__(self) -> dict[str, Any]:
        """Arrays are pickled as NumPy, so that the model outlives its GPU."""
        return {
            name: to_numpy(value) if compat.is_array_api_obj(value) and value.ndim else value
            for name, value in super().__getstate__().items()
        }


def _problems(fit: Ascent) -> Iterator[str]:
    if fit.passes and not fit.converged:
        yield f"EM has not converged within max_iter={fit.passes}; raise max_iter or tol"
    faults = {
        "emptied": fit.emptied,
        "collapsed onto too few distinct values, and only a floor bounds the likelihood": (
            fit.components.collapsed & ~fit.emptied
        ),
    }
    for fault, which in faults.items():
        if which.any():
            names = ", ".join(map(str, np.flatnonzero(which)))
            subject = f"components {names} have" if which.sum() > 1 else f"component {names} has"
            yield f"{subject} {fault}; try fewer components, or more starts with n_init"
