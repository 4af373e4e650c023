"""Searches for the nearest rows, and the minimum spanning tree that is built from them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust.kernels.cpu.boruvka import Forest
from gpuclust.ops.formulas import dissimilarities
from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import GONE, Array, Formula, Merges, Neighbours, Points, joined
from gpuclust.ops.sequential import grow_forest
from gpuclust.progress import Advance

Searcher = Callable[[Points, np.ndarray, np.ndarray, np.ndarray], Neighbours]
ReadPoints = Callable[[np.ndarray | slice], Points]

_PARTS = 8  # in which rows are read, if not all at once


class Search:
    """Results are on the host.

    For `nearest`, lists of rows and columns ascend and are never empty. Among equally near columns,
    the one with the least `row XOR column` wins: the rule is symmetric, so mutual pairs exist, and
    it pairs off equal rows all at once.

    The k nearest have shape (n, k) and float64 distances. They come nearest first, and of equally
    near rows the first. No row is its own neighbour.
    """

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def nearest(
        self,
        points: Points,
        rows: np.ndarray,
        columns: np.ndarray,
        groups: np.ndarray,
        cores: np.ndarray | None = None,
    ) -> Neighbours:
        """For each of `rows`, which are among `columns`, the nearest column of another group.

        No column counts as nearer than its entry in `cores`, which have the points' type.
        """
        ops = self.ops
        others = points.take(ops.xp, ops.upload(columns))

        def block(some: np.ndarray) -> Array:
            values = dissimilarities(points.take(ops.xp, ops.upload(some)), others, ops.xp)
            return values if cores is None else ops.xp.maximum(values, ops.upload(cores[columns]))

        return least_of_rows(ops, block, rows, columns, groups, points.values.shape[1])

    def searcher(self, points: Points, cores: np.ndarray | None = None) -> Searcher:
        """A `nearest` that may keep what it learns, for a series of searches.

        They are among these points or centroids of them, and no column returns once it has gone.
        """
        return partial(self.nearest, cores=cores)

    def spanning_tree(self, points: Points, advance: Advance) -> Merges:
        """The n - 1 edges of a minimum spanning tree, in no order."""
        return self.complete(Forest.plain(len(points)), points, advance)

    def complete(self, forest: Forest, points: Points, advance: Advance) -> Merges:
        """The same with the core distances and the lists of a new forest."""
        everyone = np.arange(len(points), dtype=np.int32)
        cores = forest.cores.astype(self.ops.float_type(points.values))
        search = self.searcher(points, cores if cores.any() else None)

        def nearest(rows: np.ndarray) -> Neighbours:
            return search(points, rows, everyone, forest.components)

        zero_is_equal = points.formula != Formula.GOWER  # which passes over blanks
        return grow_forest(forest, search_of_rounds(forest, nearest), advance, zero_is_equal)

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        """The k nearest of every row. It advances n steps."""
        n = len(points)
        parts = []
        for span in spans(n, self.ops.block_cells // n):
            rows = points.rows(span.start, span.stop)
            block = self.ops.empty((len(rows), n), points.values)
            self.ops.pairwise(rows, points, block)
            parts.append(self.in_block(block, span.start, k))
            advance(len(rows))
        return joined(parts)

    def between(self, x: Points, y: Points, k: int, advance: Advance) -> Neighbours:
        """The k nearest of y for every row of x. It advances a step for each of those."""
        parts = []
        for span in spans(len(x), self.ops.block_cells // len(y)):
            rows = x.rows(span.start, span.stop)
            block = self.ops.empty((len(rows), len(y)), x.values)
            self.ops.pairwise(rows, y, block)
            parts.append(self.in_block(block, len(y), k))
            advance(len(rows))
        return joined(parts)

    def approximates(self, n: int, d: int, k: int) -> bool:
        """Whether `among_read` saves time on so many rows by not being exact."""
        return False

    def among_read(
        self, read: ReadPoints, n: int, k: int, exact: bool, advance: Advance
    ) -> Neighbours:
        """`among_points` for Euclidean rows of which only a part is held at a time.

        Unless `exact`, the lists need hold only 95% of the true neighbours, with true distances.
        """
        parts = spans(n, -(-n // _PARTS))
        found = []
        for span in parts:
            x = read(span)
            lists = []
            for other in parts:
                y = read(other)
                near = self.between(x, y, min(k + 1, len(y)), lambda steps: None)
                lists.append(Neighbours(near.indices.T + other.start, near.values.T))
            indices, values = joined(lists)
            values[indices == np.arange(span.start, span.stop)] = np.inf
            order = np.argsort(values, axis=0, kind="stable")[:k]
            nearest = (np.take_along_axis(field, order, axis=0).T for field in (indices, values))
            found.append(Neighbours(*nearest))
            advance(len(x))
        return joined(found)

    def in_matrix(self, matrix: Array, k: int, advance: Advance) -> Neighbours:
        """The same for a square, symmetric matrix of distances."""
        n = matrix.shape[0]
        parts = []
        for span in spans(n, self.ops.block_cells // n):
            parts.append(self.in_block(matrix[span, :], span.start, k))
            advance(span.stop - span.start)
        return joined(parts)

    def in_block(self, block: Array, start: int, k: int) -> Neighbours:
        """For the rows of such a matrix from `start` on. Those past its width are new rows."""
        ops = self.ops
        xp = self.ops.xp
        (count, n) = block.shape
        rows = xp.arange(start, start + count, device=ops.device)
        own = rows[:, None] == xp.arange(n, device=ops.device)
        block = xp.where(own, ops.full(1, math.inf, block), block)
        order = xp.argsort(block, axis=1, stable=True)
        indices, values = ops.download(order[:, :k], xp.sort(block, axis=1)[:, :k])
        return Neighbours(indices.astype(np.int32), values.astype(np.float64))


def least_of_rows(
    ops: Ops,
    block: Callable[[np.ndarray], Array],
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    depth: int,
) -> Neighbours:
    """The masked minimum of each row of `block(rows)`, a few rows at a time."""
    xp = ops.xp
    best = []
    keys = []
    slots = ops.upload(columns)
    others = ops.upload(groups[columns])
    for span in spans(len(rows), ops.block_cells // (len(columns) * depth)):
        values = block(rows[span])
        same = ops.upload(groups[rows[span]])[:, None] == others
        values = xp.where(same, ops.full(1, math.inf, values), values)
        best.append(xp.min(values, axis=1))
        ties = ops.upload(rows[span])[:, None] ^ slots
        ties = xp.where(values == best[-1][:, None], ties, ops.full(1, GONE, ties))
        keys.append(xp.min(ties, axis=1))
    found, least = ops.download(xp.concat(keys), xp.concat(best))
    return Neighbours(rows ^ found, least)


def search_of_rounds(
    forest: Forest, nearest: Callable[[np.ndarray], Neighbours]
) -> Callable[[], None]:
    """For `grow_forest`, from a search for some rows' nearest in another component."""
    components = forest.components

    def search() -> None:
        # An edge that now lies inside its component is a lower bound on the row's way out.
        inside = components[forest.neighbours] == components
        stale = np.flatnonzero(inside & (forest.lengths < forest.reaches[components]))
        if len(stale):
            forest.neighbours[stale], lengths = nearest(stale.astype(np.int32))
            forest.lengths[stale] = np.maximum(lengths, forest.cores[stale])

    return search
