"""What the estimators with prototypes share: the result of a fit, and all that follows it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_count
from gpuclust.data.memory import require_memory
from gpuclust.data.warning import warn_caller
from gpuclust.estimator import Clusterer
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.ops.records import Array
from gpuclust.partition.lloyd import Gauge, Partition, Start, best_of
from gpuclust.progress import progress_bar
from gpuclust.rows.assignment import Assigner, assignment_of, in_precision, nearest_labels
from gpuclust.rows.contract import Blocks, Loader, Workload
from gpuclust.rows.prediction import LABELS, blocks_after_fit, for_each_row
from gpuclust.rows.upload import Loaded


class Partitioner(Clusterer, ABC):
    _job: ClassVar[str]  # as in `Workload`, and so is the next
    _is_encoded: ClassVar[bool]

    init: Any
    n_init: int | str
    max_iter: int
    random_state: Any
    device: str
    verbose: bool
    device_: str

    @abstractmethod
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...

    @abstractmethod
    def _loader(self) -> Loader:
        """It gives `Loaded`, in the columns of the fit."""

    @abstractmethod
    def _fitted_prototypes(self) -> Prototypes: ...

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **kwargs: Any) -> Array:
        """Fit, and return the labels."""
        self.fit(X, y, sample_weight, **kwargs)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def predict(self, X: Any) -> Array:
        """The cluster of least cost for each row; the first, if several tie."""
        blocks, prototypes = self._new_rows(X)
        return for_each_row(blocks, self._loader(), partial(_labels, prototypes), LABELS)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of X under the fitted clusters, so that higher is better."""
        blocks, prototypes = self._new_rows(X, sample_weight)
        with assignment_of(blocks, self._loader()) as (rows, _):
            rows.assign(in_precision(prototypes, rows))
            return -rows.total_cost()

    def _workload(self, k: int, iterations: int) -> Workload:
        return Workload(self.device, k * iterations, LloydSpace(k), self._job, self._is_encoded)

    def _new_rows(self, X: Any, sample_weight: Any = None) -> tuple[Blocks, Prototypes]:
        """With the fitted prototypes, whose precision the rows get if theirs is lower."""
        check_is_fitted(self)
        prototypes = self._fitted_prototypes()
        workload = self._workload(len(prototypes.means), 1)
        workload = workload._replace(wide=prototypes.means.dtype == np.float64)
        return blocks_after_fit(X, sample_weight, workload), prototypes

    def _fit_lloyd(
        self,
        blocks: Blocks,
        starts: list[Start],
        k: int,
        tol: float,
        improve: Callable[[Assigner, Partition], Partition] = lambda rows, best: best,
        gauge: Gauge | None = None,
    ) -> Partition:
        """Keep the best of all starts."""
        max_iter = as_count(self.max_iter, "max_iter")
        tol = as_share(tol, "tol")
        loader = self._loader()
        title = f"{type(self).__name__} of {len(blocks):,} rows"
        with assignment_of(blocks, loader) as (rows, self.device_):
            with progress_bar(title, len(starts) * max_iter, self.verbose) as advance:
                best = best_of(rows, starts, max_iter, tol, advance, gauge)
            best = improve(rows, best)
        self._keep(best, blocks, loader, k)
        return best

    def _keep(self, best: Partition, blocks: Blocks, loader: Loader, k: int) -> None:
        if best.labels is None:
            self.labels_ = for_each_row(blocks, loader, partial(_labels, best.prototypes), LABELS)
        else:
            self.labels_ = blocks.returned(best.labels)
        self.inertia_ = best.cost
        self.n_iter_ = best.iterations
        self.n_clusters_ = len(best.prototypes.gammas)
        if self.n_clusters_ < k:
            warn_caller(
                f"X has too few distinct rows for {k} clusters, so there are {self.n_clusters_}",
                ConvergenceWarning,
            )


def as_share(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")
    return float(value)


def as_word(value: Any, name: str, *words: str) -> str:
    if not (isinstance(value, str) and value in words):
        choices = " or ".join(f'"{word}"' for word in words)
        raise ValueError(f"{name} must be {choices}, not {value!r}")
    return value


def cost_matrix(prototypes: Prototypes, loaded: Loaded) -> Array:
    """From each row to each prototype, of shape (n, k)."""
    rows = loaded.assignment()
    prototypes = in_precision(prototypes, rows)
    n = len(rows.table)
    k = len(prototypes.gammas)
    what = f"A matrix of {n:,} x {k:,} distances"
    way_out = "Pass fewer rows at a time."
    require_memory(2 * n * k * prototypes.means.itemsize, rows.ops.free_memory(), what, way_out)
    return rows.costs(prototypes).T


def _labels(prototypes: Prototypes, loaded: Loaded) -> Array:
    return nearest_labels(prototypes, loaded.assignment())
