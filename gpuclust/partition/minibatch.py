"""k-means by the online update."""

from typing import Any, ClassVar, Self

import numpy as np

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.fitted import require_shape
from gpuclust.estimator import unchanged_on_failure
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.partition import seeding
from gpuclust.partition.kmeans import MeansPartitioner
from gpuclust.partition.lloyd import finish, settle
from gpuclust.partition.loading import Demand, Loaded
from gpuclust.partition.online import Running, Sampler, absorb, run_batches
from gpuclust.progress import progress_bar


class MiniBatchKMeans(MeansPartitioner):
    """Approximate k-means that sees a batch of rows at a time.

    Each centre is the mean of all rows that were ever assigned to it.

    Parameters
    ----------
    n_clusters, init, feature_weights, random_state, device, verbose
        As for `KMeans`.
    n_init : int or "auto"
        How many starts to compare on a sample; "auto" is 1 for k-means++ and 3 for random rows.
    max_iter : int
        The most passes over the data.
    batch_size : int
    max_no_improvement : int or None
        Stop after this many batches in a row that do not lower the smoothed cost.
    init_size : int, optional
        The size of the sample for the starts. By default 3 batches, and at least 3 rows a cluster.

    Attributes
    ----------
    n_steps_ : int
        Batches so far. The other attributes are those of `KMeans`; after `partial_fit`, `labels_`
        and `inertia_` are those of the last batch.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model.partial_fit([[1], [9]]).partial_fit([[3], [5.5], [12.5]]).cluster_centers_
    array([[2.],
           [9.]])
    """

    _starts: ClassVar = {
        "k-means++": (seeding.greedy_plus_plus, 1),
        "random": (seeding.random_rows, 3),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 100,
        batch_size: int = 1024,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        feature_weights: Any = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.feature_weights = feature_weights
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start afresh, absorb random batches of X, and label all of its rows."""
        rng = as_generator(self.random_state)
        patience = self.max_no_improvement
        patience = None if patience is None else as_count(patience, "max_no_improvement")
        with unchanged_on_failure(self), self._load_first(X, sample_weight) as rows:
            sampler = Sampler(rows.table, rows.ops, rng)
            size = min(as_count(self.batch_size, "batch_size"), len(sampler))
            most = as_count(self.max_iter, "max_iter") * len(sampler) // size
            state = self._start(rows, sampler)
            with progress_bar(self._title(rows), most, self.verbose) as advance:
                state = run_batches(sampler, state, size, most, patience, advance)

            assignment = rows.assignment()
            prototypes, statistics = settle(assignment, state.prototypes)
            passes = -(-state.steps * size // len(sampler))
            best = finish(assignment, prototypes, statistics, passes)
            self._keep_centres(self._keep(best, rows, self.n_clusters), rows)
        self._seen = state.seen[statistics.weights > 0]
        self.n_steps_ = state.steps
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Absorb X as one batch. The first batch also gives the start."""
        first = not hasattr(self, "cluster_centers_")
        load = self._load_first if first else self._load
        with unchanged_on_failure(self), load(X, sample_weight) as rows:
            if first:
                sampler = Sampler(rows.table, rows.ops, as_generator(self.random_state))
                state = self._start(rows, sampler)
            else:
                prototypes = rows.fitting(self._fitted_prototypes())
                shape = len(self._seen), len(self._scales)
                require_shape(prototypes.means, "cluster_centers_", shape)
                state = Running(prototypes, self._seen, as_count(self.n_steps_, "n_steps_", 0))
            state, _ = absorb(rows.table, state, rows.ops)
            self._keep_centres(state.prototypes, rows)
            assignment = self._assigned(rows)
            self.labels_ = rows.returned(assignment.labels)
            self.inertia_ = assignment.total_cost()
        self._seen = state.seen
        self.n_steps_ = state.steps
        self.n_clusters_ = len(state.seen)
        self.device_ = rows.ops.name
        return self

    def _fitted_prototypes(self) -> Prototypes:
        prototypes = super()._fitted_prototypes()
        if not hasattr(self, "_seen"):  # centres that were set by hand are a start
            self._seen = np.zeros(len(prototypes.means))
            self.n_steps_ = 0
        return prototypes

    def _fit_demand(self) -> Demand:
        demand = super()._fit_demand()
        copied = max(self._sample_size(), as_count(self.batch_size, "batch_size"))
        return demand._replace(workspace=LloydSpace(int(self.n_clusters), copied))

    def _sample_size(self) -> int:
        """Of the starts."""
        if self.init_size is None:
            return 3 * max(as_count(self.batch_size, "batch_size"), int(self.n_clusters))
        return as_count(self.init_size, "init_size", self.n_clusters)

    def _start(self, rows: Loaded, sampler: Sampler) -> Running:
        k = int(self.n_clusters)
        sample = rows._replace(table=sampler.draw(self._sample_size(), ascending=True))

        def cost(start: Any) -> float:
            assignment = sample.ops.assignment(sample.table)
            assignment.assign(start)
            return assignment.total_cost()

        _, starts = self._plan_starts(sample, np.ones(k), sampler.rng)
        return Running(min(starts, key=cost), np.zeros(k), 0)
