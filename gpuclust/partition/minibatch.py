"""k-means by the online update."""

from typing import Any, Self

import numpy as np

from gpuclust.data.arguments import as_cluster_count, as_count, as_flag, as_generator
from gpuclust.data.fitted import require_shape
from gpuclust.data.warning import warn_caller
from gpuclust.estimator import device_after_fit, unchanged_on_failure
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Prototypes
from gpuclust.partition.base import as_share
from gpuclust.partition.kmeans import USUAL_ITERATIONS, MeansPartitioner
from gpuclust.partition.lloyd import finish, one_cluster, settle
from gpuclust.partition.online import (
    BatchSchedule,
    Running,
    Sampler,
    absorb,
    reassigned,
    run_batches,
)
from gpuclust.partition.seeding import as_starts
from gpuclust.progress import progress_bar
from gpuclust.rows.assignment import Assigner, assignment_of, in_precision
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
        How many starts to compare on a sample; "auto" is 1 for k-means++ and otherwise 3.
    max_iter : int
        The most passes over the data.
    batch_size : int
    max_no_improvement : int or None
        Stop after this many batches in a row that do not lower the smoothed cost.
    tol : float
        If above 0, also stop when the squared moves of all centres in one batch add up to no more
        than this share of the columns' mean variance.
    init_size : int, optional
        The size of the sample for the starts. By default 3 batches, and at least 3 rows a cluster.
    reassignment_ratio : float
        Move each centre with less than this share of the heaviest centre's weight to a random row.
        With the default of 0, small clusters are kept, and only a centre that gets no row moves.
    compute_labels : bool
        False saves the last pass over the rows. There are then no `labels_`, and `inertia_` is an
        estimate from the latest batches.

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
        tol: float = 0.0,
        init_size: int | None = None,
        reassignment_ratio: float = 0.0,
        compute_labels: bool = True,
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
        self.tol = tol
        self.init_size = init_size
        self.reassignment_ratio = reassignment_ratio
        self.compute_labels = compute_labels
        self.feature_weights = feature_weights
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start afresh, absorb random batches of X, and label all of its rows."""
        rng = as_generator(self.random_state)
        labelled = as_flag(self.compute_labels, "compute_labels")
        with unchanged_on_failure(self):
            blocks = self._first_rows(X, sample_weight)
            with assignment_of(blocks, self._loader()) as (rows, self.device_):
                sampler = Sampler(rows.table, rows.ops, rng)
                schedule = self._schedule(sampler)
                state = self._start(sampler)
                title = f"{type(self).__name__} of {len(blocks):,} rows"
                with progress_bar(title, schedule.most_steps, self.verbose) as advance:
                    state, mean_cost = run_batches(sampler, state, schedule, advance)
                self.n_iter_ = -(-state.steps * schedule.batch_size // len(sampler))
                if labelled:
                    state = self._label_all(rows, state, blocks)
                else:
                    self._keep_estimate(mean_cost, blocks)
            self._keep_state(state, blocks)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Absorb X as one batch. The first batch also gives the start."""
        first = not hasattr(self, "cluster_centers_")
        labelled = as_flag(self.compute_labels, "compute_labels")
        ratio = as_share(self.reassignment_ratio, "reassignment_ratio")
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
                state, mean_cost = absorb(rows.table, state, rows.ops)
                if ratio:  # each step has its own draws, and the model stores no generator
                    seed = int(as_generator(self.random_state).integers(2**63))
                    rng = np.random.default_rng([seed, state.steps])
                    state = reassigned(rows.table, state, ratio, rng, rows.ops)
                if labelled:
                    rows.assign(state.prototypes)
                    self.inertia_ = rows.total_cost()
                    self.labels_ = blocks.returned(rows.labels)
                else:
                    self._keep_estimate(mean_cost, blocks)
            self._keep_state(state, blocks)
        return self

    def _schedule(self, sampler: Sampler) -> BatchSchedule:
        size = min(as_count(self.batch_size, "batch_size"), len(sampler))
        patience = self.max_no_improvement
        movement = as_share(self.tol, "tol")
        if movement:
            whole = one_cluster(sampler.ops.assignment(sampler.table))
            movement *= whole.cost / whole.sizes[0] / len(self._scales)
        return BatchSchedule(
            batch_size=size,
            most_steps=as_count(self.max_iter, "max_iter") * len(sampler) // size,
            patience=None if patience is None else as_count(patience, "max_no_improvement", 0),
            least_movement=movement,
            reassignment_ratio=as_share(self.reassignment_ratio, "reassignment_ratio"),
        )

    def _label_all(self, rows: Assigner, state: Running, blocks: SingleBlock) -> Running:
        """Centres that get no row are moved, or else dropped."""
        prototypes, statistics = settle(rows, state.prototypes)
        best = finish(rows, prototypes, statistics, self.n_iter_)
        self._keep(best, blocks, self._loader(), self.n_clusters)
        return Running(best.prototypes, state.seen[statistics.weights > 0], state.steps)

    def _keep_estimate(self, mean_cost: float, blocks: SingleBlock) -> None:
        weights = blocks.block.weights
        self.inertia_ = float(mean_cost * (len(blocks) if weights is None else weights.sum()))
        if hasattr(self, "labels_"):  # of other centres
            del self.labels_

    def _keep_state(self, state: Running, blocks: SingleBlock) -> None:
        self._keep_centres(state.prototypes, blocks)
        self._seen = state.seen
        self.n_steps_ = state.steps
        self.n_clusters_ = len(state.seen)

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
        size = as_count(self.init_size, "init_size")
        return size if size >= self.n_clusters else 3 * int(self.n_clusters)

    def _start(self, sampler: Sampler) -> Running:
        """The start of least cost on a sample."""
        k = int(self.n_clusters)
        if self.init_size is not None and self.init_size < k:
            message = f"init_size={self.init_size} should be larger than n_clusters={k}"
            warn_caller(f"{message}, so the starts use {3 * k} rows", RuntimeWarning)
        sample = sampler.ops.assignment(sampler.draw(self._sample_size(), ascending=True))
        seeds = []
        costs = []
        for start in as_starts(self._init(k), self.n_init, _USUAL_STARTS, np.ones(k), sampler.rng):
            seeds.append(start(sample))
            rows = sample.renewed()
            rows.assign(seeds[-1])
            costs.append(rows.total_cost())
        return Running(seeds[np.argmin(costs)], np.zeros(k), 0)
