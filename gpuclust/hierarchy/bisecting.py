"""Bisecting k-means: Lloyd's algorithm with two means, in all clusters of a depth at once.

Two means part the rows by a plane. Rows are taken relative to their cluster's first, the anchor,
so precision follows the size of a cluster and not its distance from the origin.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_memory
from gpuclust.distances import catalogue
from gpuclust.distances.metric import Metric, prepare
from gpuclust.distances.precomputed import warn_if_distances
from gpuclust.hierarchy.division import ClusterSplitter, Decisions, descend
from gpuclust.ops.choice import back_end
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.divisive import Level
from gpuclust.ops.records import Points

METRICS = tuple(name for name, definition in catalogue.METRICS.items() if definition.centroids)

_MAX_ITER, _TOL = 100, 1e-3  # Lloyd ends when the sum of squares between the halves gains less
# A plane moves right by this share of the gap between the means. Rows midway between them, which
# are common on a lattice, then go left in any arithmetic.
_NUDGE = 2.0**-18
_WORKING_COPIES = 6
_BYTES_PER_ROW = 200
_PASSES = 300  # over the table, in a typical fit


class Bisector(ClusterSplitter):
    """A height is the distance of two rows that have the cluster's sum of squares.

    A test is the anchor, the normal and the offset of a plane, in the units of the data.
    """

    def __init__(self, points: Points, metric: Metric, rng: np.random.Generator, ops: Ops) -> None:
        self.points = points
        self.ops = ops
        self.splits = ops.splits()
        self.size = _size(points, metric)
        self.stretch = np.ones(metric.width)
        if metric.weights is not None and metric.definition.degree:
            self.stretch = np.sqrt(metric.weights / metric.weights.max())
        # A cluster's draw depends on that cluster alone, and so not on where the tree is cut.
        self.draws = rng.random(2 * len(points))

    def measure(self, level: Level) -> np.ndarray:
        ops = self.ops
        xp = self.ops.xp
        values = self.points.values
        self.anchors = self.ops.take(values, level.rows[level.edges[:-1]])
        self.local = self.splits.less_centres(values, level, self.anchors)
        if (self.stretch != 1).any():
            self.local *= xp.astype(ops.upload(self.stretch), values.dtype)
        self.sides = xp.zeros(len(level.rows), dtype=xp.int32, device=ops.device)
        everything = np.zeros((len(level.sizes), len(self.stretch) + 1))
        everything[:, -1] = -1
        self.totals = self._right_sums(level, np.arange(len(level.sizes)), everything)
        means = xp.astype(ops.upload(_means(self.totals)), values.dtype)
        self.costs = self.splits.squared_gaps(self.local, level, means).astype(np.float64)
        return self.points.distances(2 * level.reduce(np.add, self.costs))

    def split(self, level: Level, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Starts from a row drawn by its cost, and that row's mirror image in the mean."""
        drawn, anchors = self.ops.download(
            self.ops.take(self.local, self._draw(level)), self.anchors
        )
        planes = _between(2 * _means(self.totals) - drawn, drawn)
        best = np.zeros(len(drawn))
        for remaining in reversed(range(_MAX_ITER)):
            right = self._right_sums(level, clusters, planes[clusters])
            left = self.totals[clusters] - right
            with np.errstate(invalid="ignore", divide="ignore"):  # an empty side ends it
                lows, highs = _means(left), _means(right)
                gaps = highs - lows
                between = left[:, -1] * right[:, -1] * np.vecdot(gaps, gaps)
            going = (between > best[clusters] * (1 + _TOL)) & (level.sizes[clusters] > 2)
            clusters = clusters[going]
            if not (remaining and len(clusters)):
                break
            best[clusters], planes[clusters] = between[going], _between(lows[going], highs[going])
        normals = planes[:, :-1] * self.stretch
        offsets = planes[:, -1] * self.size
        tests = np.column_stack([anchors.astype(np.float64) * self.size, normals, offsets])
        return self.ops.download(self.sides)[0] > 0, tests

    def _draw(self, level: Level) -> np.ndarray:
        """A position of each cluster, in proportion to its cost."""
        sums = level.reduce(np.add, self.costs)
        firsts = level.edges[:-1]
        # Whole numbers, whose running sum carries no rounding from one cluster into the next.
        tickets = (self.costs / np.where(sums > 0, sums, 1)[level.owners] * 2**31).astype(np.int64)
        running = np.cumsum(tickets)
        shares = self.draws[level.rows[firsts] + level.sizes - 1]
        winning = (shares * level.reduce(np.add, tickets)).astype(np.int64)
        return level.first(running > ((running - tickets)[firsts] + winning)[level.owners])

    def _right_sums(self, level: Level, clusters: np.ndarray, planes: np.ndarray) -> np.ndarray:
        """By cluster, of which each is cut into runs."""
        run = self.splits.run
        counts = -(-level.sizes[clusters] // run)
        owners = np.repeat(np.arange(len(clusters)), counts)
        firsts = np.cumsum(counts) - counts
        starts = level.edges[clusters][owners] + run * (np.arange(len(owners)) - firsts[owners])
        stops = np.minimum(starts + run, level.edges[clusters + 1][owners])
        runs = np.column_stack([starts, stops, owners]).astype(np.int32)
        sums = self.splits.right_sums(self.local, runs, planes, self.sides)
        return sums if len(sums) == len(clusters) else np.add.reduceat(sums, firsts)


@contextmanager
def bisector_of(
    source: Source, metric: Metric, rng: np.random.Generator, max_memory: float | None, device: str
) -> Iterator[Bisector]:
    """On the chosen device."""
    n, d = source.shape
    needed = n * (_WORKING_COPIES * d * source.itemsize + _BYTES_PER_ROW)
    job = metric.job("bisecting k-means", source, n * d * _PASSES, needed)
    with back_end(source.array, device, job) as ops:
        title = f"Bisecting {n:,} rows"
        way_out = "Use float32 data, or SampledClustering."
        require_memory(needed, ops.free_memory(), title, way_out, max_memory)
        warn_if_distances(source, metric, ops)
        yield Bisector(prepare(metric, ops, source)[0], metric, rng, ops)


def predict_by_planes(
    decisions: Decisions, source: Source, metric: Metric, device: str
) -> np.ndarray:
    n, d = source.shape
    with back_end(source.array, device) as ops:
        xp = ops.xp
        (points,) = prepare(metric, ops, source)

        def goes_right(rows: np.ndarray, test: np.ndarray) -> np.ndarray:
            values = xp.astype(xp.take(points.values, ops.upload(rows), axis=0), xp.float64)
            gaps = values * _size(points, metric) - ops.upload(test[:d])
            return ops.download(xp.sum(gaps * ops.upload(test[d:-1]), axis=1))[0] > test[-1]

        return descend(decisions, n, goes_right)


def _size(points: Points, metric: Metric) -> float:
    """The power of two by which `prepare` divided the rows."""
    if not metric.definition.degree:
        return 1.0
    heaviest = 1 if metric.weights is None else metric.weights.max()
    return float(2 ** np.round((np.log2(points.unit) / points.exponent - np.log2(heaviest)) / 2))


def _means(sums: np.ndarray) -> np.ndarray:
    return sums[:, :-1] / sums[:, -1:]


def _between(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """The planes midway between pairs of points, with the second on the right."""
    normals = highs - lows
    return np.column_stack([normals, np.vecdot(normals, lows + (0.5 + _NUDGE) * normals)])
