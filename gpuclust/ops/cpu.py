"""The primitives on Numba CPU kernels."""

import threading

import array_api_compat.numpy
import numpy as np

from gpuclust.kernels.cpu import centroids as centroid_kernels
from gpuclust.kernels.cpu import matrix as matrix_kernels
from gpuclust.kernels.cpu import panels, sketch
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.queue import bucket_lows
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops import spatial
from gpuclust.ops.contract import Ops
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.records import (
    GONE,
    Array,
    Centroids,
    Formula,
    Matrix,
    Merges,
    Neighbours,
    Points,
    Queue,
)
from gpuclust.ops.transfer import to_numpy

_ROWS = 64  # a task's rows share each panel while it is in the cache
_FEWEST_FOR_A_TREE = 1000  # searches, which repay its building
_TILE_PANELS = 12  # with _ROWS, 768 kB of float64


class CpuOps(Ops):
    name = "cpu"
    xp = array_api_compat.numpy
    device = "cpu"
    block_cells = 1 << 22

    def upload(self, array: Array) -> Array:
        return np.require(to_numpy(array), requirements=["C", "A"])

    def download(self, *arrays: Array) -> list[np.ndarray]:
        return [np.asarray(array) for array in arrays]

    def free_memory(self) -> float:
        return free_host_memory()

    def pairwise(self, x: Points, y: Points, out: Array) -> None:
        columns, packed = pack(y, np.arange(len(y), dtype=np.int32))
        masses = y.masses[columns]

        def task(start: int, stop: int) -> None:
            _distances(x, slice(start, stop), packed, masses, out[start:stop])

        step = 16 * max(1, 1024 // len(y))
        for_ranges(task, len(x), step, len(x) * y.values.size)

    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        best, keys = _unsearched(rows, points.values)
        euclidean = points.formula in (Formula.SQUARES, Formula.CENTROIDS, Formula.SPREADS)
        search = _search_sketch if euclidean else _search_panels
        if len(rows) > _FEWEST_FOR_A_TREE and spatial.suits(points, len(columns)):
            search = spatial.search
        search(points, rows, columns, groups, best, keys)
        return Neighbours(rows ^ keys, best)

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
        centroid_kernels.merge_closest(
            formula, int(centroids.method), values, masses, centroids.sizes, sketched, queue,
            bucket_lows(queue.bounds), query, np.empty(sketch.WIDTH, np.float32), merges,
        )  # fmt: skip
        return merges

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
                _distances(points, slice(start, stop), packed[span], masses[span], tile)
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
        best, keys = _unsearched(rows, matrix.cells)
        lock = threading.Lock()

        def task(start: int, stop: int) -> None:
            own_best, own_keys = _unsearched(live, matrix.cells)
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


def _rows_of(matrix: Matrix, slots: np.ndarray) -> matrix_kernels.Rows:
    return matrix_kernels.rows_of(slots, matrix.stored, matrix.n, matrix.sizes)


def _distances(
    x: Points, rows: slice, packed: np.ndarray, masses: np.ndarray, out: np.ndarray
) -> None:
    real = out.dtype.type
    panels.pairwise(
        int(x.formula), frozen(x.values[rows]), x.masses[rows], packed, masses, x.weights,
        real(x.p), real(x.exponent), real(x.unit), np.empty(panels.WIDTH, real), out,
    )  # fmt: skip


def _unsearched(rows: np.ndarray, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.full(len(rows), np.inf, like.dtype), np.full(len(rows), GONE, np.int32)


def pack(points: Points, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = panels.padded(columns, panels.WIDTH)
    packed = aligned((len(columns), points.values.shape[1], panels.WIDTH), points.values.dtype)
    panels.pack(frozen(points.values), columns, packed)
    return columns, packed


def _search_panels(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    columns, packed = pack(points, columns)
    panel_masses = points.masses[columns]
    panel_groups = groups[columns]
    real = best.dtype.type

    def task(start: int, stop: int) -> None:
        panels.nearest(
            int(points.formula), frozen(points.values), points.masses, groups, rows[start:stop],
            columns, packed, panel_masses, panel_groups, points.weights, real(points.p),
            np.empty(panels.WIDTH, real), best[start:stop], keys[start:stop],
        )  # fmt: skip

    for_ranges(task, len(rows), _ROWS, len(rows) * packed.size)


def _search_sketch(
    points: Points,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    keys: np.ndarray,
) -> None:
    formula = int(points.formula)
    values = frozen(points.values)
    sketched = sketch.build(formula, values, points.masses, columns)
    positions = np.searchsorted(columns, rows)
    panel_groups = groups[sketched.columns]
    # A deep panel does not stay in the cache, so more rows have to share each reading of it.
    step = _ROWS * (2 if len(sketched.stops) > 1 and len(rows) > 8 * _ROWS else 1)

    def task(start: int, stop: int) -> None:
        span = slice(start, stop)
        queries = sketched.new_queries(step)
        bounds = aligned((step * sketch.WIDTH,), np.float32)
        sketch.nearest(
            formula, values, points.masses, groups, rows[span], positions[span], sketched,
            panel_groups, queries, bounds, best[span], keys[span],
        )  # fmt: skip

    for_ranges(task, len(rows), step, len(rows) * sketched.coordinates.size / 4)
