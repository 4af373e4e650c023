"""Searches on Numba CUDA kernels. Each waits once, and stores no distance.

Euclidean ones first rule pairs out by products of sketches; see `kernels/cuda/sketch.py`.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.kernels.cuda import filtered, lists, nearest, sift, tile
from gpuclust.kernels.cuda import sketch as sketch_kernels
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.gpu import Gpu
from gpuclust.ops.plan import blocks, spans
from gpuclust.ops.portable.neighbours import Search, Searcher
from gpuclust.ops.records import GONE, Array, Formula, Neighbours, Points, joined
from gpuclust.progress import Advance

_BY_XOR, _BY_NUMBER = -1, 0  # tie masks

_FULL_GRID = 512  # blocks that fill the largest GPUs
_LEAST_SHARE = tile.COLUMNS  # of a split
_LEAST_SIFTED_SHARE = 512  # the same where a warp owns a row, and each split measures anew
_LEAST_FILTERED_SHARE = 1024  # and where each split tests balls, which costs as much as a tile
_MOST_SPLITS = 256
_SMALL_GRID = 128  # blocks, below which some multiprocessors idle
_SMALL_BYTES = 1 << 19  # that even a small grid reads in less time than a launch takes
_BATCH = 1 << 18  # rows between two waits, which report progress and let Ctrl-C in
_LEAST_NEW_ROWS = 1 << 14  # in a batch, where they are also multiplied with each other

_ROWS_PER_PIVOT = 16
_MOST_PIVOTS = 512
_FEWEST_TO_SORT = _ROWS_PER_PIVOT * tile.COLUMNS

_MOST_PRODUCTS = 1 << 26
_PRODUCTS_PER_ROW = 1024
_PRODUCT_ROWS = 4096  # enough warps to keep the memory busy

HALF_FROM = 64  # columns, from which the products are taken in float16 on tensor cores
SAMPLED_ROWS = 32  # enough for a frame
_TYPICAL_EXPONENT = 4  # float16 then holds rows 2^11 times larger, and values 2^18 times smaller


class CudaSearch(Search):
    ops: CudaOps

    def nearest(
        self,
        points: Points,
        rows: np.ndarray,
        columns: np.ndarray,
        groups: np.ndarray,
        cores: np.ndarray | None = None,
    ) -> Neighbours:
        return self.searcher(points, cores)(points, rows, columns, groups)

    def searcher(self, points: Points, cores: np.ndarray | None = None) -> Searcher:
        return ColumnOrder(self.ops.gpu, points, cores).nearest

    def among_points(self, points: Points, k: int, advance: Advance) -> Neighbours:
        n = len(points)
        search = ColumnOrder(self.ops.gpu, points)
        found = Neighbours(np.empty((n, k), np.int32), np.empty((n, k)))
        for span in batches(n):
            rows = search.order[span]
            indices, values = search.k_nearest(points, span, k)
            found.indices[rows] = indices
            found.values[rows] = points.distances(values)
            advance(len(rows))
        return found

    def between(self, x: Points, y: Points, k: int, advance: Advance) -> Neighbours:
        """A batch of new rows follows y in one table, where they are all of one group."""
        xp = self.ops.xp
        parts = []
        for span in spans(len(x), min(max(len(y), _LEAST_NEW_ROWS), _BATCH)):
            new = x.rows(span.start, span.stop)
            values = xp.concat([y.values, new.values])
            both = replace(y, values=values, masses=xp.concat([y.masses, new.masses]))
            indices, found = ColumnOrder(self.ops.gpu, both).k_nearest_before(both, len(y), k)
            parts.append(Neighbours(indices, x.distances(found)))
            advance(len(new))
        return joined(parts)

    def in_matrix(self, matrix: Array, k: int, advance: Advance) -> Neighbours:
        gpu = self.ops.gpu
        n = matrix.shape[0]
        grid = blocks(n, lists.THREADS), splits_for(blocks(n, lists.THREADS), n)
        found = Lists.empty(gpu, k, n, grid[1], matrix)
        gpu.launch(lists.keep_nearest, grid, lists.THREADS, matrix, found.values, found.keys)
        values, indices = found.fetch(gpu)
        advance(n)
        return Neighbours(indices.T, values.T.astype(np.float64))


class Frame(NamedTuple):
    """A row x is sketched as `scale * (x - centre)`. Only sketches in one frame can be compared."""

    centre: Array  # (d,) on the device, of the data's type
    scale: float  # a power of two
    underflow: float  # scaled; its square is more than the data's type can lose near zero


class CudaSketch(NamedTuple):
    rows: Array  # (count, depth) float32, or from `Gpu.to_half`
    facts: Array  # (4, count) float32: floors, ceilings, errors and masses

    @property
    def stretch(self) -> float:
        return sketch_kernels.stretch(self.rows.shape[1])


def frame_of(gpu: Gpu, sample: np.ndarray) -> Frame:
    """From a few rows on the host. Medians keep an outlier from spoiling the frame for the rest."""
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    sizes = np.abs(sample - centre).max(axis=1)
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    exponent = _TYPICAL_EXPONENT - math.frexp(typical)[1]
    floats = np.finfo(sample.dtype)
    widest = floats.maxexp // 2 - 4  # so that the square of the scale is in range
    scale = math.ldexp(1, max(-widest, min(exponent, widest)))
    return Frame(gpu.upload(centre), scale, 2 * math.sqrt(floats.smallest_normal) * scale)


def sketch_of(
    gpu: Gpu,
    values: Array,
    slots: Array,
    frame: Frame,
    *,
    half: bool,
    formula: Formula = Formula.SQUARES,
    masses: Array | None = None,
) -> CudaSketch:
    """Sketch the rows `slots` (int32, on the device), without waiting.

    Only centroids need a `formula` and `masses`. The depth is padded to a multiple of 4. For a
    half sketch both sizes are padded to a multiple of 8, which tensor cores need.
    """
    xp = gpu.xp
    count = _padded(slots.shape[0], 8 if half else 1)
    depth = _padded(frame.centre.shape[0], 8 if half else 4)
    rows = xp.empty((count, depth), dtype=xp.float32, device=gpu.device)
    facts = xp.empty((4, count), dtype=xp.float32, device=gpu.device)
    masses = frame.centre if masses is None else masses  # not read
    grid = (-(-count // sketch_kernels.ROWS_PER_BLOCK),)
    gpu.launch(
        sketch_kernels.sketch_rows, grid, sketch_kernels.THREADS,
        values, masses, int(formula), slots, *frame, half, rows, facts,
    )  # fmt: skip
    return CudaSketch(gpu.to_half(rows) if half else rows, facts)


def _padded(count: int, multiple: int) -> int:
    return count + -count % multiple


class Lists(NamedTuple):
    """The k nearest of some rows, once for each split of the columns. See the kernels' module."""

    values: Array  # (k, splits * rows)
    keys: Array
    splits: int

    @staticmethod
    def empty(
        gpu: Gpu, k: int, rows: int, splits: int, like: Array, limit: float = math.inf
    ) -> "Lists":
        """Nothing beyond the limit gets in."""
        xp = gpu.xp
        shape = (k, splits * rows)
        values = xp.full(shape, limit, dtype=like.dtype, device=gpu.device)
        return Lists(values, xp.full(shape, GONE, dtype=xp.int32, device=gpu.device), splits)

    def fetch(self, gpu: Gpu) -> list[np.ndarray]:
        """The values and the keys, each (k, rows), on the host."""
        if self.splits == 1:
            return gpu.download(self.values, self.keys)
        k = self.values.shape[0]
        rows = self.values.shape[1] // self.splits
        merged = [
            gpu.xp.empty((k, rows), dtype=part.dtype, device=gpu.device)
            for part in (self.values, self.keys)
        ]
        grid = (blocks(rows, lists.THREADS),)
        gpu.launch(lists.merge_lists, grid, lists.THREADS, self.values, self.keys, *merged)
        return gpu.download(*merged)


