"""Distances between clusters as they merge: from centroids, a matrix, or the clusters' points."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from gpuclust.kernels import formulas
from gpuclust.kernels.cpu import contraction
from gpuclust.ops.formulas import dissimilarities
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.neighbours import least_of_rows
from gpuclust.ops.records import (
    GONE,
    Array,
    Centroids,
    Edges,
    Formula,
    Matrix,
    Merges,
    Method,
    Neighbours,
    Points,
    Queue,
    joined,
)
from gpuclust.progress import Advance


class Agglomeration:
    """Merges, and the searches between them. Ties go as in `Search.nearest`.

    The array API has no scatter, so here the matrix is square and is written a slice at a time.
    """

    condensed = False  # whether the matrix has SciPy's condensed layout

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def merge_few(self, points: Points, method: Method, most_cells: int) -> Merges | None:
        """All merges in one call, if the points are so few that this is quicker than rounds.

        The heights are the points' distances. Ties are left to the rounds and their rule.
        """
        return None

    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        """Merge disjoint pairs."""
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
        """Merge the closest pair `count` times, updating the queue's arrays. First wins a tie."""

        def row(slot: int) -> np.ndarray:
            others = centroids.points.take(self.ops.xp, self.ops.upload(queue.live))
            found = dissimilarities(centroids.points.rows(slot, slot + 1), others, self.ops.xp)
            return self.ops.download(found[0, :])[0]

        return merge_closest(queue, count, row, lambda m: self.merge_centroids(centroids, m))

    def matrix_cells(self, n: int) -> int:
        """How many numbers a matrix of n clusters holds."""
        return n * (n - 1) // 2 if self.condensed else n * n

    def best_matrix_rows(self, points: Points, method: Method) -> int:
        """Down to so many clusters, rounds on `Members` are quicker than those on a matrix."""
        return len(points)

    def new_matrix(self, method: Method, sizes: Array) -> Matrix:
        """A matrix for `condense` to fill."""
        n = sizes.shape[0]
        if self.condensed:
            return Matrix(method, n, self.ops.empty(self.matrix_cells(n), sizes), sizes)
        cells = self.ops.xp.zeros((n, n), dtype=sizes.dtype, device=self.ops.device)
        return Matrix(method, n, cells, sizes)

    def load_condensed(self, matrix: Matrix, condensed: Array) -> None:
        """Fill a new matrix from SciPy's condensed form."""
        if self.condensed:
            matrix.cells[:] = condensed
            return
        for i in range(matrix.n - 1):
            start = formulas.cell(matrix.n, i, i + 1)
            self._store_row(matrix, i, i + 1, condensed[start : start + matrix.n - i - 1])

    def load_points(self, matrix: Matrix, points: Points, pairs: int) -> None:
        """Fill a new matrix whose leading `pairs` clusters have two points each, the rest one."""
        total = len(points)
        first = 0
        buffer = self.ops.empty(min(total**2, max(self.ops.block_cells, 2 * total)), points.values)
        while first < matrix.n - 1:
            start = first + min(first, pairs)
            pairs_left = max(pairs - first, 0)
            width = total - start
            count = min(matrix.n - first, buffer.shape[0] // width // (2 if pairs_left else 1))
            height = count + min(count, pairs_left)
            block = self.ops.xp.reshape(buffer[: height * width], (height, width))
            self.ops.pairwise(points.rows(start, start + height), points.rows(start, total), block)
            self.condense(matrix, block, first, count, pairs_left)
            first += count

    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        """Fill `count` rows of a new matrix, from row `first` on, out of distances between points.

        The block's columns are the points of all clusters from `first` on, and its rows those of
        the `count` clusters. The leading `pairs` of these clusters have two points, the rest one.
        """

        def fold(part: Array, pairs: int) -> Array:
            left = part[: 2 * pairs : 2, :]
            right = part[1 : 2 * pairs : 2, :]
            merged = self._lance_williams(matrix.method, left, right, 0.0, 1.0, 1.0, 1.0)
            single = part.shape[0] > 2 * pairs
            return self.ops.xp.concat([merged, part[2 * pairs :, :]]) if single else merged

        if pairs:
            block = fold(fold(block, min(pairs, count)).T, pairs).T
        for g in range(min(count, matrix.n - first - 1)):
            self._store_row(matrix, first + g, first + g + 1, block[g, g + 1 :])

    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        """For each of `rows`, the nearest other live cluster. The rest are gone for good."""

        def block(some: np.ndarray) -> Array:
            return self.ops.take(self.ops.take(matrix.cells, some), live, axis=1)

        slots = np.arange(matrix.n, dtype=np.int32)
        return least_of_rows(self.ops, block, rows, live, slots, -(-matrix.n // len(live)))

    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        """The Lance-Williams update for disjoint pairs, and then `row_min`.

        `merges.keep` ascends and holds the higher slot of each pair. `live` are the survivors.
        """
        self._update_rows(matrix, merges)
        return self.row_min(matrix, rows, live)

    def merge_closest_rows(self, matrix: Matrix, queue: Queue, count: int) -> Merges:
        """`merge_closest_centroids`, on a matrix."""

        def row(slot: int) -> np.ndarray:
            return self.ops.download(self.ops.take(matrix.cells[slot, :], queue.live))[0]

        return merge_closest(queue, count, row, lambda m: self._update_rows(matrix, m))

    def _update_rows(self, matrix: Matrix, merges: Merges) -> None:
        cells = matrix.cells
        sizes = matrix.sizes
        for a, b in zip(merges.keep.tolist(), merges.drop.tolist(), strict=True):
            merged = self._lance_williams(
                matrix.method, cells[a, :], cells[b, :], cells[a, b], sizes[a], sizes[b], sizes
            )
            self._store_row(matrix, a, 0, merged)
            sizes[a] = formulas.merged_size(matrix.method, sizes[a], sizes[b])

    def _store_row(self, matrix: Matrix, i: int, start: int, values: Array) -> None:
        matrix.cells[i, start:] = values
        matrix.cells[start:, i] = values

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
        xp = self.ops.xp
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


def merge_closest(
    queue: Queue, count: int, row: Callable[[int], np.ndarray], merge: Callable[[Merges], None]
) -> Merges:
    """Merge the closest pair `count` times. `row` goes from one slot to all of `queue.live`.

    This is the lazy queue on the host, with a wait for each search. It specifies the kernels' own.
    """
    live, ages, neighbours, bounds, clock = queue
    done: list[Merges] = []
    while len(done) < count:
        i = int(np.argmin(bounds))
        j = neighbours[i]
        if j != i and ages[j] <= ages[i]:
            pair = [min(i, j), max(i, j)]
            done.append(Merges(live[pair[:1]], live[pair[1:]], bounds[[i]]))
            merge(done[-1])
            ages[pair] = (clock + len(done), GONE)
            bounds[pair] = (-1, np.inf)
            neighbours[pair] = pair
        else:
            values = np.where(ages <= ages[i], row(int(live[i])), np.inf)
            values[i] = np.inf
            bounds[i] = values.min()
            neighbours[i] = np.argmin(values) if bounds[i] < np.inf else i
    return joined(done)


def contract_by_centroids(centroids: Centroids, edges: Edges, advance: Advance) -> Merges:
    """Merge the closest pair that an edge joins, until none is left. On the host, in float64.

    The edges must join different rows, each pair once.
    """
    points = centroids.points
    n = len(points)
    run = partial(
        contraction.merge_by_centroids, int(centroids.method), points.values, points.masses,
        centroids.sizes, contraction.Adjacency.of(n, *edges), contraction.Nodes.of(n),
    )  # fmt: skip
    return _contract(run, contraction.Heap.of(np.zeros(n)), n, advance)


def contract_by_lengths(
    n: int, edges: Edges, lengths: np.ndarray, method: Method, all_pairs: bool, advance: Advance
) -> Merges:
    """The same by the edges' float64 lengths, for a linkage that is not geometric.

    A neighbour of both parts of a union gets the Lance-Williams update, and any other keeps its
    length. With `all_pairs`, two clusters merge only if every pair of their rows has an edge.
    """
    graph = contraction.Adjacency.of(n, *edges)
    run = partial(
        contraction.merge_by_lengths, int(method), all_pairs, np.ones(n),
        np.bincount(graph.ends, minlength=n), graph, contraction.EdgeTable.of(graph, lengths),
    )  # fmt: skip
    return _contract(run, contraction.Heap.of(lengths), n, advance)


def _contract(run: Callable[..., int], heap: contraction.Heap, n: int, advance: Advance) -> Merges:
    merges = Merges.empty(n - 1, np.dtype(np.float64))
    done = 0
    while np.isfinite(heap.keys[:1]).any():
        reached = run(heap, merges, done)
        advance(reached - done)
        done = reached
    return Merges(*(field[:done] for field in merges))


class Members:
    """Cluster c has the points from `starts[c]` to `starts[c + 1]`, and the name `slots[c]`.

    The distance of two clusters is the largest over their pairs of points or, given `shares` that
    sum to 1 in each cluster, the weighted mean. It need not be symmetric to the bit. `rows` are
    ascending cluster numbers. About `cells` distances are held at a time.
    """

    def __init__(
        self,
        points: Points,
        shares: np.ndarray | None,
        starts: np.ndarray,
        slots: np.ndarray,
        cells: int,
        ops: Ops,
    ) -> None:
        self.ops = ops
        self.points = points
        self.starts = starts
        self.slots = slots
        self.largest = shares is None
        self.dtype = ops.float_type(points.values)
        self.shares = (np.ones(len(points)) if shares is None else shares).astype(self.dtype)
        self.block_rows = min(max(cells // len(points), 8), 4096)

    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        """The distances from each of `rows` to each cluster from `first` on."""
        xp = self.ops.xp
        starts = self.starts[first:]
        shape = (len(rows), len(starts) - 1)
        like = self.points.values
        out = xp.zeros(shape, dtype=like.dtype, device=self.ops.device)
        for span, edges, some in self.pieces(rows):
            by_row = self._fold(self.block(some, first), self.shares[some], edges)
            part = self._fold(by_row.T, self.shares[starts[0] :], starts - starts[0]).T
            out[span, :] = (xp.maximum if self.largest else xp.add)(out[span, :], part)
        return out

    def nearest(self, rows: np.ndarray) -> Neighbours:
        """The slot of the nearest other cluster of each. Ties go to the least XOR of slots."""
        numbers = np.argsort(self.slots)

        def block(slots: np.ndarray) -> Array:
            return self.between(numbers[np.searchsorted(self.slots, slots, sorter=numbers)])

        names = np.arange(self.slots.max() + 1, dtype=np.int32)
        depth = self.ops.block_cells // (self.block_rows * len(self.slots))
        return least_of_rows(self.ops, block, self.slots[rows], self.slots, names, max(depth, 1))

    def load(self, matrix: Matrix) -> None:
        """Fill a new matrix of these clusters."""
        for rows in self.batches(np.arange(matrix.n - 1, dtype=np.int32)):
            first = int(rows[0])
            self.ops.agglomeration().condense(
                matrix, self.between(rows, first), first, len(rows), 0
            )

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """As many of `rows` at a time as `between` should be given."""
        return (rows[at : at + self.block_rows] for at in range(0, len(rows), self.block_rows))

    def pieces(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """The points of `rows`, a block at a time, so that a cluster may span several.

        Gives which of `rows` are in the block, where each starts in it, and its point numbers.
        """
        sizes = self.starts[rows + 1] - self.starts[rows]
        edges = np.concatenate([[0], np.cumsum(sizes)])
        points = np.arange(edges[-1]) + np.repeat(self.starts[rows] - edges[:-1], sizes)
        for start in range(0, len(points), self.block_rows):
            stop = min(start + self.block_rows, len(points))
            low = np.searchsorted(edges, start, "right") - 1
            high = np.searchsorted(edges, stop)
            inside = np.clip(edges[low : high + 1], start, stop) - start
            yield (
                slice(int(low), int(high)),
                inside.astype(np.int32),
                points[start:stop].astype(np.int32),
            )

    def block(self, some: np.ndarray, first: int) -> Array:
        """The distances from some points to the points of each cluster from `first` on."""
        ops = self.ops
        others = self.points.rows(int(self.starts[first]), len(self.points))
        out = ops.empty((len(some), len(others)), others.values)
        ops.pairwise(self.points.take(ops.xp, ops.upload(some)), others, out)
        return out

    def _fold(self, block: Array, shares: np.ndarray, edges: np.ndarray) -> Array:
        """Reduce runs of rows. Neighbours that are as long as each other go in one step."""
        xp = self.ops.xp
        sizes = np.diff(edges)
        parts = []
        changes = np.flatnonzero(np.diff(sizes, prepend=0, append=0)).tolist()
        block = block * self.ops.upload(shares)[:, None]
        for low, high in pairwise(changes):
            runs = block[int(edges[low]) : int(edges[high]), :]
            runs = xp.reshape(runs, (high - low, int(sizes[low]), block.shape[1]))
            parts.append((xp.max if self.largest else xp.sum)(runs, axis=1))
        return xp.concat(parts)
