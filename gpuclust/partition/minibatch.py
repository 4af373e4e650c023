"""k-means by the online update."""

from typing import Any, Self

import numpy as np

from gpuclust.data.arguments import as_cluster_count, as_count, as_generator
from gpuclust.data.fitted import require_shape
from gpuclust.estimator import device_after_fit, unchanged_on_failure
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.partition.kmeans import USUAL_ITERATIONS, MeansPartitioner
from gpuclust.partition.lloyd import finish, settle
from gpuclust.partition.online import Running, Sampler, absorb, run_batches
from gpuclust.partition.seeding import as_starts
from gpuclust.progress import progress_bar
from gpuclust.rows.assignment import assignment_of, in_precision
from gpuclust.rows.memory import SingleBlock

_USUAL_STARTS = {"k-means++": 1, "random": 3}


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
        with unchanged_on_failure(self):
            blocks = self._first_rows(X, sample_weight)
            with assignment_of(blocks, self._loader()) as (rows, self.device_):
                sampler = Sampler(rows.table, rows.ops, rng)
                size = min(as_count(self.batch_size, "batch_size"), len(sampler))
                most = as_count(self.max_iter, "max_iter") * len(sampler) // size
                state = self._start(sampler)
                title = f"{type(self).__name__} of {len(blocks):,} rows"
                with progress_bar(title, most, self.verbose) as advance:
                    state = run_batches(sampler, state, size, most, patience, advance)
                prototypes, statistics = settle(rows, state.prototypes)
                passes = -(-state.steps * size // len(sampler))
                best = finish(rows, prototypes, statistics, passes)
            self._keep(best, blocks, self._loader(), self.n_clusters)
            self._keep_centres(best.prototypes, blocks)
        self._seen = state.seen[statistics.weights > 0]
        self.n_steps_ = state.steps
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Absorb X as one batch. The first batch also gives the start."""
        first = not hasattr(self, "cluster_centers_")
        with unchanged_on_failure(self):
            if first:
                blocks = self._first_rows(X, sample_weight)
            else:
                fitted = self._fitted_prototypes()
                require_shape(
                    fitted.means, "cluster_centers_", (len(self._seen), len(self._scales))
                )
                workload = self._workload(len(fitted.means), 1)._replace(
                    device=device_after_fit(self.device), wide=fitted.means.dtype == np.float64
                )
                blocks = SingleBlock(X, sample_weight, workload)
            with assignment_of(blocks, self._loader()) as (rows, self.device_):
                if first:
                    rng = as_generator(self.random_state)
                    state = self._start(Sampler(rows.table, rows.ops, rng))
                else:
                    steps = as_count(self.n_steps_, "n_steps_", 0)
                    state = Running(in_precision(fitted, rows), self._seen, steps)
                state, _ = absorb(rows.table, state, rows.ops)
                rows.assign(state.prototypes)
                self.inertia_ = rows.total_cost()
            self.labels_ = blocks.returned(rows.labels)
            self._keep_centres(state.prototypes, blocks)
        self._seen = state.seen
        self.n_steps_ = state.steps
        self.n_clusters_ = len(state.seen)
        return self

    def _fitted_prototypes(self) -> Prototypes:
        prototypes = super()._fitted_prototypes()
        if not hasattr(self, "_seen"):  # centres that were set by hand are a start
            self._seen = np.zeros(len(prototypes.means))
            self.n_steps_ = 0
        return prototypes

    def _first_rows(self, X: Any, sample_weight: Any) -> SingleBlock:
        """Batches are drawn from anywhere, so the rows have to be in memory."""
        k = as_count(self.n_clusters, "n_clusters")
        copied = max(self._sample_size(), as_count(self.batch_size, "batch_size"))
        workload = self._workload(k, USUAL_ITERATIONS)._replace(workspace=LloydSpace(k, copied))
        blocks = SingleBlock(X, sample_weight, workload)
        blocks.learn(self._learn_columns)
        as_cluster_count(k, len(blocks))
        return blocks

    def _sample_size(self) -> int:
        """Of the starts."""
        if self.init_size is None:
            return 3 * max(as_count(self.batch_size, "batch_size"), int(self.n_clusters))
        return as_count(self.init_size, "init_size", self.n_clusters)

    def _start(self, sampler: Sampler) -> Running:
        """The start of least cost on a sample."""
        k = int(self.n_clusters)
        sample = sampler.ops.assignment(sampler.draw(self._sample_size(), ascending=True))
        seeds = []
        costs = []
        for start in as_starts(self._init(k), self.n_init, _USUAL_STARTS, np.ones(k), sampler.rng):
            seeds.append(start(sample))
            rows = sample.renewed()
            rows.assign(seeds[-1])
            costs.append(rows.total_cost())
        return Running(seeds[np.argmin(costs)], np.zeros(k), 0)
