"""The fit that all mixtures share, to rows in one place or in blocks."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.data.arguments import as_count, as_generator, as_row_weights
from gpuclust.data.memory import require_memory
from gpuclust.data.rows import first_row
from gpuclust.estimator import Estimator, unchanged_on_failure
from gpuclust.mixture import starts
from gpuclust.mixture.arguments import as_amount, as_labels, as_mixing_weights
from gpuclust.mixture.attributes import with_weights
from gpuclust.mixture.em import BATCH, Ascent, Fold, Schedule, em, has_arrived
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.folds import fold_of_blocks, fold_of_rows
from gpuclust.mixture.loading import Data
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import EmSpace
from gpuclust.ops.portable.mixture import Sweep
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy
from gpuclust.partition.loading import Demand
from gpuclust.progress import progress_bar
from gpuclust.rows.choice import as_blocks, on_block
from gpuclust.rows.contract import Blocks

Labeller = Callable[[int, str, np.random.Generator], Array]  # from k, a method and random numbers
Returner = Callable[[Array], Array]  # to the kind of the input

_USUAL_PASSES = 100  # for the guess whether a fit repays a GPU
_COPIES = 16  # of its parameters that a start holds at once: moments, leaps, sums and their padding


class MixtureFitting(Estimator, ABC):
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
    lower_bound_: float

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
    def _publish(self, components: Components, returned: Returner) -> None:
        """Set the family's own attributes."""

    @abstractmethod
    def _with_attributes(self, components: Components) -> Components:
        """The reverse of `_publish`, for as many components as there are weights."""

    def _parameters(self) -> Components:
        """The fitted ones, as the public attributes have them, which users may edit."""
        return self._with_attributes(with_weights(self._components, self.weights_))

    def _refuse_new_levels(self, X: Any) -> None:
        """For a warm start, which has no parameters for them."""

    def _is_correlated(self) -> bool:
        """Whether a fit would give the components covariances."""
        return False

    def _witnesses(self, X: Any) -> np.ndarray:
        """Rows from which `_load` learns all that it would from the whole of X."""
        return first_row(X)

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
        self._fit_and_warn(X, sample_weight)
        return self

    def _fit_and_warn(self, X: Any, sample_weight: Any) -> Blocks | None:
        """Returns the blocks, if X was taken in blocks."""
        with unchanged_on_failure(self):
            best, blocks = self._fit(X, sample_weight)
        for problem in _problems(best):
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        return blocks

    def _fit(self, X: Any, sample_weight: Any) -> tuple[Ascent, Blocks | None]:
        k = as_count(self.n_components, "n_components")
        count = as_count(self.n_init, "n_init")
        limits = as_count(self.max_iter, "max_iter", 0), as_amount(self.tol, "tol")
        schedule = Schedule(*limits, self.accelerate and not self.hard)
        space = EmSpace(k, min(count, BATCH), self._is_correlated(), starts.most_starting_rows(k))
        demand = Demand(self.device, k * count * _USUAL_PASSES, workspace=space)
        rng = as_generator(self.random_state)
        if self._is_warm():
            self._components = self._parameters()
        encoded = self.__sklearn_tags__().input_tags.allow_nan
        job = "mixture of counts" if encoded else "full Gaussian mixture"
        blocks = as_blocks(X, sample_weight, demand.device, demand.passes, encoded, job, space)
        if blocks is not None:
            demand = demand._replace(device=blocks.device)
            return self._fit_blocks(blocks, demand, schedule, rng), blocks
        if self._is_warm():
            self._refuse_new_levels(X)
        with self._load(X, demand, not self._is_warm()) as everything:
            data = everything.weighted(sample_weight)
            self._prepare(data)
            sweep = data.ops.sweep(data.rows)
            if isinstance(self.init_params, str) or self._is_warm():
                planned = self._starts(starts.starting_sample(data, k, rng), rng)
            else:
                planned = 1, iter([self._labelled(everything, sweep, sample_weight)])
            fold, self.device_ = fold_of_rows(data, sweep, bool(self.hard))
            return self._ascend(fold, planned, schedule, len(data.rows), data.returned), None

    def _fit_blocks(
        self, blocks: Blocks, demand: Demand, schedule: Schedule, rng: np.random.Generator
    ) -> Ascent:
        if not (isinstance(self.init_params, str) or self._is_warm()):
            raise ValueError("init_params cannot be a label for each row of a streamed table")
        witnesses = blocks.witnesses(on_block(self, "_inspect", blocks, demand=demand))
        some, heavy = starts.starting_ranks(blocks, int(self.n_components), rng)
        known = {"witnesses": witnesses, "join": blocks.concatenate, "demand": demand, "rng": rng}
        known["heavy"] = heavy
        learnt, planned = blocks.take(some, on_block(self, "_begin", blocks, **known))
        self.__dict__.update(learnt)
        blocks.attach(on_block(self, "_load_block", blocks, demand=demand))
        fold, self.device_ = fold_of_blocks(blocks, bool(self.hard))
        return self._ascend(fold, (len(planned), iter(planned)), schedule, len(blocks), to_numpy)

    def _inspect(self, rows: Any, demand: Demand) -> np.ndarray:
        """A fault has to show here, where its row has the number that it has in the table."""
        if self._is_warm():
            self._refuse_new_levels(rows)
        with copy(self)._load(rows, demand, not self._is_warm()):
            return self._witnesses(rows)

    def _begin(
        self,
        rows: Any,
        weights: np.ndarray | None,
        witnesses: Any,
        join: Callable[..., Any],
        demand: Demand,
        rng: np.random.Generator,
        heavy: starts.Heavy,
    ) -> tuple[dict[str, Any], list[Components]]:
        """Where the sample is: the attributes that it and the witnesses decide, and the starts."""
        weights = np.ones(rows.shape[0]) if weights is None else heavy.reweighted(weights)
        weights = np.append(weights, np.zeros(witnesses.shape[0]))
        with self._load(join([rows, witnesses]), demand, not self._is_warm()) as everything:
            self._prepare(data := everything.weighted(weights))
            planned = list(self._starts(data, rng)[1])
        arguments = self.get_params(deep=False)
        return {name: x for name, x in vars(self).items() if name not in arguments}, planned

    @contextmanager
    def _load_block(self, rows: Any, weights: Any, demand: Demand) -> Iterator[Data]:
        with self._load(rows, demand, False) as everything:
            yield everything.weighted(weights)

    def _is_warm(self) -> bool:
        return bool(self.warm_start and self.__sklearn_is_fitted__())

    def _prepare(self, data: Data) -> None:
        if (k := int(self.n_components)) > (n := len(data.rows)):
            raise ValueError(f"n_components is {k}, but X has too few rows (n_samples={n})")
        self._family = self._family_for(data)
        self._require_room(data, k, min(int(self.n_init), BATCH))

    def _starts(self, data: Data, rng: np.random.Generator) -> tuple[int, Iterator[Components]]:
        """How many there are, and the starts, which are made as they are needed."""
        if self._is_warm():
            return 1, iter([self._warm_start(self.n_components)])
        sweep = data.ops.sweep(data.rows)
        if given := self._given(data, sweep):
            return 1, iter([self._adjusted(given)])
        return int(self.n_init), map(self._adjusted, self._drawn_starts(data, sweep, rng))

    def _ascend(
        self,
        fold: Fold,
        planned: tuple[int, Iterator[Components]],
        schedule: Schedule,
        n: int,
        returned: Returner,
    ) -> Ascent:
        title = f"{type(self).__name__} of {n:,} rows"
        steps = planned[0] * schedule.max_iter
        with progress_bar(title, steps, bool(self.verbose)) as advance:
            best = em(fold, self._family, planned[1], schedule, advance)
        if self._is_warm() and not best.converged:
            best.converged = has_arrived(best, self.lower_bound_)
        self._components = best.components
        self.weights_ = returned(best.components.weights.copy())
        self.converged_ = best.converged
        self.degenerate_ = best.degenerate
        self.n_iter_ = best.passes
        self.lower_bounds_ = best.history
        self.lower_bound_ = best.history[-1] if best.history else -math.inf
        self.n_parameters_ = self._family.count_parameters(len(best.components.weights))
        self._publish(best.components, returned)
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

    def _labelled(self, everything: Data, sweep: Sweep, sample_weight: Any) -> Components:
        n = len(everything.rows)
        labels = as_labels(self.init_params, self.n_components, n)
        if (weights := as_row_weights(sample_weight, n)) is not None:
            labels = labels[weights > 0]
        on_device = sweep.ops.upload(labels)
        k = int(self.n_components)
        return self._adjusted(starts.from_labels(sweep, self._family, on_device, k))

    def _drawn_starts(
        self, data: Data, sweep: Sweep, rng: np.random.Generator
    ) -> Iterator[Components]:
        method = self.init_params
        k = int(self.n_components)
        if method not in starts.METHODS:
            names = ", ".join(f'"{name}"' for name in starts.METHODS)
            raise ValueError(f"init_params must be {names} or a label for each row, not {method!r}")
        labeller = None if method == "random" or k == 1 else self._labeller(data)
        for _ in range(self.n_init if k > 1 else 1):
            if labeller:
                labels = labeller(k, method, rng)
            else:
                labels = data.ops.upload(rng.permutation(np.arange(len(data.rows), dtype="i4") % k))
            yield starts.from_labels(sweep, self._family, labels, k)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_components")


def new_level(place: str) -> ValueError:
    return ValueError(
        f"X has a level at {place} that the last fit did not see, and a warm start cannot learn "
        "it; use warm_start=False, or have every level in the first fit"
    )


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
