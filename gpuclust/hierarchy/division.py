"""A hierarchy from the top down, one depth at a time, for any way to split a cluster.

The rows are kept in an order in which every cluster is a range. So each of the n - 1 gaps between
neighbours is opened by exactly one split, and the tree is these gaps, sorted by height.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from gpuclust.hierarchy.tree import labels_after
from gpuclust.ops.portable.divisive import LOPSIDED, Level, Peeling
from gpuclust.ops.records import joined
from gpuclust.ops.sequential import linkage_matrix
from gpuclust.progress import Advance

_FEWEST_TO_PEEL = 64  # rows


class ClusterSplitter(Protocol):
    def measure(self, level: Level) -> np.ndarray:
        """The height of each cluster, which is 0 if it has no spread."""

    def split(self, level: Level, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split some clusters of the level that was last measured.

        Returns which positions go right, and a row of numbers for each cluster of the level: the
        test that sends a new row left or right. Both are arbitrary for the other clusters.
        """

    def peel(self, rows: np.ndarray) -> Peeling | None:
        """Many lopsided splits of one cluster at once, where they need no tests."""
        return None


class Goal(NamedTuple):
    """Where the tree is to be cut: one of the first two is None."""

    n_clusters: int | None
    height: float | None
    full_tree: bool


class Decisions(NamedTuple):
    """The splits above the cut, the root first."""

    tests: np.ndarray  # (splits, any)
    children: np.ndarray  # (splits, 2) left and right: a later split, or -1 - label
    members: np.ndarray  # (splits, 2) a row of each child

    def down_to(self, labels: np.ndarray) -> "Decisions":
        """For a cut of the same tree that is no lower."""
        tests, children, members = (field[: labels.max()] for field in self)
        inner = (children >= 0) & (children < len(children))
        return Decisions(tests, np.where(inner, children, -1 - labels[members]), members)


class Division(NamedTuple):
    tree: np.ndarray
    labels: np.ndarray
    decisions: Decisions


class _Pending(NamedTuple):
    """Clusters that are still to be split, as ranges of the order."""

    starts: np.ndarray
    sizes: np.ndarray
    ceilings: np.ndarray  # the heights of their parents

    def where(self, mask: np.ndarray) -> "_Pending":
        return _Pending(*(field[mask] for field in self))

    def places(self) -> np.ndarray:
        firsts = np.cumsum(self.sizes) - self.sizes
        return np.repeat(self.starts - firsts, self.sizes) + np.arange(self.sizes.sum())


class _Gaps:
    """Gap g lies between places g - 1 and g of the order; there is no gap 0."""

    def __init__(self, n: int) -> None:
        self.order = np.arange(n, dtype=np.int32)
        self.heights = np.zeros(n)
        self.ranks = np.zeros(n, np.int64)  # among equal heights, a parent's is above its child's
        self.ranges = np.zeros((n, 2), np.int64)  # of the cluster that a split divided
        self.tests: dict[int, np.ndarray] = {}

    def leave_whole(self, starts: np.ndarray, sizes: np.ndarray, heights: np.ndarray) -> None:
        """Join the rows of each cluster at its own height, in a balanced tree."""
        counts = sizes - 1
        offsets = np.arange(1, counts.sum() + 1) - np.repeat(np.cumsum(counts) - counts, counts)
        inner = np.repeat(starts, counts) + offsets
        self.heights[inner] = np.repeat(heights, counts)
        self.ranks[inner] = offsets & -offsets

    def peel(self, start: int, peeling: Peeling, ceiling: float) -> _Pending:
        """Make the splits of the cluster that begins at `start`, and return its pieces."""
        n = len(self.order)
        rows = self.order[start : start + len(peeling.turns)]
        rows[:] = rows[np.argsort(-peeling.turns, kind="stable")]
        sizes = np.bincount(peeling.turns)[::-1]  # what is left comes first
        stops = start + np.cumsum(sizes)
        heights = np.minimum.accumulate(np.minimum(peeling.heights, ceiling))[::-1]
        middles = stops[:-1]
        self.heights[middles] = heights
        self.ranks[middles] = n + stops[1:] - start
        self.ranges[middles, 0] = start
        self.ranges[middles, 1] = stops[1:]
        self.tests.update(dict.fromkeys(middles.tolist(), np.empty(0)))
        return _Pending(stops - sizes, sizes, np.append(heights[0], heights))

    def division(self, goal: Goal) -> Division:
        n = len(self.order)
        order = self.order
        gaps = 1 + np.lexsort((self.ranks[1:], self.heights[1:]))
        tree = linkage_matrix(order[gaps - 1], order[gaps], self.heights[gaps])
        above = (self.heights > 0) & (self.heights >= (goal.height or 0))
        count = min(int(above.sum()), (goal.n_clusters or n) - 1)
        labels = labels_after(tree[:, :2].astype(np.intp), n - 1 - count)
        top = gaps[::-1][:count].tolist()
        splits = {(start, stop): i for i, (start, stop) in enumerate(self.ranges[top].tolist())}
        children = [
            (splits.get((start, gap), -1), splits.get((gap, stop), -1))
            for gap, (start, stop) in zip(top, splits, strict=True)
        ]
        decisions = Decisions(
            np.array([self.tests[gap] for gap in top]) if top else np.empty((0, 0)),
            np.array(children, int).reshape(-1, 2),
            order[np.array(top, int)[:, None] + [-1, 0]],
        )
        return Division(tree, labels, decisions.down_to(labels))


