"""The primitives in the array API alone: their specification, and the route for other devices.

The standard has no scatter, so the matrix is square and is written a slice at a time.
"""

import math
from collections.abc import Callable, Iterator

import array_api_compat as compat
import numpy as np

from gpuclust.kernels import formulas
from gpuclust.ops.contract import Ops
from gpuclust.ops.queue import merge_closest
from gpuclust.ops.records import (
    GONE,
    Array,
    Centroids,
    Formula,
    Matrix,
    Merges,
    Method,
    Neighbours,
    Points,
    Queue,
)
from gpuclust.ops.transfer import to_numpy


class PortableOps(Ops):
    block_cells = 1 << 22

    def __init__(self, like: Array) -> None:
        self.xp, self.device = compat.array_namespace(like), compat.device(like)
        self.name = str(self.device)

    def upload(self, array: Array) -> Array:
        return self.xp.asarray(array, device=self.device)

    def download(self, *arrays: Array) -> list[np.ndarray]:
        return [np.array(to_numpy(array)) for array in arrays]

    def free_memory(self) -> float:
        return math.inf  # the standard has no way to ask

    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        for span in self._spans(len(x), len(y) * y.values.shape[1]):
            block = self._dissimilarities(x.rows(span.start, span.stop), y)
            out[span, :] = x.unit * block**x.exponent

    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        others = self._take_points(points, columns)

        def block(some: np.ndarray) -> Array:
            return self._dissimilarities(self._take_points(points, some), others)

        return self.least(block, rows, columns, groups, points.values.shape[1])

    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        values = centroids.points.values
        masses = centroids.points.masses
        sizes = centroids.sizes
        for a, b, height in zip(*(field.tolist() for field in merges), strict=True):
            gap = (values[b, ::2] - values[a, ::2]) + (values[b, 1::2] - values[a, 1::2])
            values[a, 1::2] += sizes[b] / (sizes[a] + sizes[b]) * gap
            if centroids.points.formula == Formula.SPREADS:
                masses[a] = formulas.merged_spread(sizes[a], sizes[b], masses[a], masses[b], height)
            sizes[a] = formulas.merged_size(centroids.method, sizes[a], sizes[b])
            if centroids.method == Method.WARD:
                masses[a] = 0.5 / sizes[a]

    def merge_closest_centroids(self, centroids: Centroids, queue: Queue, count: int) -> Merges:
        def row(slot: int) -> np.ndarray:
            others = self._take_points(centroids.points, queue.live)
            found = self._dissimilarities(centroids.points.rows(slot, slot + 1), others)
            return self.download(found[0, :])[0]

        return merge_closest(queue, count, row, lambda m: self.merge_centroids(centroids, m))

    def matrix_cells(self, n: int) -> int:
        return n * n

    def new_matrix(self, method: Method, sizes: Array) -> Matrix:
        n = sizes.shape[0]
        return Matrix(
            method, n, self.xp.zeros((n, n), dtype=sizes.dtype, device=self.device), sizes
        )

    def load_condensed(self, matrix: Matrix, condensed: Array) -> None:
        for i in range(matrix.n - 1):
            start = formulas.cell(matrix.n, i, i + 1)
            self._store_row(matrix, i, i + 1, condensed[start : start + matrix.n - i - 1])

    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        def fold(part: Array, pairs: int) -> Array:
            left = part[: 2 * pairs : 2, :]
            right = part[1 : 2 * pairs : 2, :]
            merged = self._lance_williams(matrix.method, left, right, 0.0, 1.0, 1.0, 1.0)
            single = part.shape[0] > 2 * pairs
            return self.xp.concat([merged, part[2 * pairs :, :]]) if single else merged

        if pairs:
            block = fold(fold(block, min(pairs, count)).T, pairs).T
        for g in range(min(count, matrix.n - first - 1)):
            self._store_row(matrix, first + g, first + g + 1, block[g, g + 1 :])

    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        def block(some: np.ndarray) -> Array:
            return self._take(self._take(matrix.cells, some), live, axis=1)

        slots = np.arange(matrix.n, dtype=np.int32)
        return self.least(block, rows, live, slots, -(-matrix.n // len(live)))

    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        self._update_rows(matrix, merges)
        return self.row_min(matrix, rows, live)

    def _update_rows(self, matrix: Matrix, merges: Merges) -> None:
        cells = matrix.cells
        sizes = matrix.sizes
        for a, b in zip(merges.keep.tolist(), merges.drop.tolist(), strict=True):
            merged = self._lance_williams(
                matrix.method, cells[a, :], cells[b, :], cells[a, b], sizes[a], sizes[b], sizes
            )
            self._store_row(matrix, a, 0, merged)
            sizes[a] = formulas.merged_size(matrix.method, sizes[a], sizes[b])

    def merge_closest_rows(self, matrix: Matrix, queue: Queue, count: int) -> Merges:
        def row(slot: int) -> np.ndarray:
            return self.download(self._take(matrix.cells[slot, :], queue.live))[0]

        return merge_closest(queue, count, row, lambda m: self._update_rows(matrix, m))

    def _spans(self, rows: int, cells_per_row: int) -> Iterator[slice]:
        step = max(1, self.block_cells // cells_per_row)
        return (slice(start, min(start + step, rows)) for start in range(0, rows, step))

    def _take(self, array: Array, indices: np.ndarray, axis: int = 0) -> Array:
        return self.xp.take(array, self.upload(indices), axis=axis)

    def _take_points(self, points: Points, rows: np.ndarray) -> Points:
        return points.take(self.xp, self.upload(rows))

    def _store_row(self, matrix: Matrix, i: int, start: int, values: Array) -> None:
        matrix.cells[i, start:] = values
        matrix.cells[start:, i] = values

    def _dissimilarities(self, x: Points, y: Points) -> Array:
        if x.formula == Formula.GOWER:
            return self._gower(x, y)
        xp = self.xp
        gaps = x.values[:, None, :] - y.values[None, :, :]
        masses = x.masses[:, None] + y.masses[None, :]
        if x.formula >= Formula.CENTROIDS:
            totals = xp.sum((gaps[..., ::2] + gaps[..., 1::2]) ** 2, axis=-1)
            return totals + masses if x.formula == Formula.SPREADS else totals / masses
        if x.formula == Formula.SQUARES:
            return xp.sum(gaps * gaps, axis=-1)
        if x.formula == Formula.LARGEST:
            return xp.max(xp.abs(gaps), axis=-1)
        if x.formula == Formula.MISMATCHES:
            unequal = x.values[:, None, :] != y.values[None, :, :]
            totals = xp.sum(x.weights * xp.astype(unequal, gaps.dtype), axis=-1)
            return totals / xp.where(totals > 0, masses + x.p * totals, xp.ones_like(totals))
        return xp.sum(x.weights * xp.abs(gaps) ** x.p, axis=-1)

    def _gower(self, x: Points, y: Points) -> Array:
        xp = self.xp
        weights, slopes, caps = (xp.reshape(x.weights, (3, -1))[part, :] for part in range(3))
        with np.errstate(invalid="ignore"):  # NaN is how a column drops out
            terms = xp.abs(x.values[:, None, :] - y.values[None, :, :]) * slopes
        dropped = xp.isnan(terms)
        zero = self.full(1, 0, terms)
        totals = xp.sum(xp.where(dropped, zero, xp.minimum(terms, caps)), axis=-1)
        counted = xp.sum(xp.where(dropped, zero, weights), axis=-1)
        ratios = totals / xp.where(counted > 0, counted, zero + 1)
        return xp.where(counted > 0, ratios, xp.maximum(x.masses[:, None], y.masses[None, :])) + x.p

    def least(
        self,
        block: Callable[[np.ndarray], Array],
        rows: np.ndarray,
        columns: np.ndarray,
        groups: np.ndarray,
        depth: int,
    ) -> Neighbours:
        """The masked minimum of each row of `block(rows)`, a few rows at a time."""
        xp = self.xp
        best = []
        keys = []
        slots = self.upload(columns)
        others = self.upload(groups[columns])
        for span in self._spans(len(rows), len(columns) * depth):
            values = block(rows[span])
            same = self.upload(groups[rows[span]])[:, None] == others
            values = xp.where(same, self.full(1, math.inf, values), values)
            best.append(xp.min(values, axis=1))
            ties = self.upload(rows[span])[:, None] ^ slots
            ties = xp.where(values == best[-1][:, None], ties, self.full(1, GONE, ties))
            keys.append(xp.min(ties, axis=1))
        found, least = self.download(xp.concat(keys), xp.concat(best))
        return Neighbours(rows ^ found, least)

    def _lance_williams(
        self,
        method: Method,
        to_a: Array,
        to_b: Array,
        between: Array,
        size_a: Array,
        size_b: Array,
        sizes: Array,
    ) -> Array:
        xp = self.xp
        both = size_a + size_b
        if method in (Method.SINGLE, Method.COMPLETE):
            return (xp.minimum if method == Method.SINGLE else xp.maximum)(to_a, to_b)
        if method == Method.WARD:
            total = (size_a + sizes) * to_a + (size_b + sizes) * to_b - sizes * between
            result = total / (both + sizes)
        else:
            result = to_a + size_b / both * (to_b - to_a)
            if method.geometric:
                result = result - size_b / both * (size_a / both) * between
        return xp.maximum(result, xp.zeros_like(result))
