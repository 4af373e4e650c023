"""Bisecting k-means to a given number of clusters: one run of Lloyd's loop for each split.

That gives it the starts, weights and sparse rows of k-means. For a whole tree, `bisecting` splits
all clusters of a depth at once instead.
"""

import heapq
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclust.data.arguments import as_cluster_count, as_count, as_generator
from gpuclust.data.memory import require_memory
from gpuclust.estimator import unchanged_on_failure
from gpuclust.hierarchy.division import Decisions, descend
from gpuclust.ops.plan import LloydSpace
from gpuclust.ops.portable.partition import Assignment, Prototypes
from gpuclust.ops.records import Array
from gpuclust.partition.base import as_share, as_word
from gpuclust.partition.kmeans import USUAL_ITERATIONS, MeansPartitioner, check_route
from gpuclust.partition.lloyd import Partition, Start, best_of, one_cluster
from gpuclust.partition.seeding import as_starts
from gpuclust.progress import Advance, progress_bar
from gpuclust.rows.assignment import assignment_of, nearest_labels
from gpuclust.rows.memory import SingleBlock
from gpuclust.rows.prediction import LABELS, for_each_row
from gpuclust.rows.upload import Loaded

_USUAL_STARTS = {"k-means++": 1, "random": 1}


class _Cluster(NamedTuple):
    """A leaf of the tree so far. They sort in the order in which they are to be split."""

    urgency: float  # minus its cost or its weight
    path: tuple[int, ...]  # its side of each split above it
    parent: int  # the last of those splits
    rows: np.ndarray
    mean: np.ndarray
    cost: float


class BisectingKMeans(MeansPartitioner):
    """Split one cluster at a time by 2-means, with scikit-learn's arguments and attributes.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random" or function
        The start of each split. A function is called as `init(X, 2, random_state)`.
    n_init : int
        How many starts each split tries.
    max_iter, tol
        Of each split, as for `KMeans`.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}
        Which cluster is split next: that of the greatest sum of squares, or of the greatest weight.
    feature_weights, random_state, device, verbose, algorithm, copy_x
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_clusters_, n_features_in_, feature_names_in_, device_
        As for `KMeans`. Clusters are numbered from one side of the tree to the other.
    n_iter_ : int
        The most iterations of any split.

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [2], [20], [22], [90], [92]])
    >>> sorted(model.cluster_centers_[:, 0].tolist())
    [1.0, 21.0, 91.0]
    >>> model.cluster_centers_[model.predict([[15]])]
    array([[21.]])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 0.0,
        bisecting_strategy: str = "biggest_inertia",
        feature_weights: Any = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        algorithm: str = "lloyd",
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.bisecting_strategy = bisecting_strategy
        self.feature_weights = feature_weights
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.algorithm = algorithm
        self.copy_x = copy_x

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, which have to be in memory."""
        k = as_count(self.n_clusters, "n_clusters")
        as_word(self.bisecting_strategy, "bisecting_strategy", "biggest_inertia", "largest_cluster")
        check_route(self.algorithm, self.copy_x)
        if not (isinstance(self.init, str) or callable(self.init)):
            raise ValueError(
                'each split needs its own start: init must be "k-means++", "random" or a function'
            )
        rng = as_generator(self.random_state)
        starts = as_starts(self._init(2), self.n_init, _USUAL_STARTS, np.ones(2), rng)
        blocks = SingleBlock(X, sample_weight, self._workload(2 * k.bit_length(), USUAL_ITERATIONS))
        with unchanged_on_failure(self):
            blocks.learn(self._learn_columns)
            as_cluster_count(k, len(blocks))
            blocks.workload = blocks.workload._replace(workspace=LloydSpace(2, len(blocks)))
            title = f"{type(self).__name__} of {len(blocks):,} rows"
            with (
                assignment_of(blocks, self._loader()) as (rows, self.device_),
                progress_bar(title, k - 1, self.verbose) as advance,
            ):
                assert isinstance(rows, Assignment)
                best, self._decisions = self._grow(rows, starts, k, advance)
                self._keep(best, blocks, self._loader(), k)
            self._keep_centres(best.prototypes, blocks)
        return self

    def predict(self, X: Any) -> Array:
        """Send each row down the splits, each time to the nearer half.

        Centres that were edited have no splits, so each row then goes to the nearest of all.
        """
        blocks, prototypes = self._new_rows(X)
        if not (hasattr(self, "_decisions") and _are_leaves(prototypes.means, self._decisions)):
            return super().predict(X)
        return for_each_row(blocks, self._loader(), partial(_labels, self._decisions), LABELS)

    def _grow(
        self, rows: Assignment, starts: list[Start], k: int, advance: Advance
    ) -> tuple[Partition, Decisions]:
        max_iter = as_count(self.max_iter, "max_iter")
        tol = as_share(self.tol, "tol")
        _require_room(rows)
        whole = one_cluster(rows)
        root = _Cluster(
            0, (), -1, np.arange(len(rows.table)), whole.prototypes.means[0], whole.cost
        )
        waiting = [root]
        leaves = []
        splits: list[tuple[_Cluster, np.ndarray]] = []  # with the means of its halves
        iterations = 1
        while waiting and len(splits) < k - 1:
            cluster = heapq.heappop(waiting)
            own = _some(rows, cluster.rows)
            fit = best_of(own, starts, max_iter, tol)
            if len(fit.sizes) < 2:  # its rows are all equal
                leaves.append(cluster)
                continue
            for half in self._halves(cluster, own, fit, len(splits)):
                heapq.heappush(waiting, half)
            splits.append((cluster, fit.prototypes.means))
            iterations = max(iterations, fit.iterations)
            advance(1)
        leaves = sorted(leaves + waiting, key=lambda leaf: leaf.path)
        return _partition(leaves, iterations, rows), _decisions(splits, leaves)

    def _halves(
        self, cluster: _Cluster, rows: Assignment, fit: Partition, split: int
    ) -> list[_Cluster]:
        costs = rows.weighted(rows.potential(fit.prototypes))
        sides, costs = rows.ops.download(fit.labels, costs)
        costs = np.bincount(sides, costs)
        sizes = costs if self.bisecting_strategy == "biggest_inertia" else fit.sizes
        return [
            _Cluster(
                urgency=-sizes[side],
                path=(*cluster.path, side),
                parent=split,
                rows=cluster.rows[sides == side],
                mean=fit.prototypes.means[side],
                cost=costs[side],
            )
            for side in (0, 1)
        ]