def divide(splitter: ClusterSplitter, n: int, goal: Goal, advance: Advance) -> Division:
    """Split until no cluster has any spread, or until the cut is known. Advances n steps."""
    gaps = _Gaps(n)
    highest = np.empty(0)
    pending = _Pending(np.zeros(1, int), np.array([n]), np.array([np.inf]))
    while len(starts := pending.starts):
        places = pending.places()
        level = Level(gaps.order[places], pending.sizes)
        heights = np.minimum(splitter.measure(level), pending.ceilings)  # or rounding could exceed
        floor = goal.height or 0.0  # nothing lower can be above the cut
        if goal.n_clusters:
            highest = np.sort(np.append(highest, heights))[::-1][: goal.n_clusters - 1]
            if len(highest) == goal.n_clusters - 1:
                floor = highest.min(initial=np.inf)
        wanted = (heights > 0) & (goal.full_tree | (heights >= floor))
        right = np.zeros(len(level.rows), bool)
        tests = np.empty((len(starts), 0))
        if wanted.any():
            right, tests = splitter.split(level, np.flatnonzero(wanted))
        lefts = level.sizes - level.reduce(np.add, right)
        done = wanted & (lefts > 0) & (lefts < level.sizes)
        heights[wanted & ~done] = 0  # a spread too small for the arithmetic to find a side

        # NumPy sorts short integers by their digits, in linear time.
        halves = (2 * level.owners + right).astype(np.min_scalar_type(2 * len(starts)))
        gaps.order[places] = level.rows[np.argsort(halves, kind="stable")]
        gaps.leave_whole(starts[~done], level.sizes[~done], heights[~done])
        middles = starts + lefts
        gaps.heights[middles[done]] = heights[done]
        gaps.ranks[middles[done]] = n + level.sizes[done]
        gaps.ranges[middles[done]] = np.column_stack([starts, starts + level.sizes])[done]
        kept = done & (heights >= floor)
        gaps.tests.update(zip(middles[kept].tolist(), tests[kept], strict=True))

        pending = _Pending(
            np.column_stack([starts, middles])[done].ravel(),
            np.column_stack([lefts, level.sizes - lefts])[done].ravel(),
            np.repeat(heights[done], 2),
        )
        if goal.full_tree:
            pending = _peeled(pending, splitter, gaps)
        pending = pending.where(pending.sizes > 1)
        advance(len(places) - int(pending.sizes.sum()))
    return gaps.division(goal)


def _peeled(halves: _Pending, splitter: ClusterSplitter, gaps: _Gaps) -> _Pending:
    """With pieces in place of the left halves that the splitter peels."""
    lefts = halves.sizes[::2]
    lopsided = (lefts >= _FEWEST_TO_PEEL) & (lefts > LOPSIDED * halves.sizes[1::2])
    whole = np.ones(len(halves.sizes), bool)
    pieces = []
    for half in 2 * np.flatnonzero(lopsided):
        start, size, ceiling = (field[half] for field in halves)
        if peeling := splitter.peel(gaps.order[start : start + size]):
            pieces.append(gaps.peel(start, peeling, ceiling))
            whole[half] = False
    return joined([halves.where(whole), *pieces])


def descend(
    decisions: Decisions, n: int, goes_right: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """The label of each of n new rows, given which of some rows a test sends right."""
    labels = np.zeros(n, np.intp)
    waiting = {0: np.arange(n)}
    for split, (test, children) in enumerate(zip(*decisions[:2], strict=True)):
        rows = waiting.pop(split, np.empty(0, np.intp))
        if len(rows):
            right = goes_right(rows, test)
            for child, part in zip(children, (~right, right), strict=True):
                if child < 0:
                    labels[rows[part]] = -1 - child
                else:
                    waiting[child] = rows[part]
    return labels
