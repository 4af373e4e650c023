"""What all mixtures share: the fit, and all that follows it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.memory import require_memory
from gpuclust.data.rows import first_row
from gpuclust.data.warning import warn_caller
from gpuclust.estimator import Abilities, Estimator, Findings, unchanged_on_failure
from gpuclust.mixture import densities, starts
from gpuclust.mixture.arguments import as_amount, as_labels, as_mixing_weights
from gpuclust.mixture.attributes import with_weights
from gpuclust.mixture.em import BATCH, EmRun, Schedule, em, has_converged
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.observations import Observations
from gpuclust.mixture.passes import expected_sums, row_totals
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.plan import EmSpace, Workspace
from gpuclust.ops.portable.mixture import ComponentScores
from gpuclust.ops.records import Array
from gpuclust.progress import progress_bar
from gpuclust.rows.choice import as_blocks
from gpuclust.rows.contract import Block, Blocks, Loader, Output, Workload
from gpuclust.rows.prediction import LABELS, blocks_after_fit, by_cluster, for_each_row

Returner = Callable[[Array], Array]  # to the kind of the input

_USUAL_PASSES = 100  # for the guess whether a fit repays a GPU
_COPIES = 16  # of its parameters that a start holds at once: moments, trials, sums and padding


class Mixture(DensityMixin, Estimator, ABC):
    """A subclass reads its kind of input, names the family, and publishes the parameters."""

    _is_encoded: ClassVar[bool] = False  # as in `Workload`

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
    _family: Family

    @abstractmethod
    def _learn_columns(self, X: Any) -> Any:
        """Returns X as the loader would encode it."""

    @abstractmethod
    def _loader(self, family: Family | None) -> Loader:
        """It gives `Observations`, for a family or for the rows that are going to decide one."""

    @abstractmethod
    def _family_for(self, data: Observations) -> Family:
        """With floors that suit these rows."""

    @abstractmethod
    def _labeller(self, data: Observations) -> starts.Labeller:
        """k-means for this kind of rows."""

    @abstractmethod
    def _publish(self, components: Components, returned: Returner) -> None:
        """Set the family's own attributes."""

    @abstractmethod
    def _with_attributes(self, components: Components) -> Components:
        """The reverse of `_publish`, for as many components as there are weights."""

    @abstractmethod
    def _draw(self, components: Components, labels: np.ndarray, rng: np.random.Generator) -> Any:
        """A row for each of the labels, which ascend."""

    def _covering_rows(self, X: Any) -> np.ndarray:
        """Those from which `_learn_columns` learns all that it would from the whole of X."""
        return first_row(X)

    def _refuse_new_levels(self, block: Block) -> None:
        """For a warm start, which has no parameters for them."""

    def _learn_lengths(self, blocks: Blocks) -> None:
        """For `sample`, where the density is conditional on a row's length."""

    def _is_correlated(self) -> bool:
        """Whether a fit would give the components covariances."""
        return False

    def _given(self, data: Observations, family: Family) -> Components | None:
        """The start that the family's own arguments make, if they make one."""
        return None

    def _adjusted(self, start: Components) -> Components:
        """A start with the parameters that were given in place of its own."""
        if self.weights_init is None:
            return start
        return start._replace(weights=as_mixing_weights(self.weights_init, len(start.weights)))

    def _to_maximise(
        self, blocks: Blocks, total: float, starts: list[Components]
    ) -> tuple[Family, list[Components]]:
        """What EM runs with, for priors that depend on all rows. `total` is their weight."""
        return self._family, starts

    def _scores(self) -> ComponentScores:
        """Of the fitted model."""
        return self._family.scores(self._parameters())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit by EM. A weight counts as that many copies of its row, and `y` is ignored."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's likeliest component."""
        blocks = self._fit(X, sample_weight)
        label = partial(densities.labels, self._scores())
        return for_each_row(blocks, self._loader(self._family), label, LABELS)

    def predict(self, X: Any) -> Array:
        """The likeliest component of each row; the first, if several tie."""
        blocks, loader, scores = self._new_rows(X)
        return for_each_row(blocks, loader, partial(densities.labels, scores), LABELS)

    def predict_proba(self, X: Any) -> Array:
        """The probability that each row came from each component, of shape (n, k)."""
        blocks, loader, scores = self._new_rows(X)
        output = by_cluster(X, len(scores.constants))
        return for_each_row(blocks, loader, partial(densities.probabilities, scores), output)

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row, in float64."""
        blocks, loader, scores = self._new_rows(X)
        output = Output(np.float64)
        return for_each_row(blocks, loader, partial(densities.log_densities, scores), output)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        likelihood, weight = densities.log_likelihood(*self._new_rows(X, sample_weight))
        return likelihood / weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; lower is better. n is the total weight."""
        likelihood, weight = densities.log_likelihood(*self._new_rows(X, sample_weight))
        return self._count_parameters() * math.log(weight) - 2 * likelihood

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion; lower is better."""
        likelihood, _ = densities.log_likelihood(*self._new_rows(X, sample_weight))
        return 2 * self._count_parameters() - 2 * likelihood

    def sample(self, n_samples: int = 1) -> tuple[Any, np.ndarray]:
        """New rows on the host, drawn with `random_state`, and their components, which ascend."""
        check_is_fitted(self)
        rng = as_generator(self.random_state)
        components = self._parameters()
        weights = components.weights
        sizes = rng.multinomial(as_count(n_samples, "n_samples"), weights / weights.sum())
        labels = np.repeat(np.arange(len(sizes)), sizes)
        return self._draw(components, labels, rng), labels

    def _fit(self, X: Any, sample_weight: Any) -> Blocks:
        """Returns the rows, so that labels need not compute a lazy X again."""
        k = as_count(self.n_components, "n_components")
        count = as_count(self.n_init, "n_init")
        max_iter = as_count(self.max_iter, "max_iter", 0)
        schedule = Schedule(max_iter, as_amount(self.tol, "tol"), self.accelerate and not self.hard)
        space = EmSpace(k, min(count, BATCH), self._is_correlated(), starts.most_starting_rows(k))
        rng = as_generator(self.random_state)
        blocks = as_blocks(X, sample_weight, self._workload(k * count * _USUAL_PASSES, space))
        with unchanged_on_failure(self):
            if warm := self._is_warm():
                self._components = self._parameters()
                blocks.map(self._refuse_new_levels)
            else:
                if not isinstance(self.init_params, str):
                    blocks.require_resident(
                        "init_params cannot be a label for each row of a streamed table"
                    )
                blocks.learn(self._learn_columns, self._covering_rows)

            ranks, heavy = starts.starting_ranks(blocks, k, rng)
            blocks.attach(self._loader(self._family if warm else None))
            self._family, planned = blocks.take(ranks, partial(self._begin, heavy, rng))
            blocks.attach(self._loader(self._family))

            totals = row_totals(blocks)
            family, planned = self._to_maximise(blocks, totals.weight, planned)
            schedule = schedule._replace(tol=schedule.tol / family.objective_unit)
            sums = partial(expected_sums, blocks, bool(self.hard))
            title = f"{type(self).__name__} of {len(blocks):,} rows"
            with progress_bar(title, len(planned) * max_iter, bool(self.verbose)) as advance:
                best = em(sums, totals, family, planned, schedule, advance)
            if warm and not best.converged:
                earlier = self.lower_bound_ / family.objective_unit
                best.converged = has_converged(sums, best, earlier)
            self.device_ = totals.device
            self._learn_lengths(blocks)
            self._keep(best, blocks.returned)
        _warn_of_problems(best)
        return blocks

    def _begin(
        self, heavy: starts.Heavy, rng: np.random.Generator, ranks: np.ndarray, block: Block
    ) -> tuple[Family, list[Components]]:
        """The family and the starts, from the block that holds the rows with these `ranks`.

        This may run on a worker, so it sets no attribute.
        """
        data = block.load()
        k = int(self.n_components)
        n = len(data.rows)
        if k > n:
            raise ValueError(f"n_components is {k}, but X has too few rows (n_samples={n})")
        family = self._family_for(data)
        _require_room(data, family, k, min(int(self.n_init), BATCH))
        if self._is_warm():
            fitted = self._components
            if len(fitted.weights) != k or (fitted.spreads.ndim == 3) != family.correlated:
                raise ValueError(
                    "warm_start needs the number and the kind of components of the last fit"
                )
            return family, [fitted]
        if not isinstance(self.init_params, str):
            labels = data.ops.upload(as_labels(self.init_params, k, n, block.weights))
            return family, [self._adjusted(starts.from_labels(data, family, [labels], k)[0])]
        sample = heavy.reweighted(data.take(ranks))
        if given := self._given(sample, family):
            return family, [self._adjusted(given)]
        partitions = starts.partitions(
            sample, self._labeller, self.init_params, self.n_init, k, rng
        )
        return family, list(map(self._adjusted, starts.from_labels(sample, family, partitions, k)))

    def _keep(self, best: EmRun, returned: Returner) -> None:
        self._components = best.components
        self.weights_ = returned(best.components.weights.copy())
        self.converged_ = best.converged
        self.degenerate_ = best.degenerate
        self.n_iter_ = best.passes
        self.lower_bounds_ = [bound * best.family.objective_unit for bound in best.history]
        self.lower_bound_ = self.lower_bounds_[-1] if best.history else -math.inf
        self.n_parameters_ = self._family.count_parameters(len(best.components.weights))
        self._publish(best.components, returned)

    def _workload(self, passes: int, workspace: Workspace) -> Workload:
        job = "mixture of counts" if self._is_encoded else "full Gaussian mixture"
        return Workload(self.device, passes, workspace, job, self._is_encoded)

    def _new_rows(
        self, X: Any, sample_weight: Any = None
    ) -> tuple[Blocks, Loader, ComponentScores]:
        check_is_fitted(self)
        scores = self._scores()
        k = len(scores.constants)
        workload = self._workload(k, EmSpace(k, correlated=self._family.correlated))
        return blocks_after_fit(X, sample_weight, workload), self._loader(self._family), scores

    def _parameters(self) -> Components:
        """The fitted ones, as the public attributes have them, which users may edit."""
        return self._with_attributes(with_weights(self._components, self.weights_))

    def _count_parameters(self) -> int:
        return self._family.count_parameters(len(self._parameters().weights))

    def _is_warm(self) -> bool:
        return bool(self.warm_start and self.__sklearn_is_fitted__())

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), streams=True)

    def _findings(self) -> Findings:
        """Parameters that were set by hand come with no verdict."""
        return replace(super()._findings(), degenerate=getattr(self, "degenerate_", None))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_components")


def new_level(place: str) -> ValueError:
    return ValueError(
        f"X has a level at {place} that the last fit did not see, and a warm start cannot learn "
        "it; use warm_start=False, or have every level in the first fit"
    )


def _require_room(data: Observations, family: Family, k: int, batch: int) -> None:
    d = data.rows.numbers.shape[1]
    outcomes = data.rows.counts.shape[1]
    cells = k * d * (d if family.correlated else 3) + max(k, 4) * outcomes
    what = f"Fitting {batch} x {k} components of {cells // k:,} parameters"
    way_out = "Use fewer starts, components, columns or levels."
    require_memory(8 * _COPIES * batch * cells, free_host_memory(), what, way_out)


def _warn_of_problems(fit: EmRun) -> None:
    if fit.passes and not fit.converged:
        problem = f"EM has not converged within max_iter={fit.passes}; raise max_iter or tol"
        warn_caller(problem, ConvergenceWarning)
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
            problem = f"{subject} {fault}; try fewer components, or more starts with n_init"
            warn_caller(problem, ConvergenceWarning)