def batches(count: int) -> list[slice]:
    """Spans of about equal size."""
    size = blocks(count, blocks(count, _BATCH))
    return spans(count, size)


def splits_for(row_blocks: int, columns: int, least_share: int = _LEAST_SHARE) -> int:
    """Among how many blocks to split the columns, where the rows alone would not fill a GPU."""
    return min(blocks(_FULL_GRID, row_blocks), blocks(columns, least_share), _MOST_SPLITS)


def tile_splits(points: Points, row_blocks: int, columns: int, share: int) -> int:
    """The same where a split has a cost. Its `share` gives way if few blocks would read much."""
    splits = splits_for(row_blocks, columns, share)
    rows_read = max(columns, row_blocks * tile.ROWS)
    if 8 * rows_read * points.values.shape[1] < _SMALL_BYTES:
        return splits
    return max(splits, min(blocks(_SMALL_GRID, row_blocks), splits_for(row_blocks, columns)))


def search_bytes(n: int, d: int, k: int, itemsize: int) -> int:
    """What a search holds beside the points and their sketch: its lists, and any products."""
    rows = n if k == 1 else min(n, _BATCH)
    split_lists = min(_FULL_GRID * tile.ROWS, n * (n // _LEAST_SHARE))
    products = min(_product_cells(n), n * (n + 8)) if d >= HALF_FROM else 0
    return k * (2 * rows + split_lists) * (itemsize + 4) + 4 * products


def _product_cells(n: int) -> int:
    return min(_PRODUCTS_PER_ROW * n, _MOST_PRODUCTS)


class ColumnOrder:
    """Searches among some points, or among centroids that later take their slots.

    It keeps the columns in an order of its own. For few columns of Euclidean data, that puts near
    rows in the same tile, so that most tiles are ruled out whole.

    `cores` are those of `Search.nearest`. Where too few rows are within the `limit`, keys are GONE.
    """

    groups: Array | None  # by position; None while each row is its own group

    def __init__(
        self, gpu: Gpu, points: Points, cores: np.ndarray | None = None, limit: float = math.inf
    ) -> None:
        self.gpu = gpu
        self.n = len(points)
        self.cores = gpu.xp.zeros_like(points.masses)
        self.limit = math.inf
        self._sort(points)
        self.limit = limit
        if cores is not None:
            self.cores = gpu.upload(cores)

    def _sort(self, points: Points) -> None:
        gpu = self.gpu
        self.half = False
        self._arrange(np.arange(self.n, dtype=np.int32))
        if not points.formula.euclidean:
            return
        shuffled = np.random.default_rng(0).permutation(self.order)
        anchors = points.values[:, :: points.formula.stride]
        self.half = anchors.shape[1] >= HALF_FROM
        sorts = not self.half and self.n >= _FEWEST_TO_SORT
        pivots = min(self.n // _FEWEST_TO_SORT * tile.COLUMNS, _MOST_PIVOTS)
        sampled = gpu.upload(shuffled[: pivots if sorts else SAMPLED_ROWS])
        sample = gpu.download(gpu.xp.take(points.values, sampled, axis=0))[0]
        sample = sample[:, :: sample.shape[1] // anchors.shape[1]]
        self.frame = frame_of(gpu, sample)
        if sorts:
            self._arrange(shuffled)
            self._arrange(self._by_pivot(points, sample))
        elif self.half:  # in sorted data, each step would bring nearer rows than the one before
            self._arrange(shuffled)

    def nearest(
        self, points: Points, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray
    ) -> Neighbours:
        """As `Search.nearest`. The columns must be among those of the call before."""
        if len(columns) < len(self.order):
            self._arrange(self.order[self._positions(columns)])
        groups = groups[self.order]
        self.groups = None if np.array_equal(groups, self.order) else self.gpu.upload(groups)
        positions = self._positions(rows)
        values, keys = self._search(points, positions, 1, _BY_XOR)
        places = np.empty(self.n, np.int32)
        places[self.order[positions]] = np.arange(len(rows))
        places = places[rows]
        return Neighbours(rows ^ keys[0, places], values[0, places])

    def k_nearest(self, points: Points, span: slice, k: int) -> Neighbours:
        """For the rows `order[span]`: (rows, k), nearest first, and of equals the first."""
        positions = np.arange(span.start, span.stop, dtype=np.int32)
        values, keys = self._search(points, positions, k, _BY_NUMBER)
        return Neighbours(keys.T, values.T)

    def k_nearest_before(self, points: Points, first: int, k: int) -> Neighbours:
        """The same for the rows from `first` on, in their own order, among those before it."""
        self.groups = self.gpu.upload(np.minimum(self.order, np.int32(first)))
        positions = np.flatnonzero(self.order >= first).astype(np.int32)
        values, keys = self._search(points, positions, k, _BY_NUMBER)
        places = np.argsort(self.order[positions])
        return Neighbours(keys.T[places], values.T[places])

    def _arrange(self, order: np.ndarray) -> None:
        self.order = order
        self.slots: Array | None = None  # the order on the device, once it is needed
        self.groups = None

    def _positions(self, slots: np.ndarray) -> np.ndarray:
        chosen = np.zeros(self.n, bool)
        chosen[slots] = True
        return np.flatnonzero(chosen[self.order]).astype(np.int32)

    def _by_pivot(self, points: Points, pivots: np.ndarray) -> np.ndarray:
        """The order sorted by the nearest of its first rows, which are visited near to near."""
        positions = np.arange(self.n, dtype=np.int32)
        nearest_pivots = self._search(points, positions, 1, _BY_NUMBER, len(pivots))[1][0]
        nearest_pivots[: len(pivots)] = self.order[: len(pivots)]
        ranks = np.empty(self.n, np.int16)  # NumPy sorts narrow integers in linear time
        ranks[self.order[_tour(pivots)]] = np.arange(len(pivots))
        return self.order[np.argsort(ranks[nearest_pivots], kind="stable")]

    def _search(
        self, points: Points, positions: np.ndarray, k: int, tie_mask: int, count: int | None = None
    ) -> list[np.ndarray]:
        """Values and keys. `count`, a number of whole tiles, narrows a float32 filter's columns."""
        gpu = self.gpu
        if self.slots is None:
            self.slots = gpu.upload(self.order)
        rows = gpu.upload(positions)
        query = self.slots, self.slots if self.groups is None else self.groups, rows, tie_mask
        count = count or len(self.order)
        if self.half:
            row_blocks = blocks(len(positions), sift.WARPS)
            splits = splits_for(row_blocks, count, _LEAST_SIFTED_SHARE)
        else:
            row_blocks = blocks(len(positions), tile.ROWS)
            share = _LEAST_FILTERED_SHARE if points.formula.euclidean else _LEAST_SHARE
            splits = tile_splits(points, row_blocks, count, share)
        found = Lists.empty(gpu, k, len(positions), splits, points.values, self.limit)

        if not points.formula.euclidean:
            gpu.launch(
                nearest.nearest, (row_blocks, splits), tile.THREADS,
                points.values, points.masses, points.weights, points.p, self.cores, *query,
                *found[:2],
                variant=int(points.formula),
            )  # fmt: skip
            return found.fetch(gpu)

        sketch = sketch_of(
            gpu, points.values, self.slots, self.frame,
            half=self.half, formula=points.formula, masses=points.masses,
        )  # fmt: skip
        arguments = points.values, points.masses, self.cores, int(points.formula), *query
        unit = self.frame.scale**2 * sketch.stretch
        if self.half:
            self._sift(arguments, rows, sketch, unit, found)
        else:
            gpu.launch(
                filtered.nearest_filtered, (row_blocks, splits), tile.THREADS,
                *arguments, *sketch, *self._balls(sketch, count), unit, *found[:2],
            )  # fmt: skip
        return found.fetch(gpu)

    def _floats(self, *shape: int) -> Array:
        return self.gpu.xp.empty(shape, dtype=self.gpu.xp.float32, device=self.gpu.device)

    def _balls(self, sketch: CudaSketch, count: int) -> tuple[Array, Array]:
        """The centres and the facts of the tiles of the first `count` columns."""
        tiles = blocks(count, tile.COLUMNS)
        balls = self._floats(tiles, sketch.rows.shape[1]), self._floats(4, tiles)
        self.gpu.launch(
            filtered.enclose_tiles, (tiles,), tile.COLUMNS, *sketch, sketch.stretch, *balls
        )
        return balls

    def _sift(
        self, arguments: tuple[Any, ...], rows: Array, sketch: CudaSketch, unit: float, found: Lists
    ) -> None:
        """Take the products a block at a time, and search each."""
        gpu = self.gpu
        xp = self.gpu.xp
        count = rows.shape[0]
        columns = sketch.rows.shape[0]
        height = blocks(count, blocks(count, _PRODUCT_ROWS))
        width = min(columns, _product_cells(self.n) // height // 8 * 8)
        buffer = self._floats(height * width)
        for top in range(0, count, height):
            left = xp.take(sketch.rows, rows[top : min(top + height, count)], axis=0)
            grid = (blocks(left.shape[0], sift.WARPS), found.splits)
            for side in range(0, columns, width):
                right = sketch.rows[side : min(side + width, columns), :]
                shape = left.shape[0], right.shape[0]
                products = xp.reshape(buffer[: shape[0] * shape[1]], shape)
                gpu.half_product(left, right, products)
                gpu.launch(
                    sift.sift_products, grid, sift.THREADS,
                    *arguments, products, top, side, sketch.facts, unit, *found[:2],
                )  # fmt: skip


def _tour(rows: np.ndarray) -> np.ndarray:
    """From the first row on, always to the nearest that is left. It finishes a cluster first."""
    distances = cdist(rows, rows, "sqeuclidean")
    tour = np.zeros(len(rows), np.intp)
    for step in range(1, len(rows)):
        distances[:, tour[step - 1]] = np.inf
        tour[step] = distances[tour[step - 1]].argmin()
    return tour