def _require_room(rows: Assignment) -> None:
    """The rows of a cluster are copied for its split."""
    numbers = rows.table.numbers
    size = numbers.size * rows.ops.float_type(numbers).itemsize
    what = f"Bisecting {len(rows.table):,} rows"
    require_memory(size, rows.ops.free_memory(), what, "Use float32 data, or SampledClustering.")


def _some(rows: Assignment, chosen: np.ndarray) -> Assignment:
    table = rows.table
    return rows.ops.assignment(table if len(chosen) == len(table) else table.take(chosen, rows.ops))


def _partition(leaves: list[_Cluster], iterations: int, rows: Assignment) -> Partition:
    labels = np.empty(len(rows.table), np.int32)
    for label, leaf in enumerate(leaves):
        labels[leaf.rows] = label
    prototypes = Prototypes.of_means(np.array([leaf.mean for leaf in leaves]))
    cost = float(sum(leaf.cost for leaf in leaves))
    sizes = np.bincount(labels, *rows.ops.download(rows.weights()))
    return Partition(prototypes, rows.ops.upload(labels), cost, iterations, sizes)


def _decisions(splits: list[tuple[_Cluster, np.ndarray]], leaves: list[_Cluster]) -> Decisions:
    """A test is the means of the two halves, of shape (2, d)."""
    children, members = np.zeros((2, len(splits), 2), np.int64)
    inner = [(split, cluster) for split, (cluster, _) in enumerate(splits)]
    for child, cluster in inner + [(-1 - label, leaf) for label, leaf in enumerate(leaves)]:
        if cluster.path:
            children[cluster.parent, cluster.path[-1]] = child
            members[cluster.parent, cluster.path[-1]] = cluster.rows[0]
    mean = leaves[0].mean
    tests = np.array([means for _, means in splits], mean.dtype).reshape(-1, 2, len(mean))
    return Decisions(tests, children, members)


def _are_leaves(means: np.ndarray, decisions: Decisions) -> bool:
    ends = decisions.children < 0
    leaves = decisions.tests[ends][np.argsort(-decisions.children[ends])]
    return np.array_equal(means, leaves)


def _labels(decisions: Decisions, loaded: Loaded) -> Array:
    rows = loaded.assignment()

    def goes_right(chosen: np.ndarray, means: np.ndarray) -> np.ndarray:
        sides = nearest_labels(Prototypes.of_means(means), _some(rows, chosen))
        return rows.ops.download(sides)[0] > 0

    return rows.ops.upload(descend(decisions, len(rows.table), goes_right).astype(np.int32))
