"""Searches for the nearest rows, and the minimum spanning tree that is built from them."""

import math
from collections.abc import Callable

import numpy as np

from gpuclust.ops.formulas import dissimilarities
from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import GONE, Array, Merges, Neighbours, Points, joined
from gpuclust.ops.sequential import join
from gpuclust.progress import Advance

Searcher = Callable[[Points, np.ndarray, np.ndarray, np.ndarray], Neighbours]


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
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        """For each of `rows`, which are among `columns`, the nearest column of another group."""
        ops = self.ops
        others = points.take(ops.xp, ops.upload(columns))

        def block(some: np.ndarray) -> Array:
            return dissimilarities(points.take(ops.xp, ops.upload(some)), others, ops.xp)

        return least_of_rows(ops, block, rows, columns, groups, points.values.shape[1])

    def searcher(self, points: Points) -> Searcher:
        """A `nearest` that may keep what it learns, for a series of searches.

        They are among these points or centroids of them, and no column returns once it has gone.
        """
        return self.nearest

    def spanning_tree(self, points: Points, advance: Advance) -> Merges:
        """The n - 1 edges of a minimum spanning tree, in no order, by Boruvka's algorithm.

        In each round, components take their shortest edge out.
        """
        rows = np.arange(len(points), dtype=np.int32)
        components = rows.copy()
        search = self.searcher(points)
        neighbours, lengths = search(points, rows, rows, components)
        chosen = rows
        edges: list[Merges] = []
        while True:
            chosen = chosen[join(components, chosen, neighbours[chosen])]
            edges.append(Merges(chosen, neighbours[chosen], lengths[chosen]))
            advance(len(chosen))
            if not components.any():
                return joined(edges)

            # Of two equal rows, one can look for both from now on.
            twins = np.maximum(chosen, neighbours[chosen])[lengths[chosen] == 0]
            neighbours[twins] = twins
            lengths[twins] = np.inf
            # The largest component sits out: the others still halve in number, and reach it.
            active = components != np.argmax(np.bincount(components))
            # An edge that now lies inside its component is a lower bound on the row's way out.
            inside = components[neighbours] == components
            shortest = _shortest(components, lengths, rows[~inside])
            stale = rows[active & inside & (lengths < shortest[components])]
            if len(stale):
                neighbours[stale], lengths[stale] = search(points, stale, rows, components)

            leaving = rows[active & (components[neighbours] != components)]
            shortest = _shortest(components, lengths, leaving)
            leaving = leaving[lengths[leaving] == shortest[components[leaving]]]
            chosen = leaving[np.unique(components[leaving], return_index=True)[1]]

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

    def in_matrix(self, matrix: Array, k: int, advance: Advance) -> Neighbours:
        """The same for a square, symmetric matrix of distances."""
        n = matrix.shape[0]
        parts = []
        for span in spans(n, self.ops.block_cells // n):
            parts.append(self.in_block(matrix[span, :], span.start, k))
            advance(span.stop - span.start)
        return joined(parts)

    def in_block(self, block: Array, start: int, k: int) -> Neighbours:
        """For the rows of such a matrix from `start` on."""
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


def _shortest(components: np.ndarray, lengths: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By component, the least length among `rows`."""
    shortest = np.full_like(lengths, np.inf)
    np.minimum.at(shortest, components[rows], lengths[rows])
    return shortest
