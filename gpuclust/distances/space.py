"""The one source of distances: n things on a device, of which any part can be compared with any.

A new kind of space defines `take` and `to`. Every other question is answered from blocks of
distances, unless the kind knows a quicker way.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuclust.distances.duplicates import first_equal_rows, first_of_each, row_hashes
from gpuclust.distances.objects import Objects
from gpuclust.distances.precomputed import condensed_size
from gpuclust.ops.formulas import paired_dissimilarities
from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.density import DenseRows, Reachability, Threshold, listed_count, rounded
from gpuclust.ops.portable.scores import Means
from gpuclust.ops.records import Array, Edges, Formula, Neighbours, Points, joined
from gpuclust.progress import Advance

_MOST_BLOCK_CELLS = 1 << 22
_PAIRS_AT_ONCE = 256  # from the diagonal of a block


@dataclass
class Space(ABC):
    """Lists of rows are on the host. Distances are counted in `unit`, which keeps them in range.

    Blocks may be the user's own memory, so never write to one.
    """

    ops: Ops
    n: int
    kind: Array  # results are returned in this array's library and on its device
    unit: float  # what a distance of 1 here is in the data's own terms

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """Some of the things, in this order."""

    @abstractmethod
    def to(self, others: Self) -> Array:
        """The distances to things in the same unit, as a contiguous block on the device."""

    def matrix(self) -> Array:
        """All n x n distances, on the device."""
        return self.to(self)

    def blocks(self, rows: np.ndarray, width: int | None = None) -> list[np.ndarray]:
        """The rows in parts whose distances to `width` things, or all, are a convenient size."""
        step = max(1, min(self.ops.block_cells, _MOST_BLOCK_CELLS) // (width or self.n))
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def paired(self, edges: Edges) -> np.ndarray:
        """The float64 distance of each of these pairs of things, on the host."""
        lengths = np.empty(len(edges.first))
        for span in spans(len(lengths), _PAIRS_AT_ONCE):
            block = self.take(edges.first[span]).to(self.take(edges.second[span]))
            lengths[span] = self.ops.download(block)[0].diagonal()
        return lengths

    def nearest(self, others: Self) -> Neighbours:
        """For each thing, the first of the nearest others and the float64 distance, on the host."""
        parts = self.blocks(np.arange(self.n), others.n)
        return joined([_least(self.take(rows).to(others), 1, self.ops) for rows in parts])

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        """Each thing's k nearest others, on the host: nearest first, and of equals the first.

        Both fields have the shape (n, k), and distances are float64. Advances n steps.
        """
        search = self.ops.search()
        parts = []
        for rows in self.blocks(np.arange(self.n)):
            parts.append(search.in_block(self.take(rows).to(self), int(rows[0]), k))
            advance(len(rows))
        return joined(parts)

    def neighbours_in(self, others: Self, k: int, advance: Advance) -> Neighbours:
        """The same among other things."""
        search = self.ops.search()
        parts = []
        for rows in self.blocks(np.arange(self.n), others.n):
            parts.append(search.in_block(self.take(rows).to(others), others.n, k))
            advance(len(rows))
        return joined(parts)

    def nearest_within(self, others: Self, radius: float) -> np.ndarray:
        """For each thing the first of the nearest others, or -1 if `dense_rows` has them apart."""
        near = self.neighbours_in(others, 1, lambda steps: None)
        real = self.ops.float_type(self._block(np.arange(1), np.arange(1)))
        return np.where(near.values[:, 0] <= rounded(radius, real), near.indices[:, 0], -1)

    def dense_rows(self, threshold: Threshold, advance: Advance) -> DenseRows:
        """The sums and the components of DBSCAN. Advances n steps."""
        return self.ops.density().dense_rows_of_blocks(self._block, threshold, advance)

    def reachability(self, min_samples: int, alpha: float, advance: Advance) -> Reachability:
        """The core distances and the spanning tree of HDBSCAN. Advances 2 n steps."""
        near = self.neighbours(listed_count(self.n, min_samples), advance)
        density = self.ops.density()
        return density.reachability_of_blocks(self._block, near, min_samples, alpha, advance)

    def originals(self) -> np.ndarray:
        """For each thing, the first that is known to equal it."""
        return np.arange(self.n)

    def mean_distances(self, codes: np.ndarray, scored: np.ndarray | None = None) -> Means:
        """From the scored things, by default all, to their own and their nearest clusters.

        The codes run from 0 with no gaps.
        """
        order = np.argsort(codes, kind="stable")
        if scored is not None:
            return self._tally(order, scored, codes)
        places = np.argsort(order)
        return Means(*(field[places] for field in self._tally(order, order, codes)))

    def within(self, codes: np.ndarray) -> float:
        """The sum, over clusters, of their pairs' distances divided by their size."""
        return float(self.mean_distances(codes).own.sum()) / 2 * self.unit

    def _block(self, rows: np.ndarray, columns: np.ndarray) -> Array:
        """The columns ascend."""
        return self.take(rows).to(self if len(columns) == self.n else self.take(columns))

    def _tally(self, order: np.ndarray, scored: np.ndarray, codes: np.ndarray) -> Means:
        def between(span: slice, columns: slice) -> Array:
            return self.take(order[span]).to(self.take(scored[columns]))

        return self.ops.scoring().means_of_blocks(between, np.bincount(codes), codes[scored])


