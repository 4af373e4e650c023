"""What the estimators with prototypes share: restarts, and all that follows a fit."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.memory import require_memory
from gpuclust.estimator import Clusterer, device_after_fit
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.ops.records import Array
from gpuclust.partition import seeding
from gpuclust.partition.block_seeding import start_of
from gpuclust.partition.blockwise import BlockRows
from gpuclust.partition.lloyd import Partition, Rows, cheapest, lloyd
from gpuclust.partition.loading import Demand, Loaded
from gpuclust.progress import progress_bar
from gpuclust.rows.choice import as_labels, blocks_after_fit, by_rows, on_block
from gpuclust.rows.contract import Blocks, Loader


class Partitioner(Clusterer, ABC):
    # Each start by name, and how many of them n_init="auto" makes.
    _starts: ClassVar[dict[str, tuple[seeding.Seeding, int]]]

    init: Any
    n_init: int | str
    max_iter: int
    random_state: Any
    device: str
    verbose: bool

    @abstractmethod
    def _load_for(
        self, X: Any, sample_weight: Any, demand: Demand
    ) -> AbstractContextManager[Loaded]:
        """Rows, in the columns of the fit."""

    @abstractmethod
    def _fitted_prototypes(self) -> Prototypes: ...

    @abstractmethod
    def _given_start(self, gammas: np.ndarray) -> Prototypes:
        """`init`, where that is not a name."""

    @by_rows(as_labels)
    def predict(self, X: Any) -> Array:
        """The cluster of least cost for each row; the first, if several tie."""
        with self._load(X, None) as rows:
            return rows.returned(self._assigned(rows).labels)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of X under the fitted clusters, so that higher is better."""
        if (blocks := blocks_after_fit(self, X, sample_weight)) is not None:
            return -self._assigned(self._surveyed(blocks, self._demand())).total_cost()
        with self._load(X, sample_weight) as rows:
            return -self._assigned(rows).total_cost()

    def _demand(self) -> Demand:
        means = self._fitted_prototypes().means
        k = len(means)
        wide = means.dtype == np.float64
        return Demand(device_after_fit(self.device), k, wide, workspace=LloydSpace(k))

    def _load(self, X: Any, sample_weight: Any) -> AbstractContextManager[Loaded]:
        return self._load_for(X, sample_weight, self._demand())

    def _surveyed(self, blocks: Blocks, demand: Demand) -> BlockRows:
        def loader(wide: bool) -> Loader:
            own = demand._replace(device=blocks.device, wide=wide or demand.wide)
            return on_block(self, "_load_for", blocks, demand=own)

        return BlockRows.survey(blocks, loader)

    def _label_blocks(self, blocks: Blocks) -> None:
        self.labels_ = blocks.joined(on_block(self, "predict", blocks), as_labels(self, None))

    def _assigned(self, rows: Loaded | BlockRows) -> Rows:
        assignment = rows.assignment()
        assignment.assign(rows.fitting(self._fitted_prototypes()))
        return assignment

    def _costs(self, rows: Loaded) -> Array:
        """From each fitted prototype to each row, of shape (k, n)."""
        prototypes = rows.fitting(self._fitted_prototypes())
        n = len(rows.table)
        k = len(prototypes.gammas)
        what = f"A matrix of {n:,} x {k:,} distances"
        way_out = "Pass fewer rows at a time."
        require_memory(2 * n * k * prototypes.means.itemsize, rows.ops.free_memory(), what, way_out)
        return rows.assignment().costs(prototypes)

    def _plan_starts(
        self, rows: Loaded | BlockRows, gammas: np.ndarray, rng: np.random.Generator
    ) -> tuple[int, Iterator[Prototypes]]:
        """How many starts there are, and the starts, which are made as they are needed."""
        asked = None if self.n_init == "auto" else as_count(self.n_init, 'n_init, unless "auto",')
        if not isinstance(self.init, str):
            start = self._given_start(gammas)
            if len(start.means) != len(gammas):
                raise ValueError(
                    f"init has {len(start.means)} rows, but n_clusters is {len(gammas)}"
                )
            return 1, iter([rows.fitting(start)])
        if self.init.lower() not in self._starts:
            names = ", ".join(f'"{name}"' for name in self._starts)
            raise ValueError(f"init must be {names} or the starting centres, not {self.init!r}")
        seed, usual = self._starts[self.init.lower()]
        count = 1 if seed is seeding.cao else asked or usual
        if isinstance(rows, BlockRows):
            return count, (start_of(rows, seed, gammas, rng) for _ in range(count))
        return count, (seed(rows.assignment(), gammas, rng) for _ in range(count))

    def _fit_lloyd(self, rows: Loaded | BlockRows, gammas: np.ndarray, tol: float) -> Prototypes:
        """Keep the best of all starts."""
        max_iter = as_count(self.max_iter, "max_iter")
        if not (isinstance(tol, Real) and 0 <= tol < np.inf):
            raise ValueError(f"tol must be a number, 0 or more, not {tol!r}")
        count, starts = self._plan_starts(rows, gammas, as_generator(self.random_state))
        with progress_bar(self._title(rows), count * max_iter, self.verbose) as advance:
            fits = (lloyd(rows.assignment(), start, max_iter, tol, advance) for start in starts)
            return self._keep(cheapest(fits), rows, len(gammas))

    def _title(self, rows: Loaded | BlockRows) -> str:
        return f"{type(self).__name__} of {rows.size:,} rows"

    def _keep(self, best: Partition, rows: Loaded | BlockRows, k: int) -> Prototypes:
        self.labels_ = rows.returned(best.labels)
        self.inertia_ = best.cost
        self.n_iter_ = best.iterations
        self.device_ = rows.device
        self.n_clusters_ = len(best.prototypes.gammas)
        if self.n_clusters_ < k:
            warnings.warn(
                f"X has too few distinct rows for {k} clusters, so there are {self.n_clusters_}",
                ConvergenceWarning,
                stacklevel=4,
            )
        return best.prototypes
