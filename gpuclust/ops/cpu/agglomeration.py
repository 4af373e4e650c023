"""Agglomeration on Numba CPU kernels."""

import threading
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpuclust.kernels.cpu import bounded_members, members, panels, sketch, square
from gpuclust.kernels.cpu import centroids as centroid_kernels
from gpuclust.kernels.cpu import matrix as matrix_kernels
from gpuclust.kernels.cpu.lanes import LANES
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.panels import WIDTH
from gpuclust.kernels.cpu.queue import bucket_lows
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.cpu import as_tuple, pack, panel_distances, unsearched
from gpuclust.ops.plan import spans
from gpuclust.ops.portable.agglomeration import Agglomeration, Members
from gpuclust.ops.records import (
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

_ROWS = 64  # a task's points share each panel while it is in the cache
_TILE_PANELS = 12  # with _ROWS, 768 kB of float64
_CELLS_PER_CALL = 1 << 28  # merges x clusters x columns, so that Ctrl-C is prompt
# Where rounds on the points, with centroids as bounds, are quicker than the first ones on a matrix.
_FEWEST_ROWS_FOR_BOUNDS = 8192
_MOST_COLUMNS_FOR_BOUNDS = 32
_POINTS_PER_MATRIX_ROW = 4
_MOST_ROWS_FOR_A_SQUARE = 768  # about where rounds catch up, at any width


class CpuAgglomeration(Agglomeration):
    condensed = True

    def merge_few(self, points: Points, method: Method, most_cells: int) -> Merges | None:
        n = len(points)
        width = (-(-n // LANES) | 1) * LANES  # an odd number of packs spreads a column in the cache
        if n > _MOST_ROWS_FOR_A_SQUARE or 8 * n * width > most_cells * points.values.itemsize:
            return None
        if points.values.dtype != np.float64:
            values, masses, weights = (
                array.astype(np.float64) for array in (points.values, points.masses, points.weights)
            )
            points = replace(points, values=values, masses=masses, weights=weights)
        room = aligned((n + 3, width), np.float64, np.empty)
        room[:, n:] = 0
        self.ops.pairwise(points, points, room[:n])
        merges = Merges.empty(n - 1, room.dtype)
        live = np.arange(n, dtype=np.int32)
        return merges if square.merge_all(int(method), room[:n], room[n:], live, merges) else None

    def merge_centroids(self, centroids: Centroids, merges: Merges) -> None:
        points = centroids.points
        centroid_kernels.merge_centroids(
            int(centroids.method), points.values, points.masses, centroids.sizes, merges
        )

    def merge_closest_centroids(self, centroids: Centroids, queue: Queue, count: int) -> Merges:
        values = centroids.points.values
        masses = centroids.points.masses
        formula = int(centroids.points.formula)
        sketched = sketch.build(formula, frozen(values), masses, queue.live)
        (query,) = sketched.new_queries(1)
        merges = Merges.empty(count, values.dtype)
        lows = bucket_lows(queue.bounds)
        for span in spans(count, _CELLS_PER_CALL // sketched.rows.size):
            centroid_kernels.merge_closest(
                formula, int(centroids.method), values, masses, centroids.sizes, sketched,
                queue._replace(clock=queue.clock + span.start), lows, query,
                np.empty(sketch.WIDTH, np.float32), Merges(*(field[span] for field in merges)),
            )  # fmt: skip
        return merges

    def best_matrix_rows(self, points: Points, method: Method) -> int:
        n, d = points.values.shape
        pays = n >= _FEWEST_ROWS_FOR_BOUNDS and d <= _MOST_COLUMNS_FOR_BOUNDS
        if pays and _centroids_bound(points, method == Method.COMPLETE):
            return int(n // _POINTS_PER_MATRIX_ROW)
        return int(n)

    def load_points(self, matrix: Matrix, points: Points, pairs: int) -> None:
        """In tiles that stay in the cache between being computed and being folded."""
        columns, packed = pack(points, np.arange(len(points), dtype=np.int32))
        masses = points.masses[columns]

        def cluster_of(point: int) -> int:
            return min(max(point // 2, point - pairs), matrix.n)

        def task(start: int, stop: int) -> None:
            rows = cluster_of(start), cluster_of(stop)
            tile = np.empty((stop - start, _TILE_PANELS * panels.WIDTH), packed.dtype)
            for first in range(start // panels.WIDTH, len(packed), _TILE_PANELS):
                span = slice(first, first + _TILE_PANELS)
                panel_distances(points, slice(start, stop), packed[span], masses[span], tile)
                across = cluster_of(span.start * panels.WIDTH), cluster_of(span.stop * panels.WIDTH)
                matrix_kernels.condense(
                    int(matrix.method), matrix.cells, matrix.n, frozen(tile), rows, across, pairs
                )

        for_ranges(task, len(points), _ROWS, len(points) * points.values.size / 2)

    def condense(self, matrix: Matrix, block: Array, first: int, count: int, pairs: int) -> None:
        # The kernel counts pairs from cluster 0; the block starts at `first` whatever came before.
        matrix_kernels.condense(
            int(matrix.method), matrix.cells, matrix.n, frozen(block), (first, first + count),
            (first, matrix.n), first + pairs,
        )  # fmt: skip

    def row_min(self, matrix: Matrix, rows: np.ndarray, live: np.ndarray) -> Neighbours:
        return self.merge_rows(matrix, Merges.empty(0, matrix.cells.dtype), rows, live)

    def merge_rows(
        self, matrix: Matrix, merges: Merges, rows: np.ndarray, live: np.ndarray
    ) -> Neighbours:
        method = int(matrix.method)
        sides = [
            _rows_of(matrix, slots) for slots in (matrix.stored, live, merges.keep, merges.drop)
        ]
        asked = np.searchsorted(live, rows)
        best, keys = unsearched(len(rows), matrix.cells.dtype)
        lock = threading.Lock()

        def task(start: int, stop: int) -> None:
            own_best, own_keys = unsearched(len(live), matrix.cells.dtype)
            own_best[:] = -np.inf  # nothing is offered to rows that were not asked about
            with lock:
                own_best[asked] = best
                own_keys[asked] = keys
            band = np.zeros((matrix_kernels.BAND, len(merges.keep)), best.dtype)
            matrix_kernels.sweep(
                method, matrix.cells, *sides, merges.heights, start, stop, band, own_best, own_keys
            )
            own_best, own_keys = own_best[asked], own_keys[asked]
            with lock:  # a minimum is the same in any order
                better = (own_best < best) | ((own_best == best) & (own_keys < keys))
                best[better], keys[better] = own_best[better], own_keys[better]

        for_ranges(task, len(live), 512, 4 * len(live) ** 2)
        matrix_kernels.merge_sizes(method, matrix.sizes, merges.keep, merges.drop)
        matrix.stored = live
        return Neighbours(rows ^ keys, best)

    def merge_closest_rows(self, matrix: Matrix, queue: Queue, count: int) -> Merges:
        merges = Merges.empty(count, matrix.cells.dtype)
        rows = _rows_of(matrix, queue.live)
        matrix_kernels.merge_closest(
            int(matrix.method), matrix.cells, rows, queue, bucket_lows(queue.bounds), merges
        )
        matrix.sizes[queue.live] = rows.sizes
        return merges


def _rows_of(matrix: Matrix, slots: np.ndarray) -> matrix_kernels.Slots:
    return matrix_kernels.rows_of(slots, matrix.stored, matrix.n, matrix.sizes)


def _centroids_bound(points: Points, largest: bool) -> bool:
    """See `kernels.cpu.bounded_members`."""
    return points.formula == Formula.SQUARES and points.exponent == (1 if largest else 0.5)


class CpuMembers(Members):
    """Holds no block of distances."""

    def between(self, rows: np.ndarray, first: int = 0) -> Array:
        out = np.empty((len(rows), len(self.slots) - first), self.dtype)
        origins = np.arange(len(rows)) * out.shape[1] - first
        self._sweep(rows, np.full_like(rows, first), origins, out.ravel())
        return out

    def nearest(self, rows: np.ndarray) -> Neighbours:
        best, keys = unsearched(len(rows), self.dtype)
        if _centroids_bound(self.points, self.largest):
            self._search_by_centroids(rows, best, keys)
        else:
            self._sweep(rows, np.zeros_like(rows), np.arange(len(rows)), best, keys)
        return Neighbours(self.slots[rows] ^ keys, best)

    def load(self, matrix: Matrix) -> None:
        rows = np.arange(matrix.n - 1, dtype=np.int32)
        origins = rows * (2 * matrix.n - 3 - rows.astype(np.int64)) // 2 - 1
        self._sweep(rows, rows + 1, origins, matrix.cells)

    def _search_by_centroids(self, rows: np.ndarray, best: np.ndarray, keys: np.ndarray) -> None:
        values = frozen(self.points.values)
        count = len(self.slots)
        clusters = bounded_members.PointLists(
            values, self.shares, self.starts, self.slots, self.largest, float(self.points.unit)
        )
        centroids = np.zeros((count, 2 * values.shape[1]))
        spreads = np.zeros(count)
        bounded_members.summarise(clusters, centroids, spreads)
        everyone = np.arange(count, dtype=np.int32)
        sketched = sketch.build(int(Formula.SPREADS), frozen(centroids), spreads, everyone)

        def task(start: int, stop: int) -> None:
            span = slice(start, stop)
            queries = sketched.new_queries(_ROWS)
            bounds = aligned((4 * sketch.WIDTH,), np.float32)
            bounded_members.nearest(
                clusters, sketched, rows[span], queries, bounds, best[span], keys[span]
            )

        for_ranges(task, len(rows), _ROWS, len(rows) * sketched.coordinates.size)

    @cached_property
    def _runs(self) -> members.Runs:
        columns, packed = pack(self.points, np.arange(len(self.points), dtype=np.int32))
        masses = self.points.masses[columns]
        return members.lay_out(packed, masses, self.shares[columns], self.starts, self.slots)

    def _sweep(
        self,
        rows: np.ndarray,
        firsts: np.ndarray,
        origins: np.ndarray,
        out: np.ndarray,
        keys: np.ndarray | None = None,
    ) -> None:
        points = as_tuple(self.points)
        runs = self._runs
        keys = np.empty(0, np.int32) if keys is None else keys
        ends = np.cumsum(self.starts[rows + 1] - self.starts[rows])
        cuts = np.searchsorted(ends, np.arange(0, ends[-1], _ROWS), "right")
        cuts = np.append(np.unique(cuts), len(rows))

        def task(start: int, stop: int) -> None:
            span = slice(cuts[start], cuts[stop])
            asked = rows[span], firsts[span], origins[span]
            tile = aligned((members.TILE + 1, WIDTH), self.dtype)
            buffers = tile, aligned((2, 2 * WIDTH), np.float64), np.zeros(len(rows[span]))
            members.sweep(points, self.largest, self.shares, runs, asked, buffers, out, keys)

        for_ranges(task, len(cuts) - 1, 1, float(ends[-1]) * self.points.values.size)