@dataclass
class PointSpace(Space):
    """Rows under a metric of the table."""

    points: Points

    @classmethod
    def of(cls, points: Points, kind: Array, ops: Ops) -> Self:
        """The points' unit moves to the space, so that no distance can overflow."""
        return cls(ops, len(points), kind, points.unit, replace(points, unit=1.0))

    def take(self, rows: np.ndarray) -> Self:
        points = self.points.take(self.ops.xp, self.ops.upload(rows))
        return replace(self, n=len(rows), points=points)

    def to(self, others: Self) -> Array:
        block = self.ops.empty((self.n, others.n), self.points.values)
        self.ops.pairwise(self.points, others.points, block)
        return block

    def paired(self, edges: Edges) -> np.ndarray:
        ops = self.ops
        found = np.empty(len(edges.first))
        for span in spans(len(found), ops.block_cells // (4 * self.points.values.shape[1])):
            x, y = (self.take(side[span]).points for side in edges)
            (found[span],) = ops.download(paired_dissimilarities(x, y, ops.xp))
        return self.points.distances(found)

    def nearest(self, others: Self) -> Neighbours:
        step = max(1, self.ops.block_cells // others.n)
        parts = []
        for start in range(0, self.n, step):
            points = self.points.rows(start, start + step)
            # These rows lie along the block, because the kernels pad that side to whole panels.
            block = others.to(replace(self, n=len(points), points=points))
            parts.append(_least(block, 0, self.ops))
        return joined(parts)

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        return self.ops.search().among_points(self.points, k, advance)

    def neighbours_in(self, others: Self, k: int, advance: Advance) -> Neighbours:
        return self.ops.search().between(self.points, others.points, k, advance)

    def nearest_within(self, others: Self, radius: float) -> np.ndarray:
        return self.ops.density().nearest_within(self.points, others.points, radius)

    def dense_rows(self, threshold: Threshold, advance: Advance) -> DenseRows:
        return self.ops.density().dense_rows(self.points, threshold, advance)

    def reachability(self, min_samples: int, alpha: float, advance: Advance) -> Reachability:
        return self.ops.density().reachability(self.points, min_samples, alpha, advance)

    def originals(self) -> np.ndarray:
        """Equal rows have equal extremes, and only such rows need leave their device."""
        xp = self.ops.xp
        values = self.points.values
        extremes = self.ops.download(xp.min(values, axis=1), xp.max(values, axis=1))
        groups = first_of_each(row_hashes(np.column_stack(extremes)))
        suspects = np.flatnonzero(np.bincount(groups)[groups] > 1)
        first = np.arange(self.n)
        if len(suspects):
            (rows,) = self.ops.download(xp.take(values, self.ops.upload(suspects), axis=0))
            first[suspects] = suspects[first_equal_rows(rows)]
        return first

    def within(self, codes: np.ndarray) -> float:
        """Euclidean distances are squared, which makes this the sum of squares about the means."""
        points = self.points
        if not points.centroids or points.formula != Formula.SQUARES:
            return super().within(codes)
        squares = float(self.ops.scoring().scatter(points.values, codes, 1).squares.sum())
        return squares * self.unit * (self.unit if points.exponent == 0.5 else 1)

    def _tally(self, order: np.ndarray, scored: np.ndarray, codes: np.ndarray) -> Means:
        ops = self.ops
        rows = self.take(order).points
        columns = rows if scored is order else self.take(scored).points
        return ops.scoring().means_of_points(rows, columns, np.bincount(codes), codes[scored])


@dataclass
class MatrixSpace(Space):
    """Distances that are given. A part of the space is a list of rows of the same matrix."""

    # In the data's own terms: square or condensed. To predict, new things by fitted ones.
    values: Array
    rows: np.ndarray | None = None  # None for all

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, n=len(rows), rows=rows if self.rows is None else self.rows[rows])

    def to(self, others: Self) -> Array:
        ops = self.ops
        block = self.values
        if block.ndim == 1 or 2 * others.n < block.shape[1]:
            block = self._cells(others)
        else:  # whole rows are much quicker to fetch than chosen cells
            for axis, chosen in enumerate((self.rows, others.rows)):
                if chosen is not None:
                    block = ops.upload(ops.xp.take(block, ops.upload(chosen), axis=axis))
        return block if self.unit == 1 else block * (1 / self.unit)

    def matrix(self) -> Array:
        if self.rows is None and self.values.ndim == 2:
            return self.to(self)
        matrix = self.ops.empty((self.n, self.n), self.values)
        for rows in self.blocks(np.arange(self.n), 4 * self.n):  # which leaves room for indices
            matrix[int(rows[0]) : int(rows[-1]) + 1, :] = self.take(rows).to(self)
        return matrix

    def neighbours(self, k: int, advance: Advance) -> Neighbours:
        return self.ops.search().in_matrix(self.matrix(), k, advance)

    def originals(self) -> np.ndarray:
        """Only a row with a second zero can have an equal."""
        ops = self.ops
        xp = ops.xp
        matrix = self.matrix()
        first = np.arange(self.n)
        counts = []
        for rows in self.blocks(first):
            block = matrix[int(rows[0]) : int(rows[-1]) + 1, :]
            counts.append(xp.sum(xp.astype(block == 0, xp.int8), axis=1))
        suspects = np.flatnonzero(ops.download(xp.concat(counts))[0] > 1)
        if len(suspects):
            blocks = (self.take(rows).to(self) for rows in self.blocks(suspects))
            hashes = [row_hashes(ops.download(block)[0]) for block in blocks]
            first[suspects] = suspects[first_of_each(np.concatenate(hashes))]
        return first

    def mean_distances(self, codes: np.ndarray, scored: np.ndarray | None = None) -> Means:
        """By whole rows, where all are scored."""
        if scored is not None or self.values.ndim == 1:
            return super().mean_distances(codes, scored)
        ops = self.ops
        order = np.argsort(codes, kind="stable")

        def between(span: slice, columns: slice) -> Array:
            return ops.upload(self.take(order[span]).to(self)[:, columns])

        return ops.scoring().means_of_blocks(between, np.bincount(codes), codes, least_rows=1)

    def _cells(self, others: Self) -> Array:
        xp = self.ops.xp
        lists = (np.arange(part.n) if part.rows is None else part.rows for part in (self, others))
        left, right = (self.ops.upload(rows.astype(np.int64)) for rows in lists)
        i = left[:, None]
        j = right[None, :]
        if self.values.ndim == 2:
            at = xp.reshape(i * self.values.shape[1] + j, (-1,))
            return xp.reshape(xp.take(xp.reshape(self.values, (-1,)), at), (self.n, others.n))
        size = condensed_size(self.values.shape[0])
        low = xp.minimum(i, j)
        apart = i != j
        at = low * (2 * size - low - 3) // 2 + xp.maximum(i, j) - 1
        at = xp.reshape(at * xp.astype(apart, xp.int64), (-1,))
        block = xp.reshape(xp.take(self.values, at), (self.n, others.n))
        block *= xp.astype(apart, block.dtype)
        return block


@dataclass
class ObjectSpace(Space):
    """Strings, sequences or any objects, whose distances are computed on the host."""

    objects: Objects

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, n=len(rows), objects=self.objects.take(rows))

    def to(self, others: Self) -> Array:
        return self.ops.upload(self.objects.to(others.objects))

    def matrix(self) -> Array:
        return self.ops.upload(self.objects.square().array)

    def paired(self, edges: Edges) -> np.ndarray:
        take = self.objects.take
        return np.array([take([i]).to(take([j]))[0, 0] for i, j in zip(*edges, strict=True)])

    def nearest(self, others: Self) -> Neighbours:
        return self.objects.nearest(others.objects)

    def originals(self) -> np.ndarray:
        return self.objects.originals()


def _least(block: Array, axis: int, ops: Ops) -> Neighbours:
    indices, values = ops.download(ops.xp.argmin(block, axis=axis), ops.xp.min(block, axis=axis))
    return Neighbours(indices, values.astype(np.float64))
